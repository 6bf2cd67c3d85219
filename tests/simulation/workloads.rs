//! Draws an agent's day from a seed: turns of up to 40 minutes, under the timeouts that those need
//! and otherwise the template's own.

use std::time::Duration;

use fastrand::Rng;
use tidegate_tests::samples::Sample::{LinearPrompt, SlackCommand, SlackMention, SlackStop};

use crate::faults::Plan;
use crate::random::{Tenants, add_an_operator, add_downtimes, habit, pick};
use crate::scenario::{Behaviour, Place, Planned, Scenario, ms};
use crate::traffic::seconds;

const SHORTEST_TURN: Duration = Duration::from_millis(200);
const LONGEST_TURN: Duration = Duration::from_secs(40 * 60);
/// A worker can wait for no longer.
const LONGEST_ANSWERING_LAST: Duration = Duration::from_secs(13 * 60);

pub fn agent_scenario(seed: u64) -> Scenario {
    let random = &mut Rng::with_seed(seed ^ (1 << 42));
    let tenants = Tenants::draw(8, random);
    // A busy stack gets more at once than it has workers, and a quiet one is mostly idle.
    let (workers, count, span) = if random.bool() {
        let workers = pick(random, [1, 2, 4, 6]);
        (workers, workers + random.u64(2..8), seconds(pick(random, [20, 300])))
    } else {
        (50, random.u64(1..5), seconds(pick(random, [600, 1800])))
    };
    let reports_back = random.u8(..4) > 0;
    let longest = if reports_back { LONGEST_TURN } else { LONGEST_ANSWERING_LAST };
    let events = (0..count).map(|number| event(number, tenants, span, longest, random)).collect();
    let mut scenario = Scenario {
        seed,
        faults: Plan::Random {
            rate: pick(random, [0.0, 0.003, 0.01, 0.05]),
            budget: random.u32(1..12),
        },
        skew_ms: pick(random, [0, 950]),

        replays: Vec::from_iter(random.bool().then_some(span * 2)),
        ..Scenario::new(pick(random, [8, 1024]), 0, events)
    };
    scenario.set("WORKER_CONCURRENCY", workers);
    scenario.set("STRATEGY", pick(random, ["serial", "serial", "queue", "burst"]));

    scenario.set("EXPIRY_GRACE", "60s");
    scenario.set("RETRY_BACKOFF", "5s");
    scenario.set("PARK_TIMEOUT", "30m");
    if reports_back {
        scenario.allow_turns_of_an_hour();
        scenario.set("COMPLETION", pick(random, ["auto", "auto", "auto", "callback"]));
        scenario.saves_checkpoints = random.u8(..4) == 0;
        scenario.habits = (0..pick(random, [0, 0, 3])).map(|_| habit(random)).collect();
    } else {
        scenario.place_app(pick(random, [Place::Rust, Place::Url, Place::Url, Place::Function]));
        scenario.allow_turns_of_fourteen_minutes();
    }
    scenario.set("DETACH_TIMEOUT", pick(random, ["2h", "6h"]));
    add_an_operator(&mut scenario, span, random);
    add_downtimes(&mut scenario, span.max(seconds(300)), random);
    scenario
}

fn event(
    number: u64,
    tenants: Tenants,
    span: Duration,
    longest: Duration,
    random: &mut Rng,
) -> Planned {
    let rare = pick(random, [SlackCommand, SlackStop]);
    let sample = pick(
        random,
        [SlackMention, SlackMention, SlackMention, SlackMention, LinearPrompt, LinearPrompt, rare],
    );
    let is_a_stop = sample == SlackStop;
    let (tenant, sample) = tenants.sender_of(sample, random);
    // No two events may share a time, and those that `random.rs` adds end in 6 ms.
    let at = ms(100 * random.u64(..span.as_secs() * 10));
    let mut event = Planned::new(sample, &tenant, at, 5 * number + 2);
    event.draft.conversation = pick(random, [None, None, Some(1), Some(2)]);
    // Each tenfold range of lengths is as likely as any other, and one in eight is the longest of all.
    let share = if random.u8(..8) == 0 { 1.0 } else { random.f64() };
    let length = SHORTEST_TURN.mul_f64(longest.div_duration_f64(SHORTEST_TURN).powf(share));
    let length = if is_a_stop { SHORTEST_TURN } else { ms(length.as_millis() as u64) };
    // A retry takes as long again.
    event.runs = vec![Behaviour::Fail(length); pick(random, [0, 0, 0, 0, 0, 0, 1, 3])];
    event.runs.extend([Behaviour::Succeed(length); 10]);
    event
}
