//! `tidegate usage`

use std::fmt;
use std::ops::RangeInclusive;
use std::time::Duration;

use anyhow::{Result, ensure};
use serde::ser::SerializeMap;
use serde::{Serialize, Serializer};
use tidegate::Tenant;
use tidegate_runtime::model::{Day, Timestamp};
use tidegate_runtime::ports::parse::parse_duration;
use tidegate_runtime::store::USAGE_DAYS;

use crate::ops::{Decimal, Deployment, Grouping, UsageRow, Used};
use crate::output::{Format, plain, spinner, table_of_any_width, tell};
use crate::spreadsheet::print_csv;

#[derive(clap::Args)]
pub struct Options {
    /// What each row is for
    #[arg(long, default_value = "tenant", ignore_case = true)]
    by: Grouping,
    /// The first day by UTC, as 2027-01-31, or as how long ago it was, such as 7d [default: the first of the month]
    #[arg(long, value_name = "DATE|DURATION", value_parser = Since::parse)]
    since: Option<Since>,
    /// The last day, which counts too [default: today]
    #[arg(long, value_name = "DATE")]
    until: Option<Day>,
    /// Only this tenant's, such as slack:T123
    #[arg(long)]
    tenant: Option<Tenant>,
    /// Print CSV
    #[arg(long)]
    csv: bool,
}

#[derive(Clone, Copy)]
enum Since {
    Day(Day),
    Ago(Duration),
}

#[derive(Serialize)]
struct Report {
    rows: Vec<Row>,
    #[serde(skip)]
    by: Grouping,
    #[serde(skip)]
    days: RangeInclusive<Day>,
}

struct Row(Grouping, UsageRow);

pub async fn run(deployment: &Deployment, options: Options, format: Format) -> Result<()> {
    let Options { by, since, until, tenant, csv } = options;
    ensure!(!(csv && format.json), "give --csv or --json, and not both");
    let days = days_between(since, until, deployment.backend.now())?;
    let first_kept = *deployment.usage_days().start();
    if *days.start() < first_kept {
        tell(format_args!(
            "warning: usage is kept for {USAGE_DAYS} days, so nothing before {first_kept} is counted."
        ));
    }
    let reading = spinner("adding up");
    let rows = deployment.usage(by, days.clone(), tenant.as_ref()).await?;
    drop(reading);
    let report = Report { rows: Vec::from_iter(rows.into_iter().map(|it| Row(by, it))), by, days };
    if !csv {
        return format.print(&report);
    }
    let header = Vec::from_iter(report.header().into_iter().map(String::from));
    print_csv([header].into_iter().chain(report.rows.iter().map(|row| row.cells(""))))
}

fn days_between(
    since: Option<Since>,
    until: Option<Day>,
    now: Timestamp,
) -> Result<RangeInclusive<Day>> {
    let last = until.unwrap_or(Day::of(now));
    let first = match since {
        Some(Since::Day(day)) => day,
        Some(Since::Ago(time)) => Day::of(now - time.min(now.since(Timestamp(0)))),
        None => last.first_of_its_month(),
    };
    ensure!(first <= last, "--since is {first}, which is after the last day, {last}");
    Ok(first..=last)
}

impl Since {
    fn parse(text: &str) -> Result<Self, String> {
        // Elsewhere a bare number is seconds. Here it is likelier a date written another way.
        let has_a_unit = text.trim().ends_with(char::is_alphabetic);
        let ago = parse_duration(text).ok().filter(|_| has_a_unit).map(Self::Ago);
        ago.or(text.parse().ok().map(Self::Day)).ok_or_else(|| {
            format!("{text:?} is not a date such as 2027-01-31, or a time such as 7d")
        })
    }
}

fn figures(used: Used) -> [String; 3] {
    [used.runs.to_string(), Decimal::Thousandths(used.ms).to_string(), used.cost.to_string()]
}

impl Row {
    fn cells(&self, nobody: &str) -> Vec<String> {
        let UsageRow { name, tenant, used } = &self.1;
        let names = [name.as_deref().unwrap_or(nobody).to_owned()].into_iter();
        names.chain(tenant.as_ref().map(Tenant::to_string)).chain(figures(*used)).collect()
    }
}

impl Serialize for Row {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let Self(by, UsageRow { name, tenant, used }) = self;
        let mut row = serializer.serialize_map(None)?;
        row.serialize_entry(<&str>::from(by), name)?;
        tenant.iter().try_for_each(|tenant| row.serialize_entry("tenant", tenant))?;
        row.serialize_entry("runs", &used.runs)?;
        row.serialize_entry("seconds", &Decimal::Thousandths(used.ms))?;
        row.serialize_entry("cost", &Decimal::Money(used.cost))?;
        row.end()
    }
}

impl Report {
    fn header(&self) -> Vec<&'static str> {
        let tenant = (self.by == Grouping::Person).then_some("tenant");
        [self.by.into()].into_iter().chain(tenant).chain(["runs", "seconds", "cost"]).collect()
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (first, last) = (self.days.start(), self.days.end());
        if self.rows.is_empty() {
            return write!(f, "There were no runs from {first} to {last}, by UTC.");
        }
        let mut total = vec!["total".to_owned()];
        total.extend((self.by == Grouping::Person).then(String::new));
        total.extend(figures(self.rows.iter().map(|it| it.1.used).sum()));
        let rows = self.rows.iter().map(|row| row.cells("-").iter().map(|it| plain(it)).collect());
        write!(
            f,
            "From {first} to {last}, by UTC.\n\n{}",
            table_of_any_width(self.header(), rows.chain([total]))
        )
    }
}
