//! `tidegate demo`

mod flood;
mod outage;

use std::fmt;

use anyhow::Result;
use serde::Serialize;

use crate::output::Format;

#[derive(Serialize)]
struct Report {
    #[serde(flatten)]
    flood: flood::Report,
    outage: outage::Report,
}

pub async fn run(format: Format) -> Result<()> {
    let report = Report { flood: flood::run().await?, outage: outage::run().await? };
    format.print(&report)?;
    report.flood.check().and(report.outage.check())
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "\nThe flood\n\n{}\n\nThe outage\n\n{}", self.flood, self.outage)
    }
}
