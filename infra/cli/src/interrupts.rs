//! Ctrl-C and SIGTERM, caught from the moment that listening starts.

#[cfg(unix)]
use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio_util::sync::CancellationToken;

#[cfg(unix)]
pub struct Interrupts([Signal; 2]);

#[cfg(windows)]
pub struct Interrupts([tokio::signal::windows::CtrlC; 1]);

impl Interrupts {
    pub fn listen() -> std::io::Result<Self> {
        #[cfg(unix)]
        let signals = [signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?];
        #[cfg(windows)]
        let signals = [tokio::signal::windows::ctrl_c()?];
        Ok(Self(signals))
    }

    /// For work that must reach a safe point before it stops. A second interrupt does not wait.
    pub fn into_token(mut self) -> CancellationToken {
        let token = CancellationToken::new();
        let trigger = token.clone();
        tokio::spawn(async move {
            self.next().await;
            trigger.cancel();
            self.next().await;
            std::process::exit(130);
        });
        token
    }

    pub async fn next(&mut self) {
        futures::future::select_all(self.0.iter_mut().map(|it| Box::pin(it.recv()))).await;
    }
}
