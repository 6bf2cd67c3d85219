//! The console's passes over the dead letters. Each begins at a person's request and goes on to
//! its end, whatever becomes of the page. Until the next, the page is shown a copy.

use std::collections::HashSet;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use axum::Json;
use axum::extract::State;
use http::StatusCode;
use serde::{Deserialize, Serialize};
use tidegate_runtime::model::Timestamp;
use tidegate_runtime::ports::causes;
use tokio::task::JoinHandle;
use tokio_util::sync::CancellationToken;

use super::api::{Answer, Problem, Shared};
use crate::commands::dlq::{NOT_SEEN, advice};
use crate::ops::Deployment;
use crate::ops::dead_letters::{Action, LetterSummary, Observer, PassReport, Progress, Selection};

const LETTERS_KEPT: usize = 10_000;
/// How long a replay waits for a slot before it leaves the rest.
const WAIT_FOR_ROOM: Duration = Duration::from_secs(60);

pub struct Letters {
    deployment: Arc<Deployment>,
    closing: CancellationToken,
    /// Held by a pass, since the page shows only one.
    turn: Arc<tokio::sync::Mutex<()>>,
    pass: Mutex<Option<Arc<Pass>>>,
    listing: Mutex<Listing>,
}

#[derive(Clone, Default, Serialize)]
pub struct Listing {
    letters: Vec<LetterSummary>,
    read_at: Option<Timestamp>,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Task {
    List,
    Body,
    Replay,
    Drop,
}

#[derive(Deserialize)]
pub struct Order {
    task: Task,
    /// Exactly the letters that the person has confirmed. Any that have come since are left alone.
    #[serde(default)]
    ids: HashSet<String>,
}

#[derive(Deserialize)]
pub struct OneLetter {
    id: String,
}

struct Pass {
    stop: CancellationToken,
    shown: Mutex<Shown>,
    letters: Mutex<Vec<LetterSummary>>,
    removed: Mutex<HashSet<String>>,
    body: Mutex<Option<String>>,
}

#[derive(Clone, Serialize)]
pub struct Shown {
    task: Task,
    /// Letters that are read, for a list; otherwise those that are removed.
    done: u64,
    of: u64,
    is_over: bool,
    problems: Vec<String>,
}

pub async fn list(State(console): Shared) -> Json<Listing> {
    Json(lock(&console.letters.listing).clone())
}

pub async fn progress(State(console): Shared) -> Json<Option<Shown>> {
    Json(lock(&console.letters.pass).as_ref().map(|pass| lock(&pass.shown).clone()))
}

pub async fn start(State(console): Shared, Json(order): Json<Order>) -> Answer<()> {
    console.letters.begin(order).map(|_| Json(()))
}

pub async fn stop(State(console): Shared) -> Json<()> {
    lock(&console.letters.pass).iter().for_each(|pass| pass.stop.cancel());
    Json(())
}

/// The only route that gives users' text.
pub async fn body(
    State(console): Shared,
    Json(OneLetter { id }): Json<OneLetter>,
) -> Answer<String> {
    let pass = console.letters.begin(Order { task: Task::Body, ids: [id].into() })?;
    let pass = pass.await.map_err(Problem::invalid)?;
    let body = lock(&pass.body).take();
    body.map(Json)
        .ok_or_else(|| Problem(StatusCode::NOT_FOUND, lock(&pass.shown).problems.join(" ")))
}

impl Letters {
    pub fn new(deployment: Arc<Deployment>, closing: CancellationToken) -> Self {
        Self {
            deployment,
            closing,
            turn: Arc::default(),
            pass: Mutex::default(),
            listing: Mutex::default(),
        }
    }

    pub async fn wait_for_the_pass(&self) {
        drop(self.turn.lock().await);
    }

    fn begin(
        self: &Arc<Self>,
        Order { task, ids }: Order,
    ) -> Result<JoinHandle<Arc<Pass>>, Problem> {
        let busy = Problem(
            StatusCode::CONFLICT,
            "the dead letters are in use: wait for that to end".into(),
        );
        let turn = self.turn.clone().try_lock_owned().or(Err(busy))?;
        let shown =
            Shown { task, done: 0, of: ids.len() as u64, is_over: false, problems: Vec::new() };
        let pass = Arc::new(Pass {
            stop: self.closing.child_token(),
            shown: shown.into(),
            letters: Mutex::default(),
            removed: Mutex::default(),
            body: Mutex::default(),
        });
        if task != Task::Body {
            *lock(&self.pass) = Some(pass.clone());
        }
        let selection =
            Selection { letters: (task != Task::List).then_some(ids), ..Selection::default() };
        let action = match task {
            Task::List => Action::List,
            Task::Body => Action::ListWithBodies,
            Task::Replay => Action::Replay { wait: WAIT_FOR_ROOM },
            Task::Drop => Action::Drop,
        };
        let letters = self.clone();
        Ok(tokio::spawn(async move {
            let report = letters.deployment.visit_dead_letters(&selection, action, &*pass).await;
            letters.end(&pass, report);
            drop(turn);
            pass
        }))
    }

    fn end(&self, pass: &Pass, mut report: PassReport) {
        let (found, mut shown) = (std::mem::take(&mut *lock(&pass.letters)), lock(&pass.shown));
        let mut listing = lock(&self.listing);
        match shown.task {
            Task::List => {
                if found.len() >= LETTERS_KEPT {
                    (report.cut_short, report.not_seen) = (None, 0);
                    shown.problems.push(format!("Only the first {LETTERS_KEPT} are listed."));
                }
                *listing = Listing { letters: found, read_at: Some(self.deployment.backend.now()) };
            }
            Task::Replay | Task::Drop => {
                let removed = lock(&pass.removed);
                listing.letters.retain(|it| !removed.contains(&it.id));
            }
            Task::Body => {}
        }
        shown.problems.extend(problems(report));
        shown.is_over = true;
    }
}

fn problems(report: PassReport) -> Vec<String> {
    let PassReport { left, not_seen, unmatched_ids, cut_short, .. } = report;
    let left =
        left.iter().map(|(why, count)| format!("{count} left, because {why}: {}.", advice(why)));
    let others = [
        (not_seen > 0 && cut_short.is_none())
            .then(|| format!("{not_seen} were not seen, because {NOT_SEEN}.")),
        (!unmatched_ids.is_empty()).then(|| format!("{} could not be found.", unmatched_ids.len())),
        cut_short.map(|why| format!("It ended early: {}.", causes(&why))),
    ];
    left.chain(others.into_iter().flatten()).collect()
}

impl Observer for Pass {
    fn letter(&self, summary: &LetterSummary, body: Option<String>) {
        let task = lock(&self.shown).task;
        match task {
            Task::List => lock(&self.letters).push(summary.clone()),
            Task::Body => *lock(&self.body) = body,
            Task::Replay | Task::Drop => {}
        }
    }

    fn removed(&self, id: &str) {
        lock(&self.removed).insert(id.into());
        lock(&self.shown).done += 1;
    }

    fn progress(&self, progress: Progress) {
        let shown = &mut *lock(&self.shown);
        if shown.task == Task::List {
            shown.done = progress.read;
        }
    }

    fn should_stop(&self) -> bool {
        let is_a_list = lock(&self.shown).task == Task::List;
        self.stop.is_cancelled() || (is_a_list && lock(&self.letters).len() >= LETTERS_KEPT)
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
