//! The settings that each platform has a copy of.

use secrecy::SecretString;
use url::Url;

use super::{Purpose, Selectors};
use crate::model::{Adapter, connect};
use crate::platform::{self, OwnSettings, Profile, Secrets};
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
    /// None if the platform has no API.
    pub api_url: Option<Url>,
    pub(crate) own: OwnSettings,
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

/// The signing secrets' variables, then the platforms' credentials', and then the connectors'.
pub fn secret_variables() -> Vec<&'static str> {
    let signing = platform::profiles().map(|it| it.variables.secret);
    let credentials = platform::profiles().flat_map(Profile::credentials).copied();
    signing.chain(credentials).chain([connect::TOKEN_VARIABLE]).collect()
}

impl PlatformSettings {
    pub(super) fn read(reader: &mut Reader<'_>, adapter: Adapter, purpose: Purpose) -> Self {
        let Profile { variables: names, api, .. } = platform::profile(adapter);
        let settings = Self {
            adapter,
            secrets: reader.text(names.secret).and_then(Secrets::parse),
            target: reader.optional(names.target, Target::parse),
            token: api
                .as_ref()
                .and_then(|it| reader.text(it.token_variable()))
                .map(SecretString::from),
            api_url: api
                .as_ref()
                .map(|it| reader.or(it.url_variable, it.default_url, parse::web_url)),
            events: reader
                .optional(names.events, |list| Selectors::parse(list, &[adapter]))
                .filter(|it| !it.is_empty()),
            own: platform::of(adapter).read_settings(reader),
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
