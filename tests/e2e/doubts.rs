//! Settings that are valid, and mislead.

use tidegate::internal::{Purpose, Settings, Variables, doubts};
use tidegate_tests::fixtures::{edited, fixture, index, mention};
use tidegate_tests::rig::Rig;

use crate::classification::summary;

fn doubts_about(name: &str, value: &str) -> Vec<String> {
    let variables = Variables::from_iter([(name, value)]);
    let settings = Settings::parse(&variables, Purpose::Worker).unwrap();
    doubts(&variables, &settings).iter().map(ToString::to_string).collect()
}

#[test]
fn each_is_named_with_what_was_probably_meant() {
    for (name, value, advice) in [
        ("SLACK_EVENTS", "app_mentions", "the nearest is app_mention."),
        ("SLACK_EVENTS", "all", "leave the list empty"),
        ("SLACK_EVENTS", "app_mention/*", "write app_mention alone"),
        ("SLACK_EVENTS", "team_join/user", "write team_join alone"),
        ("SLACK_EVENTS", "message/file_shared", "the nearest is message/file_share."),
        ("SLACK_EVENTS", "app_mention,", "SAM"),
        ("SLACK_EVENTS", "Comment", "no event is known"),
        ("LINEAR_EVENTS", "Comments", "the nearest is Comment."),
        ("LINEAR_EVENTS", "Comment.create", "did you mean Comment/create?"),
        ("LINEAR_EVENTS", "Comment/created", "the nearest is Comment/create."),
        ("LINEAR_EVENTS", "AgentSessionEvent/create", "AgentSessionEvent/created"),
        ("PASS_THROUGH", "default,entity_detail_requested", "entity_details_requested"),
        ("LINEAR_APP_USER_IDS", "kettle", "UUID"),
        ("TENANT_LIMITS", "slack:U0MIRA=5", "begins with T"),
        ("RETRY_BACKOFF", "1000", "write 1000ms or 1000s"),
        ("RETRY_BACKOFF", "26m", "no failure would be retried"),
        ("DETACH_TIMEOUT", "30000", "30000ms"),
        ("DEBOUNCE_INTERVAL", "1500", "25m"),
        ("MAX_DETACHED_PER_TENNANT", "5", "did you mean MAX_DETACHED_PER_TENANT?"),
        ("MaxDetached", "5", "did you mean MAX_DETACHED?"),
        ("SLACK_SIGNING_SECRET", "\"hush\"", "quotation mark"),
    ] {
        let [doubt] =
            doubts_about(name, value).try_into().unwrap_or_else(|it| panic!("{value}: {it:?}"));
        assert!(
            doubt.starts_with(name) && doubt.contains(advice) && !doubt.contains("hush"),
            "{doubt}"
        );
    }
}

#[test]
fn ordinary_settings_and_every_fixtures_type_raise_none() {
    let files = index()
        .into_iter()
        .filter(|it| !it["tenant_key"].is_null())
        .map(|it| it["file"].as_str().unwrap().to_owned());
    for event in files
        .filter(|it| it.ends_with(".json") && !it.contains("rate-limited"))
        .map(|it| summary(&fixture(&it)))
    {
        let name = format!("{}_EVENTS", event.tenant.adapter()).to_uppercase();
        let entry = Vec::from_iter([event.kind].into_iter().chain(event.detail)).join("/");
        for name in [&name, "PASS_THROUGH"] {
            assert_eq!(doubts_about(name, &entry), [""; 0]);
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
        assert_eq!(doubts_about(name, value), [""; 0]);
    }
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
