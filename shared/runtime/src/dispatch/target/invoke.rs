//! Calls a Lambda function as an HTTP API would.

use std::collections::BTreeMap;
use std::sync::OnceLock;

use aws_sdk_lambda::Client;
use aws_sdk_lambda::config::{Builder, Region};
use aws_sdk_lambda::error::ProvideErrorMetadata;
use aws_sdk_lambda::primitives::Blob;
use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use http::header::CONTENT_TYPE;
use http::{HeaderMap, Response};
use serde::Deserialize;
use serde_json::{Value, json};

use super::NoResponse;
use crate::aws::Aws;
use crate::handler::Failure;
use crate::model::{Timestamp, name};
use crate::ports::CallError;

/// Escaping can double a body, and an invocation takes 6 MB.
const MAX_TEXT_BODY_BYTES: usize = 2 << 20;

/// The errors of a function that is throttled, inactive or still being set up. They pass by
/// themselves, and come before any of its code runs.
const NOT_READY: [&str; 8] = [
    "TooManyRequestsException",
    "ResourceNotReadyException",
    "ResourceConflictException",
    "SnapStartNotReadyException",
    "EC2ThrottledException",
    "ENINotReadyException",
    "ENILimitReachedException",
    "SubnetIPAddressLimitReachedException",
];

pub struct Invoker {
    aws: Aws,
    /// Most stacks never need it.
    client: OnceLock<Client>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct ProxyResponse {
    status_code: u16,
    headers: Option<BTreeMap<String, Value>>,
    body: Option<String>,
    is_base64_encoded: Option<bool>,
}

impl Invoker {
    pub fn new(aws: Aws) -> Self {
        Self { aws, client: OnceLock::new() }
    }

    /// The SDK's retries are off, so one call is at most one run.
    pub(super) async fn invoke(
        &self,
        arn: &str,
        region: &str,
        request: &Value,
    ) -> Result<Response<Bytes>, NoResponse> {
        let client = self.client.get_or_init(|| self.aws.lambda());
        let call = client.invoke().function_name(arn).payload(Blob::new(request.to_string()));
        let in_region = Builder::new().region(Region::new(region.to_owned()));
        let reply = call.customize().config_override(in_region).send().await;
        let reply =
            reply.map_err(|error| match error.code().filter(|it| NOT_READY.contains(it)) {
                Some(code) => NoResponse::NotReady(code.to_owned()),
                None => {
                    let cause = CallError::from(error);
                    NoResponse::Failed(Failure::passing(format!(
                        "cannot invoke the target: {cause}"
                    )))
                }
            })?;

        let payload = reply.payload.map(Blob::into_inner).unwrap_or_default();
        let returned: Value = serde_json::from_slice(&payload).unwrap_or_default();
        // Invoke answers 200 even when the function failed.
        if reply.function_error.is_some() {
            let kind = name::part(returned["errorType"].as_str().unwrap_or("unknown"));
            let failure = Failure::passing(format!("the target function failed ({kind})"));
            return Err(NoResponse::Failed(failure.with_code(Some(kind))));
        }
        let malformed = || Failure::lasting("the target function's response is malformed");
        response(returned).ok_or_else(|| NoResponse::Failed(malformed()))
    }
}

/// An HTTP API's event, in payload format 2.0.
pub fn request(path: &str, headers: &HeaderMap, body: &[u8], now: Timestamp) -> Value {
    let headers: BTreeMap<_, _> = headers
        .iter()
        .map(|(name, value)| (name.as_str(), value.to_str().unwrap_or_default()))
        .collect();
    let is_json = headers.get("content-type").is_some_and(|it| it.starts_with("application/json"));
    let text = str::from_utf8(body).ok().filter(|_| is_json && body.len() <= MAX_TEXT_BODY_BYTES);
    json!({
        "version": "2.0",
        "routeKey": format!("POST {path}"),
        "rawPath": path,
        "rawQueryString": "",
        "headers": headers,
        "requestContext": {
            "domainName": "tidegate.invalid",
            "http": { "method": "POST", "path": path, "protocol": "HTTP/1.1", "sourceIp": "0.0.0.0", "userAgent": "tidegate" },
            "requestId": name::digest(format!("{headers:?}")),
            "routeKey": format!("POST {path}"),
            "stage": "$default",
            "timeEpoch": now,
        },
        "isBase64Encoded": text.is_none(),
        "body": text.map_or_else(|| BASE64_STANDARD.encode(body), str::to_owned),
    })
}

fn response(returned: Value) -> Option<Response<Bytes>> {
    // As an HTTP API does, take a value with no status as a successful body.
    if returned.get("statusCode").is_none() {
        let body = match returned {
            Value::Null => String::new(),
            Value::String(text) => text,
            other => other.to_string(),
        };
        return Response::builder().header(CONTENT_TYPE, "application/json").body(body.into()).ok();
    }
    let returned: ProxyResponse = serde_json::from_value(returned).ok()?;
    let mut response = Response::builder().status(returned.status_code);
    for (name, value) in returned.headers.unwrap_or_default() {
        response =
            response.header(name, value.as_str().map_or_else(|| value.to_string(), str::to_owned));
    }
    let body = returned.body.unwrap_or_default();
    let body = match returned.is_base64_encoded {
        Some(true) => BASE64_STANDARD.decode(body).ok()?,
        _ => body.into_bytes(),
    };
    response.body(body.into()).ok()
}
