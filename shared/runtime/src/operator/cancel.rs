//! A cancel is a mark beside each event's state, and then a step to look at it. So it goes by no
//! clock, and holds for an event that no worker has taken in yet.

use std::collections::BTreeSet;
use std::time::Duration;

use futures::future::try_join_all;
use futures::{StreamExt, TryStreamExt, stream};
use serde::Serialize;

use super::CALLS_AT_ONCE;
use crate::admission::{can_be_cancelled, must_be_heard};
use crate::model::{EventId, Outcome, Summary, Tenant, Ticket};
use crate::ports::CallError;
use crate::stepper::Stepper;
use crate::store::{Entry, Scope, Shelf, Step, StoredEvent};

/// Intake takes under a second.
const TIME_TO_BE_TAKEN_IN: Duration = Duration::from_secs(2);
const TIME_TO_SCAN: Duration = Duration::from_secs(30);
const ENTRIES_IN_A_PAGE: usize = 100;

/// What a cancel found.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Cancelled {
    /// These end at once.
    pub waiting: BTreeSet<Ticket>,
    /// These end once the app has heard of it.
    pub running: BTreeSet<Ticket>,
    pub parked: usize,
}

impl Cancelled {
    /// Adds what a later cancel found.
    pub fn add(&mut self, later: Self) {
        self.running.extend(later.running);
        self.waiting = &(&self.waiting | &later.waiting) - &self.running;
        self.parked += later.parked;
    }
}

/// Its stops, and word of its uninstall, still reach the app. So do its notices, unless `with_notices`.
pub async fn cancel_tenant(
    stepper: Stepper<'_>,
    tenant: &Tenant,
    with_notices: bool,
) -> Result<Cancelled, CallError> {
    // Those in flight go first, since they may be about to start. They go again after the parked, which
    // the sweeper may have admitted meanwhile.
    let in_flight =
        async || cancel_all(stepper, tickets_of(stepper, tenant, with_notices).await?).await;
    let mut cancelled = in_flight().await?;
    cancelled.parked = cancel_parked(stepper, tenant, None).await?;
    if cancelled.parked > 0 {
        cancelled.add(in_flight().await?);
    }
    Ok(cancelled)
}

/// All of a tenant's parked events, or one of them. Gives how many there were.
pub async fn cancel_parked(
    stepper: Stepper<'_>,
    tenant: &Tenant,
    only: Option<&EventId>,
) -> Result<usize, CallError> {
    let shelf = || Shelf::Parked.open(stepper.backend(), stepper.call_deadline());
    let is_theirs = |entry: &&Entry| entry.start() == Some(Shelf::start_of(tenant));
    let cancel = async |entry: &Entry| {
        let is_meant = |it: &Summary| !must_be_heard(it) && only.is_none_or(|id| *id == it.id);
        let Some(parked) = entry.envelope().filter(|it| is_meant(&it.event)) else { return Ok(0) };
        let (ledger, deadline) = (&stepper.gate.ledger, stepper.call_deadline());
        ledger.end_parked(&parked.event, parked.ticket, Outcome::Cancelled, deadline).await?;
        shelf().remove(entry).await.map(|_| 1)
    };
    let (mut after, mut count) = (Some(Shelf::start_of(tenant)), 0);
    while let Some(start) = after {
        let page = shelf().page(Some(&start), ENTRIES_IN_A_PAGE).await?;
        let theirs = page.entries.iter().filter(is_theirs);
        count += try_join_all(Vec::from_iter(theirs.map(cancel))).await?.iter().sum::<usize>();
        after = page.next.filter(|next| next.starts_with(&Shelf::start_of(tenant)));
    }
    Ok(count)
}

/// The tickets of a tenant's that hold slots.
pub async fn tickets_of(
    stepper: Stepper<'_>,
    tenant: &Tenant,
    with_notices: bool,
) -> Result<BTreeSet<Ticket>, CallError> {
    let (mut own, mut others, mut fleets) =
        <(BTreeSet<Ticket>, BTreeSet<Ticket>, BTreeSet<Ticket>)>::default();
    let is_it = |other: &Tenant| other.lowercased() == tenant.lowercased();
    for shard in
        stepper.gate.counters.all(stepper.deadline.min(stepper.now() + TIME_TO_SCAN)).await?
    {
        let tickets = match &shard.scope {
            Scope::Tenant(it) | Scope::Excess(it) | Scope::TenantStops(it) if is_it(it) => &mut own,
            Scope::TenantNotices(it) if is_it(it) && with_notices => &mut own,
            Scope::Global => &mut fleets,
            _ => &mut others,
        };
        tickets.extend(shard.holders);
    }
    // With no shares, a tenant may have no counter, and only a ticket's state says whose it is.
    let whose = async |ticket: Ticket| {
        let mut event = stepper.load(ticket).await?;
        let is_new = ticket.age(stepper.now(), Duration::MAX) < TIME_TO_BE_TAKEN_IN * 5;
        if event.is_none() && is_new {
            stepper.backend().clock.sleep(TIME_TO_BE_TAKEN_IN).await;
            event = stepper.load(ticket).await?;
        }
        Ok::<_, CallError>(event.filter(|it| is_it(&it.envelope.event.tenant)).map(|_| ticket))
    };
    let unnamed = Vec::from_iter((&(&fleets - &own) - &others).into_iter().map(whose));
    let found: Vec<_> = stream::iter(unnamed).buffer_unordered(CALLS_AT_ONCE).try_collect().await?;
    own.extend(found.into_iter().flatten());
    Ok(own)
}

/// Every mark comes before any step, or an end would pass its turn to one that was not yet marked.
pub async fn cancel_all(
    stepper: Stepper<'_>,
    tickets: BTreeSet<Ticket>,
) -> Result<Cancelled, CallError> {
    let mark = async |ticket| Ok::<_, CallError>((ticket, stepper.events().cancel(ticket).await?));
    let marks = stream::iter(Vec::from_iter(tickets.into_iter().map(mark)));
    let marked: Vec<_> = marks.buffer_unordered(CALLS_AT_ONCE).try_collect().await?;
    let mut cancelled = Cancelled::default();
    for (ticket, event) in marked {
        match event {
            Some(StoredEvent { envelope, life, .. })
                if life.is_over() || !can_be_cancelled(&envelope.event) => {}
            Some(event) if event.life.run().is_some() => _ = cancelled.running.insert(ticket),
            _ => _ = cancelled.waiting.insert(ticket),
        }
    }
    let looks = Vec::from_iter(cancelled.waiting.iter().map(|it| stepper.send(Step::Look(*it))));
    stream::iter(looks).buffer_unordered(CALLS_AT_ONCE).try_collect::<()>().await?;
    Ok(cancelled)
}
