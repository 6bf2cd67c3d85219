//! An admitted event's way from its queue into the table. Its message goes only once the event is
//! stored, body and all, and has a message, a timer or another event to move it on.

use tidegate_core::{End, Input, Life, State};

use super::Next;
use super::driver::Driver;
use super::run::A_MOMENT;
use crate::admission::{can_be_cancelled, must_be_heard};
use crate::model::{Envelope, Limits, Outcome, Shape, Strategy, Summary, Ticket, name};
use crate::ports::{CallError, Item, Queue};
use crate::scheduler::Scheduler;
use crate::store::{
    BodySize, Claim, ConversationList, ListEntry, NoSlot, Scope, Step, StoredEvent, inherited,
};
use crate::{platform, telemetry};

impl Driver<'_> {
    pub async fn take_in(self, envelope: &Envelope, body: &[u8]) -> Result<Next, CallError> {
        let claim = || async { self.gate.ledger.claim(envelope, self.call_deadline()).await };
        let claim = match claim().await? {
            Claim::Unfinished(owner) if self.give_up_on(owner, envelope).await? => claim().await?,
            // A ticket that has had its life would never run the event that it took.
            Claim::Vacated(owner) if self.load(envelope.ticket).await?.is_none() => {
                self.gate.ledger.succeed(owner, envelope, self.call_deadline()).await?;
                match claim().await? {
                    Claim::Vacated(_) => return Ok(Next::ReturnAt(self.now())),
                    claim => claim,
                }
            }
            claim => claim,
        };
        match claim {
            Claim::Granted(record) => self.store_new(envelope, body, &record).await?,
            Claim::Leased(until) => return Ok(Next::ReturnAt(until)),
            Claim::Revoked => {
                self.release(envelope).await?;
                telemetry::revoked(envelope);
            }
            Claim::Duplicate | Claim::Unfinished(_) | Claim::Vacated(_) => {
                match self.load(envelope.ticket).await? {
                    // It has had its life, and another ticket has since taken its place.
                    Some(event) => self.drive(event, Input::Look).await?,
                    None => {
                        self.release(envelope).await?;
                        telemetry::ended(envelope, Outcome::Duplicate);
                    }
                }
            }
        }
        Ok(Next::Delete)
    }

    /// A stop acts now. On the shelf it is behind events that may need the slots which it would free.
    pub async fn take_in_parked(self, envelope: &Envelope, body: &[u8]) -> Result<Next, CallError> {
        self.park(envelope, body).await?;
        self.cancel_what_it_stops(&envelope.event).await?;
        Ok(Next::Delete)
    }

    async fn store_new(
        self,
        envelope: &Envelope,
        body: &[u8],
        record: &Item,
    ) -> Result<(), CallError> {
        self.finish_inherited_run(envelope, record).await?;
        let list = || ConversationList::of(self.backend(), &envelope.event, self.call_deadline());
        // With no order to keep, a list serves only for a stop to find the messages that it cancels.
        let is_listed = self.gate.settings.strategy != Strategy::Concurrent
            || envelope.event.role.message_time().is_some();
        let position = async {
            match list().filter(|_| is_listed) {
                Some(list) => list.next_position().await.map(Some),
                None => Ok(None),
            }
        };
        let (size, position) = futures::try_join!(self.bodies().put(envelope, body), position)?;

        let life = if envelope.event.is_notice && envelope.is_replay() {
            // It would be out of date, or a repeat.
            Life::new(State::Ending(End::As(Outcome::Dropped)), self.now())
        } else {
            inherited::life_of(record, self.now())
        };
        let mut event = StoredEvent::new(envelope.with_body(size), position, life);
        let is_unnamed = self.has_passed_a_block(&envelope.event).await;
        event.envelope.event.person = self.person_of(envelope, body).filter(|_| !is_unnamed);
        self.checkpoints().keep_for_a_replay(&event).await?;
        if envelope.slots.is_empty() && self.load(envelope.ticket).await?.is_none() {
            self.count_in_the_excess(&mut event.envelope).await?;
        }
        let is_new = match self.events().add(&mut event).await? {
            Some(is_new) => is_new,
            None => self.add_as_forfeited(&mut event).await?,
        };
        if is_new {
            if let Some((list, entry)) = list().zip(ListEntry::of(&event)) {
                list.add(entry).await?;
            }
        } else if let State::Ended(outcome) = event.life.state {
            self.bodies().delete(&envelope.with_body(size)).await?;
            telemetry::redelivered(envelope, outcome);
        }
        self.drive(event, Input::Look).await
    }

    /// Its tenant may have been erased, and must then have no person's id stored again.
    async fn has_passed_a_block(self, event: &Summary) -> bool {
        let terms =
            self.gate.limits.as_far_as_known(&event.tenant, self.backend().now() + A_MOMENT);
        must_be_heard(event) && terms.await.1.is_blocked
    }

    /// Release 0.1 did not note who wrote a message, and a burst must know.
    fn person_of(self, envelope: &Envelope, body: &[u8]) -> Option<String> {
        let event = &envelope.event;
        event.person.clone().or_else(|| {
            let platform = platform::of(event.tenant.adapter());
            let payload =
                event.role.message_time().and_then(|_| platform.parse(body, usize::MAX).ok())?;
            platform.person(&payload).map(name::part)
        })
    }

    /// For an event that a trial admitted and could not count. The sweeper finds events by their slots,
    /// so without one, a lost message would strand it for good.
    async fn count_in_the_excess(self, envelope: &mut Envelope<BodySize>) -> Result<(), CallError> {
        let (excess, ticket) = (Scope::Excess(envelope.event.tenant.clone()), envelope.ticket);
        // An earlier try at this intake may have taken another.
        envelope.needs_tombstone = true;
        let acquire =
            self.gate.counters.acquire(&excess, Limits::EXCESS, ticket, self.call_deadline());
        match acquire.await.slot {
            Ok(slot) => envelope.slots.push(slot),
            Err(NoSlot::Full) => {}
            Err(NoSlot::Unavailable { cause, .. }) => return Err(cause),
        }
        Ok(())
    }

    /// What is parked is later admitted as if it were new. That would give a command more time than
    /// its `response_url` has, and would make a replay a duplicate of the event that it replays.
    async fn add_as_forfeited(self, event: &mut StoredEvent) -> Result<bool, CallError> {
        let can_be_parked =
            event.envelope.event.shape == Shape::Event && !event.envelope.is_replay();
        let mut life = self.step(event, &event.life, Input::Forfeited { can_be_parked }).life;
        if self.is_unwanted(event, life.outcome() == Some(Outcome::Parked)).await? {
            // Its tenant may have been erased since, and nothing would go over this state again.
            event.envelope.event.person = None;
            life = self.step(event, &event.life, Input::Skip(End::As(Outcome::Cancelled))).life;
        }
        event.position = None;
        self.events().save(event, life, true).await
    }

    /// Whether an operator has cancelled an event that has no state yet, or blocked its tenant. A stop
    /// needs both, as an erasure leaves them, and is still heard if it can be.
    async fn is_unwanted(self, event: &StoredEvent, may_yet_run: bool) -> Result<bool, CallError> {
        let summary = &event.envelope.event;
        let is_marked = self.events().is_marked_cancelled(event.ticket()).await?;
        let is_blocked = self.gate.limits.is_blocked(&summary.tenant, self.call_deadline()).await?;
        Ok(match can_be_cancelled(summary) {
            true => is_marked || is_blocked,
            false => is_marked && is_blocked && !may_yet_run,
        })
    }

    /// SQS itself dead-letters a message whose workers all fail, and that may be after the claim. True
    /// if `owner` was left so, and now can never be taken in, so that its replay may take the event over.
    async fn give_up_on(self, owner: Ticket, replay: &Envelope) -> Result<bool, CallError> {
        let dead = Life::new(State::Ended(Outcome::DeadLettered), self.now());
        let mut envelope = replay.with_body(BodySize::default());
        envelope.ticket = owner;
        let mut event = StoredEvent::new(envelope, None, dead.clone());
        self.events().save(&mut event, dead, true).await?;
        if event.life.state != State::Ended(Outcome::DeadLettered) {
            // It was stored after all. If that was after its slots were swept, nothing else knows of it.
            return self.send(Step::Look(owner)).await.map(|()| false);
        }
        self.gate
            .ledger
            .finish(&replay.event, owner, &event.life, None, self.call_deadline())
            .await
            .map(|()| true)
    }

    /// What a worker of release 0.1 would have done after a run that it began.
    async fn finish_inherited_run(
        self,
        envelope: &Envelope,
        record: &Item,
    ) -> Result<(), CallError> {
        let (Some(run), event) = (record.ticket("run_id"), &envelope.event) else { return Ok(()) };
        for member in
            inherited::answered_members(self.backend(), event, record, self.call_deadline()).await?
        {
            self.gate.ledger.mark_batched(&member, &event.id, self.call_deadline()).await?;
        }
        let Some(pool) = Queue::pool_of(event) else { return Ok(()) };
        let scheduler = Scheduler::of(*self, pool);
        if let Some(permit) = scheduler.schedule().pool().await?.inherited.find(run) {
            scheduler.schedule().give_back_inherited(permit).await?;
        }
        scheduler.hand_out().await
    }
}
