//! Admission: take the slots, then queue the event or give them back.
//!
//! The gate never marks an event as seen. That is the worker's job, so that no crash can leave
//! a mark with no message.

use std::sync::Arc;

use futures::future::join_all;

use super::fair_share::{FairShares, Share};
use super::{LiveLimits, Timetable, must_be_heard};
use crate::config::Settings;
use crate::model::{
    Admission, Applicant, Envelope, Limits, Refusal, Strategy, Summary, Terms, Ticket, name,
};
use crate::ports::{Backend, CallError, Outgoing, Queue};
use crate::store::{Conversations, Counters, Ledger, NoSlot, Revocation, Scope};
use crate::telemetry;

/// How often one delivery looks again at a share that racing deliveries keep using up.
const LOOKS_AT_A_SHARE: usize = 12;

/// An event that holds its slots. If it is lost, they come back only through the sweeper.
#[must_use]
pub struct Reservation(Envelope);

pub struct Gate {
    pub backend: Backend,
    pub settings: Arc<Settings>,
    pub counters: Counters,
    pub ledger: Ledger,
    pub conversations: Conversations,
    shares: FairShares,
    pub limits: LiveLimits,
}

impl Gate {
    pub fn new(backend: Backend, settings: Arc<Settings>) -> Self {
        let (counters, ledger) = (Counters::new(backend.clone()), Ledger::new(backend.clone()));
        let conversations = Conversations::new(backend.clone());
        let limits = LiveLimits::new(backend.clone(), settings.limits.clone());
        let shares = FairShares::new(backend.clone());
        Self { backend, settings, counters, ledger, conversations, shares, limits }
    }

    pub async fn admit(
        &self,
        applicant: Applicant,
        timetable: Timetable,
    ) -> Result<Ticket, Refusal> {
        self.enqueue(self.reserve(applicant, timetable).await?, timetable).await
    }

    pub async fn reserve(
        &self,
        applicant: Applicant,
        timetable: Timetable,
    ) -> Result<Reservation, Refusal> {
        let click = applicant.event.is_a_click().then(|| applicant.clone());
        match (self.reserve_within_the_limits(applicant, timetable).await, click) {
            (Err(refusal), Some(click)) if refusal.is_for_want_of_room() => {
                self.reserve_as_an_approval(click, timetable).await.map(Reservation).ok_or(refusal)
            }
            (reserved, _) => reserved,
        }
    }

    pub(super) fn issue_ticket(&self, applicant: Applicant) -> Envelope {
        let (now, life, person) =
            (self.backend.now(), self.settings.detach_timeout, applicant.event.person_tag());
        Envelope::new(Ticket::issue(now, life, person, self.backend.random.bits()), now, applicant)
    }

    async fn reserve_within_the_limits(
        &self,
        applicant: Applicant,
        timetable: Timetable,
    ) -> Result<Reservation, Refusal> {
        // Never having read the overrides, it cannot know that the gate is open.
        let in_force =
            self.limits.for_tenant(&applicant.event.tenant, timetable.acquire_by()).await;
        let (limits, terms) = in_force.or(Err(Refusal::StoreUnavailable))?;
        check_open(&limits, &terms, &applicant.event)?;
        let has_a_share =
            self.settings.has_backlog_shares && !applicant.event.is_outside_the_limits();
        // A share has the tenant's ceiling in it.
        let scopes = scopes(&applicant.event, &limits, terms.ceiling.filter(|_| !has_a_share));
        // A notice is no delivery, and its bound is what keeps it from feeding on itself.
        let admits_all = limits.admission == Admission::Observe && !applicant.event.is_notice;
        // Spares taking a tenant's slot only to give it back.
        if !admits_all
            && (has_a_share || matches!(scopes[0].0, Scope::Tenant(_)))
            && self
                .counters
                .is_still_full(&Scope::Global, limits.global, timetable.acquire_by())
                .await
        {
            return Err(Refusal::GlobalLimit);
        }

        let mut envelope = self.issue_ticket(applicant);
        let take_all = async {
            if has_a_share {
                self.take_share(&mut envelope, &terms, limits.global, timetable).await?;
            }
            for (scope, limit, when_full) in scopes {
                if !self.take(&mut envelope, &scope, limit, timetable).await? {
                    return Err(when_full);
                }
            }
            Ok(())
        };
        match take_all.await {
            Ok(()) => {}
            Err(refusal) if admits_all => {
                self.admit_anyway(&mut envelope, refusal, timetable).await
            }
            Err(refusal) => {
                self.release(&envelope, timetable).await;
                return Err(refusal);
            }
        }
        Ok(Reservation(envelope))
    }

    /// An event that a fault keeps from being counted is queued with no slots, and its worker then
    /// counts it. Any that it may hold all the same are freed by its tombstone.
    async fn admit_anyway(&self, envelope: &mut Envelope, refusal: Refusal, timetable: Timetable) {
        telemetry::would_reject(envelope, refusal);
        if refusal == Refusal::StoreUnavailable
            || self.count_apart(envelope, timetable).await.is_err()
        {
            envelope.needs_tombstone |= !envelope.slots.is_empty();
            envelope.slots.clear();
        }
    }

    /// So that the real counters hold what an open gate's would. A slot that cannot be given back now
    /// stays in the envelope, for the worker to free.
    async fn count_apart(
        &self,
        envelope: &mut Envelope,
        timetable: Timetable,
    ) -> Result<(), Refusal> {
        let released =
            self.counters.release(&envelope.slots, envelope.ticket, timetable.acquire_by());
        if released.await.is_ok() {
            envelope.slots.clear();
        }
        let excess = Scope::Excess(envelope.event.tenant.clone());
        self.take(envelope, &excess, Limits::EXCESS, timetable).await.map(drop)
    }

    /// False if the scope is full.
    pub(super) async fn take(
        &self,
        envelope: &mut Envelope,
        scope: &Scope,
        limit: u32,
        timetable: Timetable,
    ) -> Result<bool, Refusal> {
        let acquired =
            self.counters.acquire(scope, limit, envelope.ticket, timetable.acquire_by()).await;
        envelope.needs_tombstone |= acquired.needs_tombstone;
        match acquired.slot {
            Ok(slot) => {
                envelope.slots.push(slot);
                Ok(true)
            }
            Err(NoSlot::Full) => Ok(false),
            Err(NoSlot::Unavailable { cause, in_doubt }) => {
                telemetry::call_failed("acquire", envelope, &cause);
                envelope.slots.extend(in_doubt);
                Err(Refusal::StoreUnavailable)
            }
        }
    }

    /// Takes the tenant's slot, within its ceiling, its fair share of the backlog, and its person's of that.
    async fn take_share(
        &self,
        envelope: &mut Envelope,
        terms: &Terms,
        fleet_limit: u32,
        timetable: Timetable,
    ) -> Result<(), Refusal> {
        let (tenant, mut refused_at) = (envelope.event.tenant.clone(), None);
        let (scope, ceiling) = (Scope::Tenant(tenant.clone()), terms.ceiling.unwrap_or(u32::MAX));
        for _ in 0..LOOKS_AT_A_SHARE {
            let limit = match self
                .shares
                .share(
                    (&tenant, envelope.ticket.person()),
                    terms,
                    fleet_limit,
                    refused_at,
                    timetable.acquire_by(),
                )
                .await
            {
                Ok(Share::UpTo(limit)) => limit.min(ceiling),
                Ok(Share::UsedUp) => {
                    // The slots that this keeps for quiet tenants can be too few for a glance to find.
                    self.counters.expect_room(&Scope::Global);
                    break;
                }
                Ok(Share::UsedUpByPerson) => {
                    self.counters.expect_room(&Scope::Global);
                    return Err(Refusal::PersonShare);
                }
                Ok(Share::FleetIsFull) => {
                    self.counters.note_full(&Scope::Global, fleet_limit);
                    return Err(Refusal::GlobalLimit);
                }
                Err(cause) => {
                    telemetry::call_failed("read the shares", envelope, &cause);
                    return Err(Refusal::StoreUnavailable);
                }
            };
            if limit < ceiling {
                self.counters.expect_room(&scope);
            }
            if self.take(envelope, &scope, limit, timetable).await? {
                return Ok(());
            } else if limit == ceiling {
                return Err(Refusal::TenantLimit);
            }
            refused_at = Some(limit);
        }
        Err(Refusal::FairShare)
    }

    pub async fn enqueue(
        &self,
        reservation: Reservation,
        timetable: Timetable,
    ) -> Result<Ticket, Refusal> {
        let Reservation(envelope) = reservation;
        let (queue, group) = self.route(&envelope.event);
        let message = Outgoing::of(&envelope, group);
        if let Err(cause) = self.backend.send(queue, &message, timetable.send_by()).await {
            self.revoke_and_release(&envelope, &cause, timetable).await?;
        }
        if let Err(cause) = self.tell_conversation(&envelope.event, timetable.release_by()).await {
            telemetry::call_failed("tell the conversation", &envelope, &cause);
        }
        Ok(envelope.ticket)
    }

    /// The queue gives out a group's messages one at a time, so they are taken in in order.
    fn route(&self, event: &Summary) -> (Queue, Option<String>) {
        let sequence = event.sequence().filter(|_| self.settings.strategy != Strategy::Concurrent);
        (Queue::for_intake_of(event), sequence.map(name::digest))
    }

    /// The message may be on the queue whatever the send said, so its slots cannot go back
    /// until it is sure never to run. Succeeds if a worker has it already.
    async fn revoke_and_release(
        &self,
        envelope: &Envelope,
        cause: &CallError,
        timetable: Timetable,
    ) -> Result<(), Refusal> {
        telemetry::call_failed("send", envelope, cause);
        match self.ledger.revoke(&envelope.event, envelope.ticket, timetable.revoke_by()).await {
            Ok(Revocation::TooLate) => Ok(()),
            Ok(Revocation::Revoked) => {
                self.release(envelope, timetable).await;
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
    pub(super) async fn release(&self, envelope: &Envelope, timetable: Timetable) {
        let (ticket, deadline) = (envelope.ticket, timetable.release_by());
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

pub fn check_open(limits: &Limits, terms: &Terms, event: &Summary) -> Result<(), Refusal> {
    if terms.is_blocked && !must_be_heard(event) {
        return Err(Refusal::Blocked);
    }
    // What was admitted before the gate closed can still be stopped, and told about.
    if limits.admission == Admission::Closed && !event.is_outside_the_limits() {
        Err(Refusal::Closed)
    } else {
        Ok(())
    }
}

/// The tenant's counter comes first, so that a flooding tenant never writes to the global one.
fn scopes(event: &Summary, limits: &Limits, ceiling: Option<u32>) -> Vec<(Scope, u32, Refusal)> {
    if event.is_stop() {
        // Uninstalls wait out outages, and must leave room for stops meanwhile.
        let most = if event.is_uninstall() { Limits::STOPS / 2 } else { Limits::STOPS };
        return vec![
            (
                Scope::TenantStops(event.tenant.clone()),
                Limits::STOPS_PER_TENANT,
                Refusal::StopLimit,
            ),
            (Scope::Stops, most, Refusal::StopLimit),
        ];
    }

    if event.is_notice {
        return vec![
            (
                Scope::TenantNotices(event.tenant.clone()),
                Limits::NOTICES_PER_TENANT,
                Refusal::NoticeLimit,
            ),
            (Scope::Notices, Limits::NOTICES, Refusal::NoticeLimit),
        ];
    }

    let tenant = ceiling.map(|it| (Scope::Tenant(event.tenant.clone()), it, Refusal::TenantLimit));
    tenant.into_iter().chain([(Scope::Global, limits.global, Refusal::GlobalLimit)]).collect()
}
