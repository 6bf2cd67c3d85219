//! `tidegate send`

use std::fmt;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use futures::future::OptionFuture;
use http::header::CONTENT_TYPE;
use http::{HeaderMap, HeaderName, HeaderValue};
use serde::Serialize;
use serde_json::Value;
use tidegate::Adapter;
use tidegate_runtime::model::{EventId, Invalid};
use tidegate_runtime::platform::{self, Draft, Profile};
use tidegate_runtime::ports::Variables;
use tidegate_runtime::ports::parse::parse_duration;

use crate::local::stand_in;
use crate::ops::{Deployment, EventProgress, Webhook, brief_duration};
use crate::output::{Format, plain, spinner};

#[derive(clap::Args)]
pub struct Options {
    /// A file that holds a request body, or a built-in sample
    #[arg(default_value = "slack-mention", value_name = "SAMPLE|FILE", long_help = samples())]
    what: String,
    /// The platform that a file is from [default: the one that its headers or its body suggest, else slack]
    #[arg(long, value_parser = platform::named)]
    platform: Option<Adapter>,
    /// One of the request's headers, for a platform that says there what the event is
    #[arg(long = "header", short = 'H', value_name = "NAME:VALUE", value_parser = header)]
    headers: Vec<(HeaderName, HeaderValue)>,
    /// The platform's id for a sample's tenant [default: a made-up one]
    #[arg(long)]
    tenant: Option<String>,
    /// The platform's id for whoever sends a sample, such as U123
    #[arg(long, value_name = "ID")]
    person: Option<String>,
    /// A sample's text
    #[arg(long, default_value = "hello")]
    text: String,
    /// Samples with the same number share a thread, an agent session or an issue
    #[arg(long, value_name = "N")]
    conversation: Option<u64>,
    /// Send it as Slack's Nth retry
    #[arg(long, value_name = "N", default_value_t = 0)]
    retry: u32,
    /// Wait for the event to end, and give its outcome
    #[arg(long)]
    wait: bool,
    /// Fail if it has not ended in this time [default: wait for as long as it takes]
    #[arg(long, value_name = "DURATION", requires = "wait", value_parser = parse_duration)]
    timeout: Option<Duration>,
}

fn header(text: &str) -> Result<(HeaderName, HeaderValue)> {
    let (name, value) = text.split_once([':', '=']).context("write it as NAME:VALUE")?;
    Ok((name.trim().parse()?, value.trim().parse()?))
}

#[derive(Serialize)]
struct Answer {
    status: u16,
    body: String,
    /// None for a handshake, and for a body that is no event.
    event: Option<EventId>,
    /// None unless it was waited for.
    outcome: Option<String>,
}

pub async fn run(mut deployment: Deployment, options: Options, format: Format) -> Result<()> {
    deployment.load_secrets(&Variables::from_process()).await?;
    let headers = HeaderMap::from_iter(options.headers);
    let mut webhook = match platform::sample(&options.what) {
        Some((adapter, sample)) => {
            let tenant = options
                .tenant
                .as_deref()
                .map_or(platform::profile(adapter).sample_tenant, id_in)
                .to_owned();
            let micros = deployment.backend.now().0 * 1000 + fastrand::u64(..1000);
            let Options { conversation, text, person, .. } = options;
            let response_url = stand_in::response_url(&deployment.variables);
            let draft = Draft { tenant, micros, conversation, text, person, response_url };
            (sample.build)(&draft, &deployment.variables)
        }
        None => from_file(&options.what, options.platform, &headers)?,
    };
    webhook.headers.extend(headers);
    let request = deployment.client.sign(&webhook.retried(options.retry))?;
    let event = deployment.event_in(webhook.adapter, &request);
    let response = deployment.client.send(request).await?;
    let body = String::from_utf8_lossy(response.body()).into_owned();
    let status = response.status().as_u16();
    let mut answer =
        Answer { status, body, event: event.as_ref().ok().cloned().flatten(), outcome: None };
    let awaited = answer.event.as_ref().filter(|_| options.wait && response.status().is_success());
    let ended =
        OptionFuture::from(awaited.map(|it| end_of(it, &deployment, options.timeout))).await;
    answer.outcome = ended.as_ref().and_then(|it| it.as_ref().ok()).cloned();
    format.print(&answer)?;
    ended.transpose()?;
    match (status, event) {
        (200..300, _) => Ok(()),
        (401, _) => bail!("the gate has another secret: set the same one here"),
        (400, Err(Invalid::MissingHeader(name))) => bail!("give it with --header {name}:VALUE"),
        (429 | 503, _) if response.body().starts_with(b"busy") => {
            bail!("the gate answered busy: `tidegate status` shows why")
        }
        _ => bail!(
            "it was not accepted, by the gate or by an app that it was passed through to: the logs say which"
        ),
    }
}

/// Gives its outcome.
async fn end_of(
    event: &EventId,
    deployment: &Deployment,
    timeout: Option<Duration>,
) -> Result<String> {
    let (started, waiting) = (Instant::now(), spinner("waiting"));
    let pause = Duration::from_millis(if deployment.is_local() { 50 } else { 2000 });
    loop {
        let state = match deployment.progress_of(event).await? {
            EventProgress::Ended { outcome } => return Ok(outcome),
            EventProgress::Unfinished { state } => state,
        };
        if let Some(timeout) = timeout.filter(|it| started.elapsed() >= *it) {
            bail!(
                "it has not ended in {}: {state}. `tidegate explain` says what it waits for",
                brief_duration(timeout)
            );
        }
        waiting.set_message(state);
        tokio::time::sleep(pause).await;
    }
}

/// Takes a tenant as the other commands write it, too.
fn id_in(tenant: &str) -> &str {
    let whole = tenant.split_once(':').filter(|(start, _)| platform::named(start).is_ok());
    whole.map_or(tenant, |(_, id)| id)
}

fn from_file(path: &str, platform: Option<Adapter>, headers: &HeaderMap) -> Result<Webhook> {
    let body =
        std::fs::read(path).with_context(|| format!("cannot read {path:?}. {}", samples()))?;
    // Windows editors begin a file with a byte order mark, which no platform sends.
    let body = body.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&body).to_vec();
    let json: Value = serde_json::from_slice(&body).unwrap_or_default();
    let is_suggested = |it: &&Profile| {
        it.kept_headers.iter().any(|name| *name != CONTENT_TYPE && headers.contains_key(*name))
            || it.required_members.iter().any(|name| json[name].is_number())
    };
    let suggested = platform::profiles().find(is_suggested).map(|it| it.adapter);
    Ok(Webhook::new(platform.or(suggested).unwrap_or(Adapter::Slack), body))
}

fn samples() -> String {
    let names = Vec::from_iter(platform::samples().map(|(_, it)| it.name));
    format!("Give a file that holds a request body, or one of {}", names.join(", "))
}

impl fmt::Display for Answer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(format!("{} {}", self.status, plain(&self.body)).trim_end())?;
        self.event.iter().try_for_each(|event| write!(f, "\n{event}"))?;
        self.outcome.iter().try_for_each(|outcome| write!(f, "\n{}", plain(outcome)))
    }
}
