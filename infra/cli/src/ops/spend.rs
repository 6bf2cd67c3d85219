//! This month's spend: by day, by customer, and within a tenant, by person and by event. It is read
//! from the totals that budgets are weighed against, so it includes what open runs have reported.

use std::cmp::Reverse;

use serde::Serialize;
use tidegate_core::Spender;
use tidegate_runtime::model::{Customer, Day, Period, Tenant, Terms, Timestamp};
use tidegate_runtime::store::{Total, Totals};

use super::{Assignments, BudgetState, Decimal, Deployment, OperationError, failed};

pub(super) const CANNOT_READ: &str = "cannot read the usage table";
const CUSTOMERS_NAMED: usize = 50;
const OTHERS_NAMED: usize = 10;

#[derive(Serialize)]
pub struct FleetSpend {
    pub days: Vec<DaySpend>,
    /// Those whose budgets are gone or low first, and then the costliest.
    pub customers: Ranking,
}

#[derive(Serialize)]
pub struct TenantSpend {
    /// Its customer's, which other tenants may share.
    pub days: Vec<DaySpend>,
    pub customer: Spent,
    pub people: Ranking,
    /// Those that last spent this month, each with all that it has ever spent.
    pub events: Ranking,
}

/// There is one for each day of the month, in UTC.
#[derive(Serialize)]
pub struct DaySpend {
    pub start: Timestamp,
    /// None for a day that is still to come.
    pub spent: Option<Decimal>,
}

#[derive(Serialize)]
pub struct Ranking {
    pub first: Vec<Spent>,
    pub count: usize,
}

#[derive(Serialize)]
pub struct Spent {
    /// None for a tenant that is its own customer.
    pub name: Option<String>,
    /// Of a customer's tenants, the one that spent last.
    pub tenant: Tenant,
    pub total: Decimal,
    pub today: Decimal,
    pub budget: Option<Allowance>,
}

#[derive(Serialize)]
pub struct Allowance {
    pub limit: Decimal,
    /// `day` or `month`. An event's has none.
    pub period: Option<&'static str>,
    /// In that period.
    pub spent: Decimal,
    pub state: BudgetState,
}

impl Deployment {
    /// The totals of the customers that have spent anything in the month of `day`.
    pub async fn customers_totals(&self, day: Day) -> Result<Vec<Total>, OperationError> {
        let totals = Totals::of(&self.backend, self.deadline());
        totals.of_customers(day).await.map_err(failed(CANNOT_READ))
    }

    pub async fn fleet_spend(
        &self,
        totals: &[Total],
        assignments: &Assignments,
        today: Day,
    ) -> Result<FleetSpend, OperationError> {
        let limits = self.fleet_limits().await?;
        let row = |total: &Total| {
            let (tenant, customer) = total.last_spender()?;
            let terms = limits.terms(&tenant, &assignments.rule_of(&tenant));
            let terms = Some(&terms).filter(|it| total.is_of_the_customer_of(&tenant, it));
            Some(Spent::of(total, customer.map(|it| it.to_string()), tenant, terms, today))
        };
        let mut rows = by_cost(totals.iter(), row);
        rows.sort_by_key(|it| Reverse(it.budget.as_ref().map_or(BudgetState::Ok, |it| it.state)));
        Ok(FleetSpend { days: days(totals, today), customers: Ranking::of(rows, CUSTOMERS_NAMED) })
    }

    /// It reads an item for each of the tenant's events that has had a cost in 45 days.
    pub async fn tenant_spend(&self, tenant: &Tenant) -> Result<TenantSpend, OperationError> {
        let (limits, today) = (self.fleet_limits().await?, Day::of(self.backend.now()));
        let terms = limits.terms(tenant, &self.stored_rule(tenant, &limits).await?);
        let totals = Totals::of(&self.backend, self.deadline());
        let read = futures::try_join!(
            totals.of_customer(tenant, &terms.customer, today),
            totals.within(tenant, today)
        );
        let (customers, within) = read.map_err(failed(CANNOT_READ))?;
        let spent =
            |total: &Total, name| Spent::of(total, name, tenant.clone(), Some(&terms), today);
        let costliest = |whose: Spender| {
            let totals = within.iter().filter(|it| it.spender() == whose);
            Ranking::of(
                by_cost(totals, |it| Some(spent(it, it.id().map(str::to_owned)))),
                OTHERS_NAMED,
            )
        };
        Ok(TenantSpend {
            customer: spent(&customers, terms.customer.as_ref().map(Customer::to_string)),
            days: days(&[customers], today),
            people: costliest(Spender::Person),
            events: costliest(Spender::Event),
        })
    }
}

impl Spent {
    fn of(
        total: &Total,
        name: Option<String>,
        tenant: Tenant,
        terms: Option<&Terms>,
        today: Day,
    ) -> Self {
        let budget = terms.and_then(|terms| {
            let (_, budget) = terms.budgets.iter().find(|(whose, _)| *whose == total.spender())?;
            let balance = total.balance(terms, today)?;
            Some(Allowance {
                limit: Decimal::Money(balance.limit),
                period: match budget.period {
                    Period::Day => Some("day"),
                    Period::Month => Some("month"),
                    Period::Ever => None,
                },
                spent: Decimal::Money(balance.spent),
                state: BudgetState::of(balance),
            })
        });
        let [total, today] = [total.in_all(), total.on(today)].map(Decimal::Money);
        Self { name, tenant, total, today, budget }
    }
}

impl Ranking {
    fn of(mut rows: Vec<Spent>, most: usize) -> Self {
        let count = rows.len();
        rows.truncate(most);
        Self { first: rows, count }
    }
}

fn by_cost<'a>(
    totals: impl Iterator<Item = &'a Total>,
    row: impl Fn(&Total) -> Option<Spent>,
) -> Vec<Spent> {
    let mut totals = Vec::from_iter(totals);
    totals.sort_by_cached_key(|it| Reverse(it.in_all()));
    totals.into_iter().filter_map(row).collect()
}

fn days(totals: &[Total], today: Day) -> Vec<DaySpend> {
    let by_day = Vec::from_iter(totals.iter().map(Total::by_day));
    let month = (0..).map(|later| today.first_of_its_month().plus(later));
    let spend = |(at, day): (usize, Day)| DaySpend {
        start: day.start(),
        spent: (day <= today).then(|| Decimal::Money(by_day.iter().map(|it| it[at]).sum())),
    };
    month.take_while(|day| *day < today.first_of_the_next_month()).enumerate().map(spend).collect()
}
