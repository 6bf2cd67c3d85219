//! What a handler gives back when it succeeds.

use std::fmt;

use bytes::Bytes;
use http::header::CONTENT_TYPE;
use http::{HeaderValue, Response};
use serde_json::Value;

/// A handler's success, and what it has to say.
///
/// For a shape that is passed through, this is the HTTP answer. For a queued command, it is
/// posted to the command's `response_url`. For any other event it goes nowhere: use
/// [`Event::reply`](super::Event::reply).
pub struct Answer(pub(crate) Response<Bytes>);

// `Answer::text` makes a Slack message, so it is in `platform/slack/answers.rs`.
impl Answer {
    /// Says nothing. A handler that returns `()` gives this.
    pub fn empty() -> Self {
        Self(Response::default())
    }

    /// Any answer that Slack takes, such as a modal's `response_action` or a lookup's `options`.
    pub fn json(body: Value) -> Self {
        let mut response = Response::new(body.to_string().into());
        response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
        Self(response)
    }

    /// What it says, for a test to check. It is null for an empty answer.
    ///
    /// ```
    /// use tidegate::Answer;
    ///
    /// assert_eq!(Answer::text("1 < 2").to_json()["text"], "1 &lt; 2");
    /// assert!(Answer::empty().to_json().is_null());
    /// ```
    pub fn to_json(&self) -> Value {
        serde_json::from_slice(self.0.body()).unwrap_or_default()
    }
}

impl From<()> for Answer {
    fn from((): ()) -> Self {
        Self::empty()
    }
}

impl fmt::Debug for Answer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Answer").field("bytes", &self.0.body().len()).finish_non_exhaustive()
    }
}
