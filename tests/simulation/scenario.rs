//! What a schedule is made of. All else follows from its seed.

use std::collections::BTreeMap;
use std::fmt;
use std::ops::Range;
use std::time::Duration;

use tidegate::Tenant;
use tidegate::internal::ops::{self, Webhook};
use tidegate_cli::internal::{Draft, Sample};
use tidegate_tests::fixtures::deletion_of;

use crate::faults::Plan;
use crate::world::START;

/// The app takes the place of the transport, so nothing is sent there.
pub const API_URL: &str = "http://127.0.0.1:1/api";

#[derive(Clone)]
pub struct Scenario {
    pub seed: u64,
    pub variables: BTreeMap<&'static str, String>,
    pub events: Vec<Planned>,
    pub app: Place,
    /// Until then, Slack's target answers 404 to everything.
    pub wrong_path_for: Duration,
    pub faults: Plan,
    /// While DynamoDB answers nothing.
    pub outage: Range<Duration>,
    /// Clocks are up to this far ahead or behind.
    pub skew_ms: i64,
    pub batch_size: usize,
    /// Other work holds all but a few of the global slots, so that large limits are reached.
    pub is_crowded: bool,
    pub limit_change: Option<LimitChange>,
    /// When the operator closes the gate, or with a tenant, blocks that.
    pub shut: Option<(Option<Tenant>, Range<Duration>)>,
    /// While the gate only observes. One that starts at zero is deployed so, and never ends.
    pub trial: Option<Range<Duration>>,
    /// When the operator replays the dead letters, while the faults go on.
    pub replays: Vec<Duration>,
    /// Whether all that is left is replayed long afterwards, and must then be handled.
    pub replays_at_last: bool,
    /// Without one, the stack has the template of the first release.
    pub has_schedule_table: bool,
    /// Tenants that are put on plans of their own before anything is sent.
    pub plans: Vec<(Tenant, ops::Plan)>,
    /// When the operator pauses the fleet, or with a tenant, that.
    pub pause: Option<(Option<Tenant>, Range<Duration>)>,
    /// When the operator sets the workers, and to how many.
    pub workers_change: Option<(Duration, u32)>,
    /// When deploys switch the scheduler to the other one.
    pub switches: Vec<Duration>,
    pub loses_wakes: bool,
    /// When deploys switch `COMPLETION` to the other one.
    pub completion_switches: Vec<Duration>,
    /// Those of the runs that report back, in turn. The rest are prompt.
    pub habits: Vec<Habit>,
    pub ignores_heartbeats: bool,
    /// While the app does only this, whatever the event.
    pub app_is_down: (Range<Duration>, Behaviour),
    /// The app answers 429 to whatever comes while it is running so many.
    pub app_takes: usize,
    pub asked_wait: Duration,
    /// From a message's showing to its worker's start.
    pub poll_delay: Duration,
    /// Of a request or a reply, between a function and AWS.
    pub longest_trip: Duration,
    pub ingress_instances: usize,
    pub platforms_retry: bool,
    /// What becomes of each notice, posted or forwarded, in turn. The rest are taken.
    pub receptions: Vec<Reception>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reception {
    IsTaken,
    IsTakenSlowly,
    Fails,
    Hangs,
}

/// Where the app runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Place {
    Rust,
    Url,
    Function,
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
    /// It is not the message, but its deletion.
    pub is_deletion: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Behaviour {
    Succeed(Duration),
    Fail(Duration),
    FailForGood,
    Hang,
    /// Bolt's 401, when its `authorize` throws.
    Unauthorized,
    /// Bolt's 404, at once.
    NoListener,
    /// Bolt's 404 at 3 s, after which the listener goes on.
    AcknowledgeLate,
    /// A 200 whose body never comes, while the work goes on.
    Stall,
    /// Lambda refuses to start the function.
    Throttled,
    /// A 429.
    Refuse,
    /// A 503 with `Retry-After`.
    AskToWait,
    /// The connection is refused.
    Unreachable,
}

/// How a run reports back.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Habit {
    IsPrompt,
    /// It answers the request only once it has reported.
    ReportsEarly,
    /// After so long it posts its end again, and then every other callback.
    Repeats(Duration),
    ReportsLate(Duration),
    LosesItsReport,
    /// As its work is about to end.
    IsKilled,
    /// The request arrives, and its answer does not.
    ConnectionBreaks,
    /// The worker gets a 504 after the first heartbeat, while the work goes on.
    ProxyGivesUp,
    IsSlowToStop,
}

/// A variant's name, without its fields.
pub fn name_of(variant: impl fmt::Debug) -> String {
    format!("{variant:?}").chars().take_while(char::is_ascii_alphabetic).collect()
}

impl Planned {
    pub fn new(sample: Sample, tenant: &str, at: Duration, number: u64) -> Self {
        // Linear's times are in milliseconds, and no two events may share one.
        let draft = Draft::new(tenant, ((START + at).0 + number) * 1000);
        Self { sample, draft, deliveries: vec![at], runs: Vec::new(), is_deletion: false }
    }

    pub fn webhook(&self) -> Webhook {
        let webhook = self.draft.build(self.sample);
        if self.is_deletion { deletion_of(&webhook) } else { webhook }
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
            app: Place::Rust,
            wrong_path_for: Duration::ZERO,
            faults: Plan::None,
            outage: Range::default(),
            shut: None,
            trial: None,
            skew_ms: 0,
            batch_size: 1,
            is_crowded: false,
            limit_change: None,
            replays: Vec::new(),
            replays_at_last: true,
            has_schedule_table: false,
            plans: Vec::new(),
            pause: None,
            workers_change: None,
            switches: Vec::new(),
            loses_wakes: false,
            completion_switches: Vec::new(),
            habits: Vec::new(),
            ignores_heartbeats: false,
            app_is_down: (Range::default(), Behaviour::Refuse),
            app_takes: usize::MAX,
            asked_wait: ms(5000),
            poll_delay: Duration::ZERO,
            longest_trip: ms(19),
            ingress_instances: 2,
            platforms_retry: true,
            receptions: Vec::new(),
        }
    }

    pub fn set(&mut self, name: &'static str, value: impl ToString) {
        self.variables.insert(name, value.to_string());
    }

    pub fn schedule_by(&mut self, scheduler: &str) {
        self.set("SCHEDULER", scheduler);
        self.has_schedule_table |= scheduler == "fair";
    }

    pub fn allow_five_minute_runs(&mut self) {
        self.set("HANDLER_TIMEOUT", "5m");
        self.set("WORKER_TIMEOUT", "330");
        self.set("DETACH_TIMEOUT", "30m");
    }

    pub fn place_app(&mut self, place: Place) {
        self.app = place;
        let target = match place {
            Place::Rust => "",
            Place::Url => "http://127.0.0.1:1/app",
            Place::Function => "arn:aws:lambda:us-east-1:000000000000:function:app",
        };
        self.set("SLACK_TARGET", target);
        self.set("LINEAR_TARGET", target);
    }

    pub fn run_bursts(&mut self) {
        self.set("STRATEGY", "burst");
        self.has_schedule_table = true;
    }

    pub fn give_notices(&mut self, mode: &str) {
        self.set("NOTICES", mode);
        self.set("WAIT_NOTICE_AFTER", "3s");
        self.set("SLACK_API_URL", API_URL);
        self.set("LINEAR_API_URL", format!("{API_URL}/graphql"));
        self.set("SLACK_BOT_TOKEN", "token");
        self.set("LINEAR_ACCESS_TOKEN", "token");
        for event in &mut self.events {
            event.draft.response_url = Some(format!("{API_URL}/response"));
        }
    }

    pub fn report_back(&mut self, lease: &str) {
        self.place_app(Place::Url);
        self.set("COMPLETION", "callback");
        self.set("CALLBACK_URL", "http://127.0.0.1:1");
        self.set("HEARTBEAT_TIMEOUT", lease);
        self.has_schedule_table = true;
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

    /// An event that fails and is replayed while its ingress may still be retrying the send.
    pub fn hasty_replay() -> Self {
        let event = Planned::new(Sample::SlackMention, "T1", ms(0), 0);
        let events = vec![Planned { runs: vec![Behaviour::FailForGood], ..event }];
        Self { replays: vec![ms(700)], ..Self::new(2, 0, events) }
    }

    /// Two events that report back, and one permit. A run can outlast its worker and its first lease.
    pub fn smallest_reporting() -> Vec<Self> {
        let case = |(scheduler, behaviour)| {
            let event = |at| Planned::new(Sample::SlackMention, "T1", ms(at), 0);
            let events = vec![Planned { runs: vec![behaviour], ..event(0) }, event(400)];
            let mut scenario = Self::new(3, 0, events);
            scenario.schedule_by(scheduler);
            scenario.report_back("9s");
            scenario.set("WORKER_CONCURRENCY", 1);
            scenario.set("WORKER_TIMEOUT", "5s");
            scenario
        };
        [("fair", Behaviour::Succeed(ms(7000))), ("fifo", Behaviour::Fail(ms(10)))].map(case).into()
    }

    /// Two events and one permit, which is the fleet's or their tenant's. The second has to wait.
    pub fn smallest_fair() -> Vec<Self> {
        let case = |(behaviour, workers, cap): (Behaviour, u32, u32)| {
            let event = |at| Planned::new(Sample::SlackMention, "T1", ms(at), 0);
            let events = vec![Planned { runs: vec![behaviour], ..event(0) }, event(400)];
            let mut scenario = Self::new(3, 0, events);
            scenario.schedule_by("fair");
            scenario.place_app(Place::Url);
            scenario.set("WORKER_CONCURRENCY", workers);
            scenario.set("MAX_RUNNING_PER_TENANT", cap);
            if cap > 0 {
                // Long enough that a permit which a fault has left could use up a waiter's receives.
                scenario.set("WORKER_TIMEOUT", "330");
                scenario.set("DETACH_TIMEOUT", "30m");
            }
            scenario
        };
        let succeed = Behaviour::Succeed(ms(3000));
        [(succeed, 1, 0), (succeed, 2, 1), (Behaviour::Refuse, 1, 0), (Behaviour::Hang, 1, 0)]
            .map(case)
            .into()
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
        writeln!(f, "wrong path for {:?}, shut: {:?}", self.wrong_path_for, self.shut)?;
        let Self { plans, pause, workers_change, switches, loses_wakes, .. } = self;
        writeln!(
            f,
            "{plans:?}, paused: {pause:?}, workers: {workers_change:?}, switches: {switches:?}, loses wakes: {loses_wakes}"
        )?;
        writeln!(f, "{:?}, completion switches: {:?}", self.habits, self.completion_switches)?;
        writeln!(f, "notices: {:?}, trial: {:?}", self.receptions, self.trial)?;
        self.events.iter().take(20).try_for_each(|event| writeln!(f, "{event:?}"))
    }
}

pub fn ms(millis: u64) -> Duration {
    Duration::from_millis(millis)
}
