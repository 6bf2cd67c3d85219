//! The settings of runs that report back.

use std::collections::BTreeMap;
use std::time::Duration;

use url::Url;

use super::choices::Completion;
use super::{PlatformSettings, Purpose};
use crate::model::Adapter;
use crate::ports::Reader;
use crate::ports::parse::{choice, parse_duration, web_url};

const LONGEST_LEASE: Duration = Duration::from_secs(3600);

#[derive(Clone, Debug)]
pub struct Callbacks {
    /// False under `COMPLETION=response`, when only connectors send them.
    pub are_for_apps: bool,
    /// The app chooses for each run, by whether it sends a callback before it answers.
    pub are_offered: bool,
    /// The silence that is taken for a crash, in whole seconds.
    pub lease: Duration,
    /// The longest that a run which reports back may take.
    pub run_timeout: Duration,
    /// The gate's own address. Only the worker needs it.
    pub gate_url: Option<Url>,
}

impl Callbacks {
    /// None if no run can report back.
    pub(super) fn read(
        reader: &mut Reader<'_>,
        purpose: Purpose,
        platforms: &BTreeMap<Adapter, PlatformSettings>,
        run_timeout: Duration,
    ) -> Option<Self> {
        let completion = reader.or("COMPLETION", "auto", choice);
        // A stack that does not use them may have these names for something else.
        let [_, gate_url] = ["HEARTBEAT_TIMEOUT", "CALLBACK_URL"].map(|name| reader.text(name));
        let has_a_url_target = platforms.values().any(PlatformSettings::targets_a_url);
        let has_connectors = platforms.values().any(PlatformSettings::targets_connectors);
        match completion {
            Completion::Response if !has_connectors => return None,
            Completion::Auto if !has_a_url_target && !has_connectors => return None,
            Completion::Callback if gate_url.is_none() && purpose == Purpose::Worker => {
                reader.mistake("CALLBACK_URL", "must be set for COMPLETION=callback");
            }
            Completion::Auto | Completion::Callback | Completion::Response => {}
        }
        Some(Self {
            are_for_apps: completion != Completion::Response,
            are_offered: completion == Completion::Auto,
            lease: reader.or("HEARTBEAT_TIMEOUT", "60s", parse_lease),
            run_timeout,
            gate_url: reader.optional("CALLBACK_URL", parse_gate_url),
        })
    }
}

fn parse_lease(text: &str) -> Result<Duration, String> {
    match parse_duration(text)? {
        lease if (Duration::from_secs(1)..=LONGEST_LEASE).contains(&lease) => {
            Ok(Duration::from_secs(lease.as_secs()))
        }
        _ => Err(format!("{text:?} is not from 1s to 1h")),
    }
}

fn parse_gate_url(text: &str) -> Result<Url, String> {
    let url = web_url(text)?;
    if url.query().or(url.fragment()).is_some() {
        return Err("a path is added to it, so it may have no query or fragment".into());
    }
    Ok(url)
}
