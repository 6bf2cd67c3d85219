use std::time::Duration;

use tidegate::Failure;
use tidegate_cli::local::faults::Fault;
use tidegate_runtime::ports::Queue;
use tidegate_tests::eventually;
use tidegate_tests::fixtures::{fixture, in_thread, mention};
use tidegate_tests::rig::Rig;

const ONE_SLOT: [(&str, &str); 2] = [("MAX_DETACHED", "1"), ("MAX_DETACHED_PER_TENANT", "1")];

#[tokio::test]
async fn a_failed_send_gives_its_slots_back_and_the_retry_runs() {
    let rig = Rig::start(&ONE_SLOT).await;
    let event = mention("T1");
    rig.wire.always(&["SendMessage"], Fault::Fail);
    assert_eq!(rig.status(&event).await, 503);
    assert_eq!((rig.in_flight().await, rig.tenants().await), (0, vec![]));
    rig.wire.heal();
    rig.admit(&event.retried(1)).await;
    rig.settle().await;
    assert_eq!(rig.logs.outcomes(), ["admission-rejected", "handled"]);
}

#[tokio::test]
async fn a_tenants_slot_comes_back_when_the_global_one_cannot_be_had() {
    let rig = Rig::ingress_only(&ONE_SLOT).await;
    rig.wire
        .disturb(|call| call.request.to_string().contains("global#").then_some(Fault::Throttle));
    assert_eq!(rig.status(&mention("T1")).await, 503);
    rig.wire.heal();
    rig.admit(&mention("T2")).await;
    assert_eq!(rig.status(&mention("T3")).await, 503);
    assert_eq!(rig.rejections(), ["store_unavailable", "global_limit"]);
    assert_eq!(rig.tenants().await, [("slack:T2".to_owned(), 1)]);
}

#[tokio::test]
async fn ignored_events_take_no_slot_and_make_no_call() {
    let rig =
        Rig::ingress_only(&[("SLACK_EVENTS", "Message"), ("LINEAR_EVENTS", "comment/create")])
            .await;
    for file in ["slack-message-own-bot.json", "slack-team-join.json", "linear-issue-create.json"] {
        rig.admit(&fixture(file)).await;
    }
    assert_eq!((rig.wire.steps(), rig.logs.outcomes()), (vec![], vec!["ignored".to_owned(); 3]));
    for file in ["slack-message-dm.json", "slack-command.form", "linear-comment-create.json"] {
        rig.admit(&fixture(file)).await;
    }
    assert_eq!(rig.in_flight().await, 3);
}

#[tokio::test]
async fn a_slot_is_held_until_the_final_write_is_confirmed() {
    let rig = Rig::start(&ONE_SLOT).await;
    rig.wire.always(&["finish"], Fault::Delay(Duration::from_secs(600)));
    rig.admit(&mention("T1")).await;
    eventually("the final write resent", async || rig.wire.count("finish") >= 2).await;
    assert_eq!((rig.probe.returned.count(), rig.in_flight().await), (1, 1));
    assert_eq!(rig.status(&mention("T2")).await, 503);
    rig.wire.heal();
    rig.settle().await;
    assert_eq!(rig.probe.attempts(), [1]);
}

#[tokio::test]
async fn waiting_events_hold_slots_and_run_in_order() {
    let rig = Rig::start(&[("MAX_DETACHED", "3")]).await;
    rig.probe.hold();
    let events = [(); 3].map(|()| in_thread("T1"));
    for event in &events {
        rig.admit(event).await;
    }
    rig.probe.started.reaches(1).await;
    assert_eq!(rig.status(&mention("T2")).await, 503);
    assert_eq!((rig.probe.started.count(), rig.in_flight().await), (1, 3));
    rig.settle().await;
    let runs = rig.probe.started.all();
    assert!(runs.iter().map(|run| run.body()).eq(events.iter().map(|event| &event.body[..])));
}

#[tokio::test]
async fn an_event_that_is_backing_off_holds_its_slot() {
    let rig = Rig::start(&ONE_SLOT).await;
    rig.probe.fail([Failure::retry_after(Duration::from_secs(600), "later")]);
    rig.admit(&mention("T1")).await;
    assert_eq!(rig.back_off().await.as_secs(), 600);

    assert_eq!(rig.status(&mention("T2")).await, 503);
}

#[tokio::test]
async fn a_send_that_lands_after_the_busy_answer_never_runs() {
    let rig = Rig::start(&ONE_SLOT).await;
    rig.wire.always(&["SendMessage"], Fault::Delay(Duration::from_secs(3)));
    assert_eq!(rig.status(&mention("T1")).await, 503);
    eventually("the late message", async || rig.wire.count("claim") == 1).await;
    rig.settle().await;
    assert_eq!(rig.probe.started.count(), 0);
    assert_eq!(rig.logs.outcomes(), ["admission-rejected"]);
}

#[tokio::test]
async fn a_send_that_a_worker_received_is_accepted_though_its_reply_was_lost() {
    let rig = Rig::start(&ONE_SLOT).await;
    rig.probe.hold();
    rig.wire.always(&["SendMessage"], Fault::LoseReply);
    rig.admit(&mention("T1")).await;
    assert_eq!((rig.wire.count("revoke"), rig.in_flight().await), (1, 1));
    rig.wire.heal();
    rig.settle().await;
    assert_eq!(rig.logs.outcomes(), ["handled"]);
}

#[tokio::test]
async fn the_sweeper_frees_a_slot_that_has_no_message() {
    let short_life = [("DETACH_TIMEOUT", "3s"), ("HANDLER_TIMEOUT", "1s"), ("EXPIRY_GRACE", "1s")];
    let rig = Rig::start(&[&ONE_SLOT[..], &short_life].concat()).await;
    rig.wire.always(&["SendMessage", "revoke"], Fault::Fail);
    assert_eq!(rig.status(&mention("T1")).await, 503);
    eventually("both slots swept", async || rig.logs.named("ticket_swept").len() == 2).await;
    assert_eq!(
        (rig.in_flight().await, rig.tenants().await, rig.depth(Queue::Main).await),
        (0, vec![], 0)
    );
}
