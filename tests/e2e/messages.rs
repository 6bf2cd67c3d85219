//! A run that takes new messages, over the wire and in Rust. The simulation has the races.

use bytes::Bytes;
use http::Request;
use serde_json::Value;
use tidegate::{Bot, Event, Failure};
use tidegate_tests::app::App;
use tidegate_tests::fixtures::{edited, line};
use tidegate_tests::rig::{Rig, Settings};
use tidegate_tests::{Journal, eventually};

use crate::callbacks::post;
use crate::offers::{slow_app, take};

pub async fn a_run(settings: Settings<'_>) -> (App, Rig, String) {
    let app = slow_app(200).await;
    let rig =
        Rig::start(&[&[("SLACK_TARGET", &*app.url), ("NOTICES", "off")], settings].concat()).await;
    rig.admit(&line("first")).await;
    let (_, url) = take(&rig, &app, 1).await;
    (app, rig, url)
}

fn text_of(body: &Value) -> String {
    body["event"]["text"].as_str().unwrap().to_owned()
}

async fn messages(rig: &Rig, url: &str) -> Vec<String> {
    let (status, body) = post(rig, format!("{url}/messages"), "").await;
    assert_eq!(status, 200, "{body}");
    let body: Value = serde_json::from_str(&body).unwrap();
    body["messages"].as_array().unwrap().iter().map(text_of).collect()
}

pub async fn wait_for(rig: &Rig, url: &str, texts: &[&str]) {
    eventually("the messages", async || messages(rig, url).await == texts).await;
}

async fn end(rig: &Rig, url: &str, verb: &str, taken: usize) {
    let request = Request::post(format!("{url}/{verb}")).header("X-Tidegate-Messages", taken);
    assert_eq!(rig.send(request.body(Bytes::new()).unwrap()).await.status(), 200);
}

fn texts_run(app: &App) -> Vec<String> {
    app.seen.all().iter().map(|it| text_of(&it.json())).collect()
}

#[tokio::test]
async fn only_those_that_the_app_says_it_received_are_batched() {
    let (app, rig, url) = a_run(&[]).await;
    assert_eq!(messages(&rig, &url).await, [""; 0]);
    rig.admit(&line("second")).await;
    wait_for(&rig, &url, &["second"]).await;
    rig.admit(&line("third")).await;
    wait_for(&rig, &url, &["second", "third"]).await;
    end(&rig, &url, "done", 1).await;
    rig.settle().await;
    assert_eq!(texts_run(&app), ["first", "third"]);
    assert_eq!(rig.logs.outcomes().iter().filter(|it| *it == "batched").count(), 1);
    assert_eq!(post(&rig, format!("{url}/messages"), "").await.0, 410);
}

#[tokio::test]
async fn a_run_that_fails_has_answered_none_and_none_past_those_given_is_believed() {
    let (app, rig, url) = a_run(&[]).await;
    rig.admit(&line("second")).await;
    wait_for(&rig, &url, &["second"]).await;
    end(&rig, &url, "handback", 1).await;
    let (_, url) = take(&rig, &app, 2).await;
    end(&rig, &url, "done", 99).await;
    rig.settle().await;
    assert_eq!(texts_run(&app), ["first", "first", "second"]);
}

#[tokio::test]
async fn a_run_is_given_nothing_from_a_colleagues_message_on() {
    let (app, rig, url) = a_run(&[]).await;
    let (own, theirs) = (line("second"), line("theirs"));
    for message in [own, edited(&theirs, |it| it["event"]["user"] = "U2".into()), line("last")] {
        rig.admit(&message).await;
    }
    eventually("their intake", async || rig.items("bodies").len() == 4).await;
    wait_for(&rig, &url, &["second"]).await;
    end(&rig, &url, "done", 3).await;
    rig.settle().await;
    assert_eq!(texts_run(&app), ["first", "theirs", "last"]);
}

#[tokio::test]
async fn a_rust_handler_is_given_each_once() {
    let heard = Journal::default();
    let journal = heard.clone();
    let bot = Bot::new(move |event: Event| {
        let journal = journal.clone();
        async move {
            journal.push(text_of(event.json()));
            while journal.count() < 3 {
                event.take_messages().await?.iter().for_each(|it| journal.push(text_of(it.json())));
            }
            Ok::<_, Failure>(())
        }
    });
    let rig = Rig::with_bot(bot, &[]).await;
    for (before, text) in ["first", "second", "third"].into_iter().enumerate() {
        rig.admit(&line(text)).await;
        heard.reaches(before + 1).await;
    }
    rig.settle().await;
    assert_eq!(heard.all(), ["first", "second", "third"]);
    assert_eq!(rig.logs.outcomes(), ["batched", "batched", "handled"]);
}
