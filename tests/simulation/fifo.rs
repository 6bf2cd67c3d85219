//! A model of an SQS FIFO queue.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use tidegate_runtime::model::Timestamp;
use tidegate_runtime::ports::{Outgoing, Received};

const DEDUPLICATION: Duration = Duration::from_secs(300);
/// From a receive, however often the hiding is extended.
const LONGEST_HIDING: Duration = Duration::from_secs(12 * 3600);

/// Messages are numbered as they arrive.
#[derive(Default)]
pub struct Fifo {
    pub messages: BTreeMap<u32, Message>,
    groups: BTreeMap<String, BTreeSet<u32>>,
    /// By when they show again.
    hidden: BTreeSet<(Timestamp, u32)>,
    /// Those of the groups that have nothing hidden.
    free: BTreeSet<u32>,
    deduplicated_until: BTreeMap<String, Timestamp>,
    sent: u32,
}

pub struct Message {
    pub content: Outgoing,
    pub sent_at: Timestamp,
    receives: u32,
    received_at: Timestamp,
    hidden_until: Option<Timestamp>,
}

impl Fifo {
    pub fn send(&mut self, content: Outgoing, now: Timestamp) {
        let until = self.deduplicated_until.entry(content.deduplication_id.clone()).or_default();
        if now >= *until {
            *until = now + DEDUPLICATION;
            self.append(content, now);
        }
    }

    pub fn append(&mut self, content: Outgoing, now: Timestamp) {
        self.sent += 1;
        self.groups.entry(content.group.clone()).or_default().insert(self.sent);
        self.messages.insert(
            self.sent,
            Message { content, sent_at: now, receives: 0, received_at: now, hidden_until: None },
        );
        self.hide(self.sent, None);
    }

    /// A group gives nothing while any of its messages is hidden.
    pub fn receive(&mut self, most: usize, hide_for: Duration, now: Timestamp) -> Vec<Received> {
        while let Some((_, id)) = self.hidden.first().filter(|(until, _)| *until <= now) {
            self.hide(*id, None);
        }
        let ids = Vec::from_iter(self.free.iter().copied().take(most));
        let take = |id: u32| {
            self.hide(id, Some(now + hide_for));
            let message = self.messages.get_mut(&id).unwrap();
            message.receives += 1;
            message.received_at = now;
            let (Outgoing { group, body, .. }, receives) =
                (message.content.clone(), message.receives);
            Received {
                id: id.to_string(),
                receipt: format!("{id}/{receives}"),
                group,
                receives,
                body,
            }
        };
        ids.into_iter().map(take).collect()
    }

    /// Even an old receipt deletes. SQS does not promise that it won't.
    pub fn delete(&mut self, receipt: &str) -> Option<Message> {
        let (id, _) = parse(receipt);
        let group = &self.messages.get(&id)?.content.group;
        self.groups.get_mut(group)?.remove(&id);
        self.hide(id, None);
        self.free.remove(&id);
        self.messages.remove(&id)
    }

    /// False if the receipt is not the latest, or cannot hide its message for so long.
    pub fn set_visible_at(&mut self, receipt: &str, time: Timestamp) -> bool {
        let (id, receives) = parse(receipt);
        let is_valid = self
            .messages
            .get(&id)
            .is_some_and(|it| it.receives == receives && time <= it.received_at + LONGEST_HIDING);
        if is_valid {
            self.hide(id, Some(time));
        }
        is_valid
    }

    pub fn next_to_show(&self, now: Timestamp) -> Option<Timestamp> {
        self.hidden.iter().map(|(until, _)| *until).find(|time| *time > now)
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
