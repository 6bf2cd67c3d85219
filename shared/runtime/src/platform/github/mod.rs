//! GitHub: <https://docs.github.com/en/webhooks>.

mod api;
mod app;
mod bot;
mod event_types;
mod events;
mod links;
mod notices;
mod requests;
mod samples;
mod subject;
#[cfg(test)]
mod tests;
pub mod typed;

use std::sync::Arc;

pub use api::rate_limit_wait;
pub use app::GitHubApp;
use async_trait::async_trait;
use bot::BotIdentity;
use bytes::Bytes;
use http::HeaderMap;

use super::messenger::kind_of_notice;
use super::{
    Api, Chat, Messenger, OwnSettings, Permalinks, Place, Profile, Retries, Said, Secrets, Source,
    VariableNames,
};
use crate::handler::{Event, Failure, Kind, Message, Text};
use crate::model::{Adapter, Invalid, Payload, Role, Summary, Timestamp};
use crate::ports::Reader;

pub struct GitHub;

const VARIABLES: VariableNames = VariableNames {
    secret: "GITHUB_WEBHOOK_SECRET",
    target: "GITHUB_TARGET",
    events: "GITHUB_EVENTS",
};

const API: Api = Api {
    url_variable: "GITHUB_API_URL",
    default_url: "https://api.github.com",
    // Not `GITHUB_TOKEN`, which many shells and every workflow have for another purpose.
    credentials: &["GITHUB_BOT_TOKEN", app::APP_ID, app::PRIVATE_KEY],
    success: r#"{"id":1}"#,
};

const PROFILE: Profile = Profile {
    api: Some(API),
    check_tenant_id: events::check_tenant_id,
    retries: Retries::Never,
    kept_headers: &[
        requests::EVENT,
        requests::DELIVERY,
        requests::OWNERS_ID,
        requests::OWNERS_TYPE,
        "x-github-hook-id",
        "x-github-enterprise-host",
        "x-github-enterprise-version",
    ],
    id_headers: &[requests::DELIVERY],
    event_types: event_types::TYPES,
    event_details: event_types::actions,
    withdrawal_types: &[
        "installation/deleted",
        "installation/suspend",
        "installation_repositories/removed",
        "github_app_authorization",
    ],
    permalinks: Some(Permalinks {
        part_of_event_id: links::part_of_event_id,
        where_to_find: "the URL of a GitHub issue, pull request, discussion, commit, comment or review",
    }),
    app_path: "/api/github/webhooks",
    samples: samples::ALL,
    sample_tenant: "1",
    ..Profile::plain(Adapter::GitHub, "GitHub", VARIABLES)
};

impl Source for GitHub {
    fn profile(&self) -> &'static Profile {
        &PROFILE
    }

    fn chat(&self) -> Option<&'static dyn Chat> {
        Some(&Self)
    }

    fn read_settings(&self, reader: &mut Reader<'_>) -> OwnSettings {
        let (bot, tokens) = (BotIdentity::read(reader), app::InstallationTokens::read(reader));
        // A function starts in spite of a bad key, since GitHub would not send its events again.
        let bad_key = tokens.as_ref().and_then(app::InstallationTokens::mistake);
        OwnSettings {
            // `doctor` is not told a local stack's secrets, so it hears of a bad key from the worker.
            advice: bad_key.iter().map(ToString::to_string).chain(bot.advice()).collect(),
            warnings: Vec::from_iter(bad_key),
            token_maker: tokens.map(|it| Arc::new(it) as _),
            ..OwnSettings::classifying(move |request| events::classify(request, &bot))
        }
    }

    /// GitHub signs no time, so a request is taken to be as old as its arrival.
    fn verify(
        &self,
        headers: &HeaderMap,
        body: &[u8],
        secrets: &Secrets,
        now: Timestamp,
    ) -> Result<(Payload, Timestamp), Invalid> {
        Ok((requests::verify(headers, body, secrets)?, now))
    }

    /// Octokit refuses a form.
    fn passed_on(&self, body: Bytes) -> Bytes {
        requests::json_in_a_form(&body).map_or(body, Bytes::from)
    }

    fn sign(
        &self,
        kept: &HeaderMap,
        body: Bytes,
        secrets: &Secrets,
        _: Timestamp,
    ) -> (HeaderMap, Bytes) {
        (requests::sign(kept, &body, secrets), body)
    }

    fn kind(&self, event: &Summary, payload: &Payload) -> Kind {
        let message = || Message {
            text: payload.text("comment.body").unwrap_or_default().into(),
            user: payload.id("sender.id").unwrap_or_default(),
        };
        match event.role {
            Role::Message(_) if event.stands_for_mention => Kind::Mention(message()),
            Role::Message(_) => Kind::Message(message()),
            _ if event.is_notice => kind_of_notice(&payload.json, notices::FIELD_NAMES),
            _ => Kind::Other,
        }
    }

    fn place<'a>(&self, _: &Summary, payload: &'a Payload) -> Place<'a> {
        Place { channel: payload.text("repository.full_name"), thread: None }
    }
}

#[async_trait]
impl Chat for GitHub {
    fn said(&self, event: &Summary, payload: &Payload) -> Option<Said> {
        event.role.message_time()?;
        let text = payload.text("comment.body")?;
        // "@someone stop" is for that someone.
        Some(Said::typed(if event.stands_for_mention {
            bot::without_addresses(text)
        } else {
            text.into()
        }))
    }

    async fn reply(&self, event: &Event, text: Text) -> Result<(), Failure> {
        event.reply_on_github(&text).await
    }

    fn messenger(&self) -> &'static dyn Messenger {
        &Self
    }
}
