//! Connectors, which speak the protocol in `docs/connectors.md` to the production switchboard. They
//! vanish with their polls open, and come back under new ids.

use std::cell::Cell;
use std::time::Duration;

use futures::channel::oneshot;
use futures::future::{Fuse, FusedFuture, FutureExt, Shared, join_all, pending};
use futures::stream::{FuturesUnordered, StreamExt};
use http::Request;
use serde::Serialize;
use serde::de::DeserializeOwned;
use tidegate::Adapter;
use tidegate_runtime::model::Timestamp;
use tidegate_runtime::model::connect::{
    AppState, JobKind, Presence, Room, Take, Taken, Takes, Wait, Woken,
};
use tidegate_runtime::ports::Queue;
use tidegate_runtime::worker::Switchboard;

use super::Stage;
use super::connected_run::Departure;
use crate::promises::{Caller, Cause};
use crate::scenario::{PlannedConnector, ms};
use crate::world::{START, Task};

type AtRest = Shared<oneshot::Receiver<()>>;

impl Stage {
    /// They are away while the stack rests, which can be for days.
    pub(super) async fn run_connectors(&self, at_rest: AtRest) {
        let lives = self.scenario.connectors.iter().enumerate();
        join_all(lives.map(|(number, plan)| self.come_and_go(number, plan, &at_rest))).await;
    }

    async fn come_and_go(&self, number: usize, plan: &PlannedConnector, at_rest: &AtRest) {
        let mut sessions = Vec::new();
        let mut comes_at = self.world.now();
        for away in plan.absences.iter().filter(|it| START + it.end > self.world.now()) {
            let departure = Departure { at: START + away.start, is_in_order: plan.leaves_in_order };
            sessions.extend((comes_at < departure.at).then_some((comes_at, Some(departure))));
            comes_at = START + away.end;
        }
        sessions.push((comes_at, None));
        // One's poll may still be open when the next begins.
        let session = async |(comes_at, departure): (Timestamp, _)| {
            self.world.sleep(comes_at.since(self.world.now())).await;
            self.session(number, plan, departure, at_rest.clone()).await;
        };
        join_all(sessions.into_iter().map(session)).await;
    }

    async fn session(
        &self,
        number: usize,
        plan: &PlannedConnector,
        departure: Option<Departure>,
        mut at_rest: AtRest,
    ) {
        let id = self.world.lock().new_instance();
        self.world.lock().count("connector comes");
        let (events, commands) = (Cell::new(plan.concurrency), Cell::new(plan.concurrency));
        let presence = || Presence {
            id: id.to_string(),
            name: format!("connector {number}"),
            concurrency: plan.concurrency,
            room: Room { events: events.get(), commands: commands.get() },
            apps: plan
                .platforms
                .iter()
                .map(|it| (it.to_string(), self.state_of_app(*it)))
                .collect(),
            is_leaving: false,
        };
        let (mut runs, mut poll) = (FuturesUnordered::new(), Box::pin(Fuse::terminated()));
        let (mut bells, mut is_last) = (Vec::new(), false);
        let has_gone = || departure.is_some_and(|it| self.world.now() >= it.at);
        while !has_gone() {
            let take = Take { presence: presence(), bells: std::mem::take(&mut bells) };
            self.tell_of_room(id, Some(&take.presence));
            let mut taking = Box::pin(self.call::<Taken>("take", &take).fuse());
            let (by, taken) = loop {
                futures::select_biased! {
                    taken = taking => break taken,
                    () = runs.select_next_some() => {}
                    woken = poll => bells = woken,
                }
            };
            let rest = match taken.map(|it| it.job) {
                Some(Some(job)) => {
                    let JobKind::Run(run) = &job.kind else { panic!("nothing is passed through") };
                    if !take.presence.apps.get(&job.platform).is_some_and(|it| it.is_up) {
                        self.world.lock().fail(
                            "Connectors: one is given a run for no app of its that is up".into(),
                        );
                    }
                    let room =
                        run.takes.map(|it| if it == Takes::Events { &events } else { &commands });
                    room.inspect(|it| it.set(it.get().checked_sub(1).expect("it had no room")));
                    runs.push(async move {
                        self.do_job(job, by, departure).await;
                        room.inspect(|it| it.set(it.get() + 1));
                    });
                    continue;
                }
                Some(None) if is_last => break,
                Some(None) if !bells.is_empty() || presence() != take.presence => continue,
                Some(None) if poll.is_terminated() => {
                    poll.set(self.wait(id).fuse());
                    self.next_change_of_app()
                }
                Some(None) => self.next_change_of_app(),
                None => Some(self.world.now() + ms(500)),
            };
            let rest = rest.into_iter().chain(departure.map(|it| it.at)).min();
            let rest =
                rest.map_or(pending().boxed(), |it| self.world.sleep(it.since(self.world.now())));
            futures::select_biased! {
                woken = poll => bells = woken,
                () = runs.select_next_some() => {}
                _ = at_rest => is_last = true,
                () = rest.fuse() => {}
            }
        }
        self.tell_of_room(id, None);
        let goodbye = async {
            if departure.is_none_or(|it| it.is_in_order) {
                let presence = Presence { is_leaving: true, ..presence() };
                self.call::<Taken>("take", &Take { presence, bells: Vec::new() }).await;
            } else {
                self.world.lock().count("connector vanishes");
                self.world.lock().touch_event_of(None, Cause::Connector, Duration::ZERO);
            }
        };
        let ghost = async {
            if !poll.is_terminated() && !poll.await.is_empty() {
                self.world.lock().count("bell for a connector that has gone");
            }
        };
        futures::join!(goodbye, ghost, runs.count());
    }

    async fn wait(&self, id: usize) -> Vec<String> {
        match self.call::<Woken>("wait", &Wait { id: id.to_string() }).await.1 {
            Some(woken) => woken.bells,
            None => self.world.sleep(ms(500)).map(|()| Vec::new()).await,
        }
    }

    async fn call<T: DeserializeOwned>(
        &self,
        verb: &'static str,
        body: &impl Serialize,
    ) -> (Caller, Option<T>) {
        let request =
            Request::post(format!("/connect/{verb}")).header("authorization", "Bearer token");
        let request = request.body(serde_json::to_vec(body).unwrap().into()).unwrap();
        let instance = self.thaw(&self.switchboards).unwrap_or_else(|| {
            self.cold_start(|backend, settings| {
                Switchboard::new(backend.clone(), settings, self.dispatcher(&backend))
            })
        });
        let task =
            Task { instance: Some(instance.number), ..Task::new(verb, Switchboard::TIMEOUT) };
        let (caller, response) = self.world.process(task, instance.function.answer(request)).await;
        self.switchboards.borrow_mut().extend(response.is_some().then_some(instance));
        self.world.lock().count(format!("connector's {verb}"));
        let response = response.filter(|it| it.status() != 503);
        (caller, response.map(|it| serde_json::from_slice(it.body()).unwrap()))
    }

    fn state_of_app(&self, platform: Adapter) -> AppState {
        AppState {
            is_up: self.app.accepts_connections(platform),
            relay: Some("http://127.0.0.1:1".into()),
        }
    }

    fn next_change_of_app(&self) -> Option<Timestamp> {
        let downtimes = self.scenario.downtimes.iter();
        let changes =
            downtimes.flat_map(|it| [it.during.start, it.during.end]).map(|it| START + it);
        changes.filter(|it| *it > self.world.now()).min()
    }

    fn tell_of_room(&self, id: usize, presence: Option<&Presence>) {
        let mut room = Vec::new();
        for (platform, Presence { apps, room: free, .. }) in
            Adapter::ALL.iter().flat_map(|it| Some(*it).zip(presence))
        {
            let queues =
                [(Queue::Main, free.events), (Queue::Express, free.commands), (Queue::Stops, 1)];
            let is_up = apps.get(&platform.to_string()).is_some_and(|it| it.is_up);
            room.extend(
                queues.iter().filter(|(_, free)| is_up && *free > 0).map(|it| (platform, it.0)),
            );
        }
        self.world.lock().hold(|promises, now| promises.connector_has_room(id, room, now));
    }
}
