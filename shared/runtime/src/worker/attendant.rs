//! What the worker does beside a handler that runs in its own process: all that heartbeats and
//! callbacks do for an app.

use std::pin::pin;
use std::time::Duration;

use futures::StreamExt;
use futures::channel::mpsc::UnboundedReceiver;
use futures::future::select;
use tidegate_core::Run;

use super::driver::Driver;
use crate::admission::covering;
use crate::dispatch::CallResult;
use crate::handler::{Event, Failure, Request};
use crate::meter::Funds;
use crate::model::{Checkpoint, Money};
use crate::ports::CallError;
use crate::store::{Checkpoints, StoredEvent};
use crate::telemetry;

pub const STOP_CHECK_INTERVAL: Duration = Duration::from_secs(1);
/// An operator's cancel, and a budget that other runs have used up, are looked for less often.
const CHECKS_FOR_EACH_OF_THE_STATE: u32 = 5;
/// No person is watching for an uninstall to take effect.
const CHECKS_FOR_EACH_OF_UNINSTALLS: u32 = 20;

impl Driver<'_> {
    /// Ends when the handler is to be dropped. A remote target does its own stopping.
    pub async fn attend(
        self,
        event: &StoredEvent,
        run: &Run,
        requests: UnboundedReceiver<Request>,
    ) -> CallResult {
        if !self.is_local(event) {
            return std::future::pending().await;
        }
        let serve = async {
            self.serve(event.clone(), run, requests).await;
            std::future::pending().await
        };
        select(pin!(self.watch(event.clone(), run)), pin!(serve)).await.factor_first().0
    }

    async fn watch(self, mut event: StoredEvent, run: &Run) -> CallResult {
        let mut check = 0;
        loop {
            self.backend().clock.sleep(STOP_CHECK_INTERVAL).await;
            check += 1;
            match self.reason_to_drop(&mut event, run, check).await {
                Ok(Some(result)) => return result,
                Ok(None) => {}
                Err(cause) => telemetry::call_failed("look for a stop", &event.envelope, &cause),
            }
        }
    }

    async fn reason_to_drop(
        self,
        event: &mut StoredEvent,
        run: &Run,
        check: u32,
    ) -> Result<Option<CallResult>, CallError> {
        let mut conversations = covering(&event.envelope.event);
        if !check.is_multiple_of(CHECKS_FOR_EACH_OF_UNINSTALLS) {
            conversations.pop();
        }
        let withdrawals = self.gate.withdrawals_in(conversations, self.call_deadline()).await?;
        if !withdrawals.stop(event) && check.is_multiple_of(CHECKS_FOR_EACH_OF_THE_STATE) {
            // A handler that has just been told has until the next of these to give its answer.
            let was_told = event.life.run().is_some_and(|it| it.overrun.is_some());
            *event = self.load(event.ticket()).await?.unwrap_or(event.clone());
            if self.meter(event, run).report(event, Money::ZERO).await? == Funds::Gone && was_told {
                return Ok(Some(CallResult::OverBudget));
            }
        }
        Ok(withdrawals.stop(event).then_some(CallResult::Cancelled))
    }

    async fn serve(
        self,
        mut event: StoredEvent,
        run: &Run,
        mut requests: UnboundedReceiver<Request>,
    ) {
        while let Some(request) = requests.next().await {
            match request {
                Request::Save(checkpoint, reply) => {
                    _ = reply.send(self.save(&event, run, &checkpoint).await)
                }
                Request::Charge(cost, reply) => {
                    _ = reply.send(self.charge(&mut event, run, cost).await)
                }
                Request::Messages(reply) => {
                    _ = reply.send(Ok(self.messages(&mut event, run).await))
                }
            }
        }
    }

    async fn save(
        self,
        event: &StoredEvent,
        run: &Run,
        checkpoint: &Checkpoint,
    ) -> Result<(), Failure> {
        let checkpoints = Checkpoints::of(self.backend(), run.deadline);
        match checkpoints.save(event.ticket(), run.id, checkpoint).await {
            Ok(true) => Ok(()),
            Ok(false) => Err(Failure::passing("the run is over, so its checkpoint was not saved")),
            Err(cause) => Err(Failure::passing(format!("the checkpoint was not saved: {cause}"))),
        }
    }

    /// A charge that cannot be written is made up for by the next, or by the run's end.
    async fn charge(
        self,
        event: &mut StoredEvent,
        run: &Run,
        cost: Money,
    ) -> Result<Option<Money>, Failure> {
        match self.meter(event, run).report(event, cost).await {
            Ok(Funds::Gone) => Err(Failure::passing("a budget is gone")),
            Ok(Funds::Left(left)) => Ok(Some(left)),
            Ok(Funds::Unbounded) => Ok(None),
            Err(cause) => {
                telemetry::call_failed("charge a cost", &event.envelope, &cause);
                Ok(None)
            }
        }
    }

    /// Those that cannot be read now go on waiting, which is better than to fail the turn.
    async fn messages(self, event: &mut StoredEvent, run: &Run) -> Vec<Event> {
        let messages = self.give_messages(event, run.id).await;
        let messages =
            messages.inspect_err(|it| telemetry::call_failed("give messages", &event.envelope, it));
        let as_event = |(message, body)| {
            self.dispatcher.event(message, body, event.life.attempt(), run.deadline)
        };
        messages.unwrap_or_default().into_iter().map(as_event).collect()
    }
}
