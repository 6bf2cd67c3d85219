//! What happens to a message that overlaps another in its conversation.
//!
//! Where a record is missing or a write has failed, these rules err towards running a message.

use crate::clock::Timestamp;
use crate::config::Settings;
use crate::conversation::{Busy, Conversation};
use crate::envelope::Envelope;
use crate::platform::Role;

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, strum::EnumString, strum::VariantNames, strum::Display,
)]
#[strum(serialize_all = "lowercase")]
pub enum Strategy {
    /// All run, in order.
    Serial,
    /// All run, at once.
    Concurrent,
    /// Of those that wait, only the newest runs.
    Queue,
    /// As `Queue`, after a quiet interval.
    Debounce,
    /// Those admitted while another waits or runs do not run.
    Drop,
}

impl Strategy {
    pub fn keeps_only_the_newest(self) -> bool {
        matches!(self, Self::Queue | Self::Debounce)
    }
}

/// The time of a message that can supersede or be skipped: a person's, and not a replay.
pub fn skippable(envelope: &Envelope) -> Option<u64> {
    match envelope.event.role {
        Role::Message(time) if envelope.event.conversation.is_some() && !envelope.is_replay() => {
            Some(time)
        }
        _ => None,
    }
}

/// When a debounced message has waited long enough for a newer one.
pub fn quiet_at(settings: &Settings, envelope: &Envelope) -> Option<Timestamp> {
    let waits = settings.strategy == Strategy::Debounce && skippable(envelope).is_some();
    waits.then_some(envelope.admitted_at + settings.debounce_interval)
}

/// The id of a newer message that has been queued. Slack's twins have equal times.
pub fn newer_message<'a>(envelope: &Envelope, conversation: &'a Conversation) -> Option<&'a str> {
    let (newest, id) = conversation.newest.as_ref()?;
    (*newest > skippable(envelope)?).then_some(id)
}

pub fn arrived_while_busy(envelope: &Envelope, conversation: &Conversation) -> bool {
    skippable(envelope).zip(conversation.busy).is_some_and(|(time, busy)| {
        time != busy.with && (busy.from..=busy.until).contains(&envelope.admitted_at)
    })
}

/// A run that was already waiting when the last one ended continues its stretch, because
/// messages admitted during the earlier run may still be queued behind this one.
pub fn busy_after(run: Busy, envelope: &Envelope, conversation: &Conversation) -> Busy {
    match conversation.busy {
        Some(before) if envelope.admitted_at <= before.until => Busy { from: before.from, ..run },
        _ => run,
    }
}
