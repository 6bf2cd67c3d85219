//! The forms in which API Gateway and function URLs pass a request on.

use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Map, Value, json};
use tidegate_runtime::model::{Envelope, Timestamp};
use tidegate_runtime::ports::Queue;
use tidegate_tests::fixtures::fixture;
use tidegate_tests::rig::Rig;

use crate::{INGRESS, start};

/// A signed command in a gateway's envelope, with a base64 body and mixed-case headers.
fn enveloped(rig: &Rig, mut envelope: Value) -> Value {
    let request = rig.signed(&fixture("slack-command.form"), rig.now());
    let headers = request.headers().iter();
    let headers = headers
        .map(|(name, value)| (name.as_str().replace("s", "S"), value.to_str().unwrap().into()));
    envelope["headers"] = Map::from_iter(headers).into();
    envelope["body"] = BASE64_STANDARD.encode(request.body()).into();
    envelope["isBase64Encoded"] = true.into();
    envelope
}

fn version_2(domain: &str, stage: &str, path: &str, time: Timestamp) -> Value {
    json!({
        "version": "2.0",
        "rawPath": path,
        "requestContext": {
            "domainName": domain,
            "stage": stage,
            "timeEpoch": time,
            "http": { "method": "POST", "path": path },
        },
    })
}

#[tokio::test]
async fn every_gateways_envelope_is_admitted() {
    let rig = Rig::ingress_only(&[]).await;
    let ingress = start(INGRESS, &rig).await;
    let rest = |stage: &str| {
        let context =
            json!({ "stage": stage, "httpMethod": "POST", "requestTimeEpoch": rig.now() });
        json!({ "httpMethod": "POST", "path": "/slack/events", "requestContext": context })
    };
    let envelopes = [
        rest("Prod"),
        rest("linear"),
        version_2("api.execute-api.localhost", "$default", "/slack", rig.now()),
        version_2("api.execute-api.localhost", "live", "/live/slack", rig.now()),
        version_2("function.lambda-url.localhost", "$default", "/slack", Timestamp(0)),
    ];
    for envelope in envelopes.clone() {
        let response = ingress.invoke(enveloped(&rig, envelope)).await;
        assert_eq!(json!([response["statusCode"], response["body"]]), json!([200, ""]));
    }
    let queued = rig.receive(Queue::Express).await;
    assert_eq!(queued.len(), envelopes.len());
    for message in queued {
        let body = Envelope::decode(&message.body).unwrap().body.unpack().unwrap();
        assert_eq!(body, fixture("slack-command.form").body);
    }
}

#[tokio::test]
async fn a_request_whose_time_ran_out_before_the_function_started_is_not_admitted() {
    let rig = Rig::ingress_only(&[]).await;
    let ingress = start(INGRESS, &rig).await;
    let late = version_2("api.localhost", "$default", "/slack", rig.now() - Duration::from_secs(3));
    let response = ingress.invoke(enveloped(&rig, late)).await;
    assert!(response["body"].as_str().unwrap().contains("not run"));
    assert_eq!((rig.shards().await.len(), rig.depth(Queue::Express).await), (0, 0));
}
