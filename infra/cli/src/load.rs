//! Sends many new Slack mentions, and times their acknowledgements.

use std::fmt;
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use futures::{StreamExt, TryStreamExt, stream};
use serde::Serialize;
use tidegate_runtime::platform::Draft;

use crate::ops::{Deployment, Webhook};
use crate::output::progress;

#[derive(Clone, Copy, clap::Args)]
pub struct Load {
    /// How many deliveries to send
    #[arg(long, default_value_t = 2000, value_parser = clap::value_parser!(u32).range(1..=10_000_000))]
    pub events: u32,
    /// How many to have on the way at once
    #[arg(long, default_value_t = 8, value_parser = clap::value_parser!(u32).range(1..=1000))]
    pub concurrency: u32,
    /// How many tenants take turns to send them
    #[arg(long, default_value_t = 1, value_parser = clap::value_parser!(u32).range(1..))]
    pub tenants: u32,
}

#[derive(Serialize)]
pub struct LoadReport {
    pub accepted: usize,
    pub rejected: usize,
    pub per_second: f64,
    pub p50_ms: f64,
    pub p99_ms: f64,
}

impl Load {
    /// `after_accepted` runs outside the timing, before that sender's next delivery.
    pub async fn run(
        self,
        deployment: &Deployment,
        after_accepted: impl AsyncFn(),
    ) -> Result<LoadReport> {
        // Random, so that two runs never send each other's duplicates.
        let first_micros = deployment.backend.now().0 * 1000 - fastrand::u64(..1 << 40);
        let (bar, started) = (progress("sent", self.events.into()), Instant::now());
        let send = async |number: u32| {
            let draft = Draft::new(
                &format!("TLOAD{}", number % self.tenants),
                first_micros + u64::from(number),
            );
            // One person alone could not fill a tenant's room.
            let draft = draft.sent_by(&format!("ULOAD{number}"));
            let (is_accepted, time) = timed(deployment, &draft.build("slack-mention")).await?;
            bar.inc(1);
            if is_accepted {
                after_accepted().await;
            }
            anyhow::Ok((time, is_accepted))
        };
        let sends =
            stream::iter(0..self.events).map(send).buffer_unordered(self.concurrency as usize);
        let mut answers: Vec<_> = sends.try_collect().await?;
        let per_second = answers.len() as f64 / started.elapsed().as_secs_f64();
        bar.finish_and_clear();

        answers.sort();
        let percentile = |rank: usize| {
            answers[(answers.len() * rank).div_ceil(100) - 1].0.as_secs_f64() * 1000.0
        };
        let accepted = answers.iter().filter(|(_, is_accepted)| *is_accepted).count();
        Ok(LoadReport {
            accepted,
            rejected: answers.len() - accepted,
            per_second,
            p50_ms: percentile(50),
            p99_ms: percentile(99),
        })
    }
}

async fn timed(deployment: &Deployment, webhook: &Webhook) -> Result<(bool, Duration)> {
    let sent = Instant::now();
    match deployment.client.deliver(webhook).await?.status().as_u16() {
        status @ (200 | 503) => Ok((status == 200, sent.elapsed())),
        status => bail!("the gate answered {status}: `tidegate doctor` may say why"),
    }
}

impl fmt::Display for LoadReport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { accepted, rejected, per_second, p50_ms, p99_ms } = self;
        write!(
            f,
            "{accepted} accepted, {rejected} rejected, {per_second:.0} a second; p50 {p50_ms:.1} ms, p99 {p99_ms:.1} ms"
        )
    }
}
