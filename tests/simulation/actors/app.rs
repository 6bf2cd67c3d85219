//! The user's app, which does what the scenario says: as a Rust handler, at a URL, or as a function.
//! Its work goes on when the worker stops waiting, until the invocation's deadline at the latest.

use std::collections::{BTreeMap, VecDeque};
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
use crate::world::{Process, START, Shared};

#[derive(Clone)]
pub struct App {
    world: Shared,
    place: Place,
    path_is_mended: Timestamp,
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
            scripts: Arc::new(Mutex::new(scripts.collect())),
        }
    }

    /// What an app cannot do where it is, or on that platform, is a plain failure.
    fn next(&self, event: &str) -> Behaviour {
        let next = self.scripts.lock().unwrap().get_mut(event).unwrap().pop_front();
        let is_bolt = self.place != Place::Rust && event.starts_with("slack");
        match (next.unwrap_or(Behaviour::Succeed(ms(10))), self.place) {
            (Behaviour::NoListener | Behaviour::AcknowledgeLate, _) if !is_bolt => {
                Behaviour::Fail(ms(10))
            }
            (Behaviour::AcknowledgeLate | Behaviour::Stall, Place::Rust | Place::Function)
            | (Behaviour::Throttled, Place::Rust | Place::Url) => Behaviour::Fail(ms(10)),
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
            Behaviour::Throttled => unreachable!("Lambda does not start it"),
        };
        {
            let mut world = self.world.lock();
            let id = world.current;
            let Process { ticket, started: invoked, deadline, .. } = world.processes[id];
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
                })
            });
        }
        self.world.sleep(answers_in).await;
        let world = &mut *self.world.lock();
        if status == 200 {
            world.promises.run_succeeded(event);
            world.ending.successes.push(world.now.since(START));
        } else if status == 404 {
            world.promises.found_no_listener(event);
        }
        status
    }

    /// None if Lambda throttled the request. A response's body is None if it never comes.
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
        let (status, body) =
            self.serve(event, str::from_utf8(request.body()).unwrap()).await.unwrap();
        let body = body.map_or(pending().boxed(), |body| ready(Ok(body.into())).boxed());
        Ok(Response::builder().status(status).body(body).unwrap())
    }
}
