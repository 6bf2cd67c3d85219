//! `cargo run --example linear-agent` serves the agent on the local stack.

mod bot;

use tidegate_cli::Stack;

fn main() -> std::process::ExitCode {
    tidegate_cli::dev(Stack::builder(bot::bot()).set("STRATEGY", "queue"))
}
