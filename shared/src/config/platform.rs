//! The settings that each platform has a copy of.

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
}

/// An app outside this process that handles a platform's events.
#[derive(Clone)]
pub enum Target {
    Url(Url),
}

pub fn secret_variable(adapter: Adapter) -> &'static str {
    match adapter {
        Adapter::Slack => "SLACK_SIGNING_SECRET",
        Adapter::Linear => "LINEAR_WEBHOOK_SECRET",
    }
}

impl PlatformSettings {
    pub(super) fn read(reader: &mut Reader<'_>, adapter: Adapter, purpose: Purpose) -> Self {
        let (target, events) = match adapter {
            Adapter::Slack => ("SLACK_TARGET", "SLACK_EVENTS"),
            Adapter::Linear => ("LINEAR_TARGET", "LINEAR_EVENTS"),
        };
        let secret = secret_variable(adapter);
        let settings = Self {
            secrets: reader.text(secret).and_then(Secrets::parse),
            target: reader.optional(target, |text| web_url(text).map(Target::Url)),
            events: reader.optional(events, Selectors::parse).filter(|it| !it.is_empty()),
        };
        if purpose != Purpose::Upkeep && settings.target.is_some() && settings.secrets.is_none() {
            reader.mistake(target, format!("needs {secret}, to sign what is forwarded"));
        }
        settings
    }
}
