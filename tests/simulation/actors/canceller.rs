//! The operator's `cancel --tenant` and `erase`, each repeated until it succeeds.

use std::time::Duration;

use tidegate::Tenant;
use tidegate_runtime::admission::Gate;
use tidegate_runtime::operator::{cancel_tenant, erase, tickets_of};
use tidegate_runtime::ports::CallError;
use tidegate_runtime::stepper::Stepper;
use tidegate_runtime::store::{Change, dead_letters};

use super::Stage;
use super::operator::COMMAND_TIMEOUT;
use crate::promises::Control;
use crate::world::Task;

/// By then, no instance is still admitting by the overrides from before a block.
const TIME_TO_BLOCK: Duration = Duration::from_secs(6);

impl Stage {
    pub(super) async fn cancel(&self) {
        let Some((at, tenant)) = &self.scenario.cancel else { return };
        self.world.sleep(*at).await;
        self.cancel_all_of(tenant, false).await;
    }

    pub(super) async fn erase(&self) {
        let Some((at, tenant)) = &self.scenario.erasure else { return };
        self.world.sleep(*at).await;
        self.set(Control::Blocked(tenant.clone()), 1, Change::Block(tenant.clone(), true)).await;
        self.world.sleep(TIME_TO_BLOCK).await;
        self.cancel_all_of(tenant, true).await;
        while !self
            .command(async |stepper| tickets_of(stepper, tenant, true).await)
            .await
            .is_empty()
        {
            self.world.sleep(Duration::from_secs(20)).await;
        }
        self.world.lock().hold(|promises, now| promises.erasure_began(tenant, now));
        let erase = async |stepper: Stepper<'_>| {
            dead_letters::collect(stepper.backend(), stepper.call_deadline()).await?;
            erase(stepper, tenant).await
        };
        let erased = self.command(erase).await;
        self.world.lock().count(if erased.letters > 0 { "erased letters" } else { "erased" });
        // For the worker that goes over it again.
        self.world.sleep(Duration::from_secs(7 * 60)).await;
    }

    async fn cancel_all_of(&self, tenant: &Tenant, with_notices: bool) {
        self.world.lock().hold(|promises, now| promises.cancel_began(tenant, now));
        let found =
            self.command(async |stepper| cancel_tenant(stepper, tenant, with_notices).await).await;
        let mut world = self.world.lock();
        world.hold(|promises, now| promises.cancel_was_made(now));
        for (what, count) in [
            ("waiting", found.waiting.len()),
            ("running", found.running.len()),
            ("parked", found.parked),
        ] {
            (0..count).for_each(|_| world.count(format!("cancelled {what}")));
        }
    }

    async fn command<T>(&self, command: impl AsyncFn(Stepper<'_>) -> Result<T, CallError>) -> T {
        loop {
            let gate = Gate::new(self.machine(), self.settings());
            let work = command(Stepper::new(&gate, gate.backend.now() + Duration::from_secs(600)));
            if let (_, Some(Ok(result))) =
                self.world.process(Task::new("command", COMMAND_TIMEOUT), work).await
            {
                return result;
            }
            self.world.sleep(Duration::from_secs(5)).await;
        }
    }
}
