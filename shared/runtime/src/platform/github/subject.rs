//! What an event is about. It goes by the body's shape, since the header with the type is not signed.

use crate::model::{Payload, name};

pub enum Subject<'a> {
    /// An issue or a pull request. A pull request's plain comments come as an issue's.
    Issue(String),
    /// It shares its repository's numbers with those.
    Discussion(String),
    Commit(&'a str),
    WorkflowRun(String),
    Branch(&'a str),
}

impl<'a> Subject<'a> {
    pub fn of(payload: &'a Payload) -> Option<Self> {
        let check = ["check_run", "check_suite", "workflow_run"]
            .into_iter()
            .find(|it| payload.at(it).is_object());
        let number = payload.id("issue.number").or(payload.id("pull_request.number"));
        let commit = || {
            payload.text(&check.map_or("comment.commit_id".into(), |it| format!("{it}.head_sha")))
        };
        (number.or_else(|| pull_request_of(check?, payload)).map(Self::Issue))
            .or(payload.id("discussion.number").map(Self::Discussion))
            .or_else(|| commit().map(Self::Commit))
            .or(payload.id("workflow_job.run_id").map(Self::WorkflowRun))
            .or(payload.text("after").and(payload.text("ref")).map(Self::Branch))
    }

    /// Within its repository. Ids are logged, so a branch's name is left out.
    pub fn id(&self) -> String {
        match self {
            Self::Issue(number) | Self::Discussion(number) => number.clone(),
            Self::Commit(sha) => (*sha).into(),
            Self::WorkflowRun(id) => format!("run-{id}"),
            Self::Branch(name) => format!("branch-{}", name::digest(name)),
        }
    }
}

/// A check also lists the pull requests of forks, whose numbers mean nothing in this repository.
fn pull_request_of(check: &str, payload: &Payload) -> Option<String> {
    let listed = payload.at(check)["pull_requests"].as_array()?;
    let is_here = |base: &serde_json::Value| base.is_null() || base == payload.at("repository.id");
    Some(
        listed.iter().find(|it| is_here(&it["base"]["repo"]["id"]))?["number"]
            .as_u64()?
            .to_string(),
    )
}
