//! A stand-in for GitHub's API, with an app's key that is made on the spot.

use std::sync::LazyLock;

use jsonwebtoken::{Algorithm, DecodingKey, Validation};
use rsa::RsaPrivateKey;
use rsa::pkcs1::{EncodeRsaPrivateKey, EncodeRsaPublicKey, LineEnding};
use serde_json::{Value, json};
use tidegate::Bot;
use tidegate_runtime::ports::{Clock, SystemClock};

use crate::app::{App, Reply, Seen};
use crate::rig::{Rig, Settings};

pub const SECRET: (&str, &str) = ("GITHUB_WEBHOOK_SECRET", "github-test-secret");
/// The name that the samples mention.
pub const SLUG: (&str, &str) = ("GITHUB_APP_SLUG", "my-app");
const APP_ID: &str = "77";

/// The private half and the public, as PEM.
static KEY: LazyLock<(String, String)> = LazyLock::new(|| {
    let key = RsaPrivateKey::new(&mut rsa::rand_core::OsRng, 2048).unwrap();
    let public = key.to_public_key().to_pkcs1_pem(LineEnding::LF).unwrap();
    (key.to_pkcs1_pem(LineEnding::LF).unwrap().to_string(), public)
});

pub fn credentials() -> [(&'static str, &'static str); 2] {
    [("GITHUB_APP_ID", APP_ID), ("GITHUB_PRIVATE_KEY", &KEY.0)]
}

/// By GitHub's rules for a JWT: issued in the past, and ending within ten minutes.
pub fn is_from_the_app(seen: &Seen) -> bool {
    let jwt = seen.headers["authorization"].to_str().unwrap().trim_start_matches("Bearer ");
    let (key, mut rules) =
        (DecodingKey::from_rsa_pem(KEY.1.as_bytes()).unwrap(), Validation::new(Algorithm::RS256));
    rules.set_issuer(&[APP_ID]);
    let now = SystemClock.now().seconds();
    jsonwebtoken::decode::<Value>(jwt, &key, &rules).is_ok_and(|it| {
        it.claims["iat"].as_u64() < Some(now) && it.claims["exp"].as_u64() <= Some(now + 600)
    })
}

/// It is under `/api/v3`, as Enterprise Server's is. It gives installation N the token `ghs_N`, and
/// leaves every other call to `reply_to`, or else says that something with the id 55 was made.
pub async fn api(reply_to: impl Fn(&Seen) -> Option<Reply> + Send + Sync + 'static) -> App {
    App::start(move |seen| match seen.path.strip_prefix("/api/v3/app/installations/") {
        _ if !seen.headers.contains_key("user-agent") => Reply::status(403),
        Some(_) if !is_from_the_app(seen) => Reply::status(401),
        Some(rest) => {
            let installation = rest.strip_suffix("/access_tokens").unwrap();
            Reply::json(json!({ "token": format!("ghs_{installation}") })).with_status(201)
        }
        None => reply_to(seen).unwrap_or(Reply::json(json!({ "id": 55 })).with_status(201)),
    })
    .await
}

/// A stack that has the app's key, and whose replies go to `api`.
pub async fn as_the_app(api: &App, bot: Option<Bot>, settings: Settings<'_>) -> Rig {
    let url = format!("{}/api/v3", api.url);
    let own = [SECRET, SLUG, ("GITHUB_API_URL", &url)];
    Rig::build(bot, &[&own[..], &credentials(), settings].concat(), |builder| builder).await
}

/// Each call but those for tokens, as its method and its path within the samples' repository.
pub fn calls(api: &App) -> Vec<String> {
    let made = api.seen.all().into_iter().filter(|it| !it.path.ends_with("/access_tokens"));
    made.map(|it| {
        format!("{} {}", it.method, it.path.trim_start_matches("/api/v3/repos/example/sample/"))
    })
    .collect()
}

/// The text of each comment that has been posted.
pub fn comments(api: &App) -> Vec<String> {
    let posted = api.seen.all().into_iter().filter(|it| !it.body.is_empty());
    posted.filter_map(|it| Some(it.json()["body"].as_str()?.to_owned())).collect()
}
