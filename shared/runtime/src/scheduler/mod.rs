//! Hands out a pool's permits. No process is in charge: whoever joins a line or gives a permit back
//! writes that first, and then looks whether anyone can start. So of two who do so at once, at least
//! one sees the other.

mod application;
mod connectors;
mod line;
mod operator;
mod persons_line;
mod settling;
mod view;

use std::time::Duration;

use application::Application;
use connectors::Asker;
use futures::future::{join_all, try_join_all};
pub use operator::{announce, announce_new_terms};
pub use persons_line::TIME_TO_GRANT;
use tidegate_core::{Input, Permit, PlaceInLine};
use view::{Pick, View};

use crate::model::{Adapter, Ticket, Timestamp};
use crate::ports::{CallError, Queue};
use crate::stepper::Stepper;
use crate::store::{PoolState, Schedule, Step, StoredEvent, Waiter};
use crate::telemetry;

/// After so many, the rest is left to another invocation, so that this one can go on with its event.
const ROUNDS: usize = 6;
/// The permits that are handed out together double with each round, up to this.
const LARGEST_BATCH: usize = 32;
/// The most that a worker waits after it has lost a race, so that the rivals do not meet again.
const PAUSE_AFTER_A_RACE: Duration = Duration::from_millis(20);

/// One pool's scheduler, for one invocation.
#[derive(Clone, Copy)]
pub struct Scheduler<'a> {
    stepper: Stepper<'a>,
    pool: Queue,
    /// The connector whose next run it is choosing, if it is.
    asker: Option<Asker<'a>>,
    /// The platform of the event that it is working for, if it is.
    at_hand: Option<Adapter>,
}

impl<'a> Scheduler<'a> {
    pub fn of(stepper: Stepper<'a>, pool: Queue) -> Self {
        Self { stepper, pool, asker: None, at_hand: None }
    }

    pub fn for_event(self, event: &StoredEvent) -> Self {
        Self { at_hand: Some(event.envelope.event.tenant.adapter()), ..self }
    }

    /// Each costs a read. An event may have been admitted before its platform was turned off, so it
    /// counts its own, and the sweeper has it looked at when its turn has come.
    fn targets(self) -> Vec<Adapter> {
        let in_use = self.stepper.gate.settings.platforms_in_use();
        Adapter::ALL
            .iter()
            .copied()
            .filter(|it| in_use.contains(it) || self.at_hand == Some(*it))
            .collect()
    }

    pub fn schedule(self) -> Schedule<'a> {
        Schedule::of(self.stepper.backend(), self.pool, self.stepper.call_deadline())
    }

    /// A permit for an event that is not in line, if there is room and nobody there could start.
    pub async fn ask(
        self,
        event: &StoredEvent,
        place: PlaceInLine,
    ) -> Result<Option<Permit>, CallError> {
        if self.stepper.gate.settings.is_for_a_connector(&event.envelope.event) {
            return Ok(None);
        }
        let waiter = Waiter { ticket: event.ticket(), place };
        let mut view = View::read(self, None).await?;
        let Some(application) = view.for_newcomer(&event.envelope.event.tenant, waiter).await?
        else {
            return Ok(None);
        };
        Ok(self.take(&application).await?.then_some(application.permit))
    }

    pub async fn wait_in_line(
        self,
        event: &StoredEvent,
        place: PlaceInLine,
    ) -> Result<(), CallError> {
        let (tenant, waiter) =
            (&event.envelope.event.tenant, Waiter { ticket: event.ticket(), place });
        self.schedule().join_line(tenant, waiter).await?;
        self.hand_out().await
    }

    /// For a permit that no event's state names.
    pub async fn take_back(self, permit: Permit) -> Result<(), CallError> {
        self.schedule().give_back(permit).await?;
        self.hand_out().await
    }

    /// The events that would be given a permit now. It weighs every tenant and person, so that it finds the same
    /// ones until the pool changes, and it removes the entries that have outlived their events.
    pub async fn next_to_start(self) -> Result<Vec<Ticket>, CallError> {
        loop {
            let mut view = View::read(self, None).await?;
            view.weigh_everyone().await?;
            let picks = view.picks(LARGEST_BATCH).await?;
            let events = try_join_all(picks.iter().map(|pick| self.event_of(pick))).await?;
            if let Some(events) = events.into_iter().collect::<Option<Vec<_>>>() {
                return Ok(events.iter().map(StoredEvent::ticket).collect());
            }
        }
    }

    /// Gives each free permit to whoever is next.
    pub async fn hand_out(self) -> Result<(), CallError> {
        self.hand_out_from(None).await
    }

    /// For "look at this pool". A timer that has come is cleared before the look, or a worker with a
    /// slower clock could free a permit after it, and leave the next start to that same timer.
    pub async fn look(self) -> Result<(), CallError> {
        let state = self.schedule().pool().await?;
        match state.timer.filter(|due| *due <= self.stepper.now()) {
            Some(due) => self.schedule().clear_timer(due).await?,
            None => return self.hand_out_from(Some(state)).await,
        }
        self.hand_out().await
    }

    /// Leaves the handing out to another invocation.
    pub async fn look_later(self) -> Result<(), CallError> {
        self.stepper.send(Step::Pool(self.pool)).await
    }

    /// `state` is the pool's, if the caller has read it since its own write.
    async fn hand_out_from(self, mut state: Option<PoolState>) -> Result<(), CallError> {
        let mut batch = 1;
        for _ in 0..ROUNDS {
            let mut view = View::read(self, state.take()).await?;
            let picks = view.picks(batch).await?;
            if picks.is_empty() {
                self.ring_for(&view.left_to_connectors).await?;
                return self.set_timer(&view).await;
            }
            let grants = join_all(picks.iter().map(|pick| self.grant(pick))).await;
            if grants.into_iter().collect::<Result<Vec<_>, _>>()?.contains(&false) {
                self.pause_after_a_race().await;
                batch = 1;
            } else {
                batch = LARGEST_BATCH.min(batch * 2);
            }
        }
        self.look_later().await
    }

    async fn pause_after_a_race(self) {
        let backend = self.stepper.backend();
        backend.clock.sleep(PAUSE_AFTER_A_RACE.mul_f64(backend.random.generator().f64())).await;
    }

    /// False if it lost a race. The event is read before the permit is taken, and written only if it
    /// is still that version. So a change to the event makes sure that a stray permit is never used.
    async fn grant(self, pick: &Pick) -> Result<bool, CallError> {
        let Some(mut event) = self.event_of(pick).await? else { return Ok(true) };
        self.grant_to(&mut event, pick).await
    }

    async fn grant_to(self, event: &mut StoredEvent, pick: &Pick) -> Result<bool, CallError> {
        if !self.take(&pick.application).await? {
            return Ok(false);
        }
        if !self.start(event, pick).await? {
            return self.schedule().give_back(pick.application.permit).await.map(|_| false);
        }
        Ok(true)
    }

    /// Gives the event the permit that was taken for it. False if the event has changed, and the
    /// permit is then still the caller's. After an error it may be the event's.
    async fn start(self, event: &mut StoredEvent, pick: &Pick) -> Result<bool, CallError> {
        let Pick { standing, waiter, application, is_alone_in_line } = pick;
        let start = async {
            let permitted = self.stepper.try_apply(event, Input::Permitted(application.permit));
            if permitted.await?.is_none() && !event.life.holds(application.permit) {
                return Ok(false);
            }
            if self.asker.is_none() {
                self.stepper.send(Step::Start(waiter.ticket)).await?;
            }
            Ok(true)
        };
        match start.await {
            Ok(true) => {}
            Ok(false) => return Ok(false),
            // The message that comes back for this failure is another event's, and would not finish it.
            Err(cause) => {
                return self.stepper.send(Step::Look(waiter.ticket)).await.and(Err(cause));
            }
        }
        self.schedule().leave_line(&standing.tenant, *waiter).await?;
        if *is_alone_in_line {
            self.schedule().note_line_empty(standing).await?;
        } else {
            self.schedule().note_served(standing).await?;
        }
        Ok(true)
    }

    /// None if the event no longer waits there, and then its entry is removed.
    async fn event_of(
        self,
        Pick { standing, waiter, .. }: &Pick,
    ) -> Result<Option<StoredEvent>, CallError> {
        match self
            .stepper
            .load(waiter.ticket)
            .await?
            .filter(|it| it.life.place() == Some(waiter.place))
        {
            Some(event) => Ok(Some(event)),
            None => self.schedule().leave_line(&standing.tenant, *waiter).await.map(|()| None),
        }
    }

    /// The write itself keeps to its shard's part of the pool's limit.
    async fn take(self, application: &Application) -> Result<bool, CallError> {
        let permit = application.permit;
        let taken = match self.schedule().take(permit, application.pool_limit).await {
            Ok(false) => return Ok(false),
            Ok(true) => self.fits(application).await,
            failed => failed,
        };
        if taken != Ok(true) {
            self.schedule().give_back(permit).await?;
        }
        taken
    }

    /// A limit that the write cannot keep is checked by reading after the permit is taken, so of two
    /// that race for the last place, at least one gives way.
    async fn fits(self, application: &Application) -> Result<bool, CallError> {
        Ok(!application.needs_a_count() || application.fits(&self.schedule().pool().await?))
    }

    /// For a brake's next step, or the end of a hold, since no run's end need come before those.
    async fn set_timer(self, view: &View<'_>) -> Result<(), CallError> {
        let now = view.now;
        let is_set =
            |due: &Timestamp| view.state.timer.is_some_and(|timer| now < timer && timer <= *due);
        if let Some(due) = view.next_change().filter(|due| !is_set(due))
            && self.schedule().claim_timer(due, now).await?
        {
            self.stepper.send_for(due, Step::Pool(self.pool)).await?;
        }
        Ok(())
    }

    /// For a caller whose own message would not look at the pool if it came back.
    async fn or_leave_to_another(self, result: Result<(), CallError>) -> Result<(), CallError> {
        let Err(cause) = result else { return Ok(()) };
        telemetry::step_failed("hand out permits", &cause);
        self.look_later().await
    }
}
