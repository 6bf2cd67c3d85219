//! How Standard Webhooks are signed. Svix came first, and has its own names for the same headers.

use base64::Engine;
use base64::alphabet::STANDARD;
use base64::engine::DecodePaddingMode::Indifferent;
use base64::engine::{GeneralPurpose, GeneralPurposeConfig};
use hmac::Mac;
use http::header::CONTENT_TYPE;
use http::{HeaderMap, HeaderValue};

use crate::model::{Invalid, Timestamp, name};
use crate::platform::Secrets;
use crate::platform::hex_hmac::hmac;
use crate::platform::verified::header;
use crate::ports::parse;

pub const ID: [&str; 2] = ["webhook-id", "svix-id"];
const TIMESTAMP: [&str; 2] = ["webhook-timestamp", "svix-timestamp"];
const SIGNATURE: [&str; 2] = ["webhook-signature", "svix-signature"];

const WINDOW_SECONDS: u64 = 300;
const BASE64: GeneralPurpose = GeneralPurpose::new(
    &STANDARD,
    GeneralPurposeConfig::new().with_decode_padding_mode(Indifferent),
);

pub fn id(headers: &HeaderMap) -> Option<&str> {
    either(headers, ID)
}

/// Gives when it was signed.
pub fn verify(
    headers: &HeaderMap,
    body: &[u8],
    secrets: &Secrets,
    now: Timestamp,
) -> Result<Timestamp, Invalid> {
    let [Some(id), Some(sent), Some(signatures)] =
        [ID, TIMESTAMP, SIGNATURE].map(|it| either(headers, it))
    else {
        return Err(Invalid::Signature(
            "webhook-id, webhook-timestamp or webhook-signature is missing",
        ));
    };
    let seconds =
        sent.parse::<u64>().ok().filter(|it| it.abs_diff(now.seconds()) <= WINDOW_SECONDS);
    let seconds = seconds.ok_or(Invalid::Signature(
        "the timestamp, in seconds, is not within five minutes of now",
    ))?;
    let given = signatures.split(' ').filter_map(|it| BASE64.decode(it.strip_prefix("v1,")?).ok());
    secrets.check(|secret| {
        // The body is read once, however many signatures there are.
        let expected = key_in(secret).map(|key| hmac(&key, &signed_parts(id, sent, body)));
        expected
            .is_some_and(|it| given.clone().any(|given| it.clone().verify_slice(&given).is_ok()))
    })?;
    Ok(Timestamp(seconds * 1000))
}

/// Under both sets of names, so that an app may read either. A request with no id is a new event.
pub fn sign(kept: &HeaderMap, body: &[u8], secrets: &Secrets, now: Timestamp) -> HeaderMap {
    let made_up = || format!("msg_{}", name::digest([&now.0.to_be_bytes(), body].concat()));
    let (id, sent) = (id(kept).map_or_else(made_up, str::to_owned), now.seconds().to_string());
    // With no key the gate verifies nothing, and so has nothing to pass on.
    let key = secrets.first_key(key_in).unwrap_or_default();
    let digest = hmac(&key, &signed_parts(&id, &sent, body)).finalize().into_bytes();
    let mut headers = HeaderMap::new();
    for (names, value) in
        [(ID, id), (TIMESTAMP, sent), (SIGNATURE, format!("v1,{}", BASE64.encode(digest)))]
    {
        let value = HeaderValue::try_from(value).expect("each is printable");
        names.into_iter().for_each(|name| _ = headers.insert(name, value.clone()));
    }
    if !kept.contains_key(CONTENT_TYPE) {
        headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
    }
    headers
}

pub fn check_secrets(list: &str) -> Result<(), &'static str> {
    let are_keys = parse::items(list).all(|secret| key_in(secret.as_bytes()).is_some());
    are_keys
        .then_some(())
        .ok_or("a secret is whsec_ and then base64, and no request can match any other")
}

fn key_in(secret: &[u8]) -> Option<Vec<u8>> {
    BASE64
        .decode(secret.strip_prefix(b"whsec_").unwrap_or(secret))
        .ok()
        .filter(|key| !key.is_empty())
}

fn signed_parts<'a>(id: &'a str, sent: &'a str, body: &'a [u8]) -> [&'a [u8]; 5] {
    [id.as_bytes(), b".", sent.as_bytes(), b".", body]
}

fn either<'a>(headers: &'a HeaderMap, names: [&str; 2]) -> Option<&'a str> {
    names.into_iter().find_map(|name| header(headers, name))
}
