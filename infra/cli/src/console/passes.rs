//! Replays and drops of dead letters. Each begins at a person's request and goes on to its end,
//! whatever becomes of the page.

use std::collections::HashSet;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use axum::Json;
use axum::extract::State;
use http::StatusCode;
use serde::{Deserialize, Serialize};
use tidegate_runtime::model::Timestamp;
use tidegate_runtime::ports::causes;
use tokio_util::sync::CancellationToken;

use super::api::{Answer, Problem, Shared};
use super::lock;
use crate::commands::dlq::{NOT_SEEN, advice};
use crate::ops::dead_letters::{Action, LetterSummary, Observer, PassReport, Progress, Selection};

/// How long a replay waits for a slot before it leaves the rest.
const WAIT_FOR_ROOM: Duration = Duration::from_secs(60);

#[derive(Default)]
pub struct Passes {
    closing: CancellationToken,
    /// Held by a pass, since the page shows only one.
    turn: Arc<tokio::sync::Mutex<()>>,
    latest: Mutex<Option<Arc<Pass>>>,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Task {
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

struct Pass {
    stop: CancellationToken,
    shown: Mutex<Shown>,
}

#[derive(Clone, Serialize)]
pub struct Shown {
    task: Task,
    done: u64,
    of: u64,
    ended_at: Option<Timestamp>,
    problems: Vec<String>,
}

pub async fn progress(State(console): Shared) -> Json<Option<Shown>> {
    Json(lock(&console.passes.latest).as_ref().map(|pass| lock(&pass.shown).clone()))
}

pub async fn start(State(console): Shared, Json(Order { task, ids }): Json<Order>) -> Answer<()> {
    let (monitor, passes) = (console.monitor().await, &console.passes);
    let busy = "another replay or drop is under way: wait for that to end";
    let turn =
        passes.turn.clone().try_lock_owned().or(Err(Problem(StatusCode::CONFLICT, busy.into())))?;
    let shown = Shown { task, done: 0, of: ids.len() as u64, ended_at: None, problems: Vec::new() };
    let pass = Arc::new(Pass { stop: passes.closing.child_token(), shown: shown.into() });
    *lock(&passes.latest) = Some(pass.clone());
    let selection = Selection { letters: Some(ids), ..Selection::default() };
    let action = match task {
        Task::Replay => Action::Replay { wait: WAIT_FOR_ROOM },
        Task::Drop => Action::Drop,
    };
    tokio::spawn(async move {
        let report = monitor.deployment.visit_dead_letters(&selection, action, &*pass).await;
        monitor.dead_letters.outdate();
        monitor.note_a_change();
        let shown = &mut *lock(&pass.shown);
        (shown.problems, shown.ended_at) =
            (problems(report), Some(monitor.deployment.backend.now()));
        drop(turn);
    });
    Ok(Json(()))
}

pub async fn stop(State(console): Shared) -> Json<()> {
    lock(&console.passes.latest).iter().for_each(|pass| pass.stop.cancel());
    Json(())
}

pub async fn dismiss(State(console): Shared) -> Json<()> {
    console.passes.forget_if_ended();
    Json(())
}

impl Passes {
    pub fn forget_if_ended(&self) {
        lock(&self.latest).take_if(|pass| lock(&pass.shown).ended_at.is_some());
    }

    /// A replay that was dropped midway could leave the letter of an event that it had admitted.
    pub async fn close(&self) {
        self.closing.cancel();
        drop(self.turn.lock().await);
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
    fn letter(&self, _: &LetterSummary, _: Option<String>) {}

    fn removed(&self, _: &str) {
        lock(&self.shown).done += 1;
    }

    fn progress(&self, _: Progress) {}

    fn should_stop(&self) -> bool {
        self.stop.is_cancelled()
    }
}
