//! The commands that are for every platform, with GitHub's events.

use serde_json::Value;
use tidegate_tests::app::{App, Reply};
use tidegate_tests::fixtures::{draft, edited};
use tidegate_tests::github::{SECRET, SLUG};
use tidegate_tests::port_of;
use tidegate_tests::rig::Rig;
use tidegate_tests::samples::Sample;

use crate::{Ran, tidegate};

const GUID: &str = "72d3162e-cc78-11e3-81ab-4c9367dc0958";

async fn on(rig: &Rig, words: &str) -> Ran {
    let words = Vec::from_iter(words.split(' ').chain(["--local", port_of(rig.stack.url())]));
    tidegate(&words, &[SECRET, crate::SECRET]).await
}

async fn explained(rig: &Rig, what: &str) -> Vec<Value> {
    let report = on(rig, &format!("explain {what} --json")).await.json();
    report["records"].as_array().unwrap().iter().map(|it| it["event"].clone()).collect()
}

#[tokio::test]
async fn send_mentions_the_app_by_its_own_name_and_takes_a_file_with_its_type() {
    let rig = Rig::start(&[SECRET, ("GITHUB_APP_SLUG", "kettle"), ("MAX_DETACHED", "2")]).await;
    rig.probe.hold();
    let sent = on(&rig, "send github-mention --tenant github:42 --person 9 --json").await.json();
    let [event] = rig.probe.started.reaches(1).await.try_into().unwrap();
    assert!(matches!(event.kind(), tidegate::Kind::Mention(_)) && sent["event"] == event.id());
    assert_eq!((event.tenant().id(), event.person()), ("42", Some("9")));

    let file = format!("{}/github-{}.json", env!("CARGO_TARGET_TMPDIR"), port_of(rig.stack.url()));
    std::fs::write(&file, draft("7").build(Sample::GithubIssue).body).unwrap();
    let untyped = on(&rig, &format!("send {file} --platform GitHub")).await;
    assert!(untyped.stdout.contains("X-GitHub-Event"));
    untyped.assert_fails_saying("--header X-GitHub-Event:");
    assert_eq!(
        on(&rig, &format!("send {file} -H X-GitHub-Event:issues --json")).await.json()["status"],
        200
    );
    assert_eq!(on(&rig, "send github-issue --json").await.json()["status"], 202);
}

#[tokio::test]
async fn explain_takes_a_guid_a_comments_url_or_its_issues() {
    let rig = Rig::start(&[SECRET]).await;
    let about = |number, sample| draft("7").in_conversation(number).build(sample);
    let comment = edited(&about(12, Sample::GithubComment), |it| it["comment"]["id"] = 300.into());
    let events = [
        comment.with_header("x-github-delivery", GUID),
        about(12, Sample::GithubIssue),
        about(1, Sample::GithubIssue),
    ];
    for webhook in &events {
        rig.admit(webhook).await;
    }
    rig.settle().await;
    let [comment, issue, other] = events.map(|it| Value::from(rig.summary(&it).id.as_str()));
    let url = "https://github.com/Example/sample/issues";
    assert_eq!(explained(&rig, GUID).await, std::slice::from_ref(&comment));
    assert_eq!(
        explained(&rig, &format!("{url}/12#issuecomment-300")).await,
        std::slice::from_ref(&comment)
    );
    assert_eq!(explained(&rig, &GUID.to_uppercase()).await, std::slice::from_ref(&comment));
    let url = url.trim_start_matches("https://");
    let both = explained(&rig, &format!("{url}/12")).await;
    assert!(both.len() == 2 && both.contains(&comment) && both.contains(&issue));
    assert_eq!(explained(&rig, &format!("{url}/1")).await, [other]);
}

#[tokio::test]
async fn explain_says_why_a_delivery_was_turned_away() {
    let rig = Rig::ingress_only(&[SECRET]).await;
    let huge = edited(&draft("7").build(Sample::GithubIssue), |it| {
        it["padding"] = " ".repeat(4 << 20).into()
    });
    assert_eq!(rig.status(&huge.with_header("x-github-delivery", GUID)).await, 413);
    let said = on(&rig, &format!("explain {GUID}")).await.stdout;
    assert!(
        said.contains("turned away") && said.contains("over 4 MiB") && !said.contains("no record"),
        "{said}"
    );
}

#[tokio::test]
async fn a_plan_takes_an_installation_and_not_a_repositorys_name() {
    let rig = Rig::start(&[SECRET]).await;
    assert!(on(&rig, "plan set gold --running 1").await.success);
    assert!(on(&rig, "plan assign gold github:7 GitHub:owner-9").await.success);
    on(&rig, "plan assign gold github:heron").await.assert_fails_saying("an installation's number");
    let export = on(&rig, "plan export").await.stdout;
    assert!(export.contains("github:7") && export.contains("github:owner-9"), "{export}");
}

#[tokio::test]
async fn doctor_tries_the_route_and_the_target_and_misses_the_apps_name() {
    let app = App::replying([Reply::status(400)]).await;
    for (slug, is_missed) in [(SLUG.1, false), ("", true)] {
        let rig = Rig::start(&[SECRET, (SLUG.0, slug), ("GITHUB_TARGET", &app.url)]).await;
        let report = on(&rig, "doctor --json").await.json();
        let detail = |name: &str| {
            report["checks"].as_array().unwrap().iter().find(|it| it["check"] == name).unwrap()["detail"].to_string()
        };
        assert!(
            detail("github handshake").contains("takes what is signed with GITHUB_WEBHOOK_SECRET")
        );
        assert!(detail("github target").contains("tidegate send github-mention"));
        assert_eq!(detail("github target").contains(SLUG.0), is_missed);
        assert!(rig.logs.named("admitted").is_empty());
    }
}

#[tokio::test]
async fn explain_says_to_redeliver_what_was_refused_and_doctor_hears_of_a_bad_key() {
    let rig =
        Rig::start(&[SECRET, SLUG, ("GITHUB_APP_ID", "1"), ("GITHUB_PRIVATE_KEY", "app.pem")])
            .await;
    rig.wire
        .always(&["acquire", "SendMessage", "body"], tidegate_cli::local::faults::Fault::Throttle);
    assert_eq!(
        rig.status(&draft("7").build(Sample::GithubIssue).with_header("x-github-delivery", GUID))
            .await,
        503
    );
    rig.wire.heal();
    assert!(
        on(&rig, &format!("explain {GUID}"))
            .await
            .stdout
            .contains("run `tidegate redeliver github`")
    );
    assert!(on(&rig, "doctor").await.stdout.contains("GITHUB_PRIVATE_KEY: give the whole text"));
}
