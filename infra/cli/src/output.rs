//! What commands print.

use std::fmt::Display;
use std::io::{Write, stderr, stdout};
use std::time::Duration;

use anyhow::Result;
use comfy_table::{Table, presets};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use serde::Serialize;
use tidegate_runtime::model::{Admission, Customer, Tenant};
use tidegate_runtime::ports::causes;

use crate::ops::{
    BudgetState, BudgetUse, CancelledWork, Caveat, Deployment, Hosting, OperationError, RateUse,
    UNANNOUNCED, brief_duration,
};

#[derive(Clone, Copy, Debug, clap::Args)]
pub struct Format {
    /// Print JSON
    #[arg(long, global = true)]
    pub json: bool,
}

impl Format {
    pub fn print(self, report: &(impl Serialize + Display)) -> Result<()> {
        if self.json {
            say(serde_json::to_string(report)?)
        } else {
            say(report.to_string().trim_end())
        }
    }
}

/// Unlike `println!`, this does not panic on a closed pipe.
pub fn say(text: impl Display) -> Result<()> {
    Ok(writeln!(stdout(), "{text}")?)
}

/// For the person, on standard error. Unlike `eprintln!`, this outlives the terminal.
pub fn tell(text: impl Display) {
    _ = writeln!(stderr(), "{text}");
}

pub fn table<const N: usize>(
    header: [&str; N],
    rows: impl IntoIterator<Item = [String; N]>,
) -> String {
    table_of_any_width(header.into(), rows.into_iter().map(Vec::from))
}

pub fn table_of_any_width(header: Vec<&str>, rows: impl Iterator<Item = Vec<String>>) -> String {
    let mut table = Table::new();
    table.load_style(presets::NOTHING).set_header(header).add_rows(rows);
    table.column_iter_mut().for_each(|column| _ = column.set_padding((0, 2)));
    table.trim_fmt()
}

/// Text from outside, with nothing left in it that a terminal would act on.
pub fn plain(text: &str) -> String {
    let shown = |it: char| {
        if "\"'\\".contains(it) { it.to_string() } else { it.escape_debug().to_string() }
    };
    text.chars().map(shown).collect()
}

/// To the second, in its two largest units.
pub fn age(duration: Duration) -> String {
    brief_duration(Duration::from_secs(duration.as_secs()))
}

/// How to get the log lines that `filter`, a Logs Insights expression, picks.
pub fn log_query(deployment: &Deployment, filter: &str) -> String {
    match &deployment.hosting {
        Hosting::Aws { log_group: Some(group), .. } => {
            format!("in CloudWatch Logs Insights, on {group}: {filter}")
        }
        _ => format!("in the output of `tidegate dev`; as a Logs Insights query: {filter}"),
    }
}

/// On standard error, and only if that is a terminal.
pub fn progress(label: &'static str, total: u64) -> ProgressBar {
    let style = ProgressStyle::with_template("{prefix} {bar:30} {pos}/{len} {msg}");
    ProgressBar::new(total).with_style(style.expect("the template is valid")).with_prefix(label)
}

pub fn admission_words(admission: Admission) -> &'static str {
    match admission {
        Admission::Open => "Admission is open.",
        Admission::Closed => "Admission is closed.",
        Admission::Observe => {
            "Admission is observe: this is a trial, and no limit refuses anything."
        }
    }
}

pub fn caveat_words(caveat: &Caveat) -> String {
    let words = match caveat {
        Caveat::CeilingIsOff => {
            "The ceiling is now off: one tenant can take every slot. To admit nothing, use `tidegate close`."
        }
        Caveat::UnknownTenant(why) => {
            &format!("warning: {why}. Check it against `tidegate events`.")
        }
        Caveat::PlanBeatsCeiling => {
            "warning: the plan `default` has a backlog, which beats this limit."
        }
        Caveat::RulesUnread => {
            "warning: the schedule table could not be read, so the list may leave tenants out."
        }
        Caveat::StillPaused => {
            "warning: another pause still holds, and needs a `resume` of its own."
        }
        Caveat::Unannounced => &format!("warning: {UNANNOUNCED}."),
        Caveat::EndsTheTrial => {
            "The stack is deployed for a trial, and its limits now refuse. `tidegate observe` goes back."
        }
    };
    words.into()
}

/// Such as "1 event" or "2 events".
pub fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

pub fn cancelled_words(CancelledWork { waiting, running, parked }: CancelledWork) -> String {
    let note = if running > 0 { " A run ends once the app has heard of it." } else { "" };
    match waiting + running + parked {
        0 => "It had no work to cancel.".into(),
        all => format!(
            "Cancelled {}: {running} running, {waiting} waiting and {parked} parked.{note}",
            counted(all, "event")
        ),
    }
}

pub fn uncancelled_words(tenant: &Tenant, error: &OperationError) -> String {
    format!("warning: {}. Run `tidegate cancel --tenant {tenant}`.", causes(error))
}

/// For a search whose length is not known.
pub fn spinner(label: &'static str) -> ProgressBar {
    let spinner =
        ProgressBar::new_spinner().with_message(label).with_finish(ProgressFinish::AndClear);
    spinner.enable_steady_tick(Duration::from_millis(120));
    spinner
}

pub fn milliseconds(time: Option<u64>) -> String {
    match time {
        None => "-".into(),
        Some(time @ ..1000) => format!("{time}ms"),
        Some(time @ ..60_000) => format!("{:.1}s", time as f64 / 1000.0),
        Some(time) => age(Duration::from_millis(time)),
    }
}

/// Such as "3 of 5/m, and renews in 41s".
pub fn rate_use(RateUse { used, limit, rate, renews_in_ms, .. }: &RateUse) -> String {
    let state = if used >= limit { "used up, and" } else { "and" };
    match renews_in_ms.map(Duration::from_millis) {
        Some(left) => format!("{used} of {rate}, {state} renews in {}", age(left)),
        None => format!("{used} of {rate}"),
    }
}

/// Such as "17 of 20, 80% or more, and renews in 3h 2m".
pub fn budget_use(BudgetUse { spent, limit, state, renews_in_ms, .. }: &BudgetUse) -> String {
    let state = match state {
        BudgetState::Ok => "",
        BudgetState::Low => ", 80% or more",
        BudgetState::Gone => ", gone",
    };
    match renews_in_ms.map(Duration::from_millis) {
        Some(left) => format!("{spent} of {limit}{state}, and renews in {}", age(left)),
        None => format!("{spent} of {limit}{state}"),
    }
}

/// A tenant that has no customer is its own.
pub fn customer_name(customer: &Option<Customer>, tenant: &Tenant) -> String {
    customer.as_ref().map_or_else(|| tenant.to_string(), |name| plain(name.as_str()))
}
