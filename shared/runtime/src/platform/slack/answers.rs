//! What Slack is told in an HTTP answer.

use bytes::Bytes;
use http::Response;
use serde_json::{Value, json};

use crate::handler::{Answer, Text};
use crate::model::Shape;
use crate::platform::NotRun;
use crate::platform::answers::by_status;

/// Slack does not retry a command, and shows its user only the text of a 200.
pub fn refuse(why: NotRun, shape: Shape) -> Response<Bytes> {
    if shape != Shape::Command {
        return by_status(why, shape);
    }
    let text = match why {
        NotRun::Busy => {
            "This app is at capacity, so your command was not run. Please try again shortly."
        }
        NotRun::Blocked => {
            "This app has been blocked for your workspace, so your command was not run."
        }
        NotRun::Unconfirmed => {
            "Your command could not be confirmed, and may still run. \
             Please wait a little before you try again."
        }
    };
    Answer::json(json!({ "response_type": "ephemeral", "text": text })).0
}

impl Answer {
    /// A command's reply, which only the person who gave it sees.
    pub fn text(text: impl Into<Text>) -> Self {
        Self::json(message(&text.into()))
    }
}

pub fn message(text: &Text) -> Value {
    if text.is_markup {
        return json!({ "text": text.text });
    }
    json!({ "text": html_escape::encode_text(&text.text), "mrkdwn": false })
}
