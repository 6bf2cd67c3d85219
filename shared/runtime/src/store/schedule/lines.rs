//! Each tenant's line: an item for each event that waits for a permit. It is written after the
//! event's state and removed after that has changed, so whoever meets one that its event no longer
//! names removes it.
//!
//! It is sorted by person first, so that a reader can step over one person's flood.

use tidegate_core::{PlaceInLine, Rank};

use super::{FORMAT_VERSION, Schedule, Standing};
use crate::model::{PersonTag, Tenant, Ticket};
use crate::ports::{CallError, Item, Start, Write};
use crate::store::STATE_LIFE;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Waiter {
    pub ticket: Ticket,
    pub place: PlaceInLine,
}

impl Waiter {
    fn read(item: &Item) -> Option<Self> {
        Some(Self {
            ticket: item.ticket("ticket")?,
            place: serde_json::from_str(item.text("place")?).ok()?,
        })
    }

    pub fn person(&self) -> PersonTag {
        self.ticket.person()
    }

    /// Sorts just before that person's waiters of that rank.
    pub fn start_of(person: PersonTag, rank: Rank) -> String {
        format!("{person}#{}", rank as u8)
    }

    /// Sorts just after all of that person's.
    pub fn end_of(person: PersonTag) -> String {
        format!("{person}~")
    }

    pub fn sort_key(&self) -> String {
        let PlaceInLine { rank, since, visit, .. } = self.place;
        format!("{}#{:015}#{}#{visit}", Self::start_of(self.person(), rank), since.0, self.ticket)
    }
}

impl Schedule<'_> {
    pub async fn line(
        &self,
        tenant: &Tenant,
        from: Start<'_>,
        most: usize,
    ) -> Result<Vec<Waiter>, CallError> {
        let page = self.query(&self.line_key(tenant), from, most).await?;
        Ok(page.items.iter().filter_map(Waiter::read).collect())
    }

    /// Whether both writes of `join_line` can be seen.
    pub async fn is_in_line(&self, tenant: &Tenant, waiter: Waiter) -> Result<bool, CallError> {
        Ok(self.look_for(tenant, waiter).await?.0)
    }

    async fn look_for(
        &self,
        tenant: &Tenant,
        waiter: Waiter,
    ) -> Result<(bool, Standing), CallError> {
        let (key, sort) = (self.line_key(tenant), waiter.sort_key());
        let (entry, standing) = futures::try_join!(self.get(&key, &sort), self.standing(tenant))?;
        let is_noted =
            standing.has_a_line() && standing.only_person().is_none_or(|it| it == waiter.person());
        Ok((!entry.0.is_empty() && is_noted, standing))
    }

    /// It writes nothing for a waiter that is there.
    pub async fn join_line(&self, tenant: &Tenant, waiter: Waiter) -> Result<(), CallError> {
        let (false, standing) = self.look_for(tenant, waiter).await? else { return Ok(()) };
        let update = "SET v = :v, ticket = :ticket, place = :place, expires_at = :expires";
        let join = Write::update(&self.line_key(tenant), update)
            .at(&waiter.sort_key())
            .value(":v", FORMAT_VERSION)
            .value(":ticket", waiter.ticket)
            .value(":place", &*serde_json::to_string(&waiter.place).expect("a place is plain data"))
            .value(":expires", (waiter.ticket.deadline() + STATE_LIFE).seconds());
        self.write(join.without_new_item()).await?;
        self.note_joined(&standing, waiter.person()).await
    }

    pub async fn leave_line(&self, tenant: &Tenant, waiter: Waiter) -> Result<(), CallError> {
        self.write(Write::delete(&self.line_key(tenant)).at(&waiter.sort_key())).await.map(drop)
    }

    fn line_key(&self, tenant: &Tenant) -> String {
        format!("line#{}#{tenant}", self.queue)
    }
}
