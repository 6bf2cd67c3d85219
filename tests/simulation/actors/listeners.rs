//! Those who get notices: the platforms' APIs, and with `forward`, the app.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use bytes::Bytes;
use futures::future::pending;
use http::{Request, Response};
use serde_json::json;
use tidegate_tests::platforms::posted;

use crate::promises::Cause;
use crate::scenario::{Reception, Scenario, ms};
use crate::world::Shared;

#[derive(Clone)]
pub struct Listeners {
    world: Shared,
    receptions: Arc<Mutex<VecDeque<Reception>>>,
}

impl Listeners {
    pub fn new(world: &Shared, scenario: &Scenario) -> Self {
        Self {
            world: world.clone(),
            receptions: Arc::new(Mutex::new(scenario.receptions.clone().into())),
        }
    }

    pub async fn call_api(&self, request: &Request<Bytes>) -> Response<Bytes> {
        let (method, body) = (request.uri().path().rsplit('/').next().unwrap(), request.body());
        let status = self.receive(method).await;
        if status == 200 {
            let world = &mut *self.world.lock();
            let caller = world.caller();
            world.hold(|promises, _| promises.posted(method, &posted(body), caller));
        }
        let answer = json!({ "ok": true, "data": { "agentActivityCreate": { "success": true } } });
        Response::builder().status(status).body(answer.to_string().into()).unwrap()
    }

    /// Gives the status that a target would answer with.
    pub async fn run_notice(&self, id: &str, body: &[u8]) -> u16 {
        self.world.lock().hold(|promises, now| promises.notice_ran(id, body, now));
        let next = self.receptions.lock().unwrap().front().copied();
        if let Some(miss @ (Reception::Fails | Reception::Hangs)) = next {
            let hangs = miss == Reception::Hangs;
            self.world.lock().hold(|promises, now| promises.notice_was_missed(id, hangs, now));
        }
        let status = self.receive("forwarded notice").await;
        if status == 200 {
            self.world.lock().hold(|promises, now| promises.notice_was_taken(id, now));
        }
        status
    }

    async fn receive(&self, what: &str) -> u16 {
        let reception = self.receptions.lock().unwrap().pop_front().unwrap_or(Reception::IsTaken);
        {
            let world = &mut *self.world.lock();
            world.count(format!("{what} {reception:?}"));
            world.note(world.current, || format!("{what} {reception:?}"));
            if matches!(reception, Reception::Fails | Reception::Hangs) {
                world.touch(Cause::Listener, &[], Duration::ZERO);
            }
        }
        self.world.sleep(ms(if reception == Reception::IsTakenSlowly { 2000 } else { 10 })).await;
        match reception {
            Reception::IsTaken | Reception::IsTakenSlowly => 200,
            Reception::Fails => 500,
            Reception::Hangs => pending().await,
        }
    }
}
