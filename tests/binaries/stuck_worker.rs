//! A worker whose handler never returns.

use tidegate::{Bot, Failure};

fn main() -> std::process::ExitCode {
    Bot::new(|_| std::future::pending::<Result<(), Failure>>()).worker()
}
