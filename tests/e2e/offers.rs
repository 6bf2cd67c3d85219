//! `COMPLETION=auto`, the hand-back, and the defaults that go with them. The simulation has their
//! races, and `tests/helpers` the real frameworks.

use std::time::Duration;

use serde_json::{Value, json};
use tidegate::{Bot, Event, Failure};
use tidegate_tests::app::{App, Reply};
use tidegate_tests::eventually;
use tidegate_tests::fixtures::mention;
use tidegate_tests::rig::Rig;

use crate::callbacks::{post, split};
use crate::settings::parse;

/// It answers each run late enough for a test to send a heartbeat first.
pub async fn slow_app(status: u16) -> App {
    App::replying([Reply::status(status).after(Duration::from_secs(2))]).await
}

/// Takes the app's `number`th run as a helper would, and gives its `tidegate` member and its URL.
pub async fn take(rig: &Rig, app: &App, number: usize) -> (Value, String) {
    let member = split(&app.seen.reaches(number).await[number - 1]).0;
    let url = member["offer"].as_str().unwrap().to_owned();
    assert_eq!(post(rig, format!("{url}/alive"), "").await.0, 200);
    (member, url)
}

#[tokio::test]
async fn an_app_that_ignores_the_offer_ends_its_run_by_answering() {
    let app = App::replying([Reply::status(200)]).await;
    let rig = Rig::start(&[("SLACK_TARGET", &app.url)]).await;
    let event = mention("T1");
    rig.admit(&event).await;
    rig.settle().await;
    assert_eq!(
        (rig.logs.outcomes(), rig.logs.named("run_started")),
        (vec!["handled".into()], vec![])
    );

    let [seen] = app.seen.all().try_into().unwrap();
    let (mut member, _) = split(&seen);
    let url = member["offer"].take().as_str().unwrap().to_owned();
    assert!(member["conversation"].take().is_string());
    let expected = json!({
        "offer": null, "conversation": null, "lease_seconds": 60, "timeout_seconds": 3600,
        "id": rig.summary(&event).id, "attempt": 1, "tenant": "slack:T1", "person": "U0SAMPLE",
        "plan": null, "budget_left": null, "checkpoint": null, "is_retry": false, "was_acknowledged": false, "is_stop": false,
    });
    assert_eq!(member, expected);
    let deadline: u64 = seen.headers["x-tidegate-deadline"].to_str().unwrap().parse().unwrap();
    assert!((rig.now().0 + 240_000..=rig.now().0 + 300_000).contains(&deadline));
    assert_eq!(post(&rig, format!("{url}/alive"), "").await, (410, "ended".into()));
}

#[tokio::test]
async fn after_a_heartbeat_no_answer_ends_the_run() {
    for status in [200, 504] {
        let app = slow_app(status).await;
        let rig = Rig::start(&[("SLACK_TARGET", &app.url)]).await;
        rig.admit(&mention("T1")).await;
        let (_, url) = take(&rig, &app, 1).await;
        eventually("its answer", async || rig.logs.named("run_started").len() == 1).await;
        assert_eq!((rig.in_flight().await, rig.logs.outcomes().len()), (1, 0));
        assert_eq!(post(&rig, format!("{url}/done"), "").await.0, 200);
        rig.settle().await;
        assert_eq!((app.attempts(), rig.logs.outcomes()), (vec![1], vec!["handled".into()]));
    }
}

#[tokio::test]
async fn a_run_that_is_handed_back_starts_again_at_once_and_spends_no_attempt() {
    let app = slow_app(200).await;
    let rig =
        Rig::start(&[("SLACK_TARGET", &app.url), ("MAX_ATTEMPTS", "1"), ("RETRY_BACKOFF", "1h")])
            .await;
    rig.admit(&mention("T1")).await;
    for number in 1..=5 {
        let (member, url) = take(&rig, &app, number).await;
        assert_eq!(
            (&member["attempt"], &member["was_acknowledged"]),
            (&json!(number), &json!(number > 2))
        );
        let mut request = http::Request::post(format!("{url}/handback"));
        if number == 2 {
            request = request.header("X-Tidegate-Acknowledged", "true");
        }
        assert_eq!(rig.send(request.body("".into()).unwrap()).await.status(), 200);
    }
    let (_, url) = take(&rig, &app, 6).await;
    post(&rig, format!("{url}/done"), "").await;
    rig.settle().await;
    assert_eq!(
        (rig.logs.named("run_handed_back").len(), rig.logs.named("run_failed").len()),
        (5, 0)
    );
    assert_eq!((rig.logs.outcomes(), rig.logs.named("held")), (vec!["handled".into()], vec![]));
}

#[tokio::test]
async fn only_an_errors_name_is_kept() {
    let app = slow_app(200).await;
    let bot = Bot::new(async |event: Event| match event.attempt() {
        1 => Err::<(), _>(std::io::Error::other("my salary").into()),
        _ => Err(Failure::permanent("my salary")),
    });
    let rig = Rig::with_bot(bot, &[("SLACK_TARGET", &app.url), ("NOTICES", "off")]).await;
    rig.admit(&mention("T1")).await;
    let (_, url) = take(&rig, &app, 1).await;
    post(&rig, format!("{url}/fail"), "ValueError: my salary").await;
    rig.settle().await;
    rig.admit(&tidegate_tests::fixtures::fixture("linear-issue-create.json")).await;
    rig.settle().await;
    let errors = Vec::from_iter(rig.logs.named("run_failed").iter().map(|it| it["error"].clone()));
    assert_eq!(
        errors,
        [
            "the app reported: ValueError",
            "the handler failed (std::io::error::Error)",
            "the handler failed"
        ]
    );
    let stored = ["events", "schedule"].map(|table| json!(rig.items(table)).to_string());
    assert!(!(stored.concat() + &rig.logs.text()).contains("salary"));
}

#[test]
fn each_timeout_follows_the_other_unless_both_are_set() {
    let url = ("SLACK_TARGET", "https://app.invalid");
    for (variables, minutes) in [
        (&[][..], [5, 5, 360]),
        (&[url], [5, 60, 360]),
        (&[url, ("COMPLETION", "response")], [5, 5, 360]),
        (&[url, ("HANDLER_TIMEOUT", "40m")], [40, 40, 360]),
        (&[url, ("HANDLER_TIMEOUT", "12h"), ("WORKER_TIMEOUT", "330")], [720, 720, 2880]),
        (&[url, ("DETACH_TIMEOUT", "30m")], [5, 15, 30]),
        (&[("DETACH_TIMEOUT", "4m")], [2, 2, 4]),
    ] {
        let settings = parse(&[variables, &[("SLACK_SIGNING_SECRET", "secret")]].concat()).unwrap();
        let times = [settings.handler_timeout, settings.longest_run(), settings.detach_timeout];
        assert_eq!(times.map(|it| it.as_secs() / 60), minutes, "{variables:?}");
        assert_eq!(settings.longest_wait(), times[2] - times[1], "{variables:?}");
    }
}
