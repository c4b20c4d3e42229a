//! Policy enforcement: the agent may read, and run only the commands that this program allows.
//!
//!     cargo run --example policy -- "Do the tests pass?"

#![expect(clippy::print_stdout, reason = "it is an example")]

use harness2::sdk::{Agent, Error, Policy};

const ALLOWED: [&str; 3] = ["git status", "git diff", "cargo test"];
const RULES: &str = "
- category: customers
  match: read
  pattern: '^customers/'
  severity: block_always
  reason: Customers' data stays on this machine.";

#[tokio::main]
async fn main() -> Result<(), Error> {
    let mut agent = Agent::builder()
        .policy("*", Policy::Deny)
        .policy("view_file", Policy::Allow)
        .policy("list_dir", Policy::Allow)
        .policy("run_command", Policy::Ask)
        .rules(RULES)
        .instructions(&format!("You may run only these commands: {}.", ALLOWED.join(", ")))
        .approve_with(async |call| {
            ALLOWED.iter().any(|allowed| call.arguments["command"] == *allowed)
        })
        .start()
        .await?;
    let request = std::env::args().nth(1).unwrap_or_else(|| "What has changed here?".to_owned());
    println!("{}", agent.chat(&request).await?.text);
    Ok(())
}
