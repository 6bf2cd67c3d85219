//! The parts of an event's id that a URL on GitHub gives too, so that an operator can find it by one.

use url::Url;

use super::subject::Subject;
use crate::model::{Payload, name};

/// The repository, the subject, and the comment or review, as far as the event has those.
pub fn parts(payload: &Payload) -> Vec<String> {
    let Some((repository, subject)) =
        payload.text("repository.full_name").zip(Subject::of(payload))
    else {
        return Vec::new();
    };
    let review = payload.id("review.id").map(|id| format!("review-{id}"));
    [repository_part(repository), subject.id()]
        .into_iter()
        .chain(comment_part(payload).or(review))
        .collect()
}

pub fn comment_part(payload: &Payload) -> Option<String> {
    Some(format!("comment-{}", payload.id("comment.id")?))
}

/// Ids are logged, and outlast an erasure, so they hold no names.
fn repository_part(full_name: &str) -> String {
    name::digest(full_name.to_lowercase())[..12].into()
}

/// On any host, since Enterprise Server has its own.
pub fn part_of_event_id(link: &Url) -> Option<String> {
    let is_a_number = |text: &str| text.parse::<u64>().is_ok();
    let (repository, subject) = match Vec::from_iter(link.path_segments()?)[..] {
        [owner, name, "issues" | "pull" | "discussions", number, ..] if is_a_number(number) => {
            ([owner, name], number)
        }
        [owner, name, "commit", sha, ..] => ([owner, name], sha),
        _ => return None,
    };
    let anchor = link.fragment().unwrap_or_default();
    let id_after = |starts: &[&str]| {
        starts.iter().find_map(|it| anchor.strip_prefix(it).filter(|id| is_a_number(id)))
    };
    let comment =
        id_after(&["issuecomment-", "discussion_r", "r", "discussioncomment-", "commitcomment-"]);
    let review = id_after(&["pullrequestreview-"]).map(|id| format!("/review-{id}"));
    let within = comment.map(|id| format!("/comment-{id}")).or(review).unwrap_or_default();
    Some(format!("{}/{subject}{within}", repository_part(&repository.join("/"))))
}
