//! Bodies in GitHub's shapes, with made-up ids.

use serde_json::{Value, json};

use super::{bot, requests};
use crate::model::{Adapter, Timestamp};
use crate::platform::{Draft, Sample, Webhook};
use crate::ports::Variables;

/// For a gate that has not been told the app's own.
const SLUG: &str = "my-app";

pub const ALL: &[Sample] = &[
    Sample { name: "github-mention", build: mention },
    Sample { name: "github-comment", build: |it, _| comment(it, &it.text) },
    Sample {
        name: "github-issue",
        build: |it, _| {
            in_a_repository(it, "issues", json!({ "action": "opened", "issue": issue(it) }))
        },
    },
    Sample { name: "github-pull-request", build: |it, _| pull_request(it, "opened") },
    Sample { name: "github-synchronize", build: |it, _| pull_request(it, "synchronize") },
    Sample { name: "github-uninstall", build: |it, _| uninstall(it) },
];

fn mention(draft: &Draft, settings: &Variables) -> Webhook {
    let names = bot::names_in(settings.get(bot::SLUG).unwrap_or_default());
    comment(draft, &format!("@{} {}", names.first().map_or(SLUG, String::as_str), draft.text))
}

fn comment(draft: &Draft, text: &str) -> Webhook {
    let comment = json!({ "id": draft.micros, "body": text, "user": user(draft), "created_at": time(draft), "updated_at": time(draft) });
    in_a_repository(
        draft,
        "issue_comment",
        json!({ "action": "created", "issue": issue(draft), "comment": comment }),
    )
}

fn pull_request(draft: &Draft, action: &str) -> Webhook {
    let mut pull_request = issue(draft);
    pull_request["head"] = json!({ "ref": "a-change", "sha": format!("{:040x}", draft.micros) });
    pull_request["base"] = json!({ "ref": "main" });
    let body = json!({ "action": action, "number": draft.thread(), "pull_request": pull_request });
    in_a_repository(draft, "pull_request", body)
}

fn issue(draft: &Draft) -> Value {
    json!({
        "id": draft.micros,
        "number": draft.thread(),
        "title": draft.text,
        "body": draft.text,
        "state": "open",
        "labels": [],
        "user": user(draft),
        "updated_at": time(draft),
    })
}

fn in_a_repository(draft: &Draft, kind: &str, mut body: Value) -> Webhook {
    body["repository"] =
        json!({ "id": 1, "name": "sample", "full_name": "example/sample", "owner": owner() });
    body["installation"] = json!({ "id": id(&draft.tenant) });
    sent(draft, kind, body)
}

fn uninstall(draft: &Draft) -> Webhook {
    let installation =
        json!({ "id": id(&draft.tenant), "account": owner(), "updated_at": time(draft) });
    sent(draft, "installation", json!({ "action": "deleted", "installation": installation }))
}

fn sent(draft: &Draft, kind: &str, mut body: Value) -> Webhook {
    body["sender"] = user(draft);
    Webhook::new(Adapter::GitHub, body.to_string()).with_header(requests::EVENT, kind)
}

fn user(draft: &Draft) -> Value {
    let number = draft.person.as_deref().unwrap_or("3");
    json!({ "id": id(number), "login": format!("user-{number}"), "type": "User" })
}

fn owner() -> Value {
    json!({ "id": 2, "login": "example" })
}

/// GitHub's are numbers, but a draft's need not be.
fn id(text: &str) -> Value {
    text.parse::<u64>().map_or(text.into(), Value::from)
}

fn time(draft: &Draft) -> String {
    Timestamp(draft.micros / 1000).to_string()
}
