use std::time::Duration;

use tidegate_tests::fixtures::{edited, fixture, mention};
use tidegate_tests::rig::Rig;

#[tokio::test]
async fn an_event_and_its_retry_at_two_instances_run_once_and_both_slots_return() {
    let rig = Rig::start(&[("MAX_DETACHED_PER_TENANT", "5")]).await;
    let event = mention("T1");
    let answers = [0, 1].map(async |retry| {
        let instance = rig.ingress();
        instance.answer(rig.signed(&event.retried(retry), rig.now()), rig.now()).await.status()
    });
    assert_eq!(futures::future::join_all(answers).await, [200, 200]);
    rig.settle().await;
    assert_eq!(rig.probe.attempts(), [1]);
    assert_eq!(rig.logs.outcomes(), ["duplicate", "handled"]);
}

#[tokio::test]
async fn one_message_under_eleven_event_ids_runs_once() {
    let rig = Rig::start(&[]).await;
    let message = fixture("slack-message-dm.json");
    for copy in 0..11 {
        rig.admit(&edited(&message, |it| it["event_id"] = format!("Ev{copy}").into())).await;
    }
    rig.settle().await;
    assert_eq!(rig.probe.attempts(), [1]);
}

#[tokio::test]
async fn a_filtered_message_twin_does_not_hide_its_mention() {
    let rig = Rig::start(&[("SLACK_EVENTS", "app_mention")]).await;
    rig.admit(&fixture("slack-message-mention-twin.json")).await;
    rig.admit(&fixture("slack-app-mention.json")).await;
    rig.settle().await;
    let runs = rig.probe.started.all();
    assert_eq!((runs.len(), runs[0].body()), (1, &fixture("slack-app-mention.json").body[..]));
}

#[tokio::test]
async fn a_rejected_linear_delivery_runs_once_whenever_and_however_it_returns() {
    for (seconds, restamped) in
        [(61, false), (3600, false), (7 * 3600, false), (61, true), (7 * 3600, true)]
    {
        let rig = Rig::start(&[("MAX_DETACHED", "1")]).await;
        rig.probe.hold();
        rig.admit(&mention("T1")).await;
        let (event, first_sent) =
            (fixture("linear-issue-create.json"), rig.now() - Duration::from_secs(seconds));
        assert_eq!(rig.send(rig.signed(&event, first_sent)).await.status(), 503);
        for _ in 0..2 {
            rig.settle().await;
            let retry = rig.signed(&event, if restamped { rig.now() } else { first_sent });
            assert_eq!(rig.send(retry).await.status(), 200);
        }
        rig.settle().await;
        assert_eq!(rig.logs.outcomes(), ["admission-rejected", "duplicate", "handled", "handled"]);
    }
}

#[tokio::test]
async fn three_linear_sessions_with_one_webhook_id_are_three_runs() {
    let rig = Rig::start(&[]).await;
    let created = fixture("linear-agent-created.json");
    for session in ["a", "b", "c"] {
        rig.admit(&edited(&created, |it| it["agentSession"]["id"] = session.into())).await;
    }
    rig.settle().await;
    assert_eq!(rig.probe.attempts(), [1, 1, 1]);
}
