use serde_json::json;
use tidegate::Failure;
use tidegate_runtime::ports::{Outgoing, Queue};
use tidegate_tests::rig::Rig;

use crate::{mention_by, on};

fn is_stored(rig: &Rig, text: &str) -> bool {
    let tables = ["counters", "events", "bodies", "schedule", "usage"];
    tables.iter().any(|table| json!(rig.items(table)).to_string().contains(text))
}

#[tokio::test]
async fn a_tenants_text_and_people_go_and_its_totals_and_its_neighbours_stay() {
    let rig = Rig::ingress_only(&[("KEEP_ERROR_BODY", "true")]).await;
    let url = rig.stack.url();
    rig.probe.fail([Failure::permanent("their words"), Failure::permanent("other words")]);
    for (tenant, person) in [("T1", "U0ERASED"), ("T2", "U0SPARED")] {
        rig.admit(&mention_by(tenant, person)).await;
        rig.work().await;
    }
    // SQS has set one aside, whose slots the sweeper has since freed.
    let other = Rig::ingress_only(&[]).await;
    other.admit(&mention_by("T1", "U0ERASED")).await;
    let body = other.receive(Queue::Main).await.remove(0).body;
    let letter = Outgoing { group: "1".into(), deduplication_id: "1".into(), body };
    rig.backend().send(Queue::DeadLetters, &letter, rig.deployment().deadline()).await.unwrap();

    on(url, "erase slack:T1").await.assert_fails_saying("pass --yes");
    assert_eq!(on(url, "limit list --json").await.json()["blocked"], json!([]));
    assert_eq!(on(url, "erase slack:t1 --yes --json").await.json()["erased"]["letters"], 2);
    assert_eq!(
        ["U0ERASED", "their words", "U0SPARED", "other words"].map(|it| is_stored(&rig, it)),
        [false, false, true, true]
    );
    assert_eq!((rig.dead_letter_count().await, rig.items("bodies").len()), (1, 1));
    let row = on(url, "usage --since 1d --by person --tenant slack:T1 --json").await.json();
    assert_eq!(json!([row["rows"][0]["person"], row["rows"][0]["runs"]]), json!([null, 1]));
    assert_eq!(on(url, "limit list --json").await.json()["blocked"], json!(["slack:t1"]));
}

#[tokio::test]
async fn work_that_outlasts_the_wait_fails_the_command_and_another_waits_for_it() {
    let rig = Rig::ingress_only(&[]).await;
    let url = rig.stack.url();
    rig.probe.fail([Failure::permanent("no")]);
    rig.admit(&mention_by("T1", "U0ERASED")).await;
    rig.work().await;
    rig.admit(&mention_by("T1", "U0ERASED")).await;
    on(url, "erase slack:T1 --yes --wait 0")
        .await
        .assert_fails_saying("still had 1 event in flight");
    assert_eq!(rig.dead_letter_count().await, 0);

    let (ran, ()) = tokio::join!(on(url, "erase slack:T1 --yes"), async {
        // Past the two cancels, so that only the wait is left to hold it.
        tokio::time::sleep(std::time::Duration::from_secs(7)).await;
        rig.work().await;
    });
    assert!(ran.success, "{}", ran.stderr);
    assert!(!is_stored(&rig, "U0ERASED") && rig.items("bodies").is_empty());
    assert_eq!(rig.logs.outcomes(), ["cancelled", "dead-lettered"]);
}
