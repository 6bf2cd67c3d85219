//! Each tenant's line: an item for each event that waits for a permit. It is written after the
//! event's state and removed after that has changed, so whoever meets one that its event no longer
//! names removes it.

use tidegate_core::{PlaceInLine, Rank};

use super::{FORMAT_VERSION, Schedule};
use crate::model::{Tenant, Ticket};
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

    /// Sorts just before every waiter of that rank.
    pub fn start_of(rank: Rank) -> String {
        (rank as u8).to_string()
    }

    pub fn sort_key(&self) -> String {
        let PlaceInLine { rank, since, visit, .. } = self.place;
        format!("{}#{:015}#{}#{visit}", Self::start_of(rank), since.0, self.ticket)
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
        let (key, sort) = (self.line_key(tenant), waiter.sort_key());
        let (entry, standing) = futures::try_join!(self.get(&key, &sort), self.standing(tenant))?;
        Ok(!entry.0.is_empty() && standing.has_a_line())
    }

    pub async fn join_line(&self, tenant: &Tenant, waiter: Waiter) -> Result<(), CallError> {
        let update = "SET v = :v, ticket = :ticket, place = :place, expires_at = :expires";
        let join = Write::update(&self.line_key(tenant), update)
            .at(&waiter.sort_key())
            .value(":v", FORMAT_VERSION)
            .value(":ticket", waiter.ticket)
            .value(":place", &*serde_json::to_string(&waiter.place).expect("a place is plain data"))
            .value(":expires", (waiter.ticket.deadline() + STATE_LIFE).seconds());
        self.write(join.without_new_item()).await?;
        self.note_joined(tenant).await
    }

    pub async fn leave_line(&self, tenant: &Tenant, waiter: Waiter) -> Result<(), CallError> {
        self.write(Write::delete(&self.line_key(tenant)).at(&waiter.sort_key())).await.map(drop)
    }

    fn line_key(&self, tenant: &Tenant) -> String {
        format!("ready#{}#{tenant}", self.queue)
    }
}
