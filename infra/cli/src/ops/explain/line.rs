//! Where an event stands in its tenant's line, in which people take turns.

use std::fmt;

use tidegate_core::Rank;
use tidegate_core::fairness::People;
use tidegate_runtime::model::{PersonTag, Tenant};
use tidegate_runtime::ports::{CallError, Start};
use tidegate_runtime::store::{Schedule, Waiter};

/// About 30 read units' worth.
const PAGE: usize = 500;
const MOST_PAGES: usize = 8;

/// How many would start before an event, if no run ended and nothing joined meanwhile.
#[derive(Clone, Copy)]
pub struct Ahead {
    count: usize,
    /// The line was too long to read, so there may be more.
    is_a_floor: bool,
}

impl fmt::Display for Ahead {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", self.count, if self.is_a_floor { " or more" } else { "" })
    }
}

pub async fn ahead_of(
    waiter: Waiter,
    schedule: Schedule<'_>,
    tenant: &Tenant,
    people: &People,
) -> Result<Ahead, CallError> {
    let (mut line, is_whole) = first_of_each_person(schedule, tenant).await?;
    // Others go past a person who is at their cap, and such a person waits only for their own.
    let is_capped = !people.may_start(waiter.person());
    line.retain(|it| match it.person() == waiter.person() {
        true => it.ticket != waiter.ticket,
        false => !is_capped && people.may_start(it.person()),
    });
    line.push(waiter);
    line.sort_by_key(|it| (it.place.rank, it.place.since, it.ticket));
    let turns = People { cap: None, ..people.clone() }.in_turn(line, Waiter::person);
    let count = turns.iter().take_while(|(_, it)| *it != waiter).count();
    Ok(Ahead { count: count.min(PAGE), is_a_floor: !is_whole || count >= PAGE })
}

/// Up to a page of each person's, stepping over the rest of a flood. False if it missed anyone.
async fn first_of_each_person(
    schedule: Schedule<'_>,
    tenant: &Tenant,
) -> Result<(Vec<Waiter>, bool), CallError> {
    let start_of = |person| Waiter::start_of(person, Rank::LastAttempt);
    let (mut line, mut after) = (Vec::new(), start_of(PersonTag::NOBODY));
    for _ in 0..MOST_PAGES {
        let mut page = schedule.line(tenant, Start::After(&after), PAGE).await?;
        let Some(last) = page.get(PAGE - 1).map(Waiter::person) else {
            return Ok(([line, page].concat(), true));
        };
        if page[0].person() == last {
            after = Waiter::end_of(last);
        } else {
            page.retain(|it| it.person() != last);
            after = start_of(last);
        }
        line.extend(page);
    }
    Ok((line, false))
}
