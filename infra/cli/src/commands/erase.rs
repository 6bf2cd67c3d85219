//! `tidegate erase`

use std::fmt;
use std::time::Duration;

use anyhow::{Result, ensure};
use serde::Serialize;
use tidegate::Tenant;
use tidegate_runtime::operator::Erased;
use tidegate_runtime::ports::parse::parse_duration;
use tidegate_runtime::store::Change;

use super::consent::Consent;
use crate::ops::{CancelledWork, Deployment, Erasure};
use crate::output::{Format, age, cancelled_words, caveat_words, counted, spinner, tell};

#[derive(clap::Args)]
pub struct Options {
    tenant: Tenant,
    /// How long to wait for its runs to end
    #[arg(long, default_value = "2m", value_name = "DURATION", value_parser = parse_duration)]
    wait: Duration,
    #[command(flatten)]
    consent: Consent,
}

#[derive(Serialize)]
struct Report<'a> {
    tenant: &'a Tenant,
    cancelled: CancelledWork,
    #[serde(flatten)]
    erasure: &'a Erasure,
}

pub async fn run(deployment: &Deployment, options: Options, format: Format) -> Result<()> {
    let Options { tenant, wait, consent } = &options;
    consent.ask(&format!(
        "Block {tenant}, cancel its work, and delete its text and its people's ids for good?"
    ))?;
    let blocked = deployment.change(Change::Block(tenant.clone(), true)).await?;
    tell(format_args!("{tenant} is blocked."));
    blocked.caveat.iter().map(caveat_words).for_each(tell);

    let working = spinner("cancelling its work");
    let cancelled = deployment.cancel_blocked(tenant, true).await?;
    let on_look = |left| match left {
        0 => working.set_message("erasing"),
        _ => working.set_message(format!("waiting for {} to end", counted(left, "event"))),
    };
    let erasure = deployment.erase(tenant, *wait, on_look).await?;
    drop(working);

    if erasure.not_seen > 0 {
        tell(format_args!(
            "warning: SQS still counts {} on its dead-letter queue. Any of this tenant's go in the second pass.",
            counted(erasure.not_seen as usize, "message")
        ));
    }
    format.print(&Report { tenant, cancelled, erasure: &erasure })?;
    ensure!(
        erasure.in_flight == 0,
        "{tenant} still had {} in flight after {}, whose text is not erased. Once `tidegate status` \
         shows none, run this again; or give a longer --wait",
        counted(erasure.in_flight, "event"),
        age(*wait)
    );
    Ok(())
}

impl fmt::Display for Report<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Erased { letters, bodies, records, runs } = self.erasure.erased;
        writeln!(f, "{}", cancelled_words(self.cancelled))?;
        writeln!(f, "Deleted dead letters and parked events: {letters}")?;
        writeln!(f, "Deleted bodies and checkpoints: {bodies}")?;
        writeln!(f, "Records cleared of errors and ids: {records}")?;
        writeln!(f, "Runs whose usage is now nobody's: {runs}")?;
        write!(
            f,
            "Leave {} blocked: a worker makes a second pass in six minutes, for writes that land late. \
             The logs keep people's ids until their retention ends.",
            self.tenant
        )
    }
}
