//! A model of an SQS FIFO queue.

use std::collections::{BTreeMap, HashSet, VecDeque};
use std::time::Duration;

use tidegate::internal::ports::{Outgoing, Received, Timestamp};

const DEDUPLICATION: Duration = Duration::from_secs(300);

#[derive(Default)]
pub struct Fifo {
    pub messages: VecDeque<Message>,
    deduplicated_until: BTreeMap<String, Timestamp>,
    sent: u32,
}

pub struct Message {
    pub content: Outgoing,
    pub sent_at: Timestamp,
    id: u32,
    receives: u32,
    hidden_until: Timestamp,
}

impl Message {
    fn receipt(&self) -> String {
        format!("{}/{}", self.id, self.receives)
    }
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
        self.messages.push_back(Message {
            content,
            sent_at: now,
            id: self.sent,
            receives: 0,
            hidden_until: now,
        });
    }

    /// A group gives nothing while any of its messages is hidden.
    pub fn receive(&mut self, most: usize, hide_for: Duration, now: Timestamp) -> Vec<Received> {
        let hidden = self.messages.iter().filter(|message| message.hidden_until > now);
        let blocked: HashSet<_> = hidden.map(|message| message.content.group.clone()).collect();
        let free =
            self.messages.iter_mut().filter(|message| !blocked.contains(&message.content.group));
        let take = |message: &mut Message| {
            message.receives += 1;
            message.hidden_until = now + hide_for;
            let Outgoing { group, body, .. } = message.content.clone();
            Received {
                id: message.id.to_string(),
                receipt: message.receipt(),
                group,
                receives: message.receives,
                body,
            }
        };
        free.take(most).map(take).collect()
    }

    /// Even an old receipt deletes. SQS does not promise that it won't.
    pub fn delete(&mut self, receipt: &str) -> Option<Message> {
        let id: u32 = receipt.split('/').next()?.parse().ok()?;
        self.messages.remove(self.messages.iter().position(|message| message.id == id)?)
    }

    /// False if the receipt is not the latest.
    pub fn set_visible_at(&mut self, receipt: &str, time: Timestamp) -> bool {
        self.find(receipt).map(|message| message.hidden_until = time).is_some()
    }

    pub fn find(&mut self, receipt: &str) -> Option<&mut Message> {
        let id: u32 = receipt.split('/').next()?.parse().ok()?;
        self.messages
            .iter_mut()
            .find(|message| message.id == id)
            .filter(|it| it.receipt() == receipt)
    }

    pub fn next_to_show(&self, now: Timestamp) -> Option<Timestamp> {
        self.messages.iter().map(|message| message.hidden_until).filter(|time| *time > now).min()
    }
}
