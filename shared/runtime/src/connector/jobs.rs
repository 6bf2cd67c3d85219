//! The jobs that a connector has in hand: each one's task, the room that they leave, and their draining.

use std::sync::Arc;
use std::time::Duration;

use tokio::task::JoinSet;

use super::gate::GateClient;
use super::news::{Listener, with_the_gates_word};
use super::open_run::Progress;
use super::run::Course;
use super::{App, News, OpenRun, Relay};
use crate::model::Adapter;
use crate::model::connect::{Job, JobKind, Room, RunJob, SignedRequest, Takes};

pub(super) struct Jobs {
    gate: Arc<GateClient>,
    pub relay: Relay,
    tell: Arc<Listener>,
    tasks: JoinSet<()>,
}

impl Jobs {
    pub fn new(gate: Arc<GateClient>, tell: Arc<Listener>) -> Self {
        Self { relay: Relay::new(gate.clone()), gate, tell, tasks: JoinSet::new() }
    }

    /// With `declines`, a run is given back at once.
    pub fn start(&mut self, job: Job, app: &Arc<dyn App>, platforms: &[Adapter], declines: bool) {
        let Some(platform) = Adapter::named(&job.platform).filter(|it| platforms.contains(it))
        else {
            return;
        };
        match job.kind {
            JobKind::Run(run) => {
                self.start_run(*run, app.clone(), (platform, job.request), declines)
            }
            JobKind::Question { id, timeout_ms } => {
                let timeout = Duration::from_millis(timeout_ms);
                self.start_question(id, timeout, app.clone(), (platform, job.request));
            }
        }
    }

    pub fn room(&mut self, concurrency: u32) -> Room {
        while self.tasks.try_join_next().is_some() {}
        let runs = self.relay.runs();
        let free = |kind| {
            let taken =
                runs.values().filter(|it| it.job.takes == Some(kind) && !it.known().seems_dead);
            concurrency.saturating_sub(taken.count() as u32)
        };
        Room { events: free(Takes::Events), commands: free(Takes::Commands) }
    }

    /// Whether that platform's app has runs of whose death only their silence would tell.
    pub fn has_any_left_to(&self, platform: Adapter) -> bool {
        self.relay.runs().values().any(|it| it.platform == platform && it.known().is_the_apps)
    }

    /// Its runs have most likely died with it, and must not keep its successor idle for a lease.
    /// Only their leases can end them, since an app that is draining may have closed its port.
    pub fn note_app_is_down(&self, platform: Adapter) {
        for run in self.relay.runs().values().filter(|it| it.platform == platform) {
            run.progress.send_modify(|it| it.seems_dead = it.is_the_apps);
        }
    }

    /// It never ends while there is none.
    pub async fn until_one_ends(&mut self) {
        if self.tasks.join_next().await.is_none() {
            std::future::pending().await
        }
    }

    pub async fn drain(mut self, grace: Duration) {
        let runs = self.relay.runs().len();
        if runs > 0 {
            (self.tell)(&News::Draining { runs, grace });
        }
        self.wait_for_all(grace).await;
        self.change_each_run(|it| it.is_to_be_handed_back = true);
        // A helper is told within a third of this. A handler that ignores it must not keep the connector.
        let lease = self.relay.runs().values().map(|it| it.lease()).max();
        self.wait_for_all(lease.unwrap_or_default()).await;
    }

    async fn wait_for_all(&mut self, most: Duration) {
        let all = async { while self.tasks.join_next().await.is_some() {} };
        self.gate.clock.until(self.gate.now() + most, all).await;
    }

    fn change_each_run(&self, change: fn(&mut Progress)) {
        self.relay.runs().values().for_each(|it| it.progress.send_modify(change));
    }

    fn start_run(
        &mut self,
        job: RunJob,
        app: Arc<dyn App>,
        (platform, request): (Adapter, SignedRequest),
        declines: bool,
    ) {
        if job.is_stop {
            // The run that it stops should not wait for its next heartbeat to hear of it.
            self.change_each_run(|it| it.is_heartbeat_due = true);
        }
        let (tell, relay, began) = (self.tell.clone(), self.relay.clone(), self.gate.now());
        let run = Arc::new(OpenRun::new(job, platform, self.gate.clone()));
        relay.runs().insert(run.job.token.clone(), run.clone());
        self.tasks.spawn(async move {
            let course = Course { run: &run, app: &*app, request: &request };
            let how = if declines { course.decline().await } else { course.see_through().await };
            relay.runs().remove(&run.job.token);
            tell(&News::JobEnded {
                event: request.header("x-tidegate-event").unwrap_or_default(),
                kind: &run.job.kind,
                attempt: request.header("x-tidegate-attempt"),
                took: run.gate.now().since(began),
                how: &how,
            });
        });
    }

    fn start_question(
        &mut self,
        id: String,
        timeout: Duration,
        app: Arc<dyn App>,
        (platform, request): (Adapter, SignedRequest),
    ) {
        let (tell, gate, began) = (self.tell.clone(), self.gate.clone(), self.gate.now());
        self.tasks.spawn(async move {
            let how = match gate
                .clock
                .until(began + timeout, app.call(platform, &request, None))
                .await
            {
                None => "the app did not answer in time".into(),
                Some(reply) => {
                    let what = reply.to_string();
                    let taken =
                        gate.answer_question(&id, reply.for_the_gate(platform), began + timeout);
                    with_the_gates_word(what, taken.await)
                }
            };
            let event = request.header("x-tidegate-event").unwrap_or("A probe");
            let took = gate.now().since(began);
            tell(&News::JobEnded { event, kind: "passed through", attempt: None, took, how: &how });
        });
    }
}
