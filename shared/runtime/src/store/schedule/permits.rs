//! Permits: leave to run. The fleet's are in shards, and a tenant under a limit has its own too.

use std::collections::BTreeMap;

use futures::future::{OptionFuture, join};
use serde::{Deserialize, Serialize};

use super::{Holders, Holding, Schedule, StoredWindow};
use crate::model::{Tag, Tenant, Ticket, Timestamp};
use crate::ports::CallError;
use crate::store::counters::{capacity, shard_count};

const SHARD_PREFIX: &str = "shard#";
pub(super) const WINDOW: &str = "window";

/// The fleet's permits and window, as read.
#[derive(Clone, Debug, Default)]
pub struct Fleet {
    shards: BTreeMap<u32, Holders>,
    pub window: StoredWindow,
}

/// Where one run's leave is held.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Permit {
    pub run: Ticket,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub shard: Option<u32>,
    /// Only a tenant that is under a limit of its own holds its runs too.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tenant: Option<Tenant>,
}

impl Permit {
    /// It is held nowhere.
    pub fn none(run: Ticket) -> Self {
        Self { run, shard: None, tenant: None }
    }

    pub fn is_held(&self) -> bool {
        self.shard.is_some() || self.tenant.is_some()
    }
}

impl Fleet {
    /// How many each tenant has running.
    pub fn running(&self) -> BTreeMap<Tag, u32> {
        by_tenant(self.shards.values().flat_map(Holders::live))
    }

    /// The same, of the runs whose first leases end after this one's.
    pub fn started_after(&self, run: Ticket) -> BTreeMap<Tag, u32> {
        let runs = self.shards.values().flat_map(Holders::all);
        by_tenant(runs.filter(|other| other.deadline() > run.deadline()))
    }

    pub fn shard_of(&self, run: Ticket) -> Option<u32> {
        self.shards.iter().find(|(_, holders)| holders.contains(run)).map(|(shard, _)| *shard)
    }
}

fn by_tenant(runs: impl Iterator<Item = Ticket>) -> BTreeMap<Tag, u32> {
    let mut counts = BTreeMap::new();
    runs.for_each(|run| *counts.entry(Tag::of_run(run)).or_default() += 1);
    counts
}

impl Schedule<'_> {
    pub async fn fleet(&self) -> Result<Fleet, CallError> {
        let (mut fleet, asked_at) = (Fleet::default(), self.backend.now());
        for item in self.query_all(&self.permits_key()).await? {
            if item.sort_key() == WINDOW {
                fleet.window = StoredWindow::read(&item, self.backend.now());
            } else if let Some(Ok(shard)) =
                item.sort_key().strip_prefix(SHARD_PREFIX).map(str::parse)
            {
                fleet.shards.insert(shard, Holders::read(&item, asked_at));
            }
        }
        Ok(fleet)
    }

    /// Takes one of `limit` permits, from a shard that `fleet` shows to have room. False if others
    /// were quicker. Whatever the result, `permit` says what may have to be given back.
    pub async fn take_from_fleet(
        &self,
        permit: &mut Permit,
        fleet: &Fleet,
        limit: u32,
    ) -> Result<bool, CallError> {
        let mut shards = Vec::from_iter(0..shard_count(limit));
        self.backend.random.generator().shuffle(&mut shards);
        for shard in shards {
            let holders = fleet.shards.get(&shard).cloned().unwrap_or_default();
            let (at, most) = (self.shard(shard), capacity(limit, shard));
            if self.live_among(&at, &holders).await? < most {
                permit.shard = Some(shard);
                if self.take(&at, permit.run, most).await? {
                    return Ok(true);
                }
                permit.shard = None;
            }
        }
        Ok(false)
    }

    /// Makes the permit last `until` at least. False if it is no longer held.
    pub async fn renew(&self, permit: &Permit, until: Timestamp) -> Result<bool, CallError> {
        if until <= permit.run.deadline() {
            return Ok(true);
        }
        let extend = async |at: Holding| self.extend(&at, permit.run, until).await;
        let (fleet, tenant) = self.wherever_held(permit, extend).await;
        Ok(fleet.unwrap_or(Ok(true))? && tenant.unwrap_or(Ok(true))?)
    }

    pub async fn give_back(&self, permit: &Permit) -> Result<(), CallError> {
        let remove = async |at: Holding| self.remove(&at, &[permit.run]).await;
        let (fleet, tenant) = self.wherever_held(permit, remove).await;
        fleet.into_iter().chain(tenant).collect()
    }

    /// Removes the permits that crashed runs have left.
    pub async fn sweep_fleet(&self, fleet: &Fleet) -> Result<(), CallError> {
        for (shard, holders) in &fleet.shards {
            self.live_among(&self.shard(*shard), holders).await?;
        }
        Ok(())
    }

    /// Each write is made, whatever becomes of the other.
    async fn wherever_held<Write: Future>(
        &self,
        permit: &Permit,
        write: impl Fn(Holding) -> Write,
    ) -> (Option<Write::Output>, Option<Write::Output>) {
        let fleet = permit.shard.map(|shard| write(self.shard(shard)));
        let tenant = permit.tenant.as_ref().map(|tenant| write(self.holding_of(tenant)));
        join(OptionFuture::from(fleet), OptionFuture::from(tenant)).await
    }

    fn shard(&self, shard: u32) -> Holding {
        Holding { key: self.permits_key(), sort: format!("{SHARD_PREFIX}{shard}") }
    }

    pub(super) fn permits_key(&self) -> String {
        format!("permits#{}", self.queue)
    }
}
