//! A target's 404, which is Bolt's word for three different things and also a wrong path's.

use std::time::Duration;

use tidegate_runtime::model::DeathReason;
use tidegate_tests::app::{App, Reply};
use tidegate_tests::eventually;
use tidegate_tests::fixtures::{draft, mention};
use tidegate_tests::rig::Rig;
use tidegate_tests::samples::Sample;

use crate::worker::death;

#[tokio::test]
async fn from_an_app_that_answers_the_handshake_it_means_no_listener() {
    let app = App::like_bolt([Reply::status(404)]).await;
    let rig = Rig::start(&[("SLACK_TARGET", &app.url)]).await;
    rig.admit(&mention("T1")).await;
    rig.settle().await;
    assert_eq!(
        (rig.logs.outcomes(), rig.dead_letter_count().await),
        (vec!["unhandled".to_owned()], 0)
    );
}

#[tokio::test]
async fn from_anything_else_the_event_is_kept_and_the_path_is_blamed() {
    // The second is a site that answers a handshake with its home page.
    for handshake in [Reply::status(404), Reply::status(200).body("<html>")] {
        let app = App::replying([Reply::status(404), handshake]).await;
        let rig = Rig::start(&[("SLACK_TARGET", &app.url), ("MAX_ATTEMPTS", "1")]).await;
        rig.admit(&mention("T1")).await;
        // Its apology has met the same 404, and keeps a slot for its next try.
        rig.stack.settle().await.unwrap();
        let (reason, _, error) = death(&rig).await;
        assert!(reason == DeathReason::AttemptsSpent && error.contains("SLACK_TARGET"), "{error}");
    }
}

#[tokio::test]
async fn a_setting_takes_every_404_at_its_word() {
    let app = App::replying([Reply::status(404)]).await;
    let rig = Rig::start(&[("SLACK_TARGET", &app.url), ("TARGET_404", "Unhandled")]).await;
    rig.admit(&mention("T1")).await;
    rig.settle().await;
    assert_eq!((rig.logs.outcomes(), app.seen.count()), (vec!["unhandled".to_owned()], 1));
}

#[tokio::test]
async fn one_that_is_late_keeps_the_slot_and_only_an_event_is_repeated() {
    for (sample, attempts, outcome) in
        [(Sample::SlackMention, vec![1, 2], "handled"), (Sample::SlackClick, vec![1], "unhandled")]
    {
        let app =
            App::like_bolt([Reply::status(404).after(Duration::from_secs(3)), Reply::status(200)])
                .await;
        let rig = Rig::start(&[
            ("SLACK_TARGET", &app.url),
            ("MAX_DETACHED", "1"),
            ("HANDLER_TIMEOUT", "5s"),
        ])
        .await;
        rig.admit(&draft("T1").build(sample)).await;
        eventually("the 404", async || !rig.logs.named("run_failed").is_empty()).await;
        assert_eq!(rig.status(&mention("T1")).await, 503);
        assert!(
            rig.logs.named("run_failed")[0]["error"]
                .to_string()
                .contains("unhandledRequestTimeoutMillis")
        );
        rig.settle().await;
        assert_eq!((app.attempts(), &*rig.logs.outcomes()[1]), (attempts, outcome));
    }
}

#[tokio::test]
async fn a_click_that_no_listener_wants_holds_its_slot_only_briefly() {
    let app = App::like_bolt([Reply::status(404).after(Duration::from_secs(3))]).await;
    let rig = Rig::start(&[("SLACK_TARGET", &app.url)]).await;
    for sample in [Sample::SlackClick, Sample::SlackCommand] {
        rig.admit(&draft("T1").build(sample)).await;
    }
    // Each has the timer of its first lease, and the click then gets a sooner one.
    eventually("both 404s", async || {
        rig.logs.named("run_failed").len() == 2 && rig.wire.timers().len() == 3
    })
    .await;
    let mut waits = rig.wire.timers();
    waits.sort();
    assert!(matches!(waits[..], [0..=22, 62, 62]), "{waits:?}");
}
