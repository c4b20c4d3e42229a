//! Streams the reply, logs each call, adds a tool, and stops at a budget.
//!
//!     cargo run --example logging_and_budget -- "Which files changed this week?"

#![expect(clippy::print_stdout, reason = "it is an example")]

use harness2::sdk::{Agent, Error, Event};
use serde_json::json;

#[tokio::main]
async fn main() -> Result<(), Error> {
    let mut agent = Agent::builder()
        .max_tokens(100_000)
        .tool(
            "today",
            "Gives today's date.",
            json!({"type": "object", "properties": {}}),
            async |_| Ok(jiff::ZonedDateTime::now().date().to_string()),
        )
        .start()
        .await?;
    let request = std::env::args().nth(1).unwrap_or_else(|| "What day is it?".to_owned());
    let mut turn = agent.stream(&request).await?;
    while let Some(event) = turn.next().await {
        match event {
            Event::Text(piece) => print!("{piece}"),
            Event::Call(call) => eprintln!("call: {} {}", call.tool, call.arguments),
            Event::Output { content, .. } => eprintln!("result: {content:.200?}"),
            _ => {}
        }
    }
    match turn.reply().await {
        Ok(reply) => println!("\nDone: {}", reply.text),
        Err(Error::OverBudget(why)) => println!("\nStopped: {why}"),
        Err(other) => return Err(other),
    }
    let usage = agent.usage();
    eprintln!("{} tokens in, {} out", usage.input_tokens, usage.output_tokens);
    Ok(())
}
