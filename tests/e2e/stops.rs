use serde_json::{Value, json};
use tidegate::Kind;
use tidegate_cli::local::faults::Fault;
use tidegate_cli::ops::Webhook;
use tidegate_runtime::store::Change;
use tidegate_tests::app::{App, Reply};
use tidegate_tests::eventually;
use tidegate_tests::fixtures::{draft, edited, fixture, from_a_bot, in_thread, mention};
use tidegate_tests::rig::{Rig, Settings};
use tidegate_tests::samples::{Draft, Sample};

use crate::callbacks::post;
use crate::offers::{slow_app, take};

#[tokio::test]
async fn at_the_limit_a_stop_is_delivered_and_cancels_earlier_messages_but_not_the_next() {
    use Sample::{LinearPrompt, LinearSession, LinearStop, SlackMention, SlackStop};
    for (first, next, stop) in
        [(LinearSession, LinearPrompt, LinearStop), (SlackMention, SlackMention, SlackStop)]
    {
        let rig = Rig::start(&[("MAX_DETACHED", "3"), ("SLACK_EVENTS", "app_mention")]).await;
        let new = |sample| draft("T1").in_conversation(1).build(sample);
        rig.probe.hold();
        for event in [new(first), new(next), draft("T1").build(first)] {
            rig.admit(&event).await;
        }
        rig.probe.started.reaches(2).await;
        assert_eq!(rig.status(&new(next)).await, 503);

        rig.admit(&new(stop)).await;
        eventually("both cancelled", async || {
            rig.logs.outcomes().iter().filter(|it| *it == "cancelled").count() == 2
        })
        .await;
        assert!(matches!(rig.probe.started.reaches(3).await[2].kind(), Kind::Stop));
        rig.admit(&new(next)).await;
        rig.probe.started.reaches(4).await;
        let reads = rig.wire.count("GetItem");
        eventually("more looks for a stop", async || rig.wire.count("GetItem") > reads + 2).await;
        rig.settle().await;
        assert_eq!(
            rig.logs.outcomes(),
            ["admission-rejected", "cancelled", "cancelled", "handled", "handled", "handled"]
        );
    }
}

#[tokio::test]
async fn a_stop_that_the_ingress_could_not_record_is_recorded_by_the_worker() {
    let rig = Rig::start(&[]).await;
    rig.probe.hold();
    rig.admit(&in_thread("T1")).await;
    rig.probe.started.reaches(1).await;
    rig.wire.always(&["stop"], Fault::Fail);
    rig.admit(&draft("T1").in_conversation(1).build(Sample::SlackStop)).await;
    rig.wire.heal();
    eventually("the cancellation", async || rig.logs.outcomes() == ["cancelled"]).await;
}

#[tokio::test]
async fn a_stop_starts_while_commands_hold_every_express_worker() {
    let rig = Rig::start(&[("WORKER_CONCURRENCY", "2")]).await;
    rig.probe.hold();
    for sample in
        [Sample::SlackCommand, Sample::SlackCommand, Sample::SlackCommand, Sample::LinearStop]
    {
        rig.admit(&draft("T1").build(sample)).await;
    }
    assert!(matches!(rig.probe.started.reaches(3).await[2].kind(), Kind::Stop));
}

#[tokio::test]
async fn one_tenant_cannot_use_up_the_stop_slots() {
    let rig = Rig::ingress_only(&[]).await;
    for _ in 0..50 {
        rig.post(&draft("T1").build(Sample::SlackStop)).await;
    }
    assert_eq!(rig.rejections(), ["stop_limit"; 50 - 12]);
    rig.admit(&draft("T2").build(Sample::SlackStop)).await;
}

#[tokio::test]
async fn a_blocked_tenant_can_still_stop_work_and_take_its_access_back() {
    let rig = Rig::start(&[]).await;
    for tenant in ["slack:T0HERON001", "linear:00000000-0000-4000-8000-000000000001"] {
        rig.change(Change::Block(tenant.parse().unwrap(), true)).await;
    }
    for file in [
        "slack-agent-session-stopped.json",
        "slack-app-uninstalled.json",
        "slack-tokens-revoked.json",
        "linear-agent-prompted-stop.json",
        "linear-oauth-app-revoked.json",
        "linear-permission-change.json",
        "slack-app-mention.json",
        "linear-issue-create.json",
    ] {
        assert_eq!(rig.ask_afresh(&fixture(file)).await.status(), 200);
    }
    rig.settle().await;
    assert_eq!(rig.logs.outcomes(), [&["blocked"; 2][..], &["handled"; 6]].concat());
}

#[tokio::test]
async fn a_stop_or_a_message_that_is_dated_ahead_has_no_hold_on_what_comes_later() {
    use Sample::{LinearPrompt, LinearStop, SlackMention, SlackStop};
    for (early, later) in
        [(SlackStop, SlackMention), (LinearStop, LinearPrompt), (SlackMention, SlackMention)]
    {
        let rig = Rig::start(&[("STRATEGY", "queue")]).await;
        let dated = |seconds: u64, sample| {
            Draft::new("T1", rig.now().0 * 1000 + seconds * 1_000_000)
                .in_conversation(1)
                .build(sample)
        };
        rig.probe.hold();
        for seconds_ahead in [100_000_000, 100] {
            rig.admit(&dated(seconds_ahead, early)).await;
        }
        let last = dated(1, later);
        rig.admit(&last).await;
        rig.settle().await;
        assert!(
            rig.probe.started.all().iter().any(|run| run.id() == rig.summary(&last).id.as_str()),
            "{early:?}"
        );
    }
}

#[tokio::test]
async fn a_far_stop_that_an_earlier_release_stored_cancels_nothing_and_gives_way_to_a_true_one() {
    let rig = Rig::start(&[]).await;
    let key = format!("conversation#{}", rig.summary(&in_thread("T1")).conversation.unwrap());
    let item =
        json!({ "pk": { "S": key }, "v": { "N": "1" }, "stopped_at": { "N": "4000000000000000" } });
    let request = serde_json::from_value(json!({ "TableName": "events", "Item": item })).unwrap();
    rig.stack.engines().database.put_item(request).unwrap();
    rig.probe.hold();
    rig.admit(&in_thread("T1")).await;
    rig.probe.started.reaches(1).await;
    rig.admit(&draft("T1").in_conversation(1).build(Sample::SlackStop)).await;
    eventually("the cancellation", async || rig.logs.outcomes() == ["cancelled"]).await;
}

/// Starts `first` at an app that reports back, sends `stop`, and gives the answer to a heartbeat.
async fn heartbeat_after(first: &Webhook, stop: &Webhook, settings: Settings<'_>) -> (u16, String) {
    let app = slow_app(200).await;
    let targets = [("SLACK_TARGET", &*app.url), ("LINEAR_TARGET", &app.url)];
    let rig = Rig::start(&[&targets, settings].concat()).await;
    rig.admit(first).await;
    let (_, url) = take(&rig, &app, 1).await;
    rig.admit(stop).await;
    post(&rig, format!("{url}/alive"), "").await
}

/// `event` has the fields that differ from those of a stop in the thread that `in_thread` is in.
fn stop_with(event: Value) -> Webhook {
    edited(&draft("T1").in_conversation(1).build(Sample::SlackStop), |body| {
        body["event"].as_object_mut().unwrap().extend(event.as_object().unwrap().clone());
        body["event"]
            .as_object_mut()
            .unwrap()
            .retain(|name, value| name != "ts" && !value.is_null());
    })
}

fn uninstall(tenant: &str) -> Webhook {
    draft(tenant).build(Sample::SlackUninstall)
}

#[tokio::test]
async fn a_stop_cancels_whatever_began_in_its_conversation_and_nothing_else() {
    let (stopped, wanted) = ((410, "stopped".to_owned()), (200, String::new()));
    let one_channel = [("DM_CONVERSATION", "channel")];
    let direct = draft("T1").build(Sample::SlackDirectMessage);
    let its_ts = serde_json::from_slice::<Value>(&direct.body).unwrap()["event"]["ts"].take();
    let click = fixture("slack-block-actions-thread.form");
    let in_the_clicks_thread = edited(&fixture("slack-agent-session-stopped.json"), |body| {
        body["event"]["channel"] = "C0GARDEN01".into();
        body["event"]["event_ts"] = "1790000999.000000".into();
    });
    let form = String::from_utf8_lossy(&click.body).replace("api_app_id", "unknown_field");
    let of_no_app = Webhook { body: form.into(), ..click.clone() };
    let no_thread = || stop_with(json!({ "thread_ts": null }));
    let cases = [
        ("another bot's", from_a_bot(&in_thread("T1")), stop_with(json!({})), &[][..], &stopped),
        ("a click", click, in_the_clicks_thread.clone(), &[], &stopped),
        ("one that names no app", of_no_app, in_the_clicks_thread, &[], &stopped),
        ("an unthreaded message", mention("T1"), no_thread(), &[], &stopped),
        (
            "a direct message's own ts",
            direct.clone(),
            stop_with(json!({ "channel": "D0SAMPLE", "thread_ts": its_ts })),
            &one_channel,
            &stopped,
        ),
        (
            "a direct channel",
            direct,
            stop_with(json!({ "channel": "D0SAMPLE", "thread_ts": null })),
            &one_channel,
            &stopped,
        ),
        ("an uninstall", in_thread("T1"), uninstall("T1"), &[], &stopped),
        (
            "Linear's, which names no app",
            fixture("linear-comment-create.json"),
            edited(&fixture("linear-oauth-app-revoked.json"), |it| {
                it["createdAt"] = "2026-12-01T00:00:00Z".into()
            }),
            &[],
            &stopped,
        ),
        ("a reply in a thread", in_thread("T1"), no_thread(), &[], &wanted),
        ("another thread", mention("T1"), stop_with(json!({})), &[], &wanted),
        ("another tenant's uninstall", mention("T1"), uninstall("T2"), &[], &wanted),
    ];
    for (name, first, stop, settings, expected) in &cases {
        assert_eq!(heartbeat_after(first, stop, settings).await, **expected, "{name}");
    }
}

#[tokio::test]
async fn uninstalls_that_wait_leave_room_for_stops() {
    let rig = Rig::ingress_only(&[]).await;
    for number in 0..24 {
        rig.admit(&uninstall(&format!("T{number}"))).await;
    }
    assert_eq!(rig.ask_afresh(&uninstall("T24")).await.status(), 503);
    rig.admit(&stop_with(json!({}))).await;
}

#[tokio::test]
async fn an_uninstall_goes_first_and_ends_at_once_what_was_sent_before_it() {
    for shares in ["on", "off"] {
        let app = App::start(|seen| match seen.json()["event"]["type"] == "app_uninstalled" {
            true => Reply::status(200),
            false => Reply::status(503).header("retry-after", "200"),
        })
        .await;
        let settings = [
            ("SLACK_TARGET", &*app.url),
            ("BACKLOG_SHARES", shares),
            ("SLACK_EVENTS", "app_mention"),
        ];
        let rig = Rig::start(&settings).await;
        for _ in 0..10 {
            rig.admit(&mention("T1")).await;
        }
        rig.back_off().await;
        rig.change(Change::Pause(None, true)).await;
        rig.admit(&uninstall("T1")).await;
        rig.settle().await;
        assert_eq!(
            rig.logs.outcomes(),
            [&["cancelled"; 10][..], &["handled"]].concat(),
            "{shares}"
        );
    }
}

#[tokio::test]
async fn a_rust_bot_hears_of_an_uninstall_and_of_its_tokens_and_runs_again_after_a_reinstall() {
    let rig = Rig::start(&[]).await;
    let revoked = edited(&mention("T1"), |it| it["event"]["type"] = "tokens_revoked".into());
    for event in [uninstall("T1"), revoked, mention("T1")] {
        rig.admit(&event).await;
        rig.settle().await;
    }
    assert_eq!(rig.logs.outcomes(), ["handled"; 3]);
    assert!(matches!(rig.probe.started.all()[0].kind(), Kind::Other));
}
