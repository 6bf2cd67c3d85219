//! `take`: gives a connector whatever is next, and notes what it has room for.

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

const TIME_TO_TAKE: Duration = Duration::from_secs(11);
/// The bounds of the wait before an event whose start has failed is put back in line.
const AFTER_AN_ERROR: (Duration, Duration) = (Duration::from_secs(1), Duration::from_secs(30));
/// Those that end instead of running are stepped over, up to so many for each request.
const MOST_TRIES: usize = 8;
const LONGEST_NAME: usize = 100;
const MOST_APPS: usize = 16;

impl Switchboard {
    pub(super) async fn take(&self, Take { presence, bells }: Take) -> Result<Taken, NotServed> {
        check(&presence).map_err(|why| bad(StatusCode::BAD_REQUEST, &why))?;
        let (driver, now) = (self.driver(TIME_TO_TAKE), self.now());
        let mut connector = SeenConnector { presence, seen_at: now };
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

        let job = driver.next_job(&connector.presence, &platforms);
        let (job, ()) = futures::join!(job, driver.answer_bells(&bells));
        let mut job = job?;
        // The room that it is about to fill is left out, or bells would be rung for that.
        if let Some(Job { kind: JobKind::Run(run), .. }) = &job {
            run.takes.inspect(|it| connector.presence.room.fill(*it));
        }
        let noted = Connectors::of(driver.backend(), driver.call_deadline()).note(&connector).await;
        if job.is_none() {
            noted?;
            // Whoever adds work writes that and then looks for room, so this looks again after its write.
            // What it has no room for may also suit another connector.
            try_join_all(Queue::POOLS.map(|pool| Scheduler::of(*driver, pool).hand_out())).await?;
            job = driver.first_errand(&connector.presence, &platforms).await?;
        }
        Ok(Taken { job, not_served })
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

    async fn first_errand(
        self,
        connector: &Presence,
        platforms: &[Adapter],
    ) -> Result<Option<Job>, CallError> {
        for platform in platforms {
            if let Some(job) = self.next_errand(*platform, connector).await? {
                return Ok(Some(job));
            }
        }
        Ok(None)
    }

    async fn next_job(
        self,
        connector: &Presence,
        platforms: &[Adapter],
    ) -> Result<Option<Job>, CallError> {
        if let Some(job) = self.first_errand(connector, platforms).await? {
            return Ok(Some(job));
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
        let (ticket, age) = (event.ticket(), self.now().since(event.envelope.admitted_at));
        let Begun { event, run, request, .. } = match self.begin(event).await {
            Ok(Some(begun)) => begun,
            Ok(None) => return Ok(None),
            // Unlike a worker, this has no message that would come back for the event. If it were
            // back at once, one that always fails would be first in line for every request.
            Err(cause) => {
                telemetry::work_failed(Some(ticket), &cause);
                let due = self.now() + (age / 4).clamp(AFTER_AN_ERROR.0, AFTER_AN_ERROR.1);
                return self.send_for(due, Step::Look(ticket)).await.map(|()| None);
            }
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
            settings,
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
