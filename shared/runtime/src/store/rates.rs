//! What each customer and person has used of its rate, in the schedule table. A window opens with the first run
//! after the last one closed. Its length is the rate's as that is now, so a new rate holds at once.

use std::time::Duration;

use crate::model::{Customer, Rate, Summary, Tag, Tenant, Timestamp};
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
pub struct Window {
    pub used: u32,
    pub since: Timestamp,
}

impl Window {
    fn read(item: &Item) -> Option<Self> {
        Some(Self { used: item.number("used")? as u32, since: item.time("opened_at")? })
    }

    pub fn renews_at(self, rate: Rate) -> Timestamp {
        self.since + rate.window
    }
}

/// Whose rate it is.
pub struct RateOwner {
    key: String,
    sort: String,
}

impl RateOwner {
    pub fn customer(customer: Option<&Customer>, tenant: &Tenant) -> Self {
        Self { key: KEY.into(), sort: Customer::key(customer, tenant) }
    }

    pub fn person(id: &str, tenant: &Tenant) -> Self {
        Self { key: peoples_key(tenant), sort: id.into() }
    }
}

/// The partition of a tenant's people.
pub fn peoples_key(tenant: &Tenant) -> String {
    format!("{KEY}#{}", tenant.lowercased())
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
    pub async fn spend(
        &self,
        owner: &RateOwner,
        event: &Summary,
        rate: Rate,
    ) -> Result<Spending, CallError> {
        let (tenant, now) = (event.tenant.to_string(), self.backend.now());
        let Tags { own: tag, twin, both } = Tags::of(event);
        let (places, closed) = (places(), now - rate.window);
        let shift = |pair: &[String]| format!(", {} = if_not_exists({}, :one)", pair[1], pair[0]);
        let shifts: String = places.windows(2).map(shift).collect();
        let update = |rest: &str, condition: &str| {
            Write::update(
                &owner.key,
                format!(
                    "SET v = :v, expires_at = :expires, tenant = :tenant, e0 = :tag{shifts} {rest}"
                ),
            )
            .at(&owner.sort)
            .only_if(condition)
            .value(":v", FORMAT_VERSION)
            .value(":expires", (now + rate.window + KEPT_AFTER_ITS_END).seconds())
            .value(":tenant", tenant.as_str())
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
            let item = self.rename(owner, written.await?.into_item(), twin, both).await?;
            match Window::read(&item).filter(|it| it.since > closed) {
                None => write = &open,
                Some(_) if [tag, both].iter().any(|it| place_of(*it, &item).is_some()) => {
                    return Ok(Spending::Counted);
                }
                Some(window) if window.used >= rate.runs => {
                    return Ok(Spending::Over { renews_at: window.renews_at(rate) });
                }
                Some(_) => write = &count,
            }
        }
        Err(CallError::Failed("the rate's window kept changing".into()))
    }

    /// Undoes an event's count, if the item still names it and its window is the open one. A count
    /// that it shared is left to its twin. Each write takes its name away, so it is safe to repeat.
    pub async fn refund(&self, owner: &RateOwner, event: &Summary) -> Result<(), CallError> {
        let Tags { own: tag, twin, both } = Tags::of(event);
        let mut item = self.rename(owner, self.read(owner).await?, both, twin).await?;
        // `counts` is how many of the places were filled in this window.
        while let Some(at) = place_of(tag, &item).filter(|at| Some(*at) < item.number("counts")) {
            let refund = Write::update(&owner.key, format!("SET e{at} = :one ADD used :minus_one"))
                .at(&owner.sort)
                .only_if(format!("e{at} = :tag AND counts > :at"))
                .value(":tag", tag)
                .value(":at", at)
                .value(":one", 1)
                .value(":minus_one", -1);
            let write = || self.backend.schedule.write(&refund);
            let written = self.backend.retry_until(self.deadline, write).await?.into_item();
            // Its twin may just have come to share it.
            item = self.rename(owner, written, both, twin).await?;
        }
        Ok(())
    }

    /// Gives the item once none of its places holds `old`. Other counts may be moving them along.
    async fn rename(
        &self,
        owner: &RateOwner,
        mut item: Item,
        old: u64,
        new: u64,
    ) -> Result<Item, CallError> {
        while let Some(at) = place_of(old, &item) {
            let rename = Write::update(&owner.key, format!("SET e{at} = :new"))
                .at(&owner.sort)
                .only_if(format!("e{at} = :old"))
                .value(":old", old)
                .value(":new", new);
            let write = || self.backend.schedule.write(&rename);
            item = self.backend.retry_until(self.deadline, write).await?.into_item();
        }
        Ok(item)
    }

    /// Its last window's, which may have closed.
    pub async fn window(&self, owner: &RateOwner) -> Result<Option<Window>, CallError> {
        Ok(Window::read(&self.read(owner).await?))
    }

    async fn read(&self, owner: &RateOwner) -> Result<Item, CallError> {
        let get = || self.backend.schedule.get(&owner.key, &owner.sort, Consistency::Strong);
        self.backend.retry_until(self.deadline, get).await
    }

    /// Each customer's, with the tenant that was counted last.
    pub async fn all(&self) -> Result<Vec<(Tenant, Window)>, CallError> {
        let items = self.backend.query_all(&*self.backend.schedule, KEY, self.deadline).await?;
        let read = |item: &Item| {
            item.text("tenant").unwrap_or(item.sort_key()).parse().ok().zip(Window::read(item))
        };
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
