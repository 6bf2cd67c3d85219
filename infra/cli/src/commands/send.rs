//! `tidegate send`

use std::fmt;

use anyhow::{Context, Result, bail};
use clap::ValueEnum;
use serde::Serialize;
use serde_json::Value;
use tidegate::Adapter;
use tidegate_runtime::model::EventId;
use tidegate_runtime::ports::Variables;

use crate::local::stand_in;
use crate::ops::{Deployment, Webhook};
use crate::output::{Format, plain};
use crate::samples::{Draft, Sample};

#[derive(clap::Args)]
pub struct Options {
    /// A file that holds a request body, or a built-in sample
    #[arg(default_value = "slack-mention", value_name = "SAMPLE|FILE", long_help = samples())]
    what: String,
    /// The platform that a file is from [default: linear if it has a webhookTimestamp, else slack]
    #[arg(long, ignore_case = true)]
    platform: Option<Platform>,
    /// A sample's team or organization id
    #[arg(long, default_value = "T0SAMPLE")]
    tenant: String,
    /// The platform's id for whoever sends a sample, such as U123
    #[arg(long, value_name = "ID")]
    person: Option<String>,
    /// A sample's text
    #[arg(long, default_value = "hello")]
    text: String,
    /// Samples with the same number share a thread or an agent session
    #[arg(long, value_name = "N")]
    conversation: Option<u64>,
    /// Send it as Slack's Nth retry
    #[arg(long, value_name = "N", default_value_t = 0)]
    retry: u32,
}

#[derive(Clone, Copy, ValueEnum)]
enum Platform {
    Slack,
    Linear,
}

#[derive(Serialize)]
struct Answer {
    status: u16,
    body: String,
    /// None for a handshake, and for a body that is no event.
    event: Option<EventId>,
}

pub async fn run(mut deployment: Deployment, options: Options, format: Format) -> Result<()> {
    deployment.load_secrets(&Variables::from_process()).await?;
    let webhook = match Sample::from_str(options.what.trim(), true) {
        Ok(sample) => {
            // Takes a tenant as the other commands write it, too.
            let tenant = options.tenant.rsplit(':').next().unwrap_or_default().to_owned();
            let micros = deployment.backend.now().0 * 1000 + fastrand::u64(..1000);
            let Options { conversation, text, person, .. } = options;
            let response_url = stand_in::response_url(&deployment.variables);
            Draft { tenant, micros, conversation, text, person, response_url }.build(sample)
        }
        Err(_) => from_file(&options.what, options.platform)?,
    };
    let secrets = deployment.client.secrets(webhook.adapter)?;
    let request = webhook.retried(options.retry).signed(
        &deployment.url,
        &secrets,
        deployment.backend.now(),
    )?;
    let event = deployment.event_in(webhook.adapter, &request);
    let response = deployment.client.send(request).await?;
    let body = String::from_utf8_lossy(response.body()).into_owned();
    format.print(&Answer { status: response.status().as_u16(), body, event })?;
    match response.status().as_u16() {
        200 => Ok(()),
        401 => bail!("the gate has another secret: set the same one here"),
        503 if response.body().starts_with(b"busy") => {
            bail!("the gate answered busy: `tidegate status` shows why")
        }
        _ => bail!(
            "it was not accepted, by the gate or by an app that it was passed through to: the logs say which"
        ),
    }
}

fn from_file(path: &str, platform: Option<Platform>) -> Result<Webhook> {
    let body =
        std::fs::read(path).with_context(|| format!("cannot read {path:?}. {}", samples()))?;
    // Windows editors begin a file with a byte order mark, which no platform sends.
    let body = body.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&body).to_vec();
    let is_stamped = || {
        serde_json::from_slice::<Value>(&body).is_ok_and(|it| it["webhookTimestamp"].is_number())
    };
    let adapter = match platform {
        Some(Platform::Linear) => Adapter::Linear,
        None if is_stamped() => Adapter::Linear,
        Some(Platform::Slack) | None => Adapter::Slack,
    };
    Ok(Webhook::new(adapter, body))
}

fn samples() -> String {
    let values = Sample::value_variants().iter().filter_map(Sample::to_possible_value);
    let names: Vec<_> = values.map(|value| value.get_name().to_owned()).collect();
    format!("Give a file that holds a request body, or one of {}", names.join(", "))
}

impl fmt::Display for Answer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(format!("{} {}", self.status, plain(&self.body)).trim_end())?;
        self.event.iter().try_for_each(|event| write!(f, "\n{event}"))
    }
}
