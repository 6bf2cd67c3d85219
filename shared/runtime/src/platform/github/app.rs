//! A GitHub App's key, and the tokens that it makes for its installations.

use std::collections::HashMap;
use std::sync::{Mutex, MutexGuard};
use std::time::Duration;

use async_trait::async_trait;
use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use http::{Method, Request};
use jsonwebtoken::{Algorithm, EncodingKey, Header};
use secrecy::SecretString;
use serde_json::{Value, json};
use url::Url;

use super::{API, api};
use crate::handler::{Event, Failure, TokenMaker};
use crate::model::{SettingWarning, Tenant, Timestamp};
use crate::ports::{Reader, Variables, parse};

pub const APP_ID: &str = "GITHUB_APP_ID";
pub const PRIVATE_KEY: &str = "GITHUB_PRIVATE_KEY";

/// GitHub takes a JWT that ends within ten minutes, and its clock may be a minute from ours.
const JWT_LIFE: Duration = Duration::from_secs(9 * 60);
const CLOCK_DRIFT: Duration = Duration::from_secs(60);
/// A token lasts an hour, and whoever is given one has the rest of that.
const TOKEN_REUSED_FOR: Duration = Duration::from_secs(15 * 60);

/// Signs requests as a GitHub App.
pub struct GitHubApp {
    id: String,
    key: EncodingKey,
    api_url: Url,
}

impl GitHubApp {
    /// For a command that cannot do without one.
    pub fn required(variables: &Variables) -> Result<Self, String> {
        let app = Self::read(&mut Reader::new(variables)).map_err(|it| it.to_string())?;
        app.ok_or_else(|| {
            format!("this needs a GitHub App's id and key: set {APP_ID} and {PRIVATE_KEY}")
        })
    }

    fn read(reader: &mut Reader<'_>) -> Result<Option<Self>, SettingWarning> {
        let mistake =
            |setting: &str, why: &str| SettingWarning { setting: setting.into(), why: why.into() };
        let (id, pem) = (reader.text(APP_ID), reader.text(PRIVATE_KEY));
        let Some(pem) = pem else { return Ok(None) };
        let id = id.ok_or_else(|| mistake(PRIVATE_KEY, &format!("it needs {APP_ID}")))?;
        // People put a key in a variable as base64, which may be wrapped, or with `\n` written out.
        let decoded = BASE64_STANDARD.decode(String::from_iter(pem.split_whitespace()));
        let pem = decoded.unwrap_or_else(|_| pem.replace("\\n", "\n").into());
        let key = EncodingKey::from_rsa_pem(&pem).map_err(|_| {
            mistake(PRIVATE_KEY, "give the whole text of the .pem file that GitHub made")
        })?;
        let api_url = parse::web_url(reader.text(API.url_variable).unwrap_or(API.default_url));
        let api_url = api_url.map_err(|why| mistake(API.url_variable, &why))?;
        Ok(Some(Self { id: id.into(), key, api_url }))
    }

    /// A request with no body, which the app makes as itself. `path` begins with a slash.
    pub fn request(
        &self,
        method: Method,
        path: &str,
        now: Timestamp,
    ) -> Result<Request<Bytes>, Failure> {
        let claims = json!({ "iss": self.id, "iat": (now - CLOCK_DRIFT).seconds(), "exp": (now + JWT_LIFE).seconds() });
        let jwt = jsonwebtoken::encode(&Header::new(Algorithm::RS256), &claims, &self.key)
            .map_err(|error| Failure::lasting(format!("{PRIVATE_KEY} cannot sign: {error}")))?;
        let authorization = crate::platform::api::authorization_with(&jwt.into(), api::scheme)?;
        api::request(method, &api::url(&self.api_url, path)?, authorization, &Value::Null)
    }
}

pub struct InstallationTokens {
    app: Result<GitHubApp, SettingWarning>,
    /// Each with when it was asked for.
    made: Mutex<HashMap<u64, (SecretString, Timestamp)>>,
}

impl InstallationTokens {
    /// None if there is no key.
    pub fn read(reader: &mut Reader<'_>) -> Option<Self> {
        Some(Self { app: GitHubApp::read(reader).transpose()?, made: Mutex::default() })
    }

    pub fn mistake(&self) -> Option<SettingWarning> {
        self.app.as_ref().err().cloned()
    }

    fn made(&self) -> MutexGuard<'_, HashMap<u64, (SecretString, Timestamp)>> {
        self.made.lock().expect("nothing panics with the lock")
    }

    fn fresh(&self, installation: u64, now: Timestamp) -> Option<SecretString> {
        let mut made = self.made();
        made.retain(|_, (_, asked_at)| now < *asked_at + TOKEN_REUSED_FOR);
        made.get(&installation).map(|(token, _)| token.clone())
    }
}

#[async_trait]
impl TokenMaker for InstallationTokens {
    async fn token_for(&self, event: &Event) -> Result<Option<SecretString>, Failure> {
        let Ok(installation) = event.tenant().id().parse() else { return Ok(None) };
        let (app, now) = (self.app.as_ref().map_err(Failure::lasting)?, event.api.clock.now());
        if let token @ Some(_) = self.fresh(installation, now) {
            return Ok(token);
        }
        let path = format!("/app/installations/{installation}/access_tokens");
        let answer = event.ask_github(app.request(Method::POST, &path, now)?).await.map_err(|it| match it.code() {
            Some("401" | "404") => Failure::lasting(format!(
                "{it} when asked for a token: check {APP_ID} and {PRIVATE_KEY}, and that the app is still installed"
            )),
            _ => it,
        })?;
        let token = answer["token"].as_str().ok_or(Failure::passing("github gave no token"))?;
        self.made().insert(installation, (token.into(), now));
        Ok(Some(token.into()))
    }

    fn forget(&self, tenant: &Tenant) -> bool {
        tenant.id().parse().is_ok_and(|installation| self.made().remove(&installation).is_some())
    }
}
