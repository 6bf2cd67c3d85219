//! Whether a stack is of this CLI's release. One that is not may store things that the CLI would
//! misread, or ignore what the CLI writes.

use std::time::Duration;

use tidegate_runtime::model::{RELEASE, RELEASE_HEADER};
use tidegate_runtime::ports::CallError;

use super::{Client, OperationError, failed};

/// Enough for a cold start an ocean away. A command waits this long for a gate that is down.
const TIMEOUT: Duration = Duration::from_secs(4);

impl Client {
    /// Fails as `Invalid` if the gate is of another release, and as `Call` if it gave no answer.
    pub async fn check_release(&self) -> Result<(), OperationError> {
        let url = format!("{}/healthz", self.base_url);
        let unanswered =
            |why| failed(format!("cannot ask {url} for its release"))(CallError::Failed(why));
        let answer = tokio::time::timeout(TIMEOUT, self.get("/healthz")).await;
        let answer = answer.map_err(|elapsed| unanswered(elapsed.to_string()))??;
        let theirs = match answer.headers().get(RELEASE_HEADER) {
            Some(release) if release == RELEASE => return Ok(()),
            Some(release) => format!("release {}", String::from_utf8_lossy(release.as_bytes())),
            None if answer.status().is_success() => "a release from before 0.2.0".into(),
            None => {
                let status = answer.status();
                return Err(unanswered(format!(
                    "it answered {status}. Look for a `fatal` line in the logs"
                )));
            }
        };
        Err(OperationError::Invalid(format!(
            "the stack runs {theirs}, and this CLI is release {RELEASE}. Use the CLI of the stack's \
             release, or deploy this one with `tidegate deploy` or SAM, as CHANGELOG.md says"
        )))
    }
}
