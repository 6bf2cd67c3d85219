//! A bot that must wait for something before it starts.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use tidegate::{Bot, Event, Failure};
use tidegate_cli::Stack;
use tidegate_tests::app::App;
use tidegate_tests::fixtures::mention;
use tidegate_tests::platforms::{replying_to, success};

#[tokio::test]
async fn it_runs_once_and_gives_the_handler_and_the_tokens_unless_the_outer_bot_has_its_own() {
    for (outer_token, expected) in [(None, "Bearer inner"), (Some("outer"), "Bearer outer")] {
        let set_ups = Arc::new(AtomicU32::new(0));
        let counter = set_ups.clone();
        let mut bot = Bot::with_setup(move || {
            counter.fetch_add(1, Ordering::SeqCst);
            async {
                tokio::time::sleep(Duration::from_millis(1)).await;
                let bot = Bot::new(async |event: Event| event.reply("ready").await);
                Ok(bot.tokens(async |_| Ok(Some("inner".into()))))
            }
        });
        if let Some(token) = outer_token {
            bot = bot.tokens(move |_| async move { Ok(Some(token.into())) });
        }
        let api = App::replying([success()]).await;
        let rig = replying_to(&api, Some(bot), &[]).await;
        rig.admit(&mention("T1")).await;
        rig.admit(&mention("T1")).await;
        rig.settle().await;
        let tokens = Vec::from_iter(
            api.seen.all().into_iter().map(|it| it.headers["authorization"].clone()),
        );
        assert_eq!(tokens, [expected; 2]);
        assert_eq!(set_ups.load(Ordering::SeqCst), 1);
    }
}

#[tokio::test]
async fn a_stack_whose_set_up_fails_or_panics_does_not_start_and_says_why() {
    for (bot, why) in [
        (Bot::with_setup(async || Err(Failure::retry("no database"))), "no database"),
        (Bot::with_setup(async || panic!("private")), "it panicked"),
    ] {
        let error = Stack::builder(bot).start().await.err().unwrap();
        assert_eq!(error.to_string(), format!("the bot's set-up failed: {why}"));
    }
}
