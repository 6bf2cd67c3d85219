//! Standard Webhooks: <https://www.standardwebhooks.com>. It is for any sender that has no folder of
//! its own, so nothing is known of its bodies, and there is nowhere to reply.

mod pointers;
mod requests;
mod samples;

use bytes::Bytes;
use http::{HeaderMap, Response, StatusCode};
use pointers::Pointers;

use super::{
    Delivery, NotRun, OwnSettings, Profile, Secrets, Source, VariableNames, Verified, answers,
};
use crate::model::{
    Adapter, Invalid, MAX_VALUES, Payload, SettingWarning, Shape, Summary, Tenant, Timestamp, name,
};
use crate::ports::Reader;

pub struct Webhook;

const VARIABLES: VariableNames =
    VariableNames { secret: "WEBHOOK_SECRET", target: "WEBHOOK_TARGET", events: "WEBHOOK_EVENTS" };

const PROFILE: Profile = Profile {
    check_tenant_id: |id| {
        (!id.is_empty()).then_some(()).ok_or("those with no value of their own are webhook:shared")
    },
    kept_headers: &[requests::ID[0], requests::ID[1], "content-type", "x-gitlab-event"],
    id_headers: &requests::ID,
    app_path: "/webhook",
    samples: samples::ALL,
    sample_tenant: "sample",
    ..Profile::plain(Adapter::Webhook, "Standard Webhooks", VARIABLES)
};

impl Source for Webhook {
    fn profile(&self) -> &'static Profile {
        &PROFILE
    }

    fn read_settings(&self, reader: &mut Reader<'_>) -> OwnSettings {
        let pointers = Pointers::read(reader);
        // The functions start all the same, since Probot has a variable of that name too.
        let bad_secret =
            requests::check_secrets(reader.text(VARIABLES.secret).unwrap_or_default()).err();
        let warning =
            |why: &str| SettingWarning { setting: VARIABLES.secret.into(), why: why.into() };
        OwnSettings {
            warnings: Vec::from_iter(bad_secret.map(warning)),
            ..OwnSettings::classifying(move |request| {
                classify(request, &pointers).map(Delivery::Work)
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
        let signed_at = requests::verify(headers, body, secrets, now)?;
        Ok((self.parse(body, MAX_VALUES)?, signed_at))
    }

    fn sign(
        &self,
        kept: &HeaderMap,
        body: Bytes,
        secrets: &Secrets,
        now: Timestamp,
    ) -> (HeaderMap, Bytes) {
        (requests::sign(kept, &body, secrets, now), body)
    }

    fn parse(&self, body: &[u8], max_values: usize) -> Result<Payload, Invalid> {
        Payload::from_anything(body, max_values)
    }

    /// The standard has 429 for a sender that should slow down.
    fn refuse(&self, why: NotRun, shape: Shape) -> Response<Bytes> {
        let mut response = answers::by_status(why, shape);
        if why == NotRun::Busy {
            *response.status_mut() = StatusCode::TOO_MANY_REQUESTS;
        }
        response
    }
}

/// No event is a message, so no strategy skips one.
fn classify(
    Verified { headers, payload, .. }: &Verified<'_>,
    pointers: &Pointers,
) -> Result<Summary, Invalid> {
    let id = requests::id(headers).ok_or(Invalid::MissingHeader("webhook-id"))?;
    let tenant = pointers.tenant.find_or_warn(payload, id);
    let tenant = Tenant::new(Adapter::Webhook, tenant.as_deref().unwrap_or(Tenant::SHARED));
    // The second is GitLab's.
    let kind = payload.first(&["type", "object_kind"]).unwrap_or("untyped");
    let conversation = pointers.conversation.find(payload);
    Ok(Summary {
        source_id: Some(name::part(id)),
        person: pointers.person.find(payload).map(|it| name::part(&it)),
        ..Summary::new(tenant, Shape::Event, kind, None).named(
            "",
            &[id],
            &Vec::from_iter(conversation.as_deref()),
        )
    })
}
