//! A notice is true, is given once, goes to no bot, and holds no one's text.

use serde_json::Value;
use std::collections::{BTreeMap, BTreeSet};
use tidegate::internal::ports::{EventId, Timestamp};

use super::{CLOCK_SKEW, Check, Promises};

/// What every scenario's people write, and the error of every run that fails.
const TEXT: &str = "hello";
const ERROR: &str = "as planned";

#[derive(Default)]
pub struct Told {
    /// A platform or the app has failed to take a notice.
    pub met_trouble: bool,
    /// How often each message has had each kind.
    given: BTreeMap<(EventId, String), usize>,
    /// How often each tenant's person, and each session, has been told of the rate.
    of_the_rate: BTreeMap<String, usize>,
    forwarded: BTreeSet<String>,
    /// The messages that show a waiting notice.
    reactions: BTreeSet<String>,
}

/// For an event's id, or its record's key.
pub fn is_notice(id: &str) -> bool {
    id.contains("/tidegate_notice/") || id.contains("/TidegateNotice/")
}

impl Promises {
    /// From the log.
    pub fn notice_given(&mut self, id: &str, kind: &str, now: Timestamp) -> Check {
        let history = &self.events[&EventId::existing(id)];
        let event = history.event.as_ref().unwrap();
        promise!(!event.is_from_bot, "Notices: {id} is a bot's, and gets one");
        let deliveries =
            || self.queued.values().map(|it| &it.envelope).filter(|it| it.event.id == event.id);
        let is_true = match (kind, history.outcome.as_deref()) {
            ("waiting", _) => deliveries().any(|it| {
                // A wait for the app's trouble is known at its start.
                let life = &self.tickets[&it.ticket];
                let was_tried = life.misses + life.false_starts > 0
                    || life.may_have_an_unseen_run()
                    || self.runs.iter().any(|run| run.ticket == it.ticket);
                was_tried || it.admitted_at + self.settings.wait_notice_after <= now + CLOCK_SKEW
            }),
            ("failed", outcome) => history.was_dead_lettered || outcome == Some("unhandled"),
            ("over_rate", outcome) => outcome == Some("over-rate"),
            _ => true,
        };
        promise!(is_true, "Notices: {id} is said to be {kind}, and is not");

        let replays = deliveries().filter(|it| it.is_replay()).count();
        // Twins can be over the rate in two windows.
        let subject = if kind == "over_rate" { &event.id } else { event.message_id() };
        let times = self.told.given.entry((subject.clone(), kind.into())).or_default();
        *times += 1;
        // While DynamoDB fails, whoever is owed an answer gets one without a mark.
        let is_owed = event.kind == "command" || event.kind == "AgentSessionEvent";
        let is_excused = is_owed && self.faults > 0;
        promise!(
            is_excused || *times <= 1 + replays * usize::from(is_owed),
            "Notices: {id} is told twice that it is {kind}"
        );

        if kind == "over_rate" && !is_excused {
            let session = event.conversation.as_ref().filter(|_| event.kind == "AgentSessionEvent");
            let times =
                self.told.of_the_rate.entry(format!("{} {session:?}", event.tenant)).or_default();
            *times += 1;
            // A person hears of it once for their requests, and once for their chatter.
            let most = self.windows[&event.tenant.to_string()].len()
                * (1 + usize::from(session.is_none()));
            promise!(*times <= most, "Notices: {id}'s author is told of the rate again");
        }
        Ok(())
    }

    pub fn posted(&mut self, method: &str, posted: &Value) -> Check {
        let whole = posted.to_string();
        promise!(
            !whole.contains(TEXT) && !whole.contains(ERROR),
            "Notices: one holds what it must not: {whole}"
        );
        let message = posted["timestamp"].to_string();
        match method {
            "reactions.add" => _ = self.told.reactions.insert(message),
            "reactions.remove" => _ = self.told.reactions.remove(&message),
            _ => {}
        }
        Ok(())
    }

    pub fn notice_ran(&mut self, id: &str, body: &[u8]) -> Check {
        promise!(
            !String::from_utf8_lossy(body).contains(TEXT),
            "Notices: {id} holds a person's text"
        );
        promise!(self.told.forwarded.insert(id.into()), "Notices: {id} runs twice");
        Ok(())
    }

    pub fn notices_at_rest(&self) -> Check {
        let left = &self.told.reactions;
        promise!(
            left.is_empty() || self.faults > 0 || self.told.met_trouble,
            "Notices: {left:?} still shows that it is waiting"
        );
        Ok(())
    }
}
