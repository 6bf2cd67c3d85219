//! The settings that each platform has a copy of.

use secrecy::SecretString;
use url::Url;

use super::reader::{Reader, web_url};
use super::{Purpose, Selectors};
use crate::platform::Secrets;
use crate::tenant::Adapter;

#[derive(Clone)]
pub struct PlatformSettings {
    /// With none, the platform is off.
    pub secrets: Option<Secrets>,
    pub target: Option<Target>,
    /// With none, every event is wanted.
    pub events: Option<Selectors>,
    pub token: Option<SecretString>,
    pub api_url: Url,
}

/// An app outside this process that handles a platform's events.
#[derive(Clone)]
pub enum Target {
    Url(Url),
    Lambda { arn: String, region: String },
}

impl Target {
    fn parse(text: &str) -> Result<Self, String> {
        match text.split(':').collect::<Vec<_>>()[..] {
            ["arn", _, "lambda", region, _, "function", name, ..]
                if !region.is_empty() && !name.is_empty() =>
            {
                Ok(Self::Lambda { arn: text.to_owned(), region: region.to_owned() })
            }
            ["arn", ..] => Err("not a Lambda function's ARN".into()),
            _ => web_url(text).map(Self::Url),
        }
    }
}

pub fn api_url_variable(adapter: Adapter) -> &'static str {
    match adapter {
        Adapter::Slack => "SLACK_API_URL",
        Adapter::Linear => "LINEAR_API_URL",
    }
}

pub fn token_variable(adapter: Adapter) -> &'static str {
    match adapter {
        Adapter::Slack => "SLACK_BOT_TOKEN",
        Adapter::Linear => "LINEAR_ACCESS_TOKEN",
    }
}

pub fn secret_variable(adapter: Adapter) -> &'static str {
    match adapter {
        Adapter::Slack => "SLACK_SIGNING_SECRET",
        Adapter::Linear => "LINEAR_WEBHOOK_SECRET",
    }
}

impl PlatformSettings {
    pub(super) fn read(reader: &mut Reader<'_>, adapter: Adapter, purpose: Purpose) -> Self {
        let (target, events, default_url) = match adapter {
            Adapter::Slack => ("SLACK_TARGET", "SLACK_EVENTS", "https://slack.com/api"),
            Adapter::Linear => ("LINEAR_TARGET", "LINEAR_EVENTS", "https://api.linear.app/graphql"),
        };
        let secret = secret_variable(adapter);
        let settings = Self {
            secrets: reader.text(secret).and_then(Secrets::parse),
            target: reader.optional(target, Target::parse),
            token: reader.text(token_variable(adapter)).map(SecretString::from),
            api_url: reader.or(api_url_variable(adapter), default_url, web_url),
            events: reader.optional(events, Selectors::parse).filter(|it| !it.is_empty()),
        };
        if purpose != Purpose::Upkeep && settings.target.is_some() && settings.secrets.is_none() {
            reader.mistake(target, format!("needs {secret}, to sign what is forwarded"));
        }
        settings
    }
}
