//! Tells the checker how a scenario's stack is set up.

use std::time::Duration;

use tidegate_runtime::config::Settings;
use tidegate_runtime::model::Admission;
use tidegate_runtime::ports::parse::parse_duration;

use crate::promises::{Configured, Control, Promises};
use crate::scenario::{Place, Scenario};

/// In the settings, a limit of 0 is none.
pub fn limit(setting: u32) -> usize {
    if setting == 0 { usize::MAX } else { setting as usize }
}

pub fn checker_for(settings: &Settings, scenario: &Scenario) -> Promises {
    let (limits, given) = (&settings.limits, |name| scenario.variables.get(name));
    let mut promises = Promises::new(Configured {
        detach_timeout: settings.detach_timeout,
        handler_timeout: settings.longest_run(),
        worker_timeout: settings.worker_timeout,
        lease: given("HEARTBEAT_TIMEOUT")
            .map_or(Duration::ZERO, |text| parse_duration(text).unwrap()),
        retry_backoff: settings.retry_backoff,
        asked_wait: scenario.asked_wait,
        park_timeout: settings.park_timeout,
        wait_notice_after: settings.wait_notice_after,
        max_attempts: settings.max_attempts as usize,
        strategy: settings.strategy,
        merges_twins: given("MERGE_TWINS").is_some_and(|text| text == "true"),
        plan: scenario.default_plan,
        customers_tenants: scenario.customers_tenants.clone(),
        rate: scenario
            .default_plan
            .person_rate
            .or(limits.rate.unless_none())
            .map(|rate| (rate.runs as usize, rate.window)),
        max_bot_turns: settings.max_bot_turns as usize,
        is_local: scenario.app == Place::Rust,
        connected: scenario.connectors.iter().flat_map(|it| it.platforms.clone()).collect(),
    });
    promises.preset(Control::Limit, limit(limits.global));
    promises.preset(Control::Workers, limit(limits.workers));
    promises.preset(Control::Ceiling(None), limit(limits.per_tenant));
    promises.preset(Control::RunningCap(None), limit(limits.running_per_tenant));
    promises.preset(Control::Trial, usize::from(limits.admission == Admission::Observe));
    for (tenant, plan) in &scenario.plans {
        let terms = [
            (Control::Ceiling(Some(tenant.clone())), plan.backlog),
            (Control::RunningCap(Some(tenant.clone())), plan.running),
        ];
        for (control, value) in terms {
            value.into_iter().for_each(|value| promises.preset(control.clone(), limit(value)));
        }
    }
    // These come last, since they beat a plan's backlog.
    for (tenant, ceiling) in limits.tenants.values() {
        promises.preset(Control::Ceiling(Some(tenant.clone())), limit(*ceiling));
    }
    promises
}
