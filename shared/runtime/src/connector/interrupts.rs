//! Ctrl-C, SIGTERM and SIGHUP, caught from the moment that listening starts.

#[cfg(unix)]
use tokio::signal::unix::{Signal, SignalKind, signal};
#[cfg(windows)]
use tokio::signal::windows::{CtrlC as Signal, ctrl_c};

pub struct Interrupts {
    requests: Vec<Signal>,
    /// A terminal that closes can send two, so only the first counts.
    hangup: Option<Signal>,
}

impl Interrupts {
    #[cfg(unix)]
    pub fn listen() -> std::io::Result<Self> {
        Ok(Self {
            requests: vec![signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?],
            hangup: (!is_under_nohup()).then(|| signal(SignalKind::hangup())).transpose()?,
        })
    }

    #[cfg(windows)]
    pub fn listen() -> std::io::Result<Self> {
        Ok(Self { requests: vec![ctrl_c()?], hangup: None })
    }

    pub async fn next(&mut self) {
        let signals = self.requests.iter_mut().chain(&mut self.hangup);
        futures::future::select_all(signals.map(|it| Box::pin(it.recv()))).await;
        self.hangup = None;
    }
}

/// Listening would undo what `nohup` asked for. Only Linux tells this without `unsafe`.
#[cfg(unix)]
fn is_under_nohup() -> bool {
    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    let ignored = status.lines().find_map(|line| line.strip_prefix("SigIgn:"));
    ignored
        .and_then(|mask| u128::from_str_radix(mask.trim(), 16).ok())
        .is_some_and(|mask| mask & 1 == 1)
}
