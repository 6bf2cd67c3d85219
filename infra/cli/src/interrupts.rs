//! Ctrl-C, SIGTERM and SIGHUP, for a command that must reach a safe point before it stops.

use tidegate_runtime::connector::Interrupts;
use tokio_util::sync::CancellationToken;

/// The first cancels the token. A second does not wait.
pub fn cancelled_by_an_interrupt() -> std::io::Result<CancellationToken> {
    let (mut interrupts, token) = (Interrupts::listen()?, CancellationToken::new());
    let trigger = token.clone();
    tokio::spawn(async move {
        interrupts.next().await;
        trigger.cancel();
        interrupts.next().await;
        std::process::exit(130);
    });
    Ok(token)
}
