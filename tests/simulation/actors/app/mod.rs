//! The user's app, which does what the scenario says: as a Rust handler, at a URL, or as a function.
//! Its work goes on when the worker stops waiting, until the invocation's deadline at the latest.
//! A run that is to report back is begun in `remote.rs`.

mod remote;

use std::collections::{BTreeMap, VecDeque};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use futures::channel::mpsc;
use futures::future::{FutureExt, pending, ready, select};
use http::{Request, Response};
use serde_json::{Value, json};
use tidegate::{Adapter, Answer, Event, Failure, Handler};
use tidegate_cli::ops::Webhook;
use tidegate_runtime::config::Settings;
use tidegate_runtime::model::{Money, Summary, Ticket, Timestamp};
use tidegate_runtime::ports::{PendingBody, Transport, TransportError};
use tidegate_tests::fixtures::summary_under;

use super::listeners::Listeners;
use super::reporter::{Grant, RemoteRun};
use crate::promises::{Caller, Costs, Miss, Reporting, Run, Stored, is_notice};
use crate::scenario::{API_URL, Behaviour, Downtime, Habit, Place, Scenario, ms, name_of};
use crate::world::{Process, START, Shared};

#[derive(Clone)]
pub struct App {
    world: Shared,
    place: Place,
    path_is_mended: Timestamp,
    downtimes: Vec<Downtime>,
    has_helper: bool,
    takes: usize,
    cost_of_a_step: Money,
    takes_messages: bool,
    /// What each event's last run that answered last has cost.
    costs: Arc<Mutex<BTreeMap<String, Money>>>,
    asked_wait: Duration,
    scripts: Arc<Mutex<BTreeMap<String, VecDeque<Behaviour>>>>,
    habits: Arc<Mutex<VecDeque<Habit>>>,
    settings: Arc<Settings>,
    listeners: Listeners,
    reporter: mpsc::UnboundedSender<RemoteRun>,
}

impl App {
    pub fn new(
        world: &Shared,
        scenario: &Scenario,
        settings: Arc<Settings>,
        reporter: mpsc::UnboundedSender<RemoteRun>,
    ) -> Self {
        let scripts = scenario.events.iter().map(|event| {
            (summary_under(&settings, &event.webhook()).id.to_string(), event.runs.clone().into())
        });
        Self {
            world: world.clone(),
            place: scenario.app,
            path_is_mended: START + scenario.wrong_path_for,
            downtimes: scenario.downtimes.clone(),
            has_helper: scenario.has_helper,
            takes: scenario.app_takes,
            cost_of_a_step: scenario.cost_of_a_step,
            takes_messages: scenario.takes_messages,
            costs: Arc::default(),
            asked_wait: scenario.asked_wait,
            scripts: Arc::new(Mutex::new(scripts.collect())),
            habits: Arc::new(Mutex::new(scenario.habits.clone().into())),
            settings,
            listeners: Listeners::new(world, scenario),
            reporter,
        }
    }

    /// What an app cannot do where it is, or on that platform, is a plain failure.
    fn next(&self, event: &str) -> Behaviour {
        let now = self.world.now();
        if let Some(down) = self.downtime_now(event) {
            self.world.lock().count(if down.target.is_some() {
                "one target is down"
            } else {
                "the app is down"
            });
            return down.behaviour;
        }
        if self.world.lock().promises.working(now).count() >= self.takes {
            return Behaviour::Refuse;
        }
        let next = self.scripts.lock().unwrap().get_mut(event).unwrap().pop_front();
        let is_bolt = self.place != Place::Rust && event.starts_with("slack");
        match (next.unwrap_or(Behaviour::Succeed(ms(10))), self.place) {
            (Behaviour::NoListener | Behaviour::AcknowledgeLate, _) if !is_bolt => {
                Behaviour::Fail(ms(10))
            }
            (Behaviour::AcknowledgeLate | Behaviour::Stall, Place::Rust | Place::Function)
            | (Behaviour::Throttled, Place::Rust | Place::Url) => Behaviour::Fail(ms(10)),
            (Behaviour::Unreachable, Place::Rust | Place::Function) => Behaviour::Refuse,
            (behaviour, _) => behaviour,
        }
    }

    fn downtimes_of(&self, event: &str) -> impl Iterator<Item = &Downtime> {
        let adapter = adapter_of(event);
        self.downtimes.iter().filter(move |down| down.target.is_none_or(|target| target == adapter))
    }

    fn downtime_now(&self, event: &str) -> Option<&Downtime> {
        let now = self.world.now().since(START);
        self.downtimes_of(event).find(|down| down.during.contains(&now))
    }

    fn next_restart(&self, event: &str) -> Option<&Downtime> {
        let now = self.world.now().since(START);
        let restarts =
            self.downtimes_of(event).filter(|it| it.is_a_restart && it.during.start >= now);
        restarts.min_by_key(|it| it.during.start)
    }

    /// How long a run that starts now lasts, if a restart or a proxy is to cut it short.
    fn killed_after(&self, event: &str, behaviour: Behaviour) -> Option<Duration> {
        if behaviour == Behaviour::HangUp {
            self.world.lock().count("a proxy hangs up");
            return Some(ms(10));
        }
        let (Behaviour::Succeed(length) | Behaviour::Fail(length)) = behaviour else { return None };
        let first = self.next_restart(event)?.during.start - self.world.now().since(START);
        (first < length).then(|| self.world.lock().count("run killed by a restart")).map(|()| first)
    }

    /// Gives the status that a target would answer with, or none if it is killed.
    async fn run(
        &self,
        event: &str,
        burst: Vec<Summary>,
        behaviour: Behaviour,
        in_rust: Option<&Event>,
    ) -> Option<u16> {
        let killed_after = self.killed_after(event, behaviour);
        let behaviour = killed_after.map_or(behaviour, Behaviour::Fail);
        let (status, answers_in, _) = course_of(behaviour);
        let number = self.begin(event, burst, behaviour, None, self.current_worker());
        if killed_after.is_some() {
            self.world.lock().promises.connection_will_break(number);
        }
        let _handler =
            (self.place == Place::Rust).then(|| RustHandler { world: &self.world, number });
        let midway = async {
            if let Some(event) = in_rust.filter(|_| answers_in >= ms(2000)) {
                self.talk_to_the_worker(number, event, answers_in / 2).await;
            }
            pending::<()>().await;
        };
        select(self.world.sleep(answers_in), Box::pin(midway)).await;
        if self.place == Place::Url
            && matches!(behaviour, Behaviour::Succeed(_) | Behaviour::Fail(_))
        {
            let cost = self.world.lock().promises.spend(number, self.cost_of_a_step);
            self.costs.lock().unwrap().insert(event.to_owned(), cost);
        }
        self.world.lock().run_ended(number, status);
        killed_after.is_none().then_some(status)
    }

    /// It works on whatever it is told, so the worker must drop it if a budget is gone.
    async fn talk_to_the_worker(&self, number: usize, event: &Event, after: Duration) {
        if self.cost_of_a_step > Money::ZERO {
            self.world.lock().promises.spend(number, self.cost_of_a_step);
            _ = event.add_cost(self.cost_of_a_step.units()).await;
        }
        if self.takes_messages {
            self.world.sleep(after).await;
            let by = self.world.lock().caller();
            let Ok(new) = event.take_messages().await else { return };
            let given = self.read_burst(event.id(), new.iter().map(|it| it.body().to_vec().into()));
            let world = &mut *self.world.lock();
            given.iter().for_each(|_| world.count("message taken in Rust"));
            world.hold(|promises, _| promises.messages_given(number, &given, by));
            world.promises.messages_taken(number, given);
        }
    }

    pub fn accepts_connections(&self, platform: Adapter) -> bool {
        self.downtime_now(&platform.to_string())
            .is_none_or(|it| it.behaviour != Behaviour::Unreachable)
    }

    /// The invocation that is calling the app, its ticket, and its deadline.
    fn current_worker(&self) -> (Caller, Ticket, Timestamp) {
        let world = self.world.lock();
        let Process { caller, task, deadline, .. } = &world.processes[world.current];
        (*caller, task.ticket.unwrap(), *deadline)
    }

    /// Gives the run's number. With a grant, it reports back.
    fn begin(
        &self,
        event: &str,
        burst: Vec<Summary>,
        behaviour: Behaviour,
        grant: Option<&Grant>,
        (worker, ticket, deadline): (Caller, Ticket, Timestamp),
    ) -> usize {
        let (_, _, works_for) = course_of(behaviour);
        let world = &mut *self.world.lock();
        let now = world.now;
        let run = Run {
            ticket,
            worker,
            started: now,
            until: (now + works_for).min(deadline),
            may_go_on: matches!(
                behaviour,
                Behaviour::Hang | Behaviour::Stall | Behaviour::AcknowledgeLate
            ),
            reporting: grant
                .map(|it| Reporting::new(it.lease, now, now + it.timeout, it.is_an_offer)),
            burst,
            taken: Vec::new(),
            costs: Costs::default(),
            end: None,
            is_cut_off: false,
            stored_since: Stored::Nothing,
        };
        world.note(worker.invocation, || format!("RUNS {event}: {behaviour:?}"));
        world.count(format!("run {}", name_of(behaviour)));
        if world.promises.envelope(ticket).event.is_uninstall() {
            world.count("uninstall");
        }
        let number = world.hold(|promises, _| promises.run_started(run));
        if let Some(Grant { checkpoint, .. }) = grant {
            checkpoint.inspect(|_| world.count("run given a checkpoint"));
            world.hold(|promises, _| promises.checkpoint_given(number, *checkpoint));
        }
        number
    }

    fn miss(&self, miss: Miss) {
        let world = &mut *self.world.lock();
        let (ticket, worker) =
            (world.processes[world.current].task.ticket.unwrap(), world.caller());
        world.note(world.current, || format!("misses the app: {miss:?}"));
        world.count(format!("miss {miss:?}"));
        world.hold(|promises, now| promises.missed(ticket, miss, worker, now));
    }

    pub fn read_burst(&self, event: &str, bodies: impl Iterator<Item = Bytes>) -> Vec<Summary> {
        let adapter = adapter_of(event);
        bodies.map(|body| summary_under(&self.settings, &Webhook::new(adapter, body))).collect()
    }

    fn burst_in(&self, event: &str, body: &[u8]) -> Vec<Summary> {
        let whole = serde_json::from_slice::<Value>(body).unwrap_or_default();
        let bodies = whole["tidegate"]["burst"].as_array().into_iter().flatten();
        self.read_burst(event, bodies.map(|it| it.to_string().into()))
    }

    /// A response's body is None if it never comes.
    pub async fn serve(
        &self,
        event: Option<&str>,
        body: &str,
    ) -> Result<(u16, Option<String>), TransportError> {
        if let Some(notice) = event.filter(|it| is_notice(it)) {
            if self.downtime_now(notice).is_some() {
                self.world
                    .lock()
                    .hold(|promises, now| promises.app_was_down(adapter_of(notice), now));
                return Ok((503, Some(String::new())));
            }
            return Ok((
                self.listeners.run_notice(notice, body.as_bytes()).await,
                Some(String::new()),
            ));
        }
        let is_slack = event.is_none_or(|it| it.starts_with("slack"));
        if is_slack && self.world.now() < self.path_is_mended {
            event.into_iter().for_each(|_| self.miss(Miss::WrongPath));
            return Ok((404, Some(String::new())));
        }
        // A handshake, whose challenge is in its body.
        let Some(event) = event else { return Ok((200, Some(body.into()))) };
        let burst = self.burst_in(event, body.as_bytes());
        let behaviour = self.next(event);
        let status = match (behaviour, Grant::in_body(body)) {
            (Behaviour::Throttled | Behaviour::Unreachable, _) => {
                self.miss(if behaviour == Behaviour::Throttled {
                    Miss::Throttled
                } else {
                    Miss::Unreachable
                });
                return Err(TransportError::Unreachable("as planned".into()));
            }
            (Behaviour::Unauthorized | Behaviour::NoListener | Behaviour::Refuse, _)
            | (_, None) => self.run(event, burst, behaviour, None).await,
            (_, Some(grant)) => self.run_and_report(event, burst, behaviour, grant).await,
        };
        let status = status.ok_or(TransportError::NoAnswer("as planned".into()))?;
        Ok((status, (behaviour != Behaviour::Stall || status != 200).then(String::new)))
    }
}

/// Tells the checker when the worker lets go of a handler's future.
struct RustHandler<'a> {
    world: &'a Shared,
    number: usize,
}

impl Drop for RustHandler<'_> {
    fn drop(&mut self) {
        if !std::thread::panicking() {
            self.world.lock().hold(|promises, now| promises.handler_dropped(self.number, now));
        }
    }
}

fn adapter_of(event: &str) -> Adapter {
    *Adapter::ALL.iter().find(|it| event.starts_with(&it.to_string())).unwrap()
}

/// The status that it answers with, when, and how long its work lasts.
fn course_of(behaviour: Behaviour) -> (u16, Duration, Duration) {
    match behaviour {
        Behaviour::Succeed(length) => (200, length, length),
        Behaviour::Fail(length) | Behaviour::KillTheApp(length) => (500, length, length),
        Behaviour::Stall => (200, ms(10), Duration::from_secs(3600)),
        Behaviour::FailForGood => (400, ms(10), ms(10)),
        Behaviour::Unauthorized => (401, ms(10), ms(10)),
        Behaviour::NoListener => (404, ms(10), ms(10)),
        Behaviour::AcknowledgeLate => (404, ms(3001), ms(8000)),
        Behaviour::Hang => (500, Duration::from_secs(3600), Duration::from_secs(3600)),
        Behaviour::Refuse => (429, ms(10), ms(0)),
        Behaviour::AskToWait => (503, ms(10), ms(0)),
        Behaviour::RetryLater(after) => (503, after, after),
        Behaviour::Throttled | Behaviour::Unreachable => unreachable!("it does not start"),
        Behaviour::HangUp => unreachable!("it is killed"),
    }
}

impl Handler for App {
    async fn handle(&self, event: Event) -> Result<Answer, Failure> {
        let status = if is_notice(event.id()) {
            self.listeners.run_notice(event.id(), event.body()).await
        } else {
            let others = event.burst().iter().filter(|it| !std::ptr::eq(*it, &event));
            let burst = self.read_burst(event.id(), others.map(|it| it.body().to_vec().into()));
            self.run(event.id(), burst, self.next(event.id()), Some(&event))
                .await
                .expect("only a URL is restarted")
        };
        match status {
            200 => Ok(Answer::empty()),
            400 => Err(Failure::permanent("as planned")),
            429 => Err(Failure::retry_after(Duration::ZERO, "as planned")),
            503 => Err(Failure::retry_after(self.asked_wait, "as planned")),
            _ => Err(Failure::retry("as planned")),
        }
    }
}

#[async_trait]
impl Transport for App {
    /// A platform's API, or Lambda's as the SDK calls it.
    async fn send(
        &self,
        request: Request<Bytes>,
        _: usize,
    ) -> Result<Response<Bytes>, TransportError> {
        if request.uri().to_string().starts_with(API_URL) {
            return Ok(self.listeners.call_api(&request).await);
        }
        let payload: Value = serde_json::from_slice(request.body()).unwrap();
        let (event, body) =
            (payload["headers"]["x-tidegate-event"].as_str(), payload["body"].as_str().unwrap());
        let response = match self.serve(event, body).await {
            Ok((status, body)) => {
                Response::builder().body(json!({ "statusCode": status, "body": body }))
            }
            Err(_) => Response::builder()
                .status(429)
                .header("x-amzn-errortype", "TooManyRequestsException")
                .body(json!({})),
        };
        Ok(response.unwrap().map(|body| body.to_string().into()))
    }

    /// The app's own URL.
    async fn open(
        &self,
        request: Request<Bytes>,
        _: usize,
    ) -> Result<Response<PendingBody>, TransportError> {
        let event = request.headers().get("x-tidegate-event").map(|it| it.to_str().unwrap());
        let served = self.serve(event, str::from_utf8(request.body()).unwrap()).await;
        let (status, body) = served?;
        let body = body.map_or(pending().boxed(), |body| ready(Ok(body.into())).boxed());
        let asked = if status == 503 && event.is_some_and(|it| !is_notice(it)) {
            self.asked_wait.as_secs()
        } else {
            0
        };
        let cost = event.and_then(|it| self.costs.lock().unwrap().remove(it)).unwrap_or_default();
        let response = Response::builder().status(status).header("retry-after", asked);
        Ok(response.header("x-tidegate-cost", cost.to_string()).body(body).unwrap())
    }
}
