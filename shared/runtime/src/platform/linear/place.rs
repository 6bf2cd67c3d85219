//! Where a Linear event happened, and so where a reply to it goes.

use super::notices;
use crate::model::Payload;
use crate::platform::Place;

/// What a comment can be on, the narrowest first: its webhook type, and its field in a comment.
const SUBJECTS: [(&str, &str); 7] = [
    ("Issue", "issueId"),
    ("ProjectUpdate", "projectUpdateId"),
    ("InitiativeUpdate", "initiativeUpdateId"),
    ("Post", "postId"),
    ("DocumentContent", "documentContentId"),
    ("Project", "projectId"),
    ("Initiative", "initiativeId"),
];

pub fn of<'a>(kind: &str, payload: &'a Payload) -> Place<'a> {
    match payload.text("agentSession.id") {
        Some(session) => Place {
            channel: payload.first(&["agentSession.issueId", "agentSession.issue.id"]),
            thread: Some(session),
        },
        None => Place {
            channel: subject(kind, payload).map(|(_, id)| id),
            thread: comment_thread(kind, payload),
        },
    }
}

/// The field and id of what a reply is on. Linear wants exactly one, even if it names its parent.
pub fn subject<'a>(kind: &str, payload: &'a Payload) -> Option<(&'static str, &'a str)> {
    let own = SUBJECTS.into_iter().find(|(it, _)| *it == kind).map(|(_, field)| (field, "data.id"));
    if let Some((field, path)) = own.or((kind == "IssueSLA").then_some(("issueId", "issueData.id")))
    {
        return Some((field, payload.text(path)?));
    }
    // A comment's own subject comes first, since a reply must share it.
    ["data.comment", "notification.comment", "data", "notification"].into_iter().find_map(|place| {
        SUBJECTS
            .into_iter()
            .find_map(|(_, field)| Some((field, payload.text(&format!("{place}.{field}"))?)))
    })
}

pub fn comment_thread<'a>(kind: &str, payload: &'a Payload) -> Option<&'a str> {
    payload.first(&match kind {
        "Comment" | notices::EVENT_TYPE => ["data.parentId", "data.id"],
        // In other types `parentId` is no comment: an issue's parent is another issue.
        _ => ["notification.parentCommentId", "notification.commentId"],
    })
}
