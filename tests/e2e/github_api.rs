//! A Rust bot's calls to GitHub, and the gate's own notices there.

#[path = "../../functions/examples/github-app/bot.rs"]
mod example;

use std::sync::atomic::{AtomicUsize, Ordering};

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};
use tidegate::github::About;
use tidegate::{Adapter, Bot, Event, Failure, Kind, Text};
use tidegate_cli::ops::Webhook;
use tidegate_tests::app::Reply;
use tidegate_tests::eventually;
use tidegate_tests::fixtures::{draft, edited};
use tidegate_tests::github::{api, as_the_app, calls, comments, credentials};
use tidegate_tests::rig::Rig;
use tidegate_tests::samples::Sample;

use crate::github::{on_the_issue, saying};

fn echo() -> Option<Bot> {
    Some(Bot::new(async |event: Event| {
        event.reply(event.json()["comment"]["body"].as_str().unwrap()).await
    }))
}

/// A mention whose comment has the id 300, and is on `subject` and not on an issue.
fn mention_on(kind: &str, subject: &str, mut fields: Value) -> Webhook {
    let moved = edited(&on_the_issue(Sample::GithubMention), |body| {
        body[subject] = body["issue"].take();
        (body[subject]["node_id"], fields["id"]) = ("D_1".into(), 300.into());
        fields
            .as_object()
            .unwrap()
            .iter()
            .for_each(|(name, it)| body["comment"][name] = it.clone());
    });
    moved.with_header("x-github-event", kind)
}

async fn admit_in_turn(rig: &Rig, webhooks: impl IntoIterator<Item = Webhook>) {
    for webhook in webhooks {
        rig.admit(&webhook).await;
        rig.settle().await;
    }
}

#[tokio::test]
async fn the_example_acts_with_one_token_for_each_installation() {
    let api = api(|_| None).await;
    let rig = as_the_app(&api, Some(example::bot()), &[]).await;
    let review = edited(&on_the_issue(Sample::GithubPullRequest), |it| {
        (it["action"], it["review"]) =
            ("submitted".into(), json!({ "id": 1, "state": "APPROVED", "body": null }));
    });
    let samples =
        [Sample::GithubIssue, Sample::GithubComment, Sample::GithubSynchronize].map(on_the_issue);
    admit_in_turn(&rig, samples).await;
    let mention = draft("8").in_conversation(13).build(Sample::GithubMention);
    admit_in_turn(&rig, [review.with_header("x-github-event", "pull_request_review"), mention])
        .await;

    assert_eq!(
        calls(&api),
        [
            "POST issues/12/labels",
            "POST issues/12/comments",
            "POST issues/12/comments",
            "POST issues/13/comments"
        ]
    );
    let token = |it: &tidegate_tests::app::Seen| {
        it.headers["authorization"].to_str().unwrap()[7..10].to_owned()
    };
    assert_eq!(
        Vec::from_iter(api.seen.all().iter().map(token)),
        ["eyJ", "ghs", "ghs", "ghs", "eyJ", "ghs"]
    );
    assert_eq!(api.seen.all()[5].headers["authorization"], "Bearer ghs_8");
    assert_eq!(comments(&api)[1], "Thank you, user-3.");
    assert!(!rig.logs.text().contains("ghs_"));
}

#[tokio::test]
async fn a_reply_goes_where_the_comment_was() {
    let api = api(|_| None).await;
    let rig = as_the_app(&api, echo(), &[]).await;
    admit_in_turn(
        &rig,
        [
            mention_on("pull_request_review_comment", "pull_request", json!({})),
            mention_on(
                "pull_request_review_comment",
                "pull_request",
                json!({ "in_reply_to_id": 200 }),
            ),
            mention_on("commit_comment", "other", json!({ "commit_id": "abc" })),
            mention_on("discussion_comment", "discussion", json!({ "node_id": "DC_1" })),
        ],
    )
    .await;
    let expected = [
        "pulls/12/comments/300/replies",
        "pulls/12/comments/200/replies",
        "commits/abc/comments",
        "/api/graphql",
    ];
    assert_eq!(calls(&api), expected.map(|it| format!("POST {it}")));
    let input = &api.seen.all()[4].json()["variables"]["input"];
    assert_eq!([&input["discussionId"], &input["replyToId"]], ["D_1", "DC_1"]);
}

#[tokio::test]
async fn plain_text_mentions_nobody_and_a_long_one_is_several_comments() {
    let api = api(|_| None).await;
    let rig = as_the_app(&api, echo(), &[]).await;
    let long = "word ".repeat(20_000);
    admit_in_turn(&rig, [saying("@all <b> #1 https://example.com/a_b#c"), saying(&long)]).await;
    let comments = comments(&api);
    assert_eq!(comments[0], "\\@\u{2060}all \\<b\\> \\#\u{2060}1 https://example.com/a_b#c");
    assert_eq!((comments.len(), comments[1..].concat()), (3, long));
}

#[tokio::test]
async fn a_403_is_waited_out_only_if_it_is_a_rate_limit() {
    let count = AtomicUsize::new(0);
    let used_up =
        Reply::status(403).header("x-ratelimit-remaining", "0").header("x-ratelimit-reset", "1");
    let replies =
        [Some(used_up), None, Some(Reply::status(403).header("x-ratelimit-remaining", "9"))];
    let api = api(move |_| replies[count.fetch_add(1, Ordering::SeqCst)].clone()).await;
    let rig = as_the_app(&api, echo(), &[]).await;
    admit_in_turn(&rig, ["first", "second"].map(saying)).await;
    assert_eq!(comments(&api), ["first", "first", "second"]);
    assert_eq!(rig.logs.named("dead_letter")[0]["error"], "github answered 403 Forbidden");
}

#[tokio::test]
async fn the_key_comes_before_a_lookup_and_a_hook_with_no_installation_uses_the_stacks_token() {
    let (api, one_line) = (api(|_| None).await, credentials()[1].1.replace('\n', "\\n"));
    let with_a_lookup = echo().map(|it| it.tokens(async |_| Ok(Some("xoxb-1".into()))));
    let rig = as_the_app(&api, with_a_lookup, &[("GITHUB_PRIVATE_KEY", &one_line)]).await;
    admit_in_turn(&rig, [saying("hello")]).await;
    let rig = as_the_app(&api, echo(), &[("GITHUB_BOT_TOKEN", "github_pat_1")]).await;
    admit_in_turn(&rig, [edited(&saying("hello"), |it| it["installation"] = Value::Null)]).await;
    let seen = api.seen.all();
    assert_eq!(
        [1, 2].map(|at| &seen[at].headers["authorization"]),
        ["Bearer ghs_7", "Bearer github_pat_1"]
    );
}

#[tokio::test]
async fn a_bad_key_is_named_and_does_not_keep_events_out() {
    let api = api(|_| None).await;
    let rig = as_the_app(&api, echo(), &[("GITHUB_PRIVATE_KEY", "app.private-key.pem")]).await;
    admit_in_turn(&rig, [saying("hello")]).await;
    assert_eq!(rig.logs.named("doubtful_setting")[0]["setting"], "GITHUB_PRIVATE_KEY");
    assert!(
        rig.logs.named("dead_letter")[0]["error"]
            .as_str()
            .unwrap()
            .contains("whole text of the .pem file")
    );
}

#[tokio::test]
async fn a_unit_test_can_make_an_event_and_see_its_calls() {
    let body = mention_on("", "pull_request", json!({ "path": "src/a.rs", "line": 4 })).body;
    let event = Event::builder(Adapter::GitHub, body)
        .header("X-GitHub-Event", "pull_request_review_comment")
        .set("GITHUB_APP_SLUG", "my-app")
        .on_call(|path, _| Some(json!({ "path": path })))
        .build()
        .unwrap();
    let About::Comment(comment) = event.github().unwrap().about else { panic!("it is no comment") };
    assert_eq!(
        (comment.number, comment.is_on_a_pull_request, comment.line),
        (Some(12), true, Some(4))
    );
    assert!(matches!(event.kind(), Kind::Mention(_)) && event.channel() == Some("example/sample"));
    assert_eq!(event.call_github("get", "/meta", Value::Null).await.unwrap()["path"], "meta");
    assert!(event.call_github("GET", ".example.com/", Value::Null).await.is_err());
}

#[tokio::test]
async fn only_a_comment_that_addressed_the_app_is_told_that_it_was_given_up() {
    let api = api(|_| None).await;
    let fails = Bot::new(async |_: Event| Err::<(), _>(Failure::permanent("no")));
    let rig = as_the_app(&api, Some(fails), &[("NOTICES", "all")]).await;
    admit_in_turn(
        &rig,
        [Sample::GithubComment, Sample::GithubIssue, Sample::GithubMention].map(on_the_issue),
    )
    .await;
    assert_eq!(
        comments(&api),
        ["@user-3 Sorry, your request could not be handled. Please try again."]
    );
}

#[tokio::test]
async fn a_mention_that_waits_has_eyes_until_it_starts() {
    let api = api(|_| None).await;
    let rig = as_the_app(
        &api,
        None,
        &[("NOTICES", "all"), ("WAIT_NOTICE_AFTER", "1s"), ("WORKER_CONCURRENCY", "1")],
    )
    .await;
    rig.probe.hold();
    rig.admit(&draft("7").build(Sample::GithubIssue)).await;
    rig.probe.started.reaches(1).await;
    rig.admit(&draft("7").build(Sample::GithubComment)).await;
    rig.admit(&mention_on("issue_comment", "issue", json!({}))).await;
    eventually("the reaction", async || !rig.logs.named("notice").is_empty()).await;
    rig.settle().await;
    let add = "POST issues/comments/300/reactions";
    assert_eq!(calls(&api), [add, add, "DELETE issues/comments/300/reactions/55"]);
    assert_eq!(api.seen.all()[1].json(), json!({ "content": "eyes" }));
}

#[tokio::test]
async fn a_forwarded_notice_can_be_replied_to_and_holds_nobodys_words() {
    let api = api(|_| None).await;
    let bot = Bot::new(async |event: Event| match event.kind() {
        Kind::Notice(notice) => {
            assert!(event.github().is_none() && !event.json().to_string().contains("hello"));
            event.reply(Text::markup(notice.reason)).await
        }
        _ => Err(Failure::permanent("no")),
    });
    let rig = as_the_app(&api, Some(bot), &[("NOTICES", "forward")]).await;
    admit_in_turn(
        &rig,
        [mention_on(
            "pull_request_review_comment",
            "pull_request",
            json!({ "in_reply_to_id": 200 }),
        )],
    )
    .await;
    assert_eq!(
        (calls(&api), comments(&api)),
        (vec!["POST pulls/12/comments/200/replies".into()], vec!["permanent_failure".into()])
    );
}

#[tokio::test]
async fn a_key_may_be_in_base64_with_the_line_ends_that_the_command_adds() {
    let encoded = BASE64_STANDARD.encode(credentials()[1].1);
    let lines = Vec::from_iter(encoded.as_bytes().chunks(76).map(|it| str::from_utf8(it).unwrap()));
    let api = api(|_| None).await;
    let rig = as_the_app(&api, echo(), &[("GITHUB_PRIVATE_KEY", &lines.join("\n"))]).await;
    admit_in_turn(&rig, [on_the_issue(Sample::GithubComment)]).await;
    assert_eq!(calls(&api), ["POST issues/12/comments"]);
}

#[tokio::test]
async fn a_token_that_has_been_revoked_is_made_anew_once() {
    let count = AtomicUsize::new(0);
    let api =
        api(move |_| (count.fetch_add(1, Ordering::SeqCst) != 1).then(|| Reply::status(401))).await;
    let rig = as_the_app(
        &api,
        echo(),
        &[("GITHUB_PRIVATE_KEY", &BASE64_STANDARD.encode(credentials()[1].1))],
    )
    .await;
    admit_in_turn(&rig, ["mended", "refused"].map(saying)).await;
    assert_eq!(
        (comments(&api), api.seen.count()),
        (["mended", "mended", "refused", "refused"].map(String::from).into(), 7)
    );
    assert_eq!(rig.logs.outcomes(), ["dead-lettered", "handled"]);
}
