//! A connector's loop: take jobs until there is none, and then wait for a bell, for room, or for its app.

use std::collections::BTreeMap;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use futures::future::{Fuse, FusedFuture, FutureExt, join_all};
use tokio::task::JoinSet;

use super::gate::{GateClient, Trouble};
use super::run::Course;
use super::{App, ConnectError, Connector, News, OpenRun, Relay};
use crate::model::Adapter;
use crate::model::connect::{
    AppState, Job, JobKind, Presence, Room, SignedRequest, TOKEN_VARIABLE, Take, Takes,
};
use crate::ports::{Random, SystemRandom};

const HIGHEST_CONCURRENCY: u32 = 5000;
const BETWEEN_KNOCKS: Duration = Duration::from_millis(250);
const PAUSES: (Duration, Duration) = (Duration::from_millis(200), Duration::from_secs(5));
const TIME_TO_SAY_GOODBYE: Duration = Duration::from_secs(2);

type Listener = dyn Fn(&News<'_>) + Send + Sync;

pub struct Session {
    gate: Arc<GateClient>,
    relay: Relay,
    tell: Arc<Listener>,
    grace: Duration,
    /// As last told to the gate.
    presence: Presence,
    /// None until the first request has ended.
    is_connected: Option<bool>,
    has_ever_connected: bool,
    not_served: Vec<String>,
    jobs: JoinSet<()>,
}

impl Session {
    pub fn new(connector: Connector, tell: Arc<Listener>) -> Result<Self, ConnectError> {
        let (gate, concurrency) = (Arc::new(connector.gate()?), connector.concurrency);
        if !(1..=HIGHEST_CONCURRENCY).contains(&concurrency) {
            return Err(ConnectError::new(format!(
                "the concurrency must be from 1 to {HIGHEST_CONCURRENCY}"
            )));
        }
        let id = format!("{:016x}", SystemRandom.bits() as u64);
        Ok(Self {
            relay: Relay::new(gate.clone()),
            gate,
            tell,
            grace: connector.grace,
            presence: Presence {
                id,
                name: connector.name.trim().into(),
                concurrency,
                ..Presence::default()
            },
            is_connected: None,
            has_ever_connected: false,
            not_served: Vec::new(),
            jobs: JoinSet::new(),
        })
    }

    pub fn relay(&self) -> Relay {
        self.relay.clone()
    }

    /// It drains before it ends, even with an error, since callbacks need no token.
    pub async fn serve(
        mut self,
        app: Arc<dyn App>,
        platforms: &[Adapter],
        stop: impl Future<Output = ()>,
    ) -> Result<(), ConnectError> {
        if platforms.is_empty() {
            return Err(ConnectError::new("name at least one platform"));
        }
        let served = self.take_jobs(&app, platforms, stop).await;
        self.drain(served.is_ok()).await;
        served
    }

    async fn take_jobs(
        &mut self,
        app: &Arc<dyn App>,
        platforms: &[Adapter],
        stop: impl Future<Output = ()>,
    ) -> Result<(), ConnectError> {
        let (gate, id) = (self.gate.clone(), self.presence.id.clone());
        // There is only ever one poll, and it stays open while jobs are taken. Each one costs money.
        let (mut stop, mut poll) = (pin!(stop.fuse()), pin!(Fuse::terminated()));
        let (mut bells, mut pause) = (Vec::new(), PAUSES.0);
        loop {
            let take = self.next_take(&**app, platforms, std::mem::take(&mut bells)).await;
            let mut taking = pin!(gate.take(&take));
            let taken = tokio::select! {
                taken = &mut taking => taken,
                () = &mut stop => {
                    // A run that is on its way here would otherwise wait to be offered again.
                    let last = gate.clock.until(gate.now() + TIME_TO_SAY_GOODBYE, taking).await;
                    last.and_then(|it| it.ok()?.job).into_iter().for_each(|job| self.start(job, app, platforms, true));
                    return Ok(());
                }
            };
            let trouble = match taken {
                Err(trouble) => trouble,
                Ok(taken) => {
                    self.note_connected(taken.not_served);
                    if let Some(job) = taken.job {
                        self.start(job, app, platforms, false);
                        continue;
                    }
                    if poll.is_terminated() {
                        poll.set(gate.wait(&id).fuse());
                    }
                    let woken = tokio::select! {
                        woken = &mut poll => woken.map(|it| it.bells),
                        () = self.until_it_can_take_more(&**app, platforms) => Ok(Vec::new()),
                        () = &mut stop => return Ok(()),
                    };
                    match woken {
                        Ok(rung) => {
                            (bells, pause) = (rung, PAUSES.0);
                            continue;
                        }
                        Err(trouble) => trouble,
                    }
                }
            };
            self.note_trouble(trouble)?;
            // Spread out, so that connectors which were cut off together do not return together.
            let rest = gate.clock.sleep(pause.mul_f64(0.5 + fastrand::f64() / 2.0));
            tokio::select! { () = rest => pause = PAUSES.1.min(pause * 2), () = &mut stop => return Ok(()) }
        }
    }

    async fn next_take(
        &mut self,
        app: &dyn App,
        platforms: &[Adapter],
        mut bells: Vec<String>,
    ) -> Take {
        while self.jobs.try_join_next().is_some() {}
        let apps = states_of(app, platforms).await;
        for platform in platforms {
            let was_up = self.presence.apps.get(platform.name()).is_none_or(|it| it.is_up);
            let is_up = apps[platform.name()].is_up;
            if is_up != was_up {
                (self.tell)(&News::App { platform: *platform, is_up });
            }
            // They may be for that app, and will now ring for another connector.
            if was_up && !is_up {
                bells.clear();
            }
        }
        (self.presence.apps, self.presence.room) = (apps, self.room());
        Take { presence: self.presence.clone(), bells }
    }

    fn room(&self) -> Room {
        let runs = self.relay.runs();
        let free = |kind| {
            let taken = runs.values().filter(|it| it.job.takes == Some(kind)).count();
            self.presence.concurrency.saturating_sub(taken as u32)
        };
        Room { events: free(Takes::Events), commands: free(Takes::Commands) }
    }

    /// Ends when a job has ended, or an app has come back.
    async fn until_it_can_take_more(&mut self, app: &dyn App, platforms: &[Adapter]) {
        let down = platforms.iter().copied().filter(|it| !self.presence.apps[it.name()].is_up);
        let down = Vec::from_iter(down);
        let comes_back = async {
            while !states_of(app, &down).await.values().any(|it| it.is_up) {
                self.gate.clock.sleep(BETWEEN_KNOCKS).await;
            }
        };
        tokio::select! {
            Some(_) = self.jobs.join_next() => {}
            () = comes_back, if !down.is_empty() => {}
            else => std::future::pending().await,
        }
    }

    fn start(&mut self, job: Job, app: &Arc<dyn App>, platforms: &[Adapter], declines: bool) {
        let Some(platform) = Adapter::named(&job.platform).filter(|it| platforms.contains(it))
        else {
            return;
        };
        let (app, tell, gate, relay) =
            (app.clone(), self.tell.clone(), self.gate.clone(), self.relay());
        let (request, began) = (job.request, gate.now());
        match job.kind {
            JobKind::Question { id, timeout_ms } => self.jobs.spawn(async move {
                let how = answer(
                    &gate,
                    &*app,
                    (platform, &request),
                    &id,
                    Duration::from_millis(timeout_ms),
                )
                .await;
                let event = request.header("x-tidegate-event").unwrap_or("A probe");
                let took = gate.now().since(began);
                tell(&News::JobEnded {
                    event,
                    kind: "passed through",
                    attempt: None,
                    took,
                    how: &how,
                });
            }),
            JobKind::Run(job) => {
                if job.is_stop {
                    // The run that it stops should not wait for its next heartbeat to hear of it.
                    relay
                        .runs()
                        .values()
                        .for_each(|it| it.progress.send_modify(|it| it.is_heartbeat_due = true));
                }
                let run = Arc::new(OpenRun::new(*job, gate.clone()));
                relay.runs().insert(run.job.token.clone(), run.clone());
                self.jobs.spawn(async move {
                    let course = Course { run: &run, app: &*app, platform, request: &request };
                    let how =
                        if declines { course.decline().await } else { course.see_through().await };
                    relay.runs().remove(&run.job.token);
                    tell(&News::JobEnded {
                        event: request.header("x-tidegate-event").unwrap_or_default(),
                        kind: &run.job.kind,
                        attempt: request.header("x-tidegate-attempt"),
                        took: gate.now().since(began),
                        how: &how,
                    });
                })
            }
        };
    }

    fn note_connected(&mut self, not_served: Vec<String>) {
        if self.is_connected.replace(true) != Some(true) {
            (self.tell)(&News::Connected { gate: &self.gate.url });
        }
        for platform in not_served.iter().filter(|it| !self.not_served.contains(it)) {
            (self.tell)(&News::NotServed { platform });
        }
        (self.has_ever_connected, self.not_served) = (true, not_served);
    }

    fn note_trouble(&mut self, trouble: Trouble) -> Result<(), ConnectError> {
        let not_found =
            format!("the gate answered 404: check its URL, and that it has a {TOKEN_VARIABLE}");
        let why = match trouble {
            Trouble::Lasting(error) => return Err(error),
            Trouble::NotFound if !self.has_ever_connected => {
                return Err(ConnectError::new(not_found));
            }
            Trouble::NotFound => not_found,
            Trouble::Passing(why) => why,
        };
        if self.is_connected.replace(false) != Some(false) {
            (self.tell)(&News::Disconnected { why: &why });
        }
        Ok(())
    }

    async fn drain(mut self, can_say_goodbye: bool) {
        let (gate, runs) = (&self.gate, self.relay.runs().len());
        if runs > 0 {
            (self.tell)(&News::Draining { runs, grace: self.grace });
        }
        let presence = Presence { is_leaving: true, room: Room::default(), ..self.presence };
        let goodbye = async {
            if can_say_goodbye && self.has_ever_connected {
                let take = Take { presence, bells: Vec::new() };
                gate.clock.until(gate.now() + TIME_TO_SAY_GOODBYE, gate.take(&take)).await;
            }
        };
        let jobs = async {
            let finished = async { while self.jobs.join_next().await.is_some() {} };
            gate.clock.until(gate.now() + self.grace, finished).await;
            for run in self.relay.runs().values() {
                run.progress.send_modify(|it| it.is_to_be_handed_back = true);
            }
            while self.jobs.join_next().await.is_some() {}
        };
        futures::join!(goodbye, jobs);
    }
}

async fn states_of(app: &dyn App, platforms: &[Adapter]) -> BTreeMap<String, AppState> {
    let states = join_all(Vec::from_iter(platforms.iter().map(|it| app.state(*it)))).await;
    platforms.iter().map(Adapter::to_string).zip(states).collect()
}

/// Gives a few words on how it ended.
async fn answer(
    gate: &GateClient,
    app: &dyn App,
    (platform, request): (Adapter, &SignedRequest),
    id: &str,
    timeout: Duration,
) -> String {
    let deadline = gate.now() + timeout;
    let Some(reply) = gate.clock.until(deadline, app.call(platform, request, None)).await else {
        return "the app did not answer in time".into();
    };
    let what = reply.to_string();
    match gate.answer_question(id, reply.for_the_gate(platform), deadline).await {
        Some(taken) if taken.status().is_success() => what,
        Some(refused) => format!("{what} ({})", String::from_utf8_lossy(refused.body())),
        None => format!("{what}, and the gate could not be told in time"),
    }
}
