//! Permits: leave to run. They are holder sets, as slots are, so taking one and giving it back are
//! both safe to repeat. A holder is a run's id, whose deadline is its lease's.

use std::collections::BTreeMap;

use super::{FORMAT_VERSION, Schedule, StoredWindow};
use crate::model::{CLOCK_SKEW, Tag, Tenant, Ticket, Timestamp};
use crate::ports::{CallError, Write, Written};
use crate::store::counters::{SHARD_SLOTS, capacity};

const SHARD_PREFIX: &str = "shard#";
pub(super) const WINDOW: &str = "window";

/// The fleet's permits and window, as read.
#[derive(Clone, Debug, Default)]
pub struct Fleet {
    shards: BTreeMap<u32, Vec<Ticket>>,
    pub window: StoredWindow,
}

/// Where one run's leave is held.
#[derive(Clone, Debug)]
pub struct Permit {
    pub run: Ticket,
    pub shard: Option<u32>,
    /// Only a tenant that is under a limit of its own holds its runs too.
    pub tenant: Option<Tenant>,
}

impl Fleet {
    /// How many each tenant has running.
    pub fn running(&self, now: Timestamp) -> BTreeMap<Tag, u32> {
        self.count(|run| !has_lapsed(run, now))
    }

    /// The same, of the runs whose leases end after this one's.
    pub fn started_after(&self, run: Ticket) -> BTreeMap<Tag, u32> {
        self.count(|other| other.deadline() > run.deadline())
    }

    fn count(&self, counts: impl Fn(Ticket) -> bool) -> BTreeMap<Tag, u32> {
        let mut by_tenant = BTreeMap::new();
        for run in self.shards.values().flatten().filter(|run| counts(**run)) {
            *by_tenant.entry(Tag::of_run(*run)).or_default() += 1;
        }
        by_tenant
    }

    pub fn shard_of(&self, run: Ticket) -> Option<u32> {
        self.shards.iter().find(|(_, holders)| holders.contains(&run)).map(|(shard, _)| *shard)
    }
}

impl Schedule<'_> {
    pub async fn fleet(&self) -> Result<Fleet, CallError> {
        let mut fleet = Fleet::default();
        for item in self.query_all(&self.permits_key()).await? {
            if item.sort_key() == WINDOW {
                fleet.window = StoredWindow::read(&item, self.backend.now());
            } else if let Some(Ok(shard)) =
                item.sort_key().strip_prefix(SHARD_PREFIX).map(str::parse)
            {
                fleet.shards.insert(shard, item.tickets("runs"));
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
        let mut shards = Vec::from_iter(0..limit.div_ceil(SHARD_SLOTS));
        self.backend.random.generator().shuffle(&mut shards);
        for shard in shards {
            let holders = fleet.shards.get(&shard).map_or(&[][..], Vec::as_slice);
            let (key, sort, most) = (self.permits_key(), shard_key(shard), capacity(limit, shard));
            if self.live_among(&key, &sort, holders).await? < most {
                permit.shard = Some(shard);
                if self.take(&key, &sort, permit.run, most).await? {
                    return Ok(true);
                }
                permit.shard = None;
            }
        }
        Ok(false)
    }

    pub async fn give_back_to_fleet(&self, shard: u32, run: Ticket) -> Result<(), CallError> {
        self.give_back(&self.permits_key(), &shard_key(shard), &[run]).await
    }

    /// Removes the permits that crashed runs have left.
    pub async fn sweep_fleet(&self, fleet: &Fleet) -> Result<(), CallError> {
        for (shard, holders) in &fleet.shards {
            self.live_among(&self.permits_key(), &shard_key(*shard), holders).await?;
        }
        Ok(())
    }

    pub(super) async fn take(
        &self,
        key: &str,
        sort: &str,
        run: Ticket,
        most: u32,
    ) -> Result<bool, CallError> {
        let take = Write::update(key, "SET v = :v ADD runs :runs")
            .at(sort)
            .only_if("attribute_not_exists(runs) OR size(runs) < :most OR contains(runs, :run)")
            .value(":v", FORMAT_VERSION)
            .value(":runs", [run])
            .value(":run", run)
            .value(":most", most)
            .without_new_item();
        Ok(matches!(self.write(take).await?, Written::Applied(_)))
    }

    pub(super) async fn give_back(
        &self,
        key: &str,
        sort: &str,
        runs: &[Ticket],
    ) -> Result<(), CallError> {
        let give_back = Write::update(key, "DELETE runs :runs").only_if("attribute_exists(runs)");
        self.write(give_back.at(sort).value(":runs", runs)).await.map(drop)
    }

    /// Removes those of an item's `holders` that have lapsed, and counts the rest.
    pub(super) async fn live_among(
        &self,
        key: &str,
        sort: &str,
        holders: &[Ticket],
    ) -> Result<u32, CallError> {
        let now = self.backend.now();
        let lapsed = Vec::from_iter(holders.iter().copied().filter(|run| has_lapsed(*run, now)));
        if !lapsed.is_empty() {
            self.give_back(key, sort, &lapsed).await?;
        }
        Ok((holders.len() - lapsed.len()) as u32)
    }

    pub(super) fn permits_key(&self) -> String {
        format!("permits#{}", self.queue)
    }
}

pub(super) fn has_lapsed(run: Ticket, now: Timestamp) -> bool {
    now > run.deadline() + CLOCK_SKEW
}

fn shard_key(shard: u32) -> String {
    format!("{SHARD_PREFIX}{shard}")
}
