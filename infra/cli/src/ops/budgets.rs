//! How much of each budget has been spent, and when it renews.

use std::cmp::Reverse;

use futures::{StreamExt, TryStreamExt, stream};
use serde::Serialize;
use tidegate_core::Balance;
use tidegate_runtime::meter;
use tidegate_runtime::model::{Account, Budget, Customer, Day, EventId, Tenant, millis};
use tidegate_runtime::store::Total;

use super::spend::CANNOT_READ;
use super::status::READS_AT_ONCE;
use super::{Decimal, Deployment, OperationError, failed};

/// For more customers than this, one scan for all of the rules is quicker than a read for each.
const RULES_READ_SINGLY: usize = 500;

#[derive(Serialize)]
pub struct BudgetUse {
    /// `customer_spend`, `person_spend` or `event_spend`.
    pub budget: &'static str,
    /// Of a customer's tenants, the one that spent last.
    pub tenant: Tenant,
    pub customer: Option<Customer>,
    pub spent: Decimal,
    pub limit: Decimal,
    pub state: BudgetState,
    /// None for an event's own, which never renews.
    pub renews_at: Option<String>,
    pub renews_in_ms: Option<u64>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum BudgetState {
    Ok,
    Low,
    Gone,
}

impl BudgetState {
    pub(super) fn of(balance: Balance) -> Self {
        match balance {
            _ if balance.is_gone() => Self::Gone,
            _ if balance.is_worth_a_warning() => Self::Low,
            _ => Self::Ok,
        }
    }
}

impl Deployment {
    /// Of the customers that have a budget and have spent some of it, the nearest to its limit first.
    pub async fn budgets(&self) -> Result<Vec<BudgetUse>, OperationError> {
        let (limits, today) = (self.fleet_limits().await?, Day::of(self.backend.now()));
        if limits.plans.values().all(|plan| plan.spend.and_then(Budget::unless_none).is_none()) {
            return Ok(Vec::new());
        }
        let totals = self.customers_totals(today).await?;
        let assignments = match totals.len() > RULES_READ_SINGLY {
            true => Some(self.assignments().await?),
            false => None,
        };
        let weigh = async |total: &Total| {
            let Some((tenant, _)) = total.last_spender() else { return Ok(None) };
            let rule = match &assignments {
                Some(assignments) => assignments.rule_of(&tenant),
                None => self.stored_rule(&tenant, &limits).await?,
            };
            let terms = limits.terms(&tenant, &rule);
            let balance = (total.balance(&terms, today))
                .filter(|it| it.spent.0 > 0 && total.is_of_the_customer_of(&tenant, &terms));
            Ok::<_, OperationError>(balance.map(|it| (it, tenant, rule.customer)))
        };
        let weighed =
            stream::iter(Vec::from_iter(totals.iter().map(weigh))).buffered(READS_AT_ONCE);
        let mut all = Vec::from_iter(weighed.try_collect::<Vec<_>>().await?.into_iter().flatten());
        all.sort_by_key(|(it, ..)| Reverse(u128::from(it.spent.0) * 1000 / u128::from(it.limit.0)));
        Ok(all
            .into_iter()
            .map(|(it, tenant, customer)| self.budget_use(it, tenant, customer))
            .collect())
    }

    /// Those that a run of this event would be weighed against, if it started now.
    pub(super) async fn budgets_of(
        &self,
        event: &EventId,
        person: Option<String>,
    ) -> Result<Vec<BudgetUse>, OperationError> {
        let Some(tenant) = event.tenant() else { return Ok(Vec::new()) };
        let limits = self.fleet_limits().await?;
        let terms = limits.terms(&tenant, &self.stored_rule(&tenant, &limits).await?);
        let (customer, day) = (terms.customer.clone(), Day::of(self.backend.now()));
        let account = Account { event: event.clone(), person, tenant, customer, day };
        let balances = meter::balances(&self.backend, &account, &terms, self.deadline()).await;
        let of = |it| self.budget_use(it, account.tenant.clone(), account.customer.clone());
        Ok(balances.map_err(failed(CANNOT_READ))?.into_iter().map(of).collect())
    }

    fn budget_use(
        &self,
        balance: Balance,
        tenant: Tenant,
        customer: Option<Customer>,
    ) -> BudgetUse {
        BudgetUse {
            budget: balance.spender.into(),
            tenant,
            customer,
            spent: Decimal::Money(balance.spent),
            limit: Decimal::Money(balance.limit),
            state: BudgetState::of(balance),
            renews_at: balance.renews_at.map(|it| it.to_string()),
            renews_in_ms: balance.renews_at.map(|it| millis(it.since(self.backend.now()))),
        }
    }
}
