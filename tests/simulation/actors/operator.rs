//! Whoever is on call, who changes limits and replays dead letters.

use std::time::Duration;

use tidegate::internal::{Change, DeadLetters};

use super::{Stage, parse};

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
            let backend = self.machine();
            let command = async {
                for change in
                    [Change::Global(Some(change.limit)), Change::PerTenant(Some(change.ceiling))]
                {
                    _ = change.apply(&backend, backend.now() + Duration::from_secs(15)).await;
                }
            };
            self.world.process("limit", COMMAND_TIMEOUT, command).await;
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

    pub(super) async fn replay_after(&self, delay: Duration) {
        self.world.sleep(delay).await;
        let dead_letters = DeadLetters::new(self.machine(), self.settings());
        let command = async {
            for letter in dead_letters.receive(Duration::from_secs(30)).await.unwrap_or_default() {
                match dead_letters.replay(&letter).await {
                    Ok(_) => self.world.lock().count("replayed"),
                    Err(_) => {
                        _ = dead_letters.show_after(&letter.message.receipt, Duration::ZERO).await
                    }
                }
            }
        };
        self.world.process("replay", COMMAND_TIMEOUT, command).await;
    }
}
