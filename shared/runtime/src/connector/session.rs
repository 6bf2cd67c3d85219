//! A connector's loop: take jobs until there is none, and then wait for a bell, for room, or for its app.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use futures::future::{Fuse, FusedFuture, FutureExt};

use super::gate::{GateClient, Trouble};
use super::jobs::Jobs;
use super::news::Listener;
use super::{App, ConnectError, Connector, News, Relay};
use crate::model::Adapter;
use crate::model::connect::{Presence, Room, TOKEN_VARIABLE, Take};
use crate::ports::{Random, SystemRandom};

const HIGHEST_CONCURRENCY: u32 = 5000;
const BETWEEN_KNOCKS: Duration = Duration::from_millis(250);
const PAUSES: (Duration, Duration) = (Duration::from_millis(200), Duration::from_secs(5));
const TIME_TO_SAY_GOODBYE: Duration = Duration::from_secs(2);

pub struct Session {
    gate: Arc<GateClient>,
    tell: Arc<Listener>,
    grace: Duration,
    /// As last told to the gate.
    presence: Presence,
    /// Why the last request failed, if it did.
    trouble: Option<String>,
    has_ever_connected: bool,
    not_served: Vec<String>,
    jobs: Jobs,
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
            jobs: Jobs::new(gate.clone(), tell.clone()),
            gate,
            tell,
            grace: connector.grace,
            presence: Presence {
                id,
                name: connector.name.trim().into(),
                concurrency,
                ..Presence::default()
            },
            trouble: None,
            has_ever_connected: false,
            not_served: Vec::new(),
        })
    }

    pub fn relay(&self) -> Relay {
        self.jobs.relay.clone()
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
        self.leave(served.is_ok()).await;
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
                    last.and_then(|it| it.ok()?.job).into_iter().for_each(|job| self.jobs.start(job, app, platforms, true));
                    return Ok(());
                }
            };
            let trouble = match taken {
                Err(trouble) => trouble,
                Ok(taken) => {
                    self.note_connected(taken.not_served);
                    if let Some(job) = taken.job {
                        self.jobs.start(job, app, platforms, false);
                        pause = PAUSES.0;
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
        for platform in platforms {
            let state = app.state(*platform).await;
            let (is_up, before) =
                (state.is_up, self.presence.apps.insert(platform.to_string(), state));
            if is_up == before.is_none_or(|it| it.is_up) {
                continue;
            }
            (self.tell)(&News::App { platform: *platform, is_up });
            if !is_up {
                self.jobs.note_app_is_down(*platform);
                // They may be for that app, and will now ring for another connector.
                bells.clear();
            }
        }
        self.presence.room = self.jobs.room(self.presence.concurrency);
        Take { presence: self.presence.clone(), bells }
    }

    /// Ends when a job has ended, or an app has come or gone.
    async fn until_it_can_take_more(&mut self, app: &dyn App, platforms: &[Adapter]) {
        let was_up = |platform: &Adapter| self.presence.apps[platform.name()].is_up;
        loop {
            tokio::select! {
                () = self.jobs.until_one_ends() => return,
                () = self.gate.clock.sleep(BETWEEN_KNOCKS) => {}
            }
            // Any other is asked before each job is taken, which is soon enough.
            for platform in
                platforms.iter().filter(|it| !was_up(it) || self.jobs.has_any_left_to(**it))
            {
                if app.state(*platform).await.is_up != was_up(platform) {
                    return;
                }
            }
        }
    }

    fn note_connected(&mut self, not_served: Vec<String>) {
        if self.trouble.take().is_some() || !self.has_ever_connected {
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
        if self.trouble.replace(why.clone()).is_none_or(|before| before != why) {
            (self.tell)(&News::Disconnected { why: &why });
        }
        Ok(())
    }

    async fn leave(self, can_say_goodbye: bool) {
        let presence = Presence { is_leaving: true, room: Room::default(), ..self.presence };
        let goodbye = async {
            if can_say_goodbye && self.has_ever_connected {
                let take = Take { presence, bells: Vec::new() };
                self.gate
                    .clock
                    .until(self.gate.now() + TIME_TO_SAY_GOODBYE, self.gate.take(&take))
                    .await;
            }
        };
        futures::join!(goodbye, self.jobs.drain(self.grace));
    }
}
