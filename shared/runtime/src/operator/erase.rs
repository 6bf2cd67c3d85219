//! Deletes what a blocked tenant's people wrote, and who they were.
//!
//! A write that was in doubt can land minutes late, and put some of that back. So once none can, a
//! worker goes over it all again. Each part is short and safe to repeat, and is a step of its own there.

use std::ops::Add;
use std::time::Duration;

use futures::future::try_join_all;
use futures::{StreamExt, TryStreamExt, stream};
use serde::Serialize;

use super::CALLS_AT_ONCE;
use crate::model::{Day, Tenant};
use crate::ports::{CallError, Item, MAX_WRITE_DELAY, Page, SortedTable, Start, Table, Write};
use crate::stepper::Stepper;
use crate::store::{
    Bodies, ErasurePart, Record, Shelf, Step, StoredEvent, USAGE_DAYS, Usage, rates, totals,
};

const ITEMS_IN_A_PART: usize = 100;
/// A run that can still be written about began no more days ago than this.
const RECENT_DAYS: u32 = 2;
/// A body with no state beside it may be that of an event which is being taken in.
const TIME_TO_BE_TAKEN_IN: Duration = Duration::from_secs(60);

#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct Erased {
    /// Dead letters and parked events, with their bodies and checkpoints.
    pub letters: usize,
    /// Other bodies and checkpoints.
    pub bodies: usize,
    /// Records and states that have lost an error or a person.
    pub records: usize,
    /// Runs whose usage is now nobody's.
    pub runs: usize,
}

impl Add for Erased {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self {
            letters: self.letters + other.letters,
            bodies: self.bodies + other.bodies,
            records: self.records + other.records,
            runs: self.runs + other.runs,
        }
    }
}

/// For a tenant that is blocked, and whose work has ended. What is still in flight is left as it is.
pub async fn erase(stepper: Stepper<'_>, tenant: &Tenant) -> Result<Erased, CallError> {
    let eraser = Eraser { stepper, tenant };
    let earlier = (RECENT_DAYS + 1..=USAGE_DAYS + 1)
        .map(|days_ago| ErasurePart::Usage { days_ago, after: None });
    let chains = Vec::from_iter(
        [ErasurePart::Shelves].into_iter().chain(earlier).map(|it| eraser.go_on_from(it)),
    );
    let erased: Vec<_> = stream::iter(chains).buffer_unordered(CALLS_AT_ONCE).try_collect().await?;
    let again = Step::Erase(tenant.clone(), ErasurePart::Shelves);
    stepper.send_for(stepper.now() + MAX_WRITE_DELAY, again).await?;
    Ok(erased.into_iter().fold(Erased::default(), Add::add))
}

/// For [`Step::Erase`]. What a tenant has sent since it was unblocked is its own again.
pub async fn erase_again(
    stepper: Stepper<'_>,
    tenant: Tenant,
    part: ErasurePart,
) -> Result<(), CallError> {
    if stepper.gate.limits.is_blocked(&tenant, stepper.call_deadline()).await?
        && let (_, Some(next)) = (Eraser { stepper, tenant: &tenant }).take(part).await?
    {
        stepper.send(Step::Erase(tenant, next)).await?;
    }
    Ok(())
}

#[derive(Clone, Copy)]
struct Eraser<'a> {
    stepper: Stepper<'a>,
    tenant: &'a Tenant,
}

impl Eraser<'_> {
    async fn go_on_from(self, first: ErasurePart) -> Result<Erased, CallError> {
        let (mut all, mut next) = (Erased::default(), Some(first));
        while let Some(part) = next {
            let (erased, after) = self.take(part).await?;
            (all, next) = (all + erased, after);
        }
        Ok(all)
    }

    /// Gives the next part too.
    async fn take(self, part: ErasurePart) -> Result<(Erased, Option<ErasurePart>), CallError> {
        use ErasurePart::{Bodies, People, Records, Shelves, Usage};
        let (backend, mut erased) = (self.stepper.backend(), Erased::default());
        let next = match part {
            Shelves => {
                erased.letters =
                    self.clear(Shelf::Parked).await? + self.clear(Shelf::DeadLetters).await?;
                if erased.letters > 0 { Shelves } else { Bodies(None) }
            }
            Bodies(after) => {
                let page = self.scan(&*backend.bodies, after).await?;
                erased.bodies =
                    count(Vec::from_iter(page.items.iter().map(|it| self.delete_body(it)))).await?;
                page.next.map_or(Records(None), |after| Bodies(Some(after)))
            }
            Records(after) => {
                let page = self.scan(&*backend.events, after).await?;
                erased.records =
                    count(Vec::from_iter(page.items.iter().map(|it| self.scrub(it)))).await?;
                page.next.map_or(People, |after| Records(Some(after)))
            }
            People => {
                let deleted =
                    self.empty(&*backend.usage, &totals::tenants_key(self.tenant)).await?
                        + self.empty(&*backend.schedule, &rates::peoples_key(self.tenant)).await?;
                if deleted > 0 { People } else { Usage { days_ago: 0, after: None } }
            }
            Usage { days_ago, after } => {
                let after = self.forget_people(days_ago, after, &mut erased).await?;
                match after {
                    Some(_) => Usage { days_ago, after },
                    None if days_ago < RECENT_DAYS => Usage { days_ago: days_ago + 1, after },
                    None => return Ok((erased, None)),
                }
            }
        };
        Ok((erased, Some(next)))
    }

    async fn clear(self, shelf: Shelf) -> Result<usize, CallError> {
        let open = || shelf.open(self.stepper.backend(), self.stepper.call_deadline());
        let entries = open().first_of(self.tenant, ITEMS_IN_A_PART).await?;
        count(Vec::from_iter(
            entries.iter().map(async |it| open().discard(it).await.map(|()| true)),
        ))
        .await
    }

    async fn delete_body(self, item: &Item) -> Result<bool, CallError> {
        if !Bodies::tenant_of(item).is_some_and(|it| self.is_the_tenant(&it)) {
            return Ok(false);
        }
        // A stop passes the block, and cannot run without its body.
        if let Some(ticket) = Bodies::ticket_of(item) {
            let is_in_use = match self.stepper.load(ticket).await? {
                Some(event) => !event.life.has_ended(),
                None => ticket.age(self.stepper.now(), Duration::MAX) < TIME_TO_BE_TAKEN_IN,
            };
            if is_in_use {
                return Ok(false);
            }
        }
        let bodies = Bodies::of(self.stepper.backend(), self.stepper.call_deadline());
        bodies.delete_item(item).await.map(|()| true)
    }

    /// A record and a state both stay, so that a late delivery or step is still known for what it is.
    async fn scrub(self, item: &Item) -> Result<bool, CallError> {
        if let Some(id) = Record::event_id(item.key())
            && id.tenant().is_some_and(|it| self.is_the_tenant(&it))
            && Record::read(item).last_error.is_some()
        {
            let ledger = &self.stepper.gate.ledger;
            return ledger.forget_error(&id, self.stepper.call_deadline()).await.map(|()| true);
        }
        let is_over_and_theirs =
            |it: &StoredEvent| it.life.has_ended() && self.is_the_tenant(&it.envelope.event.tenant);
        let Some(mut event) = StoredEvent::read(item)?.filter(is_over_and_theirs) else {
            return Ok(false);
        };
        let mut life = event.life.clone();
        if event.envelope.event.person.take().or(life.last_error.take()).is_none() {
            return Ok(false);
        }
        self.stepper.events().save(&mut event, life, true).await
    }

    /// Gives where the day's next page begins.
    async fn forget_people(
        self,
        days_ago: u32,
        after: Option<String>,
        erased: &mut Erased,
    ) -> Result<Option<String>, CallError> {
        let usage = || Usage::of(self.stepper.backend(), self.stepper.call_deadline());
        let day = Day::of(self.stepper.now()).plus(-i64::from(days_ago));
        let page = usage().page(day, Some(self.tenant), after.as_deref()).await?;
        let named = page.runs.iter().filter(|it| it.person.is_some());
        erased.runs = try_join_all(Vec::from_iter(named.map(|it| usage().forget_person(day, it))))
            .await?
            .len();
        Ok(page.next)
    }

    /// Deletes some of a partition's items, and gives how many.
    async fn empty(self, table: &dyn SortedTable, key: &str) -> Result<usize, CallError> {
        let (backend, deadline) = (self.stepper.backend(), || self.stepper.call_deadline());
        let page = backend
            .retry_until(deadline(), || table.query(key, Start::First, ITEMS_IN_A_PART))
            .await?;
        let deletes =
            Vec::from_iter(page.items.iter().map(|it| Write::delete(key).at(it.sort_key())));
        let deletes = deletes.iter().map(|it| backend.retry_until(deadline(), || table.write(it)));
        Ok(try_join_all(Vec::from_iter(deletes)).await?.len())
    }

    async fn scan(self, table: &dyn Table, after: Option<String>) -> Result<Page, CallError> {
        let scan = || table.scan(after.as_deref());
        self.stepper.backend().retry_until(self.stepper.call_deadline(), scan).await
    }

    fn is_the_tenant(self, other: &Tenant) -> bool {
        other.lowercased() == self.tenant.lowercased()
    }
}

/// How many of the calls changed something.
async fn count(
    calls: Vec<impl Future<Output = Result<bool, CallError>>>,
) -> Result<usize, CallError> {
    let changes: Vec<_> = stream::iter(calls).buffer_unordered(CALLS_AT_ONCE).try_collect().await?;
    Ok(changes.into_iter().filter(|it| *it).count())
}
