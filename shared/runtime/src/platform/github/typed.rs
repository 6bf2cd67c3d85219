//! GitHub's commonest events, with the fields that most bots need. They have no `Debug`, since they
//! hold users' text.

use serde_json::Value;

use super::bot::is_by_a_bot;
use crate::handler::Event;
use crate::model::Adapter;

/// What happened on GitHub. For anything that these leave out, see [`Event::json`].
#[derive(Clone)]
#[non_exhaustive]
pub struct GitHubEvent {
    /// GitHub's type for it, such as `issues` or `check_run`.
    pub name: String,
    /// Such as `opened` or `synchronize`. It is empty for a type that has none, as `push` has.
    pub action: String,
    /// As `owner/name`. It is empty if the event is about no repository.
    pub repository: String,
    /// The login of whoever caused it.
    pub sender: String,
    /// Whether that is an app, and not a person.
    pub is_from_a_bot: bool,
    /// What it happened to.
    pub about: About,
}

/// What a [`GitHubEvent`] happened to.
#[derive(Clone)]
#[non_exhaustive]
pub enum About {
    /// For `issues`.
    Issue(Issue),
    /// For `pull_request`.
    PullRequest(PullRequest),
    /// For `pull_request_review`.
    Review(Review),
    /// For a comment on an issue, a pull request, a line of its diff, a discussion or a commit.
    Comment(Comment),
    /// For any other type.
    Other,
}

/// An issue, as it is after the event.
#[derive(Clone)]
#[non_exhaustive]
pub struct Issue {
    /// Within its repository.
    pub number: u64,
    /// Its title.
    pub title: String,
    /// Its description, in Markdown.
    pub body: String,
    /// The names of its labels.
    pub labels: Vec<String>,
}

/// A pull request, as it is after the event.
#[derive(Clone)]
#[non_exhaustive]
pub struct PullRequest {
    /// Within its repository.
    pub number: u64,
    /// Its title.
    pub title: String,
    /// Its description, in Markdown.
    pub body: String,
    /// The names of its labels.
    pub labels: Vec<String>,
    /// The branch that has the changes, which may be a fork's.
    pub head_ref: String,
    /// That branch's latest commit.
    pub head_sha: String,
    /// The branch that they would be merged into.
    pub base_ref: String,
    /// Whether it is not yet ready for review.
    pub is_draft: bool,
}

/// A review of a pull request. Its comments on lines come as events of their own.
#[derive(Clone)]
#[non_exhaustive]
pub struct Review {
    /// GitHub's id for it.
    pub id: u64,
    /// The pull request's.
    pub number: u64,
    /// `approved`, `changes_requested`, `commented` or `dismissed`.
    pub state: String,
    /// Its summary, in Markdown.
    pub body: String,
}

/// A comment. A person's new one is also a [`Kind::Mention`](crate::handler::Kind::Mention) or a
/// [`Kind::Message`](crate::handler::Kind::Message).
#[derive(Clone)]
#[non_exhaustive]
pub struct Comment {
    /// GitHub's id for it.
    pub id: u64,
    /// That of the issue, pull request or discussion. A commit's comment has none.
    pub number: Option<u64>,
    /// Whether that is a pull request.
    pub is_on_a_pull_request: bool,
    /// In Markdown.
    pub body: String,
    /// The file that it is on, if it is on one.
    pub path: Option<String>,
    /// The line of that file.
    pub line: Option<u64>,
}

impl Event {
    /// The event in GitHub's own terms. None if it is another platform's, or is a notice.
    pub fn github(&self) -> Option<GitHubEvent> {
        if self.tenant().adapter() != Adapter::GitHub || self.summary.is_notice {
            return None;
        }
        let (json, name) = (self.json(), self.summary.kind.as_str());
        let about = match name {
            _ if json["comment"].is_object() => About::Comment(comment(json)),
            "issues" => About::Issue(issue(&json["issue"])),
            "pull_request" => About::PullRequest(pull_request(&json["pull_request"])),
            "pull_request_review" => About::Review(review(json)),
            _ => About::Other,
        };
        Some(GitHubEvent {
            name: name.into(),
            action: text(&json["action"]),
            repository: text(&json["repository"]["full_name"]),
            sender: text(&json["sender"]["login"]),
            is_from_a_bot: is_by_a_bot(self.payload()),
            about,
        })
    }
}

fn issue(json: &Value) -> Issue {
    Issue {
        number: number(&json["number"]),
        title: text(&json["title"]),
        body: text(&json["body"]),
        labels: json["labels"]
            .as_array()
            .into_iter()
            .flatten()
            .map(|it| text(&it["name"]))
            .collect(),
    }
}

fn pull_request(json: &Value) -> PullRequest {
    let Issue { number, title, body, labels } = issue(json);
    PullRequest {
        number,
        title,
        body,
        labels,
        head_ref: text(&json["head"]["ref"]),
        head_sha: text(&json["head"]["sha"]),
        base_ref: text(&json["base"]["ref"]),
        is_draft: json["draft"] == true,
    }
}

fn review(event: &Value) -> Review {
    Review {
        id: number(&event["review"]["id"]),
        number: number(&event["pull_request"]["number"]),
        state: text(&event["review"]["state"]).to_lowercase(),
        body: text(&event["review"]["body"]),
    }
}

fn comment(event: &Value) -> Comment {
    let json = &event["comment"];
    Comment {
        id: number(&json["id"]),
        number: ["issue", "pull_request", "discussion"]
            .iter()
            .find_map(|it| event[it]["number"].as_u64()),
        is_on_a_pull_request: event["pull_request"].is_object()
            || event["issue"]["pull_request"].is_object(),
        body: text(&json["body"]),
        path: json["path"].as_str().map(str::to_owned),
        line: json["line"].as_u64(),
    }
}

fn text(value: &Value) -> String {
    value.as_str().unwrap_or_default().into()
}

fn number(value: &Value) -> u64 {
    value.as_u64().unwrap_or_default()
}
