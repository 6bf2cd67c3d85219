//! A handler that does what the scenario says. Like a remote target's, its work goes on when
//! the worker stops waiting, until the invocation's deadline at the latest.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Mutex;
use std::time::Duration;

use tidegate::internal::Settings;
use tidegate::{Answer, Bot, Event, Failure, Handler};

use super::platform::summary;
use crate::scenario::{Behaviour, Scenario, ms};
use crate::world::{Process, Shared};

struct Scripted {
    world: Shared,
    scripts: Mutex<BTreeMap<String, VecDeque<Behaviour>>>,
}

pub fn scripted(world: &Shared, scenario: &Scenario, settings: &Settings) -> Bot {
    let scripts = scenario
        .events
        .iter()
        .map(|event| (summary(event, settings).id, event.runs.clone().into()));
    Bot::new(Scripted { world: world.clone(), scripts: Mutex::new(scripts.collect()) })
}

impl Handler for Scripted {
    async fn handle(&self, event: Event) -> Result<Answer, Failure> {
        let next = self.scripts.lock().unwrap().get_mut(event.id()).unwrap().pop_front();
        let behaviour = next.unwrap_or(Behaviour::Succeed(ms(10)));
        let length = match behaviour {
            Behaviour::Succeed(length) | Behaviour::Fail(length) => length,
            Behaviour::FailForGood => ms(10),
            Behaviour::Hang => Duration::from_secs(3600),
        };
        {
            let mut world = self.world.lock();
            let id = world.current;
            let Process { ticket, started, deadline, .. } = world.processes[id];
            world.note(id, || {
                format!("RUNS {}, attempt {}: {behaviour:?}", event.id(), event.attempt())
            });
            world.hold(|promises, now| {
                promises.run_started(ticket.unwrap(), started, deadline.min(now + length), now)
            });
        }
        self.world.sleep(length).await;
        match behaviour {
            Behaviour::Succeed(_) => {
                self.world.lock().promises.run_succeeded(event.id());
                Ok(Answer::empty())
            }
            Behaviour::FailForGood => Err(Failure::permanent("as planned")),
            Behaviour::Fail(_) | Behaviour::Hang => Err(Failure::retry("as planned")),
        }
    }
}
