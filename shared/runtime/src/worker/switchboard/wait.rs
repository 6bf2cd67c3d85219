//! `wait`: a long poll on the queue of bells.
//!
//! SQS gives a bell to any poll, so one that is of no use to its connector is passed on. One that is
//! of use stays on the queue until that connector's `take` names it, in case the connector has gone.

use std::time::Duration;

use futures::future::try_join_all;

use super::Switchboard;
use crate::model::Timestamp;
use crate::model::connect::Woken;
use crate::ports::{CallError, Queue, Received};
use crate::store::{Bell, Connectors};

const TIME_TO_TAKE: Duration = Duration::from_secs(1);
/// Another receive may begin for so long, and still end within the function's timeout.
const LAST_RECEIVE_AFTER: Duration = Duration::from_secs(5);
/// So that a bell which is passed on goes to another poll.
const REST_AFTER_PASSING_ON: Duration = Duration::from_millis(150);

impl Switchboard {
    pub(super) async fn wait(&self, connector: &str) -> Result<Woken, CallError> {
        let (backend, began) = (&self.gate.backend, self.now());
        let deadline = began + Self::TIMEOUT - Duration::from_secs(1);
        while self.now() < began + LAST_RECEIVE_AFTER {
            let received = backend.receive(Queue::Bells, TIME_TO_TAKE, deadline).await?;
            if received.is_empty() {
                continue;
            }
            let (bells, has_passed_on) = self.sort_out(received, connector, deadline).await?;
            if !bells.is_empty() {
                return Ok(Woken { bells });
            } else if has_passed_on {
                backend.clock.sleep(REST_AFTER_PASSING_ON).await;
            }
        }
        Ok(Woken::default())
    }

    /// Gives the receipts of those that are for this connector, and whether any was for another.
    async fn sort_out(
        &self,
        received: Vec<Received>,
        connector: &str,
        deadline: Timestamp,
    ) -> Result<(Vec<String>, bool), CallError> {
        let backend = &self.gate.backend;
        let (all, now) = (Connectors::of(backend, deadline).all().await?, self.now());
        let (mut own, mut others, mut spent) = (Vec::new(), Vec::<Bell>::new(), Vec::new());
        for Received { body, receipt, .. } in received {
            let bell = Bell::decode(&body).filter(|it| !it.is_stale(now));
            let mut able = all.iter().filter(|it| {
                bell.as_ref().is_some_and(|bell| {
                    bell.platform().is_some_and(|platform| it.can_meet(platform, bell.need, now))
                })
            });
            if able.clone().any(|it| it.presence.id == connector) {
                own.push(receipt);
                continue;
            }
            let is_wanted = able.next().is_some();
            let is_new = |bell: &Bell| !others.iter().any(|it| it.says_the_same_as(bell));
            others.extend(bell.filter(|it| is_wanted && is_new(it)));
            spent.push(receipt);
        }
        let rings = Vec::from_iter(others.iter().map(|it| it.ring(backend, deadline)));
        let deletes =
            Vec::from_iter(spent.iter().map(|it| backend.delete(Queue::Bells, it, deadline)));
        try_join_all(rings).await?;
        // One that is not deleted comes back, and is sorted out again.
        _ = try_join_all(deletes).await;
        Ok((own, !others.is_empty()))
    }
}
