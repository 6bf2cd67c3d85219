//! What the console has read of one stack.
//!
//! Each source has a share of the read units that the console may use. They come to 39 a second,
//! so a large stack's figures are read less often. The rest of the 50 that it aims at is for the
//! first read of each, which is made at once.

use std::collections::{HashMap, VecDeque};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use axum::Json;
use serde::Serialize;
use serde_json::{Value, json};
use tidegate_runtime::store::Shelf;
use tokio::time::Instant;

use super::lock;
use super::read_units::metered;
use super::samples::Sample;
use super::source::{Pace, Reading, Source, until_read};
use crate::ops::{
    Assignments, Connections, Deployment, Recent, RecentReader, Shelved, Status, Uncounted,
};

pub const HISTORY: Duration = Duration::from_secs(15 * 60);

const FOR_THE_COUNTERS: f64 = 16.0;
const FOR_DEAD_LETTERS: f64 = 6.0;
const FOR_PARKED_EVENTS: f64 = 4.0;
const FOR_PLANS: f64 = 3.0;
/// Those that are open share it.
const FOR_VIEWS: f64 = 10.0;

/// A page asks each second for what it shows.
const OPEN_FOR: Duration = Duration::from_secs(3);
const VIEWS_KEPT_FOR: Duration = Duration::from_secs(120);

pub struct Monitor {
    pub deployment: Deployment,
    pub counters: Source<Counters>,
    pub dead_letters: Source<Shelved>,
    pub parked: Source<Shelved>,
    pub plans: Source<Assignments>,
    pub logs: Source<()>,
    /// What `logs` has read. It can be shown while a slow read goes on.
    pub recent: Mutex<Recent>,
    /// Oldest first.
    pub samples: Mutex<VecDeque<Sample>>,
    uncounted: tokio::sync::Mutex<Uncounted>,
    log_reader: tokio::sync::Mutex<RecentReader>,
    /// By the request's path and query.
    views: Mutex<HashMap<String, View>>,
}

struct View {
    asked_at: Instant,
    source: Arc<Source<Value>>,
}

pub struct Counters {
    pub status: Status,
    pub connections: Connections,
    pub of_unknown_tenants: usize,
}

impl Monitor {
    pub fn new(deployment: Deployment) -> Self {
        Self {
            deployment: metered(deployment),
            counters: Source::default(),
            dead_letters: Source::default(),
            parked: Source::default(),
            plans: Source::default(),
            logs: Source::default(),
            recent: Mutex::default(),
            samples: Mutex::default(),
            uncounted: Uncounted::default().into(),
            log_reader: RecentReader::new(HISTORY).into(),
            views: Mutex::default(),
        }
    }

    /// The counters, the pools, the overrides and the connectors.
    pub async fn read_counters(self: &Arc<Self>) -> Reading<Counters> {
        let monitor = self.clone();
        let read = async move {
            let deployment = &monitor.deployment;
            let uncounted = &mut *monitor.uncounted.lock().await;
            let (status, connections) = futures::try_join!(
                deployment.in_flight(Some(uncounted)),
                deployment.connections()
            )?;
            let samples = &mut *lock(&monitor.samples);
            samples.retain(|sample| status.read_at.since(sample.at) <= HISTORY);
            samples.push_back(Sample::of(&status));
            Ok(Counters { status, connections, of_unknown_tenants: uncounted.unknown })
        };
        self.counters.get(self.pace(FOR_THE_COUNTERS), read).await
    }

    pub async fn read_shelf(self: &Arc<Self>, shelf: Shelf) -> Reading<Shelved> {
        let (source, share) = match shelf {
            Shelf::DeadLetters => (&self.dead_letters, FOR_DEAD_LETTERS),
            Shelf::Parked => (&self.parked, FOR_PARKED_EVENTS),
        };
        let monitor = self.clone();
        source
            .get(self.pace(share), async move { Ok(monitor.deployment.read_shelf(shelf).await?) })
            .await
    }

    pub async fn read_plans(self: &Arc<Self>) -> Reading<Assignments> {
        let monitor = self.clone();
        self.plans
            .get(self.pace(FOR_PLANS), async move { Ok(monitor.deployment.assignments().await?) })
            .await
    }

    pub async fn read_logs(self: &Arc<Self>) -> Reading<()> {
        let monitor = self.clone();
        let read = async move {
            let newer = monitor.log_reader.lock().await.read(&monitor.deployment).await?;
            lock(&monitor.recent).add(newer);
            Ok(())
        };
        self.logs.get(self.pace(f64::INFINITY), read).await
    }

    /// For a view that makes reads of its own. Gives its `value`, and the `freshness` of that.
    pub async fn view<T, Read>(
        self: Arc<Self>,
        request: &http::Uri,
        read: impl FnOnce(Arc<Self>) -> Read,
    ) -> Json<Value>
    where
        T: Serialize,
        Read: Future<Output = anyhow::Result<T>> + Send + 'static,
    {
        let (source, open) = {
            let (views, now) = (&mut *lock(&self.views), Instant::now());
            views.retain(|_, view| now - view.asked_at < VIEWS_KEPT_FOR);
            let source = views.remove(&request.to_string()).map(|it| it.source).unwrap_or_default();
            views.insert(request.to_string(), View { asked_at: now, source: source.clone() });
            (source, views.values().filter(|view| now - view.asked_at < OPEN_FOR).count())
        };
        let read = read(self.clone());
        let read = async { Ok(serde_json::to_value(read.await?)?) };
        let Reading { value, freshness } =
            source.get(self.pace(FOR_VIEWS / open as f64), read).await;
        Json(json!({ "value": value.as_deref(), "freshness": freshness }))
    }

    /// For a view that is made from the counters. It waits for them, however slow they are.
    pub async fn counters_for_a_view(self: &Arc<Self>) -> anyhow::Result<Arc<Counters>> {
        until_read(|| self.read_counters()).await
    }

    /// So that a page sees at once what it has changed.
    pub fn note_a_change(&self) {
        self.counters.outdate();
        lock(&self.views).values().for_each(|view| view.source.outdate());
    }

    fn pace(&self, units_a_second: f64) -> Pace {
        let shortest_pause =
            Duration::from_millis(if self.deployment.is_local() { 700 } else { 5000 });
        Pace { shortest_pause, units_a_second }
    }
}
