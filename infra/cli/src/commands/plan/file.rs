//! `tidegate plan export` and `plan apply`

use std::fmt;
use std::fs::File;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde::Serialize;
use tidegate_runtime::model::{Customer, Plan};

use crate::commands::control::tell_of_moved_rules;
use crate::ops::plan_file::{MAX_FILE_BYTES, PlanFile, Purpose, TERMS, too_large};
use crate::ops::{Deployment, PlanChange, PlanChanges, TenantChange};
use crate::output::{Format, counted, plain, progress, say, tell};
use crate::spreadsheet::print_csv;

#[derive(clap::Args)]
pub struct Apply {
    /// What `plan export` wrote, or a CSV with the columns tenant, plan and perhaps customer
    file: PathBuf,
    /// Show the changes, and make none
    #[arg(long)]
    dry_run: bool,
    /// Also remove the plans that the file does not name, and take such tenants off their plans and customers
    #[arg(long)]
    prune: bool,
}

#[derive(Serialize)]
struct Report<'a> {
    dry_run: bool,
    #[serde(flatten)]
    changes: &'a PlanChanges,
}

pub async fn export(deployment: &Deployment, format: Format) -> Result<()> {
    let file = deployment.export_plans().await?;
    // On many lines, so that a change to one tenant is a small change in git.
    if format.json { say(serde_json::to_string_pretty(&file)?) } else { print_csv(file.rows()) }
}

pub async fn apply(deployment: &Deployment, options: Apply, format: Format) -> Result<()> {
    let Apply { file, dry_run, prune } = options;
    let changes = deployment.plan_changes(&read(&file, Purpose::Apply)?, prune).await?;
    // A closed pipe would pass for success, with nothing done.
    if let Err(error) = format.print(&Report { dry_run, changes: &changes }) {
        ensure!(dry_run, "nothing was changed, since the changes could not be shown: {error}");
    }
    let newcomers = changes.tenants.iter().filter(|it| it.from == Default::default());
    let newcomers = Vec::from_iter(newcomers.map(|it| it.tenant.clone()));
    super::warn_of_strangers(&deployment.strangers_among(&newcomers).await);
    if dry_run {
        tell("This was a dry run, and nothing was changed.");
    } else if !changes.is_empty() {
        let bar = progress("applied", changes.tenants.len() as u64);
        let rules_moved = deployment.make_plan_changes(&changes, || bar.inc(1)).await?;
        bar.finish_and_clear();
        tell_of_moved_rules(rules_moved);
        tell("Done. Every instance will have it within 5 seconds.");
    }
    Ok(())
}

pub fn read(path: &Path, purpose: Purpose<'_>) -> Result<PlanFile> {
    let read = || -> Result<_> {
        let file = File::open(path)?;
        ensure!(file.metadata()?.len() <= MAX_FILE_BYTES, too_large());
        Ok(PlanFile::read(file, purpose)?)
    };
    read().with_context(|| path.display().to_string())
}

fn plan_words(PlanChange { name, from, to }: &PlanChange) -> String {
    let term = |plan: &Option<Plan>, at: usize| plan.as_ref().and_then(|it| TERMS[at].of(it));
    let differences = (0..TERMS.len()).filter_map(|at| {
        let name = TERMS[at].name;
        match (term(from, at), term(to, at)) {
            (old, new) if old == new => None,
            (None, Some(new)) if from.is_none() => Some(format!("{name} {new}")),
            (old, new) => {
                let [old, new] = [old, new].map(|it| it.unwrap_or("unset".into()));
                Some(format!("{name} {old} -> {new}"))
            }
        }
    });
    let differences = Vec::from_iter(differences).join(", ");
    match (from, to) {
        (_, None) => format!("remove plan {name}"),
        (None, _) if differences.is_empty() => format!("add plan {name}"),
        (None, _) => format!("add plan {name}: {differences}"),
        _ => format!("change plan {name}: {differences}"),
    }
}

fn tenant_words(TenantChange { tenant, from, to }: &TenantChange) -> String {
    let shown = |it: &Option<Customer>| {
        it.as_ref().map_or("none".into(), |name| format!("\"{}\"", plain(name.as_str())))
    };
    let plan = (from.plan != to.plan).then(|| format!("plan {} -> {}", from.plan, to.plan));
    let customer = (from.customer != to.customer)
        .then(|| format!("customer {} -> {}", shown(&from.customer), shown(&to.customer)));
    format!("change {tenant}: {}", Vec::from_iter(plan.into_iter().chain(customer)).join(", "))
}

impl fmt::Display for Report<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let PlanChanges { plans, tenants } = self.changes;
        if self.changes.is_empty() {
            return f.write_str("There is nothing to change: the stack is as the file says.");
        }
        for line in plans.iter().map(plan_words).chain(tenants.iter().map(tenant_words)) {
            writeln!(f, "{line}")?;
        }
        let (plans, tenants) = (counted(plans.len(), "plan"), counted(tenants.len(), "tenant"));
        write!(f, "That is {plans} and {tenants}.")
    }
}
