//! What each tenant has used of its rate, in the schedule table. A window opens with the first run
//! after the last one closed. Its length is the rate's as that is now, so a new rate holds at once.

use std::time::Duration;

use crate::model::{Rate, Summary, Tag, Tenant, Timestamp};
use crate::ports::{Backend, CallError, Consistency, Item, Write};

const KEY: &str = "rates";
const FORMAT_VERSION: u32 = 1;

/// The item names so many of the events that it counted last. One of those then counts once, though
/// its write is resent, or two workers set out to start it. An older one counts twice, and never not at all.
const PLACES: usize = 64;
/// One to find the window closed, one to lose the race to open the next, and one to be counted in it.
const TRIES: usize = 3;
const KEPT_AFTER_ITS_END: Duration = Duration::from_secs(3600);

#[derive(Clone, Copy, Debug)]
pub struct Usage {
    pub used: u32,
    pub since: Timestamp,
}

impl Usage {
    fn read(item: &Item) -> Option<Self> {
        Some(Self { used: item.number("used")? as u32, since: item.time("opened_at")? })
    }

    pub fn renews_at(self, rate: Rate) -> Timestamp {
        self.since + rate.window
    }
}

pub enum Spending {
    Counted,
    Over { renews_at: Timestamp },
}

pub struct Rates<'a> {
    backend: &'a Backend,
    deadline: Timestamp,
}

impl<'a> Rates<'a> {
    pub fn of(backend: &'a Backend, deadline: Timestamp) -> Self {
        Self { backend, deadline }
    }

    /// An event whose twin has been counted shares that count.
    pub async fn spend(&self, event: &Summary, rate: Rate) -> Result<Spending, CallError> {
        let (tenant, now) = (&event.tenant, self.backend.now());
        let Tags { own: tag, twin, both } = Tags::of(event);
        let (places, closed) = (places(), now - rate.window);
        let shift = |pair: &[String]| format!(", {} = if_not_exists({}, :one)", pair[1], pair[0]);
        let shifts: String = places.windows(2).map(shift).collect();
        let update = |rest: &str, condition: &str| {
            Write::update(
                KEY,
                format!("SET v = :v, expires_at = :expires, e0 = :tag{shifts} {rest}"),
            )
            .at(&tenant.to_string())
            .only_if(condition)
            .value(":v", FORMAT_VERSION)
            .value(":expires", (now + rate.window + KEPT_AFTER_ITS_END).seconds())
            .value(":tag", tag)
            .value(":closed", closed)
            .value(":one", 1)
        };
        let has_room = format!(
            "opened_at > :closed AND used < :runs AND NOT (:tag IN ({0})) \
             AND NOT (:twin IN ({0})) AND NOT (:both IN ({0}))",
            places.join(", ")
        );
        let count = update("ADD used :one, counts :one", &has_room)
            .value(":runs", rate.runs)
            .value(":twin", twin)
            .value(":both", both);
        let is_closed = "attribute_not_exists(opened_at) OR opened_at <= :closed";
        let open =
            update(", opened_at = :now, used = :one, counts = :one", is_closed).value(":now", now);

        let mut write = &count;
        for _ in 0..TRIES {
            let written =
                self.backend.retry_until(self.deadline, || self.backend.schedule.write(write));
            let item = self.rename(tenant, written.await?.into_item(), twin, both).await?;
            match Usage::read(&item).filter(|it| it.since > closed) {
                None => write = &open,
                Some(_) if [tag, both].iter().any(|it| place_of(*it, &item).is_some()) => {
                    return Ok(Spending::Counted);
                }
                Some(usage) if usage.used >= rate.runs => {
                    return Ok(Spending::Over { renews_at: usage.renews_at(rate) });
                }
                Some(_) => write = &count,
            }
        }
        Err(CallError::Failed("the rate's window kept changing".into()))
    }

    /// Undoes an event's count, if the item still names it and its window is the open one. A count
    /// that it shared is left to its twin. Each write takes its name away, so it is safe to repeat.
    pub async fn refund(&self, event: &Summary) -> Result<(), CallError> {
        let (Tags { own: tag, twin, both }, tenant) = (Tags::of(event), &event.tenant);
        let mut item = self.rename(tenant, self.read(tenant).await?, both, twin).await?;
        // `counts` is how many of the places were filled in this window.
        while let Some(at) = place_of(tag, &item).filter(|at| Some(*at) < item.number("counts")) {
            let refund = Write::update(KEY, format!("SET e{at} = :one ADD used :minus_one"))
                .at(&tenant.to_string())
                .only_if(format!("e{at} = :tag AND counts > :at"))
                .value(":tag", tag)
                .value(":at", at)
                .value(":one", 1)
                .value(":minus_one", -1);
            let write = || self.backend.schedule.write(&refund);
            let written = self.backend.retry_until(self.deadline, write).await?.into_item();
            // Its twin may just have come to share it.
            item = self.rename(tenant, written, both, twin).await?;
        }
        Ok(())
    }

    /// Gives the item once none of its places holds `old`. Other counts may be moving them along.
    async fn rename(
        &self,
        tenant: &Tenant,
        mut item: Item,
        old: u64,
        new: u64,
    ) -> Result<Item, CallError> {
        while let Some(at) = place_of(old, &item) {
            let rename = Write::update(KEY, format!("SET e{at} = :new"))
                .at(&tenant.to_string())
                .only_if(format!("e{at} = :old"))
                .value(":old", old)
                .value(":new", new);
            let write = || self.backend.schedule.write(&rename);
            item = self.backend.retry_until(self.deadline, write).await?.into_item();
        }
        Ok(item)
    }

    /// Its last window's, which may have closed.
    pub async fn usage(&self, tenant: &Tenant) -> Result<Option<Usage>, CallError> {
        Ok(Usage::read(&self.read(tenant).await?))
    }

    async fn read(&self, tenant: &Tenant) -> Result<Item, CallError> {
        let sort = tenant.to_string();
        let get = || self.backend.schedule.get(KEY, &sort, Consistency::Strong);
        self.backend.retry_until(self.deadline, get).await
    }

    pub async fn all(&self) -> Result<Vec<(Tenant, Usage)>, CallError> {
        let items = self.backend.query_all(&*self.backend.schedule, KEY, self.deadline).await?;
        let read = |item: &Item| item.sort_key().parse().ok().zip(Usage::read(item));
        Ok(items.iter().filter_map(read).collect())
    }
}

/// The attributes that name the events, the latest first. One that names none holds a 1.
fn places() -> Vec<String> {
    (0..PLACES).map(|at| format!("e{at}")).collect()
}

fn place_of(tag: u64, item: &Item) -> Option<u64> {
    places().iter().position(|place| item.number(place) == Some(tag)).map(|at| at as u64)
}

/// What a place holds for an event, for its twin, and for the two when they share a count.
struct Tags {
    own: u64,
    twin: u64,
    both: u64,
}

impl Tags {
    fn of(event: &Summary) -> Self {
        let tag = |suffix| Tag::of(&format!("{}{suffix}", event.message_id())).bits();
        let (own, twin) = if event.twin.is_some() { ("#twin", "") } else { ("", "#twin") };
        Self { own: tag(own), twin: tag(twin), both: tag("#both") }
    }
}
