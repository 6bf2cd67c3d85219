//! `tidegate redeliver`

use std::fmt;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use serde::Serialize;
use tidegate_runtime::ports::parse::duration_up_to;
use tidegate_runtime::ports::{Clock, SystemClock, Variables};

use super::StackChoice;
use crate::ops::redelivery::{Deliveries, Delivery, KEPT_FOR, PACE};
use crate::output::{Format, age, plain, progress, spinner, table, tell};

#[derive(clap::Args)]
pub struct Options {
    /// The others retry by themselves
    #[arg(ignore_case = true)]
    platform: Platform,
    /// How far back to look. GitHub keeps deliveries for three days
    #[arg(long, default_value = "3d", value_name = "DURATION", value_parser = |it: &str| duration_up_to(KEPT_FOR)(it))]
    since: Duration,
    /// List what failed, and send nothing
    #[arg(long)]
    dry_run: bool,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Platform {
    Github,
}

#[derive(Serialize)]
struct Report {
    dry_run: bool,
    /// Oldest first.
    deliveries: Vec<Row>,
}

#[derive(Serialize)]
struct Row {
    #[serde(flatten)]
    delivery: Delivery,
    result: Fate,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
enum Fate {
    NotSent,
    Sent,
    TooLarge,
    /// By GitHub.
    Refused,
}

pub async fn run(chosen: &StackChoice, options: Options, format: Format) -> Result<()> {
    let Options { platform: Platform::Github, since, dry_run } = options;
    let on_wait = |wait| tell(format_args!("GitHub is rate limiting: waiting {}.", age(wait)));
    let github = Deliveries::new(&variables(chosen).await?, &on_wait)?;
    let reading = spinner("reading the deliveries");
    let count = |read| {
        reading.inc(read);
        reading.set_message(format!("{} deliveries read", reading.position()));
    };
    let failed = github.failed_since(SystemClock.now() - since, count).await?;
    drop(reading);

    let row = |delivery: Delivery| Row {
        result: if delivery.is_too_large() { Fate::TooLarge } else { Fate::NotSent },
        delivery,
    };
    let mut report = Report { dry_run, deliveries: failed.into_iter().map(row).collect() };
    let sent = if dry_run { Ok(()) } else { send_all(&github, &mut report).await };
    format.print(&report)?;
    sent.context("the rest were not sent. It is safe to run this again")?;
    ensure!(
        report.count(Fate::Refused) == 0,
        "GitHub refused to send {} again",
        report.count(Fate::Refused)
    );
    Ok(())
}

/// A local stack tells nobody its secrets, and need not be running.
async fn variables(chosen: &StackChoice) -> Result<Variables> {
    let own = Variables::from_process();
    if chosen.stack.is_none() {
        return Ok(own);
    }
    let mut deployment = chosen.find().await?;
    deployment.load_secrets(&own).await?;
    Ok(deployment.variables)
}

async fn send_all(github: &Deliveries<'_>, report: &mut Report) -> Result<()> {
    let (bar, mut pace) =
        (progress("sent again", report.count(Fate::NotSent) as u64), tokio::time::interval(PACE));
    pace.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Delay);
    for row in report.deliveries.iter_mut().filter(|it| it.result == Fate::NotSent) {
        pace.tick().await;
        let status = github.send_again(&row.delivery).await?;
        row.result = if status.is_success() { Fate::Sent } else { Fate::Refused };
        if !status.is_success() {
            bar.suspend(|| {
                tell(format_args!("GitHub answered {status} for {}.", plain(&row.delivery.guid)))
            });
        }
        bar.inc(1);
    }
    Ok(())
}

impl Report {
    fn count(&self, fate: Fate) -> usize {
        self.deliveries.iter().filter(|it| it.result == fate).count()
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.deliveries.is_empty() {
            return write!(f, "No delivery has failed in that time.");
        }
        let cells = |Row { delivery, result }: &Row| {
            let Delivery { delivered_at, guid, event, action, status_code, .. } = delivery;
            let event = action.as_ref().map_or(event.clone(), |action| format!("{event}/{action}"));
            let answer = if *status_code == 0 { "none".into() } else { status_code.to_string() };
            [delivered_at, guid, &event, &answer, &result.to_string()].map(|it| plain(it))
        };
        let header = ["delivered", "GUID", "event", "answer", "result"];
        writeln!(f, "{}\n", table(header, self.deliveries.iter().map(cells)))?;
        if self.count(Fate::TooLarge) > 0 {
            writeln!(f, "Left out, as too large for the gate: {}.", self.count(Fate::TooLarge))?;
        }
        match self.dry_run {
            true => write!(f, "Would be sent again: {}.", self.count(Fate::NotSent)),
            false => write!(
                f,
                "Sent again: {}. In a minute, `--dry-run` shows any that have failed again.",
                self.count(Fate::Sent)
            ),
        }
    }
}
