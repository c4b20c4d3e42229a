//! A read-only agent whose writes you approve one by one.
//!
//!     cargo run --example approved_writes -- "Mend the typos in README.md."

#![expect(clippy::print_stdout, reason = "it is an example")]

use harness2::sdk::{Agent, Call, Error, Policy};

async fn ask(call: Call) -> bool {
    println!("{} {:#}\nAllow? [y/N]", call.tool, call.arguments);
    let answer = tokio::task::spawn_blocking(|| std::io::stdin().lines().next()).await;
    matches!(answer, Ok(Some(Ok(line))) if line.trim() == "y")
}

#[tokio::main]
async fn main() -> Result<(), Error> {
    let mut agent = Agent::builder()
        .read_only()
        .policy("write_to_file", Policy::Ask)
        .policy("replace_file_content", Policy::Ask)
        .approve_with(ask)
        .start()
        .await?;
    let request =
        std::env::args().nth(1).unwrap_or_else(|| "Sum up this folder in SUMMARY.md.".to_owned());
    println!("{}", agent.chat(&request).await?.text);
    Ok(())
}
