//! A notice is true, is given once, goes to no bot, and holds no one's text.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use serde_json::Value;
use tidegate_runtime::model::{EventId, Summary, Timestamp};

use super::allowances::{HOURGLASS_LEFT, TOLD_TWICE};
use super::{CLOCK_SKEW, Caller, Promises, Subject, timestamp_in};

/// What every scenario's people write, and the error of every run that fails.
pub(super) const TEXT: &str = "hello";
pub(super) const ERROR: &str = "as planned";

#[derive(Default)]
pub(super) struct Told {
    /// How often each message has had each kind.
    given: BTreeMap<(EventId, String), usize>,
    /// How often each tenant's person, and each session, has been told of the rate.
    of_the_rate: BTreeMap<String, usize>,
    /// The events that were said to be over it.
    over_rate: BTreeSet<EventId>,
    /// How often each forwarded notice has run, and when the app took it.
    forwarded: BTreeMap<String, usize>,
    taken: BTreeMap<String, Timestamp>,
    /// The messages that show a waiting notice, and when the invocation that gave it began.
    reactions: BTreeMap<String, Timestamp>,
}

impl Promises {
    pub(super) fn notice_given(
        &mut self,
        id: &EventId,
        kind: &str,
        is_forwarded: bool,
        by: Caller,
        now: Timestamp,
    ) {
        let event = self.events[id].event.clone().unwrap();
        promise!(self, !event.is_from_bot, "Notices: {id} is a bot's, and gets one");
        promise!(
            self,
            self.is_true(id, kind, now),
            "Notices: {id} is said to be {kind}, and is not"
        );
        self.told.over_rate.extend((kind == "over_rate").then(|| id.clone()));

        let is_owed = event.kind == "command" || event.kind == "AgentSessionEvent";
        if is_owed && self.excuses_caller(TOLD_TWICE, by, now) {
            return;
        }
        let replays = self
            .admissions()
            .filter(|envelope| envelope.event.id == *id && envelope.is_replay())
            .count();
        // Twins can be over the rate in two windows.
        let subject = if kind.starts_with("over_") { id } else { event.message_id() };
        let times = count(&mut self.told.given, (subject.clone(), kind.into()));
        // An hourglass is taken back before each run, and comes again for a wait after it.
        let twins = self.admissions().filter(|it| it.event.message_id() == event.message_id());
        let starts = twins.map(|it| self.tickets[&it.ticket].starters.len()).max().unwrap_or(0);
        let later_waits = if kind == "waiting" && !is_forwarded { starts } else { 0 };
        promise!(
            self,
            times <= 1 + replays * usize::from(is_owed) + later_waits,
            "Notices: {id} is told twice that it is {kind}"
        );
        if kind == "over_rate" {
            self.told_of_the_rate(&event, now);
        }
    }

    fn is_true(&self, id: &EventId, kind: &str, now: Timestamp) -> bool {
        let history = &self.events[id];
        match kind {
            // A wait for the app's trouble is known at its start.
            "waiting" => self.queued.values().filter(|queued| queued.envelope.event.id == *id).any(
                |queued| {
                    self.tickets[&queued.envelope.ticket].first_tried.is_some()
                        || queued.envelope.admitted_at + self.configured.wait_notice_after
                            <= now + CLOCK_SKEW
                },
            ),
            "over_budget" => history.event.as_ref().is_some_and(|it| self.may_be_over_a_budget(it)),
            "failed" => history.was_dead_lettered || history.has_no_listener,
            _ => true,
        }
    }

    fn told_of_the_rate(&mut self, event: &Summary, now: Timestamp) {
        let session = event.conversation.as_ref().filter(|_| event.kind == "AgentSessionEvent");
        let listener = session.map(|it| it.as_str()).or(event.person.as_deref());
        let times = count(&mut self.told.of_the_rate, format!("{} {listener:?}", event.tenant));
        // A person hears of it once for their requests, and once for their chatter.
        let most = self.windows_so_far(event, now) * (1 + usize::from(session.is_none()));
        promise!(self, times <= most, "Notices: {}'s author is told of the rate again", event.id);
    }

    pub fn posted(&mut self, method: &str, posted: &Value, by: Caller) {
        let whole = posted.to_string();
        promise!(
            self,
            !whole.contains(TEXT) && !whole.contains(ERROR),
            "Notices: one holds what it must not: {whole}"
        );
        let message = posted["timestamp"].as_str().unwrap_or_default();
        match method {
            "reactions.add" => _ = self.told.reactions.insert(message.into(), by.began),
            "reactions.remove" => _ = self.told.reactions.remove(message),
            _ => {}
        }
    }

    pub fn notice_was_taken(&mut self, id: &str, now: Timestamp) {
        self.told.taken.insert(id.into(), now);
    }

    pub fn notice_ran(&mut self, id: &str, body: &[u8], now: Timestamp) {
        promise!(
            self,
            !String::from_utf8_lossy(body).contains(TEXT),
            "Notices: {id} holds a person's text"
        );
        let notice = self.admissions().find(|it| it.event.id.as_str() == id);
        let kind = notice.and_then(|it| it.event.detail.as_deref());
        let is_an_apology = matches!(kind, Some("failed" | "over_rate" | "over_budget"));
        let may_be_repeated = is_an_apology
            && self.told.taken.get(id).is_none_or(|at| {
                self.excuses(
                    TOLD_TWICE,
                    Subject::Event(EventId::existing(id)),
                    *at - CLOCK_SKEW * 2..=now,
                )
            });
        let runs = count(&mut self.told.forwarded, id.into());
        promise!(self, runs == 1 || may_be_repeated, "Notices: {id} runs twice");
    }

    /// It backs off before its next try. If it hangs, the app may still be posting it, so first it
    /// keeps its lease, as any run does.
    pub fn notice_was_missed(&mut self, id: &str, hangs: bool, now: Timestamp) {
        let runs = self.told.forwarded[id];
        promise!(self, runs <= 12, "Bounded cost: {id} has failed {runs} times");
        let lease = if hangs { self.configured.worker_timeout } else { Duration::ZERO };
        let due = now + lease + CLOCK_SKEW + Duration::from_secs(5 << (runs - 1));
        let notices = self.admissions().filter(|it| it.event.id.as_str() == id);
        for ticket in Vec::from_iter(notices.map(|it| it.ticket)) {
            self.life(ticket).last_tried = Some(due);
        }
    }

    pub fn notices_at_rest(&self, dead_letters: &[EventId], now: Timestamp) {
        for (message, since) in &self.told.reactions {
            let mut events = self.touched_events().filter(|id| timestamp_in(id) == message);
            promise!(
                self,
                events.any(|id| self.excuses(
                    HOURGLASS_LEFT,
                    Subject::Event(id.clone()),
                    *since..=now
                )),
                "Notices: {message} still shows that it is waiting"
            );
        }
        for id in &self.told.over_rate {
            let ended_so = self.events[id].ends.iter().any(|end| end.outcome == "over-rate");
            promise!(
                self,
                ended_so || dead_letters.contains(id) || self.end_may_be_unlogged(id, now),
                "Notices: {id} was said to be over the rate, and was not"
            );
        }
    }
}

/// Adds one, and gives the total.
fn count<Key: Ord>(counts: &mut BTreeMap<Key, usize>, key: Key) -> usize {
    *counts.entry(key).and_modify(|times| *times += 1).or_insert(1)
}
