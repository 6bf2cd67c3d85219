//! Admission: take the slots, then queue the event or give them back.
//!
//! The gate never marks an event as seen. That is the worker's job, so that no crash can leave
//! a mark with no message.

use std::sync::Arc;

use futures::future::join_all;

use crate::backend::{Backend, CallError};
use crate::budget::Budget;
use crate::clock::Timestamp;
use crate::config::{Admission, Dispatch, Limits, Settings};
use crate::control::Controls;
use crate::conversation::Conversations;
use crate::counters::{Counters, NoSlot, SHARD_SLOTS, Scope};
use crate::envelope::{Applicant, Envelope};
use crate::ledger::{Ledger, Revocation};
use crate::name;
use crate::platform::{Role, Shape, Summary};
use crate::queue::Queue;
use crate::strategy::{self, Strategy};
use crate::telemetry;
use crate::ticket::Ticket;

/// The stops that may be in flight. The template gives them as many workers, so that none waits.
pub const STOP_SLOTS: u32 = SHARD_SLOTS;
pub const STOP_SLOTS_PER_TENANT: u32 = STOP_SLOTS / 4;

/// Why an event was not admitted. It never runs under this delivery, unless `Unconfirmed`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::IntoStaticStr, strum::Display)]
#[strum(serialize_all = "snake_case")]
pub enum Refusal {
    GlobalLimit,
    TenantLimit,
    StopLimit,
    Closed,
    /// By the operator. It is acknowledged all the same.
    Blocked,
    ShuttingDown,
    StoreUnavailable,
    QueueUnavailable,
    /// Neither the send nor its revocation was confirmed: the slots stay held, and it may run.
    Unconfirmed,
}

/// An event that holds its slots. If it is lost, they come back only when its ticket expires.
#[must_use]
pub struct Reservation(Envelope);

pub struct Gate {
    backend: Backend,
    settings: Arc<Settings>,
    counters: Counters,
    ledger: Ledger,
    conversations: Conversations,
    pub controls: Controls,
}

impl Gate {
    pub fn new(backend: Backend, settings: Arc<Settings>) -> Self {
        let (counters, ledger) = (Counters::new(backend.clone()), Ledger::new(backend.clone()));
        let conversations = Conversations::new(backend.clone());
        let controls = Controls::new(backend.clone(), settings.limits.clone());
        Self { backend, settings, counters, ledger, conversations, controls }
    }

    pub async fn admit(&self, applicant: Applicant, budget: Budget) -> Result<Ticket, Refusal> {
        self.enqueue(self.reserve(applicant, budget).await?, budget).await
    }

    pub async fn reserve(
        &self,
        applicant: Applicant,
        budget: Budget,
    ) -> Result<Reservation, Refusal> {
        // Never having read the overrides, it cannot know that the gate is open.
        let limits =
            self.controls.in_force(budget.acquire_by()).await.or(Err(Refusal::StoreUnavailable))?;
        check_open(&limits, &applicant.event)?;
        let scopes = scopes(&applicant.event, &limits);
        // Spares taking a tenant's slot only to give it back.
        if matches!(scopes[0].0, Scope::Tenant(_))
            && self.counters.is_still_full(&Scope::Global, limits.global, budget.acquire_by()).await
        {
            return Err(Refusal::GlobalLimit);
        }

        let now = self.backend.now();
        let ticket = Ticket::issue(now + self.settings.detach_timeout, &*self.backend.random);
        let mut envelope = Envelope::new(ticket, now, applicant);
        for (scope, limit, when_full) in scopes {
            let acquired = self.counters.acquire(&scope, limit, ticket, budget.acquire_by()).await;
            envelope.needs_tombstone |= acquired.needs_tombstone;
            let refusal = match acquired.slot {
                Ok(slot) => {
                    envelope.slots.push(slot);
                    continue;
                }
                Err(NoSlot::Full) => when_full,
                Err(NoSlot::Unavailable { cause, in_doubt }) => {
                    telemetry::call_failed("acquire", &envelope, &cause);
                    envelope.slots.extend(in_doubt);
                    Refusal::StoreUnavailable
                }
            };
            self.give_back(&envelope, budget).await;
            return Err(refusal);
        }
        Ok(Reservation(envelope))
    }

    pub async fn enqueue(
        &self,
        reservation: Reservation,
        budget: Budget,
    ) -> Result<Ticket, Refusal> {
        let Reservation(envelope) = reservation;
        let (queue, group) = self.route(&envelope.event);
        let message = envelope.to_message(group);
        if let Err(cause) = self.backend.send(queue, &message, budget.send_by()).await {
            self.take_back(&envelope, &cause, budget).await?;
        }
        if let Err(cause) = self.tell_conversation(&envelope, budget).await {
            telemetry::call_failed("tell the conversation", &envelope, &cause);
        }
        Ok(envelope.ticket)
    }

    /// Only after the send, so that a rejected delivery supersedes and cancels nothing.
    async fn tell_conversation(
        &self,
        envelope: &Envelope,
        budget: Budget,
    ) -> Result<(), CallError> {
        let (event, deadline) = (&envelope.event, budget.release_by());
        match (event.role, strategy::skippable(envelope)) {
            (Role::Stop(time), _) => self.conversations.raise_stop(event, time, deadline).await,
            (_, Some(time)) if self.settings.strategy.keeps_only_the_newest() => {
                self.conversations.raise_newest(event, time, deadline).await
            }
            _ => Ok(()),
        }
    }

    /// A stop that is passed through still cancels what its conversation has on the queue.
    pub async fn note_passing_stop(&self, event: &Summary, deadline: Timestamp) {
        if let Role::Stop(time) = event.role.arrived_at(self.backend.now())
            && self.settings.dispatch == Dispatch::Deferred
            && let Err(cause) = self.conversations.raise_stop(event, time, deadline).await
        {
            telemetry::upkeep_failed("tell the conversation", &cause);
        }
    }

    fn route(&self, event: &Summary) -> (Queue, Option<String>) {
        if event.is_stop() {
            return (Queue::Stops, None);
        }
        if event.shape != Shape::Event {
            return (Queue::Express, None);
        }
        let in_order =
            event.conversation.as_ref().filter(|_| self.settings.strategy != Strategy::Concurrent);
        (Queue::Main, in_order.map(name::digest))
    }

    /// The message may be on the queue whatever the send said, so its slots cannot go back
    /// until it is sure never to run. Succeeds if a worker has it already.
    async fn take_back(
        &self,
        envelope: &Envelope,
        cause: &CallError,
        budget: Budget,
    ) -> Result<(), Refusal> {
        telemetry::call_failed("send", envelope, cause);
        match self.ledger.revoke(&envelope.event, envelope.ticket, budget.revoke_by()).await {
            Ok(Revocation::TooLate) => Ok(()),
            Ok(Revocation::Revoked) => {
                self.give_back(envelope, budget).await;
                Err(Refusal::QueueUnavailable)
            }
            Err(cause) => {
                telemetry::call_failed("revoke", envelope, &cause);
                telemetry::undo_failed(envelope, &cause);
                Err(Refusal::Unconfirmed)
            }
        }
    }

    /// The releases go all at once, so that trouble with one item does not keep the other's slot.
    /// They get half of the time, and the rest is for leaving their job to the sweeper.
    async fn give_back(&self, envelope: &Envelope, budget: Budget) {
        let (ticket, deadline) = (envelope.ticket, budget.release_by());
        let halfway = deadline - deadline.since(self.backend.now()) / 2;
        let releases = envelope.slots.chunks(1).map(|slot| async {
            let released = self.counters.release(slot, ticket, halfway).await;
            released.inspect_err(|cause| telemetry::call_failed("release", envelope, cause)).is_ok()
        });
        let is_released = join_all(releases).await.into_iter().all(|it| it);
        if (envelope.needs_tombstone || !is_released)
            && let Err(cause) = self.counters.leave_tombstone(ticket, deadline).await
        {
            telemetry::undo_failed(envelope, &cause);
        }
    }
}

pub fn check_open(limits: &Limits, event: &Summary) -> Result<(), Refusal> {
    let passes_a_block = event.is_stop() || event.withdraws_access();
    if limits.blocked.contains(&event.tenant.folded()) && !passes_a_block {
        return Err(Refusal::Blocked);
    }
    // What was admitted before the gate closed can still be stopped.
    if limits.admission == Admission::Closed && !event.is_stop() {
        Err(Refusal::Closed)
    } else {
        Ok(())
    }
}

/// The tenant's counter comes first, so that a flooding tenant never writes to the global one.
fn scopes(event: &Summary, limits: &Limits) -> Vec<(Scope, u32, Refusal)> {
    if event.is_stop() {
        return vec![
            (Scope::TenantStops(event.tenant.clone()), STOP_SLOTS_PER_TENANT, Refusal::StopLimit),
            (Scope::Stops, STOP_SLOTS, Refusal::StopLimit),
        ];
    }
    let ceiling = limits.ceiling(&event.tenant);
    let tenant = ceiling.map(|it| (Scope::Tenant(event.tenant.clone()), it, Refusal::TenantLimit));
    tenant.into_iter().chain([(Scope::Global, limits.global, Refusal::GlobalLimit)]).collect()
}
