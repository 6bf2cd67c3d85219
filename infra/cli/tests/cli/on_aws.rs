//! `--stack`, against a stand-in for CloudFormation and Lambda that describes a local stack.

use serde_json::{Value, json};
use tidegate_tests::app::{App, Reply};
use tidegate_tests::fixtures::path;
use tidegate_tests::process::Process;
use tidegate_tests::rig::Rig;

use crate::{Ran, Variables, spawn};

pub const KEYS: [(&str, &str); 2] =
    [("AWS_ACCESS_KEY_ID", "test"), ("AWS_SECRET_ACCESS_KEY", "test")];

pub async fn describing(rig: &Rig, changes: Variables<'_>) -> App {
    let variables =
        Value::from_iter(rig.deployment().variables.iter().chain(changes.iter().copied()));
    let output = |key, value| {
        format!("<member><OutputKey>{key}</OutputKey><OutputValue>{value}</OutputValue></member>")
    };
    let outputs = output("IngressFunction", "ingress")
        + &output("SlackUrl", rig.stack.url())
        + &output("LogGroup", "logs");
    let stacks = format!(
        "<DescribeStacksResponse><DescribeStacksResult><Stacks><member><Outputs>{outputs}</Outputs></member></Stacks></DescribeStacksResult></DescribeStacksResponse>"
    );
    App::start(move |seen| match &*seen.path {
        "/" => Reply::status(200).body(stacks.clone()),
        _ => Reply::json(json!({ "Environment": { "Variables": variables } })),
    })
    .await
}

pub async fn run(rig: &Rig, aws: &App, words: &str, credentials: Variables<'_>) -> Ran {
    Ran::of(start(rig, aws, words, credentials)).await
}

pub fn start(rig: &Rig, aws: &App, words: &str, credentials: Variables<'_>) -> Process {
    let engines =
        rig.stack.engines().variables.iter().filter(|(name, _)| name.contains("ENDPOINT"));
    let variables = engines
        .chain([("AWS_ENDPOINT_URL", &*aws.url), ("AWS_REGION", "us-east-1")])
        .chain(credentials.iter().copied());
    spawn(&Vec::from_iter(words.split(' ').chain(["--stack", "bot"])), &Vec::from_iter(variables))
}

#[tokio::test]
async fn a_stack_of_another_release_is_refused_before_its_settings_are_read() {
    let rig = Rig::ingress_only(&[]).await;
    let aws = describing(&rig, &[("STRATEGY", "telepathy")]).await;
    let later = App::start(|_| Reply::status(200).header("x-tidegate-release", "9.0.0")).await;
    let earlier = App::start(|_| Reply::status(200)).await;
    for (gate, theirs) in [(later, "release 9.0.0"), (earlier, "a release from before 0.2.0")] {
        for words in ["status", "dlq list", "doctor", "close"] {
            let ran = run(&rig, &aws, &format!("{words} --url {}", gate.url), &KEYS).await;
            let ours = env!("CARGO_PKG_VERSION");
            ran.assert_fails_saying(&format!("runs {theirs}, and this CLI is release {ours}"));
            ran.assert_fails_saying("Use the CLI of the stack's release, or deploy this one");
        }
    }
    assert_eq!(rig.deployment().overrides().await.unwrap().admission, None);
}

#[tokio::test]
async fn a_stack_whose_ingress_is_down_can_still_be_closed() {
    let rig = Rig::ingress_only(&[]).await;
    let (aws, gate) = (describing(&rig, &[]).await, App::start(|_| Reply::status(503)).await);
    let ran = run(&rig, &aws, &format!("close --url {}", gate.url), &KEYS).await;
    assert!(ran.success && ran.stderr.contains("healthz for its release"), "{}", ran.stderr);
    assert!(rig.deployment().overrides().await.unwrap().admission.is_some());
}

#[tokio::test]
async fn a_stack_whose_settings_are_not_valid_is_refused_with_all_of_them_named() {
    let rig = Rig::ingress_only(&[]).await;
    let aws = describing(&rig, &[("STRATEGY", "telepathy"), ("MAX_ATTEMPTS", "500")]).await;
    let ran = run(&rig, &aws, "status", &KEYS).await;
    for part in ["correct its parameters", "STRATEGY:", "MAX_ATTEMPTS:"] {
        ran.assert_fails_saying(part);
    }
}

#[tokio::test]
async fn credentials_from_aws_login_are_used() {
    let rig = Rig::ingress_only(&[]).await;
    let (aws, home) = (describing(&rig, &[]).await, path("tests/fixtures/aws-login"));
    let (config, cache) = (home.join("config"), home.to_str().unwrap());
    let login =
        [("AWS_CONFIG_FILE", config.to_str().unwrap()), ("AWS_LOGIN_CACHE_DIRECTORY", cache)];
    assert_eq!(run(&rig, &aws, "status --json", &login).await.json()["limit"], 1024);
    assert!(
        aws.seen.all()[0].headers["authorization"]
            .to_str()
            .unwrap()
            .contains("Credential=from-login/")
    );
}
