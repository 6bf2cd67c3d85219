//! What a stop or an uninstall does to the events that it covers.
//!
//! It is written first, and those events are then woken. An event is stored first, and then reads the
//! stops that cover it. So neither can miss the other.

use std::collections::BTreeSet;
use std::time::Duration;

use futures::{StreamExt, TryStreamExt, stream};

use super::driver::Driver;
use crate::admission::covering;
use crate::model::{Role, Summary, Ticket};
use crate::ports::CallError;
use crate::store::{ConversationList, Scope, Step, StoredEvent};
use crate::telemetry;

pub const STOP_CHECK_INTERVAL: Duration = Duration::from_secs(1);
/// No person is watching for an uninstall to take effect, so it is looked for less often.
const CHECKS_FOR_EACH_OF_UNINSTALLS: u32 = 20;
/// A stop looks at the holders of so many slots. Any other event finds out when it is next moved on.
const SLOTS_SEARCHED: u32 = 1024;
const CALLS_AT_ONCE: usize = 32;

impl Driver<'_> {
    /// The ingress writes a stop too, sooner, but has no time to make sure of it.
    pub async fn cancel_what_it_stops(self, stop: &StoredEvent) -> Result<(), CallError> {
        let stop = &stop.envelope.event;
        let Role::Stop(time) = stop.role else { return Ok(()) };
        self.gate.conversations.raise_stop(stop, time, self.call_deadline()).await?;
        let withdrawals =
            &self.gate.withdrawals_in(stop.stopped_conversations(), self.call_deadline()).await?;
        let wake = |ticket| async move {
            match self.load(ticket).await? {
                Some(event) if event.life.is_waiting() && withdrawals.stop(&event.envelope) => {
                    self.send(Step::Look(ticket)).await
                }
                _ => Ok(()),
            }
        };
        let wakes = Vec::from_iter(self.tickets_near(stop).await?.into_iter().map(wake));
        stream::iter(wakes).buffer_unordered(CALLS_AT_ONCE).try_collect().await
    }

    /// Its conversation's list has no click or command, and nothing of another thread. Those are found
    /// by their slots, which costs the usual event no write.
    async fn tickets_near(self, stop: &Summary) -> Result<BTreeSet<Ticket>, CallError> {
        let (tenant, deadline) = (&stop.tenant, self.call_deadline());
        let holders =
            async |scope| self.gate.counters.holders(&scope, SLOTS_SEARCHED, deadline).await;
        let listed = async {
            match ConversationList::stopped_by(self.backend(), stop, deadline) {
                Some(list) => list.all().await,
                None => Ok(Vec::new()),
            }
        };
        // With no shares, a tenant may have no counter of its own.
        let counter = if self.gate.settings.has_backlog_shares {
            Scope::Tenant(tenant.clone())
        } else {
            Scope::Global
        };
        let (listed, counted, excess) =
            futures::try_join!(listed, holders(counter), holders(Scope::Excess(tenant.clone())))?;
        Ok(listed.iter().map(|entry| entry.ticket).chain(counted).chain(excess).collect())
    }

    /// Ends when a stop cancels a run in this process. A remote target does its own stopping.
    pub async fn stopped(self, event: &StoredEvent) {
        let all = covering(&event.envelope.event);
        let Some((_installation, narrower)) = all.split_last().filter(|_| self.is_local(event))
        else {
            return std::future::pending().await;
        };
        for check in 1.. {
            self.backend().clock.sleep(STOP_CHECK_INTERVAL).await;
            let conversations =
                if check % CHECKS_FOR_EACH_OF_UNINSTALLS == 0 { &all } else { narrower };
            match self.gate.withdrawals_in(conversations.to_vec(), self.call_deadline()).await {
                Ok(withdrawals) if withdrawals.stop(&event.envelope) => return,
                Ok(_) => {}
                Err(cause) => telemetry::call_failed("look for a stop", &event.envelope, &cause),
            }
        }
    }
}
