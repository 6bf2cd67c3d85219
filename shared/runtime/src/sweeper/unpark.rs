//! Admits parked events as room comes for them, in turn between tenants.

use std::sync::Arc;
use std::time::Duration;

use futures::future::{BoxFuture, FutureExt};
use futures::stream::{self, FuturesUnordered, StreamExt};

use super::lines::{Fate, Parked, ParkedLines};
use super::overdue::give_up;
use crate::admission::{Gate, Timetable};
use crate::config::Settings;
use crate::model::{Applicant, Refusal, Tenant, Timestamp};
use crate::ports::{Backend, CallError};
use crate::store::{Entries, Entry, Shelf};
use crate::telemetry;

/// What one admission may take, and so what must be left of a sweep to begin another.
const STEP: Duration = Duration::from_secs(3);

/// How long a table that does not answer is asked again.
const READ_TIMEOUT: Duration = Duration::from_secs(8);
const PAGE: usize = 100;
/// Of each tenant's events, only so many are held until those have found room. A sweep's memory then
/// grows with the tenants, and not with what they have parked.
const FIRST_IN_HAND: usize = 4;

/// No turn begins until every tenant has been found, or for this long. Otherwise the tenants that
/// were read first would take the room.
const LONGEST_GATHERING: Duration = Duration::from_secs(3);

pub struct Unparker {
    backend: Backend,
    settings: Arc<Settings>,
    pub gate: Gate,
}

#[derive(Default)]
pub struct Unparked {
    pub admitted: u64,
    /// The longest that any of the events that were seen had been parked. None if none was.
    pub oldest: Option<Duration>,
    /// The last call that could not be made.
    pub failure: Option<CallError>,
}

/// One sweep's pass over the shelf.
#[derive(Default)]
struct Pass {
    lines: ParkedLines,
    reads_due: Vec<Read>,
    has_found_every_tenant: bool,
    result: Unparked,
}

enum Read {
    /// The oldest of each tenant's, from this place on.
    Survey(Option<String>),
    MoreOf(Tenant),
}

enum Progress {
    Read(Read, Result<Entries, CallError>),
    Visited(Box<Parked>, Visit),
}

struct Visit {
    is_admitted: bool,
    fate: Result<Fate, CallError>,
}

impl Unparker {
    pub fn new(backend: Backend, settings: Arc<Settings>) -> Self {
        Self { gate: Gate::new(backend.clone(), settings.clone()), backend, settings }
    }

    /// Admits what there is room for, and dead-letters what is too old. While events wait for
    /// room, it goes on until `deadline` is near.
    pub async fn unpark(&self, deadline: Timestamp) -> Unparked {
        let mut pass = Pass { reads_due: vec![Read::Survey(None)], ..Pass::default() };
        let mut calls = FuturesUnordered::<BoxFuture<'_, Progress>>::new();
        let (gather_until, last_start) = (self.backend.now() + LONGEST_GATHERING, deadline - STEP);
        loop {
            let now = self.backend.now();
            let has_gathered = pass.has_found_every_tenant || now >= gather_until;
            if now < last_start {
                calls.extend(pass.reads_due.drain(..).map(|it| self.read(it, deadline).boxed()));
                while has_gathered
                    && let Some(parked) = pass.lines.begin_turn(self.settings.park_timeout, now)
                {
                    calls.push(self.take(parked, deadline).boxed());
                }
            }
            let wake_at = if has_gathered { pass.lines.wake_at(now) } else { Some(gather_until) };
            let progress = match wake_at.filter(|time| now < *time && *time < last_start) {
                Some(time) => {
                    let mut calls = (&mut calls).chain(stream::pending());
                    self.backend.clock.until(time, calls.next()).await.flatten()
                }
                None if calls.is_empty() => return pass.result,
                None => calls.next().await,
            };
            progress.into_iter().for_each(|it| pass.note(it, &self.backend));
        }
    }

    async fn read(&self, read: Read, deadline: Timestamp) -> Progress {
        let after = match &read {
            Read::Survey(after) => after.clone(),
            Read::MoreOf(tenant) => Some(Shelf::start_of(tenant)),
        };
        let shelf =
            Shelf::Parked.open(&self.backend, deadline.min(self.backend.now() + READ_TIMEOUT));
        Progress::Read(read, shelf.page(after.as_deref(), PAGE).await)
    }

    async fn take(&self, parked: Parked, deadline: Timestamp) -> Progress {
        let shelf = || Shelf::Parked.open(&self.backend, deadline.min(self.backend.now() + STEP));
        let mut visit = match shelf().body(&parked.entry).await {
            Ok(Some(body)) => self.visit(&parked, &body, deadline).await,
            read => Visit { is_admitted: false, fate: read.map(|_| Fate::Gone) },
        };
        if let Ok(Fate::Gone) = visit.fate {
            visit.fate = shelf().remove(&parked.entry).await.map(|()| Fate::Gone);
        }
        Progress::Visited(parked.into(), visit)
    }

    /// `Gone` means that the event has reached an end, or an intake queue.
    async fn visit(&self, parked: &Parked, body: &[u8], deadline: Timestamp) -> Visit {
        let (envelope, now) = (&parked.envelope, self.backend.now());
        if now + STEP > deadline {
            return Visit { is_admitted: false, fate: Ok(Fate::Stuck) };
        } else if parked.is_overdue(self.settings.park_timeout, now) {
            let fate = give_up(&self.gate, envelope, body, now + STEP).await.map(|()| Fate::Gone);
            return Visit { is_admitted: false, fate };
        }
        let applicant = Applicant::returning(envelope.event.clone(), body, Vec::new());
        let admitted = self.gate.admit(applicant, Timetable::between(now, now + STEP)).await;
        let fate = match admitted {
            Ok(ticket) => {
                telemetry::unparked(envelope, ticket, now);
                Fate::Gone
            }
            Err(Refusal::Blocked) => {
                telemetry::parked_and_blocked(envelope);
                Fate::Gone
            }
            Err(Refusal::GlobalLimit) => Fate::FleetIsFull,
            Err(
                Refusal::TenantLimit
                | Refusal::FairShare
                | Refusal::PersonShare
                | Refusal::StopLimit
                | Refusal::NoticeLimit,
            ) => Fate::TenantIsFull,
            Err(_) => Fate::Stuck,
        };
        Visit { is_admitted: admitted.is_ok(), fate: Ok(fate) }
    }
}

impl Pass {
    fn note(&mut self, progress: Progress, backend: &Backend) {
        match progress {
            Progress::Read(read, page) => match self.unless_failed(page) {
                Some(page) => self.take_in_hand(&read, page, backend),
                None => self.has_found_every_tenant |= matches!(read, Read::Survey(_)),
            },
            Progress::Visited(parked, Visit { is_admitted, fate }) => {
                self.result.admitted += u64::from(is_admitted);
                // One tenant's event must not keep the others' parked.
                let fate = self.unless_failed(fate).unwrap_or(Fate::Stuck);
                let tenant = parked.envelope.event.tenant.lowercased();
                if self.lines.end_turn(*parked, fate, backend.now()) {
                    self.reads_due.push(Read::MoreOf(tenant));
                }
            }
        }
    }

    fn take_in_hand(&mut self, read: &Read, Entries { entries, next }: Entries, backend: &Backend) {
        let tenant_of = |entry: &Entry| Some(entry.envelope()?.event.tenant.lowercased());
        let last_tenant = entries.last().and_then(tenant_of);
        for theirs in entries.chunk_by(|one, other| tenant_of(one) == tenant_of(other)) {
            let Some(oldest) = theirs[0].envelope() else { continue };
            let tenant = oldest.event.tenant.lowercased();
            let in_hand = match read {
                Read::Survey(_) => theirs.len().min(FIRST_IN_HAND),
                Read::MoreOf(wanted) if *wanted == tenant => theirs.len(),
                Read::MoreOf(_) => continue,
            };
            let is_cut_short = next.is_some() && last_tenant.as_ref() == Some(&tenant);
            self.result.oldest =
                self.result.oldest.max(Some(backend.now().since(oldest.admitted_at)));
            let has_more = is_cut_short || in_hand < theirs.len();
            self.lines.add(tenant, &theirs[..in_hand], has_more, backend.random.bits() as u32);
        }
        match (read, next) {
            (Read::Survey(_), None) => self.has_found_every_tenant = true,
            (Read::Survey(_), next) => {
                self.reads_due.push(Read::Survey(last_tenant.as_ref().map(Shelf::end_of).or(next)));
            }
            (Read::MoreOf(_), _) => {}
        }
    }

    fn unless_failed<T>(&mut self, result: Result<T, CallError>) -> Option<T> {
        result.map_err(|cause| self.result.failure = Some(cause)).ok()
    }
}
