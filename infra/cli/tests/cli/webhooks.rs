//! The commands that name an event, with the ids that a Standard Webhooks sender may choose.

use tidegate::{Adapter, Failure};
use tidegate_cli::ops::Webhook;
use tidegate_runtime::store::Change;
use tidegate_tests::rig::Rig;

use crate::on;

const SECRET: (&str, &str) = ("WEBHOOK_SECRET", "whsec_c2VjcmV0");

fn ids() -> Vec<String> {
    let odd = ["nightly/2027-01-04", "job@09:00+00:00", "q0+Zx/w==", "100%", "7", "http-check-1"];
    odd.map(String::from).into_iter().chain(["long".repeat(40)]).collect()
}

async fn admit_each(rig: &Rig) -> Vec<(String, String)> {
    let mut admitted = Vec::new();
    for id in ids() {
        let webhook = Webhook::new(Adapter::Webhook, "{}").with_header("webhook-id", &id);
        rig.admit(&webhook).await;
        admitted.push((id, rig.summary(&webhook).id.to_string()));
    }
    admitted
}

#[tokio::test]
async fn explain_and_dlq_take_an_id_as_its_sender_wrote_it() {
    let rig = Rig::start(&[SECRET]).await;
    rig.probe.fail(ids().iter().map(|_| Failure::permanent("no")));
    let admitted = admit_each(&rig).await;
    rig.settle().await;
    let url = rig.stack.url();
    for (id, event) in admitted {
        // The second is too short a time for the logs to have it, so the table must.
        for since in ["1h", "1ms"] {
            let report = on(url, &format!("explain {id} --since {since} --json")).await.json();
            let records = report["records"].as_array().unwrap();
            assert_eq!(Vec::from_iter(records.iter().map(|it| &it["event"])), [&event], "{id}");
        }
        assert_eq!(on(url, &format!("dlq show {id} --json")).await.json()[0]["event"], event);
    }
    on(url, "explain 10").await.assert_fails_saying("too short");
}

#[tokio::test]
async fn cancel_takes_an_id_as_its_sender_wrote_it() {
    let rig = Rig::start(&[SECRET]).await;
    rig.change(Change::Pause(None, true)).await;
    for (id, event) in admit_each(&rig).await {
        let report = on(rig.stack.url(), &format!("cancel {id} --yes --json")).await.json();
        assert_eq!(report["event"], event);
    }
    rig.settle().await;
    assert_eq!(rig.logs.outcomes(), vec!["cancelled"; ids().len()]);
}
