//! What a handler gives back when it fails.

use std::error::Error;
use std::fmt::{self, Display};
use std::panic::AssertUnwindSafe;
use std::time::Duration;

use bytes::Bytes;
use futures::FutureExt;
use http::header::RETRY_AFTER;
use http::{HeaderMap, Response};

use crate::model::Timestamp;
use crate::ports::causes;

/// Why a run failed, and whether another could succeed.
///
/// `?` turns an error, boxed and `anyhow` ones included, into a failure that is retried. A reason
/// can quote a user, so only the error's type is logged and stored, unless `KEEP_ERROR_BODY` is set.
///
/// ```
/// fn port(text: &str) -> Result<u16, Box<dyn std::error::Error + Send + Sync>> {
///     Ok(text.parse()?)
/// }
/// let run = || Ok::<_, tidegate::Failure>(port("eighty")?);
/// assert_eq!(run().unwrap_err().to_string(), "invalid digit found in string");
/// ```
#[derive(Clone, Debug)]
pub struct Failure {
    pub(crate) retry_policy: RetryPolicy,
    /// The app has said that it can take no work just now.
    pub(crate) is_retry_later: bool,
    reason: String,
    source: Source,
    code: Option<String>,
}

/// Who wrote a failure's reason.
#[derive(Clone, Copy, Debug)]
enum Source {
    Tidegate,
    /// With the name of the error's type, if it came from one.
    Bot(Option<&'static str>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum RetryPolicy {
    Retry,
    RetryAfter(Duration),
    Never,
}

impl Failure {
    /// Runs the event again after the back-off, while it has attempts and time left.
    pub fn retry(reason: impl Display) -> Self {
        Self::new(RetryPolicy::Retry, reason)
    }

    /// Runs the event again after `delay` at the soonest: for a rate limit that says when it ends.
    /// Within 2 s of the run's start this is a refusal, which spends nothing. Later it is an
    /// interruption, of which an event may have five before they spend attempts.
    pub fn retry_after(delay: Duration, reason: impl Display) -> Self {
        Self { is_retry_later: true, ..Self::new(RetryPolicy::RetryAfter(delay), reason) }
    }

    /// Dead-letters the event now.
    pub fn permanent(reason: impl Display) -> Self {
        Self::new(RetryPolicy::Never, reason)
    }

    fn new(retry_policy: RetryPolicy, reason: impl Display) -> Self {
        let (reason, source) = (reason.to_string(), Source::Bot(None));
        Self { retry_policy, is_retry_later: false, reason, source, code: None }
    }

    /// As `retry`, for a reason of Tidegate's own.
    pub(crate) fn passing(reason: impl Display) -> Self {
        Self::retry(reason).in_own_words()
    }

    /// As `permanent`, for a reason of Tidegate's own.
    pub(crate) fn lasting(reason: impl Display) -> Self {
        Self::permanent(reason).in_own_words()
    }

    /// Tidegate's reasons quote nobody, so they are always kept.
    pub(crate) fn in_own_words(self) -> Self {
        Self { source: Source::Tidegate, ..self }
    }

    pub(crate) fn without_the_bots_words(self) -> Self {
        let reason = match self.source {
            Source::Tidegate => return self,
            Source::Bot(Some(name)) => format!("the handler failed ({name})"),
            Source::Bot(None) => "the handler failed".into(),
        };
        Self { reason, ..self }
    }

    /// The platform's own code, if it refused a call. Slack's are as it writes them,
    /// such as `already_reacted`. Linear's are in capitals, such as `FORBIDDEN` or `LOCK_TIMEOUT`.
    ///
    /// ```
    /// use tidegate::serde_json::json;
    /// use tidegate::{Event, Failure};
    ///
    /// async fn react(event: &Event, channel: &str, ts: &str) -> Result<(), Failure> {
    ///     let reaction = json!({ "channel": channel, "timestamp": ts, "name": "eyes" });
    ///     match event.call_slack("reactions.add", reaction).await {
    ///         // An earlier attempt added it.
    ///         Err(failure) if failure.code() == Some("already_reacted") => Ok(()),
    ///         result => result.map(drop),
    ///     }
    /// }
    /// ```
    pub fn code(&self) -> Option<&str> {
        self.code.as_deref()
    }

    pub(crate) fn with_code(self, code: Option<String>) -> Self {
        Self { code, ..self }
    }

    pub(crate) fn asked_wait(&self) -> Option<Duration> {
        if let RetryPolicy::RetryAfter(wait) = self.retry_policy { Some(wait) } else { None }
    }

    /// The failure that an HTTP error stands for.
    pub(crate) fn of_response(response: &Response<Bytes>, now: Timestamp, reason: String) -> Self {
        let status = response.status();
        let retry_policy = if status.is_server_error() || matches!(status.as_u16(), 408 | 429) {
            RetryPolicy::asked_by(response.headers(), now)
                .map_or(RetryPolicy::Retry, RetryPolicy::RetryAfter)
        } else {
            RetryPolicy::Never
        };
        Self {
            is_retry_later: matches!(status.as_u16(), 429 | 502 | 503),
            ..Self::new(retry_policy, reason).in_own_words()
        }
    }
}

impl RetryPolicy {
    /// The wait in a `Retry-After` header, given in seconds or as a date.
    pub(crate) fn asked_by(headers: &HeaderMap, now: Timestamp) -> Option<Duration> {
        let value = headers.get(RETRY_AFTER)?.to_str().ok()?.trim();
        match value.parse() {
            Ok(seconds) => Duration::try_from_secs_f64(seconds).ok(),
            Err(_) => Some(Timestamp::from(httpdate::parse_http_date(value).ok()?).since(now)),
        }
    }
}

impl Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.reason)
    }
}

impl<E: Into<Box<dyn Error + Send + Sync>>> From<E> for Failure {
    fn from(error: E) -> Self {
        let source = Source::Bot(Some(std::any::type_name::<E>()));
        Self { source, ..Self::retry(causes(&*error.into())) }
    }
}

/// Runs the user's code. A panic's own message is left out, since it may quote someone.
pub(crate) async fn catch_panic<T>(
    what: &str,
    work: impl Future<Output = Result<T, Failure>>,
) -> Result<T, Failure> {
    let result = AssertUnwindSafe(work).catch_unwind().await;
    result.unwrap_or_else(|_| Err(Failure::passing(format!("{what} panicked"))))
}
