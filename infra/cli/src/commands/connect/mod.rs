//! `tidegate connect`

mod local_app;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, anyhow, bail, ensure};
use local_app::LocalApps;
use serde_json::json;
use tidegate::{Adapter, Connector};
use tidegate_runtime::config::Settings;
use tidegate_runtime::connector::{News, Session};
use tidegate_runtime::model::name;
use tidegate_runtime::platform::{self, profile};
use tidegate_runtime::ports::parse::{parse_duration, web_url};
use tidegate_runtime::ports::{Clock, SystemClock};
use url::Url;

use super::{DEFAULT_PORT, StackChoice};
use crate::interrupts::cancelled_by_an_interrupt;
use crate::output::{Format, plain, say, tell};

#[derive(clap::Args)]
#[command(
    after_help = "Give the gate's address with --url, and its token in CONNECT_TOKEN. No AWS credentials are needed."
)]
pub struct Options {
    /// A platform and its app, as slack=http://localhost:3000/slack/events. Give one for each platform
    #[arg(long, required = true, value_name = "PLATFORM=URL")]
    to: Vec<String>,
    /// The most runs at once, for events and for commands each
    #[arg(long, value_name = "N", default_value_t = Connector::DEFAULT_CONCURRENCY)]
    concurrency: u32,
    /// What `status` calls it [default: this machine's name]
    #[arg(long)]
    name: Option<String>,
    /// How long runs may go on after SIGTERM, before they are handed back [default: 25s]
    #[arg(long, value_name = "TIME", value_parser = parse_duration)]
    grace: Option<Duration>,
    /// Where the app's helper reaches this connector, as http://host.docker.internal:4300. It then
    /// listens on that port [default: the first free port from 4300, at the address from which it reaches the app]
    #[arg(long, value_name = "URL", value_parser = relay)]
    relay: Option<Url>,
}

/// Its error does not quote `text`, as clap's would, since a URL can hold a credential.
fn destination(text: &str) -> Result<(Adapter, Url), String> {
    let usage =
        || format!("write {}, then `=`, and then the app's URL", name::one_of(Adapter::ALL));
    if Adapter::ALL
        .iter()
        .any(|it| text.to_lowercase().replace(' ', "").contains(&format!(",{it}=")))
    {
        return Err("give it once for each platform".into());
    }
    let (name, url) = text.split_once('=').ok_or_else(usage)?;
    Ok((platform::named(name).map_err(|_| usage())?, web_url(url.trim())?))
}

fn relay(text: &str) -> Result<Url, String> {
    let url = web_url(text.trim())?;
    let is_plain = url.scheme() == "http" && url.path() == "/" && url.query().is_none();
    is_plain.then_some(url).ok_or("give only http://, a host and a port".into())
}

/// A line for each run goes to standard output, and the rest to standard error.
pub async fn run(chosen: &StackChoice, options: Options, format: Format) -> Result<()> {
    ensure!(
        chosen.stack.is_none(),
        "a connector uses no AWS credentials: give the gate's address with --url"
    );
    let gate = match (&chosen.url, chosen.local) {
        (Some(_), Some(_)) => bail!("give --url or --local, and not both"),
        (Some(url), None) => url.to_string(),
        (None, port) => format!("http://127.0.0.1:{}", port.unwrap_or(DEFAULT_PORT)),
    };
    let mut urls = BTreeMap::new();
    for text in &options.to {
        let (platform, url) = destination(text).map_err(|why| anyhow!("--to: {why}"))?;
        ensure!(
            urls.insert(platform, url).is_none(),
            "--to names {platform} twice: run a connector for each replica"
        );
    }
    let platforms = Vec::from_iter(urls.keys().copied());
    let connector = Connector::to(gate).concurrency(options.concurrency);
    let connector = options.name.into_iter().fold(connector, Connector::name);
    let connector = options.grace.into_iter().fold(connector, Connector::grace);
    let stop = cancelled_by_an_interrupt()?;
    let session = Session::new(connector, Arc::new(move |news| print(news, format)))?;
    let apps = LocalApps::new(urls, options.relay, session.relay()).await?;
    Ok(session.serve(Arc::new(apps), &platforms, stop.cancelled()).await?)
}

/// What to run for a gate, with each app where its framework usually listens.
pub fn command(gate: &str, settings: &Settings) -> String {
    let served = settings.platforms().filter(|it| it.targets_connectors());
    let to = |platform: Adapter| {
        format!(" --to {platform}=http://localhost:3000{}", profile(platform).app_path)
    };
    format!("tidegate connect --url {gate}{}", String::from_iter(served.map(|it| to(it.adapter))))
}

fn print(news: &News<'_>, format: Format) {
    let time = humantime::format_rfc3339_seconds(SystemClock.now().into());
    let line = format!("{time} {}", plain(&news.to_string()));
    let News::JobEnded { event, kind, attempt, took, how } = news else { return tell(line) };
    let attempt = attempt.and_then(|it| it.parse::<u32>().ok());
    let fields = json!({
        "time": time.to_string(), "event": event, "kind": kind, "attempt": attempt,
        "seconds": took.as_secs_f64(), "what": how,
    });
    // The runs go on though nobody is reading.
    _ = if format.json { say(fields) } else { say(line) };
}
