//! Adds up the runs in the usage table.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::iter::{Sum, successors};
use std::ops::{Add, RangeInclusive};

use futures::{Stream, StreamExt, TryStreamExt, stream};
use tidegate_runtime::model::{Customer, Day, Money, Tenant};
use tidegate_runtime::ports::CallError;
use tidegate_runtime::store::{RunUsage, USAGE_DAYS, Usage};

use super::{Deployment, OperationError, failed};

/// Each holds one page, of 1 MB at most.
const DAYS_AT_ONCE: usize = 8;

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum, strum::IntoStaticStr)]
#[strum(serialize_all = "lowercase")]
pub enum Grouping {
    Tenant,
    Person,
    Customer,
    Day,
}

pub struct UsageRow {
    /// None for the runs that are no person's, or whose people have been erased.
    pub name: Option<String>,
    /// A person's, since an id can repeat between tenants.
    pub tenant: Option<Tenant>,
    pub used: Used,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Used {
    pub runs: u64,
    pub ms: u64,
    pub cost: Money,
}

#[derive(PartialEq, Eq, Hash)]
enum Group {
    Tenant(Tenant),
    Person(Tenant, Option<String>),
    /// By its name in lower case.
    Customer(String),
    Day(String),
}

#[derive(Default)]
struct Subtotal {
    used: Used,
    /// How a customer's name was last written.
    spelling: Option<(Day, String)>,
}

impl Deployment {
    /// The days whose usage can still be in the table. A worker's clock may be ahead of this one.
    pub fn usage_days(&self) -> RangeInclusive<Day> {
        let today = Day::of(self.backend.now());
        today.plus(-i64::from(USAGE_DAYS))..=today.plus(1)
    }

    /// Days come in order, and anything else costliest first.
    pub async fn usage(
        &self,
        by: Grouping,
        days: RangeInclusive<Day>,
        tenant: Option<&Tenant>,
    ) -> Result<Vec<UsageRow>, OperationError> {
        let kept = self.usage_days();
        let (first, last) = (*days.start().max(kept.start()), *days.end().min(kept.end()));
        let days = successors(Some(first), |day| Some(day.plus(1))).take_while(|day| *day <= last);
        let pages = stream::iter(days).map(|day| Box::pin(self.pages_of(day, tenant)));
        let (mut pages, mut groups) = (pages.flatten_unordered(DAYS_AT_ONCE), HashMap::new());
        let what = "cannot read the usage table; it needs dynamodb:Query on it";
        while let Some((day, runs)) = pages.try_next().await.map_err(failed(what))? {
            runs.into_iter().for_each(|run| count(&mut groups, by, day, run));
        }

        let mut rows = Vec::from_iter(groups.into_iter().map(UsageRow::of));
        rows.retain(|row| row.used != Used::default());
        rows.sort_unstable_by(|one, next| {
            (&one.name, &one.tenant).cmp(&(&next.name, &next.tenant))
        });
        if by != Grouping::Day {
            rows.sort_by_key(|row| Reverse((row.used.cost, row.used.runs)));
        }
        Ok(rows)
    }

    fn pages_of(
        &self,
        day: Day,
        tenant: Option<&Tenant>,
    ) -> impl Stream<Item = Result<(Day, Vec<RunUsage>), CallError>> {
        stream::try_unfold(Some(None), move |next: Option<Option<String>>| async move {
            let Some(after) = next else { return Ok(None) };
            let usage = Usage::of(&self.backend, self.deadline());
            let page = usage.page(day, tenant, after.as_deref()).await?;
            Ok(Some(((day, page.runs), page.next.map(Some))))
        })
    }
}

fn count(groups: &mut HashMap<Group, Subtotal>, by: Grouping, day: Day, run: RunUsage) {
    let used = Used { runs: run.ms.is_some().into(), ms: run.ms.unwrap_or(0), cost: run.cost };
    let (group, spelling) = match (by, run.customer) {
        (Grouping::Tenant, _) | (Grouping::Customer, None) => (Group::Tenant(run.tenant), None),
        (Grouping::Person, _) => (Group::Person(run.tenant, run.person), None),
        (Grouping::Day, _) => (Group::Day(day.to_string()), None),
        (Grouping::Customer, Some(name)) => {
            let key = Customer::key(Some(&name), &run.tenant);
            (Group::Customer(key), Some((day, name.to_string())))
        }
    };
    let subtotal = groups.entry(group).or_default();
    subtotal.used = subtotal.used + used;
    subtotal.spelling = subtotal.spelling.take().max(spelling);
}

impl UsageRow {
    fn of((group, Subtotal { used, spelling }): (Group, Subtotal)) -> Self {
        let (name, tenant) = match group {
            Group::Tenant(tenant) => (Some(tenant.to_string()), None),
            Group::Person(tenant, person) => (person, Some(tenant)),
            Group::Customer(_) => (spelling.map(|(_, name)| name), None),
            Group::Day(day) => (Some(day), None),
        };
        Self { name, tenant, used }
    }
}

impl Add for Used {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        let ms = self.ms.saturating_add(other.ms);
        Self { runs: self.runs + other.runs, ms, cost: self.cost + other.cost }
    }
}

impl Sum for Used {
    fn sum<All: Iterator<Item = Self>>(all: All) -> Self {
        all.fold(Self::default(), Add::add)
    }
}
