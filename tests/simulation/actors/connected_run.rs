//! What becomes of a run that a connector has been given. Once it is confirmed, it is like any other
//! that reports back, except that an app with no helper has its answer passed on.

use std::time::Duration;

use base64::prelude::{BASE64_URL_SAFE_NO_PAD as BASE64, Engine};
use bytes::Bytes;
use futures::future::{Either, select};
use http::Request;
use serde_json::Value;
use tidegate_runtime::model::connect::{Job, JobKind};
use tidegate_runtime::model::{EventId, Ticket, Timestamp};

use super::Stage;
use super::platform::INGRESS_TIMEOUT;
use super::reporter::{Grant, RemoteRun};
use crate::promises::{Caller, Cause, Heard, is_notice};
use crate::scenario::{Mishap, ms, name_of};
use crate::world::Task;

#[derive(Clone, Copy)]
pub struct Departure {
    pub at: Timestamp,
    pub is_in_order: bool,
}

impl Stage {
    /// `by` is the invocation that gave it.
    pub(super) async fn do_job(&self, job: Job, by: Caller, departure: Option<Departure>) {
        let JobKind::Run(run) = &job.kind else { return };
        let token = BASE64.decode(run.token.split('.').next().unwrap()).unwrap();
        let ticket: Ticket = serde_json::from_value(
            serde_json::from_slice::<Value>(&token).unwrap()["ticket"].take(),
        )
        .unwrap();
        let (event, body) = (job.request.header("x-tidegate-event").unwrap(), &job.request.body.0);
        let mishap = match departure.filter(|it| it.at <= self.world.now()) {
            Some(_) => Mishap::LosesTheReply,
            None => self.mishaps.borrow_mut().pop_front().unwrap_or(Mishap::None),
        };
        let stall = if let Mishap::Stalls(time) = mishap { time } else { Duration::ZERO };
        {
            let world = &mut *self.world.lock();
            world.note(by.invocation, || format!("gives {event} to a connector: {mishap:?}"));
            world.count(format!("mishap {}", name_of(mishap)));
            let attempt = job.request.header("x-tidegate-attempt").unwrap().parse().unwrap();
            world.hold(|promises, _| promises.given_to_a_connector(ticket, attempt));
            if mishap != Mishap::None {
                world.touch_event_of(Some(ticket), Cause::Connector, stall);
            }
            if mishap == Mishap::LosesTheReply {
                return;
            }
            world.remote_runs += 1;
        }
        let grant = Grant::in_body(str::from_utf8(body).unwrap()).unwrap();
        if is_notice(event) {
            self.world.sleep(stall).await;
            self.do_notice(event, body, &grant).await;
        } else {
            let run = self.app.begin_for_a_connector(event, body, grant, (by, ticket), departure);
            if self.confirm(&run, mishap, stall).await {
                self.see_through(run).await;
            }
        }
        self.world.lock().remote_runs -= 1;
    }

    /// The checker has known of the run since the gate gave it, and learns here whether any work is done.
    async fn confirm(
        &self,
        RemoteRun { number, grant, .. }: &RemoteRun,
        mishap: Mishap,
        stall: Duration,
    ) -> bool {
        let given_at = self.world.now();
        self.world.lock().promises.works_until(*number, given_at);
        self.world.sleep(stall).await;
        let (mut heard, event) = (None, self.world.lock().promises.event_of_run(*number).clone());
        for _ in 0..3 {
            if mishap == Mishap::LosesTheConfirmation {
                self.call_back(&event, grant, "alive", "").await;
                continue;
            }
            heard = self.post(*number, grant, "alive", false).await;
            if heard.is_some() {
                break;
            }
        }
        let is_confirmed = heard == Some(Heard::Wanted);
        self.world.lock().count(format!("run confirmed: {is_confirmed}"));
        if !is_confirmed {
            self.world.lock().hold(|promises, _| promises.run_ended(*number, 429, given_at));
            self.insist(&event, grant, "decline", "").await;
            self.world.lock().promises.end_may_have_been_taken(*number);
        }
        is_confirmed
    }

    async fn do_notice(&self, id: &str, body: &[u8], grant: &Grant) {
        let event = &EventId::existing(id);
        let (mut verb, mut status) = ("decline", String::new());
        if self.call_back(event, grant, "alive", "").await == Some(200) {
            let task = Task { event: Some(event.clone()), ..Task::new("listener", grant.lease) };
            let served = Box::pin(self.app.serve(Some(id), str::from_utf8(body).unwrap()));
            let in_time = select(served, self.world.sleep(grant.lease / 2));
            verb = "answer";
            status = match self.world.process(task, in_time).await.1 {
                Some(Either::Left((Ok((status, _)), _))) => status.to_string(),
                _ => "broken".into(),
            };
        }
        self.insist(event, grant, verb, &status).await;
    }

    async fn insist(&self, event: &EventId, grant: &Grant, verb: &str, status: &str) {
        for _ in 0..5 {
            if self.call_back(event, grant, verb, status).await.is_some_and(|it| it != 503) {
                return;
            }
            self.world.sleep(ms(500)).await;
        }
    }

    /// For one that the checker does not follow. Gives the answer's status.
    async fn call_back(
        &self,
        event: &EventId,
        grant: &Grant,
        verb: &str,
        status: &str,
    ) -> Option<u16> {
        let request =
            Request::post(format!("{}/{verb}", grant.callback)).header("x-tidegate-status", status);
        let request = request.header("x-tidegate-elapsed", 10);
        let (instance, ingress) = self.any_ingress();
        let task = Task {
            instance: Some(instance),
            event: Some(event.clone()),
            ..Task::new("callback", INGRESS_TIMEOUT)
        };
        let answer = ingress.answer(request.body(Bytes::new()).unwrap(), ingress.now());
        Some(self.world.process(task, answer).await.1?.status().as_u16())
    }
}
