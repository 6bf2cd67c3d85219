//! The facts about a platform that are plain data.

use url::Url;

use super::Sample;
use crate::model::Adapter;

pub struct Profile {
    pub adapter: Adapter,
    /// As it is written in a sentence.
    pub title: &'static str,
    pub variables: VariableNames,
    /// A platform has one if it is a `Chat`.
    pub api: Option<Api>,
    /// Fails with the form that its tenants' ids have.
    pub(crate) check_tenant_id: fn(&str) -> Result<(), &'static str>,

    pub retries: Retries,
    /// The headers of a request that are stored with its event, for the app to get.
    pub kept_headers: &'static [&'static str],
    /// Those of them that can name a delivery. One is logged even if its request is turned away.
    pub(crate) id_headers: &'static [&'static str],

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
    /// What takes access away from the app, as `type` or `type/detail`. It passes a block.
    pub(crate) withdrawal_types: &'static [&'static str],
    /// The types of the messages that are addressed to the bot.
    pub(crate) mention_types: &'static [&'static str],

    /// Its own headers that an app may set on an answer that is passed through.
    pub(crate) answer_headers: &'static [&'static str],
    /// The members that a JSON body must have before `sign` can fill them in and sign it.
    pub required_members: &'static [&'static str],

    pub permalinks: Option<Permalinks>,

    /// Where its usual framework listens, which is the path that a function target is given.
    pub app_path: &'static str,
    pub target_check: TargetCheck,

    /// The first is the one that an operator is told to send.
    pub samples: &'static [Sample],
    pub sample_tenant: &'static str,
}

impl Profile {
    /// A start for a platform's own, with none of the features that it can do without.
    pub(super) const fn plain(
        adapter: Adapter,
        title: &'static str,
        variables: VariableNames,
    ) -> Self {
        Self {
            adapter,
            title,
            variables,
            api: None,
            check_tenant_id: |_| Ok(()),
            retries: Retries::Unnumbered,
            kept_headers: &[],
            id_headers: &[],
            event_types: "",
            event_details: |_| "",
            check_event_type: |_| Ok(()),
            default_pass_through: &[],
            other_forms: &[],
            withdrawal_types: &[],
            mention_types: &[],
            answer_headers: &[],
            required_members: &[],
            permalinks: None,
            app_path: "/",
            target_check: TargetCheck::WrongSignature,
            samples: &[],
            sample_tenant: "T0SAMPLE",
        }
    }

    /// None unless it is one of the platform's types, in any case.
    pub(crate) fn spelling_of(&self, kind: &str) -> Option<&'static str> {
        self.event_types.split_whitespace().find(|it| it.eq_ignore_ascii_case(kind))
    }

    /// The variables that give access to its API.
    pub fn credentials(&self) -> &'static [&'static str] {
        self.api.as_ref().map_or(&[], |it| it.credentials)
    }

    /// The same, for a message that says what to set.
    pub(crate) fn ways_to_a_token(&self) -> String {
        match self.credentials() {
            [] => String::new(),
            [token] => (*token).into(),
            [token, others @ ..] => format!("{}, or {token}", others.join(" and ")),
        }
    }
}

/// The variables that every platform has one of.
pub struct VariableNames {
    pub secret: &'static str,
    pub target: &'static str,
    pub events: &'static str,
}

/// Where a bot's replies go.
pub struct Api {
    pub url_variable: &'static str,
    pub(crate) default_url: &'static str,
    /// The variable for the stack's one token, and then any others that are as secret.
    pub credentials: &'static [&'static str],
    /// What it answers to a reply that it has posted, for stand-ins to give.
    pub success: &'static str,
}

impl Api {
    pub fn token_variable(&self) -> &'static str {
        self.credentials[0]
    }
}

/// What a platform does about a delivery that has failed.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Retries {
    /// It sends it again a few times, and counts them in this header. The last can be parked.
    Numbered(&'static str),
    /// It sends it again for hours, so nothing is parked.
    Unnumbered,
    /// A busy answer would lose the event, so every one that finds no room is parked.
    Never,
}

/// How to show that a target is the app, without running a handler.
#[derive(Clone, Copy)]
pub enum TargetCheck {
    /// Every app answers a signed request of this type by echoing its challenge. Only an app that
    /// does so is believed when its 404 says that it has no listener for an event.
    Handshake { kind: &'static str, body: fn(challenge: &str) -> String },
    /// There is no handshake, so the app can only be seen to refuse a wrong signature.
    WrongSignature,
}

/// Links to messages, by which an operator can name an event.
pub struct Permalinks {
    /// One or more whole parts of the ids of the events that it names. None if it is no such link.
    pub part_of_event_id: fn(&Url) -> Option<String>,
    pub where_to_find: &'static str,
}
