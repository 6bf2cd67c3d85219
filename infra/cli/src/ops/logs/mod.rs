//! Reads the stack's own log lines back. They are the only account of every delivery, so showing
//! them adds nothing to an event's path.
//!
//! It uses `FilterLogEvents`. Logs Insights would be quicker, and is billed for all that it scans.

mod line;
mod pattern;
mod tail;

use std::ops::RangeInclusive;
use std::time::Duration;

use async_trait::async_trait;
pub use line::{ADMISSIONS, LogLine, RUN_ENDS};
pub use pattern::Pattern;
pub use tail::Tail;
use tidegate_runtime::model::Timestamp;
use tidegate_runtime::ports::{Backend, CallError};

use super::{Deployment, OperationError, failed};

/// A whole account may be allowed only five of these calls a second.
const BETWEEN_PAGES: Duration = Duration::from_millis(250);
const LONGEST_CALL: Duration = Duration::from_secs(30);

/// The CLI implements this, so that the functions need not be built with another SDK.
#[async_trait]
pub trait LogGroup: Send + Sync {
    /// One request, for the newest entries first. A page can be empty and still have a `next`.
    async fn page(
        &self,
        pattern: &str,
        during: &RangeInclusive<Timestamp>,
        token: Option<&str>,
    ) -> Result<LogPage, CallError>;
}

pub struct LogPage {
    pub entries: Vec<LogEntry>,
    pub next: Option<String>,
}

pub struct LogEntry {
    pub id: Option<String>,
    pub at: Timestamp,
    pub text: String,
}

/// What a read may spend. A page is at most 1 MB.
#[derive(Clone, Copy)]
pub struct Effort {
    pages: usize,
    time: Duration,
}

impl Effort {
    /// For figures that are read again and again, or that a command can do without.
    pub const GLANCE: Self = Self { pages: 10, time: Duration::from_secs(5) };
    pub const SEARCH: Self = Self { pages: 60, time: Duration::from_secs(30) };
    pub const SURVEY: Self = Self { pages: 240, time: Duration::from_secs(180) };
}

#[derive(Default)]
pub struct Reading {
    /// Oldest first.
    pub lines: Vec<LogLine>,
    /// Set if the read stopped early. What was logged before this time may be missing.
    pub reached: Option<Timestamp>,
}

impl Deployment {
    pub(super) async fn read_logs(
        &self,
        pattern: &Pattern,
        during: RangeInclusive<Timestamp>,
        effort: Effort,
        mut is_enough: impl FnMut(&[LogLine]) -> bool,
    ) -> Result<Reading, OperationError> {
        let why = "this stack does not say where its logs are: it has no LogGroup output";
        let group = self.logs.as_ref().ok_or_else(|| OperationError::Invalid(why.into()))?;
        let (pattern, backend) = (
            pattern.to_string(),
            Backend { attempt_timeout: LONGEST_CALL, ..self.backend.clone() },
        );
        let (stop_at, mut reached) = (backend.now() + effort.time, *during.end());
        let (mut lines, mut token) = (Vec::new(), None);
        for pages in 1.. {
            let call = || group.page(&pattern, &during, token.as_deref());
            let page = match backend.retry_until(stop_at, call).await {
                Ok(page) => page,
                Err(_) if pages > 1 => break,
                Err(cause) => {
                    return Err(failed("cannot read the logs with logs:FilterLogEvents")(cause));
                }
            };
            reached = page.entries.iter().map(|it| it.at).fold(reached, Timestamp::min);
            let known = lines.len();
            lines.extend(page.entries.iter().filter_map(LogLine::read));
            token = page.next;
            if is_enough(&lines[known..]) || token.is_none() || pages >= effort.pages {
                break;
            }
            self.pace_log_reads().await;
        }
        // Lines of one millisecond then keep the order in which they were logged.
        lines.reverse();
        lines.sort_by_key(|line| line.at);
        Ok(Reading { lines, reached: token.map(|_| reached) })
    }

    async fn pace_log_reads(&self) {
        if !self.is_local() {
            self.backend.clock.sleep(BETWEEN_PAGES).await;
        }
    }
}
