//! A pool's permits, its targets' brakes and its timer, which one query reads together.
//!
//! Each permit is an attribute of a shard, beside a count of them. So one write can put a permit in
//! another's place, which a set would not allow. Every write is safe to repeat. A permit has no
//! expiry: its event's state says whether it is in use.

use std::collections::BTreeMap;
use std::time::Duration;

use tidegate_core::Permit;

use super::{FORMAT_VERSION, Schedule, Standing, StoredBrake};
use crate::model::{Adapter, PersonTag, Tag, Tenant, Timestamp};
use crate::ports::{CallError, Item, Write, Written};
use crate::store::inherited;

const TIMER: &str = "timer";

/// As read.
#[derive(Clone, Debug)]
pub struct PoolState {
    pub permits: Vec<Permit>,
    pub inherited: inherited::Permits,
    /// By each target's number.
    pub brakes: Vec<StoredBrake>,
    /// When the last timer that was set for the pool is due.
    pub timer: Option<Timestamp>,
}

impl PoolState {
    /// The permits that one of a pool's items holds, oldest ticket first.
    pub fn permits_in(item: &Item) -> Vec<Permit> {
        let permit = |name: &String| Permit::from_bytes(item.bytes(name)?);
        let mut permits = Vec::from_iter(item.0.keys().filter_map(permit));
        permits.sort_by_key(|it| (it.ticket, it.nonce));
        permits
    }

    pub fn running(&self) -> u32 {
        self.runners().count() as u32
    }

    pub fn running_for(&self, tenant: Tag) -> u32 {
        self.runners().filter(|whose| *whose == tenant).count() as u32
    }

    /// How long each run has lasted, for those of a tenant's people who have any.
    pub fn running_by_person(
        &self,
        tenant: Tag,
        now: Timestamp,
    ) -> BTreeMap<PersonTag, Vec<Duration>> {
        let mut running = BTreeMap::<_, Vec<_>>::new();
        for permit in self.permits.iter().filter(|it| it.tenant == tenant) {
            running.entry(permit.ticket.person()).or_default().push(now.since(permit.granted_at()));
        }
        running
    }

    pub fn running_at(&self, target: u8) -> u32 {
        self.permits.iter().filter(|permit| permit.target == target).count() as u32
    }

    /// The tenant of each run.
    pub fn runners(&self) -> impl Iterator<Item = Tag> {
        self.permits.iter().map(|permit| permit.tenant).chain(self.inherited.runners())
    }

    pub fn brake_of(&self, tenant: &Tenant) -> &StoredBrake {
        &self.brakes[usize::from(tenant.adapter().number())]
    }

    /// For how long the target that has been held the longest has been.
    pub fn target_held_for(&self, now: Timestamp) -> Option<Duration> {
        Adapter::ALL.iter().filter_map(|target| self.held_for(*target, now)).max()
    }

    pub fn held_for(&self, target: Adapter, now: Timestamp) -> Option<Duration> {
        self.brakes[usize::from(target.number())].held_for(self.permits_at(target), now)
    }

    pub fn permits_at(&self, target: Adapter) -> impl Iterator<Item = Permit> {
        self.permits.iter().copied().filter(move |it| it.target == target.number())
    }

    pub fn tenant_held_for(&self, tenant: &Standing, now: Timestamp) -> Option<Duration> {
        let runs = self.permits.iter().copied().filter(|it| it.tenant == tenant.tag);
        tenant.brake.held_for(runs, now)
    }

    /// Those that have room under `limit`. Shards fill from the first, so that changing the limit
    /// moves no room between shards that still have holders.
    pub fn open_shards(&self, limit: u32) -> Vec<u8> {
        let mut held = vec![0; limit.div_ceil(Permit::IN_A_SHARD) as usize];
        for permit in &self.permits {
            held.get_mut(usize::from(permit.shard)).into_iter().for_each(|count| *count += 1);
        }
        let shards = (0..=u8::MAX).zip(held);
        shards
            .filter(|(shard, held)| *held < capacity(limit, *shard))
            .map(|(shard, _)| shard)
            .collect()
    }

    /// As when the headroom is in use, or the workers have been lowered.
    pub fn has_an_overfull_shard(&self, limit: u32) -> bool {
        // Permits are read a shard at a time.
        let mut shards = self.permits.chunk_by(|one, next| one.shard == next.shard);
        shards.any(|permits| permits.len() as u32 > capacity(limit, permits[0].shard))
    }
}

fn capacity(limit: u32, shard: u8) -> u32 {
    limit.saturating_sub(u32::from(shard) * Permit::IN_A_SHARD).min(Permit::IN_A_SHARD)
}

/// Two permits of one shard seldom get the same name. The second is then refused, as if it had lost a race.
fn name_of(permit: Permit) -> String {
    hex::encode(permit.nonce)
}

impl Schedule<'_> {
    pub async fn pool(&self) -> Result<PoolState, CallError> {
        let (key, asked_at) = (self.pool_key(), self.backend.now());
        let items = self.query_all(&key).await?;
        let item = |sort: &str| items.iter().find(|item| item.sort_key() == sort);
        let brake = |adapter: &Adapter| {
            let sort = format!("brake#{adapter}");
            StoredBrake::read(&key, &sort, item(&sort), asked_at)
        };
        Ok(PoolState {
            permits: items.iter().flat_map(PoolState::permits_in).collect(),
            inherited: inherited::Permits::read(&items, asked_at),
            brakes: Adapter::ALL.iter().map(brake).collect(),
            timer: item(TIMER).and_then(|item| item.time("due_at")),
        })
    }

    /// Takes one of `limit` permits. False if its shard is full.
    pub async fn take(&self, permit: Permit, limit: u32) -> Result<bool, CallError> {
        let take = self
            .shard_write(permit, "SET v = :v, #permit = :permit ADD held :one")
            .only_if(
                "attribute_not_exists(#permit) AND (attribute_not_exists(held) OR held < :most)",
            )
            .value(":v", FORMAT_VERSION)
            .value(":one", 1)
            .value(":most", capacity(limit, permit.shard));
        self.add(permit, take).await
    }

    /// Puts `permit` in the place of `old`, in the same shard. False if `old` has been given back.
    pub async fn exchange(&self, old: Permit, permit: Permit) -> Result<bool, CallError> {
        if name_of(old) == name_of(permit) {
            return Ok(false);
        }
        let exchange = self
            .shard_write(permit, "SET #permit = :permit REMOVE #old")
            .only_if("#old = :old AND attribute_not_exists(#permit)")
            .name("#old", &name_of(old))
            .value(":old", old.to_bytes());
        self.add(permit, exchange).await
    }

    /// True if it was still taken.
    pub async fn give_back(&self, permit: Permit) -> Result<bool, CallError> {
        let give_back = self
            .shard_write(permit, "REMOVE #permit ADD held :less_one")
            .only_if("#permit = :permit")
            .value(":less_one", -1);
        Ok(matches!(self.write(give_back).await?, Written::Applied(_)))
    }

    /// True if it falls to the caller to send the timer: none is due by then, that has yet to come.
    pub async fn claim_timer(&self, due: Timestamp, now: Timestamp) -> Result<bool, CallError> {
        let token = self.backend.random.bits() as u64;
        let claim = Write::update(&self.pool_key(), "SET v = :v, due_at = :due, set_by = :token")
            .at(TIMER)
            .only_if("attribute_not_exists(due_at) OR due_at <= :now OR due_at > :due")
            .value(":v", FORMAT_VERSION)
            .value(":due", due)
            .value(":token", token)
            .value(":now", now);
        Ok(self.write(claim).await?.into_item().number("set_by") == Some(token))
    }

    pub async fn clear_timer(&self, due: Timestamp) -> Result<(), CallError> {
        let clear =
            Write::update(&self.pool_key(), "REMOVE due_at").at(TIMER).only_if("due_at = :due");
        self.write(clear.value(":due", due).without_new_item()).await.map(drop)
    }

    /// A write that is sent again is refused by its own first copy, and the permit is then there.
    async fn add(&self, permit: Permit, write: Write) -> Result<bool, CallError> {
        Ok(match self.write(write).await? {
            Written::Applied(_) => true,
            Written::Refused(shard) => PoolState::permits_in(&shard).contains(&permit),
        })
    }

    fn shard_write(&self, permit: Permit, update: &str) -> Write {
        Write::update(&self.pool_key(), update)
            .at(&format!("permits#{}", permit.shard))
            .name("#permit", &name_of(permit))
            .value(":permit", permit.to_bytes())
            .without_new_item()
    }

    pub(in crate::store) fn pool_key(&self) -> String {
        format!("permits#{}", self.queue)
    }
}
