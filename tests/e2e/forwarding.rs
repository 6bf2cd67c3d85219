use std::time::Duration;

use tidegate::Adapter;
use tidegate_cli::ops::Webhook;
use tidegate_runtime::model::DeathReason;
use tidegate_runtime::platform::{Secrets, verify};
use tidegate_tests::app::{App, Reply, closed_port};
use tidegate_tests::fixtures::{fixture, mention};
use tidegate_tests::rig::Rig;

use crate::worker::death;

#[tokio::test]
async fn a_rejected_event_runs_once_on_its_retry_signed_afresh_and_with_no_retry_header() {
    let app = App::replying([Reply::status(200)]).await;
    let target = format!("{}/slack/events?key=1", app.url);
    let settings = [
        ("MAX_DETACHED", "1"),
        ("SLACK_TARGET", &target),
        ("SLACK_SIGNING_SECRET", "new,old"),
        ("COMPLETION", "response"),
    ];
    let rig = Rig::start(&settings).await;
    rig.probe.hold();
    rig.admit(&fixture("linear-issue-create.json")).await;
    let event = fixture("slack-message-thread-reply.json");
    assert_eq!(rig.status(&event).await, 503);
    rig.settle().await;

    let (old, sent) = (Secrets::parse("old").unwrap(), rig.now() - Duration::from_secs(290));
    let retry = event.retried(2).signed(rig.stack.url(), &old, sent).unwrap();
    assert_eq!(rig.send(retry).await.status(), 200);
    rig.settle().await;
    let [seen] = app.seen.all().try_into().unwrap();
    assert_eq!((seen.path.as_str(), &seen.body), ("/slack/events?key=1", &event.body));
    let later = rig.now() + Duration::from_secs(100);
    assert!(
        verify(Adapter::Slack, &seen.headers, seen.body, &Secrets::parse("new").unwrap(), later)
            .is_ok()
    );
    assert!(seen.headers.keys().all(|name| !name.as_str().contains("retry")));
    assert_eq!(seen.headers["x-tidegate-tenant"], "slack:T0HERON001");
    assert_eq!(
        seen.headers["x-tidegate-event"],
        "slack:T0HERON001/A0KETTLE01/message/C0GARDEN01/1790000030.000200"
    );
    assert_eq!(seen.headers["x-tidegate-attempt"], "1");
    let deadline: u64 = seen.headers["x-tidegate-deadline"].to_str().unwrap().parse().unwrap();
    assert!((rig.now().0..=rig.now().0 + 300_000).contains(&deadline));
}

#[tokio::test]
async fn only_linears_own_timestamp_is_renewed() {
    let app = App::replying([Reply::status(204)]).await;
    let rig = Rig::start(&[("LINEAR_TARGET", &app.url), ("COMPLETION", "response")]).await;
    let body = |time: u64| {
        format!(
            r#"{{ "type":"Issue", "data":{{"webhookTimestamp":7,"t":"\/ \u00e9"}}, "webhookTimestamp" : {time} }}"#
        )
    };
    let before = rig.now();
    let request =
        rig.signed(&Webhook::new(Adapter::Linear, body(0)), before - Duration::from_secs(3600));
    assert_eq!(rig.send(request).await.status(), 200);
    rig.settle().await;
    let seen = app.seen.all().remove(0);
    let renewed = seen.json()["webhookTimestamp"].as_u64().unwrap();
    assert!(renewed >= before.0);
    assert_eq!(
        (&seen.headers["linear-event"], seen.headers["linear-delivery"].len()),
        (&"Issue".parse().unwrap(), 36)
    );
    assert_eq!(seen.body, body(renewed));
}

#[tokio::test]
async fn what_may_pass_is_retried_and_retry_after_is_honoured() {
    let replies = [
        Reply::status(408).header("retry-after", "0"),
        Reply::status(429).header("retry-after", "2"),
        Reply::status(502),
        Reply::status(200),
    ];
    let app = App::replying(replies).await;
    let rig = Rig::start(&[
        ("SLACK_TARGET", &app.url),
        ("MAX_ATTEMPTS", "4"),
        ("COMPLETION", "response"),
    ])
    .await;
    rig.admit(&mention("T1")).await;
    rig.settle().await;
    assert_eq!((app.attempts(), rig.wire.waits()), (vec![1, 2, 2, 2], vec![1, 2, 2]));
    assert_eq!(rig.logs.outcomes(), ["handled"]);
}

#[tokio::test]
async fn other_answers_are_permanent_and_a_redirect_is_not_followed() {
    let elsewhere = App::replying([Reply::status(200)]).await;
    for (status, file) in [
        (400, "slack-app-mention.json"),
        (307, "slack-app-mention.json"),
        (404, "linear-issue-create.json"),
    ] {
        let app = App::replying([Reply::status(status).header("location", &elsewhere.url)]).await;
        let rig = Rig::start(&[("SLACK_TARGET", &app.url), ("LINEAR_TARGET", &app.url)]).await;
        rig.admit(&fixture(file)).await;
        rig.settle().await;
        let (reason, attempts, error) = death(&rig).await;
        assert_eq!((reason, attempts), (DeathReason::PermanentFailure, 1));
        assert!(error.contains(&status.to_string()), "{error}");
    }
    assert_eq!(elsewhere.seen.count(), 0);
}

#[tokio::test]
async fn a_401_is_retried_on_both_platforms() {
    for file in ["slack-app-mention.json", "linear-issue-create.json"] {
        let app = App::replying([Reply::status(401), Reply::status(200)]).await;
        let rig = Rig::start(&[("SLACK_TARGET", &app.url), ("LINEAR_TARGET", &app.url)]).await;
        rig.admit(&fixture(file)).await;
        rig.settle().await;
        assert_eq!((app.attempts(), rig.logs.outcomes()), (vec![1, 2], vec!["handled".to_owned()]));
    }
}

#[tokio::test]
async fn the_status_counts_though_the_body_stalls() {
    let app = App::replying([Reply::status(500).stalling(), Reply::status(200).stalling()]).await;
    let rig = Rig::start(&[("SLACK_TARGET", &app.url), ("HANDLER_TIMEOUT", "500ms")]).await;
    rig.admit(&mention("T1")).await;
    rig.settle().await;
    assert_eq!((app.attempts(), rig.logs.outcomes()), (vec![1, 2], vec!["handled".to_owned()]));
}

#[tokio::test]
async fn retry_after_has_a_floor_and_is_honoured_whatever_the_body() {
    let busy = |wait: &str| Reply::status(500).header("retry-after", wait);
    for (reply, seconds) in [
        (busy("0.001"), 60..=72),
        (busy("Thu, 01 Jan 2015 00:00:00 GMT"), 60..=72),
        (busy("-5"), 60..=72),
        (busy("200").body(vec![b'x'; 2 << 20]), 199..=200),
    ] {
        let app = App::replying([reply]).await;
        let rig = Rig::start(&[("SLACK_TARGET", &app.url), ("RETRY_BACKOFF", "60s")]).await;
        rig.admit(&mention("T1")).await;
        let wait = rig.back_off().await.as_secs();
        assert!(seconds.contains(&wait), "{wait}");
    }
}

#[tokio::test]
async fn a_target_that_is_down_is_retried_until_the_ticket_ends_and_its_url_is_not_logged() {
    let (_socket, url) = closed_port();
    let rig = Rig::start(&[
        ("SLACK_TARGET", &format!("{url}/private-path")),
        ("DETACH_TIMEOUT", "4s"),
        ("HANDLER_TIMEOUT", "1s"),
    ])
    .await;
    rig.admit(&mention("T1")).await;
    rig.settle().await;
    let (reason, attempts, error) = death(&rig).await;
    assert_eq!((reason, attempts), (DeathReason::Expired, 0));
    assert!(error.contains("refused"), "{error}");
    assert!(!rig.logs.text().contains("private-path"));
}

#[tokio::test]
async fn a_gate_that_is_its_own_target_keeps_the_event_and_one_before_another_gate_works() {
    let (socket, url) = closed_port();
    let port = socket.local_addr().unwrap().port();
    drop(socket);
    let settings =
        [("SLACK_TARGET", &*format!("{url}/slack")), ("MAX_ATTEMPTS", "1"), ("NOTICES", "off")];
    let inner = Rig::build(None, &settings, |builder| builder.port(port)).await;
    inner.admit(&mention("T1")).await;
    inner.settle().await;
    assert!(death(&inner).await.2.contains("it is this gate"));

    let outer = Rig::start(&settings).await;
    outer.admit(&mention("T1")).await;
    outer.settle().await;
    assert_eq!(outer.dead_letter_count().await, 0);
}
