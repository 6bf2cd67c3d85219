//! A Rust bot outside Lambda, by `Connector`.

use std::future::pending;
use std::time::Duration;

use serde_json::json;
use tidegate::{Adapter, Answer, Bot, Connector, Event, Failure, Kind};
use tidegate_tests::app::App;
use tidegate_tests::fixtures::{draft, fixture, in_thread, mention};
use tidegate_tests::platforms::success;
use tidegate_tests::rig::Rig;
use tidegate_tests::samples::Sample;
use tidegate_tests::{Journal, eventually};

const CONNECT: [(&str, &str); 2] = [("SLACK_TARGET", "connect"), ("CONNECT_TOKEN", "token")];

fn connector(rig: &Rig) -> Connector {
    Connector::to(rig.stack.url()).set("CONNECT_TOKEN", "token").grace(Duration::from_millis(100))
}

/// The connector drains once `test` has ended.
async fn beside(rig: &Rig, bot: &Bot, test: impl Future<Output = ()>) {
    connector(rig).run_until(bot.clone(), &[Adapter::Slack], test).await.unwrap();
}

#[tokio::test]
async fn a_turn_that_is_handed_back_goes_on_from_its_checkpoint_and_both_runs_are_charged() {
    let (rig, seen) = (Rig::start(&CONNECT).await, Journal::default());
    let (journal, webhook) = (seen.clone(), mention("T1"));
    let bot = Bot::new(move |event: Event| {
        let journal = journal.clone();
        async move {
            event.add_cost(0.25).await?;
            event.save_checkpoint(json!({ "step": 1 })).await?;
            journal.push((event.attempt(), event.checkpoint(), event.body().to_vec()));
            if event.checkpoint().is_none() { pending().await } else { Ok(()) }
        }
    });
    rig.admit(&webhook).await;
    beside(&rig, &bot, eventually("the first run", async || seen.count() == 1)).await;
    beside(&rig, &bot, rig.settle()).await;
    let body = webhook.body.to_vec();
    assert_eq!(seen.all(), [(1, None, body.clone()), (2, Some(json!({ "step": 1 })), body)]);
    assert_eq!(
        (rig.logs.named("run_handed_back").len(), rig.logs.outcomes()),
        (1, vec!["handled".into()])
    );
    let costs = rig
        .items("usage")
        .into_iter()
        .filter(|it| it["pk"]["S"].as_str().unwrap().starts_with("runs#"));
    assert_eq!(Vec::from_iter(costs.map(|it| it["cost"]["N"].clone())), ["250000", "250000"]);
}

#[tokio::test]
async fn a_handler_takes_a_new_message_and_a_stop_drops_the_next_before_its_own_handler_runs() {
    struct Working(Journal<String>);
    impl Drop for Working {
        fn drop(&mut self) {
            self.0.push("ended".into());
        }
    }
    let (rig, seen) = (Rig::start(&CONNECT).await, Journal::default());
    let journal = seen.clone();
    let bot = Bot::new(move |event: Event| {
        let journal = journal.clone();
        async move {
            if matches!(event.kind(), Kind::Stop) {
                journal.push("stop".into());
                return Ok::<_, Failure>(());
            }
            let _working = Working(journal.clone());
            journal.push("began".into());
            while event.take_messages().await?.is_empty() {
                tokio::time::sleep(Duration::from_millis(200)).await;
            }
            Ok(())
        }
    });
    let test = async {
        for (webhook, lines) in [(in_thread("T1"), 1), (in_thread("T1"), 2), (in_thread("T1"), 3)] {
            rig.admit(&webhook).await;
            eventually("the handler", async || seen.count() == lines).await;
        }
        let mut stop = draft("T1");
        stop.conversation = Some(1);
        rig.admit(&stop.build(Sample::SlackStop)).await;
        rig.settle().await;
    };
    beside(&rig, &bot, test).await;
    assert_eq!(seen.all(), ["began", "ended", "began", "ended", "stop"]);
    assert_eq!(rig.logs.outcomes(), ["batched", "cancelled", "handled", "handled"]);
}

#[tokio::test]
async fn a_modal_is_answered_and_a_permanent_failure_keeps_none_of_its_words() {
    let rig = Rig::start(&CONNECT).await;
    let bot = Bot::new(async |event: Event| match event.kind() {
        Kind::Mention(_) => Err(Failure::permanent("private words")),
        _ => Ok(Answer::json(json!({ "response_action": "clear" }))),
    });
    let test = async {
        rig.admit(&mention("T1")).await;
        rig.settle().await;
        let answer = rig.post(&fixture("slack-view-submission.form")).await;
        assert_eq!(answer.body(), r#"{"response_action":"clear"}"#);
    };
    beside(&rig, &bot, test).await;
    assert_eq!(rig.logs.named("dead_letter")[0]["reason"], "permanent_failure");
    assert!(!rig.logs.text().contains("private"));
}

#[tokio::test]
async fn an_apology_is_posted_with_the_bots_token_and_starts_no_turn() {
    let (api, runs) = (App::replying([success()]).await, Journal::default());
    let rig = Rig::start(&[CONNECT[0], CONNECT[1], ("LINEAR_TARGET", "connect")]).await;
    let journal = runs.clone();
    let bot = Bot::new(move |_: Event| {
        journal.push(());
        async { Err::<(), _>(Failure::permanent("no")) }
    });
    let test = async {
        for sample in [Sample::SlackMention, Sample::LinearSession] {
            rig.admit(&draft("T1").build(sample)).await;
        }
        eventually("both notices", async || rig.logs.named("notice_ended").len() == 2).await;
    };
    let connector = ["SLACK", "LINEAR"]
        .into_iter()
        .fold(connector(&rig), |it, name| it.set(&format!("{name}_API_URL"), &api.url));
    let connector = connector.set("SLACK_BOT_TOKEN", "xoxb").set("LINEAR_ACCESS_TOKEN", "lin");
    connector.run_until(bot, Adapter::ALL, test).await.unwrap();
    let apologies = api
        .seen
        .all()
        .iter()
        .filter(|it| String::from_utf8_lossy(&it.body).contains("Sorry"))
        .count();
    assert_eq!((runs.count(), apologies, rig.logs.named("not_told").len()), (2, 2, 0));
}

#[tokio::test]
async fn a_wrong_token_or_none_is_an_error_that_names_it() {
    let rig = Rig::ingress_only(&CONNECT).await;
    for (token, cause) in
        [("wrong", "the gate refused CONNECT_TOKEN"), (" , ", "set CONNECT_TOKEN")]
    {
        let ran = connector(&rig).set("CONNECT_TOKEN", token).run_until(
            Bot::default(),
            &[Adapter::Slack],
            pending(),
        );
        assert!(ran.await.unwrap_err().to_string().contains(cause), "{token}");
    }
}
