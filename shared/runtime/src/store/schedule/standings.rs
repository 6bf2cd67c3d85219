//! A small item for each tenant that is waiting, in trouble, or running under a limit of its own.
//! It has all that another tenant's worker needs to know to give it a turn.

use std::time::Duration;

use futures::TryFutureExt;

use super::{FORMAT_VERSION, Holders, Holding, Schedule, StoredWindow};
use crate::model::{Tag, Tenant, Terms, Ticket, Timestamp};
use crate::ports::{CallError, Item, Start, Write, Written};

/// A tenant with no item has not waited lately, and counts as served this long ago. If it counted
/// as never served, a stream of such tenants could starve the others.
const HEAD_START: Duration = Duration::from_secs(300);
/// A tenant is marked as paused until this long after its message is due back to look again.
const TIME_TO_RENEW: Duration = Duration::from_secs(10);
/// About four read units' worth.
const PAGE: usize = 150;

#[derive(Clone, Debug)]
pub struct Standing {
    pub tenant: Tenant,
    pub tag: Tag,
    pub is_stored: bool,
    /// When a message last joined its line. None if the line is known to be empty.
    pub joined_at: Option<Timestamp>,
    pub served_at: Timestamp,
    pub weight: u32,
    pub cap: Option<u32>,
    pub is_paused: bool,
    pub runs: Holders,
    pub window: StoredWindow,
}

impl Standing {
    /// `now` is from before the item was asked for.
    fn read(tenant: Tenant, tag: Tag, item: &Item, now: Timestamp) -> Self {
        Self {
            tenant,
            tag,
            is_stored: !item.0.is_empty(),
            joined_at: item.time("joined_at"),
            served_at: item.time("served_at").unwrap_or(now - HEAD_START),
            weight: item.number("weight").unwrap_or(1).max(1) as u32,
            cap: item.number("cap").filter(|cap| *cap > 0).map(|cap| cap as u32),
            is_paused: item.time("paused_until").is_some_and(|until| now < until),
            runs: Holders::read(item, now),
            window: StoredWindow::read(item, now),
        }
    }

    /// The stored terms are only a copy, for those who have not read the tenant's own.
    pub fn under(self, terms: &Terms) -> Self {
        Self { weight: terms.weight, cap: terms.cap, is_paused: terms.is_paused, ..self }
    }

    /// How many of its own permits are held.
    pub fn permits(&self) -> u32 {
        self.runs.live().count() as u32
    }

    /// The most that it may run, by its cap and its window.
    pub fn limit(&self) -> Option<u32> {
        self.cap.into_iter().chain(self.window.size).min()
    }

    pub(super) fn sort_key(&self) -> String {
        sort_key(self.tag, &self.tenant)
    }
}

/// The tag comes first, so that tenants are spread evenly over the keys.
fn sort_key(tag: Tag, tenant: &Tenant) -> String {
    format!("{tag}#{tenant}")
}

impl Schedule<'_> {
    pub async fn standing(&self, tenant: &Tenant) -> Result<Standing, CallError> {
        let Holding { key, sort } = self.holding_of(tenant);
        self.standing_in(tenant, self.get(&key, &sort)).await
    }

    pub async fn all_standings(&self) -> Result<Vec<Standing>, CallError> {
        let asked_at = self.backend.now();
        Ok(standings_in(&self.query_all(&self.standings_key()).await?, asked_at))
    }

    /// All of them if they fit a page. Otherwise that page and another from a random place, so that
    /// a decision costs the same for any number of tenants.
    pub async fn some_standings(&self) -> Result<Vec<Standing>, CallError> {
        let (key, asked_at) = (self.standings_key(), self.backend.now());
        let mut page = self.query(&key, Start::First, PAGE).await?;
        if let Some(end) = page.next {
            let start = Tag::from_bits(self.backend.random.bits()).to_string().max(end);
            page.items.extend(self.query(&key, Start::After(&start), PAGE).await?.items);
        }
        Ok(standings_in(&page.items, asked_at))
    }

    /// Says that the tenant's line has someone in it, who is back by `due_at`.
    pub async fn note_joined(
        &self,
        own: &Standing,
        due_at: Timestamp,
    ) -> Result<Standing, CallError> {
        let update = "joined_at = :now, served_at = if_not_exists(served_at, :served)";
        let write = self
            .with_terms(own, update, own.is_paused.then_some(due_at + TIME_TO_RENEW))
            .value(":served", own.served_at);
        self.standing_in(&own.tenant, self.write(write).map_ok(Written::into_item)).await
    }

    pub async fn note_served(&self, own: &Standing) -> Result<(), CallError> {
        let write =
            self.with_terms(own, "served_at = :now", None).only_if("attribute_exists(joined_at)");
        self.write(write.without_new_item()).await.map(drop)
    }

    /// For a line that was found empty. It does nothing if someone has joined since `seen` was read.
    pub async fn note_line_empty(&self, seen: &Standing) -> Result<(), CallError> {
        let Some(joined_at) = seen.joined_at else { return Ok(()) };
        let write = Write::update(&self.standings_key(), "REMOVE joined_at")
            .at(&seen.sort_key())
            .only_if("joined_at = :seen")
            .value(":seen", joined_at);
        let item = self.write(write).map_ok(Written::into_item);
        self.delete_if_idle(&self.standing_in(&seen.tenant, item).await?).await
    }

    /// Takes one of the tenant's own `limit` permits.
    pub async fn take_from_tenant(
        &self,
        own: &Standing,
        run: Ticket,
        limit: u32,
    ) -> Result<bool, CallError> {
        let at = self.holding_of(&own.tenant);
        Ok(self.live_among(&at, &own.runs).await? < limit && self.take(&at, run, limit).await?)
    }

    /// Removes lapsed permits, and deletes the item if it then says nothing and has not changed.
    pub async fn delete_if_idle(&self, seen: &Standing) -> Result<(), CallError> {
        let at = self.holding_of(&seen.tenant);
        let is_running = self.live_among(&at, &seen.runs).await? > 0;
        if seen.is_stored && !is_running && seen.joined_at.is_none() && seen.window.is_empty() {
            let idle = "attribute_not_exists(runs) AND attribute_not_exists(joined_at) AND ";
            self.write(seen.window.if_unchanged(Write::delete(&at.key).at(&at.sort), idle)).await?;
        }
        Ok(())
    }

    fn with_terms(
        &self,
        own: &Standing,
        assignments: &str,
        paused_until: Option<Timestamp>,
    ) -> Write {
        let key = self.standings_key();
        let update = format!("SET v = :v, weight = :weight, cap = :cap, {assignments}");
        let write = match paused_until {
            Some(time) => {
                Write::update(&key, update + ", paused_until = :until").value(":until", time)
            }
            None => Write::update(&key, update + " REMOVE paused_until"),
        };
        write
            .at(&own.sort_key())
            .value(":v", FORMAT_VERSION)
            .value(":weight", own.weight)
            .value(":cap", own.cap.unwrap_or(0))
            .value(":now", self.backend.now())
    }

    async fn standing_in(
        &self,
        tenant: &Tenant,
        item: impl Future<Output = Result<Item, CallError>>,
    ) -> Result<Standing, CallError> {
        let asked_at = self.backend.now();
        Ok(Standing::read(tenant.clone(), Tag::of_tenant(tenant), &item.await?, asked_at))
    }

    pub(super) fn holding_of(&self, tenant: &Tenant) -> Holding {
        Holding { key: self.standings_key(), sort: sort_key(Tag::of_tenant(tenant), tenant) }
    }

    pub(super) fn standings_key(&self) -> String {
        format!("tenants#{}", self.queue)
    }
}

fn standings_in(items: &[Item], asked_at: Timestamp) -> Vec<Standing> {
    let read = |item: &Item| {
        let (tag, tenant) = item.sort_key().split_once('#')?;
        let tag = Tag::from_bits(u128::from_str_radix(tag, 16).ok()?);
        Some(Standing::read(tenant.parse().ok()?, tag, item, asked_at))
    };
    items.iter().filter_map(read).collect()
}
