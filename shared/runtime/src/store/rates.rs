//! What each tenant has used of its rate, in the schedule table. A window opens with the first run
//! after the last one closed. Its length is the rate's as that is now, so a new rate holds at once.

use std::time::Duration;

use crate::model::{EventId, Rate, Tag, Tenant, Timestamp};
use crate::ports::{Backend, CallError, Consistency, Item, Write};

const KEY: &str = "rates";
const FORMAT_VERSION: u32 = 1;

/// The item names so many of the events that it counted last. One of those then counts once, though
/// its write is resent, or two workers set out to start it. An older one counts twice, and never not at all.
const PLACES: usize = 32;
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

    pub async fn spend(
        &self,
        tenant: &Tenant,
        event: &EventId,
        rate: Rate,
    ) -> Result<Spending, CallError> {
        let (tag, now) = (Tag::of(event.as_str()).bits(), self.backend.now());
        let (places, closed) =
            (Vec::from_iter((0..PLACES).map(|at| format!("e{at}"))), now - rate.window);
        let shift = |pair: &[String]| format!(", {} = if_not_exists({}, :tag)", pair[1], pair[0]);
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
            "opened_at > :closed AND used < :runs AND NOT (:tag IN ({}))",
            places.join(", ")
        );
        let count = update("ADD used :one", &has_room).value(":runs", rate.runs);
        let is_closed = "attribute_not_exists(opened_at) OR opened_at <= :closed";
        let open = update(", opened_at = :now, used = :one", is_closed).value(":now", now);

        let mut write = &count;
        for _ in 0..TRIES {
            let written =
                self.backend.retry_until(self.deadline, || self.backend.schedule.write(write));
            let item = written.await?.into_item();
            match Usage::read(&item).filter(|it| it.since > closed) {
                None => write = &open,
                Some(_) if places.iter().any(|it| item.number(it) == Some(tag)) => {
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

    /// Its last window's, which may have closed.
    pub async fn usage(&self, tenant: &Tenant) -> Result<Option<Usage>, CallError> {
        let sort = tenant.to_string();
        let get = || self.backend.schedule.get(KEY, &sort, Consistency::Strong);
        Ok(Usage::read(&self.backend.retry_until(self.deadline, get).await?))
    }

    pub async fn all(&self) -> Result<Vec<(Tenant, Usage)>, CallError> {
        let items = self.backend.query_all(&*self.backend.schedule, KEY, self.deadline).await?;
        let read = |item: &Item| item.sort_key().parse().ok().zip(Usage::read(item));
        Ok(items.iter().filter_map(read).collect())
    }
}
