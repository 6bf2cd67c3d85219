//! The settings that each platform has a copy of.

use secrecy::SecretString;
use url::Url;

use super::{Purpose, Selectors};
use crate::model::{Adapter, connect};
use crate::platform::{self, Classifier, Profile, Secrets};
use crate::ports::{Reader, parse};

#[derive(Clone)]
pub struct PlatformSettings {
    pub adapter: Adapter,
    /// With none, the platform is off.
    pub secrets: Option<Secrets>,
    pub target: Option<Target>,
    /// With none, every event is wanted.
    pub events: Option<Selectors>,
    pub token: Option<SecretString>,
    pub api_url: Url,
    /// It holds the settings that only this platform has.
    pub(super) classifier: Classifier,
}

/// An app outside this process that handles a platform's events.
#[derive(Clone)]
pub enum Target {
    Url(Url),
    Lambda {
        arn: String,
        region: String,
    },
    /// The gate calls nobody, and connectors come for the runs.
    Connect,
}

impl Target {
    pub const CONNECT: &str = "connect";

    pub fn parse(text: &str) -> Result<Self, String> {
        match text.split(':').collect::<Vec<_>>()[..] {
            ["arn", _, "lambda", region, _, "function", name, ..]
                if !region.is_empty() && !name.is_empty() =>
            {
                Ok(Self::Lambda { arn: text.to_owned(), region: region.to_owned() })
            }
            ["arn", ..] => Err("not a Lambda function's ARN".into()),
            _ if text.eq_ignore_ascii_case(Self::CONNECT) => Ok(Self::Connect),
            _ => parse::web_url(text).map(Self::Url),
        }
    }
}

/// The signing secrets' variables, then the platforms' tokens', and then the connectors'.
pub fn secret_variables() -> Vec<&'static str> {
    let names = platform::profiles().map(|it| &it.variables);
    let platforms = names.clone().map(|it| it.secret).chain(names.map(|it| it.token));
    platforms.chain([connect::TOKEN_VARIABLE]).collect()
}

impl PlatformSettings {
    pub(super) fn read(reader: &mut Reader<'_>, adapter: Adapter, purpose: Purpose) -> Self {
        let Profile { variables: names, default_api_url, .. } = platform::profile(adapter);
        let settings = Self {
            adapter,
            secrets: reader.text(names.secret).and_then(Secrets::parse),
            target: reader.optional(names.target, Target::parse),
            token: reader.text(names.token).map(SecretString::from),
            api_url: reader.or(names.api_url, default_api_url, parse::web_url),
            events: reader.optional(names.events, Selectors::parse).filter(|it| !it.is_empty()),
            classifier: platform::of(adapter).classifier(reader),
        };
        if purpose != Purpose::Maintenance && settings.target.is_some() && !settings.is_on() {
            reader.mistake(
                names.target,
                format!("needs {}, to sign what is forwarded", names.secret),
            );
        }
        settings
    }

    pub fn is_on(&self) -> bool {
        self.secrets.is_some()
    }

    pub fn targets_a_url(&self) -> bool {
        matches!(self.target, Some(Target::Url(_)))
    }

    pub fn targets_connectors(&self) -> bool {
        matches!(self.target, Some(Target::Connect))
    }

    pub fn targets_a_function(&self) -> bool {
        matches!(self.target, Some(Target::Lambda { .. }))
    }
}
