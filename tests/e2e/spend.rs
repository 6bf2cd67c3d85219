//! Costs and budgets in money, over the wire and from a Rust handler. The simulation has their faults.

use std::time::Duration;

use bytes::Bytes;
use http::Request;
use serde_json::{Value, json};
use tidegate::{Bot, Event, Failure};
use tidegate_cli::local::faults::Fault;
use tidegate_runtime::model::{Budget, Day, Plan};
use tidegate_runtime::store::{Change, Shelf, Usage};
use tidegate_tests::app::{App, Reply};
use tidegate_tests::fixtures::{draft, mention, mention_by};
use tidegate_tests::platforms::{api_replying, calls, replying_to};
use tidegate_tests::rig::Rig;
use tidegate_tests::samples::Sample;
use tidegate_tests::{Journal, eventually};

use crate::offers::{slow_app, take};

/// The terms are those of `plan set`, such as `("spend", "5/day")`.
pub async fn set_budgets(rig: &Rig, terms: &[(&str, &str)]) {
    let term = |name| terms.iter().find(|it| it.0 == name).map(|it| it.1);
    let plan = Plan {
        spend: term("spend").map(|it| Budget::parse_renewing(it).unwrap()),
        person_spend: term("person").map(|it| Budget::parse_renewing(it).unwrap()),
        event_spend: term("event").map(|it| Budget::parse_for_an_event(it).unwrap()),
        ..Plan::default()
    };
    rig.change(Change::Plan("default".parse().unwrap(), Some(plan))).await;
    // The promise is that every instance has a change by then.
    tokio::time::sleep(Duration::from_secs(5)).await;
}

/// Gives the status, and the budget that is left or else the body.
pub async fn report(rig: &Rig, url: &str, verb: &str, cost: &str) -> (u16, String) {
    let request = Request::post(format!("{url}/{verb}")).header("X-Tidegate-Cost", cost);
    let answer = rig.send(request.body(Bytes::new()).unwrap()).await;
    let left = answer.headers().get("x-tidegate-budget-left").map(|it| it.as_bytes());
    (answer.status().as_u16(), String::from_utf8(left.unwrap_or(answer.body()).into()).unwrap())
}

/// What each run has cost, least first. Yesterday's too, for a test that runs at midnight.
async fn costs(rig: &Rig) -> Vec<String> {
    let (usage, mut costs) = (Usage::of(rig.backend(), rig.deployment().deadline()), Vec::new());
    for day in [-1, 0].map(|it| Day::of(rig.now()).plus(it)) {
        costs.extend(usage.page(day, None, None).await.unwrap().runs.iter().map(|it| it.cost));
    }
    costs.sort();
    costs.iter().map(ToString::to_string).collect()
}

async fn behind_the_gate(terms: &[(&str, &str)]) -> (App, Rig) {
    let app = slow_app(200).await;
    let rig = Rig::start(&[("SLACK_TARGET", &app.url), ("NOTICES", "off")]).await;
    if !terms.is_empty() {
        set_budgets(&rig, terms).await;
    }
    (app, rig)
}

#[tokio::test]
async fn a_run_is_told_what_is_left_is_stopped_when_it_is_gone_and_goes_on_once_it_is_raised() {
    let (app, rig) = behind_the_gate(&[("spend", "1/month")]).await;
    rig.admit(&mention("T1")).await;
    let (member, url) = take(&rig, &app, 1).await;
    assert_eq!(member["budget_left"].as_f64(), Some(1.0));
    for (cost, left) in [("0.3", "0.7"), ("0.3", "0.7"), ("0.1", "0.7"), (" 8.5e-1 ", "0.15")] {
        assert_eq!(report(&rig, &url, "alive", cost).await, (200, left.into()));
    }
    assert_eq!(report(&rig, &url, "alive", "1.2").await, (410, "over_budget".into()));
    assert_eq!(report(&rig, &url, "retry", "1.25").await, (410, "over_budget".into()));
    rig.admit(&mention("T1")).await;
    rig.settle().await;
    assert_eq!((rig.logs.outcomes(), app.attempts()), (vec!["over-budget".into(); 2], vec![1]));
    assert_eq!(
        (costs(&rig).await, rig.logs.named("budget_warning").len()),
        (vec!["1.25".into()], 1)
    );

    let letters = rig.shelved(Shelf::DeadLetters).await;
    assert!(letters.len() == 2 && letters.iter().all(|it| it.is_blameless()));
    set_budgets(&rig, &[("spend", "3/month")]).await;
    rig.replay(&letters[0]).await.unwrap();
    assert_eq!(take(&rig, &app, 2).await.0["budget_left"].as_f64(), Some(1.75));
}

#[tokio::test]
async fn a_bad_cost_is_named_on_a_heartbeat_and_does_not_undo_an_end() {
    let (app, rig) = behind_the_gate(&[]).await;
    rig.admit(&mention("T1")).await;
    let (_, url) = take(&rig, &app, 1).await;
    assert_eq!(report(&rig, &url, "alive", "0.5").await, (200, String::new()));
    for bad in ["-1", "NaN", "inf", "$3", "1,5", "1e300", "10000001"] {
        let (status, why) = report(&rig, &url, "alive", bad).await;
        assert!(status == 400 && why.contains("X-Tidegate-Cost") && why.contains(bad), "{why}");
    }
    let (status, why) = report(&rig, &url, "done", "-1").await;
    assert!(status == 200 && why.starts_with("the end counts"), "{why}");
    rig.settle().await;
    assert_eq!(
        (rig.logs.outcomes(), costs(&rig).await),
        (vec!["handled".into()], vec!["0.5".into()])
    );
    assert_eq!(rig.logs.named("cost_ignored").len(), 1);
}

#[tokio::test]
async fn an_events_budget_is_for_all_of_its_runs_and_a_late_cost_still_counts() {
    let (app, rig) = behind_the_gate(&[("event", "1")]).await;
    rig.admit(&mention("T1")).await;
    let (_, first) = take(&rig, &app, 1).await;
    assert_eq!(report(&rig, &first, "handback", "0.4").await.0, 200);
    let (member, second) = take(&rig, &app, 2).await;
    assert_eq!(member["budget_left"].as_f64(), Some(0.6));
    assert_eq!(report(&rig, &first, "alive", "0.5").await.0, 410);
    assert_eq!(report(&rig, &second, "alive", "0.5").await, (410, "over_budget".into()));
    assert_eq!(report(&rig, &second, "done", "0.6").await.0, 200);
    rig.settle().await;
    assert_eq!(rig.logs.outcomes(), ["handled"]);
    assert_eq!(costs(&rig).await, ["0.5", "0.6"]);
}

#[tokio::test]
async fn a_person_is_told_when_their_budget_renews_and_a_colleague_goes_on() {
    let app = App::replying([Reply::status(200).header("x-tidegate-cost", "2")]).await;
    let api = api_replying([]).await;
    let rig = replying_to(&api, None, &[("SLACK_TARGET", &app.url)]).await;
    set_budgets(&rig, &[("person", "2/month")]).await;
    for person in ["U1", "U1", "U2"] {
        rig.admit(&mention_by("T1", person)).await;
        rig.settle().await;
    }
    let outcomes = Vec::from_iter(rig.logs.named("ended").iter().map(|it| it["outcome"].clone()));
    assert_eq!(outcomes, ["handled", "over-budget", "handled"]);
    let [(_, posted)] = calls(&api).try_into().unwrap();
    let text = posted["text"].as_str().unwrap();
    assert!(text.starts_with("You have used up your budget"), "{text}");
    assert!(text.contains("at 00:00 UTC on 20") && text.ends_with("-01."), "{text}");
}

#[tokio::test]
async fn a_rust_handler_adds_costs_until_one_fails() {
    let seen = Journal::<Value>::default();
    let journal = seen.clone();
    let bot = Bot::new(move |event: Event| {
        let journal = journal.clone();
        async move {
            assert!(event.add_cost(f64::NAN).await.is_err() && event.add_cost(-1.0).await.is_err());
            for _ in 0..100 {
                journal.push(json!(event.budget_left()));
                event.add_cost(0.1).await?;
            }
            Ok::<_, Failure>(())
        }
    });
    let rig = Rig::with_bot(bot, &[]).await;
    set_budgets(&rig, &[("event", "0.3")]).await;
    rig.admit(&mention("T1")).await;
    rig.settle().await;
    assert_eq!(seen.all(), [json!(0.3), json!(0.2), json!(0.1)]);
    assert_eq!(
        (rig.logs.outcomes(), costs(&rig).await),
        (vec!["over-budget".into()], vec!["0.3".into()])
    );
}

#[tokio::test]
async fn runs_that_report_at_once_are_all_counted() {
    let (app, rig) = behind_the_gate(&[("spend", "100/month")]).await;
    let mut urls = Vec::new();
    for number in 1..=8 {
        rig.admit(&mention("T1")).await;
        urls.push(take(&rig, &app, number).await.1);
    }
    let reports = urls.iter().flat_map(|url| ["0.1", "0.7", "0.7", "0.2"].map(|it| (url, it)));
    let post_until_taken = async |(url, cost): (&String, _)| {
        eventually("a 200", async || report(&rig, url, "alive", cost).await.0 == 200).await;
    };
    futures::future::join_all(reports.map(post_until_taken)).await;
    assert_eq!(report(&rig, &urls[0], "alive", "0").await, (200, "94.4".into()));
}

#[tokio::test]
async fn a_run_outlives_a_fault_in_the_usage_table_and_its_cost_is_made_up() {
    let (app, rig) = behind_the_gate(&[]).await;
    rig.admit(&mention("T1")).await;
    let (_, url) = take(&rig, &app, 1).await;
    rig.wire.disturb(|call| (call.request["TableName"] == "usage").then_some(Fault::Throttle));
    assert_eq!(report(&rig, &url, "alive", "0.5").await.0, 200);
    assert!(costs(&rig).await.is_empty());
    rig.wire.disturb(|_| None);
    assert_eq!(report(&rig, &url, "done", "0.5").await.0, 200);
    rig.settle().await;
    assert_eq!(costs(&rig).await, ["0.5"]);
}

#[tokio::test]
async fn a_click_that_is_over_a_budget_cannot_be_replayed() {
    let app = App::replying([Reply::status(200).header("x-tidegate-cost", "1")]).await;
    let rig = Rig::start(&[("SLACK_TARGET", &app.url)]).await;
    set_budgets(&rig, &[("spend", "1/month")]).await;
    for event in [mention("T1"), draft("T1").build(Sample::SlackClick)] {
        rig.admit(&event).await;
        rig.settle().await;
    }
    assert_eq!(rig.logs.outcomes(), ["handled", "over-budget"]);
    assert!(rig.shelved(Shelf::DeadLetters).await.is_empty());
}
