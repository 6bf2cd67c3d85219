//! Draws any other scenario, with costs, budgets, people's caps, messages that are taken, typed stops,
//! and an operator who cancels or erases.

use fastrand::Rng;
use tidegate::Tenant;
use tidegate_runtime::model::{Budget, Money, Plan};
use tidegate_tests::samples::Sample;

use crate::random::{draw_any, pick, reporting_scenario, talkative_scenario, twin};
use crate::scenario::{Behaviour, Planned, Scenario, ms};

pub fn paying_scenario(seed: u64) -> Scenario {
    let random = &mut Rng::with_seed(seed ^ (1 << 43));
    let mut scenario =
        draw_any(seed, [reporting_scenario, talkative_scenario, talkative_scenario], random);
    if scenario.variables.contains_key("NOTICES") && random.bool() {
        scenario.report_back(
            &scenario.variables.get("HEARTBEAT_TIMEOUT").cloned().unwrap_or("6s".into()),
        );
    }
    scenario.cost_of_a_step = Money(pick(random, [0, 100_001, 100_001, 100_001]));
    scenario.default_plan = terms(random);
    if scenario.default_plan.person_rate.is_some() {
        scenario.set("TENANT_RATE", "");
    }
    if random.bool() {
        scenario.customers_tenants = ["slack:T1", "slack:T2", "linear:T1"].map(tenant).into();
    }
    if random.bool() {
        scenario.takes_messages = true;
        scenario.set("STRATEGY", pick(random, ["serial", "serial", "queue", "burst"]));
        scenario.events.iter_mut().for_each(|it| it.runs.push(Behaviour::Succeed(ms(8000))));
        scenario.events.extend(a_turn_that_is_steered(random));
    }
    scenario.set("STOP_WORDS", "stop");
    let messages = scenario
        .events
        .iter_mut()
        .filter(|it| it.sample == Sample::SlackMessage && !it.is_deletion);
    messages.filter(|_| random.u8(..8) == 0).for_each(|it| it.draft.text = "Stop!".into());

    scenario.set("KEEP_ERROR_BODY", true);
    let (at, whom) = (
        ms(pick(random, [200, 2000, 5000, 12_000, 70_000])),
        tenant(pick(random, ["slack:T1", "slack:T1", "linear:T1"])),
    );
    match random.u8(..4) {
        0 => scenario.cancel = Some((at, whom)),
        // The erased stay blocked.
        1 => (scenario.erasure, scenario.shut) = (Some((at, whom)), None),
        _ => {}
    }
    scenario
}

/// A thread of its own, whose later lines come while the first is being answered.
fn a_turn_that_is_steered(random: &mut Rng) -> Vec<Planned> {
    let line = |number: u64| {
        let sample = pick(random, [Sample::SlackMention, Sample::SlackMessage]);
        let mut line = Planned::new(sample, "T1", ms(700 * number), 8);
        line.draft.conversation = Some(2);
        line.person = (random.u8(..6) == 0).then(|| "UCOLLEAGUE".into());
        let first = pick(random, [Behaviour::Succeed, Behaviour::Succeed, Behaviour::Fail]);
        line.runs = vec![first(ms(pick(random, [2500, 4000])))];
        line
    };
    let mut lines = Vec::from_iter((0..3).map(line));
    lines.extend(lines.clone().iter().filter_map(|it| twin(it, random)));
    lines
}

fn terms(random: &mut Rng) -> Plan {
    let mut budget = |text, parse: fn(&str) -> Result<Budget, String>| {
        (random.u8(..3) == 0).then(|| parse(text).unwrap())
    };
    Plan {
        spend: budget("0.8/day", Budget::parse_renewing),
        event_spend: budget("0.25", Budget::parse_for_an_event),
        person_spend: budget("0.5/month", Budget::parse_renewing),
        person_rate: (random.u8(..6) == 0).then(|| "2/d".parse().unwrap()),
        person_running: pick(random, [None, None, Some(1), Some(2)]),
        ..Plan::default()
    }
}

fn tenant(name: &str) -> Tenant {
    name.parse().unwrap()
}
