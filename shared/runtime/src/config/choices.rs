//! The settings that are one of a few words.

use serde::Serialize;
use strum::{Display, EnumString, VariantNames};

#[derive(Clone, Copy, Debug, PartialEq, Eq, EnumString, VariantNames, Display, Serialize)]
#[strum(serialize_all = "lowercase")]
#[serde(rename_all = "lowercase")]
pub enum Dispatch {
    Deferred,
    Sync,
}

/// What a target's 404 is taken to mean, on a platform that has a handshake.
#[derive(Clone, Copy, Debug, PartialEq, Eq, EnumString, VariantNames)]
#[strum(serialize_all = "lowercase")]
pub enum NotFound {
    /// No listener, if the target then answers a handshake.
    Check,
    /// No listener, always.
    Unhandled,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, EnumString, VariantNames)]
#[strum(serialize_all = "lowercase")]
pub enum Completion {
    Auto,
    Response,
    Callback,
}
