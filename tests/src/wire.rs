//! Watches, and disturbs, the calls that the functions' SDK clients make.

use std::sync::{Arc, Mutex};

use bytes::Bytes;
use http::Request;
use serde_json::Value;
use tidegate_cli::local::faults::{Fault, Faulty};
use tidegate_runtime::ports::Transport;

use crate::Journal;

#[derive(Clone, Debug)]
pub struct Call {
    /// The protocol's name for it, such as `acquire`; otherwise the AWS operation's.
    pub step: String,
    pub request: Value,
}

type Rule = Box<dyn FnMut(&Call) -> Option<Fault> + Send>;

#[derive(Clone, Default)]
pub struct Wire {
    pub calls: Journal<Call>,
    rule: Arc<Mutex<Option<Rule>>>,
}

/// The protocol's name for an update expression.
pub fn step_of(update: &str) -> &'static str {
    let marks = [
        ("taken_in =", "claim"),
        ("stored_event =", "save"),
        ("gzip =", "body"),
        ("save_number =", "checkpoint"),
        ("ADD checkpoints", "count checkpoint"),
        ("shelved =", "shelve"),
        ("ADD newest", "number"),
        ("forfeited =", "forfeit"),
        (":listed_until", "join conversation"),
        ("#renewal =", "renew permit"),
        ("renewed_until =", "renew lease"),
        ("run_end =", "report"),
        ("SET #permit = :permit REMOVE", "take permit"),
        ("ADD held :one", "take permit"),
        ("REMOVE #permit", "return permit"),
        ("ticket = :ticket, place =", "join line"),
        ("served_at =", "standing"),
        ("REMOVE join_token", "line empty"),
        (" brake", "brake"),
        ("due_at", "pool timer"),
        ("outcome =", "finish"),
        ("DELETE holders", "release"),
        ("ADD in_flight", "acquire"),
        ("keep_until =", "tombstone"),
        ("ADD revoked", "revoke"),
        ("#deleted", "deletion"),
        ("batched_into =", "mark"),
        ("e0 = :tag", "spend"),
        ("ADD used :minus_one", "refund"),
        ("bot_turns", "bot turns"),
        (" given", "notice"),
        ("withdrawn =", "notice"),
        ("ADD told", "quota"),
        ("first_ticket =", "note replay"),
        ("stopped_at =", "stop"),
        ("revised_at =", "revision"),
        ("cancelled =", "cancel"),
        ("ms = :ms", "usage"),
        ("cost = :amount", "cost"),
        ("charged = :amount", "charged"),
        (":increase", "charge"),
        ("warned =", "warning"),
    ];
    marks.into_iter().find(|(mark, _)| update.contains(mark)).map_or("update", |(_, step)| step)
}

impl Wire {
    pub fn around(&self, engines: Arc<dyn Transport>) -> Arc<dyn Transport> {
        let wire = self.clone();
        let choose = move |request: &Request<Bytes>| {
            let target = request.headers()["x-amz-target"].to_str().unwrap();
            let request: Value = serde_json::from_slice(request.body()).unwrap();
            let step = match request["UpdateExpression"].as_str() {
                Some(update) => step_of(update),
                None if request["Key"]["pk"]["S"] == "control" => "overrides",
                None if request["Key"]["sk"]["S"] == "rule" => "rule",
                None => target.rsplit('.').next().unwrap(),
            };
            let call = Call { step: step.to_owned(), request };
            wire.calls.push(call.clone());
            wire.rule.lock().unwrap().as_mut().and_then(|rule| rule(&call))
        };
        Arc::new(Faulty { engines, choose })
    }

    pub fn disturb(&self, rule: impl FnMut(&Call) -> Option<Fault> + Send + 'static) {
        *self.rule.lock().unwrap() = Some(Box::new(rule));
    }

    pub fn always(&self, steps: &'static [&str], fault: Fault) {
        self.disturb(move |call| steps.contains(&call.step.as_str()).then_some(fault));
    }

    pub fn heal(&self) {
        *self.rule.lock().unwrap() = None;
    }

    /// Without the reads of overrides and rules, which come by the clock and not by the delivery.
    pub fn steps(&self) -> Vec<String> {
        self.calls
            .all()
            .into_iter()
            .map(|call| call.step)
            .filter(|step| step != "overrides" && step != "rule")
            .collect()
    }

    /// The seconds for which each message that was put back has been hidden.
    pub fn back_offs(&self) -> Vec<u64> {
        let changes =
            self.calls.all().into_iter().filter(|it| it.step == "ChangeMessageVisibility");
        changes.map(|it| it.request["VisibilityTimeout"].as_u64().unwrap()).collect()
    }

    /// The seconds by which each step that was a timer has been delayed.
    pub fn timers(&self) -> Vec<u64> {
        let delays =
            self.calls.all().into_iter().filter_map(|it| it.request["DelaySeconds"].as_u64());
        delays.filter(|seconds| *seconds > 0).collect()
    }

    /// Those of the timers that are shorter than a run's lease under the default settings.
    pub fn waits(&self) -> Vec<u64> {
        self.timers().into_iter().filter(|seconds| *seconds < 300).collect()
    }

    pub fn count(&self, step: &str) -> usize {
        self.calls.all().iter().filter(|call| call.step == step).count()
    }
}
