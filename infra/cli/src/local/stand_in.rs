//! Slack's and Linear's part, for trying a Rust bot on samples: takes its replies and shows them.

use std::sync::Arc;

use axum::extract::Path;
use axum::routing::post;
use axum::{Json, Router};
use bytes::Bytes;
use serde_json::{Value, json};
use tidegate::Adapter;
use tidegate::internal::{Variables, api_url_variable, token_variable};

const PATH: &str = "/_tidegate/stand-in";

/// Is given the name of each call, and what was posted.
pub type Audience = Arc<dyn Fn(&str, &Value) + Send + Sync>;

/// What sends replies to the stand-in at `gate_url`, for each platform that `given` leaves alone.
pub fn variables(given: &Variables, gate_url: &str) -> Variables {
    let mut variables = Variables::default();
    for adapter in [Adapter::Slack, Adapter::Linear] {
        let (token, api_url) = (token_variable(adapter), api_url_variable(adapter));
        if given.get(token).is_none() && given.get(api_url).is_none() {
            variables.set(token, "stand-in");
            variables.set(api_url, format!("{gate_url}{PATH}/{adapter}"));
        }
    }
    variables
}

/// None unless the stack that has these variables has the stand-in for Slack.
pub fn response_url(variables: &Variables) -> Option<String> {
    let api_url =
        variables.get(api_url_variable(Adapter::Slack)).filter(|url| url.contains(PATH))?;
    Some(format!("{api_url}/response_url"))
}

pub fn routes(audience: Audience) -> Router {
    let take = async move |Path(call): Path<String>, body: Bytes| {
        let posted = serde_json::from_slice(&body)
            .unwrap_or_else(|_| Value::from_iter(form_urlencoded::parse(&body)));
        // Of a GraphQL request, the variables hold what was said.
        audience(&call, posted.get("variables").unwrap_or(&posted));
        let done = json!({ "success": true });
        Json(json!({ "ok": true, "data": { "agentActivityCreate": done, "commentCreate": done } }))
    };
    Router::new().route(&format!("{PATH}/{{*call}}"), post(take))
}
