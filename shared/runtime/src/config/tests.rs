use std::time::Duration;

use proptest::prelude::*;
use proptest::sample::select;
use tidegate_tests::fixtures::index;

use super::{Purpose, Settings};
use crate::model::Adapter;
use crate::platform::testing::{fixture, seeded};
use crate::ports::Variables;
use crate::ports::parse::parse_duration;

fn parse(variables: &[(&str, &str)]) -> Result<Settings, String> {
    Settings::parse(&Variables::from_iter(variables.to_vec()), Purpose::Worker)
        .map_err(|it| it.to_string())
}

fn mistakes(variables: &[(&str, &str)]) -> String {
    parse(variables).err().unwrap_or_else(|| panic!("{variables:?} was taken"))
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
    let report =
        Settings::load(&Variables::from_iter(wrong), Purpose::Ingress).err().unwrap().to_string();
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
    assert!(parse(&[("LINEAR_EVENTS", " , ")]).unwrap().platform(Adapter::Linear).events.is_none());
}

#[test]
fn a_misspelt_form_is_refused_with_the_types_listed() {
    assert!(mistakes(&[("PASS_THROUGH", "view_submissions")]).contains("the types are"));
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

fn warnings_about(name: &str, value: &str) -> Vec<String> {
    let variables = Variables::from_iter([(name, value)]);
    let settings = Settings::parse(&variables, Purpose::Worker).unwrap();
    settings.warnings(&variables).iter().map(ToString::to_string).collect()
}

#[test]
fn each_likely_mistake_is_named_with_what_was_probably_meant() {
    for (name, value, advice) in [
        ("SLACK_EVENTS", "app_mentions", "the nearest is app_mention."),
        ("SLACK_EVENTS", "all", "leave the list empty"),
        ("SLACK_EVENTS", "app_mention/*", "write app_mention alone"),
        ("SLACK_EVENTS", "team_join/user", "write team_join alone"),
        ("SLACK_EVENTS", "message/file_shared", "the nearest is message/file_share."),
        ("SLACK_EVENTS", "app_mention,", "SAM"),
        ("SLACK_EVENTS", "Comment", "no event is known"),
        ("LINEAR_EVENTS", "Comments", "the nearest is Comment."),
        ("LINEAR_EVENTS", "Comment:create", "did you mean Comment/create?"),
        ("LINEAR_EVENTS", "Comment/created", "the nearest is Comment/create."),
        ("LINEAR_EVENTS", "AgentSessionEvent/create", "AgentSessionEvent/created"),
        ("PASS_THROUGH", "default,entity_detail_requested", "entity_details_requested"),
        ("LINEAR_APP_USER_IDS", "kettle", "UUID"),
        ("TENANT_LIMITS", "slack:U0MIRA=5", "begins with T"),
        ("RETRY_BACKOFF", "1000", "write 1000ms or 1000s"),
        ("RETRY_BACKOFF", "6h", "no failure would be retried"),
        ("DETACH_TIMEOUT", "30000", "30000ms"),
        ("DEBOUNCE_INTERVAL", "1500", "25m"),
        ("MAX_DETACHED_PER_TENNANT", "5", "did you mean MAX_DETACHED_PER_TENANT?"),
        ("MaxDetached", "5", "did you mean MAX_DETACHED?"),
        ("SLACK_SIGNING_SECRET", "\"hush\"", "quotation mark"),
    ] {
        let [warning] =
            warnings_about(name, value).try_into().unwrap_or_else(|it| panic!("{value}: {it:?}"));
        assert!(
            warning.starts_with(name) && warning.contains(advice) && !warning.contains("hush"),
            "{warning}"
        );
    }
}

#[test]
fn ordinary_settings_and_every_fixtures_type_raise_no_warning() {
    let files = index()
        .into_iter()
        .filter(|it| !it["tenant_key"].is_null())
        .map(|it| it["file"].as_str().unwrap().to_owned());
    for event in files
        .filter(|it| it.ends_with(".json") && !it.contains("rate-limited"))
        .map(|it| fixture(&it).summary())
    {
        let name = format!("{}_EVENTS", event.tenant.adapter()).to_uppercase();
        let entry = Vec::from_iter([event.kind].into_iter().chain(event.detail)).join("/");
        for name in [&name, "PASS_THROUGH"] {
            assert_eq!(warnings_about(name, &entry), [""; 0]);
        }
    }
    for (name, value) in [
        ("SLACK_EVENTS", "APP_MENTION, +brand_new, +message/brand_new"),
        ("PASS_THROUGH", "default,/deploy,block_actions/open,Issue"),
        ("RETRY_BACKOFF", "30"),
        ("RETRY_BACKOFF", "1000s"),
        ("DETACH_TIMEOUT", "14400"),
        ("DOCKER_TIMEOUT", "5"),
        ("SLACK_BOT_TOKEN_2", "anything"),
        ("SLACK_APP_URL", "anything"),
        ("SLACK_APP_TOKEN", "anything"),
    ] {
        assert_eq!(warnings_about(name, value), [""; 0]);
    }
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn any_value_of_any_setting_is_taken_or_refused_by_name(name in select(Vec::from_iter(Settings::variable_names())), value in prop_oneof!["(?s).{0,30}", "[0-9.mshd:=,/ -]{0,25}", "(slack|linear):.{0,5}=[0-9-]{0,11}"]) {
        let variables = Variables::from_iter([(&name, &value)]);
        if let Err(report) = Settings::parse(&variables, Purpose::Worker) {
            prop_assert!(report.to_string().contains(&name), "{}", report);
        }
    }

    #[test]
    fn any_limit_in_range_is_taken_with_any_spaces_around_it(limit in 1..=1_000_000u32, before in "[ \t]{0,3}", after in "[ \n]{0,3}") {
        let variables = Variables::from_iter([("MAX_DETACHED", format!("{before}{limit}{after}"))]);
        prop_assert_eq!(Settings::parse(&variables, Purpose::Worker).unwrap().limits.global, limit);
    }

    #[test]
    fn a_duration_reads_back_in_every_unit(number in 0..1_000_000u64, (unit, millis) in select(&[("", 1000), ("ms", 1), ("s", 1000), ("m", 60_000), ("h", 3_600_000)][..])) {
        prop_assert_eq!(parse_duration(&format!("{number}{unit}")), Ok(Duration::from_millis(number * millis)));
    }
}
