//! A model of an SQS queue, FIFO or standard, that is as unkind as AWS is known to be.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use fastrand::Rng;
use tidegate_runtime::model::{Ticket, Timestamp};
use tidegate_runtime::ports::{Outgoing, Received};

const DEDUPLICATION: Duration = Duration::from_secs(300);
/// From a receive, however often the hiding is extended.
const LONGEST_HIDING: Duration = Duration::from_secs(12 * 3600);

/// Messages are numbered as they arrive. On a standard queue, each is a group of its own.
#[derive(Default)]
pub struct SqsQueue {
    is_fifo: bool,
    pub messages: BTreeMap<u32, Message>,
    groups: BTreeMap<String, BTreeSet<u32>>,
    /// By when they show again.
    hidden: BTreeSet<(Timestamp, u32)>,
    /// Those of the groups that have nothing hidden.
    free: BTreeSet<u32>,
    deduplicated_until: BTreeMap<String, Timestamp>,
    sent: u32,
}

#[derive(Clone)]
pub struct Message {
    pub content: Outgoing,
    /// That of the event which it is about.
    pub ticket: Option<Ticket>,
    /// How many of the worker's invocations have led to it, one sending to the next.
    pub chain: u32,
    /// When it could first be received.
    pub due: Timestamp,
    pub receives: u32,
    received_at: Timestamp,
    hidden_until: Option<Timestamp>,
}

impl Message {
    pub fn new(content: Outgoing, ticket: Option<Ticket>, chain: u32, due: Timestamp) -> Self {
        Self { content, ticket, chain, due, receives: 0, received_at: due, hidden_until: None }
    }
}

impl SqsQueue {
    pub fn new(is_fifo: bool) -> Self {
        Self { is_fifo, ..Self::default() }
    }

    pub fn send(&mut self, message: Message, now: Timestamp) {
        if self.is_fifo {
            let until = self
                .deduplicated_until
                .entry(message.content.deduplication_id.clone())
                .or_default();
            if now < *until {
                return;
            }
            *until = now + DEDUPLICATION;
        }
        self.append(message, now);
    }

    pub fn append(&mut self, mut message: Message, now: Timestamp) {
        self.sent += 1;
        if !self.is_fifo {
            message.content.group = self.sent.to_string();
        }
        let delayed_until = Some(message.due).filter(|due| *due > now);
        self.groups.entry(message.content.group.clone()).or_default().insert(self.sent);
        self.messages.insert(self.sent, Message { receives: 0, hidden_until: None, ..message });
        self.hide(self.sent, delayed_until);
    }

    pub fn has_one_showing(&mut self, now: Timestamp) -> bool {
        while let Some((_, id)) = self.hidden.first().filter(|(until, _)| *until <= now) {
            self.hide(*id, None);
        }
        !self.free.is_empty()
    }

    /// Groups are served in any order, and one gives nothing while any of its messages is hidden.
    pub fn receive(
        &mut self,
        most: usize,
        hide_for: Duration,
        now: Timestamp,
        random: &mut Rng,
    ) -> Vec<Received> {
        let mut received = Vec::new();
        while received.len() < most && self.has_one_showing(now) {
            let any = self.free.iter().nth(random.usize(..self.free.len())).unwrap();
            let group = &self.groups[&self.messages[any].content.group];
            for id in Vec::from_iter(group.iter().copied().take(most - received.len())) {
                self.hide(id, Some(now + hide_for));
                let message = self.messages.get_mut(&id).unwrap();
                (message.receives, message.received_at) = (message.receives + 1, now);
                let Outgoing { group, body, .. } = message.content.clone();
                received.push(Received {
                    id: id.to_string(),
                    receipt: format!("{id}/{}", message.receives),
                    group,
                    body,
                });
            }
        }
        received
    }

    pub fn message(&self, received: &Received) -> &Message {
        &self.messages[&parse(&received.receipt).0]
    }

    /// False if the receipt has lapsed, which only a FIFO queue minds.
    pub fn delete(&mut self, receipt: &str, now: Timestamp) -> bool {
        let (id, _) = parse(receipt);
        let is_taken =
            !self.is_fifo || !self.messages.contains_key(&id) || self.is_current(receipt, now);
        if is_taken {
            self.remove(receipt);
        }
        is_taken
    }

    /// Whatever has become of the receipt.
    pub fn remove(&mut self, receipt: &str) -> Option<Message> {
        let (id, _) = parse(receipt);
        let group = &self.messages.get(&id)?.content.group;
        self.groups.get_mut(group)?.remove(&id);
        self.hide(id, None);
        self.free.remove(&id);
        self.messages.remove(&id)
    }

    /// False if the receipt has lapsed, or cannot hide its message for so long.
    pub fn set_visible_at(&mut self, receipt: &str, time: Timestamp, now: Timestamp) -> bool {
        let (id, _) = parse(receipt);
        let is_valid = self.is_current(receipt, now)
            && time <= self.messages[&id].received_at + LONGEST_HIDING;
        if is_valid {
            self.hide(id, Some(time));
        }
        is_valid
    }

    pub fn next_to_show(&self, now: Timestamp) -> Option<Timestamp> {
        self.hidden.iter().map(|(until, _)| *until).find(|time| *time > now)
    }

    fn is_current(&self, receipt: &str, now: Timestamp) -> bool {
        let (id, receives) = parse(receipt);
        self.messages
            .get(&id)
            .is_some_and(|it| it.receives == receives && it.hidden_until > Some(now))
    }

    fn hide(&mut self, id: u32, until: Option<Timestamp>) {
        let message = self.messages.get_mut(&id).unwrap();
        if let Some(before) = std::mem::replace(&mut message.hidden_until, until) {
            self.hidden.remove(&(before, id));
        }
        self.hidden.extend(until.map(|time| (time, id)));
        let group = &self.groups[&message.content.group];
        if group.iter().any(|it| self.messages[it].hidden_until.is_some()) {
            group.iter().for_each(|it| _ = self.free.remove(it));
        } else {
            self.free.extend(group);
        }
    }
}

/// A message's number, and which of its receives the receipt is for.
fn parse(receipt: &str) -> (u32, u32) {
    let (id, receives) = receipt.split_once('/').unwrap();
    (id.parse().unwrap(), receives.parse().unwrap())
}
