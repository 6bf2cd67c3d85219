//! Settings that are valid and are unlikely to say what was meant. Earlier releases took them, so
//! none stops a function from starting: each is logged, and fails `tidegate doctor`.

use humantime::format_duration;

use super::{Dispatch, PlatformSettings, Settings, Target, secret_variables};
use crate::model::{NoticeMode, Rate, SettingWarning, Strategy};
use crate::ports::Variables;
use crate::ports::parse::{check_list_end, parse_duration};
use crate::ports::spelling::typo_of;
use crate::{platform, telemetry};

/// For each, the least bare number that is likelier to be milliseconds than seconds, unless it
/// makes whole hours.
const LIKELY_MILLISECONDS: [(&str, u64); 6] = [
    ("WAIT_NOTICE_AFTER", 1000),
    ("DETACH_TIMEOUT", 10_000),
    ("DEBOUNCE_INTERVAL", 100),
    ("RETRY_BACKOFF", 500),
    ("EXPIRY_GRACE", 1000),
    ("HANDLER_TIMEOUT", 1000),
];

impl Settings {
    /// `variables` are those that the settings were read from.
    pub fn warnings(&self, variables: &Variables) -> Vec<SettingWarning> {
        let mut warnings = misspelt_variables(variables);
        for platform in self.platforms() {
            warnings.extend(of_platform(platform, variables));
        }
        let tenants = self.limits.tenants.values();
        let tenants = tenants.filter_map(|(tenant, _)| platform::check_tenant_id(tenant).err());
        warnings.extend(of_list(variables, "PASS_THROUGH", self.pass_through.unknown_shapes()));
        warnings.extend(of_list(variables, "TENANT_LIMITS", tenants));
        warnings.extend(likely_milliseconds(variables));
        warnings.extend(retired(variables));
        warnings.extend(self.waits_that_outlast_a_ticket());
        warnings.extend(self.unused_without_a_queue(variables));
        warnings
    }

    pub fn log_warnings(&self, variables: &Variables) {
        self.warnings(variables).iter().for_each(telemetry::setting_warning);
    }

    fn waits_that_outlast_a_ticket(&self) -> impl Iterator<Item = SettingWarning> {
        let longest = self.longest_wait();
        let rule = format!("a run must start within {} of admission", format_duration(longest));
        let debounce =
            (self.strategy.waits_for_quiet() && self.debounce_interval >= longest).then(|| {
                warning(
                    "DEBOUNCE_INTERVAL",
                    format!("{rule}, so every message would expire: lower it"),
                )
            });
        let backoff = (self.max_attempts > 1 && self.retry_backoff >= longest).then(|| {
            warning("RETRY_BACKOFF", format!("{rule}, so no failure would be retried: lower it"))
        });
        let tells_of_waits = matches!(self.notices, NoticeMode::All | NoticeMode::Forward);
        let notice = (tells_of_waits && self.wait_notice_after >= longest).then(|| {
            warning("WAIT_NOTICE_AFTER", format!("{rule}, so no wait would be told of: lower it"))
        });
        debounce.into_iter().chain(backoff).chain(notice)
    }

    fn unused_without_a_queue(
        &self,
        variables: &Variables,
    ) -> impl Iterator<Item = SettingWarning> {
        // Under `sync` the limits are not read.
        let has_rate = variables.get("TENANT_RATE").is_some_and(|it| it.parse() != Ok(Rate::NONE));
        let is_sync = self.dispatch == Dispatch::Sync;
        [
            ("TENANT_RATE", has_rate),
            ("MAX_BOT_TURNS", self.max_bot_turns > 0),
            ("STRATEGY", self.strategy == Strategy::Burst),
        ]
        .into_iter()
        .filter(move |(_, is_set)| *is_set && is_sync)
        .map(|(name, _)| warning(name, "it has no effect with DISPATCH=sync, which queues nothing"))
    }

    /// Those of `variables` that anyone may be told, for `doctor` to check: no secret and no URL.
    /// A misspelt name is told without its value, which could be anything.
    pub fn public_variables(variables: &Variables) -> Variables {
        let is_private = |name: &str| {
            name.ends_with("_TARGET")
                || name.ends_with("_URL")
                || secret_variables().contains(&name)
        };
        let known = Self::variable_names();
        let told = variables.iter().filter(|(name, _)| known.contains(*name) && !is_private(name));
        let mut told = Variables::from_iter(told);
        // The defaults of other settings depend on what kind a target is.
        for name in platform::profiles().map(|it| it.variables.target) {
            match variables.get(name).map(Target::parse) {
                Some(Ok(Target::Url(_))) => told.set(name, "http://hidden.invalid"),
                Some(Ok(Target::Connect)) => told.set(name, Target::CONNECT),
                _ => {}
            }
        }
        misspelt_variables(variables).into_iter().for_each(|it| told.set(it.setting, "(set)"));
        told
    }
}

fn retired(variables: &Variables) -> impl Iterator<Item = SettingWarning> {
    let is_fifo = variables.get("SCHEDULER").is_some_and(|it| it.eq_ignore_ascii_case("fifo"));
    let why =
        "there is one scheduler now. To let one tenant fill the backlog, set BACKLOG_SHARES=off";
    is_fifo.then(|| warning("SCHEDULER", why)).into_iter()
}

fn warning(setting: &str, why: impl Into<String>) -> SettingWarning {
    SettingWarning { setting: setting.into(), why: why.into() }
}

fn of_platform(settings: &PlatformSettings, variables: &Variables) -> Vec<SettingWarning> {
    let profile = platform::profile(settings.adapter);
    let names = &profile.variables;
    let unknown = settings.events.iter().flat_map(|it| it.unknown_events(&[settings.adapter]));
    let quoted = [names.secret]
        .into_iter()
        .chain(profile.credentials().iter().copied())
        .filter(|name| variables.get(name).is_some_and(|it| it.contains(['"', '\''])))
        .map(|name| warning(name, "it holds a quotation mark, which is read as part of it"));
    let own = settings.own.warnings.iter().cloned();
    of_list(variables, names.events, unknown).chain(quoted).chain(own).collect()
}

/// Warns of each of `mistakes`, and of a list that seems to have been cut short.
fn of_list(
    variables: &Variables,
    name: &str,
    mistakes: impl IntoIterator<Item = String>,
) -> impl Iterator<Item = SettingWarning> {
    let cut_short = check_list_end(variables.get(name).unwrap_or_default()).err();
    mistakes.into_iter().chain(cut_short).map(move |why| warning(name, why))
}

fn likely_milliseconds(variables: &Variables) -> impl Iterator<Item = SettingWarning> {
    LIKELY_MILLISECONDS.into_iter().filter_map(|(name, least)| {
        let is_likely = |number: u64| number >= least && !number.is_multiple_of(3600);
        let number = variables.get(name).filter(|it| it.parse().is_ok_and(is_likely))?;
        let read = format_duration(parse_duration(number).ok()?);
        let why = format!("{number} is read as seconds, {read}: write {number}ms or {number}s");
        Some(warning(name, why))
    })
}

/// Variables that nothing reads, and whose names are nearly those of settings.
fn misspelt_variables(variables: &Variables) -> Vec<SettingWarning> {
    let known = Settings::variable_names();
    // Other programs' variables are one typo away from these, as `SLACK_APP_URL` is.
    let distinctive = || known.iter().map(String::as_str).filter(|it| !it.ends_with("_URL"));
    let unread = variables.iter().map(|(name, _)| name).filter(|name| !known.contains(*name));
    let misspelling = |name: &str| {
        // `DOCKER_TIMEOUT` and `SLACK_BOT_TOKEN_2` are someone else's. Going by the first letter
        // also spares a cold start comparing most of Lambda's own variables.
        let initial = name.get(..1)?.to_ascii_uppercase();
        let meant = typo_of(name, distinctive().filter(|it| it.starts_with(&initial)))?;
        let is_anothers = name.starts_with(&format!("{meant}_"));
        (!is_anothers).then(|| warning(name, format!("it is no setting; did you mean {meant}?")))
    };
    unread.filter(|name| variables.get(name).is_some()).filter_map(misspelling).collect()
}
