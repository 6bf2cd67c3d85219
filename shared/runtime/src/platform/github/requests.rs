//! How GitHub signs and encodes its requests. Only the body is signed.

use http::header::{CONTENT_TYPE, USER_AGENT};
use http::{HeaderMap, HeaderValue};

use crate::model::{Invalid, MAX_VALUES, Payload, Shape, name};
use crate::platform::verified::header;
use crate::platform::{Secrets, hex_hmac};

const SIGNATURE: &str = "x-hub-signature-256";
pub const EVENT: &str = "x-github-event";
pub const DELIVERY: &str = "x-github-delivery";
/// These two name the app, repository or organization that the hook belongs to.
pub const OWNERS_ID: &str = "x-github-hook-installation-target-id";
pub const OWNERS_TYPE: &str = "x-github-hook-installation-target-type";

pub fn verify(headers: &HeaderMap, body: &[u8], secrets: &Secrets) -> Result<Payload, Invalid> {
    let signature = header(headers, SIGNATURE).and_then(|it| it.strip_prefix("sha256="));
    let missing = Invalid::Signature("X-Hub-Signature-256 is missing: give the webhook a secret");
    hex_hmac::check(secrets, signature.ok_or(missing)?, &[body])?;
    let in_a_form = json_in_a_form(body);
    Payload::from_json(Shape::Event, in_a_form.as_ref().map_or(body, String::as_bytes), MAX_VALUES)
}

/// The body decides whether it is a form, because the content type is not signed.
pub fn json_in_a_form(body: &[u8]) -> Option<String> {
    let (_, json) =
        body.starts_with(b"payload=").then(|| form_urlencoded::parse(body).next())??;
    Some(json.into_owned())
}

pub fn sign(kept: &HeaderMap, body: &[u8], secrets: &Secrets) -> HeaderMap {
    let is_form = body.starts_with(b"payload=");
    let content_type =
        if is_form { "application/x-www-form-urlencoded" } else { "application/json" };
    let mut headers = HeaderMap::new();
    headers.insert(SIGNATURE, hex_hmac::sign(secrets, "sha256=", &[body]));
    headers.insert(CONTENT_TYPE, HeaderValue::from_static(content_type));
    headers.insert(USER_AGENT, HeaderValue::from_static("GitHub-Hookshot/tidegate"));
    if !kept.contains_key(DELIVERY) {
        headers.insert(
            DELIVERY,
            name::uuid(&name::digest(body)).try_into().expect("a UUID is printable"),
        );
    }
    headers
}
