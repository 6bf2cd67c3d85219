//! What each run has used: an item of its own in the usage table, in its day's partition. Sums that
//! were added to would count a repeated write twice, and this is safe to repeat in any order.

use std::time::Duration;

use tidegate_core::RunId;

use crate::model::{Account, Customer, Day, Money, Tenant, Timestamp};
use crate::ports::{Backend, CallError, Consistency, Item, Start, Write};

const FORMAT_VERSION: u32 = 1;

pub const USAGE_DAYS: u32 = 400;

/// One run, as read.
#[derive(Clone, Debug)]
pub struct RunUsage {
    pub tenant: Tenant,
    pub person: Option<String>,
    pub customer: Option<Customer>,
    /// None while it is under way, and if it does not count as a run.
    pub ms: Option<u64>,
    pub cost: Money,
    sort_key: String,
}

impl RunUsage {
    fn read(item: &Item) -> Option<Self> {
        Some(Self {
            tenant: item.text("tenant")?.parse().ok()?,
            person: item.text("person").map(str::to_owned),
            customer: item.text("customer").and_then(|it| it.parse().ok()),
            ms: item.number("ms"),
            cost: item.money("cost"),
            sort_key: item.sort_key().to_owned(),
        })
    }
}

pub struct UsagePage {
    pub runs: Vec<RunUsage>,
    /// Where the next page begins, if there may be one.
    pub next: Option<String>,
}

/// For one step of work, all of whose calls share a deadline.
#[derive(Clone, Copy)]
pub struct Usage<'a> {
    backend: &'a Backend,
    deadline: Timestamp,
}

impl<'a> Usage<'a> {
    /// A tenant's runs are read in pages of so many, since a page can run on into other tenants'.
    const TENANTS_PAGE: usize = 100;

    pub fn of(backend: &'a Backend, deadline: Timestamp) -> Self {
        Self { backend, deadline }
    }

    /// Gives the highest cost that the run has reported.
    pub async fn note_end(
        self,
        account: &Account,
        run: RunId,
        ms: Option<u64>,
    ) -> Result<Money, CallError> {
        let write = match ms {
            Some(ms) => update(account, run, ", ms = :ms").value(":ms", ms),
            None => update(account, run, ""),
        };
        Ok(self.write(write).await?.money("cost"))
    }

    pub async fn raise_cost(
        self,
        account: &Account,
        run: RunId,
        cost: Money,
    ) -> Result<(), CallError> {
        self.raise("cost", account, run, cost).await
    }

    /// Says that every total has counted so much, which they then need not remember themselves.
    pub(super) async fn raise_charged(
        self,
        account: &Account,
        run: RunId,
        charged: Money,
    ) -> Result<(), CallError> {
        self.raise("charged", account, run, charged).await
    }

    pub(super) async fn charged(self, account: &Account, run: RunId) -> Result<Money, CallError> {
        let (key, sort) = (key(account.day), sort_key(account, run));
        let get = || self.backend.usage.get(&key, &sort, Consistency::Strong);
        Ok(self.backend.retry_until(self.deadline, get).await?.money("charged"))
    }

    /// The runs that began on `day`, in order of tenant. `after` is another page's `next`.
    pub async fn page(
        self,
        day: Day,
        tenant: Option<&Tenant>,
        after: Option<&str>,
    ) -> Result<UsagePage, CallError> {
        let (key, start) = (key(day), tenant.map(start_of));
        let from = after.or(start.as_deref()).map_or(Start::First, Start::After);
        let most = if tenant.is_some() { Self::TENANTS_PAGE } else { usize::MAX };
        let query = || self.backend.usage.query(&key, from, most);
        let page = self.backend.retry_until(self.deadline, query).await?;
        let is_wanted = |sort: &str| start.as_ref().is_none_or(|start| sort.starts_with(start));
        let items = page.items.iter().filter(|it| is_wanted(it.sort_key()));
        Ok(UsagePage {
            runs: items.filter_map(RunUsage::read).collect(),
            next: page.next.filter(|it| is_wanted(it)),
        })
    }

    pub async fn forget_person(self, day: Day, run: &RunUsage) -> Result<(), CallError> {
        let write = Write::update(&key(day), "REMOVE person").at(&run.sort_key);
        self.write(write.only_if("attribute_exists(person)")).await.map(drop)
    }

    async fn raise(
        self,
        name: &str,
        account: &Account,
        run: RunId,
        amount: Money,
    ) -> Result<(), CallError> {
        let write = update(account, run, &format!(", {name} = :amount"))
            .only_if(format!("attribute_not_exists({name}) OR {name} < :amount"))
            .value(":amount", amount);
        self.write(write.without_new_item()).await.map(drop)
    }

    async fn write(self, write: Write) -> Result<Item, CallError> {
        let written = self.backend.retry_until(self.deadline, || self.backend.usage.write(&write));
        Ok(written.await?.into_item())
    }
}

/// Whichever of a run's writes comes first says whose it is.
fn update(account: &Account, run: RunId, rest: &str) -> Write {
    let mut write = Write::update(&key(account.day), "")
        .at(&sort_key(account, run))
        .value(":v", FORMAT_VERSION)
        .value(":expires", kept_until(account.day));
    let (mut update, tenant) =
        (format!("SET v = :v, expires_at = :expires{rest}"), account.tenant.to_string());
    for (name, value) in [
        ("tenant", Some(tenant.as_str())),
        ("person", account.person.as_deref()),
        ("customer", account.customer.as_ref().map(Customer::as_str)),
    ] {
        if let Some(value) = value {
            update += &format!(", {name} = :{name}");
            write = write.value(&format!(":{name}"), value);
        }
    }
    Write { update: Some(update), ..write }
}

/// In seconds, for a TTL.
pub(super) fn kept_until(day: Day) -> u64 {
    (day.plus(1).start() + Duration::from_secs(24 * 3600) * USAGE_DAYS).seconds()
}

fn key(day: Day) -> String {
    format!("runs#{day}")
}

fn start_of(tenant: &Tenant) -> String {
    format!("{}#", tenant.lowercased())
}

fn sort_key(account: &Account, run: RunId) -> String {
    format!("{}{:016x}", start_of(&account.tenant), run.0)
}
