//! Slack: <https://docs.slack.dev/apis/events-api/>.

mod answers;
mod api;
mod authors;
mod event_types;
mod events;
mod forms;
mod kind;
mod notices;
mod permalink;
mod requests;
mod samples;
mod split;
mod threads;

use async_trait::async_trait;
use bytes::Bytes;
use http::{HeaderMap, Response};
use serde_json::json;

use super::{
    Api, Chat, Delivery, Messenger, NotRun, OwnSettings, Permalinks, Place, Profile, Retries, Said,
    Secrets, Source, TargetCheck, VariableNames, Verified,
};
use crate::handler::{Answer, Event, Failure, Kind, Text};
use crate::model::{Adapter, ConversationId, Invalid, Payload, Shape, Summary, Tenant, Timestamp};
use crate::ports::{Reader, parse};

pub struct Slack;

const VARIABLES: VariableNames = VariableNames {
    secret: "SLACK_SIGNING_SECRET",
    target: "SLACK_TARGET",
    events: "SLACK_EVENTS",
};

const PROFILE: Profile = Profile {
    api: Some(Api {
        url_variable: "SLACK_API_URL",
        default_url: "https://slack.com/api",
        credentials: &["SLACK_BOT_TOKEN"],
        success: r#"{"ok":true}"#,
    }),
    check_tenant_id,
    event_types: event_types::TYPES,
    event_details: event_types::details,
    check_event_type: event_types::check,
    default_pass_through: &forms::ANSWERED_AT_ONCE,
    other_forms: &forms::OTHERS,
    withdrawal_types: &[
        "app_uninstalled",
        "app_uninstalled_team",
        "app_deleted",
        "tokens_revoked",
        "team_access_revoked",
    ],
    mention_types: &["app_mention"],
    retries: Retries::Numbered("x-slack-retry-num"),
    answer_headers: &["x-slack-no-retry"],
    permalinks: Some(Permalinks {
        part_of_event_id: permalink::end_of_event_id,
        where_to_find: "Slack's \"Copy link\", which ends /archives/<channel>/p<digits>",
    }),
    app_path: "/slack/events",
    target_check: TargetCheck::Handshake { kind: "url_verification", body: handshake },
    samples: samples::ALL,
    ..Profile::plain(Adapter::Slack, "Slack", VARIABLES)
};

impl Source for Slack {
    fn profile(&self) -> &'static Profile {
        &PROFILE
    }

    fn chat(&self) -> Option<&'static dyn Chat> {
        Some(&Self)
    }

    fn read_settings(&self, settings: &mut Reader<'_>) -> OwnSettings {
        let reading = events::Reading {
            merges_twins: settings.or("MERGE_TWINS", "false", parse::switch),
            dm_conversation: settings.or("DM_CONVERSATION", "message", parse::choice),
        };
        OwnSettings::classifying(move |Verified { payload, body, .. }| match payload.shape {
            Shape::Event => events::classify(payload, body, reading),
            Shape::Command => forms::command(payload, body).map(Delivery::Work),
            Shape::Interaction => forms::interaction(payload, body).map(Delivery::Work),
        })
    }

    fn is_unsigned_ping(&self, body: &[u8]) -> bool {
        requests::is_ssl_check(body)
    }

    fn verify(
        &self,
        headers: &HeaderMap,
        body: &[u8],
        secrets: &Secrets,
        now: Timestamp,
    ) -> Result<(Payload, Timestamp), Invalid> {
        requests::verify(headers, body, secrets, now)
    }

    fn sign(
        &self,
        _: &HeaderMap,
        body: Bytes,
        secrets: &Secrets,
        now: Timestamp,
    ) -> (HeaderMap, Bytes) {
        (requests::sign(&body, secrets, now), body)
    }

    fn with_member(&self, body: &[u8], name: &str, value: &str) -> Option<Vec<u8>> {
        requests::with_member(body, name, value)
    }

    fn parse(&self, body: &[u8], max_values: usize) -> Result<Payload, Invalid> {
        requests::parse(body, max_values)
    }

    fn refuse(&self, why: NotRun, shape: Shape) -> Response<Bytes> {
        answers::refuse(why, shape)
    }

    fn kind(&self, event: &Summary, payload: &Payload) -> Kind {
        kind::of(event, payload)
    }

    fn place<'a>(&self, event: &Summary, payload: &'a Payload) -> Place<'a> {
        let path = match payload.shape {
            Shape::Event => threads::place(event, payload),
            Shape::Command | Shape::Interaction => forms::place(payload),
        };
        Place { channel: path.first().copied(), thread: path.get(1).copied() }
    }

    fn person<'a>(&self, payload: &'a Payload) -> Option<&'a str> {
        authors::person(payload)
    }

    fn also_stopped_in(&self, event: &Summary) -> Option<ConversationId> {
        threads::also_stopped_in(event)
    }
}

#[async_trait]
impl Chat for Slack {
    fn said(&self, event: &Summary, payload: &Payload) -> Option<Said> {
        kind::said(event, payload)
    }

    async fn reply(&self, event: &Event, text: Text) -> Result<(), Failure> {
        event.reply_on_slack(&text).await
    }

    async fn relay(&self, command: &Event, answer: &Answer) -> Result<(), Failure> {
        command.relay_on_slack(answer).await
    }

    fn place_of_an_answer(&self, command: &Event) -> Option<String> {
        Some(serde_json::json!({ "response_url": command.response_url()? }).to_string())
    }

    fn messenger(&self) -> &'static dyn Messenger {
        &Self
    }
}

fn handshake(challenge: &str) -> String {
    json!({ "type": "url_verification", "challenge": challenge }).to_string()
}

fn check_tenant_id(id: &str) -> Result<(), &'static str> {
    let fits =
        id.starts_with(['T', 'E', 't', 'e']) && id.bytes().all(|it| it.is_ascii_alphanumeric());
    fits.then_some(()).ok_or("a team's id begins with T, and an enterprise's with E")
}

/// An org-wide install is one tenant, whichever of its workspaces an event comes from.
fn installation(team: Option<&str>, enterprise: Option<&str>, org_wide: bool) -> Tenant {
    let id = if org_wide { enterprise.or(team) } else { team.or(enterprise) };
    Tenant::new(Adapter::Slack, id.unwrap_or_default())
}

/// A channel and, if there is one, a thread in it. Empty with no channel.
fn thread<'a>(channel: Option<&'a str>, root: Option<&'a str>) -> Vec<&'a str> {
    channel.map_or_else(Vec::new, |channel| [channel].into_iter().chain(root).collect())
}
