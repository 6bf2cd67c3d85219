//! Puts the functions where CloudFormation can read them: in a bucket, which is a stack of its own.
//!
//! S3's SDK would add minutes to every build for this one request, so it is signed here.

use std::time::{Duration, SystemTime};

use anyhow::{Context, Error, Result, ensure};
use aws_config::SdkConfig;
use aws_sdk_cloudformation::config::ProvideCredentials;
use aws_sigv4::http_request::{
    PayloadChecksumKind, SignableBody, SignableRequest, SigningSettings, sign,
};
use aws_sigv4::sign::v4::SigningParams;
use bytes::Bytes;
use http::Request;
use tidegate_runtime::ports::{Clock, SystemClock, Transport, Transports, Variables};

use super::bundle::{Bundle, File};
use super::cloudformation::{OnFailure, Parameters, Stack};
use crate::output::{plain, spinner};

/// A new bucket is private and encrypted. Nothing in it expires, since a roll-back needs the old code.
const BUCKET: &str = "
Description: The code of a Tidegate stack's functions
Resources:
  Bucket: {Type: AWS::S3::Bucket}
Outputs:
  CodeBucket: {Value: !Ref Bucket}
  CodeHost: {Value: !GetAtt Bucket.RegionalDomainName}
";
const LONGEST_UPLOAD: Duration = Duration::from_secs(600);
const MAX_ANSWER_BYTES: usize = 1 << 16;

/// Gives the template, pointed at what was uploaded.
pub async fn upload(config: &SdkConfig, stack: &str, bundle: &Bundle) -> Result<String> {
    let name = format!("{stack}-code");
    let mut stack = Stack::find(config, &name).await?;
    if stack.is_new()
        && let Some(change_set) = stack.plan(BUCKET, &Parameters::new(), false).await?
    {
        stack.execute(&change_set, OnFailure::RollBack).await?;
    }
    let bucket = stack.output("CodeBucket")?;
    let folder = match config.endpoint_url() {
        Some(endpoint) => format!("{}/{bucket}", endpoint.trim_end_matches('/')),
        None => format!("https://{}", stack.output("CodeHost")?),
    };
    let transport = Transports::new(&Variables::from_process()).map_err(Error::msg)?.outbound;
    let (mut template, _spinner) =
        (bundle.template.text.clone(), spinner("uploading the functions"));
    for file in &bundle.functions {
        // Named by its content, so that CloudFormation sees which functions have changed.
        let key = format!("{}.zip", file.sha256);
        let put = async {
            let request =
                signed_put(config, &stack.region, format!("{folder}/{key}"), file).await?;
            send(&*transport, request).await
        };
        put.await.with_context(|| format!("cannot upload {} to bucket {bucket}", file.path))?;
        template = template.replace(file.path, &format!("s3://{bucket}/{key}"));
    }
    Ok(template)
}

async fn signed_put(
    config: &SdkConfig,
    region: &str,
    url: String,
    file: &File,
) -> Result<Request<Bytes>> {
    let provider = config.credentials_provider().context("there are no credentials")?;
    let identity = provider.provide_credentials().await?.into();
    let mut settings = SigningSettings::default();
    settings.payload_checksum_kind = PayloadChecksumKind::XAmzSha256;
    let signer = SigningParams::builder().identity(&identity).region(region).name("s3");
    let signer = signer.time(SystemTime::from(SystemClock.now())).settings(settings).build()?;
    let body = SignableBody::Precomputed(file.sha256.clone());
    let signable = SignableRequest::new("PUT", &url, std::iter::empty(), body)?;
    let mut request = Request::put(&url).body(file.content.clone())?;
    sign(signable, &signer.into())?.into_parts().0.apply_to_request_http1x(&mut request);
    Ok(request)
}

async fn send(transport: &dyn Transport, request: Request<Bytes>) -> Result<()> {
    let sent = tokio::time::timeout(LONGEST_UPLOAD, transport.send(request, MAX_ANSWER_BYTES));
    let answer = sent.await.context("it took over ten minutes")??;
    // The rest of an error can hold the signed request, with its session token.
    let text = String::from_utf8_lossy(answer.body());
    let code = text.split("<Code>").nth(1).and_then(|it| it.split('<').next()).unwrap_or_default();
    ensure!(answer.status().is_success(), "S3 answered {} {}", answer.status(), plain(code));
    Ok(())
}
