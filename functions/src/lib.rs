//! The bot that this stack deploys.

use tidegate::Bot;

/// Forwards to `SLACK_TARGET` and `LINEAR_TARGET`, and logs what has no target.
/// To handle events in Rust, return `Bot::new(your_handler)`.
pub fn bot() -> Bot {
    Bot::default()
}
