//! `cargo run --example hello` serves the bot on the local stack.

mod bot;

use tidegate_cli::Stack;

fn main() -> std::process::ExitCode {
    // On AWS, the template's MaxDetached parameter sets this.
    tidegate_cli::dev(Stack::builder(bot::bot()).set("MAX_DETACHED", "100"))
}
