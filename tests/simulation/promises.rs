//! The five promises, judged from outside: by what the engine stores, what the platforms are
//! told, and when handlers run.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use tidegate::internal::{Envelope, Item, Queue, Role, Ticket, Timestamp};

/// As the docs state it. Taken from the library, it would change with a mutant.
const CLOCK_SKEW: Duration = Duration::from_secs(2);

type Check = Result<(), String>;

macro_rules! promise {
    ($holds:expr, $($violation:tt)*) => {
        if !$holds {
            return Err(format!($($violation)*));
        }
    };
}

pub fn short(ticket: Ticket) -> String {
    format!("#{}", &ticket.to_string()[28..])
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Answer {
    Accepted,
    Busy,
    Unconfirmed,
}

#[derive(Default)]
pub struct Promises {
    /// The largest that each has been.
    pub limit: usize,
    pub ceiling: usize,
    pub has_had_faults: bool,
    /// Each counter item's holders.
    counters: BTreeMap<String, BTreeSet<Ticket>>,
    envelopes: BTreeMap<Ticket, Envelope>,
    told_busy: BTreeSet<Ticket>,
    runs: Vec<Run>,
    events: BTreeMap<String, History>,
    /// Each stop's conversation and time, and when it was stored.
    stops: Vec<(String, u64, Timestamp)>,
}

struct Run {
    event: String,
    /// The one it runs under, and those that it replaces.
    tickets: Vec<Ticket>,
    /// When its work ends, whether or not anything still waits for it.
    until: Timestamp,
}

#[derive(Default)]
struct History {
    was_accepted: bool,
    has_succeeded: bool,
    success_is_recorded: bool,
    skipped: Option<(String, Ticket)>,
}

impl Promises {
    pub fn counter_written(&mut self, key: &str, item: &Item, now: Timestamp) -> Check {
        let Some((scope, _)) = key.rsplit_once('#') else { return Ok(()) };
        let holders = BTreeSet::from_iter(item.tickets("holders"));
        let before = if item.0.is_empty() {
            self.counters.remove(key)
        } else {
            self.counters.insert(key.into(), holders.clone())
        };
        for freed in before.unwrap_or_default().difference(&holders) {
            let is_working =
                self.runs.iter().any(|run| run.tickets[0] == *freed && run.until > now);
            let is_needed = is_working && now < freed.deadline() && !self.holds(*freed, scope);
            promise!(
                !is_needed,
                "Bound: {} lost its {scope} slot while its work went on",
                short(*freed)
            );
        }
        let limit = match scope {
            "global" => self.limit,
            "stops" => 48,
            _ => self.ceiling,
        };
        let held: usize = self.shards(scope).map(BTreeSet::len).sum();
        promise!(held <= limit, "Bound: {held} hold {scope}, whose limit is {limit}");
        Ok(())
    }

    pub fn record_written(&mut self, item: &Item, now: Timestamp) -> Check {
        if let Some((name, time)) =
            item.key().strip_prefix("conversation#").zip(item.number("stopped_at"))
        {
            self.stops.push((name.to_owned(), time, now));
        }
        let Some(event) = item.key().strip_prefix("event#") else { return Ok(()) };
        let history = self.history(event);
        if item.text("outcome") == Some("handled") {
            promise!(
                history.has_succeeded,
                "No silent loss: {event} is recorded as handled, and was not"
            );
            history.success_is_recorded = true;
        }
        if let Some(skip @ ("superseded" | "dropped" | "cancelled")) = item.text("outcome") {
            history.skipped = Some((skip.to_owned(), item.ticket("ticket").unwrap()));
        }
        if item.text("outcome") == Some("cancelled") {
            // Unlike a timeout, a stop ends the work.
            self.runs
                .iter_mut()
                .filter(|run| run.event == event)
                .for_each(|run| run.until = run.until.min(now));
        }
        Ok(())
    }

    pub fn sent(&mut self, queue: Queue, envelope: Envelope) {
        if matches!(queue, Queue::Main | Queue::Express) {
            self.envelopes.insert(envelope.ticket, envelope);
        }
    }

    pub fn answered(&mut self, event: &str, ticket: Option<Ticket>, answer: Answer) -> Check {
        self.history(event).was_accepted |= answer == Answer::Accepted;
        let (Answer::Busy, Some(ticket)) = (answer, ticket) else { return Ok(()) };
        self.told_busy.insert(ticket);
        let has_run = self.runs.iter().any(|run| run.tickets.contains(&ticket));
        promise!(!has_run, "Honest rejection: {} ran, and was then answered busy", short(ticket));
        self.work_ended(ticket)
    }

    pub fn run_started(
        &mut self,
        ticket: Ticket,
        invoked: Timestamp,
        until: Timestamp,
        now: Timestamp,
    ) -> Check {
        let Envelope { event, replaces, .. } = self.envelopes[&ticket].clone();
        let (id, name, tickets) =
            (event.id.clone(), short(ticket), [vec![ticket], replaces].concat());
        let is_running = self.runs.iter().any(|run| run.event == id && run.until > now);
        promise!(!is_running, "Once: {id} runs twice at the same time");
        promise!(
            !self.history(&id).success_is_recorded,
            "Once: {id} runs after its success was recorded"
        );
        promise!(
            tickets.iter().all(|it| !self.told_busy.contains(it)),
            "Honest rejection: {name} runs, though it was answered busy"
        );
        let is_stopped = self.stops.iter().any(|(conversation, stop, stored)| {
            let is_older = event.role.message_time().is_some_and(|time| time <= *stop);
            is_older && event.conversation.as_ref() == Some(conversation) && *stored < invoked
        });
        promise!(
            !is_stopped || tickets.len() > 1,
            "Conversations: {id} starts after it was stopped"
        );
        let has_slots = if event.is_stop() {
            self.holds(ticket, "stops")
        } else {
            self.holds(ticket, "global")
                && (self.ceiling == 0 || self.holds(ticket, &format!("tenant#{}", event.tenant)))
        };
        promise!(has_slots, "Bound: {name} starts without its slots");
        self.runs.push(Run { event: id, tickets, until });
        Ok(())
    }

    pub fn run_succeeded(&mut self, event: &str) {
        self.history(event).has_succeeded = true;
    }

    pub fn work_ended(&self, ticket: Ticket) -> Check {
        let is_held = self.counters.values().any(|holders| holders.contains(&ticket));
        promise!(
            self.has_had_faults || !is_held,
            "No leak: {} keeps a slot, with no fault to blame",
            short(ticket)
        );
        Ok(())
    }

    /// The slots that one good sweep must free.
    pub fn overdue(&self, grace: Duration, now: Timestamp) -> Vec<(String, Ticket)> {
        let slots = self
            .counters
            .iter()
            .flat_map(|(key, holders)| holders.iter().map(|it| (key.clone(), *it)));
        slots.filter(|(_, ticket)| ticket.deadline() + grace < now).collect()
    }

    pub fn swept(&self, overdue: &[(String, Ticket)]) -> Check {
        for (key, ticket) in overdue {
            let is_held = self.counters.get(key).is_some_and(|holders| holders.contains(ticket));
            promise!(!is_held, "No leak: a sweep left {} in {key}", short(*ticket));
        }
        Ok(())
    }

    pub fn latest_deadline(&self) -> Option<Timestamp> {
        self.counters.values().flatten().map(|ticket| ticket.deadline()).max()
    }

    /// Nothing is queued or running, every ticket has expired, and a sweep has passed.
    pub fn at_rest(&self, counters: &[Item], dead_lettered: &[String]) -> Check {
        for item in counters {
            let (key, count) = (item.key(), item.0.get("in_flight").and_then(|it| it.as_n().ok()));
            promise!(count.is_none_or(|count| count == "0"), "No leak: {key} is left at {count:?}");
            promise!(!key.starts_with("tenant#"), "No leak: an idle tenant keeps {key}");
        }
        for (event, history) in self.events.iter().filter(|(_, history)| history.was_accepted) {
            let has_ended =
                history.has_succeeded || history.skipped.is_some() || dead_lettered.contains(event);
            promise!(has_ended, "No silent loss: {event} was accepted, and reached no end");
        }
        let mut skips = self.events.values().filter_map(|history| history.skipped.as_ref());
        skips.try_for_each(|(outcome, ticket)| {
            self.skip_is_justified(outcome, &self.envelopes[ticket])
        })
    }

    /// Only a queued delivery that was not answered busy can be the cause of a skip. So the
    /// newest accepted message of a conversation is never superseded.
    fn skip_is_justified(&self, outcome: &str, skipped: &Envelope) -> Check {
        let (id, time) = (&skipped.event.id, skipped.event.role.message_time());
        let is_cause = |other: &Envelope| match (outcome, other.event.role) {
            ("superseded", Role::Message(newer)) => Some(newer) > time && !skipped.is_replay(),
            ("dropped", Role::Message(its) | Role::Opening(its)) => {
                // From the other's admission to its last run's end, give or take the clocks.
                let mut runs = self.runs.iter().filter(|run| run.tickets[0] == other.ticket);
                let (earliest, latest) =
                    (skipped.admitted_at - CLOCK_SKEW, skipped.admitted_at + CLOCK_SKEW);
                let overlaps = other.admitted_at <= latest && runs.any(|run| run.until >= earliest);
                Some(its) != time && !skipped.is_replay() && overlaps
            }
            ("cancelled", Role::Stop(stop)) => Some(stop) >= time,
            _ => false,
        };
        let mut queued =
            self.envelopes.values().filter(|other| !self.told_busy.contains(&other.ticket));
        let has_cause = queued
            .any(|other| other.event.conversation == skipped.event.conversation && is_cause(other));
        promise!(time.is_some() && has_cause, "No silent loss: {id} was {outcome} for no reason");
        Ok(())
    }

    fn history(&mut self, event: &str) -> &mut History {
        self.events.entry(event.to_owned()).or_default()
    }

    fn holds(&self, ticket: Ticket, scope: &str) -> bool {
        self.shards(scope).any(|holders| holders.contains(&ticket))
    }

    fn shards(&self, scope: &str) -> impl Iterator<Item = &BTreeSet<Ticket>> {
        let in_scope = move |key: &str| key.rsplit_once('#').is_some_and(|(it, _)| it == scope);
        self.counters.iter().filter(move |(key, _)| in_scope(key)).map(|(_, holders)| holders)
    }
}
