use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::json;
use tidegate::{Adapter, Bot};
use tidegate_cli::Stack;
use tidegate_runtime::model::DeathReason;
use tidegate_runtime::platform::{Secrets, verify};
use tidegate_tests::SLACK_SECRET;
use tidegate_tests::app::{App, Reply};
use tidegate_tests::fixtures::{fixture, mention};
use tidegate_tests::rig::Rig;

const ARN: &str = "arn:aws:lambda:eu-west-1:000000000000:function:bot:live";

async fn invoking(replies: impl IntoIterator<Item = Reply>) -> (Rig, App) {
    let lambda = App::replying(replies).await;
    (
        Rig::start(&[
            ("SLACK_TARGET", ARN),
            ("AWS_ENDPOINT_URL_LAMBDA", &lambda.url),
            ("MAX_ATTEMPTS", "4"),
        ])
        .await,
        lambda,
    )
}

#[tokio::test]
async fn a_function_gets_a_gateways_envelope_and_its_response_is_unwrapped() {
    let options = json!({ "statusCode": 200, "isBase64Encoded": true, "body": "e30=", "headers": { "Content-Type": "application/json" } });
    let (rig, lambda) = invoking([Reply::json(options)]).await;
    let lookup = fixture("slack-block-suggestion.form");
    let response = rig.post(&lookup).await;
    assert_eq!(
        (&response.body()[..], response.headers()["content-type"].as_bytes()),
        (&b"{}"[..], &b"application/json"[..])
    );

    let seen = lambda.seen.all().remove(0);
    assert!(
        seen.path.contains("bot%3Alive")
            && seen.headers["authorization"].to_str().unwrap().contains("/eu-west-1/")
    );
    assert_eq!(BASE64_STANDARD.decode(seen.json()["body"].as_str().unwrap()).unwrap(), lookup.body);
    let request = lambda_http::request::from_reader(&seen.body[..]).unwrap();
    let secrets = Secrets::parse(SLACK_SECRET).unwrap();
    assert!(
        verify(
            Adapter::Slack,
            request.headers(),
            request.body().to_vec().into(),
            &secrets,
            rig.now()
        )
        .is_ok()
    );
}

#[tokio::test]
async fn each_failure_is_one_invocation_and_one_attempt() {
    let crash = Reply::json(json!({ "errorType": "KeyError", "errorMessage": "a user's words" }));
    let (rig, lambda) = invoking([
        Reply::status(500),
        Reply::status(403).header("x-amzn-errortype", "AccessDeniedException"),
        Reply::json(json!({ "statusCode": 500 })),
        crash.header("x-amz-function-error", "Unhandled"),
    ])
    .await;
    rig.admit(&mention("T1")).await;
    rig.settle().await;
    let attempts = Vec::from_iter(
        lambda.seen.all().iter().map(|it| it.json()["headers"]["x-tidegate-attempt"].clone()),
    );
    assert_eq!(attempts, ["1", "2", "3", "4"]);
    let death = crate::worker::death(&rig).await;
    assert_eq!(
        death,
        (DeathReason::AttemptsSpent, 4, "the target function failed (KeyError)".into())
    );
}

#[tokio::test]
async fn a_function_that_is_throttled_or_inactive_spends_no_attempt() {
    let refused = |status, error| Reply::status(status).header("x-amzn-errortype", error);
    let (rig, lambda) = invoking([
        refused(429, "TooManyRequestsException"),
        refused(502, "ResourceNotReadyException"),
        refused(409, "ResourceConflictException"),
        refused(429, "TooManyRequestsException"),
        Reply::json(json!({ "statusCode": 200 })),
    ])
    .await;
    rig.admit(&mention("T1")).await;
    rig.settle().await;
    assert_eq!(lambda.seen.all()[4].json()["headers"]["x-tidegate-attempt"], "1");
    assert_eq!(
        (rig.logs.named("put_off").len(), rig.logs.outcomes()),
        (4, vec!["handled".to_owned()])
    );
}

#[tokio::test]
async fn a_local_stack_never_invokes_real_aws() {
    let stack = Stack::builder(Bot::default())
        .set("SLACK_SIGNING_SECRET", "secret")
        .set("SLACK_TARGET", ARN);
    assert!(stack.start().await.err().unwrap().to_string().contains("AWS_ENDPOINT_URL_LAMBDA"));
}
