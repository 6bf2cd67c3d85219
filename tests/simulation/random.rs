//! Draws a scenario from a seed. These have short timeouts and many faults, so that rare orders of
//! events come up often.

use std::time::Duration;

use fastrand::Rng;
use tidegate::Adapter;
use tidegate_runtime::model::Plan as PlanTerms;
use tidegate_tests::samples::Sample::{
    self, LinearPrompt, LinearSession, LinearStop, SlackBotMention, SlackClick, SlackCommand,
    SlackMention, SlackMessage, SlackStop, SlackUninstall,
};

use crate::faults::Plan;
use crate::scenario::{
    Behaviour, Downtime, Habit, LimitChange, Place, Planned, Reception, Scenario, ms,
};
use crate::workloads::agent_scenario;

/// Most of what happens in these comes within so long.
const SPAN: Duration = Duration::from_secs(20);

pub fn scenario(seed: u64) -> Scenario {
    let random = &mut Rng::with_seed(seed);
    let (limit, ceiling) = (pick(random, [1u32, 2, 3, 5, 50, 100]), pick(random, [0, 1, 2, 4]));
    let tenants = Tenants::draw(4, random);
    let mut events =
        Vec::from_iter((0..random.u64(1..=6)).map(|number| event(number, tenants, random)));
    events.extend(events.clone().iter().filter_map(|event| twin(event, random)));
    let mut scenario = Scenario {
        seed,
        wrong_path_for: ms(pick(random, [0, 0, 0, 4000, 60_000])),
        faults: Plan::Random {
            rate: pick(random, [0.0, 0.05, 0.15, 0.3, 0.3]),
            budget: random.u32(1..16),
        },
        // Any two clocks are then within the two seconds that the protocol allows.
        skew_ms: pick(random, [0, 950]),

        is_crowded: limit > 48,
        replays: (0..random.usize(..4))
            .map(|_| ms(pick(random, [4000, 15_000, 90_000]) + random.u64(..8000)))
            .collect(),
        ..Scenario::new(limit, ceiling, events)
    };
    scenario.place_app(pick(
        random,
        [Place::Rust, Place::Rust, Place::Url, Place::Url, Place::Function],
    ));
    scenario.set("COMPLETION", pick(random, ["auto", "auto", "response"]));
    scenario.set("STRATEGY", pick(random, ["serial", "concurrent", "queue", "debounce", "drop"]));
    scenario.set("PARK_AT_RETRY", pick(random, ["1", "3", "off"]));
    scenario.set("PARK_TIMEOUT", pick(random, ["90s", "5m"]));
    scenario.set("MAX_ATTEMPTS", random.u32(1..=3));
    scenario.set("DETACH_TIMEOUT", pick(random, ["20s", "100s", "100s", "30m", "6h"]));
    scenario.set("WORKER_CONCURRENCY", pick(random, [1, 1, 2, 4, 50, 50]));
    scenario.set("MERGE_TWINS", random.bool());
    // There must be room in the backlog for anything to wait.
    if !scenario.is_crowded && random.u8(..3) == 0 {
        scenario.set("MAX_DETACHED", 20);
    }
    add_an_operator(&mut scenario, SPAN, random);
    add_downtimes(&mut scenario, SPAN, random);
    scenario.held_back = pick(random, [0, 0, 0, 0, 0, 0, 0, 0, 1, 3]);
    scenario.duplicates_one_in = pick(random, [None, Some(16), Some(3)]);
    for event in &mut scenario.events {
        let trouble = pick(
            random,
            [
                Behaviour::Refuse,
                Behaviour::AskToWait,
                Behaviour::Unreachable,
                Behaviour::RetryLater(ms(4000)),
            ],
        );
        event.runs.splice(..0, vec![trouble; pick(random, [0, 0, 0, 0, 0, 0, 1, 4, 7])]);
    }
    scenario
}

/// Any other scenario, with an app that reports back.
pub fn reporting_scenario(seed: u64) -> Scenario {
    let (mut scenario, random) = (scenario(seed), &mut Rng::with_seed(!seed));
    scenario.report_back("6s");
    scenario.set("COMPLETION", pick(random, ["auto", "auto", "callback"]));
    scenario.habits = (0..random.usize(..8)).map(|_| habit(random)).collect();
    scenario.saves_checkpoints = random.bool();
    if random.u8(..4) == 0 {
        let mut modes = ["auto", "callback", "response"];
        random.shuffle(&mut modes);
        scenario.set("COMPLETION", modes[0]);
        let deploy =
            |number: usize| (ms(pick(random, [50, 3000, 20_000])), "COMPLETION", modes[number % 2]);
        scenario.deploys = (1..=1 + seed as usize % 2).map(deploy).collect();
    } else if scenario.variables["DETACH_TIMEOUT"] != "20s" && random.bool() {
        // These outlast their workers, and the leases that their permits began with.
        scenario.set("HANDLER_TIMEOUT", "45s");
        for event in &mut scenario.events {
            event.runs.splice(..0, random.bool().then_some(Behaviour::Succeed(ms(35_000))));
        }
        // A stop that is drawn with the rest seldom comes in the midst of a run.
        let stop = stop_for(&scenario.events[0]);
        scenario.events.extend(stop.filter(|_| random.bool()));
    }
    scenario
}

fn stop_for(event: &Planned) -> Option<Planned> {
    let at = event.deliveries[0] + ms(8000);
    let mut stop = Planned::new(SlackStop, &event.draft.tenant, at, 7);
    stop.draft.conversation = event.draft.conversation;
    (event.sample == SlackMention).then_some(stop)
}

/// Either of those, with more talk in one thread, and with bursts, notices and budgets.
pub fn talkative_scenario(seed: u64) -> Scenario {
    let random = &mut Rng::with_seed(seed ^ (1 << 40));
    let mut scenario = draw_any(seed, [scenario, scenario, reporting_scenario], random);
    let talk = Vec::from_iter((0..random.u64(1..7)).map(|number| talk(number, random)));
    scenario.events.extend(talk.iter().filter_map(|event| twin(event, random)));
    scenario.events.extend(talk.iter().filter_map(|event| deletion(event, random)));
    scenario.events.extend(talk);
    if !scenario.is_crowded && scenario.limit_change.is_none() && random.u8(..4) > 0 {
        scenario.set("MAX_DETACHED", 20);
        scenario.set("MAX_DETACHED_PER_TENANT", 0);
    }

    scenario
        .set("STRATEGY", pick(random, ["burst", "burst", "burst", "burst", "debounce", "serial"]));
    scenario.give_notices(pick(random, ["owed", "all", "all", "forward", "forward"]));
    if random.u8(..3) == 0 {
        scenario.variables.retain(|name, _| !name.ends_with("_TOKEN"));
    }
    scenario.set("TENANT_RATE", pick(random, ["", "", "", "2/d", "2/20s"]));
    scenario.set("MAX_BOT_TURNS", pick(random, [0, 1, 2]));
    let receptions =
        [Reception::IsTaken, Reception::IsTakenSlowly, Reception::Fails, Reception::Hangs];
    scenario.receptions = (0..pick(random, [0, 6])).map(|_| pick(random, receptions)).collect();
    scenario
}

/// Any of those, in a trial that is deployed, or that the operator starts and ends.
pub fn trial_scenario(seed: u64) -> Scenario {
    let random = &mut Rng::with_seed(seed ^ (1 << 41));
    let mut scenario =
        draw_any(seed, [scenario, scenario, reporting_scenario, talkative_scenario], random);
    // Closing the gate is the same override.
    scenario.shut.take_if(|(tenant, _)| tenant.is_none());
    if random.bool() {
        scenario.set("ADMISSION", "observe");
    } else {
        scenario.trial = Some(ms(1)..ms(pick(random, [3000, 20_000, 100_000])));
    }
    scenario
}

/// One time in eight, it is an agent's instead.
pub fn draw_any<const N: usize>(
    seed: u64,
    kinds: [fn(u64) -> Scenario; N],
    random: &mut Rng,
) -> Scenario {
    if random.u8(..8) == 0 { agent_scenario(seed) } else { pick(random, kinds)(seed) }
}

fn talk(number: u64, random: &mut Rng) -> Planned {
    let other = pick(random, [SlackBotMention, SlackBotMention, SlackClick, LinearPrompt]);
    let sample =
        pick(random, [SlackMention, SlackMention, SlackMessage, SlackMessage, other, other]);
    // No two events may share a time, and the others' end in a digit under 6.
    let at = ms(pick(random, [0, 500, 1000, 3000, 9000]) + 10 * number);
    let mut event = Planned::new(sample, "T1", at, 6);
    event.draft.conversation = Some(1);
    event.person = (random.u8(..4) == 0).then(|| "UCOLLEAGUE".into());
    event.deliveries.extend((random.u8(..4) == 0).then(|| at + ms(pick(random, [30, 2000, 9000]))));
    event.runs = (0..random.usize(..3)).map(|_| behaviour(random)).collect();
    event
}

fn deletion(message: &Planned, random: &mut Rng) -> Option<Planned> {
    let deliveries = vec![message.deliveries[0] + ms(pick(random, [100, 1000, 4000]))];
    let deletion = Planned { deliveries, runs: Vec::new(), is_deletion: true, ..message.clone() };
    ([SlackMention, SlackMessage].contains(&message.sample) && random.u8(..6) == 0)
        .then_some(deletion)
}

pub fn habit(random: &mut Rng) -> Habit {
    use Habit::*;
    let delay = ms(pick(random, [0, 3000, 7000, 9000, 14_000, 30_000]));
    let timing = pick(random, [ReportsEarly, Repeats(delay), ReportsLate(delay)]);
    pick(
        random,
        [
            IsPrompt,
            timing,
            timing,
            timing,
            LosesItsReport,
            IsKilled,
            ConnectionBreaks,
            ProxyGivesUp,
            IsSlowToStop,
            HandsBack,
            IgnoresAnOffer,
            RacesItsAnswer,
        ],
    )
}

/// One event, and a few faults close together. Those that need two at once are rare otherwise.
pub fn small_scenario(seed: u64) -> Scenario {
    let random = &mut Rng::with_seed(seed);
    let mut event = Planned::new(SlackMention, "T1", ms(0), 0);
    event.runs.push(pick(
        random,
        [Behaviour::Succeed(ms(8000)), Behaviour::Fail(ms(2000)), Behaviour::Hang],
    ));
    let mut scenario = Scenario {
        seed,
        faults: Plan::Random { rate: pick(random, [0.15, 0.4]), budget: random.u32(1..5) },
        skew_ms: 950,
        replays: vec![ms(random.u64(3000..9000))],
        ..Scenario::new(2, 0, vec![event])
    };
    scenario.place_app(pick(random, [Place::Rust, Place::Url]));
    scenario
}

/// Caps, plans and ceilings from the start, and changes that begin within `span`.
pub fn add_an_operator(scenario: &mut Scenario, span: Duration, random: &mut Rng) {
    scenario.set("MAX_RUNNING_PER_TENANT", pick(random, [0, 0, 0, 1, 2]));
    scenario.set(
        "TENANT_LIMITS",
        pick(random, ["", "", "", "", "slack:T1=1", "slack:T1=3,linear:T1=1"]),
    );
    let plan = PlanTerms {
        weight: Some(4),
        running: Some(random.u32(..3)),
        backlog: pick(random, [None, Some(1), Some(3)]),
        rate: None,
        ..Default::default()
    };
    scenario.plans.extend((random.u8(..4) == 0).then(|| ("slack:T1".parse().unwrap(), plan)));

    let mut for_a_while = || {
        let whom = pick(random, ["slack:T1", "linear:T1", "everyone"]).parse().ok();
        let during = span / 10 * random.u32(..2)..span.mul_f64(pick(random, [0.5, 1.5, 5.0]));
        (random.u8(..6) == 0).then_some((whom, during))
    };
    (scenario.shut, scenario.pause) = (for_a_while(), for_a_while());

    let limit: u32 = scenario.variables["MAX_DETACHED"].parse().unwrap();
    let change = LimitChange {
        at: span.mul_f64(pick(random, [0.0, 0.1, 0.5, 1.0])),
        limit: pick(random, [1, limit / 2, limit.saturating_sub(2), limit + 2, limit + 48]).max(1),
        ceiling: random.u32(..4),
        is_live: random.bool(),
    };
    scenario.limit_change = (random.u8(..4) == 0).then_some(change);
    let change = (span.mul_f64(random.f64() / 2.0), random.u32(1..4));
    scenario.workers_change = (random.u8(..6) == 0).then_some(change);
}

/// Restarts and outages that begin within `span`. Half of them are of one target alone.
pub fn add_downtimes(scenario: &mut Scenario, span: Duration, random: &mut Rng) {
    use Behaviour::{AskToWait, Fail, HangUp, Refuse, Unreachable};
    let is_at_a_url = scenario.app == Place::Url;
    for _ in 0..pick(random, [0, 0, 1, 1, 3]) {
        let at = ms(random.u64(..span.as_millis() as u64));
        let downtime = if is_at_a_url && random.bool() {
            let restart = Downtime::restart(at, ms(pick(random, [400, 3000, 25_000])));
            Downtime { is_graceful: random.bool(), ..restart }
        } else {
            let no_connection =
                if is_at_a_url { pick(random, [Unreachable, HangUp]) } else { Refuse };
            let behaviour = pick(random, [no_connection, Refuse, AskToWait, Fail(ms(1000))]);
            Downtime::outage(at..at + span.mul_f64(pick(random, [0.1, 0.5, 2.0])), behaviour)
        };
        let target = pick(random, [None, None, Some(Adapter::Slack), Some(Adapter::Linear)]);
        scenario.downtimes.push(Downtime { target, ..downtime });
    }
}

/// Who sends a schedule's events. As often as not, it is one tenant of one platform.
#[derive(Clone, Copy)]
pub enum Tenants {
    One(Adapter),
    /// So many on each platform.
    Many(u32),
}

impl Tenants {
    pub fn draw(most: u32, random: &mut Rng) -> Self {
        let platform =
            pick(random, [Adapter::Slack, Adapter::Slack, Adapter::Slack, Adapter::Linear]);
        if random.bool() { Self::One(platform) } else { Self::Many(random.u32(2..=most)) }
    }

    /// Gives a tenant's id, and `sample` or the nearest thing that its platform sends.
    pub fn sender_of(self, sample: Sample, random: &mut Rng) -> (String, Sample) {
        let sample = match (self, sample) {
            (Self::One(Adapter::Slack), LinearPrompt) => SlackMention,
            (Self::One(Adapter::Slack), LinearStop) => SlackStop,
            (Self::One(Adapter::Linear), SlackStop | SlackUninstall | LinearStop) => LinearStop,
            (Self::One(Adapter::Linear), _) => LinearPrompt,
            _ => sample,
        };
        let count = if let Self::Many(count) = self { count } else { 1 };
        (format!("T{}", random.u32(1..=count)), sample)
    }
}

fn event(number: u64, tenants: Tenants, random: &mut Rng) -> Planned {
    let stop = pick(random, [SlackStop, SlackStop, LinearStop, SlackUninstall]);
    let sample = pick(
        random,
        [SlackMention, SlackMention, SlackMention, SlackMention, LinearPrompt, SlackCommand, stop],
    );
    let is_a_stop = sample == stop;
    let (tenant, sample) = tenants.sender_of(sample, random);
    // A session begins once, so no two may be in one conversation.
    let sample = if sample == LinearPrompt && number == 0 { LinearSession } else { sample };
    let at = ms(pick(random, [0, 0, 100, 3000, 20_000]) + 10 * random.u64(..10));
    let mut event = Planned::new(sample, &tenant, at, number);
    event.draft.conversation = (random.u8(..4) > 0).then_some(1);
    event.person = (random.u8(..6) == 0).then(|| "UCOLLEAGUE".into());
    if is_a_stop {
        event.names_no_thread = random.u8(..3) == 0;
        let seconds_ahead = pick(random, [0, 0, 0, 200, 100_000_000]);
        event.draft.micros += seconds_ahead * 1_000_000;
    }
    for _ in 0..pick(random, [0, 0, 1, 2]) {
        event.deliveries.push(at + ms(pick(random, [0, 30, 2000, 40_000])));
    }
    event.runs = (0..random.usize(..4)).map(|_| behaviour(random)).collect();
    event
}

fn behaviour(random: &mut Rng) -> Behaviour {
    use Behaviour::{
        AcknowledgeLate, Fail, FailForGood, Hang, NoListener, Stall, Succeed, Throttled,
        Unauthorized,
    };
    let time = ms(pick(random, [10, 2000, 8000]));
    let of_a_target = pick(random, [Unauthorized, NoListener, AcknowledgeLate, Stall, Throttled]);
    pick(
        random,
        [Succeed(time), Succeed(time), Fail(time), FailForGood, Hang, of_a_target, of_a_target],
    )
}

/// The `message` that Slack sends with a mention; or the plain one that was edited into it.
pub fn twin(mention: &Planned, random: &mut Rng) -> Option<Planned> {
    let mut twin = Planned { sample: SlackMessage, ..mention.clone() };
    twin.draft.text = pick(random, ["<@U0TIDEGATE> hello", "hello"]).into();
    (mention.sample == SlackMention && random.u8(..5) == 0).then_some(twin)
}

pub fn pick<T, const N: usize>(random: &mut Rng, choices: [T; N]) -> T {
    random.choice(choices).unwrap()
}
