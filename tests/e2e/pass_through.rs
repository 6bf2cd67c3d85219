use std::time::Duration;

use serde_json::json;
use tidegate::{Answer, Bot, Event, Failure, Kind};
use tidegate_runtime::ports::Queue;
use tidegate_tests::app::{App, Reply, closed_port};
use tidegate_tests::fixtures::{draft, edited, fixture, mention};
use tidegate_tests::rig::Rig;
use tidegate_tests::samples::Sample;

#[tokio::test]
async fn the_list_changes_down_to_one_command_or_action() {
    let app = App::replying([Reply::json(json!({ "said": 1 }))]).await;
    for (list, passed) in [
        ("", "view-submission shortcut"),
        ("none", ""),
        ("default, /Kettle", "view-submission shortcut command"),
        ("block_actions/approve,/other,view_submission/other", "block-actions-thread"),
    ] {
        let rig = Rig::ingress_only(&[("SLACK_TARGET", &app.url), ("PASS_THROUGH", list)]).await;
        for name in
            ["view-submission", "shortcut", "command", "block-actions-thread", "message-action"]
        {
            let response = rig.post(&fixture(&format!("slack-{name}.form"))).await;
            assert_eq!(
                response.body() == r#"{"said":1}"#,
                passed.contains(name),
                "{name} under {list:?}"
            );
        }
        assert_eq!(rig.in_flight().await as usize, 5 - passed.split_whitespace().count());
    }
}

#[tokio::test]
async fn sync_dispatch_passes_everything_and_gives_the_targets_own_answer() {
    let replies =
        [Reply::status(202).body("done"), Reply::status(500).header("x-slack-no-retry", "1")];
    let app = App::replying(replies).await;
    let settings = [
        ("DISPATCH", "sync"),
        ("MAX_DETACHED", "0"),
        ("SLACK_TARGET", &app.url),
        ("LINEAR_TARGET", &app.url),
    ];
    let rig = Rig::ingress_only(&settings).await;
    let response = rig.post(&fixture("linear-issue-create.json")).await;
    assert_eq!((response.status().as_u16(), &response.body()[..]), (200, &b"done"[..]));
    let response = rig.post(&mention("T1").retried(2)).await;
    assert_eq!(
        (response.status().as_u16(), &response.headers()["x-slack-no-retry"]),
        (500, &1.into())
    );
    let seen = app.seen.all().remove(1);
    assert!(
        seen.headers["x-tidegate-attempt"] == "1"
            && !seen.headers.contains_key("x-slack-retry-num")
    );
    assert_eq!((rig.wire.steps(), rig.logs.outcomes().len()), (vec![], 2));
}

#[tokio::test]
async fn a_target_that_is_down_slow_redirecting_or_huge_never_gives_an_empty_200() {
    let (_socket, down) = closed_port();
    let slow = App::replying([Reply::status(200).after(Duration::from_secs(600))]).await;
    let redirecting = App::replying([Reply::status(302).header("location", &down)]).await;
    let huge = App::replying([Reply::status(200).body(vec![b'x'; 2 << 20])]).await;
    for (target, cause) in [
        (&down, "refused"),
        (&slow.url, "in time"),
        (&redirecting.url, "302"),
        (&huge.url, "too large"),
    ] {
        let rig =
            Rig::ingress_only(&[("SLACK_TARGET", target), ("PASS_THROUGH", "default,command")])
                .await;
        let (modal, command) =
            (fixture("slack-view-submission.form"), draft("T1").build(Sample::SlackCommand));
        let (modal, command) = futures::join!(rig.post(&modal), rig.post(&command));
        assert_eq!((modal.status().as_u16(), command.status().as_u16()), (503, 200));
        assert!(str::from_utf8(command.body()).unwrap().contains("could not be confirmed"));
        assert!(
            rig.logs.named("unanswered")[0]["error"].as_str().unwrap().contains(cause),
            "{cause}"
        );
    }
}

#[tokio::test]
async fn a_closed_gate_passes_nothing_through() {
    let rig = Rig::ingress_only(&[("ADMISSION", "closed")]).await;
    assert_eq!(rig.status(&fixture("slack-block-suggestion.form")).await, 503);
    assert_eq!((rig.probe.started.count(), rig.rejections()), (0, vec!["closed".to_owned()]));
}

#[tokio::test]
async fn a_rust_handler_answers_in_place() {
    let bot = Bot::new(async |event: Event| match event.kind() {
        Kind::Interaction(it) if it.kind == "view_submission" => {
            Ok(Answer::json(json!({ "errors": { "plant": it.id } })))
        }
        _ => Err(Failure::permanent("unexpected")),
    });
    let rig = Rig::with_bot(bot, &[]).await;
    let response = rig.post(&fixture("slack-view-submission.form")).await;
    assert_eq!(response.body(), r#"{"errors":{"plant":"add_plant"}}"#);
    assert_eq!(response.headers()["content-type"], "application/json");
    assert_eq!(rig.status(&fixture("slack-shortcut.form")).await, 503);
}

#[tokio::test]
async fn any_type_of_event_can_be_passed_through_even_one_that_is_filtered_out() {
    let app = App::replying([Reply::status(200).body("now")]).await;
    let rig = Rig::ingress_only(&[
        ("SLACK_TARGET", &app.url),
        ("LINEAR_TARGET", &app.url),
        ("SLACK_EVENTS", "app_mention"),
        ("PASS_THROUGH", "default,entity_details_requested,Issue/create"),
    ])
    .await;
    let details =
        edited(&mention("T1"), |it| it["event"]["type"] = "entity_details_requested".into());
    for event in [details, fixture("linear-issue-create.json")] {
        assert_eq!(rig.post(&event).await.body(), "now");
    }
    rig.admit(&fixture("linear-issue-update.json")).await;
    assert_eq!((app.seen.count(), rig.in_flight().await), (2, 1));
}

#[tokio::test]
async fn a_stop_that_is_passed_through_still_cancels_what_waits() {
    let rig = Rig::ingress_only(&[("PASS_THROUGH", "agent_session_stopped")]).await;
    for sample in [Sample::SlackMention, Sample::SlackStop] {
        rig.admit(&draft("T1").in_conversation(1).build(sample)).await;
    }
    rig.invoke_worker(Queue::Main).await;
    assert_eq!(rig.logs.outcomes(), ["cancelled", "passed-through"]);
}

#[tokio::test]
async fn what_is_passed_through_keeps_its_age_for_the_apps_own_replay_check() {
    let app = App::replying([Reply::status(200)]).await;
    let rig = Rig::ingress_only(&[
        ("DISPATCH", "sync"),
        ("SLACK_TARGET", &app.url),
        ("LINEAR_TARGET", &app.url),
    ])
    .await;
    let linear =
        rig.signed(&fixture("linear-issue-create.json"), rig.now() - Duration::from_secs(7 * 3600));
    let slack = rig.signed(&mention("T1"), rig.now() - Duration::from_secs(200));
    for (request, signature) in [(linear, "linear-signature"), (slack, "x-slack-signature")] {
        rig.send(request.clone()).await;
        let seen = app.seen.take().remove(0);
        assert_eq!(
            (&seen.body, &seen.headers[signature]),
            (request.body(), &request.headers()[signature])
        );
    }
}
