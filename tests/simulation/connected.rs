//! Draws any other scenario, with one platform's app or both behind connectors that come and go.

use std::time::Duration;

use fastrand::Rng;
use tidegate::Adapter::{Linear, Slack};

use crate::paying::paying_scenario;
use crate::random::{draw_any, pick, reporting_scenario, talkative_scenario};
use crate::scenario::{Habit, Mishap, PlannedConnector, Scenario, ms};

pub fn connected_scenario(seed: u64) -> Scenario {
    let random = &mut Rng::with_seed(seed ^ (1 << 44));
    let kinds = [reporting_scenario, reporting_scenario, talkative_scenario, paying_scenario];
    let mut scenario = draw_any(seed, kinds, random);
    let is_an_agents = scenario.variables["HANDLER_TIMEOUT"].ends_with(['h', 'm']);
    let usual_lease = if is_an_agents { "60s" } else { "6s" };
    scenario.report_back(
        &scenario.variables.get("HEARTBEAT_TIMEOUT").cloned().unwrap_or(usual_lease.into()),
    );
    scenario.set("COMPLETION", pick(random, ["auto", "auto", "callback"]));
    (scenario.deploys, scenario.wrong_path_for) = Default::default();

    let span = Duration::from_secs(if is_an_agents { 600 } else { 20 });
    let served = pick(random, [&[Slack, Linear][..], &[Slack, Linear], &[Slack], &[Linear]]);
    if served.len() == 2 {
        scenario.has_helper = random.bool();
    }
    // The first takes every platform, so that each event has someone to wait for.
    let platforms = |number, random: &mut Rng| match number {
        0 => served,
        _ => pick(random, [served, &served[..1], &served[served.len() - 1..]]),
    };
    let connectors = (0..random.usize(1..4)).map(|number| {
        let platforms = platforms(number, random);
        PlannedConnector {
            absences: absences(span, random),
            leaves_in_order: random.bool(),
            ..PlannedConnector::new(platforms, pick(random, [1, 1, 2, 10]))
        }
    });
    scenario.connect(connectors.collect());

    // These are about a worker's request.
    let is_a_workers = |it: &Habit| {
        use Habit::{ConnectionBreaks, IgnoresAnOffer, ProxyGivesUp, RacesItsAnswer};
        matches!(it, ConnectionBreaks | IgnoresAnOffer | ProxyGivesUp | RacesItsAnswer)
    };
    scenario.habits.retain(|it| !is_a_workers(it));
    let mishap = |_| {
        let stall = Mishap::Stalls(ms(pick(random, [1000, 8000, 29_500, 31_000, 45_000])));
        pick(random, [Mishap::None, Mishap::LosesTheReply, Mishap::LosesTheConfirmation, stall])
    };
    scenario.mishaps = (0..seed % 3 * 3).map(mishap).collect();
    scenario
}

fn absences(span: Duration, random: &mut Rng) -> Vec<std::ops::Range<Duration>> {
    let mut back_at = Duration::ZERO;
    let count = pick(random, [0, 1, 1, 3]);
    let absence = |_| {
        let leaves_at =
            back_at + ms(pick(random, [0, 1, 1]) * random.u64(..span.as_millis() as u64));
        back_at = leaves_at + ms(pick(random, [200, 3000, 40_000, 200_000]));
        leaves_at..back_at
    };
    (0..count).map(absence).collect()
}
