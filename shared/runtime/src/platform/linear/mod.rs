//! Linear: <https://linear.app/developers/webhooks>.

mod activity;
mod api;
mod event_types;
mod events;
mod kind;
mod notices;
mod place;
mod requests;
mod samples;

pub use activity::Activity;
use async_trait::async_trait;
use bytes::Bytes;
use http::HeaderMap;
use uuid::Uuid;

use super::{
    Api, Chat, Messenger, OwnSettings, Place, Profile, Said, Secrets, Source, VariableNames,
};
use crate::handler::{Event, Failure, Kind, Text};
use crate::model::{Adapter, Invalid, Payload, SettingWarning, Summary, Timestamp, name};
use crate::ports::{Reader, parse};

pub struct Linear;

const APP_USER_IDS: &str = "LINEAR_APP_USER_IDS";

const VARIABLES: VariableNames = VariableNames {
    secret: "LINEAR_WEBHOOK_SECRET",
    target: "LINEAR_TARGET",
    events: "LINEAR_EVENTS",
};

const PROFILE: Profile = Profile {
    api: Some(Api {
        url_variable: "LINEAR_API_URL",
        default_url: "https://api.linear.app/graphql",
        credentials: &["LINEAR_ACCESS_TOKEN"],
        success: r#"{"data":{"agentActivityCreate":{"success":true},"commentCreate":{"success":true}}}"#,
    }),
    check_tenant_id: |id| Uuid::try_parse(id).map(drop).or(Err("an organization's id is a UUID")),
    event_types: event_types::TYPES,
    event_details: event_types::details,
    withdrawal_types: &["OAuthApp", "OAuthAuthorization", "PermissionChange"],
    required_members: &[requests::SENT_AT],
    app_path: "/linear",
    samples: samples::ALL,
    ..Profile::plain(Adapter::Linear, "Linear", VARIABLES)
};

impl Source for Linear {
    fn profile(&self) -> &'static Profile {
        &PROFILE
    }

    fn chat(&self) -> Option<&'static dyn Chat> {
        Some(&Self)
    }

    fn read_settings(&self, settings: &mut Reader<'_>) -> OwnSettings {
        let list = settings.text(APP_USER_IDS).unwrap_or_default();
        let app_user_ids = Vec::from_iter(parse::ids(list).map(str::to_owned));
        let wrong = app_user_ids.iter().filter(|id| Uuid::try_parse(id).is_err()).map(|id| {
            format!("{id:?} is no Linear id, so the bot may answer itself: give its UUID")
        });
        let reasons = wrong.chain(parse::check_list_end(list).err());
        OwnSettings {
            warnings: reasons
                .map(|why| SettingWarning { setting: APP_USER_IDS.into(), why })
                .collect(),
            ..OwnSettings::classifying(move |request| {
                events::classify(&request.payload, &request.body, &app_user_ids)
            })
        }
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
}

#[async_trait]
impl Chat for Linear {
    fn said(&self, event: &Summary, payload: &Payload) -> Option<Said> {
        kind::said(event, payload)
    }

    async fn owner_of_token(&self, event: &Event) -> Result<Option<String>, Failure> {
        event.ask_linear_whose_token_it_is().await
    }

    async fn reply(&self, event: &Event, text: Text) -> Result<(), Failure> {
        event.reply_on_linear(text).await
    }

    fn messenger(&self) -> &'static dyn Messenger {
        &Self
    }
}
