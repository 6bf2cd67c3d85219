use serde_json::{Value, json};
use tidegate_tests::fixtures::mention;
use tidegate_tests::rig::Rig;

use crate::on;

async fn flood(rig: &Rig) {
    rig.probe.hold();
    for number in 0..60 {
        rig.admit(&mention(if number % 6 == 0 { "T2" } else { "T1" })).await;
    }
    rig.settle().await;
}

#[tokio::test]
async fn the_limits_that_a_trial_leads_to_admit_its_traffic() {
    let trial = Rig::start(&[("ADMISSION", "observe"), ("MAX_DETACHED", "10")]).await;
    on(trial.stack.url(), "size").await.assert_fails_saying("wait for traffic");
    flood(&trial).await;
    let sizing = on(trial.stack.url(), "size --json").await.json();
    let peaks = ["events", "would_reject", "in_flight", "tenant_in_flight", "busiest_tenant"];
    assert_eq!(json!(peaks.map(|it| &sizing["peaks"][it])), json!([60, 50, 60, 50, "slack:T1"]));
    assert!(on(trial.stack.url(), "size").await.stdout.contains("tidegate limit set fleet 120"));

    let setting =
        |it: &Value| (it["setting"].as_str().unwrap().to_owned(), it["proposed"].to_string());
    let proposed = Vec::from_iter(sizing["proposals"].as_array().unwrap().iter().map(setting));
    for shares in ["off", "on"] {
        let settings = proposed.iter().map(|(name, value)| (&**name, &**value));
        let rig = Rig::start(&Vec::from_iter(settings.chain([("BACKLOG_SHARES", shares)]))).await;
        flood(&rig).await;
        assert_eq!(rig.logs.outcomes(), ["handled"; 60]);
    }
}
