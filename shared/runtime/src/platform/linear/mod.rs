//! Linear: <https://linear.app/developers/webhooks>.

mod activity;
mod api;
mod event_types;
mod events;
mod kind;
mod notices;
mod place;
mod requests;

use std::sync::Arc;

pub use activity::Activity;
use async_trait::async_trait;
use bytes::Bytes;
use http::HeaderMap;
use uuid::Uuid;

use super::{
    Classifier, Messenger, Place, Platform, Profile, Said, Secrets, TargetCheck, VariableNames,
};
use crate::handler::{Event, Failure, Kind, Text};
use crate::model::{Adapter, Invalid, Payload, SettingWarning, Summary, Timestamp, name};
use crate::ports::{Reader, Variables, parse};

pub struct Linear;

const APP_USER_IDS: &str = "LINEAR_APP_USER_IDS";

const PROFILE: Profile = Profile {
    adapter: Adapter::Linear,
    title: "Linear",
    variables: VariableNames {
        secret: "LINEAR_WEBHOOK_SECRET",
        token: "LINEAR_ACCESS_TOKEN",
        api_url: "LINEAR_API_URL",
        target: "LINEAR_TARGET",
        events: "LINEAR_EVENTS",
    },
    default_api_url: "https://api.linear.app/graphql",
    api_success: r#"{"data":{"agentActivityCreate":{"success":true},"commentCreate":{"success":true}}}"#,
    check_tenant_id: |id| Uuid::try_parse(id).map(drop).or(Err("an organization's id is a UUID")),
    event_types: event_types::TYPES,
    event_details: event_types::details,
    check_event_type: |_| Ok(()),
    default_pass_through: &[],
    other_forms: &[],
    withdrawal_types: &["OAuthApp", "OAuthAuthorization", "PermissionChange"],
    mention_types: &[],
    retry_header: None,
    answer_headers: &[],
    required_members: &[requests::SENT_AT],
    permalinks: None,
    app_path: "/linear",
    target_check: TargetCheck::WrongSignature { sample: "linear-comment", missing: "type" },
};

#[async_trait]
impl Platform for Linear {
    fn profile(&self) -> &'static Profile {
        &PROFILE
    }

    fn classifier(&self, settings: &mut Reader<'_>) -> Classifier {
        let list = settings.text(APP_USER_IDS).unwrap_or_default();
        let app_user_ids = Vec::from_iter(parse::ids(list).map(str::to_owned));
        Arc::new(move |request| events::classify(&request.payload, &request.body, &app_user_ids))
    }

    fn setting_warnings(&self, variables: &Variables) -> Vec<SettingWarning> {
        let list = variables.get(APP_USER_IDS).unwrap_or_default();
        let wrong = parse::ids(list).filter(|id| Uuid::try_parse(id).is_err()).map(|id| {
            format!("{id:?} is no Linear id, so the bot may answer itself: give its UUID")
        });
        let reasons = wrong.chain(parse::check_list_end(list).err());
        reasons.map(|why| SettingWarning { setting: APP_USER_IDS.into(), why }).collect()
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

    fn sign(&self, body: Bytes, secrets: &Secrets, now: Timestamp) -> (HeaderMap, Bytes) {
        let body = requests::restamp(&body, now).unwrap_or(body);
        (requests::sign(&body, secrets), body)
    }

    /// Linear does not sign these, but apps route and deduplicate on them.
    fn event_headers(&self, event: &Summary, sent: Timestamp) -> Vec<(&'static str, String)> {
        vec![
            ("linear-event", event.kind.clone()),
            ("linear-delivery", name::uuid(event.id.as_str())),
            ("linear-timestamp", sent.0.to_string()),
        ]
    }

    fn kind(&self, event: &Summary, payload: &Payload) -> Kind {
        kind::of(event, payload)
    }

    fn place<'a>(&self, event: &Summary, payload: &'a Payload) -> Place<'a> {
        place::of(&event.kind, payload)
    }

    fn person<'a>(&self, payload: &'a Payload) -> Option<&'a str> {
        events::person(payload)
    }

    fn said(&self, event: &Summary, payload: &Payload) -> Option<Said> {
        kind::said(event, payload)
    }

    async fn owner_of_token(&self, event: &Event) -> Result<Option<String>, Failure> {
        event.ask_linear_whose_token_it_is().await
    }

    fn rate_limit_ends(&self, headers: &HeaderMap) -> Option<Timestamp> {
        api::rate_limit_ends(headers)
    }

    async fn reply(&self, event: &Event, text: Text) -> Result<(), Failure> {
        event.reply_on_linear(text).await
    }

    fn messenger(&self) -> Option<&'static dyn Messenger> {
        Some(&Self)
    }
}
