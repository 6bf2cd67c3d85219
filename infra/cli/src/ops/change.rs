//! Overriding a limit, a plan or a pause without a deploy.

use std::time::Duration;

use tidegate_runtime::model::{Admission, Limits, Plan, PlanName, Tenant};
use tidegate_runtime::platform;
use tidegate_runtime::ports::CallError;
use tidegate_runtime::scheduler::announce;
use tidegate_runtime::store::{Change, Overrides};

use super::deployment::CALL_TIMEOUT;
use super::plans::check_assignment;
use super::{Deployment, LimitsInForce, OperationError, failed};

/// Listing the tenants' rules is a courtesy, and must not hold a change up.
const RULES_TIMEOUT: Duration = Duration::from_secs(4);

/// So few cost nothing to read with the other overrides.
const RULES_LEFT_IN_PLACE: usize = 30;

pub const UNANNOUNCED: &str =
    "the change is made, but the workers could not be told, so it may take a minute";

pub struct Changed {
    /// False if it was so already.
    pub had_effect: bool,
    pub caveat: Option<Caveat>,
    /// Tenants' limits and blocks that were moved into the schedule table.
    pub rules_moved: usize,
    pub in_force: LimitsInForce,
}

/// Why a change that was made may not do what was meant.
#[derive(Debug, PartialEq, Eq)]
pub enum Caveat {
    /// A per-tenant limit of 0 is no ceiling, and does not shut anyone out.
    CeilingIsOff,
    /// The id is probably no tenant's, for this reason.
    UnknownTenant(String),
    /// The plan `default` has a backlog, which beats the per-tenant limit.
    PlanBeatsCeiling,
    /// The fleet is resumed and this tenant is not, or the other way round.
    StillPaused,
    /// The schedule table could not be read, so the list may leave tenants out.
    RulesUnread,
    /// The stack is deployed for a trial, and its limits are now enforced.
    EndsTheTrial,
    /// The workers could not be told to look again.
    Unannounced,
}

impl Deployment {
    pub async fn set_admission(&self, admission: Admission) -> Result<Changed, OperationError> {
        self.change(self.admission_change(admission)).await
    }

    /// Unless it closes the gate, it leaves no override behind where the deployed value is the same,
    /// so that a later deploy can still change that.
    pub fn admission_change(&self, admission: Admission) -> Change {
        let is_needed =
            admission == Admission::Closed || admission != self.settings.limits.admission;
        Change::Admission(is_needed.then_some(admission))
    }

    pub async fn change(&self, change: Change) -> Result<Changed, OperationError> {
        let (before, knew_all) = self.readable_overrides().await?;
        check(&change, &before).map_err(OperationError::Invalid)?;
        let caveat = self.caveat(&change, &before).await;
        let rules_moved =
            self.write_override(|| change.apply(&self.backend, self.deadline())).await?;
        let (after, knows_all) = self.readable_overrides().await?;
        let is_whole = knew_all && knows_all;
        announce(&change, &self.backend, self.deadline()).await.map_err(failed(UNANNOUNCED))?;
        // Whether any rule has been stored is no part of what was asked.
        let differs = after != Overrides { has_stored_rules: after.has_stored_rules, ..before };
        Ok(Changed {
            had_effect: differs || !is_whole,
            caveat: if is_whole { caveat } else { Some(Caveat::RulesUnread) },
            rules_moved,
            in_force: LimitsInForce::of(&self.settings, after),
        })
    }

    /// Gives whether the tenants' rules are among them. `close` and `block` must work without.
    pub(super) async fn readable_overrides(&self) -> Result<(Overrides, bool), OperationError> {
        let mut overrides = self.overrides_item().await?;
        let added = overrides.add_rules(&self.backend, self.backend.now() + RULES_TIMEOUT).await;
        Ok((overrides, added.is_ok()))
    }

    /// Makes a write to the overrides' item, and gives the number of rules that it then moved out.
    /// An earlier release may have filled the item, so a write that fails is made again after that.
    pub(super) async fn write_override<Write: Future<Output = Result<(), CallError>>>(
        &self,
        write: impl Fn() -> Write,
    ) -> Result<usize, OperationError> {
        let (mut written, mut moved) = (write().await, 0);
        if let Ok(item) = self.overrides_item().await
 && let rules = item.tenants.len() + item.blocked.len()
            && rules > RULES_LEFT_IN_PLACE
            // If this fails they still hold, and the next change tries again.
            && item.move_rules(&self.backend, CALL_TIMEOUT).await.is_ok()
        {
            (written, moved) = (if written.is_ok() { written } else { write().await }, rules);
        }
        let what = match &written {
            Err(CallError::Failed(_)) => {
                "cannot write the override; it needs dynamodb:UpdateItem on the stack's tables"
            }
            Err(CallError::Unknown(_)) => {
                "cannot tell whether the override was written: look at it again"
            }
            _ => "cannot write the override",
        };
        written.map(|()| moved).map_err(failed(what))
    }

    pub(super) async fn caveat(&self, change: &Change, now: &Overrides) -> Option<Caveat> {
        let default_backlog = now.plans.get(&PlanName::default()).and_then(|plan| plan.backlog);
        match change {
            Change::PerTenant(Some(_)) if default_backlog.is_some() => {
                Some(Caveat::PlanBeatsCeiling)
            }
            Change::PerTenant(Some(0)) if !self.settings.has_backlog_shares => {
                Some(Caveat::CeilingIsOff)
            }
            Change::Block(tenant, true)
            | Change::Tenant(tenant, Some(_))
            | Change::Pause(Some(tenant), true) => {
                self.check_is_known(tenant).await.err().map(Caveat::UnknownTenant)
            }
            Change::Admission(Some(Admission::Open))
                if self.settings.limits.admission == Admission::Observe =>
            {
                Some(Caveat::EndsTheTrial)
            }
            Change::Pause(Some(_), false) if now.is_paused => Some(Caveat::StillPaused),
            Change::Pause(None, false) if !now.paused.is_empty() => Some(Caveat::StillPaused),
            _ => None,
        }
    }

    /// Tidegate keeps no list of tenants, so this goes by the events on record and the id's form.
    async fn check_is_known(&self, tenant: &Tenant) -> Result<(), String> {
        let on_record = self.tenants_on_record().await;
        if on_record.tenants.contains(&tenant.lowercased()) {
            return Ok(());
        }
        platform::check_tenant_id(tenant)?;
        if on_record.is_whole { Err(format!("no event of {tenant} is on record")) } else { Ok(()) }
    }
}

pub(super) fn check(change: &Change, now: &Overrides) -> Result<(), String> {
    match change {
        Change::Global(Some(0)) => {
            Err("the fleet's limit must be positive; to admit nothing, use `tidegate close`".into())
        }
        Change::Tenant(tenant, Some(0)) => Err(format!(
            "a tenant's limit must be positive; to run nothing, use `tidegate block {tenant}`"
        )),
        Change::Assign(tenant, plan) => check_assignment(std::slice::from_ref(tenant), plan, now),
        Change::Workers(Some(0)) => {
            Err("the workers must be positive; to run nothing, use `tidegate pause`".into())
        }
        Change::Workers(Some(workers)) if *workers > Limits::MAX_WORKERS => {
            Err(format!("a pool may have at most {} workers", Limits::MAX_WORKERS))
        }
        Change::Plan(name, Some(_))
            if now.plans.len() >= Plan::MAX_PLANS && !now.plans.contains_key(name) =>
        {
            Err(format!("a stack may have {} plans: remove one first", Plan::MAX_PLANS))
        }
        Change::Plan(_, Some(Plan { weight: Some(weight), .. }))
            if !(1..=Plan::MAX_WEIGHT).contains(weight) =>
        {
            Err(format!("a weight is from 1 to {}", Plan::MAX_WEIGHT))
        }
        Change::Global(Some(limit))
        | Change::PerTenant(Some(limit))
        | Change::Tenant(_, Some(limit))
            if *limit > Limits::MAX =>
        {
            Err(format!("a limit may be at most {}", Limits::MAX))
        }
        _ => Ok(()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_limit_must_be_in_range_and_only_the_shared_ceiling_may_be_zero() {
        let tenant: Tenant = "slack:T1".parse().unwrap();
        let taken = |limit| {
            [Change::Global(limit), Change::Tenant(tenant.clone(), limit), Change::PerTenant(limit)]
                .map(|change| check(&change, &Overrides::default()).is_ok())
        };
        assert_eq!(taken(Some(0)), [false, false, true]);
        assert_eq!([taken(Some(Limits::MAX)), taken(None)], [[true; 3]; 2]);
        assert_eq!(taken(Some(Limits::MAX + 1)), [false; 3]);
    }
}
