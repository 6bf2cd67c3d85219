//! Slack's form requests: slash commands and interactions.

use serde_json::json;

use super::events::parse_ts;
use super::{authors, installation, thread};
use crate::model::{Invalid, Payload, Shape, Summary, name};

/// The forms whose answer must be in the response, or that can do nothing but open a modal.
pub const ANSWERED_AT_ONCE: [&str; 6] = [
    "block_suggestion",
    "dialog_suggestion",
    "interactive_message_options",
    "view_submission",
    "dialog_submission",
    "shortcut",
];
pub const OTHERS: [&str; 6] = [
    "command",
    "block_actions",
    "message_action",
    "view_closed",
    "interactive_message",
    "dialog_cancellation",
];

/// Where an interaction names the control, shortcut or view that it came from.
pub const INTERACTION_ID: [&str; 4] =
    ["actions.0.action_id", "action_id", "callback_id", "view.callback_id"];

pub(super) fn command(payload: &Payload, body: &[u8]) -> Result<Summary, Invalid> {
    // A body that is nothing else is taken for a command.
    let why = "the body is neither a JSON object nor a form with a `command` or a `payload`";
    let command = payload.text("command").ok_or_else(|| Invalid::Malformed(why.into()))?;
    let command = command.trim_start_matches('/');
    let tenant = installation(
        payload.text("team_id"),
        payload.text("enterprise_id"),
        payload.flag("is_enterprise_install"),
    );
    let summary = Summary::new(tenant, Shape::Command, "command", Some(command));
    Ok(named(summary, payload, &["trigger_id"], body, &place(payload)))
}

pub(super) fn interaction(payload: &Payload, body: &[u8]) -> Result<Summary, Invalid> {
    let kind = match payload.required("type")? {
        // A legacy option lookup has the same type as a legacy click.
        "interactive_message" if payload.at("actions").is_null() => "interactive_message_options",
        kind => kind,
    };
    // For a modal opened in a Slack Connect channel, `team` can name the other organisation.
    let tenant = installation(
        payload.first(&["view.app_installed_team_id", "team.id", "user.team_id"]),
        payload.first(&["enterprise.id", "team.enterprise_id"]),
        payload.flag("is_enterprise_install"),
    );
    let detail = payload.first(&INTERACTION_ID);
    let identity: &[_] = match kind {
        "view_closed" => &["type", "view.id", "view.hash"],
        "dialog_submission" | "dialog_cancellation" => &["type", "user.id", "action_ts"],
        _ => &["trigger_id"],
    };
    let mut summary = Summary::new(tenant, Shape::Interaction, kind, detail);
    summary.control = control(payload);
    summary.happened_at = payload.first(&["actions.0.action_ts", "action_ts"]).and_then(parse_ts);
    let message = payload.first(&["container.message_ts", "message.ts", "message_ts"]);
    summary.is_on_unthreaded = message.is_some() && place(payload).get(1).copied() == message;
    Ok(named(summary, payload, identity, body, &conversation(payload)))
}

/// An action id can be repeated in each block of a message, and in each message of a thread.
fn control(payload: &Payload) -> Option<String> {
    let action = payload.first(&["actions.0.action_id", "actions.0.name"])?;
    let holder = payload.first(&["view.id", "container.message_ts", "message.ts", "message_ts"])?;
    let [block, value] = ["actions.0.block_id", "actions.0.value"].map(|it| payload.text(it));
    Some(name::digest(json!([holder, block, action, value]).to_string()))
}

fn conversation(payload: &Payload) -> Vec<&str> {
    payload
        .first(&["view.root_view_id", "view.id"])
        .map_or_else(|| place(payload), |view| vec![view])
}

pub(super) fn place(payload: &Payload) -> Vec<&str> {
    let root = payload.first(&[
        "container.thread_ts",
        "message.thread_ts",
        "container.message_ts",
        "message.ts",
        "message_ts",
    ]);
    thread(payload.first(&["container.channel_id", "channel.id", "channel_id"]), root)
}

fn named(
    summary: Summary,
    payload: &Payload,
    identity: &[&str],
    body: &[u8],
    conversation: &[&str],
) -> Summary {
    let app = payload.text("api_app_id").unwrap_or_default();
    let summary = Summary { person: authors::person(payload).map(name::part), ..summary };
    match payload.all(identity) {
        Some(values) => summary.named(app, &values, conversation),
        None => summary.named(app, &[&name::digest(body)], conversation),
    }
}
