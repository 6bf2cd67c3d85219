//! Checkpoints, over the wire and from a Rust handler. The simulation has their races.

use std::time::Duration;

use serde_json::{Value, json};
use tidegate::{Bot, Event, Failure};
use tidegate_runtime::store::Shelf;
use tidegate_tests::Journal;
use tidegate_tests::app::App;
use tidegate_tests::fixtures::mention;
use tidegate_tests::rig::Rig;

use crate::callbacks::post;
use crate::offers::{slow_app, take};

pub async fn first_run() -> (App, Rig, String) {
    let app = slow_app(200).await;
    let rig = Rig::start(&[("SLACK_TARGET", &app.url), ("NOTICES", "off")]).await;
    rig.admit(&mention("T1")).await;
    let (_, url) = take(&rig, &app, 1).await;
    (app, rig, url)
}

#[tokio::test]
async fn one_that_is_too_large_or_no_json_is_refused_and_the_last_comes_back_unchanged() {
    let (app, rig, url) = first_run().await;
    let save = async |body: Vec<u8>| post(&rig, format!("{url}/checkpoint"), body).await;
    let of_size = |bytes: usize| json!("x".repeat(bytes - 2)).to_string().into_bytes();
    let last = r#"{"z": 12345678901234567890123, "a": "\ud83c é"}"#;
    assert_eq!(save(of_size(16 << 10)).await.0, 200);
    assert_eq!(save(format!(" {last}\n").into()).await.0, 200);
    for (body, status, cause) in [
        (of_size((16 << 10) + 1), 413, "16 KiB at most, and this one is 16385 bytes"),
        (of_size(1 << 20), 413, "16 KiB"),
        (b"my salary".into(), 400, "must be JSON"),
        (Vec::new(), 400, "must be JSON"),
        (b"\"\xff\"".into(), 400, "must be JSON"),
        (
            "[".repeat(5000).into_bytes().into_iter().chain([b']'; 5000]).collect(),
            400,
            "recursion limit",
        ),
    ] {
        let answer = save(body).await;
        assert!(answer.0 == status && answer.1.contains(cause), "{answer:?}");
    }
    post(&rig, format!("{url}/handback"), "").await;
    let next = app.seen.reaches(2).await.remove(1);
    assert!(String::from_utf8_lossy(&next.body).contains(&format!(r#""checkpoint":{last}"#)));
    assert_eq!(save(b"1".into()).await, (410, "taken_over".into()));
    rig.settle().await;
    assert_eq!((rig.items("bodies"), rig.logs.text().contains("salary")), (vec![], false));
}

#[tokio::test]
async fn a_dead_letter_keeps_its_checkpoint_until_it_is_replayed_or_dropped() {
    let (app, rig, mut url) = first_run().await;
    for step in 1..=2 {
        post(&rig, format!("{url}/checkpoint"), json!({ "step": step }).to_string()).await;
        post(&rig, format!("{url}/fail"), "").await;
        rig.settle().await;
        rig.replay(&rig.shelved(Shelf::DeadLetters).await[0]).await.unwrap();
        let (member, next) = take(&rig, &app, step + 1).await;
        assert_eq!(member["checkpoint"], json!({ "step": step }));
        url = next;
    }
    post(&rig, format!("{url}/fail"), "").await;
    rig.settle().await;
    let expiry = |item: &Value| item["expires_at"]["N"].as_str().unwrap().parse::<u64>().unwrap();
    let days = Vec::from_iter(
        rig.items("bodies").iter().map(|it| (expiry(it) + 60 - rig.now().seconds()) / 86_400),
    );
    assert_eq!(days, [14; 2]);
    let shelf = Shelf::DeadLetters.open(rig.backend(), rig.deployment().deadline());
    shelf.discard(&rig.shelved(Shelf::DeadLetters).await[0]).await.unwrap();
    assert_eq!(rig.items("bodies").len(), 0);
}

/// Its "retry later" comes at once, and is no refusal all the same, so the attempt's number rises.
#[tokio::test]
async fn a_rust_handler_goes_on_from_its_checkpoint() {
    let runs = Journal::default();
    let journal = runs.clone();
    let bot = Bot::new(move |event: Event| {
        journal.push(json!([event.attempt(), event.checkpoint(), event.person()]));
        async move {
            if event.checkpoint().is_some() {
                return Ok(());
            }
            event.save_checkpoint(json!({ "step": 1 })).await?;
            let refused = event.save_checkpoint(json!("x".repeat(16 << 10))).await.unwrap_err();
            assert!(refused.to_string().contains("16 KiB"));
            Err(Failure::retry_after(Duration::ZERO, "later"))
        }
    });
    let rig = Rig::with_bot(bot, &[]).await;
    rig.admit(&mention("T1")).await;
    rig.settle().await;
    assert_eq!(runs.all(), [json!([1, null, "U0SAMPLE"]), json!([2, { "step": 1 }, "U0SAMPLE"])]);
    assert_eq!((rig.logs.named("put_off").len(), rig.items("bodies").len()), (1, 0));
}
