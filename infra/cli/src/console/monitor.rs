//! What the console has read of the stack. However many pages ask, it is read only so often.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use serde::Serialize;
use tidegate_runtime::model::{Admission, Timestamp};
use tidegate_runtime::ports::causes;

use crate::ops::{Assignments, Deployment, OperationError, Recent, RecentReader, Status};

pub const HISTORY: Duration = Duration::from_secs(15 * 60);
/// Reading these takes a scan, and few change from outside the console.
const PLANS_KEPT_FOR: Duration = Duration::from_secs(300);
/// A read of the counters costs about a unit for each 30 tenants, so a large fleet's are rarer.
const PAUSE_FOR_EACH_TENANT: Duration = Duration::from_millis(2);
/// A page is then answered with what there is, and told its age.
const PATIENCE: Duration = Duration::from_millis(1500);

pub struct Monitor {
    deployment: Arc<Deployment>,
    seen: Mutex<Seen>,
    /// Each is held for the length of a read. The first has when the plans were last read.
    status_reader: tokio::sync::Mutex<Option<Timestamp>>,
    log_reader: tokio::sync::Mutex<RecentReader>,
}

#[derive(Default)]
pub struct Seen {
    pub status: Option<Status>,
    pub assignments: Arc<Assignments>,
    /// Oldest first.
    pub samples: VecDeque<Sample>,
    pub recent: Recent,
    pub counters: Freshness,
    pub logs: Freshness,
}

#[derive(Clone, Default, Serialize)]
pub struct Freshness {
    pub read_at: Option<Timestamp>,
    /// That of the last try, if it failed.
    pub error: Option<String>,
    pub every_ms: u64,
    #[serde(skip)]
    due_at: Timestamp,
}

#[derive(Clone, Serialize)]
pub struct Sample {
    pub at: Timestamp,
    pub backlog: u64,
    pub limit: u32,
    pub running: Option<u64>,
    pub workers: u32,
    pub trouble: Option<Trouble>,
}

#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Trouble {
    Outage,
    Paused,
    Closed,
}

impl Monitor {
    pub fn new(deployment: Arc<Deployment>) -> Self {
        let log_reader = RecentReader::new(HISTORY).into();
        Self { deployment, seen: Mutex::default(), status_reader: None.into(), log_reader }
    }

    pub fn seen(&self) -> MutexGuard<'_, Seen> {
        self.seen.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Starts the reads that are due, and waits a moment for them.
    pub async fn freshen(self: &Arc<Self>) {
        let monitor = self.clone();
        let counters = async move {
            if let Ok(mut plans_read_at) = monitor.status_reader.try_lock()
                && monitor.is_due(|seen| &seen.counters)
            {
                monitor.read_status(&mut plans_read_at).await;
            }
        };
        let monitor = self.clone();
        let logs = async move {
            if let Ok(mut reader) = monitor.log_reader.try_lock()
                && monitor.is_due(|seen| &seen.logs)
            {
                monitor.read_logs(&mut reader).await;
            }
        };
        let reads = futures::future::join(tokio::spawn(counters), tokio::spawn(logs));
        _ = tokio::time::timeout(PATIENCE, reads).await;
    }

    /// So that a page sees at once what it has changed.
    pub async fn read_again(&self, plans_too: bool) {
        let mut plans_read_at = self.status_reader.lock().await;
        plans_read_at.take_if(|_| plans_too);
        self.read_status(&mut plans_read_at).await;
    }

    async fn read_status(&self, plans_read_at: &mut Option<Timestamp>) {
        let deployment = &self.deployment;
        let status = async {
            if plans_read_at.is_none_or(|at| self.now().since(at) >= PLANS_KEPT_FOR) {
                let assignments = deployment.assignments().await?;
                (self.seen().assignments, *plans_read_at) = (assignments.into(), Some(self.now()));
            }
            let assignments = self.seen().assignments.clone();
            deployment.status_given(Some(&assignments)).await
        };
        let (status, now) = (status.await, self.now());
        let seen = &mut *self.seen();
        let tenants = status.as_ref().map_or(0, |status| status.tenants.len());
        let pause = self.interval().max(PAUSE_FOR_EACH_TENANT * tenants as u32);
        if let Some(status) = seen.counters.note(status, now, pause) {
            seen.samples.retain(|sample| now.since(sample.at) <= HISTORY);
            let sample = Sample::of(&status, now);

            seen.samples.push_back(sample);
            seen.status = Some(status);
        }
    }

    async fn read_logs(&self, reader: &mut RecentReader) {
        let newer = reader.read(&self.deployment).await;
        let seen = &mut *self.seen();
        seen.logs
            .note(newer, self.now(), self.interval())
            .into_iter()
            .for_each(|it| seen.recent.add(it));
    }

    fn is_due(&self, source: fn(&Seen) -> &Freshness) -> bool {
        source(&self.seen()).due_at <= self.now()
    }

    fn interval(&self) -> Duration {
        Duration::from_millis(if self.deployment.is_local() { 800 } else { 5000 })
    }

    fn now(&self) -> Timestamp {
        self.deployment.backend.now()
    }
}

impl Freshness {
    fn note<T>(
        &mut self,
        read: Result<T, OperationError>,
        now: Timestamp,
        pause: Duration,
    ) -> Option<T> {
        (self.every_ms, self.due_at, self.error) = (pause.as_millis() as u64, now + pause, None);
        let read = read.map_err(|error| self.error = Some(causes(&error))).ok()?;
        self.read_at = Some(now);
        Some(read)
    }
}

impl Sample {
    fn of(status: &Status, at: Timestamp) -> Self {
        let backlog = status.backlog();
        // Among thousands of tenants, one or two are always in trouble.
        let held = status.tenants.iter().map(|it| it.activity).filter(|it| it.held);
        let is_down = status.activity.held
            || 2 * held.map(|it| it.running + it.waiting).sum::<u64>() > backlog;
        let troubles = [
            (status.paused, Trouble::Paused),
            (is_down, Trouble::Outage),
            (status.admission == Admission::Closed, Trouble::Closed),
        ];
        Self {
            at,
            backlog,
            limit: status.limit,
            running: Some(status.activity.running),
            workers: status.workers,
            trouble: troubles.into_iter().find(|(holds, _)| *holds).map(|(_, trouble)| trouble),
        }
    }
}
