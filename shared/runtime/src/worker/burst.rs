//! Under `burst`, the first message of a conversation to have its turn runs for those behind it.
//! They stay on the queue, with their slots, until a run that saw them has succeeded. So whatever
//! goes wrong here, the worst is that they run apart, or are dead-lettered as their bursts were.

use bytes::Bytes;
use futures::future::try_join_all;

use super::job::Job;
use super::turn::Turn;
use crate::handler::Event;
use crate::model::{Envelope, Outcome, Strategy, Summary, Ticket, Timestamp};
use crate::ports::CallError;
use crate::store::{Bursts, Lease, MAX_BURST_BYTES, Record};
use crate::{platform, telemetry};

const MAX_MESSAGES: usize = 20;
const MAX_QUIET_INTERVALS: u32 = 10;

/// One of a person's messages, which may have been admitted several times.
struct Message {
    /// Of twins, the mention's.
    event: Summary,
    body: Bytes,
    tickets: Vec<Ticket>,
}

/// What one run is given, oldest first. It is empty for an event that runs alone.
#[derive(Default)]
pub(super) struct Burst(Vec<Message>);

impl Job<'_> {
    pub fn may_be_in_a_burst(&self) -> bool {
        self.bursts(self.deadline).is_some()
    }

    fn bursts(&self, deadline: Timestamp) -> Option<Bursts<'_>> {
        let is_on = self.worker.settings.strategy == Strategy::Burst;
        Bursts::of(&self.worker.backend, self.envelope, deadline).filter(|_| is_on)
    }

    /// When to look again, if the person is still typing.
    pub async fn burst_ends(
        &self,
        turn: &Turn,
        record: &Record,
    ) -> Result<Option<Timestamp>, CallError> {
        let (admitted, quiet) = (self.envelope.admitted_at, self.worker.settings.debounce_interval);
        let patience = (quiet * MAX_QUIET_INTERVALS).min(self.latest_start().since(admitted) / 2);
        let is_new =
            record.owner.is_none() && !record.is_settled_by_burst() && turn.skip(true).is_none();
        let waits = is_new && self.now() < admitted + patience;
        let Some(bursts) = self.bursts(self.call_deadline()).filter(|_| waits) else {
            return Ok(None);
        };
        let ends = bursts.latest_admission().await?.map(|it| (it + quiet).min(admitted + patience));
        Ok(ends.filter(|time| self.now() < *time))
    }

    /// A later run has the first one's idempotency key, so it may lose members and never gains any.
    pub async fn gather(&self, lease: &mut Lease, turn: &Turn) -> Result<Burst, CallError> {
        let Some(bursts) = self.bursts(self.call_deadline()) else { return Ok(Burst::default()) };
        let is_open = lease.is_first() && lease.members.is_empty();
        let mut others = bursts.others().await?;
        others.retain(|it| {
            (is_open || lease.members.contains(&it.ticket))
                && it.ticket.deadline() > self.now()
                && !turn.has_withdrawn(it)
        });
        let are_waiting = try_join_all(others.iter().map(|it| self.is_waiting(&it.event))).await?;
        let others = others.iter().zip(are_waiting).filter_map(|(it, waits)| waits.then_some(it));
        let burst = Burst::of([self.envelope].into_iter().chain(others));

        let tickets = burst.0.iter().flat_map(|it| &it.tickets).copied();
        let members = Vec::from_iter(tickets.filter(|it| *it != self.envelope.ticket));
        if !members.is_empty() {
            self.worker.ledger.fix_members(lease, members, self.call_deadline()).await?;
            telemetry::burst_gathered(self.envelope, burst.0.len());
        }
        Ok(burst)
    }

    /// A platform's retry stores a message again, though it has been dealt with.
    async fn is_waiting(&self, member: &Summary) -> Result<bool, CallError> {
        // A merged twin, which may be the one that is a mention.
        if member.id == self.envelope.event.id {
            return Ok(true);
        }
        let read = self.worker.ledger.read(&member.id, self.call_deadline());
        let (record, is_answered) = futures::try_join!(read, self.twin_is_answered(member))?;
        Ok(record.owner.is_none() && !record.is_settled_by_burst() && !is_answered)
    }

    /// A twin can come after its mention's burst has run.
    pub async fn twin_is_answered(&self, event: &Summary) -> Result<bool, CallError> {
        let Some(twin) = &event.twin else { return Ok(false) };
        Ok(self.worker.ledger.read(twin, self.call_deadline()).await?.is_answered())
    }

    /// For a run that has succeeded. They are behind this message, so none has its turn before this.
    pub async fn mark_members(&self, members: &[Ticket]) -> Result<(), CallError> {
        let (members, own) = (self.copies_of(members).await?, &self.envelope.event.id);
        let ledger = &self.worker.ledger;
        let marks =
            members.iter().map(|it| ledger.mark_batched(&it.event, own, self.record_deadline()));
        try_join_all(marks).await.map(drop)
    }

    /// For a burst that has been dead-lettered. If this fails, its members only get more tries.
    pub async fn count_against_members(&self, members: &[Ticket]) {
        let mark = async |member: &Envelope| {
            // This message's twin would only repeat the same burst, so it has had its own try too.
            let is_twin = member.event.message_id() == self.envelope.event.message_id();
            let bursts = Vec::from_iter(
                [self.envelope.ticket].into_iter().chain(is_twin.then_some(member.ticket)),
            );
            self.worker.ledger.mark_failed(&member.event, &bursts, self.follow_up_deadline()).await
        };
        let marks = async { try_join_all(self.copies_of(members).await?.iter().map(mark)).await };
        if let Err(cause) = marks.await {
            telemetry::call_failed("mark the burst", self.envelope, &cause);
        }
    }

    async fn copies_of(&self, members: &[Ticket]) -> Result<Vec<Envelope>, CallError> {
        let bursts = Bursts::of(&self.worker.backend, self.envelope, self.follow_up_deadline());
        let Some(bursts) = bursts.filter(|_| !members.is_empty()) else { return Ok(Vec::new()) };
        let (mut copies, own) = (bursts.others().await?, &self.envelope.event.id);
        copies.retain(|it| members.contains(&it.ticket) && it.event.id != *own);
        Ok(copies)
    }

    /// For a message that has ended. If its copy is left, that expires with its ticket.
    pub async fn settle_burst(
        &self,
        outcome: Outcome,
        members: &[Ticket],
    ) -> Result<(), CallError> {
        if outcome == Outcome::Handled {
            self.mark_members(members).await?;
        }
        if let Some(bursts) = self.bursts(self.follow_up_deadline())
            && let Err(cause) = bursts.remove_own().await
        {
            telemetry::call_failed("remove the body", self.envelope, &cause);
        }
        Ok(())
    }

    /// Its id is this job's. Its body is the newest mention, for an app that answers nothing else.
    pub fn event_of(&self, Burst(messages): Burst, attempt: u32, deadline: Timestamp) -> Event {
        let dispatcher = &self.worker.dispatcher;
        let events =
            messages.into_iter().map(|it| dispatcher.event(it.event, it.body, attempt, deadline));
        let events = Vec::from_iter(events);
        let Some(mut event) = events.iter().max_by_key(|it| mention_rank(&it.summary)).cloned()
        else {
            return self.event(attempt, deadline);
        };
        (event.summary.id, event.burst) = (self.envelope.event.id.clone(), events);
        event
    }
}

impl Burst {
    /// As many as fit, from the first.
    fn of<'a>(deliveries: impl Iterator<Item = &'a Envelope>) -> Self {
        let mut messages = Vec::<Message>::new();
        for Envelope { event, body, ticket, .. } in deliveries {
            let Ok(body) = body.unpack() else { continue };
            let (event, tickets) = (event.clone(), vec![*ticket]);
            match messages.iter_mut().find(|it| it.event.message_id() == event.message_id()) {
                None => messages.push(Message { event, body, tickets }),
                Some(same) => {
                    same.tickets.push(*ticket);
                    if mention_rank(&event) > mention_rank(&same.event) {
                        (same.event, same.body) = (event, body);
                    }
                }
            }
        }
        let mut bytes = 0;
        let fitting = messages.into_iter().take(MAX_MESSAGES).take_while(|it| {
            bytes += it.body.len();
            bytes <= MAX_BURST_BYTES
        });
        let mut messages = Vec::from_iter(fitting);
        messages.sort_by_key(|it| it.event.role.message_time());
        Self(messages)
    }
}

fn mention_rank(event: &Summary) -> (bool, bool) {
    (platform::has_a_mentions_type(event), platform::is_mention(event))
}
