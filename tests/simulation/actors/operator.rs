//! Whoever is on call, who deploys, changes limits, shuts the gate, pauses and replays dead letters.

use std::ops::Range;
use std::time::Duration;

use futures::future::{join4, join5};
use tidegate::Tenant;
use tidegate_cli::ops::dead_letters::readmit;
use tidegate_runtime::admission::Gate;
use tidegate_runtime::model::{Admission, Plan, PlanName};
use tidegate_runtime::scheduler::announce;
use tidegate_runtime::store::{Change, Shelf, dead_letters, rules};

use super::briefing::limit;
use super::{Stage, parse};
use crate::promises::Control;
use crate::world::{START, Task};

pub(super) const COMMAND_TIMEOUT: Duration = Duration::from_secs(3600);
/// By then the last invocation of an old sweeper has ended too.
const DEPLOY_TAKES: Duration = Duration::from_secs(60);

impl Stage {
    pub(super) async fn operate(&self) {
        let shut =
            join4(self.shut_for_a_while(), self.observe_for_a_while(), self.cancel(), self.erase());
        join5(
            self.change_limits(),
            self.change_workers(),
            self.redeploy(),
            shut,
            self.pause_for_a_while(),
        )
        .await;
    }

    /// With no faults, so that the plans are known to hold.
    pub(super) async fn make_plans(&self) {
        let faults = self.world.lock().plan.take();
        for (number, (tenant, plan)) in self.scenario.plans.iter().enumerate() {
            let name: PlanName = format!("plan{number}").parse().unwrap();
            self.apply(&Change::Plan(name.clone(), Some(*plan))).await;
            self.set_rule(tenant, rules::Field::Plan(name)).await;
        }
        if self.scenario.default_plan != Plan::default() {
            self.apply(&Change::Plan(PlanName::default(), Some(self.scenario.default_plan))).await;
        }
        for tenant in &self.scenario.customers_tenants {
            self.set_rule(tenant, rules::Field::Customer("Acme".parse().ok())).await;
        }
        self.world.lock().plan = faults;
    }

    async fn set_rule(&self, tenant: &Tenant, field: rules::Field) {
        // Any rule tells the functions to look for rules.
        self.apply(&Change::Block(tenant.clone(), false)).await;
        let backend = self.machine();
        let set = rules::set(&backend, tenant, &field, backend.now() + COMMAND_TIMEOUT);
        self.world.process(Task::new("control", COMMAND_TIMEOUT), set).await.1.unwrap().unwrap();
    }

    /// A replay is not free of a budget, and an event's own never renews.
    pub(super) async fn lift_budgets(&self) {
        let plan = self.scenario.default_plan;
        let without = Plan { spend: None, event_spend: None, person_spend: None, ..plan };
        if without != plan {
            self.world.lock().promises.budgets_lifted();
            assert!(self.apply(&Change::WholePlan(PlanName::default(), without)).await);
        }
    }

    async fn change_workers(&self) {
        let Some((at, workers)) = self.scenario.workers_change else { return };
        self.world.sleep(at).await;
        self.set(Control::Workers, limit(workers), Change::Workers(Some(workers))).await;
    }

    async fn redeploy(&self) {
        for (after, name, value) in &self.scenario.deploys {
            self.world.sleep(*after).await;
            self.world.lock().count(format!("deployed {name}={value}"));
            self.deploy([(*name, value.to_string())]).await;
        }
    }

    /// Old and new instances both serve for a while.
    async fn deploy<const N: usize>(&self, changes: [(&'static str, String); N]) {
        self.world.lock().note(0, || format!("deploys {changes:?}"));
        self.deployed.borrow_mut().extend(changes);
        self.settings.replace(parse(&self.deployed.borrow()));

        let instances = self.scenario.ingress_instances;
        for instance in 0..instances {
            self.ingresses.borrow_mut()[instance] = self.new_ingress();
            self.world.sleep(DEPLOY_TAKES / instances as u32).await;
        }
    }

    async fn change_limits(&self) {
        let Some(change) = self.scenario.limit_change else { return };
        self.world.sleep(change.at).await;
        self.world.lock().count(if change.limit < self.settings().limits.global {
            "limit lowered"
        } else {
            "limit raised"
        });
        let controls = [
            (Control::Limit, limit(change.limit)),
            (Control::Ceiling(None), limit(change.ceiling)),
        ];
        if change.is_live {
            let changes =
                [Change::Global(Some(change.limit)), Change::PerTenant(Some(change.ceiling))];
            for ((control, value), change) in controls.into_iter().zip(changes) {
                self.set(control, value, change).await;
            }
            return;
        }
        for (control, value) in controls.clone() {
            self.world.lock().hold(|promises, now| promises.change_began(control, value, now));
        }
        let [limit, ceiling] = [change.limit, change.ceiling].map(|it| it.to_string());
        self.deploy([("MAX_DETACHED", limit), ("MAX_DETACHED_PER_TENANT", ceiling)]).await;
        for (control, _) in controls {
            self.world.lock().hold(|promises, now| promises.change_was_made(&control, now));
        }
    }

    async fn shut_for_a_while(&self) {
        match &self.scenario.shut {
            Some((Some(tenant), during)) => {
                let change = |is_blocked| Change::Block(tenant.clone(), is_blocked);
                self.for_a_while(Control::Blocked(tenant.clone()), during, change).await;
            }
            Some((None, during)) => {
                let change =
                    |is_closed: bool| Change::Admission(is_closed.then_some(Admission::Closed));
                self.for_a_while(Control::Closed, during, change).await;
            }
            None => {}
        }
    }

    async fn observe_for_a_while(&self) {
        let Some(during) = &self.scenario.trial else { return };
        let change = |is_on: bool| Change::Admission(is_on.then_some(Admission::Observe));
        self.for_a_while(Control::Trial, during, change).await;
    }

    async fn pause_for_a_while(&self) {
        let Some((tenant, during)) = &self.scenario.pause else { return };
        self.world.lock().count("paused");
        let change = |is_paused| Change::Pause(tenant.clone(), is_paused);
        self.for_a_while(Control::Paused(tenant.clone()), during, change).await;
    }

    async fn for_a_while(
        &self,
        control: Control,
        during: &Range<Duration>,
        change: impl Fn(bool) -> Change,
    ) {
        for (at, is_on) in [(during.start, true), (during.end, false)] {
            self.world.sleep((START + at).since(self.world.now())).await;
            self.set(control.clone(), is_on.into(), change(is_on)).await;
        }
    }

    /// The operator repeats the command until it has succeeded, and no late write can undo it.
    pub(super) async fn set(&self, control: Control, value: usize, change: Change) {
        self.world.lock().hold(|promises, now| promises.change_began(control.clone(), value, now));
        loop {
            let is_last_word = {
                let world = self.world.lock();
                world.processes.iter().all(|it| {
                    it.task.kind != "control"
                        || it.on_the_way == 0
                        || world.live.contains(&it.caller.invocation)
                })
            };
            if self.apply(&change).await && is_last_word {
                return self
                    .world
                    .lock()
                    .hold(|promises, now| promises.change_was_made(&control, now));
            }
            self.world.sleep(Duration::from_secs(10)).await;
        }
    }

    async fn apply(&self, change: &Change) -> bool {
        let backend = self.machine();
        let deadline = backend.now() + Duration::from_secs(15);
        let command = async {
            change.apply(&backend, deadline).await?;
            announce(change, &backend, deadline).await
        };
        matches!(
            self.world.process(Task::new("control", COMMAND_TIMEOUT), command).await,
            (_, Some(Ok(())))
        )
    }

    pub(super) async fn replay_after(&self, delay: Duration) {
        self.world.sleep(delay).await;
        let gate = Gate::new(self.machine(), self.settings());
        let on_admitted = |ticket| {
            let world = &mut *self.world.lock();
            let caller = world.caller();
            world.hold(|promises, now| promises.admitted(ticket, caller, now));
        };
        let command = async {
            let deadline = gate.backend.now() + Duration::from_secs(10);
            // A letter that SQS has just moved can be replayed before its ingress has given up.
            _ = dead_letters::collect(&gate.backend, deadline).await;
            let page =
                Shelf::DeadLetters.open(&gate.backend, deadline).page(None, usize::MAX).await;
            for letter in page.map(|it| it.entries).unwrap_or_default().iter().take(10) {
                {
                    let world = &mut *self.world.lock();
                    world.processes[world.current].task.event =
                        Some(letter.envelope().unwrap().event.id.clone());
                }
                if readmit(&gate, letter, on_admitted).await.is_ok() {
                    self.world.lock().count("replayed");
                }
            }
        };
        self.world.process(Task::new("replay", COMMAND_TIMEOUT), command).await;
    }
}
