//! An event whose target is `connect` gets its permit only as a connector asks for a run. So it keeps
//! its place in line, where a quieter person can still pass it, until there is room for it at the app.
//!
//! Workers still weigh such events, as far as connectors have said that they have room. They leave
//! those permits free and ring, or a flood at another target would take every permit that came back.

use std::collections::BTreeSet;

use futures::future::try_join_all;

use super::view::View;
use super::{ROUNDS, Scheduler};
use crate::model::Adapter;
use crate::ports::CallError;
use crate::store::{Bell, Connectors, Need, Step, StoredEvent};

#[derive(Clone, Copy)]
pub(super) struct Asker<'a> {
    platforms: &'a [Adapter],
    /// It is given any of the next so many runs. That is the very next, until it has lost a race for
    /// one: its rivals will then take those that it passes over.
    pub choice: u32,
}

impl<'a> Scheduler<'a> {
    /// Gives the permit to whoever is next on these platforms, and leaves its run to the caller.
    pub async fn grant_to_a_connector(
        self,
        platforms: &'a [Adapter],
    ) -> Result<Option<StoredEvent>, CallError> {
        let mut choice = 1;
        for _ in 0..ROUNDS {
            let scheduler = Self { asker: Some(Asker { platforms, choice }), ..self };
            let Some(pick) = View::read(scheduler, None).await?.picks(1).await?.pop() else {
                break;
            };
            let Some(mut event) = scheduler.event_of(&pick).await? else { continue };
            match scheduler.grant_to(&mut event, &pick).await {
                Ok(true) => return Ok(Some(event)),
                Ok(false) => self.pause_after_a_race().await,
                // It may have its permit, and no message is on its way for it.
                Err(cause) => {
                    return self.stepper.send(Step::Look(event.ticket())).await.and(Err(cause));
                }
            }
            choice *= 2;
        }
        Ok(None)
    }

    /// By each target's number, the most that may start there now, for all that connectors have said.
    pub(super) async fn room_at_connectors(self) -> Result<Vec<u32>, CallError> {
        let (stepper, all) = (self.stepper, Adapter::ALL.iter());
        if let Some(Asker { platforms, choice }) = self.asker {
            return Ok(all.map(|it| if platforms.contains(it) { choice } else { 0 }).collect());
        }
        let connectors = match stepper.gate.settings.has_connectors() {
            true => Connectors::of(stepper.backend(), stepper.call_deadline()).all().await?,
            false => Vec::new(),
        };
        let room = |target: &Adapter| {
            let rooms = connectors.iter().map(|it| it.room_for(*target, self.pool, stepper.now()));
            if self.leaves(*target) { rooms.fold(0, u32::saturating_add) } else { u32::MAX }
        };
        Ok(all.map(room).collect())
    }

    /// Whether the target's permits are for others to hand out.
    pub(super) fn leaves(self, target: Adapter) -> bool {
        self.asker.is_none() && self.stepper.gate.settings.platform(target).targets_connectors()
    }

    /// One bell is enough for any number of runs, since a connector that has had its fill rings again.
    pub(super) async fn ring_for(self, targets: &BTreeSet<Adapter>) -> Result<(), CallError> {
        let (backend, deadline) = (self.stepper.backend(), self.stepper.call_deadline());
        let bell = |it: &Adapter| Bell::new(*it, Need::RoomFor(self.pool), backend.now());
        let bells = Vec::from_iter(targets.iter().map(bell));
        try_join_all(Vec::from_iter(bells.iter().map(|it| it.ring(backend, deadline))))
            .await
            .map(drop)
    }
}
