//! Slack's JSON requests: the Events API and its housekeeping.

use super::authors::{is_from_bot, is_own, may_mention_bot, mentions_bot, person};
use super::installation;
use super::threads::{self, DmConversation};
use crate::model::{Invalid, Payload, PlatformTime, Role, Shape, Summary, Tenant, Timestamp, name};
use crate::platform::Delivery;

/// The settings that say what an event is.
#[derive(Clone, Copy)]
pub(super) struct Reading {
    pub merges_twins: bool,
    pub dm_conversation: DmConversation,
}

pub(super) fn classify(
    payload: &Payload,
    body: &[u8],
    Reading { merges_twins, dm_conversation }: Reading,
) -> Result<Delivery, Invalid> {
    let outer_kind = payload.required("type")?;
    let kind = match outer_kind {
        "url_verification" => {
            return Ok(Delivery::Handshake(payload.required("challenge")?.into()));
        }
        "event_callback" => payload.required("event.type")?,
        other => other,
    };
    let app = payload.text("api_app_id").unwrap_or_default();
    let mut event =
        Summary::new(tenant(payload), Shape::Event, kind, payload.text("event.subtype"));
    if outer_kind == "app_rate_limited" {
        let minute = payload.at("minute_rate_limited").to_string();
        return Ok(Delivery::Ignored(event.named(app, &[kind, &minute], &[]), "rate_limited"));
    }

    event.source_id = payload.text("event_id").map(name::part);
    event.role = role(payload, kind);
    event.person = person(payload).map(name::part);
    event.happened_at = time(payload, kind).filter(|_| event.role == Role::Other);
    event.is_from_bot = new_message(payload, kind).is_some() && is_from_bot(payload);
    event.deletes = deleted_message(payload, kind).map(name::part);
    let conversation = threads::conversation(payload, kind, dm_conversation);
    let event = match (new_message(payload, kind), payload.text("event_id")) {
        // An edit can add a mention, whose `app_mention` must not be taken for this one's twin.
        (Some([channel, ts]), _)
            if merges_twins && kind == "message" && !may_mention_bot(payload) =>
        {
            event.named(app, &["plain_message", channel, ts], &conversation)
        }
        (Some([channel, ts]), _) if merges_twins => {
            // This may be the only twin that runs, so it must know what the other would.
            event.stands_for_mention = kind == "message" && mentions_bot(payload);
            event.named(app, &["message", channel, ts], &conversation)
        }
        // Slack can repeat a message under new event ids.
        (Some([channel, ts]), _) => {
            event.twin = (kind == "message" && mentions_bot(payload))
                .then(|| event.clone().named(app, &["app_mention", channel, ts], &[]).id);
            event.named(app, &[kind, channel, ts], &conversation)
        }
        (None, Some(event_id)) => event.named(app, &[event_id], &conversation),
        (None, None) => event.named(app, &[&name::digest(body)], &conversation),
    };
    Ok(if is_own(payload, kind) {
        Delivery::Ignored(event, "own_message")
    } else if let Some(time) = event.happened_at.filter(|_| kind == "app_uninstalled") {
        Delivery::Work(event.into_uninstall(time))
    } else {
        Delivery::Work(event)
    })
}

/// In a Slack Connect channel the outer ids can name the other organisation.
fn tenant(payload: &Payload) -> Tenant {
    let org_wide = payload.flag("authorizations.0.is_enterprise_install");
    installation(
        payload.first(&["authorizations.0.team_id", "team_id"]),
        payload.first(&["authorizations.0.enterprise_id", "enterprise_id"]),
        org_wide,
    )
}

/// The channel and `ts` of a newly posted message; not of an edit, a deletion or a notice.
fn new_message<'a>(payload: &'a Payload, kind: &str) -> Option<[&'a str; 2]> {
    let is_post = matches!(
        payload.text("event.subtype"),
        None | Some("bot_message" | "file_share" | "me_message" | "thread_broadcast")
    );
    let place = [payload.text("event.channel")?, payload.text("event.ts")?];
    (matches!(kind, "message" | "app_mention") && is_post).then_some(place)
}

/// A message that has replies is not removed, but changed into a tombstone.
fn deleted_message<'a>(payload: &'a Payload, kind: &str) -> Option<&'a str> {
    match (kind, payload.text("event.subtype")?, payload.text("event.message.subtype")) {
        ("message", "message_deleted", _) => {
            payload.first(&["event.deleted_ts", "event.previous_message.ts"])
        }
        ("message", "message_changed", Some("tombstone")) => payload.text("event.message.ts"),
        _ => None,
    }
}

fn role(payload: &Payload, kind: &str) -> Role {
    if kind == "agent_session_stopped" {
        return Role::Stop(time(payload, kind).unwrap_or(Timestamp(0).into()));
    }
    let time = new_message(payload, kind).and_then(|[_, ts]| parse_ts(ts));
    time.filter(|_| !is_from_bot(payload)).map_or(Role::Other, Role::Message)
}

fn time(payload: &Payload, kind: &str) -> Option<PlatformTime> {
    let ts = new_message(payload, kind).map(|[_, ts]| ts).or(payload.text("event.event_ts"));
    let seconds = payload.at("event_time").as_u64();
    ts.and_then(parse_ts).or(seconds.map(|it| Timestamp(it.saturating_mul(1000)).into()))
}

/// A `ts` has more digits than a float can hold.
pub(super) fn parse_ts(ts: &str) -> Option<PlatformTime> {
    let (seconds, fraction) = ts.split_once('.').unwrap_or((ts, ""));
    format!("{seconds}{fraction:0<6.6}").parse().ok().map(PlatformTime::from_micros)
}
