//! All that differs between the platforms that send webhooks. Each has a folder that implements
//! `Source`, and `Chat` if a bot can answer there. The rest of the library knows only those traits.
//!
//! To add one, add its line to `model/adapter.rs` and its folder here.

mod answers;
mod api;
mod chat;
#[warn(missing_docs)]
mod event;
#[warn(missing_docs)]
mod event_builder;
mod hex_hmac;
mod messenger;
mod profile;
mod samples;
mod secrets;
mod source;
mod split;
#[cfg(test)]
pub(crate) mod testing;
#[cfg(test)]
mod tests;
mod verified;

pub use answers::{NotRun, plain_text};
pub(crate) use chat::Chat;
pub use event_builder::EventBuilder;
pub use github::{GitHubApp, rate_limit_wait as github_rate_limit_wait, typed as github_events};
pub use linear::Activity;
pub(crate) use messenger::{About, Allowance, Messenger};
pub use profile::{Api, Permalinks, Profile, Retries, TargetCheck, VariableNames};
pub use samples::{Draft, Sample, Webhook, sample, samples};
pub use secrets::Secrets;
pub(crate) use source::{OwnSettings, Place, Said, Source};
pub(crate) use verified::delivery_id;
pub use verified::{Delivery, Verified, sign, verify};

use crate::model::{Adapter, Summary, Tenant, name, with_every_platform};

// `cargo fmt` does not look into a macro for modules, so `.ci/run` names these folders to rustfmt.
macro_rules! folders {
    ($($variant:ident in $folder:ident: $doc:literal,)*) => {
        $(#[warn(missing_docs)] mod $folder;)*

        pub(crate) fn of(adapter: Adapter) -> &'static dyn Source {
            match adapter {
                $(Adapter::$variant => &$folder::$variant,)*
            }
        }
    };
}
with_every_platform!(folders);

/// For a name that an operator typed. The error does not quote it.
pub fn named(name: &str) -> Result<Adapter, String> {
    Adapter::named(name.trim()).ok_or_else(|| format!("write {}", name::one_of(Adapter::ALL)))
}

pub fn profiles() -> impl Iterator<Item = &'static Profile> + Clone {
    Adapter::ALL.iter().map(|adapter| profile(*adapter))
}

pub fn profile(adapter: Adapter) -> &'static Profile {
    of(adapter).profile()
}

/// With none, the platform's people get no notices.
pub(crate) fn messenger(adapter: Adapter) -> Option<&'static dyn Messenger> {
    Some(of(adapter).chat()?.messenger())
}

/// Whether the event takes access away from the app, which must hear of that to delete what it keeps.
pub(crate) fn withdraws_access(event: &Summary) -> bool {
    let is_it = |it: &&str| match it.split_once('/') {
        Some((kind, detail)) => kind == event.kind && event.detail.as_deref() == Some(detail),
        None => *it == event.kind,
    };
    profile(event.tenant.adapter()).withdrawal_types.iter().any(is_it)
}

pub(crate) fn is_sent_only_once(event: &Summary) -> bool {
    profile(event.tenant.adapter()).retries == Retries::Never
}

pub(crate) fn is_mention(event: &Summary) -> bool {
    event.stands_for_mention || has_a_mentions_type(event)
}

/// Of twins, a run is given the one that ranks higher.
pub(crate) fn mention_rank(event: &Summary) -> (bool, bool) {
    (has_a_mentions_type(event), is_mention(event))
}

/// Only these reach an app that listens for nothing but mentions.
pub(crate) fn has_a_mentions_type(event: &Summary) -> bool {
    profile(event.tenant.adapter()).mention_types.contains(&&*event.kind)
}

/// Fails if the platform cannot have given this id, for one that an operator typed.
pub fn check_tenant_id(tenant: &Tenant) -> Result<(), String> {
    (profile(tenant.adapter()).check_tenant_id)(tenant.id())
        .map_err(|form| format!("{tenant} does not look like a tenant: {form}"))
}
