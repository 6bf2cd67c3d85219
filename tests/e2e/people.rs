//! People within one tenant: their shares, caps and rates, their clicks, and the stops that they type.

use tidegate::Kind;
use tidegate_cli::ops::Webhook;
use tidegate_runtime::model::Plan;
use tidegate_runtime::store::Change;
use tidegate_tests::eventually;
use tidegate_tests::fixtures::{
    draft, edited, fixture, from_a_bot, in_thread, line, mention, mention_by,
};
use tidegate_tests::rig::{Rig, Settings};
use tidegate_tests::samples::{Draft, Sample};

const STOP_WORDS: Settings<'_> = &[("STOP_WORDS", "!stop, never mind, :octagonal_sign:, :+1:")];

async fn under(plan: Plan) -> Rig {
    let rig = Rig::start(&[]).await;
    rig.change(Change::Plan("default".parse().unwrap(), Some(plan))).await;
    rig
}

fn count(rig: &Rig, outcome: &str) -> usize {
    rig.logs.outcomes().iter().filter(|it| *it == outcome).count()
}

#[tokio::test]
async fn one_persons_flood_leaves_room_for_a_colleague() {
    let rig = Rig::ingress_only(&[("MAX_DETACHED_PER_TENANT", "30")]).await;
    for _ in 0..40 {
        rig.post(&mention_by("T1", "UFLOOD")).await;
    }
    assert_eq!(
        (rig.in_flight().await, rig.rejections()),
        (24, vec!["person_share".to_owned(); 16])
    );
    assert!(rig.logs.named("admission_rejected").iter().all(|it| it["person"] == "UFLOOD"));
    rig.admit(&mention_by("T1", "UCOLLEAGUE")).await;
}

#[tokio::test]
async fn a_persons_cap_holds_only_them() {
    let rig = under(Plan { person_running: Some(2), ..Plan::default() }).await;
    rig.probe.hold();
    for person in ["U1", "U1", "U1", "U1", "U2"] {
        rig.admit(&mention_by("T1", person)).await;
    }
    let in_line =
        || rig.items("schedule").iter().filter(|it| it["pk"]["S"] == "line#main#slack:T1").count();
    eventually("a line", async || in_line() == 2 && rig.probe.started.count() == 3).await;
    assert!(rig.probe.started.all().iter().any(|it| it.person() == Some("U2")));
    rig.settle().await;
    assert_eq!(count(&rig, "handled"), 5);
}

#[tokio::test]
async fn a_customers_tenants_share_a_rate_and_what_is_over_a_persons_takes_none_of_it() {
    let (rate, person_rate) = ("3/d".parse().ok(), "1/d".parse().ok());
    let rig = under(Plan { rate, person_rate, ..Plan::default() }).await;
    for tenant in ["slack:T1", "slack:T2"] {
        rig.name_customer(tenant, "Heron").await;
    }
    let events = [
        ("T1", "U1"),
        ("T1", "U1"),
        ("T1", "U1"),
        ("T2", "U1"),
        ("T2", "U2"),
        ("T1", "U3"),
        ("T3", "U1"),
    ];
    for (tenant, person) in events {
        rig.admit(&mention_by(tenant, person)).await;
        rig.settle().await;
    }
    let ran = Vec::from_iter(rig.logs.named("ended").iter().map(|it| it["outcome"] == "handled"));
    assert_eq!(
        (ran, count(&rig, "over-rate")),
        (vec![true, false, false, true, true, false, true], 3)
    );
}

#[tokio::test]
async fn at_a_full_gate_only_a_click_beside_a_run_is_let_in() {
    for limit in ["MAX_DETACHED", "MAX_DETACHED_PER_TENANT"] {
        let rig = Rig::start(&[(limit, "1"), ("TENANT_RATE", "1/d")]).await;
        let click = |thread| draft("T1").in_conversation(thread).build(Sample::SlackClick);
        rig.probe.hold();
        rig.admit(&in_thread("T1")).await;
        rig.probe.started.reaches(1).await;
        assert_eq!([rig.status(&click(2)).await, rig.status(&click(1)).await], [503, 200]);
        assert!(matches!(rig.probe.started.reaches(2).await[1].kind(), Kind::Interaction(_)));
        rig.settle().await;
        assert_eq!(count(&rig, "handled"), 2);
        assert!(rig.shards().await.iter().all(|it| it.in_flight == 0));
    }
}

/// `stop` comes while `turn` runs.
async fn is_ended_by(turn: &Webhook, stop: &Webhook) {
    let rig = Rig::start(&[STOP_WORDS, &[("MAX_DETACHED", "1")]].concat()).await;
    rig.probe.hold();
    rig.admit(turn).await;
    rig.probe.started.reaches(1).await;
    rig.admit(stop).await;
    eventually("its end", async || count(&rig, "cancelled") == 1).await;
    assert!(matches!(rig.probe.started.reaches(2).await[1].kind(), Kind::Stop));
}

#[tokio::test]
async fn a_typed_stop_ends_the_turn_at_a_full_gate() {
    is_ended_by(&in_thread("T1"), &line("!stop")).await;
    let linear = |text: &str, sample| {
        Draft { text: text.into(), ..draft("T1").in_conversation(1) }.build(sample)
    };
    is_ended_by(&linear("go", Sample::LinearSession), &linear("Never mind.", Sample::LinearPrompt))
        .await;
}

#[tokio::test]
async fn a_reaction_to_a_reply_that_is_running_ends_it() {
    let turn = fixture("slack-message-thread-reply.json");
    let reply: serde_json::Value = serde_json::from_slice(&turn.body).unwrap();
    let reaction = edited(&fixture("slack-reaction-added.json"), |it| {
        it["event"]["reaction"] = "+1::skin-tone-3".into();
        it["event"]["event_ts"] = "1790009999.000100".into();
        for field in ["ts", "channel"] {
            it["event"]["item"][field] = reply["event"][field].clone();
        }
    });
    is_ended_by(&turn, &reaction).await;
}

#[tokio::test]
async fn only_a_persons_whole_message_is_a_stop() {
    let rig = Rig::ingress_only(STOP_WORDS).await;
    for (text, is_a_stop) in [
        ("  !STOP! ", true),
        ("<@U0TIDEGATE> never\u{a0} mind", true),
        (":octagonal_sign:", true),
        ("!stop the tests", false),
        ("stop", false),
        ("<@U0OTHER> !stop", false),
        ("", false),
    ] {
        assert_eq!(rig.summary(&line(text)).is_stop(), is_a_stop, "{text:?}");
    }
    assert!(!rig.summary(&from_a_bot(&line("!stop"))).is_stop());
    assert!(!Rig::ingress_only(&[]).await.summary(&line("!stop")).is_stop());
}

#[tokio::test]
async fn a_stop_that_is_typed_outside_a_thread_ends_nothing_else() {
    let rig = Rig::ingress_only(STOP_WORDS).await;
    rig.admit(&mention("T1")).await;
    rig.admit(&Draft { text: "!stop".into(), ..draft("T1") }.build(Sample::SlackMessage)).await;
    rig.work().await;
    assert_eq!(rig.logs.outcomes(), ["handled"; 2]);
}

/// The tenant may have been erased.
#[tokio::test]
async fn a_stop_that_passes_a_block_stores_nobodys_id() {
    let rig = Rig::ingress_only(STOP_WORDS).await;
    rig.change(Change::Block("slack:T1".parse().unwrap(), true)).await;
    rig.admit(&line("!stop")).await;
    rig.work().await;
    assert_eq!(rig.logs.outcomes(), ["handled"]);
    assert!(rig.items("events").iter().all(|it| !it.to_string().contains("U0SAMPLE")));
}
