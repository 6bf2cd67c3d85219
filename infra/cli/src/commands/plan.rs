//! `tidegate plan`

use std::fmt;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use clap::value_parser;
use serde::Serialize;
use tidegate::Tenant;
use tidegate_runtime::model::{Budget, Limits, Plan, PlanName, Rate};
use tidegate_runtime::store::Change;

use super::control::{announce, tell_of_moved_rules};
use crate::ops::{Assigned, Deployment, MAX_LIST_BYTES, PlanInForce, read_tenant_list};
use crate::output::{Format, progress, table};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Make a plan, or change it. What is not given stays as it was
    #[command(allow_negative_numbers = true)]
    Set {
        /// The plan `default` is for every tenant that has no other
        name: PlanName,
        /// Each tenant's share of the workers and the backlog, against the usual 1
        #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1..=i64::from(Plan::MAX_WEIGHT)))]
        weight: Option<u32>,
        /// The most that each tenant may have running. 0 is no cap
        #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(0..=i64::from(Limits::MAX_WORKERS)))]
        running: Option<u32>,
        /// The most that each tenant may have in flight. 0 is no ceiling
        #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(0..=i64::from(Limits::MAX)))]
        backlog: Option<u32>,
        /// The most runs that each tenant may start in a window, as 500/d, 30/h or 5/m. 0 is no limit
        #[arg(long, value_name = "R")]
        rate: Option<Rate>,
        /// The most that each customer may spend, as 20/day or 500/month. 0 is no limit
        #[arg(long, value_name = "BUDGET", value_parser = Budget::parse_renewing)]
        spend: Option<Budget>,
        /// The most that one event may spend, over all of its runs
        #[arg(long, value_name = "AMOUNT", value_parser = Budget::parse_for_an_event)]
        event_spend: Option<Budget>,
        /// As --spend, for each person
        #[arg(long, value_name = "BUDGET", value_parser = Budget::parse_renewing)]
        person_spend: Option<Budget>,
        /// As --rate, for each person
        #[arg(long, value_name = "R")]
        person_rate: Option<Rate>,
        /// As --running, for each person
        #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(0..=i64::from(Limits::MAX_WORKERS)))]
        person_running: Option<u32>,
    },
    /// Put tenants on a plan. Assign `default` to take them off one
    Assign {
        name: PlanName,
        #[arg(value_name = "TENANT", required_unless_present = "file", conflicts_with = "file")]
        tenants: Vec<Tenant>,
        /// A file with a tenant on each line, or a CSV with a column of them
        #[arg(long)]
        file: Option<PathBuf>,
    },
    /// Show the plans
    List,
    /// Say which plan a tenant is on
    Of { tenant: Tenant },
    /// Remove a plan. Its tenants get the terms of `default`, until a plan has its name again
    Remove { name: PlanName },
}

#[derive(Serialize)]
struct Plans {
    plans: Vec<PlanInForce>,
}

#[derive(Serialize)]
struct Assignment(Assigned);

#[derive(Serialize)]
struct Membership {
    tenant: Tenant,
    plan: PlanName,
    #[serde(skip)]
    is_removed: bool,
}

pub async fn run(deployment: &Deployment, command: Command, format: Format) -> Result<()> {
    let change = match command {
        Command::Set {
            name,
            weight,
            running,
            backlog,
            rate,
            spend,
            event_spend,
            person_spend,
            person_rate,
            person_running,
        } => Some(Change::Plan(
            name,
            Some(Plan {
                weight,
                running,
                backlog,
                rate,
                spend,
                event_spend,
                person_spend,
                person_rate,
                person_running,
            }),
        )),
        Command::Remove { name } => Some(Change::Plan(name, None)),
        Command::List => None,
        Command::Of { tenant } => {
            let plan = deployment.plan_of(&tenant).await?;
            let is_removed = deployment.plans().await?.iter().all(|it| it.name != plan);
            return format.print(&Membership { tenant, plan, is_removed });
        }
        Command::Assign { name, tenants, file } => {
            let tenants = match file {
                Some(path) => read_list(&path).with_context(|| path.display().to_string())?,
                None => tenants,
            };
            let bar = progress("assigned", tenants.len() as u64);
            let assigned = deployment.assign(name, &tenants, || bar.inc(1)).await?;
            bar.finish_and_clear();
            tell_of_moved_rules(assigned.rules_moved);
            return format.print(&Assignment(assigned));
        }
    };
    if let Some(change) = change {
        announce(
            &deployment.change(change).await?,
            "Done. Every instance will have it within 5 seconds.",
        );
    }
    format.print(&Plans { plans: deployment.plans().await? })
}

fn read_list(path: &Path) -> Result<Vec<Tenant>> {
    let mut bytes = Vec::new();
    File::open(path)?.take(MAX_LIST_BYTES + 1).read_to_end(&mut bytes)?;
    ensure!(
        bytes.len() as u64 <= MAX_LIST_BYTES,
        "it is over {} MiB: split it",
        MAX_LIST_BYTES >> 20
    );
    Ok(read_tenant_list(&bytes)?)
}

impl fmt::Display for Plans {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let shown = |limit: Option<u32>| limit.map_or("any".into(), |it| it.to_string());
        let rows = self.plans.iter().map(|it| {
            let rate = it.rate.map_or("any".into(), |it| it.to_string());
            [it.name.to_string(), it.weight.to_string(), shown(it.running), shown(it.backlog), rate]
        });
        f.write_str(&table(["plan", "weight", "running", "backlog", "rate"], rows))
    }
}

impl fmt::Display for Assignment {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Assigned { plan, tenants, .. } = &self.0;
        let whom = if *tenants == 1 { "tenant is" } else { "tenants are" };
        write!(f, "{tenants} {whom} now on the plan {plan}.")
    }
}

impl fmt::Display for Membership {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let note = if self.is_removed {
            ", which has been removed, so it has the default's terms"
        } else {
            ""
        };
        write!(f, "{} is on the plan {}{note}.", self.tenant, self.plan)
    }
}
