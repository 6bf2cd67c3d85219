//! The platforms' part, for trying a Rust bot on samples: takes its replies and shows them.

use std::sync::Arc;

use axum::Router;
use axum::extract::Path;
use axum::routing::any;
use bytes::Bytes;
use http::header::CONTENT_TYPE;
use serde_json::{Value, json};
use tidegate::Adapter;
use tidegate_runtime::platform::{profile, profiles};
use tidegate_runtime::ports::Variables;

const PATH: &str = "/_tidegate/stand-in";

/// Is given the name of each call, and what was posted.
pub type ReplyViewer = Arc<dyn Fn(&str, &Value) + Send + Sync>;

/// What sends replies to the stand-in at `gate_url`, for each platform that `given` leaves alone.
pub fn variables(given: &Variables, gate_url: &str) -> Variables {
    let mut variables = Variables::default();
    for (adapter, api) in profiles().filter_map(|it| Some((it.adapter, it.api.as_ref()?))) {
        if api.credentials.iter().chain([&api.url_variable]).all(|it| given.get(it).is_none()) {
            variables.set(api.token_variable(), "stand-in");
            variables.set(api.url_variable, format!("{gate_url}{PATH}/{adapter}"));
        }
    }
    variables
}

/// None unless the stack that has these variables has the stand-in for Slack.
pub fn response_url(variables: &Variables) -> Option<String> {
    let slack = profile(Adapter::Slack).api.as_ref()?;
    let api_url = variables.get(slack.url_variable).filter(|url| url.contains(PATH))?;
    Some(format!("{api_url}/response_url"))
}

pub fn routes(viewer: ReplyViewer) -> Router {
    let take = async move |Path(call): Path<String>, body: Bytes| {
        let posted = serde_json::from_slice(&body)
            .unwrap_or_else(|_| Value::from_iter(form_urlencoded::parse(&body)));
        // Of a GraphQL request, the variables hold what was said. One with none only asks something.
        let said = posted.get("variables").unwrap_or(&posted);
        if *said != json!({}) {
            viewer(&call, said);
        }
        let called = profiles().find(|it| call.starts_with(&it.adapter.to_string()));
        (
            [(CONTENT_TYPE, "application/json")],
            called.and_then(|it| it.api.as_ref()).map_or("{}", |it| it.success),
        )
    };
    Router::new().route(&format!("{PATH}/{{*call}}"), any(take))
}
