//! `take`: notes what a connector has room for, and gives it whatever is next.

use std::time::Duration;

use futures::future::{join_all, try_join_all};
use http::StatusCode;
use tidegate_core::{Input, RunNews, State};

use super::{NotServed, Switchboard, bad};
use crate::dispatch::CallResult;
use crate::model::connect::{Job, JobKind, Presence, Take, Taken, Takes};
use crate::model::{Adapter, millis};
use crate::ports::{CallError, Queue, parse};
use crate::scheduler::Scheduler;
use crate::store::{Connectors, Errand, Errands, SeenConnector, Step, StoredEvent};
use crate::telemetry;
use crate::worker::driver::Driver;
use crate::worker::run::{Begun, handover_of};

const TIME_TO_TAKE: Duration = Duration::from_secs(15);
/// Those that end instead of running are stepped over, up to so many for each request.
const MOST_TRIES: usize = 8;
const LONGEST_NAME: usize = 100;
const MOST_APPS: usize = 16;

impl Switchboard {
    /// It writes its room and then looks, as whoever joins a line writes that and then looks for room.
    pub(super) async fn take(&self, Take { presence, bells }: Take) -> Result<Taken, NotServed> {
        check(&presence).map_err(|why| bad(StatusCode::BAD_REQUEST, &why))?;
        let (driver, now) = (self.driver(TIME_TO_TAKE), self.now());
        let connector = SeenConnector { presence, seen_at: now };
        let asked = &connector.presence.apps;
        let is_served = |name: &str| {
            Adapter::named(name).is_some_and(|it| {
                it.name() == name && self.gate.settings.platform(it).targets_connectors()
            })
        };
        let not_served = asked.keys().filter(|it| !is_served(it)).cloned().collect();
        let platforms = Adapter::ALL.iter().copied();
        let platforms = Vec::from_iter(
            platforms.filter(|it| is_served(it.name()) && connector.serves(*it, now)),
        );

        Connectors::of(driver.backend(), driver.call_deadline()).note(&connector).await?;
        let job = driver.next_job(&connector.presence, &platforms);
        let (job, ()) = futures::join!(job, driver.answer_bells(&bells));
        Ok(Taken { job: job?, not_served })
    }
}

fn check(presence: &Presence) -> Result<(), String> {
    for (what, text) in [("id", &presence.id), ("name", &presence.name)] {
        if text.trim().is_empty() || text.len() > LONGEST_NAME || text.contains(char::is_control) {
            return Err(format!(
                "a connector's {what} must be 1 to {LONGEST_NAME} bytes of plain text"
            ));
        }
    }
    if presence.apps.len() > MOST_APPS || presence.apps.keys().any(|it| it.len() > LONGEST_NAME) {
        return Err("`apps` must be keyed by the names of platforms".into());
    }
    let mut relays = presence.apps.values().filter_map(|it| it.relay.as_deref());
    relays.try_for_each(|it| parse::web_url(it).map(drop)).map_err(|why| format!("relay: {why}"))
}

impl Driver<'_> {
    /// For an event that is `Starting`, when no connector's request is in hand.
    pub async fn leave_to_connectors(self, event: StoredEvent) -> Result<(), CallError> {
        if event.life.permit.is_some() {
            return self.drive(event, Input::Untaken).await;
        }
        let run = Errand::Run(event.ticket(), self.policy(&event.envelope).latest_start);
        self.errands(event.envelope.event.tenant.adapter()).add(run).await
    }

    async fn answer_bells(self, receipts: &[String]) {
        let answer = |receipt| self.backend().delete(Queue::Bells, receipt, self.call_deadline());
        // One that has rung for another connector meanwhile cannot be answered, and need not be.
        join_all(Vec::from_iter(
            receipts.iter().take(Queue::BATCH_SIZE).map(String::as_str).map(answer),
        ))
        .await;
    }

    async fn next_job(
        self,
        connector: &Presence,
        platforms: &[Adapter],
    ) -> Result<Option<Job>, CallError> {
        for platform in platforms {
            if let Some(job) = self.next_errand(*platform, connector).await? {
                return Ok(Some(job));
            }
        }
        let has_room =
            |pool: &Queue| connector.room.of(Takes::of(*pool)) > 0 && !platforms.is_empty();
        // Someone is watching for a command's answer.
        for pool in [Queue::Express, Queue::Main].into_iter().filter(has_room) {
            for _ in 0..MOST_TRIES {
                let granted = Scheduler::of(*self, pool).grant_to_a_connector(platforms).await?;
                let Some(event) = granted else { break };
                if let Some(job) = self.job_of(event, connector).await? {
                    return Ok(Some(job));
                }
            }
        }
        // What it has no room for may suit another connector, or a permit may have been left free for it.
        try_join_all(Queue::POOLS.map(|pool| Scheduler::of(*self, pool).hand_out())).await?;
        Ok(None)
    }

    async fn next_errand(
        self,
        platform: Adapter,
        connector: &Presence,
    ) -> Result<Option<Job>, CallError> {
        loop {
            let (errands, now) = (self.errands(platform), self.now());
            let (expired, open): (Vec<_>, Vec<_>) =
                errands.first().await?.into_iter().partition(|it| it.expires_at() < now);
            if expired.is_empty() && open.is_empty() {
                return Ok(None);
            }
            try_join_all(Vec::from_iter(expired.into_iter().map(|it| errands.discard(it)))).await?;
            for errand in open {
                if let Some(job) = self.take_errand(errand, platform, connector).await? {
                    return Ok(Some(job));
                }
            }
        }
    }

    async fn take_errand(
        self,
        errand: Errand,
        platform: Adapter,
        connector: &Presence,
    ) -> Result<Option<Job>, CallError> {
        match errand {
            Errand::Question(id, size) => {
                let text = self.errands(platform).take_question(id, size).await?;
                let timeout_ms = millis(id.deadline().since(self.now()));
                Ok(text.and_then(|it| serde_json::from_slice(&it).ok()).map(|request| Job {
                    platform: platform.to_string(),
                    request,
                    kind: JobKind::Question { id: id.to_string(), timeout_ms },
                }))
            }
            // It is removed before the event is read, so an event that comes back is listed again after that.
            Errand::Run(ticket, _) => {
                let taken = async {
                    self.errands(platform).remove(errand).await?;
                    self.load(ticket).await
                };
                match taken.await {
                    Ok(Some(event)) if event.life.state == State::Starting => {
                        self.job_of(event, connector).await
                    }
                    Ok(_) => Ok(None),
                    Err(cause) => self.send(Step::Look(ticket)).await.and(Err(cause)),
                }
            }
        }
    }

    /// None if the event turns out not to run now.
    async fn job_of(
        self,
        event: StoredEvent,
        connector: &Presence,
    ) -> Result<Option<Job>, CallError> {
        let ticket = event.ticket();
        let Begun { event, run, request, .. } = match self.begin(event).await {
            Ok(Some(begun)) => begun,
            Ok(None) => return Ok(None),
            // Unlike a worker, this has no message that would come back for the event.
            Err(cause) => return self.send(Step::Look(ticket)).await.and(Err(cause)),
        };
        let (summary, settings) = (&event.envelope.event, &self.gate.settings);
        let platform = summary.tenant.adapter();
        let (target, callbacks) = self
            .dispatcher
            .target(platform)
            .zip(settings.callbacks.as_ref())
            .expect("its target is `connect`");
        let handover = handover_of(&event, &run, callbacks.are_offered || summary.is_notice);
        match target.job(
            &request,
            handover,
            connector.apps[platform.name()].relay.as_deref(),
            callbacks,
        ) {
            Ok(job) => {
                telemetry::given_to_a_connector(
                    &event.envelope,
                    event.life.attempt(),
                    &connector.name,
                );
                Ok(Some(job))
            }
            Err(failure) => {
                let end = CallResult::Failed(failure).as_run_end(self.now());
                self.drive(event, Input::Run(run.id, RunNews::Unsendable(end))).await.map(|()| None)
            }
        }
    }

    fn errands(&self, platform: Adapter) -> Errands<'_> {
        Errands::of(self.backend(), platform, self.call_deadline())
    }
}
