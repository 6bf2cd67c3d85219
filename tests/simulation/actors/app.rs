//! The user's app, which does what the scenario says: as a Rust handler, at a URL, or as a function.
//! Its work goes on when the worker stops waiting, until the invocation's deadline at the latest.

use std::collections::{BTreeMap, VecDeque};
use std::ops::Range;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use futures::future::{FutureExt, pending, ready};
use http::{Request, Response};
use serde_json::{Value, json};
use tidegate::internal::local::Settings;
use tidegate::internal::ports::{PendingBody, Timestamp, Transport, TransportError};
use tidegate::{Answer, Event, Failure, Handler};
use tidegate_tests::fixtures::summary_under;

use crate::promises::Run;
use crate::scenario::{Behaviour, Place, Scenario, ms};
use crate::world::{AppCall, Process, START, Shared};

#[derive(Clone)]
pub struct App {
    world: Shared,
    place: Place,
    path_is_mended: Timestamp,
    is_down: (Range<Duration>, Behaviour),
    takes: usize,
    asked_wait: Duration,
    scripts: Arc<Mutex<BTreeMap<String, VecDeque<Behaviour>>>>,
}

impl App {
    pub fn new(world: &Shared, scenario: &Scenario, settings: &Settings) -> Self {
        let scripts = scenario.events.iter().map(|event| {
            (summary_under(settings, &event.webhook()).id.to_string(), event.runs.clone().into())
        });
        Self {
            world: world.clone(),
            place: scenario.app,
            path_is_mended: START + scenario.wrong_path_for,
            is_down: scenario.app_is_down.clone(),
            takes: scenario.app_takes,
            asked_wait: scenario.asked_wait,
            scripts: Arc::new(Mutex::new(scripts.collect())),
        }
    }

    /// What an app cannot do where it is, or on that platform, is a plain failure.
    fn next(&self, event: &str) -> Behaviour {
        let now = self.world.now();
        if self.is_down.0.contains(&now.since(START)) {
            return self.is_down.1;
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

    /// Gives the status that a target would answer with.
    async fn run(&self, event: &str, behaviour: Behaviour) -> u16 {
        let (status, answers_in, works_for) = match behaviour {
            Behaviour::Succeed(length) => (200, length, length),
            Behaviour::Fail(length) => (500, length, length),
            Behaviour::Stall => (200, ms(10), Duration::from_secs(3600)),
            Behaviour::FailForGood => (400, ms(10), ms(10)),
            Behaviour::Unauthorized => (401, ms(10), ms(10)),
            Behaviour::NoListener => (404, ms(10), ms(10)),
            Behaviour::AcknowledgeLate => (404, ms(3001), ms(8000)),
            Behaviour::Hang => (500, Duration::from_secs(3600), Duration::from_secs(3600)),
            Behaviour::Refuse => (429, ms(10), ms(0)),
            Behaviour::AskToWait => (503, ms(10), ms(0)),
            Behaviour::Throttled | Behaviour::Unreachable => unreachable!("it does not start"),
        };
        let (ticket, started) = {
            let mut world = self.world.lock();
            let id = world.current;
            let Process { ticket, started: invoked, deadline, pool, .. } = world.processes[id];
            world.note(id, || format!("RUNS {event}: {behaviour:?}"));
            world.count(format!("run {}", behaviour.name()));
            world.hold(|promises, now| {
                let until = deadline.min(now + works_for);
                promises.run_started(Run {
                    ticket: ticket.unwrap(),
                    invoked,
                    started: now,
                    until,
                    fails_for_good: status == 400,
                    is_apps_trouble: matches!(status, 429 | 503),
                    may_go_on: matches!(
                        behaviour,
                        Behaviour::Hang | Behaviour::Stall | Behaviour::AcknowledgeLate
                    ),
                    pool,
                    process: id,
                })
            });
            (ticket.unwrap(), world.now)
        };
        self.world.sleep(answers_in).await;
        let world = &mut *self.world.lock();
        let envelope = world.promises.envelope(ticket);
        let [admitted, started, ended] =
            [envelope.admitted_at, started, world.now].map(|it| it.since(START));
        let tenant = envelope.event.tenant.id().to_owned();
        world.ending.calls_to_app.push(AppCall { tenant, admitted, started, ended, status });
        if status == 200 {
            world.promises.run_succeeded(event);
        } else if status == 404 {
            world.promises.found_no_listener(event);
        }
        status
    }

    /// None if the request did not reach the app. A response's body is None if it never comes.
    async fn serve(&self, event: Option<&str>, body: &str) -> Option<(u16, Option<String>)> {
        let ticket = {
            let world = self.world.lock();
            world.processes[world.current].ticket.unwrap()
        };
        let is_slack = event.is_none_or(|it| it.starts_with("slack"));
        if is_slack && self.world.now() < self.path_is_mended {
            let mut world = self.world.lock();
            event.into_iter().for_each(|_| world.promises.missed(ticket));
            world.count("wrong path");
            return Some((404, Some(String::new())));
        }
        // A handshake, whose challenge is in its body.
        let Some(event) = event else { return Some((200, Some(body.into()))) };
        match self.next(event) {
            Behaviour::Throttled => {
                self.world.lock().promises.could_not_start(ticket);
                None
            }
            Behaviour::Unreachable => {
                let world = &mut *self.world.lock();
                let is_excused = world.processes[world.current].pool.is_some();
                world.count("unreachable");
                world.promises.could_not_connect(ticket, is_excused);
                None
            }
            behaviour => Some((
                self.run(event, behaviour).await,
                (behaviour != Behaviour::Stall).then(String::new),
            )),
        }
    }
}

impl Handler for App {
    async fn handle(&self, event: Event) -> Result<Answer, Failure> {
        match self.run(event.id(), self.next(event.id())).await {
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
    /// Lambda's API, as the SDK calls it.
    async fn send(
        &self,
        request: Request<Bytes>,
        _: usize,
    ) -> Result<Response<Bytes>, TransportError> {
        let payload: Value = serde_json::from_slice(request.body()).unwrap();
        let (event, body) =
            (payload["headers"]["x-tidegate-event"].as_str(), payload["body"].as_str().unwrap());
        let response = match self.serve(event, body).await {
            Some((status, body)) => {
                Response::builder().body(json!({ "statusCode": status, "body": body }))
            }
            None => Response::builder()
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
        let (status, body) = served.ok_or(TransportError::Unreachable("as planned".into()))?;
        let body = body.map_or(pending().boxed(), |body| ready(Ok(body.into())).boxed());
        let asked = if status == 503 { self.asked_wait.as_secs() } else { 0 };
        Ok(Response::builder().status(status).header("retry-after", asked).body(body).unwrap())
    }
}
