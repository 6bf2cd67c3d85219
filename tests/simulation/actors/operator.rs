//! Whoever is on call, who changes limits, shuts the gate and replays dead letters.

use std::time::Duration;

use tidegate::internal::ops::{Admission, Change};
use tidegate::internal::ports::DeadLetters;

use super::{Stage, parse};
use crate::world::START;

const COMMAND_TIMEOUT: Duration = Duration::from_secs(3600);

impl Stage {
    pub(super) async fn change_limits(&self) {
        let Some(change) = self.scenario.limit_change else { return };
        self.world.sleep(change.at).await;
        {
            let mut world = self.world.lock();
            world.promises.limit = world.promises.limit.max(change.limit as usize);
            world.promises.ceiling = world.promises.ceiling.max(change.ceiling as usize);
            world.note(0, || format!("{change:?}"));
            world.count("limit changed");
        }
        if change.is_live {
            self.apply(Change::Global(Some(change.limit))).await;
            self.apply(Change::PerTenant(Some(change.ceiling))).await;
            return;
        }
        // A deploy, during which old and new instances both serve.
        let mut changed = self.scenario.clone();
        changed.set("MAX_DETACHED", change.limit);
        changed.set("MAX_DETACHED_PER_TENANT", change.ceiling);
        self.settings.replace(parse(&changed));
        for instance in 0..2 {
            self.ingresses.borrow_mut()[instance] = self.new_ingress();
            self.world.sleep(Duration::from_secs(20)).await;
        }
    }

    pub(super) async fn shut_for_a_while(&self) {
        let Some((tenant, during)) = &self.scenario.shut else { return };
        self.world.lock().promises.shut =
            Some((tenant.clone(), START + during.start..START + during.end));
        let change = |is_shut: bool| match tenant {
            Some(tenant) => Change::Block(tenant.clone(), is_shut),
            None => Change::Admission(is_shut.then_some(Admission::Closed)),
        };
        self.world.sleep(during.start).await;
        self.apply(change(true)).await;
        self.world.sleep((START + during.end).since(self.world.now())).await;
        // The operator sees to it that the gate is open, though a late write may shut it again.
        loop {
            let is_last_word = self.world.lock().on_the_way == 0;
            if self.apply(change(false)).await && is_last_word {
                return;
            }
            self.world.sleep(Duration::from_secs(60)).await;
        }
    }

    async fn apply(&self, change: Change) -> bool {
        let backend = self.machine();
        let command = change.apply(&backend, backend.now() + Duration::from_secs(15));
        matches!(self.world.process("control", COMMAND_TIMEOUT, command).await, (_, Some(Ok(()))))
    }

    pub(super) async fn replay_after(&self, delay: Duration) {
        self.world.sleep(delay).await;
        let dead_letters = DeadLetters::new(self.machine(), self.settings());
        let command = async {
            for letter in dead_letters.receive(Duration::from_secs(30)).await.unwrap_or_default() {
                match dead_letters.replay(&letter, drop).await {
                    Ok(()) => self.world.lock().count("replayed"),
                    Err(_) => {
                        _ = dead_letters
                            .set_visible_after(&letter.message.receipt, Duration::ZERO)
                            .await
                    }
                }
            }
        };
        self.world.process("replay", COMMAND_TIMEOUT, command).await;
    }
}
