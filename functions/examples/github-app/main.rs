//! `cargo run --example github-app` serves the bot on the local stack.

mod bot;

use tidegate_cli::Stack;

fn main() -> std::process::ExitCode {
    // On AWS, the template's GitHubAppSlug parameter sets this.
    tidegate_cli::dev(Stack::builder(bot::bot()).set("GITHUB_APP_SLUG", "my-app"))
}
