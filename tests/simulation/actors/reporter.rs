//! An app that reports back: it answers first, sends heartbeats while it works, and posts its end.
//! It stops when it is told to or cannot renew its lease, and is otherwise as awkward as it may be.

use std::ops::Range;
use std::time::Duration;

use bytes::Bytes;
use futures::StreamExt;
use futures::channel::{mpsc, oneshot};
use http::Request;
use serde_json::{Value, json};
use tidegate_runtime::model::{EventId, Money, Timestamp};

use super::Stage;
use super::platform::INGRESS_TIMEOUT;
use crate::promises::{Caller, HANDED_BACK, Heard, Run, Save};
use crate::scenario::{Habit, ms};
use crate::world::Task;

/// How long a stopped run takes to end, if it is slow to.
const WINDING_DOWN: Duration = Duration::from_secs(15);

/// The forwarded body's `tidegate` member.
pub struct Grant {
    pub callback: String,
    pub is_an_offer: bool,
    /// A connector has had it confirmed.
    pub is_connected: bool,
    /// Its connector ends it with the app's answer.
    pub answers_last: bool,
    pub lease: Duration,
    pub timeout: Duration,
    pub checkpoint: Option<Save>,
}

pub struct RemoteRun {
    /// Its place among the runs that the promises know of.
    pub number: usize,
    pub grant: Grant,
    pub habit: Habit,
    pub works_for: Duration,
    /// What the app would have answered, had it answered last.
    pub status: u16,
    /// To drop it lets the request be answered as usual. A status that is sent refuses it.
    pub answer: oneshot::Sender<u16>,
}

impl Grant {
    pub fn in_body(body: &str) -> Option<Self> {
        let field = |wanted| {
            form_urlencoded::parse(body.as_bytes()).find(|it| it.0 == wanted).map(|it| it.1)
        };
        let member =
            match field("tidegate") {
                Some(json) => serde_json::from_str(&json).unwrap(),
                None => serde_json::from_str::<Value>(&field("payload").unwrap_or(body.into()))
                    .ok()?["tidegate"]
                    .take(),
            };
        let lease = Duration::from_secs(member["lease_seconds"].as_u64()?);
        Some(Self {
            callback: member["offer"].as_str().or(member["callback"].as_str())?.to_owned(),
            is_an_offer: member["offer"].is_string(),
            is_connected: false,
            answers_last: false,
            checkpoint: serde_json::from_value(member["checkpoint"]["save"].clone()).unwrap(),
            lease,
            timeout: Duration::from_secs(member["timeout_seconds"].as_u64()?),
        })
    }
}

impl Stage {
    pub(super) async fn report_back(&self, runs: mpsc::UnboundedReceiver<RemoteRun>) {
        runs.for_each_concurrent(None, async |run| {
            self.see_through(run).await;
            self.world.lock().remote_runs -= 1;
        })
        .await;
    }

    pub(super) async fn see_through(&self, run: RemoteRun) {
        let RemoteRun { number, ref grant, habit, .. } = run;
        let mut answer = Some(run.answer);
        let started = self.world.now();
        if grant.is_an_offer
            && !grant.is_connected
            && !self.take_offer(number, grant, &mut answer).await
        {
            return;
        }
        answer.take_if(|_| !matches!(habit, Habit::ReportsEarly | Habit::ProxyGivesUp));
        let on_renewal = || drop(answer.take_if(|_| habit == Habit::ProxyGivesUp));
        let is_finished =
            self.work(number, grant, habit, started..started + run.works_for, on_renewal).await;
        let habit = if self.was_killed_since(started) { Habit::IsKilled } else { habit };
        let status = if is_finished && habit != Habit::IsKilled { run.status } else { 500 };
        // A refusal has done no work.
        if !matches!(status, 429 | 503) {
            self.take_a_step(number);
        }
        self.world.lock().run_ended(number, status);
        if status == HANDED_BACK && grant.answers_last {
            // It does not notice that its connector has hung up.
            let until = self.world.now() + grant.lease / 2;
            self.world.lock().promises.works_until(number, until);
        }
        let verb = match status {
            200 => "done",
            400 => "fail",
            HANDED_BACK => "handback",
            _ => "retry",
        };
        let post = async |verb| self.post_until_answered(number, grant, verb, status == 503).await;
        match habit {
            Habit::IsKilled | Habit::LosesItsReport => {}
            Habit::ReportsLate(delay) => {
                self.world.sleep(delay).await;
                post(self.heartbeat()).await;
                post(verb).await;
            }
            Habit::Repeats(delay) => {
                let is_recorded = post(verb).await;
                self.world.sleep(delay).await;
                // Only what cannot be the first end may be untrue.
                for verb in [verb, "alive", "fail", "done"].into_iter().filter(|_| is_recorded) {
                    post(verb).await;
                }
            }
            _ => _ = post(verb).await,
        }
    }

    /// As a helper does: it works only once its first heartbeat has got 200, and otherwise refuses.
    async fn take_offer(
        &self,
        number: usize,
        grant: &Grant,
        answer: &mut Option<oneshot::Sender<u16>>,
    ) -> bool {
        let started = self.world.now();
        self.world.lock().promises.works_until(number, started);
        let heard = self.post(number, grant, "alive", false).await;
        if heard == Some(Heard::Wanted) {
            self.world.lock().count("offer taken");
            return true;
        }
        self.world.lock().count("offer not taken");
        self.world.lock().run_ended(number, 429);
        _ = answer.take().unwrap().send(429);
        // The heartbeat may have been recorded, and the run would then wait out its lease.
        match heard {
            Some(Heard::Stopped | Heard::OverBudget) => {
                _ = self.post_until_answered(number, grant, "retry", false).await
            }
            None => _ = self.post(number, grant, "handback", false).await,
            _ => {}
        }
        false
    }

    fn heartbeat(&self) -> &'static str {
        match (self.scenario.takes_messages, self.scenario.saves_checkpoints) {
            (true, _) if self.world.lock().random.bool() => "messages",
            (_, true) => "checkpoint",
            _ => "alive",
        }
    }

    fn take_a_step(&self, number: usize) {
        self.world.lock().promises.spend(number, self.scenario.cost_of_a_step);
    }

    /// One answer in four is lost on its way to the app.
    fn read_messages(&self, number: usize, event: &EventId, body: &[u8], by: Caller) {
        let answer: Value = serde_json::from_slice(body).unwrap();
        let bodies = answer["messages"].as_array().unwrap().iter().map(|it| it.to_string().into());
        let given = self.app.read_burst(event.as_str(), bodies);
        let world = &mut *self.world.lock();
        world.hold(|promises, _| promises.messages_given(number, &given, by));
        if world.random.u8(..4) > 0 && world.promises.run(number).end.is_none() {
            given.iter().for_each(|_| world.count("message taken"));
            world.promises.messages_taken(number, given);
        }
    }

    fn was_killed_since(&self, started: Timestamp) -> bool {
        let world = self.world.lock();
        world.app_is_killed_at.iter().any(|time| (started..=world.now).contains(time))
    }

    /// True if the work came to its own end.
    async fn work(
        &self,
        number: usize,
        grant: &Grant,
        habit: Habit,
        Range { start: started, end: finished_at }: Range<Timestamp>,
        mut on_renewal: impl FnMut(),
    ) -> bool {
        let (mut stops_at, mut lapses_at) = (finished_at, started + grant.lease);
        let mut next_heartbeat = started + grant.lease / 3;
        loop {
            let until = stops_at.min(lapses_at);
            self.world.lock().promises.works_until(number, until);
            self.world.sleep(next_heartbeat.min(until).since(self.world.now())).await;
            let sent = self.world.now();
            if sent >= until || self.was_killed_since(started) {
                self.world.lock().promises.works_until(number, sent.min(until));
                return until == finished_at;
            }
            self.take_a_step(number);
            let heard = self.post(number, grant, self.heartbeat(), false).await;
            let now = self.world.now();
            match heard {
                _ if now >= until => {}
                None => next_heartbeat = now + ms(300),
                Some(Heard::Wanted) => {
                    (lapses_at, next_heartbeat) = (sent + grant.lease, sent + grant.lease / 3);
                    on_renewal();
                }
                Some(Heard::Stopped) if habit == Habit::IsSlowToStop => {
                    stops_at = stops_at.min(now + WINDING_DOWN);
                    (lapses_at, next_heartbeat) = (sent + grant.lease, sent + grant.lease / 3);
                }
                Some(_) => stops_at = now,
            }
        }
    }

    /// False if it gave up.
    async fn post_until_answered(
        &self,
        number: usize,
        grant: &Grant,
        verb: &'static str,
        asks_to_wait: bool,
    ) -> bool {
        for _ in 0..5 {
            if self.post(number, grant, verb, asks_to_wait).await.is_some() {
                return true;
            }
            self.world.sleep(ms(500)).await;
        }
        false
    }

    pub(super) async fn post(
        &self,
        number: usize,
        grant: &Grant,
        verb: &'static str,
        asks_to_wait: bool,
    ) -> Option<Heard> {
        let run = |read: fn(&Run) -> _| read(self.world.lock().promises.run(number));
        let (ran_for, status) = (run(Run::elapsed_ms), run(|it| it.status().map(u64::from)));
        let answer = match (verb, status) {
            _ if !grant.answers_last => None,
            ("done", _) => Some("200".into()),
            ("fail", _) => Some("400".into()),
            ("handback", _) => Some("abandoned".into()),
            ("retry", status) => {
                Some(status.filter(|it| ![200, 400].contains(it)).unwrap_or(500).to_string())
            }
            _ => None,
        };
        let mut request = match answer {
            None => Request::post(format!("{}/{verb}", grant.callback)),
            Some(status) => Request::post(format!("{}/answer", grant.callback))
                .header("x-tidegate-status", status)
                .header("x-tidegate-handshake", "true"),
        };
        if let Some(elapsed) = ran_for {
            request = request.header("x-tidegate-elapsed", elapsed);
        }
        if asks_to_wait {
            request = request.header("retry-after", self.scenario.asked_wait.as_secs());
        }
        let (cost, taken) = {
            let promises = &self.world.lock().promises;
            (promises.run(number).costs.sent, promises.run(number).taken.len())
        };
        if cost > Money::ZERO {
            request = request.header("x-tidegate-cost", cost.to_string());
        }
        let request = request.header("x-tidegate-messages", taken);
        let (instance, ingress) = self.any_ingress();
        let event = {
            let promises = &self.world.lock().promises;
            promises.envelope(promises.run(number).ticket).event.id.clone()
        };
        let task = Task {
            instance: Some(instance),
            event: Some(event.clone()),
            ..Task::new("callback", INGRESS_TIMEOUT)
        };
        let save =
            (verb == "checkpoint").then(|| self.world.lock().promises.checkpoint_sent(number));
        let body = save
            .map_or(Bytes::new(), |it| json!({ "save": it, "text": "hello" }).to_string().into());
        let answer = ingress.answer(request.body(body).unwrap(), ingress.now());
        let (caller, response) = self.world.process(task, answer).await;
        if let Some(answer) =
            response.as_ref().filter(|it| verb == "messages" && it.status() == 200)
        {
            self.read_messages(number, &event, answer.body(), caller);
        }
        let heard = response.and_then(|it| match (it.status().as_u16(), &it.body()[..]) {
            (200, _) => Some(Heard::Wanted),
            (410, b"stopped") => Some(Heard::Stopped),
            (410, b"over_budget") => Some(Heard::OverBudget),
            (410, _) => Some(Heard::Unwanted),
            (503, _) => None,
            other => panic!("an answer that means nothing: {other:?}"),
        });
        let mut world = self.world.lock();
        world.note(caller.invocation, || format!("answers {heard:?} to {verb}"));
        world.count(format!("callback {verb} {heard:?}"));
        if let (Some(save), Some(Heard::Wanted)) = (save, heard) {
            world.promises.checkpoint_was_taken(save);
        }
        let verb = if save.is_some() || verb == "messages" { "alive" } else { verb };
        if let Some(heard) = heard {
            world.hold(|promises, now| {
                promises.cost_answered(number, cost, verb == "alive", heard, caller, now)
            });
        }
        world.hold(|promises, now| promises.callback_answered(number, verb, heard, caller, now));
        heard
    }
}
