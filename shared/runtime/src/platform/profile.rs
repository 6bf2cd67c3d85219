//! The facts about a platform that are plain data.

use url::Url;

use crate::model::Adapter;

pub struct Profile {
    pub adapter: Adapter,
    /// As it is written in a sentence.
    pub title: &'static str,
    pub variables: VariableNames,
    pub(crate) default_api_url: &'static str,
    /// What its API answers to a reply that it has posted, for stand-ins to give.
    pub api_success: &'static str,
    /// Fails with the form that its tenants' ids have.
    pub(crate) check_tenant_id: fn(&str) -> Result<(), &'static str>,

    /// The types that its own SDK lists, separated by spaces. They serve only to catch a misspelt
    /// setting: an event whose type is not here is treated like any other.
    pub(crate) event_types: &'static str,
    /// The subtypes or actions of one of those, in the same form.
    pub(crate) event_details: fn(&str) -> &'static str,
    /// Fails with the reason if a name is known to be mistaken for a type.
    pub(crate) check_event_type: fn(&str) -> Result<(), &'static str>,
    /// The types of commands and interactions that `PASS_THROUGH=default` stands for.
    pub(crate) default_pass_through: &'static [&'static str],
    pub(crate) other_forms: &'static [&'static str],
    /// The types that take access away from the app. They pass a block.
    pub(crate) withdrawal_types: &'static [&'static str],
    /// The types of the messages that are addressed to the bot.
    pub(crate) mention_types: &'static [&'static str],

    /// The header that numbers its retries. With none, its events are never parked.
    pub retry_header: Option<&'static str>,
    /// Its own headers that an app may set on an answer that is passed through.
    pub(crate) answer_headers: &'static [&'static str],
    /// The members that a JSON body must have before `sign` can fill them in and sign it.
    pub required_members: &'static [&'static str],

    pub permalinks: Option<Permalinks>,

    /// Where its usual framework listens, which is the path that a function target is given.
    pub app_path: &'static str,
    pub target_check: TargetCheck,
}

/// The variables that every platform has one of.
pub struct VariableNames {
    pub secret: &'static str,
    pub token: &'static str,
    pub api_url: &'static str,
    pub target: &'static str,
    pub events: &'static str,
}

/// How to show that a target is the app, without running a handler.
#[derive(Clone, Copy)]
pub enum TargetCheck {
    /// Every app answers a signed request of this type by echoing its challenge. Only an app that
    /// does so is believed when its 404 says that it has no listener for an event.
    Handshake { kind: &'static str, body: fn(challenge: &str) -> String },
    /// There is no handshake, so the app can only be seen to refuse a wrong signature. The
    /// operator is told to send `sample`. The gate itself is checked with a well-signed request
    /// that is no event, and must answer that it lacks the field `missing`.
    WrongSignature { sample: &'static str, missing: &'static str },
}

/// Links to messages, by which an operator can name an event.
pub struct Permalinks {
    /// None if the link is not one of these.
    pub end_of_event_id: fn(&Url) -> Option<String>,
    pub where_to_find: &'static str,
}
