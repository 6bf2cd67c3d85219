use std::collections::BTreeSet;
use std::time::Duration;

use tidegate::internal::{Purpose, Settings, Variables, load, variables_read};
use tidegate_tests::fixtures::path;
use tidegate_tests::template::template;

pub fn parse(variables: &[(&str, &str)]) -> Result<Settings, String> {
    Settings::parse(&Variables::from_iter(variables.to_vec()), Purpose::Worker)
        .map_err(|it| it.to_string())
}

pub fn mistakes(variables: &[(&str, &str)]) -> String {
    parse(variables).err().unwrap_or_else(|| panic!("{variables:?} was taken"))
}

/// Every setting that has a default.
pub fn described(it: &Settings) -> String {
    let times = [
        it.detach_timeout,
        it.expiry_grace,
        it.handler_timeout,
        it.worker_timeout,
        it.retry_backoff,
        it.park_timeout,
        it.debounce_interval,
    ];
    let numbers = (it.max_attempts, it.worker_concurrency, it.park_at_retry, it.message_bytes);
    let choices = (it.dispatch, it.strategy, it.merge_twins, it.not_found, &it.pass_through);
    format!("{:?}", (&it.limits, times, numbers, choices, &it.slack.api_url, &it.linear.api_url))
}

#[test]
fn the_settings_page_has_every_variable_with_its_default_and_its_parameter() {
    let (page, template) = (std::fs::read_to_string(path("docs/settings.md")).unwrap(), template());
    let page = page.split("## Set by the template").next().unwrap();
    let mut documented = BTreeSet::new();
    for row in page.lines().filter(|line| line.starts_with("| `")) {
        let cells = Vec::from_iter(
            row.split('|').skip(1).map(|cell| cell.split('`').nth(1).unwrap_or_default()),
        );
        let (name, parameter, default) = (cells[0], cells[1], cells[2]);
        assert_eq!(
            described(&parse(&[(name, default)]).unwrap()),
            described(&parse(&[]).unwrap()),
            "{name}"
        );
        let deployed = &template["Globals"]["Function"]["Environment"]["Variables"][name];
        assert!(
            deployed.is_null() == parameter.is_empty() && deployed.to_string().contains(parameter),
            "{name}"
        );
        documented.insert(name.to_owned());
    }
    assert_eq!(documented, variables_read());
}

#[test]
fn zero_and_negative_settings_are_refused_by_name() {
    let positive = [
        "MAX_DETACHED",
        "DETACH_TIMEOUT",
        "EXPIRY_GRACE",
        "HANDLER_TIMEOUT",
        "WORKER_TIMEOUT",
        "MAX_ATTEMPTS",
        "RETRY_BACKOFF",
        "WORKER_CONCURRENCY",
    ];
    for name in positive {
        for value in ["0", "-1", "many", "99999999999999999999999"] {
            assert!(mistakes(&[(name, value)]).contains(&format!("{name}: \"{value}\"")));
        }
    }
    assert!(mistakes(&[("MAX_DETACHED_PER_TENANT", "-1")]).contains("MAX_DETACHED_PER_TENANT"));
    for list in
        ["slack:T1=0", "slack:T1=-1", "T1=5", "teams:T1=5", "slack:T1", "slack:T1=1,slack:t1=2"]
    {
        assert!(mistakes(&[("TENANT_LIMITS", list)]).contains("TENANT_LIMITS"));
    }
}

#[test]
fn every_mistake_is_reported_at_once() {
    let wrong = [
        ("MAX_DETACHED", "0"),
        ("ADMISSION", "ajar"),
        ("SLACK_TARGET", "ftp://secret@host"),
        ("SLACK_EVENTS", "a b"),
    ];
    let report = load(&Variables::from_iter(wrong), Purpose::Ingress).err().unwrap().to_string();
    for name in wrong.map(|(name, _)| name).iter().chain(&[
        "QUEUE_URL",
        "EVENTS_TABLE",
        "SLACK_SIGNING_SECRET",
    ]) {
        assert!(report.contains(&format!("  {name}: ")), "{name} is not in {report}");
    }
    assert!(!report.contains("secret@"));
}

#[test]
fn a_handler_timeout_beyond_the_function_or_the_ticket_is_refused_naming_both() {
    for bound in ["WORKER_TIMEOUT", "DETACH_TIMEOUT"] {
        let report = mistakes(&[("HANDLER_TIMEOUT", "10m"), (bound, "330")]);
        assert!(report.contains("HANDLER_TIMEOUT") && report.contains(bound), "{report}");
    }
}

#[test]
fn an_allow_list_that_could_match_nothing_does_not_filter_everything() {
    assert!(mistakes(&[("SLACK_EVENTS", "app_mention,message.im")]).contains("\"message\""));
    assert!(parse(&[("LINEAR_EVENTS", " , ")]).unwrap().linear.events.is_none());
}

#[test]
fn a_target_needs_a_secret_to_sign_with() {
    assert!(mistakes(&[("LINEAR_TARGET", "http://127.0.0.1:1")]).contains("LINEAR_WEBHOOK_SECRET"));
}

#[test]
fn durations_take_units_or_bare_seconds_and_blank_is_unset() {
    for (text, millis) in [
        ("500ms", 500),
        (" 30 ", 30_000),
        ("1.5", 1500),
        ("5M", 300_000),
        ("1m 30s", 90_000),
        ("", 5000),
    ] {
        assert_eq!(
            parse(&[("RETRY_BACKOFF", text)]).unwrap().retry_backoff,
            Duration::from_millis(millis)
        );
    }
}

#[test]
fn sync_dispatch_does_not_validate_the_limits() {
    assert!(
        parse(&[("DISPATCH", "SYNC"), ("MAX_DETACHED", "0"), ("MAX_DETACHED_PER_TENANT", "-1")])
            .is_ok()
    );
}
