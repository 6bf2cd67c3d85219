//! A made-up platform, built only into the library's own tests. It shows that a platform needs
//! nothing outside its folder, though it is unlike the real ones: an event's type and id are in
//! headers, its signature is Ed25519 in base 64, and it is told to retry with a 429.

mod tests;

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use http::{HeaderMap, Response, StatusCode};
use ring::signature::{ED25519, Ed25519KeyPair, KeyPair, UnparsedPublicKey};
use serde_json::json;
use sha2::{Digest, Sha256};

use super::api::{ApiResult, RequestBody};
use super::verified::header;
use super::{
    Classifier, Delivery, NotRun, Place, Platform, Profile, Secrets, TargetCheck, VariableNames,
    Verified, plain_text,
};
use crate::handler::{Event, Failure, Kind, Message, Text};
use crate::model::{
    Adapter, Invalid, MAX_VALUES, Payload, Role, Shape, Summary, Tenant, Timestamp, name,
};
use crate::ports::Reader;

pub struct Pager;

const SIGNATURE: &str = "pager-signature";
const SENT: &str = "pager-sent";
const TYPE: &str = "pager-type";
const ID: &str = "pager-id";
const MAX_AGE: Duration = Duration::from_secs(60);

const PROFILE: Profile = Profile {
    adapter: Adapter::Pager,
    title: "Pager",
    variables: VariableNames {
        secret: "PAGER_KEY",
        token: "PAGER_TOKEN",
        api_url: "PAGER_API_URL",
        target: "PAGER_TARGET",
        events: "PAGER_EVENTS",
    },
    default_api_url: "https://pager.invalid/notes",
    api_success: "{}",
    check_tenant_id: |id| id.parse::<u32>().map(drop).or(Err("an account's id is a number")),
    event_types: "note_added incident_closed account_closed",
    event_details: |_| "",
    check_event_type: |_| Ok(()),
    default_pass_through: &[],
    other_forms: &[],
    withdrawal_types: &["account_closed"],
    mention_types: &[],
    retry_header: Some("pager-retry"),
    answer_headers: &[],
    required_members: &[],
    permalinks: None,
    app_path: "/pager",
    target_check: TargetCheck::WrongSignature { sample: "FILE", missing: TYPE },
};

#[async_trait]
impl Platform for Pager {
    fn profile(&self) -> &'static Profile {
        &PROFILE
    }

    fn classifier(&self, settings: &mut Reader<'_>) -> Classifier {
        let own_name = settings.text("PAGER_BOT_NAME").map(str::to_owned);
        Arc::new(move |Verified { headers, payload, signed_at, .. }| {
            let required = |name| {
                header(headers, name)
                    .ok_or_else(|| Invalid::Malformed(format!("the request has no `{name}`")))
            };
            let (kind, id) = (required(TYPE)?, required(ID)?);
            let tenant = Tenant::new(Adapter::Pager, payload.required("account")?);
            let incident = Vec::from_iter(payload.text("incident"));
            let mut event =
                Summary::new(tenant, Shape::Event, kind, None).named("", &[id], &incident);
            event.source_id = Some(name::part(id));
            if kind == "note_added" {
                event.role = Role::Message((*signed_at).into());
            }
            let is_own = own_name.as_deref().is_some_and(|it| payload.text("author") == Some(it));
            Ok(if is_own { Delivery::Ignored(event, "own_message") } else { Delivery::Work(event) })
        })
    }

    fn verify(
        &self,
        headers: &HeaderMap,
        body: &[u8],
        secrets: &Secrets,
        now: Timestamp,
    ) -> Result<(Payload, Timestamp), Invalid> {
        let sent = header(headers, SENT).and_then(|it| it.parse().ok()).map(Timestamp);
        let sent = sent
            .filter(|it| now.since(*it) < MAX_AGE)
            .ok_or(Invalid::Signature("it is too old"))?;
        let signature = BASE64_STANDARD
            .decode(header(headers, SIGNATURE).unwrap_or_default())
            .unwrap_or_default();
        secrets.check(|secret| {
            let public = UnparsedPublicKey::new(&ED25519, *key_pair(secret).public_key());
            public.verify(&signed_bytes(sent, body), &signature).is_ok()
        })?;
        Ok((self.parse(body, MAX_VALUES)?, sent))
    }

    fn sign(&self, body: Bytes, secrets: &Secrets, now: Timestamp) -> (HeaderMap, Bytes) {
        let signature = key_pair(secrets.signing_key()).sign(&signed_bytes(now, &body));
        let mut headers = HeaderMap::new();
        headers.insert(SIGNATURE, BASE64_STANDARD.encode(signature).try_into().unwrap());
        headers.insert(SENT, now.0.into());
        (headers, body)
    }

    fn event_headers(&self, event: &Summary, _: Timestamp) -> Vec<(&'static str, String)> {
        vec![(TYPE, event.kind.clone()), (ID, event.source_id.clone().unwrap_or_default())]
    }

    fn refuse(&self, why: NotRun, _: Shape) -> Response<Bytes> {
        let status =
            if why == NotRun::Blocked { StatusCode::OK } else { StatusCode::TOO_MANY_REQUESTS };
        plain_text(status, "")
    }

    fn kind(&self, event: &Summary, payload: &Payload) -> Kind {
        let text = |path| payload.text(path).unwrap_or_default().to_owned();
        match event.role {
            Role::Message(_) => Kind::Message(Message { text: text("note"), user: text("author") }),
            _ => Kind::Other,
        }
    }

    fn place<'a>(&self, _: &Summary, payload: &'a Payload) -> Place<'a> {
        Place { channel: None, thread: payload.text("incident") }
    }

    async fn reply(&self, event: &Event, text: Text) -> Result<(), Failure> {
        let authorization = event.authorization(Adapter::Pager, |_| "Token ").await?;
        let note = json!({ "incident": event.thread(), "note": text.text });
        let read_result = |response: &Response<Bytes>, body| match response.status() {
            StatusCode::OK => ApiResult::Done(body),
            _ => ApiResult::Failed(event.http_failure(response)),
        };
        event
            .post(
                event.api.url.as_str(),
                Some(authorization),
                RequestBody::Json(&note),
                read_result,
            )
            .await
            .map(drop)
    }
}

fn key_pair(secret: &[u8]) -> Ed25519KeyPair {
    Ed25519KeyPair::from_seed_unchecked(&Sha256::digest(secret)).unwrap()
}

fn signed_bytes(sent: Timestamp, body: &[u8]) -> Vec<u8> {
    [&sent.0.to_be_bytes(), body].concat()
}
