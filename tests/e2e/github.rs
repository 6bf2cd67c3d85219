//! GitHub's deliveries, from the gate to the app. `platform/github/tests.rs` has how each is understood.

use serde_json::json;
use tidegate::{Adapter, Kind};
use tidegate_cli::ops::Webhook;
use tidegate_runtime::platform::verify;
use tidegate_runtime::store::Change;
use tidegate_tests::app::{App, Reply};
use tidegate_tests::fixtures::{draft, edited};
use tidegate_tests::github::{SECRET, SLUG};
use tidegate_tests::rig::Rig;
use tidegate_tests::samples::{Draft, Sample};

const GUID: &str = "72d3162e-cc78-11e3-81ab-4c9367dc0958";

pub fn on_the_issue(sample: Sample) -> Webhook {
    draft("7").in_conversation(12).build(sample)
}

pub fn saying(text: &str) -> Webhook {
    Draft { text: text.into(), ..draft("7").in_conversation(12) }.build(Sample::GithubComment)
}

#[tokio::test]
async fn a_form_reaches_the_app_as_signed_json_with_githubs_headers_and_only_once() {
    let app = App::replying([Reply::status(200)]).await;
    let rig = Rig::start(&[SECRET, ("GITHUB_TARGET", &app.url)]).await;
    let json = saying("1 + 1 & 🌿")
        .with_header("x-github-delivery", GUID)
        .with_header("x-github-hook-id", "3");
    let form =
        format!("payload={}", String::from_iter(form_urlencoded::byte_serialize(&json.body)));
    rig.admit(&Webhook { body: form.into(), ..json.clone() }.with_header("cookie", "private"))
        .await;
    rig.settle().await;
    rig.admit(
        &json.with_header("x-github-delivery", "another").with_header("x-github-event", "push"),
    )
    .await;
    rig.settle().await;

    let [seen] = app.seen.all().try_into().unwrap();
    let names = [
        "x-github-event",
        "x-github-delivery",
        "x-github-hook-id",
        "content-type",
        "x-tidegate-tenant",
    ];
    assert_eq!(
        names.map(|it| &seen.headers[it]),
        ["issue_comment", GUID, "3", "application/json", "github:7"]
    );
    assert_eq!(seen.json()["comment"]["body"], "1 + 1 & 🌿");
    assert!(seen.json()["tidegate"]["offer"].is_string() && !seen.headers.contains_key("cookie"));
    let secrets = rig.deployment().client.secrets(Adapter::GitHub).unwrap();
    assert!(verify(Adapter::GitHub, &seen.headers, seen.body, &secrets, rig.now()).is_ok());
    assert_eq!(rig.logs.outcomes(), ["duplicate", "handled"]);
}

#[tokio::test]
async fn what_is_turned_away_is_told_why_and_logged_with_its_guid() {
    let rig = Rig::ingress_only(&[SECRET]).await;
    let comment = saying("hello").with_header("x-github-delivery", GUID);
    let without = |header| {
        let mut request = rig.signed(&comment, rig.now());
        request.headers_mut().remove(header);
        request
    };
    let padded = edited(&comment, |it| it["padding"] = " ".repeat(4 << 20).into());
    for (request, status, why) in [
        (rig.signed(&padded, rig.now()), 413, "4 MiB"),
        (without("x-hub-signature-256"), 401, "give the webhook a secret"),
        (without("x-github-event"), 400, "X-GitHub-Event"),
        (rig.signed(&comment, rig.now()).map(|_| "{}".into()), 401, "does not match"),
        (
            rig.signed(
                &comment.clone().with_header("x-github-hook-id", &"1".repeat(300)),
                rig.now(),
            ),
            400,
            "x-github-hook-id",
        ),
    ] {
        let answer = rig.send(request).await;
        assert!(
            answer.status() == status && String::from_utf8_lossy(answer.body()).contains(why),
            "{answer:?}"
        );
        assert_eq!(rig.logs.named("bad_request").last().unwrap()["source_id"], GUID);
    }
    assert_eq!(rig.in_flight().await, 0);
}

#[tokio::test]
async fn a_filter_is_written_in_tidegates_way_or_in_probots_and_lets_an_uninstall_through() {
    for list in ["issues/opened,issue_comment", "Issues.Opened, issue_comment.created"] {
        let rig = Rig::start(&[SECRET, ("GITHUB_EVENTS", list)]).await;
        let closed =
            edited(&on_the_issue(Sample::GithubIssue), |it| it["action"] = "closed".into());
        for webhook in [
            on_the_issue(Sample::GithubIssue),
            closed,
            on_the_issue(Sample::GithubPullRequest),
            saying("hi"),
        ] {
            rig.admit(&webhook).await;
        }
        rig.settle().await;
        rig.admit(&on_the_issue(Sample::GithubUninstall)).await;
        rig.settle().await;
        assert_eq!(rig.logs.outcomes(), ["handled", "handled", "handled", "ignored", "ignored"]);
        assert!(rig.logs.named("doubtful_setting").is_empty());
    }
}

#[tokio::test]
async fn under_queue_the_newest_push_wins_whoever_made_it_and_no_comment_is_lost_to_it() {
    let rig = Rig::start(&[SECRET, ("STRATEGY", "queue")]).await;
    rig.probe.hold();
    rig.admit(&on_the_issue(Sample::GithubPullRequest)).await;
    rig.probe.started.reaches(1).await;
    let [oldest, older, newest] = ["1", "2", "1"]
        .map(|it| draft("7").in_conversation(12).sent_by(it).build(Sample::GithubSynchronize));
    let comment = saying("hello");
    for webhook in [&older, &comment, &newest, &oldest] {
        rig.admit(webhook).await;
    }
    tidegate_tests::eventually("the late one's end", async || !rig.logs.named("ended").is_empty())
        .await;
    rig.settle().await;
    let ran = Vec::from_iter(rig.probe.started.all().iter().skip(1).map(|it| it.id().to_owned()));
    assert_eq!(ran, [comment, newest].map(|it| rig.summary(&it).id.to_string()));
}

#[tokio::test]
async fn a_stop_word_is_for_the_app_or_for_nobody_and_a_deleted_comment_does_not_run() {
    for stop in ["Stop!", "@my-app stop", "stop @My-App", "/my-app stop"] {
        let rig = Rig::start(&[SECRET, SLUG, ("STOP_WORDS", "stop")]).await;
        rig.probe.hold();
        for text in ["@my-app work", "@colleague stop"] {
            rig.admit(&saying(text)).await;
        }
        rig.probe.started.reaches(1).await;
        assert!(!rig.summary(&saying("@colleague stop")).is_stop());
        rig.admit(&saying(stop)).await;
        tidegate_tests::eventually("two ends", async || rig.logs.outcomes() == ["cancelled"; 2])
            .await;
        rig.settle().await;
        assert!(matches!(rig.probe.started.all()[1].kind(), Kind::Stop), "{stop}");
    }

    let rig = Rig::start(&[SECRET]).await;
    rig.probe.hold();
    let [first, regretted] = ["first", "second"].map(saying);
    for webhook in [&first, &regretted, &edited(&regretted, |it| it["action"] = json!("deleted"))] {
        rig.admit(webhook).await;
    }
    rig.settle().await;
    assert_eq!(rig.logs.outcomes(), ["cancelled", "handled", "handled"]);
}

#[tokio::test]
async fn an_uninstall_passes_a_block_and_cancels_only_its_own_installations_work() {
    let rig = Rig::ingress_only(&[SECRET]).await;
    for tenant in ["7", "8"] {
        rig.admit(&draft(tenant).build(Sample::GithubIssue)).await;
    }
    rig.admit(&draft("7").build(Sample::GithubUninstall)).await;
    rig.work().await;
    assert_eq!(rig.logs.outcomes(), ["cancelled", "handled", "handled"]);

    rig.change(Change::Block("github:8".parse().unwrap(), true)).await;
    for (sample, line) in [(Sample::GithubIssue, "blocked"), (Sample::GithubUninstall, "admitted")]
    {
        assert_eq!(rig.ask_afresh(&draft("8").build(sample)).await.status(), 200);
        assert_eq!(rig.logs.0.all().last().unwrap()["message"], line);
    }
}
