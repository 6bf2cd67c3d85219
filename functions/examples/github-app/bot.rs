//! A GitHub App that labels new issues, notes each push to a pull request, and answers mentions.
//! To deploy it, copy this file over `functions/src/lib.rs`. With `STRATEGY=queue`, only the newest of
//! the pushes that wait is looked at.

use tidegate::github::About;
use tidegate::serde_json::json;
use tidegate::{Bot, Event, Failure, Kind};

pub fn bot() -> Bot {
    Bot::new(handle)
}

async fn handle(event: Event) -> Result<(), Failure> {
    let Some(github) = event.github() else { return Ok(()) };
    match (github.about, github.action.as_str(), event.kind()) {
        (_, _, Kind::Mention(message)) => event.reply(format!("You said: {}", message.text)).await,
        (About::Issue(issue), "opened", _) if issue.labels.is_empty() => {
            let path = format!("/repos/{}/issues/{}/labels", github.repository, issue.number);
            event.call_github("POST", &path, json!({ "labels": ["triage"] })).await.map(drop)
        }
        (About::PullRequest(pull), "opened" | "synchronize", _) if !pull.is_draft => {
            event.reply(format!("I have looked at {}.", pull.head_sha)).await
        }
        (About::Review(review), "submitted", _) if review.state == "approved" => {
            event.reply(format!("Thank you, {}.", github.sender)).await
        }
        _ => Ok(()),
    }
}
