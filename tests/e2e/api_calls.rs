//! What a Rust bot sends to the platforms' APIs, and what it makes of their errors.

use serde_json::{Value, json};
use tidegate::{Bot, Event};
use tidegate_tests::Journal;
use tidegate_tests::app::{App, Reply};
use tidegate_tests::fixtures::{draft, edited, fixture, mention};
use tidegate_tests::platforms::{api_replying, inputs, replying_to, success};
use tidegate_tests::samples::Sample;

use crate::replies::saying;

#[tokio::test]
async fn a_linear_comment_names_exactly_one_subject() {
    let api = App::replying([success()]).await;
    let rig = replying_to(&api, saying("hi"), &[]).await;
    let subjects =
        ["issueId", "projectUpdateId", "initiativeUpdateId", "postId", "documentContentId"];
    let comments = subjects
        .map(|it| ("Comment", json!({ "id": it, it: "S" }), json!({ it: "S", "parentId": it })));
    let others = [
        (
            "Comment",
            json!({ "id": "C", "parentId": "P", "projectId": "X", "projectUpdateId": "S" }),
            json!({ "projectUpdateId": "S", "parentId": "P" }),
        ),
        (
            "Issue",
            json!({ "id": "S", "parentId": "X", "projectId": "X" }),
            json!({ "issueId": "S" }),
        ),
        (
            "ProjectUpdate",
            json!({ "id": "S", "projectId": "X" }),
            json!({ "projectUpdateId": "S" }),
        ),
        ("Project", json!({ "id": "S" }), json!({ "projectId": "S" })),
        (
            "Reaction",
            json!({ "id": "R", "comment": { "initiativeUpdateId": "S" } }),
            json!({ "initiativeUpdateId": "S" }),
        ),
    ];
    for (kind, data, mut expected) in comments.into_iter().chain(others) {
        rig.admit(&edited(&fixture("linear-comment-create.json"), |it| {
            (it["type"], it["data"]) = (kind.into(), data)
        }))
        .await;
        rig.settle().await;
        expected["body"] = "hi".into();
        assert_eq!(inputs(&api), [expected]);
        api.seen.take();
    }
}

#[tokio::test]
async fn errors_that_pass_are_retried_and_a_caller_can_read_their_codes() {
    let slack = |error: &str| (Sample::SlackMention, json!({ "ok": false, "error": error }));
    let linear = |extensions: Value| {
        (Sample::LinearPrompt, json!({ "errors": [{ "extensions": extensions }] }))
    };
    for ((sample, answer), code, outcome) in [
        (slack("team_added_to_org"), "team_added_to_org", "handled"),
        (slack("already_reacted"), "already_reacted", "dead-lettered"),
        (linear(json!({ "type": "lock timeout" })), "LOCK_TIMEOUT", "handled"),
        (
            linear(json!({ "code": "INPUT_ERROR", "type": "lock timeout" })),
            "INPUT_ERROR",
            "handled",
        ),
        (linear(json!({ "code": "FORBIDDEN" })), "FORBIDDEN", "dead-lettered"),
    ] {
        let (api, codes) = (api_replying([Reply::json(answer)]).await, Journal::default());
        let noted = codes.clone();
        let bot = Bot::new(move |event: Event| {
            let noted = noted.clone();
            async move {
                event.reply("hi").await.inspect_err(|it| noted.push(it.code().unwrap().to_owned()))
            }
        });
        let rig = replying_to(&api, Some(bot), &[]).await;
        rig.admit(&draft("T1").build(sample)).await;
        rig.settle().await;
        assert_eq!(
            (codes.all(), rig.logs.outcomes()),
            (vec![code.to_owned()], vec![outcome.to_owned()])
        );
    }
}

#[tokio::test]
async fn a_slack_method_is_called_with_a_form_which_every_method_takes() {
    let api = App::replying([success()]).await;
    let bot = Bot::new(async |event: Event| {
        let arguments = json!({ "channel": "C1", "cursor": null, "limit": 5, "text": "a&b=c é", "view": { "ok": [true] } });
        event.call_slack("conversations.replies", arguments).await.map(drop)
    });
    let rig = replying_to(&api, Some(bot), &[]).await;
    rig.admit(&mention("T1")).await;
    rig.settle().await;
    let [seen] = api.seen.all().try_into().unwrap();
    assert_eq!(seen.headers["content-type"], "application/x-www-form-urlencoded");
    assert_eq!(
        Value::from_iter(form_urlencoded::parse(&seen.body)),
        json!({ "channel": "C1", "limit": "5", "text": "a&b=c é", "view": r#"{"ok":[true]}"# })
    );
}
