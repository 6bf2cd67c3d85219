use std::fmt;

use bytes::Bytes;
use http::Response;

/// A handler's success, and what it has to say.
pub struct Answer(pub(crate) Response<Bytes>);

impl Answer {
    /// Says nothing. A handler that returns `()` gives this.
    pub fn empty() -> Self {
        Self(Response::default())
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
