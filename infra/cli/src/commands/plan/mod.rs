//! `tidegate plan`

mod file;

use std::fmt;
use std::path::PathBuf;

use anyhow::Result;
use clap::value_parser;
use serde::Serialize;
use tidegate::Tenant;
use tidegate_runtime::model::{Budget, Customer, Limits, Plan, PlanName, Rate};
use tidegate_runtime::store::Change;

use super::control::{announce, tell_of_moved_rules};
use crate::ops::plan_file::{Purpose, TERMS};
use crate::ops::{Assigned, Deployment, Membership, PlanInForce};
use crate::output::{Format, plain, progress, table, tell};

const STRANGERS_NAMED: usize = 5;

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
        /// The most runs that each customer may start in a window, as 500/d, 30/h or 5/m. 0 is no limit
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
        /// Who pays for them. A customer's tenants share its rate and spend [default: as it was]
        #[arg(long, value_name = "NAME")]
        customer: Option<Customer>,
        /// Make each of them its own customer again
        #[arg(long, conflicts_with = "customer")]
        no_customer: bool,
    },
    /// Print the plans and their tenants as a CSV that `plan apply` takes
    Export,
    /// Make the plans and their tenants as a file says, showing the changes first
    Apply(file::Apply),
    /// Show the plans
    List,
    /// Show a tenant's plan, its customer and its terms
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
struct Standing(Membership);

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
            return format.print(&Standing(deployment.membership(tenant).await?));
        }
        Command::Export => return file::export(deployment, format).await,
        Command::Apply(options) => return file::apply(deployment, options, format).await,
        Command::Assign { name, mut tenants, file, customer, no_customer } => {
            if let Some(path) = file {
                let members = file::read(&path, Purpose::Assign(&name))?.tenants.into_values();
                tenants = members.map(|it| it.tenant).collect();
            }
            let customer = (no_customer || customer.is_some()).then_some(customer);
            let bar = progress("assigned", tenants.len() as u64);
            let assigned =
                deployment.assign_with_customer(name, customer, &tenants, || bar.inc(1)).await?;
            bar.finish_and_clear();
            tell_of_moved_rules(assigned.rules_moved);
            warn_of_strangers(&deployment.strangers_among(&tenants).await);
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

fn warn_of_strangers(strangers: &[Tenant]) {
    let named = Vec::from_iter(strangers.iter().take(STRANGERS_NAMED).map(Tenant::to_string));
    let more = match strangers.len() - named.len() {
        0 if named.is_empty() => return,
        0 => String::new(),
        more => format!(" and {more} more"),
    };
    let advice = match strangers.iter().any(|it| it.adapter() == tidegate::Adapter::Slack) {
        true => {
            ": an org-wide install on Enterprise Grid is slack:E…, and not its workspace's slack:T…"
        }
        false => "",
    };
    tell(format_args!(
        "warning: no recent event of {}{more} is on record. Check against `tidegate events`{advice}.",
        named.join(", ")
    ));
}

fn terms_table(plans: &[PlanInForce]) -> String {
    fn shown(limit: Option<impl ToString>) -> String {
        limit.map_or("any".into(), |it| it.to_string())
    }
    let rows = plans.iter().map(|it| {
        [
            it.name.to_string(),
            it.weight.to_string(),
            shown(it.running),
            shown(it.backlog),
            shown(it.rate),
            shown(it.spend),
            shown(it.event_spend),
            shown(it.person_spend),
            shown(it.person_rate),
            shown(it.person_running),
        ]
    });
    table(std::array::from_fn(|at| if at == 0 { "plan" } else { TERMS[at - 1].name }), rows)
}

impl fmt::Display for Plans {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&terms_table(&self.plans))
    }
}

impl fmt::Display for Assignment {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Assigned { plan, tenants, .. } = &self.0;
        let whom = if *tenants == 1 { "tenant is" } else { "tenants are" };
        write!(f, "{tenants} {whom} now on the plan {plan}.")
    }
}

impl fmt::Display for Standing {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Membership { tenant, plan, customer, terms } = &self.0;
        write!(f, "{tenant} is on the plan {plan}")?;
        if terms.name != *plan {
            f.write_str(", which has been removed, so it has the default's terms")?;
        }
        match customer {
            Some(name) => write!(f, ". Its customer is \"{}\".", plain(name.as_str()))?,
            None => f.write_str(". It is its own customer.")?,
        }
        write!(f, "\n\n{}", terms_table(std::slice::from_ref(terms)))
    }
}
