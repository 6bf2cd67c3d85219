//! The limits in force: the deployed ones, under the operators' overrides as last read.

use std::sync::Arc;
use std::time::Duration;

use futures::lock::Mutex;

use crate::model::{Limits, Timestamp};
use crate::ports::{Backend, CallError};
use crate::store::Overrides;
use crate::telemetry;

/// With a read's own time, this keeps an instance within five seconds of a change.
const FRESH_FOR: Duration = Duration::from_secs(3);
/// With limits in hand, a slow read is not worth much of a delivery's time.
const REFRESH_TIMEOUT: Duration = Duration::from_millis(500);
const PAUSE_AFTER_FAILURE: Duration = Duration::from_secs(1);

/// One instance's view of the limits in force.
pub struct LiveLimits {
    backend: Backend,
    deployed: Limits,
    /// Held across a read, so that a burst of deliveries makes one.
    known: Mutex<Option<Known>>,
}

struct Known {
    limits: Arc<Limits>,
    fresh_until: Timestamp,
}

impl LiveLimits {
    pub fn new(backend: Backend, deployed: Limits) -> Self {
        Self { backend, deployed, known: Mutex::new(None) }
    }

    /// Starts from overrides that were read while the function started.
    pub async fn adopt(&self, overrides: &Overrides, read_at: Timestamp) {
        let limits = Arc::new(overrides.over(&self.deployed));
        *self.known.lock().await = Some(Known { limits, fresh_until: read_at + FRESH_FOR });
    }

    /// Fails only if the overrides have never been read. After that, the last known ones hold.
    pub async fn in_force(&self, deadline: Timestamp) -> Result<Arc<Limits>, CallError> {
        let mut known = self.known.lock().await;
        let now = self.backend.now();
        if let Some(known) = known.as_ref().filter(|it| now < it.fresh_until) {
            return Ok(known.limits.clone());
        }
        let deadline = if known.is_some() { deadline.min(now + REFRESH_TIMEOUT) } else { deadline };
        let (limits, fresh_until) = match Overrides::read(&self.backend, deadline).await {
            Ok(overrides) => (Arc::new(overrides.over(&self.deployed)), now + FRESH_FOR),
            Err(cause) => {
                telemetry::step_failed("read the overrides", &cause);
                (
                    known.as_ref().ok_or(cause)?.limits.clone(),
                    self.backend.now() + PAUSE_AFTER_FAILURE,
                )
            }
        };
        *known = Some(Known { limits: limits.clone(), fresh_until });
        Ok(limits)
    }
}
