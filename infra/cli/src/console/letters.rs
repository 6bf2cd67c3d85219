//! The dead letters, as their shelf was last read.

use axum::Json;
use axum::extract::{Query, State};
use http::StatusCode;
use serde::Deserialize;
use serde_json::{Value, json};
use tidegate_runtime::store::Shelf;

use super::api::{Answer, Id, Paging, Problem, Shared};
use super::source::{Reading, until_read};
use crate::ops::dead_letters::{LetterSummary, Search, readable};

#[derive(Deserialize)]
pub struct Wanted {
    #[serde(default)]
    search: String,
}

pub async fn list(
    State(console): Shared,
    Query(wanted): Query<Wanted>,
    Query(paging): Query<Paging>,
) -> Json<Value> {
    let (monitor, search) = (console.monitor().await, Search::new(&wanted.search));
    let Reading { value, freshness } = monitor.read_shelf(Shelf::DeadLetters).await;
    let now = monitor.deployment.backend.now();
    let value = value.map(|shelf| {
        json!({
            "page": paging.of(search.pick(&shelf.entries)).map(|it| LetterSummary::of(it, now)),
            "listed": shelf.entries.len(),
            "is_whole": shelf.is_whole,
            "on_their_way": shelf.on_their_way,
            "fault": search.fault(),
        })
    });
    Json(json!({ "value": value, "freshness": freshness }))
}

/// The id, the tenant and the person of each that matches, on whatever page.
pub async fn matching(State(console): Shared, Query(wanted): Query<Wanted>) -> Answer<Value> {
    let monitor = console.monitor().await;
    let shelf = until_read(|| monitor.read_shelf(Shelf::DeadLetters)).await?;
    let letters = Search::new(&wanted.search).pick(&shelf.entries).into_iter();
    let names = letters.map(|letter| {
        let event = letter.envelope().map(|it| &it.event);
        json!([letter.id, event.map(|it| &it.tenant), event.map(|it| &it.person)])
    });
    Ok(Json(names.collect()))
}

/// It first shelves what is on the dead-letter queue, as `tidegate dlq list` does.
pub async fn read_again(State(console): Shared) -> Answer<()> {
    let monitor = console.monitor().await;
    let collected = monitor.deployment.collect_dead_letters(|| false).await;
    monitor.dead_letters.outdate();
    Ok(Json(collected.map(drop)?))
}

/// The only route that gives users' text.
pub async fn body(State(console): Shared, Json(Id { id }): Json<Id>) -> Answer<String> {
    let monitor = console.monitor().await;
    let shelf = monitor.dead_letters.latest().value.unwrap_or_default();
    for letter in shelf.entries.iter().filter(|it| it.id == id) {
        if let Some(body) = monitor.deployment.body_of(letter).await? {
            return Ok(Json(readable(&body)));
        }
    }
    Err(Problem(
        StatusCode::NOT_FOUND,
        "the letter is gone: it has been replayed or dropped".into(),
    ))
}
