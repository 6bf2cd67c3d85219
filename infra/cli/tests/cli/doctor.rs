use serde_json::{Value, json};
use tidegate::Bot;
use tidegate_cli::local::faults::Fault;
use tidegate_tests::app::{App, Reply, closed_port};
use tidegate_tests::fixtures::mention;
use tidegate_tests::rig::Rig;

use crate::on;

/// Each check that has this result, with its detail.
async fn checks(rig: &Rig, flags: &str, result: &str) -> Vec<String> {
    let ran = on(rig.stack.url(), format!("doctor --json {flags}").trim()).await;
    let report: Value = serde_json::from_str(&ran.stdout).unwrap();
    let all = report["checks"].as_array().unwrap();
    assert_eq!(ran.success, all.iter().all(|it| it["result"] != "failed"));
    let text = |it: &Value| {
        format!("{}: {}", it["check"].as_str().unwrap(), it["detail"].as_str().unwrap())
    };
    all.iter().filter(|it| it["result"] == result).map(text).collect()
}

async fn assert_one_failure(rig: &Rig, check: &str, saying: &str) {
    let failed = checks(rig, "", "failed").await;
    assert!(
        failed.len() == 1 && failed[0].starts_with(check) && failed[0].contains(saying),
        "{saying}: {failed:?}"
    );
}

#[tokio::test]
async fn a_sound_stack_passes_and_no_handler_runs() {
    let (slack, linear) =
        (App::like_bolt([Reply::status(500)]).await, App::replying([Reply::status(401)]).await);
    let rig = Rig::start(&[("SLACK_TARGET", &slack.url), ("LINEAR_TARGET", &linear.url)]).await;
    assert_eq!(checks(&rig, "", "failed").await, [""; 0]);
    let warnings = checks(&rig, "--handler-time 20s", "warning").await;
    // The caller has Slack's secret, and not Linear's.
    assert!(
        warnings.len() == 2
            && warnings[0].starts_with("linear handshake")
            && warnings[1].contains("cannot show that it is the app"),
        "{warnings:?}"
    );
    rig.settle().await;
    assert_eq!((slack.seen.count(), slack.attempts(), linear.attempts()), (2, vec![], vec![]));
    // Each unsigned request, which shows whether a platform is on, is all that is counted.
    let expected =
        [vec!["bad-signature"; 2], vec!["platform-off"; 2 * (tidegate::Adapter::ALL.len() - 2)]]
            .concat();
    assert_eq!(rig.logs.outcomes(), expected);
    assert_eq!(rig.dead_letter_count().await, 0);
}

#[tokio::test]
async fn a_target_that_events_would_not_reach_fails() {
    let (_socket, closed) = closed_port();
    for (platform, status, saying) in [
        ("slack", 0, "refused"),
        ("slack", 401, "SLACK_SIGNING_SECRET"),
        ("slack", 404, "/slack/events"),
        ("slack", 200, "without the challenge"),
        ("slack", 302, "302"),
        ("linear", 0, "refused"),
        ("linear", 404, "404"),
        ("linear", 200, "checks no signature"),
        ("linear", 502, "502"),
    ] {
        let app = App::replying([Reply::status(status)]).await;
        let variable = format!("{}_TARGET", platform.to_uppercase());
        let rig = Rig::start(&[(&variable, if status == 0 { &closed } else { &app.url })]).await;
        assert_one_failure(&rig, &format!("{platform} target"), saying).await;
    }
}

#[tokio::test]
async fn a_platform_with_nothing_behind_it_fails_and_so_does_a_slow_app_under_sync() {
    let rig = Rig::with_bot(Bot::default(), &[("LINEAR_WEBHOOK_SECRET", "")]).await;
    assert_one_failure(&rig, "slack target", "only logged").await;
    let rig = Rig::start(&[("DISPATCH", "sync")]).await;
    assert!(checks(&rig, "--handler-time 4s", "failed").await[0].contains("within 2s 400ms"));
}

#[tokio::test]
async fn a_linear_function_may_throw_at_a_wrong_signature_but_must_start() {
    for (error, failures) in [("Error", 0), ("Runtime.ImportModuleError", 1)] {
        let threw =
            Reply::json(json!({ "errorType": error })).header("x-amz-function-error", "Unhandled");
        let lambda = App::replying([threw]).await;
        let target = "arn:aws:lambda:us-east-1:000000000000:function:bot";
        let rig =
            Rig::start(&[("LINEAR_TARGET", target), ("AWS_ENDPOINT_URL_LAMBDA", &lambda.url)])
                .await;
        assert_eq!(checks(&rig, "", "failed").await.len(), failures, "{error}");
    }
}

#[tokio::test]
async fn settings_that_mislead_or_disagree_fail() {
    for (settings, check, saying) in [
        (&[("SLACK_EVENTS", "app_mentions")][..], "settings", "the nearest is app_mention"),
        (&[("MAX_DETACHED_PER_TENNANT", "5")], "settings", "did you mean"),
        (&[("DEBOUNCE_INTERVAL", "1500")], "settings", "1500ms"),
        (&[("WORKER_TIMEOUT", "5m")], "timeouts", "raise it by 30 s"),
        (&[("RETRY_BACKOFF", "6h")], "settings", "no failure would be retried"),
        (
            &[("STRATEGY", "debounce"), ("DEBOUNCE_INTERVAL", "26m"), ("DETACH_TIMEOUT", "30m")],
            "settings",
            "every message would expire",
        ),
        (&[("ADMISSION", "closed")], "admission", "tidegate open"),
    ] {
        assert_one_failure(&Rig::start(settings).await, check, saying).await;
    }
    let rig = Rig::start(&[("SLACK_SIGNING_SECRET", "another")]).await;
    assert!(
        checks(&rig, "", "failed").await[0].contains("does not have this SLACK_SIGNING_SECRET")
    );
}

#[tokio::test]
async fn a_backlog_that_cannot_drain_within_a_ticket_is_named() {
    let rig = Rig::start(&[
        ("WORKER_CONCURRENCY", "5"),
        ("MAX_DETACHED", "102"),
        ("DETACH_TIMEOUT", "15s"),
        ("HANDLER_TIMEOUT", "2500ms"),
    ])
    .await;
    assert!(checks(&rig, "", "warning").await[0].contains("if runs average under 490ms"));
    assert!(
        checks(&rig, "--handler-time 1s", "failed").await[0].contains("lower MAX_DETACHED to 50")
    );
    assert!(
        checks(&rig, "--handler-time 1000", "failed").await[0]
            .contains("runs of 16m 40s would not end")
    );
    on(rig.stack.url(), "limit set fleet 50").await;
    assert_eq!(checks(&rig, "--handler-time 1s", "failed").await, [""; 0]);
}

#[tokio::test]
async fn an_ingress_that_cannot_use_its_table_or_queue_fails() {
    for broken in [&["release"][..], &["SendMessage"]] {
        let rig = Rig::start(&[]).await;
        rig.wire.always(broken, Fault::Fail);
        assert_one_failure(&rig, "ingress", "injected fault").await;
    }
}

#[tokio::test]
async fn queues_that_no_worker_reads_fail_and_busy_ones_do_not() {
    let rig = Rig::start(&[("WORKER_CONCURRENCY", "1")]).await;
    rig.probe.hold();
    for _ in 0..3 {
        rig.admit(&mention("T1")).await;
    }
    assert_eq!(checks(&rig, "", "failed").await, [""; 0]);
    let failed = checks(&Rig::ingress_only(&[]).await, "", "failed").await;
    assert!(
        failed.len() == 7 && failed[0].starts_with("main queue: no worker answered"),
        "{failed:?}"
    );
}

#[tokio::test]
async fn a_config_file_is_never_passed_over_in_silence() {
    let rig = Rig::start(&[]).await;
    let failed = checks(&rig, "--config-file no-such-file", "failed").await;
    assert!(failed.len() == 1 && failed[0].starts_with("parameters: cannot read"), "{failed:?}");
}

#[tokio::test]
async fn notices_for_all_need_a_token_to_be_posted_with() {
    let bot = || Bot::new(|_| async { Ok(()) });
    let with_a_lookup = bot().tokens(|_| async { Ok(None) });
    for (bot, mode, token, is_warned) in [
        (bot(), "all", "", true),
        (bot(), "all", "xoxb-test", false),
        (bot(), "forward", "", false),
        (with_a_lookup, "all", "", false),
    ] {
        let rig = Rig::with_bot(bot, &[("NOTICES", mode), ("SLACK_BOT_TOKEN", token)]).await;
        let warnings = checks(&rig, "", "warning").await;
        let says_so = warnings.iter().any(|it| it.contains("set SLACK_BOT_TOKEN"));
        assert_eq!(says_so, is_warned, "{mode} {token}: {warnings:?}");
    }
}

#[tokio::test]
async fn runs_that_end_as_bare_acknowledgements_and_people_who_were_not_told_are_warned_of() {
    let app = App::like_bolt([400, 200].map(Reply::status)).await;
    let rig = Rig::start(&[("SLACK_TARGET", &app.url)]).await;
    let warned_of =
        async |check| checks(&rig, "", "warning").await.iter().any(|it| it.starts_with(check));
    assert_eq!((warned_of("runs").await, warned_of("notices").await), (false, false));
    for _ in 0..4 {
        rig.admit(&mention("T1")).await;
        rig.settle().await;
    }
    assert_eq!(
        (warned_of("runs: 3 of slack's last 3").await, warned_of("notices: nobody").await),
        (true, true)
    );
    assert!(on(rig.stack.url(), "status").await.stdout.contains("as a bare acknowledgement would"));
}

#[tokio::test]
async fn an_app_with_no_helper_is_told_that_it_lacks_the_helpers_hour() {
    let app = App::like_bolt([Reply::status(200)]).await;
    let rig = Rig::start(&[("SLACK_TARGET", &app.url)]).await;
    let is_warned = async |flags| {
        let warnings = checks(&rig, flags, "warning").await;
        warnings.iter().any(|it| it.contains("cut short after 5m, not 7m"))
    };
    assert!(!is_warned("--handler-time 7m").await);
    rig.admit(&mention("T1")).await;
    rig.settle().await;
    assert_eq!((is_warned("--handler-time 7m").await, is_warned("").await), (true, false));
}

#[tokio::test]
async fn a_stack_with_no_token_and_no_way_to_a_helper_is_warned_of() {
    let app = App::like_bolt([Reply::status(200)]).await;
    let rig = Rig::start(&[("SLACK_TARGET", &app.url), ("COMPLETION", "response")]).await;
    let warnings = checks(&rig, "", "warning").await;
    assert!(
        warnings
            .iter()
            .any(|it| it.starts_with("slack target") && it.contains("nobody can be told")),
        "{warnings:?}"
    );
}
