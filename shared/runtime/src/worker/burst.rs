//! Under `burst`, the first message of a conversation to have its turn runs for those behind it.
//! They wait, with their slots, until a run that saw them has succeeded. So whatever goes wrong
//! here, the worst is that they run apart, or are dead-lettered as their bursts were.

use bytes::Bytes;
use futures::future::try_join_all;
use tidegate_core::{End, Input};

use super::conversation::Company;
use super::driver::Driver;
use crate::handler::Event;
use crate::model::{Summary, Ticket, Timestamp};
use crate::platform::mention_rank;
use crate::ports::CallError;
use crate::store::{Step, StoredEvent};

/// What one run is given.
pub(super) struct Burst {
    body: Bytes,
    /// Each of the person's messages, oldest first. It is empty for an event that runs alone.
    messages: Vec<(Summary, Bytes)>,
    /// The other events that it answers.
    pub members: Vec<Ticket>,
}

impl Burst {
    pub fn messages(&self) -> usize {
        self.messages.len()
    }
}

impl Driver<'_> {
    /// None if the event's body has gone, as it has once another worker has ended it.
    pub async fn gather(self, company: &Company) -> Result<Option<Burst>, CallError> {
        let mut places = company.conversation(*self).burst(company.own);
        let is_alone = places.is_empty();
        places.extend(is_alone.then_some(company.own));
        let events = Vec::from_iter(places.into_iter().map(|at| &company.events[at]));
        let bodies =
            try_join_all(Vec::from_iter(events.iter().map(|it| self.bodies().get(&it.envelope))))
                .await?;
        let Some(body) = bodies[0].clone() else { return Ok(None) };

        let (mut messages, mut members) = (Vec::<(Summary, Bytes)>::new(), Vec::new());
        for (member, body) in events.into_iter().zip(bodies).filter(|_| !is_alone) {
            let (Some(body), event) = (body, member.envelope.event.clone()) else { continue };
            members.extend((!messages.is_empty()).then(|| member.ticket()));
            match messages.iter_mut().find(|(other, _)| other.message_id() == event.message_id()) {
                None => messages.push((event, body)),
                // Of twins, the run is given the mention.
                Some(twin) if mention_rank(&event) > mention_rank(&twin.0) => *twin = (event, body),
                Some(_) => {}
            }
        }
        messages.sort_by_key(|(event, _)| event.role.message_time());
        Ok(Some(Burst { body, messages, members }))
    }

    /// Its id is the leader's. Its body is the newest mention, for an app that answers nothing else.
    pub fn event_of(self, leader: &StoredEvent, burst: Burst, deadline: Timestamp) -> Event {
        let as_event =
            |(event, body)| self.dispatcher.event(event, body, leader.life.attempt(), deadline);
        let events = Vec::from_iter(burst.messages.into_iter().map(as_event));
        let Some(mut event) = events.iter().max_by_key(|it| mention_rank(&it.summary)).cloned()
        else {
            return self.event_with(leader, burst.body, deadline);
        };
        (event.summary.id, event.burst) = (leader.envelope.event.id.clone(), events);
        event
    }

    pub async fn batch_members(self, leader: &StoredEvent) -> Result<(), CallError> {
        let into = leader.envelope.event.id.to_string();
        self.tell_members(leader, |_| Input::Skip(End::Batched(into.clone()))).await
    }

    pub async fn fail_members(self, leader: &StoredEvent) -> Result<(), CallError> {
        self.tell_members(leader, |member| {
            // The leader's twin would only repeat the same burst, so it has had its own try too.
            let is_twin = member.envelope.event.message_id() == leader.envelope.event.message_id();
            Input::BurstFailed(
                [leader.ticket()].into_iter().chain(is_twin.then(|| member.ticket())).collect(),
            )
        })
        .await
    }

    /// They are behind their leader, so none has its turn before this is stored.
    async fn tell_members(
        self,
        leader: &StoredEvent,
        news: impl Fn(&StoredEvent) -> Input,
    ) -> Result<(), CallError> {
        let tell = async |ticket: Ticket| {
            let Some(mut member) = self.load(ticket).await? else { return Ok(()) };
            let input = news(&member);
            self.apply(&mut member, input).await?;
            if member.life.is_over() { self.send(Step::Look(ticket)).await } else { Ok(()) }
        };
        try_join_all(Vec::from_iter(leader.life.members.iter().copied().map(tell))).await.map(drop)
    }
}
