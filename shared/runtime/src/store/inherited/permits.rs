//! The permits of runs that release 0.1 began. They count against the workers until those runs end.
//!
//! Each is a run's id, which has the form of a ticket: its deadline is its first lease's, and its
//! other bits begin with its tenant's tag. A renewal is an attribute beside the set.

use futures::future::try_join_all;
use serde::{Deserialize, Serialize};

use crate::model::{CLOCK_SKEW, Tag, Ticket, Timestamp};
use crate::ports::{CallError, Item, Write};
use crate::store::Schedule;

/// As a callback's URL names it.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Permit {
    pub run: Ticket,
    shard: Option<u32>,
}

/// A pool's, as read, each with whether its lease has lapsed.
#[derive(Clone, Debug, Default)]
pub struct Permits(Vec<(Permit, bool)>);

impl Permits {
    pub(crate) fn read(items: &[Item], asked_at: Timestamp) -> Self {
        let in_item = |item: &Item| {
            let shard = item.sort_key().strip_prefix("shard#").and_then(|it| it.parse().ok());
            let permit = |run: Ticket| {
                let until = item.time(&renewal_of(run)).unwrap_or(run.deadline());
                (Permit { run, shard }, asked_at > until + CLOCK_SKEW)
            };
            Vec::from_iter(item.tickets("runs").into_iter().map(permit))
        };
        Self(items.iter().flat_map(in_item).collect())
    }

    /// The tenant of each run that may be alive.
    pub fn runners(&self) -> impl Iterator<Item = Tag> {
        let live = self.0.iter().filter(|(_, has_lapsed)| !has_lapsed);
        live.map(|(permit, _)| Tag::from_bits(u128::from_be_bytes(permit.run.to_bytes()) >> 40))
    }

    pub fn find(&self, run: Ticket) -> Option<Permit> {
        self.0.iter().map(|(permit, _)| *permit).find(|permit| permit.run == run)
    }
}

impl Schedule<'_> {
    pub async fn renew_inherited(&self, permit: Permit, until: Timestamp) -> Result<(), CallError> {
        let condition =
            "contains(runs, :run) AND (attribute_not_exists(#renewal) OR #renewal < :until)";
        let renew = Write::update(&self.pool_key(), "SET #renewal = :until").only_if(condition);
        self.write_inherited(permit, renew.value(":until", until)).await
    }

    pub async fn give_back_inherited(&self, permit: Permit) -> Result<(), CallError> {
        let remove = Write::update(&self.pool_key(), "DELETE runs :runs REMOVE #renewal");
        self.write_inherited(
            permit,
            remove.only_if("contains(runs, :run)").value(":runs", [permit.run]),
        )
        .await
    }

    /// Removes the permits that have lapsed, and the items that release 0.1 kept for each tenant.
    pub async fn sweep_inherited(&self, permits: &Permits) -> Result<(), CallError> {
        for (permit, _) in permits.0.iter().filter(|(_, has_lapsed)| *has_lapsed) {
            self.give_back_inherited(*permit).await?;
        }
        let key = format!("tenants#{}", self.queue);
        for items in self.query_all(&key).await?.chunks(16) {
            let deletes =
                items.iter().map(|item| self.write(Write::delete(&key).at(item.sort_key())));
            try_join_all(Vec::from_iter(deletes)).await?;
        }
        Ok(())
    }

    async fn write_inherited(&self, permit: Permit, write: Write) -> Result<(), CallError> {
        let Some(shard) = permit.shard else { return Ok(()) };
        let write = write.at(&format!("shard#{shard}")).name("#renewal", &renewal_of(permit.run));
        self.write(write.value(":run", permit.run).without_new_item()).await.map(drop)
    }
}

fn renewal_of(run: Ticket) -> String {
    hex::encode(&run.to_bytes()[11..])
}
