//! What each event, person and customer has spent, in the usage table.
//!
//! A total holds each open run's amount under its run id, as a counter holds tickets. One write
//! raises both, on condition of the amount that was there, so no repeat can count twice.
//!
//! Once a run is over, its amount moves to the run's own item, and a report that comes after that
//! goes on from there. A total counts those moves, so that a write from before one, which would also
//! find no amount under the run's id, is refused if it lands late.

use futures::future::try_join_all;
use tidegate_core::{Balance, RunId, Spender};

use super::usage::kept_until;
use super::{RECORD_LIFE, Usage};
use crate::model::{Account, Customer, Day, Money, Period, Tenant, Terms, Timestamp, name};
use crate::ports::{Backend, CallError, Consistency, Item, Write, Written};

const FORMAT_VERSION: u32 = 1;

/// Moves are counted in so many groups, so that one run's seldom gets in another's way.
const GROUPS_OF_RUNS: u64 = 16;

/// One spender's item, as read. It is for a month, or for an event's whole life.
#[derive(Clone, Debug)]
pub struct Total {
    spender: Spender,
    key: String,
    sort: String,
    item: Item,
}

impl Total {
    /// None if it has no budget.
    pub fn balance(&self, terms: &Terms, day: Day) -> Option<Balance> {
        let (_, budget) = terms.budgets.iter().find(|(whose, _)| *whose == self.spender)?;
        let spent = match budget.period {
            Period::Day => self.on(day),
            Period::Month | Period::Ever => self.in_all(),
        };
        let (spender, renews_at) = (self.spender, budget.period.end(day));
        Some(Balance { spender, limit: budget.limit, spent, renews_at })
    }

    pub fn on(&self, day: Day) -> Money {
        self.item.money(&spent_on(day.of_month()))
    }

    pub fn in_all(&self) -> Money {
        self.by_day().into_iter().sum()
    }

    /// What was spent on each day of the month, from the first.
    pub fn by_day(&self) -> [Money; 31] {
        std::array::from_fn(|at| self.item.money(&spent_on(at as u8 + 1)))
    }

    pub fn spender(&self) -> Spender {
        self.spender
    }

    /// The id of its person or its event. A customer's total has none.
    pub fn id(&self) -> Option<&str> {
        match self.spender {
            Spender::Person => self.sort.splitn(3, '#').nth(2),
            Spender::Event => self.item.text("event"),
            Spender::Customer => None,
        }
    }

    /// Whoever spent last. For a customer, that tenant's plan says what its budget is.
    pub fn last_spender(&self) -> Option<(Tenant, Option<Customer>)> {
        let customer = self.item.text("customer").and_then(|it| it.parse().ok());
        Some((self.item.text("tenant")?.parse().ok()?, customer))
    }

    /// Whether this is the total of the customer that these terms give `tenant`. A tenant that has gone
    /// to another customer says nothing of its last one's plan.
    pub fn is_of_the_customer_of(&self, tenant: &Tenant, terms: &Terms) -> bool {
        self.sort == Customer::key(terms.customer.as_ref(), tenant)
    }

    fn held_for(&self, run: RunId) -> Option<Money> {
        self.item.number(&amount_of(run)).map(Money)
    }

    fn update(&self, expression: String) -> Write {
        Write::update(&self.key, expression).at(&self.sort)
    }
}

/// For one step of work, all of whose calls share a deadline.
#[derive(Clone, Copy)]
pub struct Totals<'a> {
    backend: &'a Backend,
    deadline: Timestamp,
}

impl<'a> Totals<'a> {
    pub fn of(backend: &'a Backend, deadline: Timestamp) -> Self {
        Self { backend, deadline }
    }

    /// None for the person of an event that has none.
    pub async fn read(
        self,
        account: &Account,
        spender: Spender,
    ) -> Result<Option<Total>, CallError> {
        let Account { event, tenant, customer, day, .. } = account;
        let (key, sort) = match (spender, &account.person) {
            (Spender::Customer, _) => {
                return self.of_customer(tenant, customer, *day).await.map(Some);
            }
            (Spender::Person, None) => return Ok(None),
            (Spender::Person, Some(id)) => (tenants_key(tenant), start_of_people(*day) + id),
            (Spender::Event, _) => {
                (tenants_key(tenant), format!("event#{}", name::digest(event.as_str())))
            }
        };
        self.get(spender, key, sort).await.map(Some)
    }

    /// For the month of `day`. A tenant that has no customer is its own.
    pub async fn of_customer(
        self,
        tenant: &Tenant,
        customer: &Option<Customer>,
        day: Day,
    ) -> Result<Total, CallError> {
        self.get(Spender::Customer, customers_key(day), Customer::key(customer.as_ref(), tenant))
            .await
    }

    /// Those of a tenant's people for the month of `day`, and of its events that last spent in that month.
    pub async fn within(self, tenant: &Tenant, day: Day) -> Result<Vec<Total>, CallError> {
        let (key, people) = (tenants_key(tenant), start_of_people(day));
        let items = self.backend.query_all(&*self.backend.usage, &key, self.deadline).await?;
        let total = |item: Item| {
            // Each charge puts an event's expiry off.
            let charged_at = Timestamp(item.number(Item::EXPIRY)? * 1000) - RECORD_LIFE;
            let is_of_the_month = Day::of(charged_at).month() == day.month();
            let spender = match item.sort_key() {
                sort if sort.starts_with(&people) => Spender::Person,
                sort if sort.starts_with("event#") && is_of_the_month => Spender::Event,
                _ => return None,
            };
            Some(Total { spender, key: key.clone(), sort: item.sort_key().into(), item })
        };
        Ok(items.into_iter().filter_map(total).collect())
    }

    /// Those that have spent anything in the month of `day`.
    pub async fn of_customers(self, day: Day) -> Result<Vec<Total>, CallError> {
        let key = customers_key(day);
        let items = self.backend.query_all(&*self.backend.usage, &key, self.deadline).await?;
        let total = |item: Item| Total {
            spender: Spender::Customer,
            key: key.clone(),
            sort: item.sort_key().into(),
            item,
        };
        Ok(items.into_iter().map(total).collect())
    }

    /// `cost` is the run's running total. If that is no higher than before, nothing is written.
    pub async fn charge(
        self,
        account: &Account,
        run: RunId,
        cost: Money,
    ) -> Result<Vec<Total>, CallError> {
        let spenders = [Spender::Event, Spender::Person, Spender::Customer];
        let totals = try_join_all(spenders.map(|it| self.read(account, it))).await?;
        let totals = Vec::from_iter(totals.into_iter().flatten());
        if totals.iter().all(|it| it.held_for(run) >= Some(cost)) {
            return Ok(totals);
        }
        // First, so that the run's bill makes up for whatever a crash leaves undone here.
        self.usage().raise_cost(account, run, cost).await?;
        try_join_all(Vec::from_iter(
            totals.into_iter().map(|it| self.raise(it, account, run, cost)),
        ))
        .await
    }

    /// As `charge`, for a run that is over. Its amount then leaves the totals that many runs share.
    pub async fn close(
        self,
        account: &Account,
        run: RunId,
        cost: Money,
    ) -> Result<Vec<Total>, CallError> {
        let totals = self.charge(account, run, cost).await?;
        self.usage().raise_charged(account, run, cost).await?;
        let shared = totals.iter().filter(|it| it.spender != Spender::Event);
        let moves = shared.filter(|it| it.held_for(run) == Some(cost)).map(|total| {
            let (amount, moves) = (amount_of(run), moves_beside(run));
            let write = total.update(format!("REMOVE {amount} ADD {moves} :one"));
            self.write(
                write.only_if(format!("{amount} = :cost")).value(":cost", cost).value(":one", 1),
            )
        });
        try_join_all(Vec::from_iter(moves)).await?;
        Ok(totals)
    }

    /// True if it falls to the caller to warn of this budget in this period.
    pub async fn claim_warning(self, total: &Total, balance: Balance) -> Result<bool, CallError> {
        let warning = format!("{}#{}", balance.limit, balance.renews_at.unwrap_or_default().0);
        if total.item.text("warned") == Some(&warning) {
            return Ok(false);
        }
        let token = self.backend.random.bits() as u64;
        let claim = total
            .update("SET warned = :warning, warned_by = :token".into())
            .only_if("attribute_exists(v) AND (attribute_not_exists(warned) OR warned <> :warning)")
            .value(":warning", warning.as_str())
            .value(":token", token);
        Ok(self.write(claim).await?.into_item().number("warned_by") == Some(token))
    }

    async fn raise(
        self,
        mut total: Total,
        account: &Account,
        run: RunId,
        cost: Money,
    ) -> Result<Total, CallError> {
        let (amount, moves) = (amount_of(run), moves_beside(run));
        loop {
            let held = total.held_for(run);
            let counted = match held {
                Some(held) => held,
                // After the total was read, since a move writes this first.
                None => self.usage().charged(account, run).await?,
            };
            if counted >= cost {
                return Ok(total);
            }
            let spent = spent_on(account.day.of_month());
            // An event's key is only a digest, and an operator needs to know which event it is.
            let event = (total.spender == Spender::Event).then_some(account.event.as_str());
            let named = if event.is_some() { "event = :event, " } else { "" };
            let mut raise = total
                .update(format!(
                    "SET v = :v, expires_at = :expires, tenant = :tenant, customer = :customer, \
                     {named}{amount} = :cost ADD {spent} :increase"
                ))
                .value(":v", FORMAT_VERSION)
                .value(":expires", self.expiry(total.spender, account.day))
                .value(":tenant", account.tenant.to_string().as_str())
                .value(":customer", account.customer.as_ref().map_or("", Customer::as_str))
                .value(":cost", cost)
                .value(":increase", cost - counted);
            if let Some(event) = event {
                raise = raise.value(":event", event);
            }
            let is_new = format!("attribute_not_exists({amount})");
            let raise = match (held, total.item.number(&moves)) {
                (Some(held), _) => raise.only_if(format!("{amount} = :held")).value(":held", held),
                (None, Some(seen)) => {
                    raise.only_if(format!("{is_new} AND {moves} = :seen")).value(":seen", seen)
                }
                (None, None) => {
                    raise.only_if(format!("{is_new} AND attribute_not_exists({moves})"))
                }
            };
            total.item = self.write(raise).await?.into_item();
        }
    }

    fn expiry(self, spender: Spender, day: Day) -> u64 {
        match spender {
            Spender::Customer => kept_until(day),
            // That is longer than a month, and than an event can be replayed.
            Spender::Person | Spender::Event => (self.backend.now() + RECORD_LIFE).seconds(),
        }
    }

    async fn get(self, spender: Spender, key: String, sort: String) -> Result<Total, CallError> {
        let get = || self.backend.usage.get(&key, &sort, Consistency::Strong);
        let item = self.backend.retry_until(self.deadline, get).await?;
        Ok(Total { spender, key, sort, item })
    }

    fn usage(self) -> Usage<'a> {
        Usage::of(self.backend, self.deadline)
    }

    async fn write(self, write: Write) -> Result<Written, CallError> {
        self.backend.retry_until(self.deadline, || self.backend.usage.write(&write)).await
    }
}

fn customers_key(day: Day) -> String {
    format!("spend#{}", day.month())
}

/// The partition of a tenant's people and events.
pub fn tenants_key(tenant: &Tenant) -> String {
    format!("spend#{}", tenant.lowercased())
}

fn start_of_people(day: Day) -> String {
    format!("person#{}#", day.month())
}

fn spent_on(day_of_month: u8) -> String {
    format!("d{day_of_month}")
}

fn amount_of(run: RunId) -> String {
    format!("r{:016x}", run.0)
}

fn moves_beside(run: RunId) -> String {
    format!("m{}", run.0 % GROUPS_OF_RUNS)
}
