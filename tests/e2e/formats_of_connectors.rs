//! `golden/v1.10`: a command that runs at a connector, a mention that one has declined, and a stop and a
//! question that wait for one, with their bells. `formats.rs` has the rules.

use serde_json::{Value, json};
use tidegate_runtime::model::{Adapter, Ticket};
use tidegate_runtime::ports::Queue;
use tidegate_runtime::store::{Bell, Connectors, Errand, Errands};
use tidegate_tests::fixtures::{draft, mention};
use tidegate_tests::platforms::command_answered_at;
use tidegate_tests::rig::Rig;
use tidegate_tests::samples::Sample;

use crate::formats::{golden, layout, states_in, store};
use crate::switchboard::{CONNECT, next_job, report};

const TABLES: [&str; 3] = ["events", "bodies", "schedule"];
const SLACK: &str = "http://127.0.0.1:1";

fn stored(name: &str) -> Vec<Value> {
    serde_json::from_str(&golden(&format!("v1.10/{name}.json"))).unwrap()
}

#[tokio::test]
async fn what_was_stored_opens_whole() {
    let rig = Rig::ingress_only(&CONNECT).await;
    TABLES.iter().for_each(|table| store(&rig, table, &format!("v1.10/{table}.json")));
    let (backend, deadline) = (rig.backend(), rig.deployment().deadline());
    assert_eq!(states_in(&stored("events")).len(), 3);

    let [seen] = Connectors::of(backend, deadline).all().await.unwrap().try_into().unwrap();
    assert_eq!(seen.presence.name, "one");
    assert_eq!(seen.room_for(Adapter::Slack, Queue::Express, seen.seen_at), 1);

    let errands = Errands::of(backend, Adapter::Slack, deadline);
    let listed = errands.first().await.unwrap();
    let [Errand::Question(id, size), Errand::Run(..)] = listed[..] else { panic!("{listed:?}") };
    assert_eq!(errands.take_question(id, size).await.unwrap().unwrap(), "a question");

    for bell in stored("bells") {
        assert_eq!(json!(Bell::decode(&bell.to_string()).unwrap()), bell);
    }

    // Its deadline has long passed, so it is told so, which a token that was not understood would not be.
    let job = json!({ "run": { "token": golden("v1.10/token.txt") } });
    let answer = report(&rig, &job, "alive", &[], "").await;
    assert_eq!((answer.status().as_u16(), &answer.body()[..]), (410, &b"timed_out"[..]));
}

#[tokio::test]
async fn the_items_written_today_have_the_golden_layout() {
    let rig = Rig::ingress_only(&[
        CONNECT[0],
        CONNECT[1],
        ("SLACK_API_URL", SLACK),
        ("HANDLER_TIMEOUT", "60"),
    ])
    .await;
    let mut jobs = Vec::new();
    for webhook in [command_answered_at(&format!("{SLACK}/response")), mention("T1")] {
        rig.admit(&webhook).await;
        rig.work().await;
        jobs.push(next_job(&rig, "one").await);
    }
    rig.admit(&draft("T2").build(Sample::SlackStop)).await;
    rig.work().await;
    for (job, verb) in jobs.iter().zip(["alive", "decline"]) {
        assert_eq!(report(&rig, job, verb, &[], "").await.status(), 200);
    }
    rig.work().await;
    let deadline = rig.deployment().deadline();
    let errands = Errands::of(rig.backend(), Adapter::Slack, deadline);
    let question = errands.put_question(Ticket::new(deadline, 1), None, b"a question").await;
    errands.add(question.unwrap()).await.unwrap();

    // Each permit has a name of its own, and `formats_of_states.rs` has their layout.
    let is_fixed = |it: &&Value| !it["pk"]["S"].as_str().unwrap().starts_with("permits#");
    for table in TABLES {
        let [today, golden] =
            [rig.items(table), stored(table)].map(|it| layout(it.iter().filter(is_fixed)));
        assert_eq!(today, golden, "{table}");
    }
}
