//! Stand-ins for Slack's and Linear's APIs.

use std::collections::VecDeque;
use std::sync::Mutex;

use crate::samples::{Draft, Sample};
use serde_json::{Value, json};
use tidegate::Bot;
use tidegate_cli::ops::Webhook;

use crate::app::{App, Reply, Seen};
use crate::fixtures::draft;
use crate::rig::{Rig, Settings};

/// A success, whichever API and mutation it is taken for.
pub fn success() -> Reply {
    let done = json!({ "success": true });
    Reply::json(
        json!({ "ok": true, "data": { "agentActivityCreate": done, "commentCreate": done } }),
    )
}

/// Says that the token is T1's, and gives these replies to the other calls, in turn.
pub async fn api_replying(replies: impl IntoIterator<Item = Reply>) -> App {
    let replies = Mutex::new(VecDeque::from_iter(replies));
    App::start(move |seen| {
        if asks_whose_token_it_is(seen) {
            return Reply::json(
                json!({ "data": { "viewer": { "organization": { "id": "T1" } } } }),
            );
        }
        replies.lock().unwrap().pop_front().unwrap_or_else(success)
    })
    .await
}

/// A stack whose replies go to `api`.
pub async fn replying_to(api: &App, bot: Option<Bot>, settings: Settings<'_>) -> Rig {
    let (slack, linear) = (format!("{}/api/", api.url), format!("{}/graphql", api.url));
    let apis = [
        ("SLACK_API_URL", &*slack),
        ("LINEAR_API_URL", &linear),
        ("SLACK_BOT_TOKEN", "xoxb-1"),
        ("LINEAR_ACCESS_TOKEN", "oauth-1"),
    ];
    Rig::build(bot, &[&apis, settings].concat(), |builder| builder).await
}

pub fn command_answered_at(response_url: &str) -> Webhook {
    Draft { response_url: Some(response_url.into()), ..draft("T1") }.build(Sample::SlackCommand)
}

/// The input of each mutation that Linear has had.
pub fn inputs(api: &App) -> Vec<Value> {
    calls(api).iter().map(|(_, posted)| posted["variables"]["input"].clone()).collect()
}

pub fn activities(api: &App) -> Vec<String> {
    inputs(api).iter().map(|input| input["content"]["type"].as_str().unwrap().to_owned()).collect()
}

/// A body that is JSON or a form.
pub fn posted(body: &[u8]) -> Value {
    serde_json::from_slice(body).unwrap_or_else(|_| Value::from_iter(form_urlencoded::parse(body)))
}

pub fn asks_whose_token_it_is(seen: &Seen) -> bool {
    posted(&seen.body)["query"].as_str().is_some_and(|query| query.contains("viewer"))
}

/// Each call's last segment, such as Slack's method, and what was posted. The question of whose
/// token it is comes once for each instance, and is left out.
pub fn calls(api: &App) -> Vec<(String, Value)> {
    let read = |seen: Seen| (seen.path.rsplit('/').next().unwrap().to_owned(), posted(&seen.body));
    api.seen.all().into_iter().filter(|seen| !asks_whose_token_it_is(seen)).map(read).collect()
}

pub fn methods(api: &App) -> Vec<String> {
    calls(api).into_iter().map(|(method, _)| method).collect()
}
