//! What a GitHub webhook is: its tenant, its identity, its conversation and its part in that.
//!
//! Whoever has captured a delivery can send it again under any headers. So its identity comes from
//! the body alone, and so does whatever it cancels.

use super::bot::{BotIdentity, is_by_a_bot};
use super::links;
use super::requests::{DELIVERY, EVENT};
use super::subject::Subject;
use crate::model::{
    Adapter, CLOCK_SKEW, Invalid, Payload, PlatformTime, Role, Shape, Summary, Tenant, Timestamp,
    name,
};
use crate::platform::verified::header;
use crate::platform::{Delivery, Verified};

/// How the tenant of a repository's or an organization's hook begins.
const OWNER: &str = "owner-";

pub fn classify(request: &Verified<'_>, bot: &BotIdentity) -> Result<Delivery, Invalid> {
    let Verified { headers, body, payload, signed_at, .. } = request;
    let kind = header(headers, EVENT).ok_or(Invalid::MissingHeader("X-GitHub-Event"))?;
    let (action, arrival) = (payload.text("action"), PlatformTime::from(*signed_at));
    let mut event = named(Summary::new(tenant(payload), Shape::Event, kind, action), payload, body);
    event.source_id = header(headers, DELIVERY).map(name::part);
    event.person = payload.id("sender.id").map(|id| name::part(&id));
    let happened = own_time(payload).unwrap_or(arrival);
    event.happened_at = Some(happened);

    match (payload.at("comment").is_object(), action) {
        (true, Some("created")) if is_by_a_bot(payload) => event.is_from_bot = true,
        (true, Some("created")) => {
            (event.role, event.happened_at) = (Role::Message(happened), None);
            event.stands_for_mention =
                bot.is_addressed_in(payload.text("comment.body").unwrap_or_default());
        }
        (true, Some("deleted")) => {
            event.deletes = links::comment_part(payload).map(|it| name::part(&it))
        }
        (false, Some("synchronize")) => {
            // One that is dated ahead would outdate pushes that are not yet made. Its arrival is no
            // substitute, since a second delivery would then outdate the first.
            let latest = PlatformTime::from(*signed_at + CLOCK_SKEW);
            event.revised_at = own_time(payload).filter(|it| *it <= latest);
        }
        (false, Some("deleted" | "suspend"))
            if kind == "installation" && is_about_its_installation(payload) =>
        {
            // A suspension can be delivered again after it has been lifted.
            let suspended =
                time(payload, &["installation.suspended_at"]).filter(|_| action == Some("suspend"));
            event = event.into_uninstall(suspended.unwrap_or(arrival));
        }
        _ => {}
    }
    Ok(if bot.wrote(payload, headers) {
        Delivery::Ignored(event, "own_message")
    } else {
        Delivery::Work(event)
    })
}

fn tenant(payload: &Payload) -> Tenant {
    let owner = payload.id("repository.owner.id").or(payload.id("organization.id"));
    let id = payload.id("installation.id").or(owner.map(|id| format!("{OWNER}{id}")));
    Tenant::new(Adapter::GitHub, id.as_deref().unwrap_or(Tenant::SHARED))
}

pub fn check_tenant_id(id: &str) -> Result<(), &'static str> {
    let id = id.to_ascii_lowercase();
    let fits = id == Tenant::SHARED || id.strip_prefix(OWNER).unwrap_or(&id).parse::<u64>().is_ok();
    fits.then_some(())
        .ok_or("give an installation's number, owner-<an account's number>, or shared")
}

fn named(event: Summary, payload: &Payload, body: &[u8]) -> Summary {
    let identity = [links::parts(payload), vec![name::digest(body)]].concat();
    let conversation = payload.id("repository.id").zip(Subject::of(payload).map(|it| it.id()));
    let conversation =
        conversation.iter().flat_map(|(repository, subject)| [&**repository, subject]);
    // An installation is one app's, so no app need be named.
    event.named(
        "",
        &Vec::from_iter(identity.iter().map(String::as_str)),
        &Vec::from_iter(conversation),
    )
}

/// Other events give little more than its id.
fn is_about_its_installation(payload: &Payload) -> bool {
    ["account", "app_id"].iter().any(|it| !payload.at("installation")[it].is_null())
}

/// The times in most bodies are their subject's, which can be far older than the event.
fn own_time(payload: &Payload) -> Option<PlatformTime> {
    match payload.text("action")? {
        "opened" | "synchronize" => time(payload, &["issue.updated_at", "pull_request.updated_at"]),
        // A review's comments are created as they are drafted, and are sent only when it is submitted.
        "created" => time(payload, &["comment.updated_at", "comment.created_at"]),
        "submitted" => time(payload, &["review.submitted_at"]),
        _ => None,
    }
}

fn time(payload: &Payload, paths: &[&str]) -> Option<PlatformTime> {
    Some(Timestamp::from(humantime::parse_rfc3339(payload.first(paths)?).ok()?).into())
}
