//! An event's log lines and its record, as one list of steps.

use std::collections::HashMap;
use std::time::Duration;

use serde::Serialize;
use tidegate_runtime::model::{Ticket, Timestamp};
use tidegate_runtime::store::Record;

use crate::ops::brief_duration;
use crate::ops::logs::LogLine;

#[derive(Debug, Serialize)]
pub struct Step {
    pub timestamp: String,
    /// The log line's `message`, or `replayed`.
    pub step: String,
    pub ticket: Option<Ticket>,
    pub outcome: Option<String>,
    pub what: String,
}

pub fn of(record: &Record, lines: &[LogLine]) -> Vec<Step> {
    let mut lines = [lines, &from_the_record(record, lines)].concat();
    lines.sort_by_key(|line| line.at);
    add_starts(&mut lines);
    put_admissions_first(&mut lines);

    // When each ticket last began to wait.
    let (mut waiting_since, mut steps) = (HashMap::new(), Vec::new());
    for line in lines {
        let waited = waiting_since.get(&line.ticket).map(|since| line.at.since(*since));
        let waited = line.wait_ms.map(Duration::from_millis).or(waited);
        if opens_a_ticket(&line) || line.run_ms.is_some() {
            waiting_since.insert(line.ticket, line.at);
        }
        if let Some(what) = words(&line, waited) {
            let LogLine { at, message: step, ticket, outcome, .. } = line;
            steps.push(Step { timestamp: at.to_string(), step, ticket, outcome, what });
        }
    }
    steps
}

/// A replay is admitted by the CLI, which has no log; and the logs may lack the end.
fn from_the_record(record: &Record, lines: &[LogLine]) -> Vec<LogLine> {
    let line = |at, message: &str, ticket| LogLine {
        at,
        message: message.into(),
        ticket,
        ..LogLine::default()
    };
    let replays = record.replays.iter().map(|(at, ticket)| line(*at, "replayed", Some(*ticket)));
    let is_logged = lines.iter().any(|it| it.message == "ended" && it.ticket == record.owner);
    let end = record.outcome.zip(record.finished_at).filter(|_| !is_logged);
    let end = end.map(|(outcome, at)| LogLine {
        outcome: Some(<&str>::from(outcome).into()),
        ..line(at, "ended", record.owner)
    });
    replays.chain(end).collect()
}

/// Only a run that reports back logs its start. For the others, the end says how long they took.
fn add_starts(lines: &mut Vec<LogLine>) {
    let (mut has_started, mut starts) = (HashMap::new(), Vec::new());
    for line in lines.iter() {
        if line.message == "run_started" {
            has_started.insert(line.ticket, line.attempt);
        } else if let Some(length) =
            line.run_ms.filter(|_| has_started.remove(&line.ticket).is_none())
        {
            let (at, message) = (line.at - Duration::from_millis(length), "run_started".into());
            starts.push(LogLine {
                at,
                message,
                ticket: line.ticket,
                attempt: line.attempt,
                wait_ms: line.wait_ms,
                ..LogLine::default()
            });
        }
    }
    lines.splice(..0, starts);
}

/// The ingress logs after its send, by when a quick worker can have finished.
fn put_admissions_first(lines: &mut [LogLine]) {
    let mut earliest = HashMap::<Ticket, Timestamp>::new();
    for (ticket, at) in lines.iter().filter_map(|line| Some((line.ticket?, line.at))) {
        earliest.entry(ticket).and_modify(|known| *known = at.min(*known)).or_insert(at);
    }
    for line in lines.iter_mut().filter(|line| opens_a_ticket(line)) {
        line.at = line.ticket.map_or(line.at, |ticket| earliest[&ticket]);
    }
    lines.sort_by_key(|line| (line.at, !opens_a_ticket(line)));
}

fn opens_a_ticket(line: &LogLine) -> bool {
    line.is_admission() || line.message == "replayed"
}

/// None for a line that says nothing of the event's way.
fn words(line: &LogLine, waited: Option<Duration>) -> Option<String> {
    let reason = line.reason.as_ref().map(|it| format!(" ({it})")).unwrap_or_default();
    let error = line.error.as_ref().map(|it| format!(": {it}")).unwrap_or_default();
    let delivered = line.retry.map_or("Delivered".into(), |it| format!("Delivered as retry {it}"));
    let attempt = format!("Attempt {}", line.attempt.unwrap_or(1));
    let took = brief_duration(Duration::from_millis(line.run_ms.unwrap_or(0)));
    let waited =
        waited.map(|it| format!(" after waiting {}", brief_duration(it))).unwrap_or_default();
    Some(match &*line.message {
        "admitted" => format!("{delivered}, and admitted"),
        "would_reject" => format!("Outside a trial it would have been refused{reason}"),
        "admission_rejected" => format!("{delivered}, and answered busy{reason}"),
        "admission_unconfirmed" => {
            format!("{delivered}, and answered busy, though it may be queued")
        }
        "parked" => format!("{delivered}, and parked{reason}"),
        "blocked" => format!("{delivered}, and discarded, since its tenant is blocked"),
        "ignored" => format!("{delivered}, and ignored{reason}"),
        "passed_through" => format!("{delivered}, and passed straight to the app"),
        "unanswered" => format!("{delivered}, and passed to the app, which failed{error}"),
        "unparked" => "Admitted from parking".into(),
        "replayed" => "Replayed by an operator".into(),
        "burst" => format!("Gathered a burst of {} messages", line.messages?),
        "run_started" => match &line.connector {
            Some(connector) => format!("{attempt} was offered to the connector {connector}"),
            None => format!("{attempt} started{waited}"),
        },
        "run_handed_back" => {
            format!("{attempt} was handed back after {took}, at a shutdown")
        }
        "not_told" => "its person could not be told".into(),
        "run_ended" => format!("{attempt} ended after {took}"),
        "run_failed" => format!("{attempt} failed after {took}{error}"),
        "put_off" => format!("Put off, with no attempt spent{error}"),
        "run_unwanted" => format!("The app reported on a run that is not wanted{reason}"),
        "budget_warning" => format!("Its run took a budget to 80% ({})", line.budget.as_ref()?),
        "cost_ignored" => format!("The cost that its run reported was ignored{reason}"),
        "cost_lost" => format!("The cost that its run reported could not be stored{error}"),
        "notice" => format!("A notice was given: {}", line.notice.as_ref()?),
        "answer_lost" => format!("Its answer was not delivered{error}"),
        "call_failed" => format!("A call to AWS failed{error}"),
        "dead_letter" => format!("Kept as a dead letter{reason}"),
        "ended" if line.outcome.as_deref()? == "duplicate" => {
            "A delivery ended as a duplicate".into()
        }
        "ended" => format!("Ended as {}", line.outcome.as_ref()?),
        _ => return None,
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;
    use tidegate_runtime::model::Outcome;

    use super::*;

    #[test]
    fn steps_are_in_the_order_in_which_they_happened_with_each_wait() {
        let [first, replay] = [1, 2].map(|number| Ticket::new(Timestamp(0), number));
        let lines = [
            (
                90,
                json!({ "message": "run_failed", "ticket": first, "attempt": 1, "run_ms": 10, "error": "no" }),
            ),
            (95, json!({ "message": "admitted", "ticket": first, "retry": 2 })),
            (5090, json!({ "message": "run_started", "ticket": first, "attempt": 2 })),
            (
                6000,
                json!({ "message": "run_failed", "ticket": first, "attempt": 2, "run_ms": 950 }),
            ),
            (6000, json!({ "message": "ended", "ticket": first, "outcome": "dead-lettered" })),
            (9000, json!({ "message": "run_ended", "ticket": replay, "attempt": 1, "run_ms": 0 })),
            (9000, json!({ "message": "a handler's own line" })),
        ];
        let record = Record {
            owner: Some(replay),
            outcome: Some(Outcome::Handled),
            finished_at: Some(Timestamp(9000)),
            replays: vec![(Timestamp(7000), replay)],
            ..Record::default()
        };
        let steps = of(&record, &lines.map(|(at, fields)| LogLine::at(at, fields)));
        assert_eq!(
            Vec::from_iter(steps.iter().map(|it| &it.what)),
            [
                "Delivered as retry 2, and admitted",
                "Attempt 1 started after waiting 0s",
                "Attempt 1 failed after 10ms: no",
                "Attempt 2 started after waiting 5s",
                "Attempt 2 failed after 950ms",
                "Ended as dead-lettered",
                "Replayed by an operator",
                "Attempt 1 started after waiting 2s",
                "Attempt 1 ended after 0s",
                "Ended as handled",
            ]
        );
    }
}
