use tidegate::Failure;
use tidegate_cli::local::faults::Fault;
use tidegate_cli::ops::Webhook;
use tidegate_runtime::model::Plan;
use tidegate_runtime::store::{Change, Shelf};
use tidegate_tests::app::{App, Reply};
use tidegate_tests::eventually;
use tidegate_tests::fixtures::{draft, edited, fixture, from_a_bot, in_thread, line, mention};
use tidegate_tests::platforms::posted;
use tidegate_tests::rig::Rig;
use tidegate_tests::samples::Sample;

use crate::conversations::ran;

fn count(rig: &Rig, outcome: &str) -> usize {
    rig.logs.outcomes().iter().filter(|it| *it == outcome).count()
}

async fn one_by_one(rig: &Rig, events: &[Webhook]) {
    for event in events {
        rig.admit(event).await;
        rig.settle().await;
    }
}

#[tokio::test]
async fn racing_workers_let_exactly_the_rate_through_for_each_tenant() {
    let rig = Rig::ingress_only(&[("TENANT_RATE", "7/h")]).await;
    for tenant in ["T1"; 30].into_iter().chain(["T2"; 3]) {
        rig.admit(&mention(tenant)).await;
    }
    futures::future::join_all((0..4).map(|_| rig.work())).await;
    assert_eq!(
        (rig.probe.started.count(), count(&rig, "over-rate"), rig.in_flight().await),
        (10, 23, 0)
    );
}

#[tokio::test]
async fn duplicates_later_attempts_stops_withdrawals_and_replays_are_free() {
    let rig = Rig::start(&[("TENANT_RATE", "2/d"), ("MAX_ATTEMPTS", "2")]).await;
    let (first, tenant) = (fixture("slack-app-mention.json"), "T0HERON001");
    rig.probe.fail([Failure::retry("once"), Failure::retry("twice")]);
    one_by_one(&rig, &[first.clone(), first, mention(tenant)]).await;
    one_by_one(
        &rig,
        &[draft(tenant).build(Sample::SlackStop), fixture("slack-app-uninstalled.json")],
    )
    .await;
    rig.replay(&rig.shelved(Shelf::DeadLetters).await[0]).await.unwrap();
    rig.settle().await;
    assert_eq!((count(&rig, "handled"), count(&rig, "over-rate")), (4, 0));
    one_by_one(&rig, &[mention(tenant)]).await;
    assert_eq!(count(&rig, "over-rate"), 1);
}

#[tokio::test]
async fn what_nothing_listened_for_and_twins_and_clicks_use_none_of_the_rate() {
    let app = App::start(|seen| match posted(&seen.body) {
        body if body["event"]["type"] == "app_home_opened" => Reply::status(404),
        body => Reply::json(serde_json::json!({ "challenge": body["challenge"] })),
    })
    .await;
    let rig = Rig::start(&[("TENANT_RATE", "2/d"), ("SLACK_TARGET", &app.url)]).await;
    let as_kind =
        |event: &Webhook, kind: &str| edited(event, |it| it["event"]["type"] = kind.into());
    let unheard = || as_kind(&mention("T1"), "app_home_opened");
    let (first, second) = (mention("T1"), mention("T1"));
    let click = draft("T1").build(Sample::SlackClick);
    one_by_one(&rig, &[unheard(), unheard(), unheard(), first.clone(), as_kind(&first, "message")])
        .await;
    one_by_one(&rig, &[unheard(), as_kind(&second, "message"), second, click]).await;
    assert_eq!(["unhandled", "handled", "over-rate"].map(|it| count(&rig, it)), [4, 5, 0]);
    one_by_one(&rig, &[mention("T1")]).await;
    assert_eq!(count(&rig, "over-rate"), 1);
}

#[tokio::test]
async fn what_is_over_the_rate_is_kept_with_no_alarm_and_can_be_replayed() {
    let rig = Rig::start(&[("TENANT_RATE", "1/d")]).await;
    one_by_one(&rig, &[0; 3].map(|_| mention("T1"))).await;
    assert_eq!((rig.dead_letter_count().await, rig.sweep().await.dead_letters), (2, 0));
    rig.probe.fail([Failure::permanent("no")]);
    one_by_one(&rig, &[mention("T2")]).await;
    assert_eq!(rig.sweep().await.dead_letters, 1);
    for letter in &rig.shelved(Shelf::DeadLetters).await[1..] {
        rig.replay(letter).await.unwrap();
    }
    rig.settle().await;
    assert_eq!(["handled", "over-rate"].map(|it| count(&rig, it)), [3, 2]);
}

#[tokio::test]
async fn a_count_whose_reply_is_lost_counts_once() {
    let rig = Rig::start(&[("TENANT_RATE", "2/h")]).await;
    let mut calls = 0;
    rig.wire.disturb(move |call| {
        calls += u32::from(call.step == "spend");
        (call.step == "spend" && calls % 2 == 0).then_some(Fault::LoseReply)
    });
    one_by_one(&rig, &[mention("T1"), mention("T1"), mention("T1")]).await;
    assert_eq!(rig.logs.outcomes(), ["handled", "handled", "over-rate"]);
}

#[tokio::test]
async fn a_rate_renews_when_its_window_closes() {
    let rig = Rig::start(&[("TENANT_RATE", "1/2s")]).await;
    one_by_one(&rig, &[mention("T1")]).await;
    let is_renewed = async || rig.deployment().status().await.unwrap().rates.is_empty();
    eventually("the renewal", is_renewed).await;
    one_by_one(&rig, &[mention("T1")]).await;
    assert_eq!(rig.logs.outcomes(), ["handled"; 2]);
}

#[tokio::test]
async fn a_plan_gives_another_rate_or_none() {
    let rig = Rig::ingress_only(&[("TENANT_RATE", "1/h")]).await;
    for (name, rate, tenant) in [("gold", "2/h", "slack:T1"), ("free", "none", "slack:T2")] {
        let plan = Plan { rate: rate.parse().ok(), ..Plan::default() };
        rig.change(Change::Plan(name.parse().unwrap(), Some(plan))).await;
        rig.deployment()
            .assign(name.parse().unwrap(), &[tenant.parse().unwrap()], || {})
            .await
            .unwrap();
    }
    for tenant in ["T1", "T2", "T3"].repeat(3) {
        rig.admit(&mention(tenant)).await;
    }
    rig.work().await;
    let runs =
        |tenant| rig.probe.started.all().iter().filter(|it| it.tenant().id() == tenant).count();
    assert_eq!(["T1", "T2", "T3"].map(runs), [2, 3, 1]);
}

#[tokio::test]
async fn bots_get_so_many_turns_in_a_row_until_a_person_writes() {
    let rig = Rig::start(&[("MAX_BOT_TURNS", "2")]).await;
    let bot = || from_a_bot(&in_thread("T1"));
    let first = bot();
    let twin = edited(&first, |it| it["event"]["type"] = "message".into());
    let elsewhere = from_a_bot(&mention("T1"));
    let events = [first.clone(), twin, first, bot(), bot(), elsewhere, bot(), line("go on"), bot()];
    one_by_one(&rig, &events).await;
    assert_eq!((ran(&rig, &events), count(&rig, "bot-loop")), (vec![0, 1, 3, 5, 7, 8], 2));
}

#[tokio::test]
async fn a_linear_comment_by_an_integration_is_a_bots_turn() {
    let rig = Rig::start(&[("MAX_BOT_TURNS", "1")]).await;
    let by_a_bot = |_| {
        edited(&draft("org").build(Sample::LinearComment), |it| {
            (it["data"]["issueId"], it["data"]["parentId"]) = ("issue".into(), "root".into());
            it["data"]["botActor"] = serde_json::json!({ "type": "integration" });
        })
    };
    one_by_one(&rig, &[0, 1].map(by_a_bot)).await;
    assert_eq!(rig.logs.outcomes(), ["bot-loop", "handled"]);
}
