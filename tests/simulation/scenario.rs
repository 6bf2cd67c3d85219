//! What a schedule is made of. All else follows from its seed.

use std::collections::BTreeMap;
use std::fmt;
use std::time::Duration;

use fastrand::Rng;
use tidegate_cli::internal::{Draft, Sample, Webhook};

use crate::faults::Plan;
use crate::world::START;

#[derive(Clone)]
pub struct Scenario {
    pub seed: u64,
    pub variables: BTreeMap<&'static str, String>,
    pub events: Vec<Planned>,
    pub faults: Plan,
    /// Clocks are up to this far ahead or behind.
    pub skew_ms: i64,
    pub batch_size: usize,
    /// Other work holds all but a few of the global slots, so that large limits are reached.
    pub is_crowded: bool,
    pub limit_change: Option<LimitChange>,
    /// When the operator replays the dead letters, while the faults go on.
    pub replays: Vec<Duration>,
    /// Whether all that is left is replayed long afterwards, and must then be handled.
    pub replays_at_last: bool,
}

#[derive(Clone, Copy, Debug)]
pub struct LimitChange {
    pub at: Duration,
    pub limit: u32,
    pub ceiling: u32,
    pub is_live: bool,
}

#[derive(Clone, Debug)]
pub struct Planned {
    pub sample: Sample,
    pub draft: Draft,
    /// When the platform sends it of its own accord. Retries of failures come on top.
    pub deliveries: Vec<Duration>,
    /// What the handler does on each run. After these it succeeds at once.
    pub runs: Vec<Behaviour>,
}

#[derive(Clone, Copy, Debug)]
pub enum Behaviour {
    Succeed(Duration),
    Fail(Duration),
    FailForGood,
    Hang,
}

impl Planned {
    pub fn new(sample: Sample, tenant: &str, at: Duration, number: u64) -> Self {
        // Linear's times are in milliseconds, and no two events may share one.
        let draft = Draft::new(tenant, ((START + at).0 + number) * 1000);
        Self { sample, draft, deliveries: vec![at], runs: Vec::new() }
    }

    pub fn webhook(&self) -> Webhook {
        self.draft.build(self.sample)
    }

    fn random(number: u64, random: &mut Rng) -> Self {
        use Sample::{LinearPrompt, LinearSession, SlackCommand, SlackMention, SlackStop};
        let sample = pick(
            random,
            [
                SlackMention,
                SlackMention,
                SlackMention,
                SlackMention,
                LinearPrompt,
                SlackCommand,
                SlackStop,
            ],
        );
        // A session begins once, so no two may be in one conversation.
        let sample = if sample == LinearPrompt && number == 0 { LinearSession } else { sample };
        let at = ms(pick(random, [0, 0, 100, 3000, 20_000]) + 10 * random.u64(..10));
        let mut event = Self::new(sample, pick(random, ["T1", "T1", "T1", "T2"]), at, number);
        event.draft.conversation = (random.u8(..4) > 0).then_some(1);
        for _ in 0..pick(random, [0, 0, 1, 2]) {
            event.deliveries.push(at + ms(pick(random, [0, 30, 2000, 40_000])));
        }
        for _ in 0..random.usize(..4) {
            let time = ms(pick(random, [10, 2000, 8000]));
            let (succeed, fail) = (Behaviour::Succeed(time), Behaviour::Fail(time));
            event.runs.push(pick(
                random,
                [succeed, succeed, fail, fail, Behaviour::FailForGood, Behaviour::Hang],
            ));
        }
        event
    }
}

impl Scenario {
    pub fn new(limit: u32, ceiling: u32, events: Vec<Planned>) -> Self {
        let variables = [
            ("SLACK_SIGNING_SECRET", "secret"),
            ("LINEAR_WEBHOOK_SECRET", "secret"),
            ("MAX_DETACHED", &limit.to_string()),
            ("MAX_DETACHED_PER_TENANT", &ceiling.to_string()),
            ("DETACH_TIMEOUT", "100s"),
            ("EXPIRY_GRACE", "5s"),
            ("HANDLER_TIMEOUT", "10s"),
            ("WORKER_TIMEOUT", "16s"),
            ("RETRY_BACKOFF", "2s"),
        ];
        Self {
            seed: 0,
            variables: variables
                .into_iter()
                .map(|(name, value)| (name, value.to_owned()))
                .collect(),
            events,
            faults: Plan::None,
            skew_ms: 0,
            batch_size: 1,
            is_crowded: false,
            limit_change: None,
            replays: Vec::new(),
            replays_at_last: true,
        }
    }

    pub fn set(&mut self, name: &'static str, value: impl ToString) {
        self.variables.insert(name, value.to_string());
    }

    pub fn random(seed: u64) -> Self {
        let random = &mut Rng::with_seed(seed);
        let (limit, ceiling) = (pick(random, [1u32, 2, 3, 5, 50, 100]), pick(random, [0, 1, 2, 4]));
        let events = (0..random.u64(1..=6)).map(|number| Planned::random(number, random)).collect();
        let change = LimitChange {
            at: ms(random.u64(..20_000)),
            limit: (limit + pick(random, [0, 2, 4, 50])).saturating_sub(2).max(1),
            ceiling: ceiling.min(1) * random.u32(1..4),
            is_live: random.bool(),
        };
        let mut scenario = Self {
            seed,
            faults: Plan::Random {
                rate: pick(random, [0.0, 0.05, 0.15, 0.3, 0.3]),
                budget: random.u32(1..16),
            },
            // Any two clocks are then within the two seconds that the protocol allows.
            skew_ms: pick(random, [0, 950]),
            batch_size: pick(random, [1, 1, 3]),
            is_crowded: limit > 48,
            limit_change: (random.u8(..4) == 0).then_some(change),
            replays: (0..random.usize(..4))
                .map(|_| ms(pick(random, [4000, 15_000, 90_000]) + random.u64(..8000)))
                .collect(),
            ..Self::new(limit, ceiling, events)
        };
        scenario
            .set("STRATEGY", pick(random, ["serial", "concurrent", "queue", "debounce", "drop"]));
        scenario.set("PARK_AT_RETRY", pick(random, ["1", "3", "off"]));
        scenario.set("PARK_TIMEOUT", pick(random, ["90s", "5m"]));
        scenario.set("MAX_ATTEMPTS", random.u32(1..=3));
        scenario.set("DETACH_TIMEOUT", pick(random, ["20s", "100s", "100s"]));
        scenario
    }

    /// Two deliveries of one event at a limit of 1: together, during the run, and after it.
    /// Any dead letter is then replayed.
    pub fn smallest() -> Vec<Self> {
        let behaviours = [
            Behaviour::Succeed(ms(3000)),
            Behaviour::Fail(ms(3000)),
            Behaviour::FailForGood,
            Behaviour::Hang,
        ];
        let case = |behaviour, second| {
            let mut event = Planned::new(Sample::SlackMention, "T1", ms(0), 0);
            event.deliveries.push(ms(second));
            event.runs.push(behaviour);
            Self { replays: vec![ms(40_000)], ..Self::new(1, 1, vec![event]) }
        };
        behaviours
            .into_iter()
            .flat_map(|it| [0, 1000, 30_000].map(|second| case(it, second)))
            .collect()
    }
}

impl fmt::Display for Scenario {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { variables, faults, skew_ms, batch_size, is_crowded, limit_change, .. } = self;
        writeln!(f, "{variables:?}")?;
        writeln!(
            f,
            "{faults:?}, skew {skew_ms} ms, batches of {batch_size}, crowded: {is_crowded}, {limit_change:?}"
        )?;
        self.events.iter().take(10).try_for_each(|event| writeln!(f, "{event:?}"))
    }
}

fn pick<T, const N: usize>(random: &mut Rng, choices: [T; N]) -> T {
    random.choice(choices).unwrap()
}

pub fn ms(millis: u64) -> Duration {
    Duration::from_millis(millis)
}
