//! Whose work an event is.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use super::{Adapter, name};

/// One installation of a bot, written as its platform and its id there, such as `slack:T123`.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Tenant {
    adapter: Adapter,
    id: String,
}

impl Tenant {
    /// The id of the one tenant for a platform's events that name none.
    pub(crate) const SHARED: &str = "shared";

    pub(crate) fn new(adapter: Adapter, id: &str) -> Self {
        Self { adapter, id: name::part(id) }
    }

    /// The platform that the bot is installed on.
    pub fn adapter(&self) -> Adapter {
        self.adapter
    }

    /// The platform's id for the installation, such as Slack's team id (its enterprise id, for an
    /// org-wide install) or Linear's organization id. It can be empty if the event named none.
    pub fn id(&self) -> &str {
        &self.id
    }

    /// The form in which operators' rules are matched, so that the case they type is no matter.
    pub fn lowercased(&self) -> Self {
        Self { adapter: self.adapter, id: self.id.to_ascii_lowercase() }
    }
}

impl fmt::Display for Tenant {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.adapter, self.id)
    }
}

/// For an error message.
pub fn how_to_write_a_tenant() -> String {
    format!("write {}", name::one_of(Adapter::ALL.iter().map(|it| format!("{it}:<id>"))))
}

/// The text does not name a tenant.
#[derive(Debug, thiserror::Error)]
#[error("{0:?} is not a tenant: {how}", how = how_to_write_a_tenant())]
pub struct ParseTenantError(String);

impl FromStr for Tenant {
    type Err = ParseTenantError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let parsed = text.split_once(':').and_then(|(adapter, id)| {
            let (adapter, id) = (Adapter::named(adapter.trim())?, id.trim().to_owned());
            let is_name = |byte: u8| byte.is_ascii_alphanumeric() || b"-_.:%~".contains(&byte);
            id.bytes().all(is_name).then_some(Self { adapter, id })
        });
        parsed.ok_or_else(|| ParseTenantError(text.to_owned()))
    }
}

impl TryFrom<String> for Tenant {
    type Error = ParseTenantError;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        text.parse()
    }
}

impl From<Tenant> for String {
    fn from(tenant: Tenant) -> Self {
        tenant.to_string()
    }
}
