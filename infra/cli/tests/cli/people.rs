//! Where the commands name a person.

use serde_json::{Value, json};
use tidegate::Failure;
use tidegate_tests::eventually;
use tidegate_tests::rig::Rig;

use crate::{mention_by, on};

#[tokio::test]
async fn events_explain_and_dead_letters_name_whoever_sent_the_event() {
    let rig = Rig::start(&[]).await;
    let url = rig.stack.url();
    rig.probe.fail([Failure::permanent("no")]);
    let event = on(url, "send --person U0MIRA --json").await.json()["event"].take();
    rig.settle().await;
    on(url, "send slack-command --person U0NOOR").await;
    rig.settle().await;
    assert_eq!(on(url, "events --json").await.column("person"), ["U0MIRA", "U0NOOR"]);
    assert_eq!(on(url, "events --person <@u0mira> --json").await.column("event"), [json!(event)]);
    assert_eq!(on(url, "dlq list --json").await.json()[0]["person"], "U0MIRA");
    for words in
        ["events", "dlq list", "dlq show --all", &format!("explain {}", event.as_str().unwrap())]
    {
        assert!(on(url, words).await.stdout.contains("  U0MIRA"), "{words}");
    }
    on(url, "events --person a\"b").await.assert_fails_saying("the platform's id");
}

#[tokio::test]
async fn status_names_the_busiest_people_and_explain_knows_that_they_take_turns() {
    for shares in ["on", "off"] {
        let rig = Rig::start(&[("BACKLOG_SHARES", shares), ("MAX_RUNNING_PER_TENANT", "1")]).await;
        let url = rig.stack.url();
        rig.probe.hold();
        let mut ids = Vec::new();
        for person in ["U1", "U1", "U1", "U2"] {
            let event = mention_by("T1", person);
            rig.admit(&event).await;
            ids.push(rig.summary(&event).id);
            rig.probe.started.reaches(1).await;
            let is_in_line = |it: &&Value| it["pk"]["S"].as_str().unwrap().starts_with("line#");
            let line = || rig.items("schedule").iter().filter(is_in_line).count();
            eventually("its place", async || line() == ids.len() - 1).await;
        }
        assert_eq!(
            on(url, "status --json").await.json()["people"],
            json!([
                { "person": "U1", "tenant": "slack:T1", "running": 1, "in_flight": 3 },
                { "person": "U2", "tenant": "slack:T1", "running": 0, "in_flight": 1 },
            ])
        );
        assert!(on(url, "status").await.stdout.contains("U1      slack:T1  1        3"));
        let waits_for = async |at: usize, said: &str| {
            let shown = on(url, &format!("explain {}", ids[at])).await.stdout;
            assert!(shown.contains(said), "{said}: {shown}");
        };
        for (at, ahead) in [(3, 0), (1, 1), (2, 2)] {
            waits_for(at, &format!("with {ahead} ahead of it in its line")).await;
        }
        on(url, "plan set default --person-running 1").await;
        waits_for(2, "fewer than their cap of 1 running, with 1 of theirs ahead").await;
    }
}
