use serde_json::json;
use tidegate::Text;
use tidegate_tests::app::{App, Reply};
use tidegate_tests::fixtures::mention;
use tidegate_tests::platforms::{command_answered_at, replying_to, success};

use crate::replies::saying;

fn texts(api: &App) -> Vec<String> {
    api.seen.all().iter().map(|seen| seen.json()["text"].as_str().unwrap().to_owned()).collect()
}

#[tokio::test]
async fn a_reply_that_slack_would_cut_is_split_at_a_sensible_place() {
    let filler = |length| "x".repeat(length);
    for parts in [
        vec![filler(40_000)],
        vec![filler(30_000) + "\n\n", filler(5000) + "\n" + &filler(5011)],
        vec![filler(39_990) + " ", filler(21)],
        vec![filler(39_990), "<https://example.com|a link> and more".into()],
        vec![filler(39_998), "&amp;".into()],
        vec!["🌿".repeat(20_000), "🌿".repeat(20_000), "🌿".into()],
    ] {
        let api = App::replying([success()]).await;
        let rig = replying_to(&api, saying(Text::markup(parts.concat())), &[]).await;
        rig.admit(&mention("T1")).await;
        rig.settle().await;
        assert!(texts(&api) == parts, "{:?}", Vec::from_iter(texts(&api).iter().map(String::len)));
        assert!(api.seen.all().iter().all(|seen| seen.json()["thread_ts"].is_string()));
    }
}

#[tokio::test]
async fn so_is_a_commands_answer_and_a_part_that_fails_repeats_no_other() {
    let (first, second) = ("a".repeat(40_000), "b".repeat(12));
    let app = App::replying([Reply::json(
        json!({ "text": first.clone() + &second, "attachments": [1] }),
    )])
    .await;
    let api = App::replying([success(), Reply::status(500), success()]).await;
    let rig = replying_to(&api, None, &[("SLACK_TARGET", &app.url)]).await;
    rig.admit(&command_answered_at(&api.url)).await;
    rig.settle().await;
    assert!(texts(&api) == [first, second.clone(), second]);
    assert!(
        api.seen.all()[0].json()["attachments"].is_null()
            && api.seen.all()[2].json()["attachments"].is_array()
    );
}

#[tokio::test]
async fn attachments_go_with_the_last_part_when_only_spaces_are_cut_off() {
    let text = "a".repeat(40_000);
    let answer = json!({ "text": text.clone() + " \n", "attachments": [1] });
    let (app, api) = (App::replying([Reply::json(answer)]).await, App::replying([success()]).await);
    let rig = replying_to(&api, None, &[("SLACK_TARGET", &app.url)]).await;
    rig.admit(&command_answered_at(&api.url)).await;
    rig.settle().await;
    assert!(texts(&api) == [text]);
    assert_eq!(api.seen.all()[0].json()["attachments"], json!([1]));
}
