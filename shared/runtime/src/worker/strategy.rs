//! The rules by which a strategy delays or skips a message.
//!
//! Where a record is missing or a write has failed, these rules err towards running a message.

use crate::config::Settings;
use crate::model::{Envelope, EventId, Timestamp};
use crate::platform;
use crate::store::{Busy, Conversation};

/// When a message has waited long enough for a newer one.
pub fn quiet_at(settings: &Settings, envelope: &Envelope) -> Option<Timestamp> {
    let waits = settings.strategy.waits_for_quiet() && envelope.skippable_time().is_some();
    waits.then_some(envelope.admitted_at + settings.debounce_interval)
}

/// A newer message that has been queued, and not deleted. A message and its twin have equal times.
/// A mention gives way only to another, since many bots answer nothing else.
pub fn newer_message<'a>(
    envelope: &Envelope,
    conversation: &'a Conversation,
) -> Option<&'a EventId> {
    let plain = conversation.newest.iter().filter(|_| !platform::is_mention(&envelope.event));
    let rivals = plain.chain(&conversation.newest_mention);
    let (newest, id) = rivals.filter(|(_, id)| !conversation.has_deleted(id)).max()?;
    (*newest > envelope.skippable_time()?).then_some(id)
}

pub fn arrived_while_busy(envelope: &Envelope, conversation: &Conversation) -> bool {
    envelope.skippable_time().zip(conversation.busy).is_some_and(|(time, busy)| {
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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{Applicant, PackedBody, PlatformTime, Role, Summary, Ticket};
    use crate::platform::testing::fixture;

    const WRITTEN: PlatformTime = PlatformTime::from_micros(100);

    fn message(admitted_at: u64) -> Envelope {
        let event =
            Summary { role: Role::Message(WRITTEN), ..fixture("slack-app-mention.json").summary() };
        let applicant = Applicant::new(event, PackedBody::Text(String::new()));
        Envelope::new(Ticket::new(Timestamp(0), 1), Timestamp(admitted_at), applicant)
    }

    fn busy(from: u64, until: u64) -> Busy {
        Busy { from: Timestamp(from), until: Timestamp(until), with: PlatformTime::from_micros(1) }
    }

    #[test]
    fn only_a_later_message_supersedes_and_nothing_supersedes_a_replay() {
        let is_superseded = |envelope: &Envelope, by: u64| {
            let newest_mention = Some((PlatformTime::from_micros(by), EventId::existing("newer")));
            newer_message(envelope, &Conversation { newest_mention, ..Conversation::default() })
                .is_some()
        };
        let mut envelope = message(10);
        assert_eq!([99, 100, 101].map(|by| is_superseded(&envelope, by)), [false, false, true]);
        envelope.replaces.push(envelope.ticket);
        assert!(!is_superseded(&envelope, 101));
    }

    #[test]
    fn a_message_is_dropped_if_admitted_within_anothers_stretch_but_not_its_twins() {
        let is_dropped = |busy, admitted_at| {
            arrived_while_busy(
                &message(admitted_at),
                &Conversation { busy: Some(busy), ..Conversation::default() },
            )
        };
        assert_eq!(
            [9, 10, 20, 21].map(|at| is_dropped(busy(10, 20), at)),
            [false, true, true, false]
        );
        assert!(!is_dropped(Busy { with: WRITTEN, ..busy(10, 20) }, 15));
    }

    #[test]
    fn a_run_that_waited_for_the_last_one_continues_its_stretch() {
        let before = Conversation { busy: Some(busy(10, 20)), ..Conversation::default() };
        let start =
            |admitted_at| busy_after(busy(admitted_at, 30), &message(admitted_at), &before).from;
        assert_eq!([start(20), start(21)], [Timestamp(10), Timestamp(21)]);
    }
}
