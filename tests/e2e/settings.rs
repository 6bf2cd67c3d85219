use std::collections::BTreeSet;

use tidegate_runtime::config::{Purpose, Settings};
use tidegate_runtime::ports::{Queue, Variables};
use tidegate_tests::fixtures::{edited, fixture, mention, path, summary_under};
use tidegate_tests::rig::Rig;
use tidegate_tests::template::template;

pub fn parse(variables: &[(&str, &str)]) -> Result<Settings, String> {
    Settings::parse(&Variables::from_iter(variables.to_vec()), Purpose::Worker)
        .map_err(|it| it.to_string())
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
        it.wait_notice_after,
    ];
    let numbers = (it.max_attempts, it.park_at_retry, it.message_bytes, it.max_bot_turns);
    let choices = (
        it.dispatch,
        it.has_backlog_shares,
        it.strategy,
        it.notices,
        it.not_found,
        &it.pass_through,
        &it.callbacks,
    );
    let api_urls = Vec::from_iter(it.platforms().map(|platform| &platform.api_url));
    // `MERGE_TWINS` shows only in the ids that it gives.
    let mention = summary_under(it, &fixture("slack-app-mention.json")).id;
    format!("{:?}", (&it.limits, times, numbers, choices, api_urls, mention))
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
        let sections =
            [&template["Resources"]["Worker"]["Properties"], &template["Globals"]["Function"]];
        let [own, shared] = sections.map(|it| &it["Environment"]["Variables"][name]);
        let deployed = if own.is_null() { shared } else { own };
        assert!(
            deployed.is_null() == parameter.is_empty() && deployed.to_string().contains(parameter),
            "{name}"
        );
        documented.insert(name.to_owned());
    }
    assert_eq!(documented, Settings::variable_names());
}

#[tokio::test]
async fn a_type_that_this_release_does_not_know_is_warned_of_and_still_works() {
    for (list, warnings) in [("brand_new", 1), ("+brand_new", 0)] {
        let rig = Rig::ingress_only(&[("SLACK_EVENTS", list)]).await;
        rig.admit(&edited(&mention("T1"), |it| it["event"]["type"] = "brand_new".into())).await;
        assert_eq!(
            (rig.in_flight().await, rig.logs.named("doubtful_setting").len()),
            (1, warnings)
        );
    }
}

#[test]
fn the_workers_are_as_many_as_are_asked_for() {
    assert_eq!(parse(&[("WORKER_CONCURRENCY", "2000")]).unwrap().limits.workers, 2000);
    assert!(parse(&[("WORKER_CONCURRENCY", "5001")]).err().unwrap().contains("WORKER_CONCURRENCY"));
}
#[test]
fn every_table_and_queue_that_a_template_lacks_is_named() {
    let mistakes =
        Settings::load(&Variables::default(), Purpose::Worker).err().unwrap().to_string();
    let queues = Queue::WORK.into_iter().chain([Queue::DeadLetters]);
    for name in queues.map(Queue::variable).chain([
        "COUNTERS_TABLE",
        "EVENTS_TABLE",
        "BODIES_TABLE",
        "SCHEDULE_TABLE",
        "USAGE_TABLE",
    ]) {
        assert!(mistakes.contains(&format!("  {name}:")), "{name} is not in {mistakes}");
    }
}

#[test]
fn a_budget_a_burst_or_a_notice_that_could_have_no_effect_is_warned_of() {
    let warned = |settings: &[(&str, &str)]| {
        let warnings = parse(settings).unwrap().warnings(&Variables::from_iter(settings.to_vec()));
        Vec::from_iter(warnings.into_iter().map(|it| it.setting))
    };
    let all = [
        ("TENANT_RATE", "5/m"),
        ("MAX_BOT_TURNS", "5"),
        ("STRATEGY", "burst"),
        ("DISPATCH", "sync"),
    ];
    assert_eq!(warned(&all), ["TENANT_RATE", "MAX_BOT_TURNS", "STRATEGY"]);
    assert_eq!(warned(&[("NOTICES", "all"), ("WAIT_NOTICE_AFTER", "6h")]), ["WAIT_NOTICE_AFTER"]);
    assert!(
        warned(&all[..3]).is_empty() && warned(&[("MAX_BOT_TURNS", "None"), all[3]]).is_empty()
    );
}
