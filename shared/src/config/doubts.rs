//! Settings that are valid and are unlikely to say what was meant. Earlier releases took them, so
//! none stops a function from starting: each is logged, and fails `tidegate doctor`.

use std::fmt;

use humantime::format_duration;

use super::spelling::slip_for;
use super::{Settings, Variables, parse_duration, secret_variable, token_variable, variables_read};
use crate::strategy::Strategy;
use crate::tenant::Adapter;

/// For each, the least bare number that is likelier to be milliseconds than seconds, unless it
/// makes whole hours.
const LIKELY_MILLISECONDS: [(&str, u64); 5] = [
    ("DETACH_TIMEOUT", 10_000),
    ("DEBOUNCE_INTERVAL", 100),
    ("RETRY_BACKOFF", 500),
    ("EXPIRY_GRACE", 1000),
    ("HANDLER_TIMEOUT", 1000),
];

const LISTS: [&str; 5] =
    ["SLACK_EVENTS", "LINEAR_EVENTS", "PASS_THROUGH", "TENANT_LIMITS", "LINEAR_APP_USER_IDS"];

pub struct Doubt {
    pub setting: String,
    /// It never quotes a secret.
    pub why: String,
}

impl fmt::Display for Doubt {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.setting, self.why)
    }
}

pub fn doubts(variables: &Variables, settings: &Settings) -> Vec<Doubt> {
    let mut doubts = misspelt_variables(variables);
    let mut doubt =
        |setting: &str, why: String| doubts.push(Doubt { setting: setting.into(), why });

    for (name, adapter) in [("SLACK_EVENTS", Adapter::Slack), ("LINEAR_EVENTS", Adapter::Linear)] {
        let wanted = settings.platform(adapter).events.iter();
        wanted.flat_map(|it| it.unknown_events(&[adapter])).for_each(|why| doubt(name, why));
        for name in [secret_variable(adapter), token_variable(adapter)] {
            if variables.get(name).is_some_and(|it| it.contains(['"', '\''])) {
                doubt(name, "it holds a quotation mark, which is read as part of it".into());
            }
        }
    }
    for why in settings.pass_through.unknown_shapes() {
        doubt("PASS_THROUGH", why);
    }
    for id in settings.linear_app_user_ids.iter().filter(|it| uuid::Uuid::try_parse(it).is_err()) {
        let why = format!("{id:?} is no Linear id, so the bot may answer itself: give its UUID");
        doubt("LINEAR_APP_USER_IDS", why);
    }
    for why in settings.limits.tenants.values().filter_map(|(tenant, _)| tenant.misshapen()) {
        doubt("TENANT_LIMITS", why);
    }
    for (name, least) in LIKELY_MILLISECONDS {
        let bare = variables
            .get(name)
            .filter(|it| it.parse().is_ok_and(|it: u64| it >= least && !it.is_multiple_of(3600)));
        if let Some((number, Ok(read))) = bare.map(|it| (it, parse_duration(it))) {
            let read = format_duration(read);
            doubt(
                name,
                format!("{number} is read as seconds, {read}: write {number}ms or {number}s"),
            );
        }
    }
    for name in LISTS.into_iter().filter(|it| variables.get(it).is_some_and(|it| it.ends_with(',')))
    {
        doubt(name, "it ends in a comma, as when SAM has cut a value at its first space".into());
    }
    let window = format!(
        "a run must start within {} of admission",
        format_duration(settings.longest_wait())
    );
    if settings.strategy == Strategy::Debounce
        && settings.debounce_interval >= settings.longest_wait()
    {
        doubt("DEBOUNCE_INTERVAL", format!("{window}, so every message would expire: lower it"));
    }
    if settings.max_attempts > 1 && settings.retry_backoff >= settings.longest_wait() {
        doubt("RETRY_BACKOFF", format!("{window}, so no failure would be retried: lower it"));
    }
    doubts
}

/// Variables that nothing reads, and whose names are nearly those of settings.
pub fn misspelt_variables(variables: &Variables) -> Vec<Doubt> {
    let known = variables_read();
    // Other programs' variables are a slip away from these, as `SLACK_APP_URL` is.
    let distinctive = || known.iter().map(String::as_str).filter(|it| !it.ends_with("_URL"));
    let unread = variables.iter().map(|(name, _)| name).filter(|name| !known.contains(*name));
    let doubt = |name: &str| {
        let meant = slip_for(name, distinctive())?;
        // `DOCKER_TIMEOUT` and `SLACK_BOT_TOKEN_2` are someone else's.
        let is_anothers = !name.to_ascii_uppercase().starts_with(&meant[..1])
            || name.starts_with(&format!("{meant}_"));
        (!is_anothers).then(|| Doubt {
            setting: name.into(),
            why: format!("it is no setting; did you mean {meant}?"),
        })
    };
    unread.filter(|name| variables.get(name).is_some()).filter_map(doubt).collect()
}
