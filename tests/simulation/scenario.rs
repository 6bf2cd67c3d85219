//! What a schedule is made of. All else follows from its seed.

use std::collections::BTreeMap;
use std::fmt;
use std::ops::Range;
use std::sync::LazyLock;
use std::time::Duration;

use tidegate::{Adapter, Tenant};
use tidegate_cli::ops::Webhook;
use tidegate_runtime::model::{Money, Plan as PlanTerms};
use tidegate_runtime::platform::profile;
use tidegate_tests::fixtures::{deletion_of, edited};
use tidegate_tests::samples::{Draft, Sample};
use tidegate_tests::template::template;

use crate::faults::Plan;
use crate::world::START;

/// The app takes the place of the transport, so nothing is sent there.
pub const API_URL: &str = "http://127.0.0.1:1/api";

static TEMPLATE_ALLOWS_RECURSION: LazyLock<bool> =
    LazyLock::new(|| template()["Resources"]["Worker"]["Properties"]["RecursiveLoop"] == "Allow");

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

    /// Other work holds all but a few of the global slots, so that large limits are reached.
    pub is_crowded: bool,
    pub limit_change: Option<LimitChange>,
    /// When the operator closes the gate, or with a tenant, blocks that.
    pub shut: Option<(Option<Tenant>, Range<Duration>)>,
    /// While the operator has the gate only observe.
    pub trial: Option<Range<Duration>>,
    /// When the operator replays the dead letters, while the faults go on.
    pub replays: Vec<Duration>,
    /// Whether all that is left is replayed long afterwards, and must then be handled.
    pub replays_at_last: bool,

    /// Tenants that are put on plans of their own before anything is sent.
    pub plans: Vec<(Tenant, PlanTerms)>,
    pub default_plan: PlanTerms,
    /// These are made one customer's.
    pub customers_tenants: Vec<Tenant>,
    /// When the operator cancels a tenant's work.
    pub cancel: Option<(Duration, Tenant)>,
    pub erasure: Option<(Duration, Tenant)>,
    /// When the operator pauses the fleet, or with a tenant, that.
    pub pause: Option<(Option<Tenant>, Range<Duration>)>,
    /// When the operator sets the workers, and to how many.
    pub workers_change: Option<(Duration, u32)>,
    /// Each sets a variable, this long after the last has ended.
    pub deploys: Vec<(Duration, &'static str, &'static str)>,
    /// SQS loses every message that one worker's invocation sends for another, but for those of intake.
    pub loses_steps: bool,
    /// So many of the first admitted events are held back on their queue, besides any other fault.
    pub held_back: u64,
    /// A standard queue gives one message in so many twice.
    pub duplicates_one_in: Option<u8>,
    /// Otherwise Lambda stops a chain of invocations.
    pub allows_recursion: bool,

    /// The app takes the callbacks that it is offered. Any app takes those that are required.
    pub has_helper: bool,
    /// Each of a run's heartbeats after its first is a checkpoint.
    pub saves_checkpoints: bool,
    /// What a run spends before each heartbeat after its first, and before its end.
    pub cost_of_a_step: Money,
    /// Runs ask for the messages that wait behind them.
    pub takes_messages: bool,
    /// Those of the runs that report back, in turn. The rest are prompt.
    pub habits: Vec<Habit>,

    pub connectors: Vec<PlannedConnector>,
    /// What becomes of each run that is given to a connector, in turn. The rest arrive.
    pub mishaps: Vec<Mishap>,

    pub downtimes: Vec<Downtime>,
    /// The app answers 429 to whatever comes while it is running so many.
    pub app_takes: usize,
    pub asked_wait: Duration,
    /// Of a request or a reply, between a function and AWS.
    pub longest_trip: Duration,
    pub ingress_instances: usize,
    pub platforms_retry: bool,
    /// What becomes of each notice, posted or forwarded, in turn. The rest are taken.
    pub receptions: Vec<Reception>,
}

#[derive(Clone, Debug)]
pub struct PlannedConnector {
    pub platforms: Vec<Adapter>,
    pub concurrency: u32,
    /// After each, it starts again under a new id.
    pub absences: Vec<Range<Duration>>,
    /// It says goodbye and hands its runs back. Otherwise it vanishes, and they with it.
    pub leaves_in_order: bool,
}

impl PlannedConnector {
    pub fn new(platforms: &[Adapter], concurrency: u32) -> Self {
        Self {
            platforms: platforms.into(),
            concurrency,
            absences: Vec::new(),
            leaves_in_order: false,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mishap {
    None,
    /// The answer that holds the run never arrives.
    LosesTheReply,
    /// Its first heartbeat is recorded, and no answer to that arrives.
    LosesTheConfirmation,
    /// It sends its first heartbeat only after so long.
    Stalls(Duration),
}

/// While the app does only one thing, whatever the event.
#[derive(Clone, Debug)]
pub struct Downtime {
    /// With none, every platform's.
    pub target: Option<Adapter>,
    pub during: Range<Duration>,
    pub behaviour: Behaviour,
    /// It begins by killing the runs that are under way.
    pub is_a_restart: bool,
    /// Those that report back are handed back instead.
    pub is_graceful: bool,
}

impl Downtime {
    pub fn outage(during: Range<Duration>, behaviour: Behaviour) -> Self {
        Self { target: None, during, behaviour, is_a_restart: false, is_graceful: false }
    }

    /// Only for an app at a URL.
    pub fn restart(at: Duration, takes: Duration) -> Self {
        Self { is_a_restart: true, ..Self::outage(at..at + takes, Behaviour::Unreachable) }
    }

    /// `at` is when the grace period ends.
    pub fn deploy(at: Duration, takes: Duration) -> Self {
        Self { is_graceful: true, ..Self::restart(at, takes) }
    }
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
    /// The id of whoever wrote it, if that was not the usual person.
    pub person: Option<String>,
    /// It is a stop for its whole channel.
    pub names_no_thread: bool,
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
    /// A 503 that comes only after so long.
    RetryLater(Duration),
    /// After so long, it kills the process that it shares with every other run that reports back.
    KillTheApp(Duration),
    /// The connection is refused.
    Unreachable,
    /// A proxy with no app behind it takes the connection, and closes it.
    HangUp,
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
    /// Its app shuts down halfway through its work.
    HandsBack,
    /// This replica has no helper yet, so it answers last if it is only offered callbacks.
    IgnoresAnOffer,
    /// The request's connection breaks just as its first heartbeat is on its way.
    RacesItsAnswer,
}

/// A variant's name, without its fields.
pub fn name_of(variant: impl fmt::Debug) -> String {
    format!("{variant:?}").chars().take_while(char::is_ascii_alphabetic).collect()
}

impl Planned {
    pub fn new(sample: Sample, tenant: &str, at: Duration, number: u64) -> Self {
        // Linear's times are in milliseconds, and no two events may share one.
        let draft = Draft::new(tenant, ((START + at).0 + number) * 1000);
        Self {
            sample,
            draft,
            deliveries: vec![at],
            runs: Vec::new(),
            is_deletion: false,
            person: None,
            names_no_thread: false,
        }
    }

    pub fn webhook(&self) -> Webhook {
        let mut webhook = self.draft.build(self.sample);
        if let Some(person) = self.person.as_deref()
            && webhook.body.starts_with(b"{")
        {
            webhook = edited(&webhook, |body| match body.get_mut("event") {
                Some(event) => event["user"] = person.into(),
                None => body["agentActivity"]["userId"] = person.into(),
            });
        }
        if self.names_no_thread && self.sample == Sample::SlackStop {
            webhook = edited(&webhook, |body| {
                (body["event"]["ts"], body["event"]["thread_ts"]) = Default::default();
            });
        }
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
            ("EXPIRY_GRACE", "10s"),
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

            is_crowded: false,
            limit_change: None,
            replays: Vec::new(),
            replays_at_last: true,

            plans: Vec::new(),
            default_plan: PlanTerms::default(),
            customers_tenants: Vec::new(),
            cancel: None,
            erasure: None,
            pause: None,
            workers_change: None,
            deploys: Vec::new(),
            loses_steps: false,
            held_back: 0,
            duplicates_one_in: Some(16),
            allows_recursion: *TEMPLATE_ALLOWS_RECURSION,

            has_helper: false,
            saves_checkpoints: false,
            cost_of_a_step: Money::ZERO,
            takes_messages: false,
            habits: Vec::new(),

            connectors: Vec::new(),
            mishaps: Vec::new(),

            downtimes: Vec::new(),
            app_takes: usize::MAX,
            asked_wait: ms(5000),

            longest_trip: ms(19),
            ingress_instances: 2,
            platforms_retry: true,
            receptions: Vec::new(),
        }
    }

    pub fn set(&mut self, name: &'static str, value: impl ToString) {
        self.variables.insert(name, value.to_string());
    }

    pub fn allow_five_minute_runs(&mut self) {
        self.set("HANDLER_TIMEOUT", "5m");
        self.set("WORKER_TIMEOUT", "330");
        self.variables.remove("DETACH_TIMEOUT");
    }

    /// For what is about a whole tenant, where one person's share would be reached first.
    pub fn each_from_another_person(mut self) -> Self {
        self.events.iter_mut().zip(0..).for_each(|(it, at)| it.person = Some(format!("U{at}")));
        self
    }

    pub fn allow_turns_of_an_hour(&mut self) {
        self.report_back("60s");
        self.set("HANDLER_TIMEOUT", "1h");
        self.set("WORKER_TIMEOUT", "330");
        self.set("DETACH_TIMEOUT", "6h");
    }

    /// About the most that Lambda's 15 minutes leave for a run that answers last.
    pub fn allow_turns_of_fourteen_minutes(&mut self) {
        self.set("HANDLER_TIMEOUT", "14m");
        self.set("WORKER_TIMEOUT", "870");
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
        self.set("CALLBACK_URL", "http://127.0.0.1:1");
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
        self.has_helper = true;
        self.set("HEARTBEAT_TIMEOUT", lease);
    }

    /// For an app at a URL. Each platform that any of them takes gets the target `connect`.
    pub fn connect(&mut self, connectors: Vec<PlannedConnector>) {
        for platform in connectors.iter().flat_map(|it| &it.platforms) {
            self.set(profile(*platform).variables.target, "connect");
        }
        self.set("CONNECT_TOKEN", "token");
        self.connectors = connectors;
    }

    pub fn require_callbacks(&mut self) {
        self.set("COMPLETION", "callback");
    }
}

impl fmt::Display for Scenario {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self {
            variables, faults, skew_ms, is_crowded, limit_change, shut, plans, pause, ..
        } = self;
        let Self { workers_change, deploys, habits, downtimes, wrong_path_for, .. } = self;
        writeln!(f, "{variables:?}")?;
        writeln!(f, "{faults:?}, skew {skew_ms} ms, crowded: {is_crowded}")?;
        writeln!(f, "{limit_change:?}, workers: {workers_change:?}, deploys: {deploys:?}")?;
        writeln!(f, "{plans:?}, shut: {shut:?}, paused: {pause:?}")?;
        writeln!(f, "{habits:?}, {downtimes:?}, wrong path for {wrong_path_for:?}")?;
        writeln!(f, "helper: {}, checkpoints: {}", self.has_helper, self.saves_checkpoints)?;
        let Self {
            default_plan,
            customers_tenants,
            cancel,
            erasure,
            cost_of_a_step,
            takes_messages,
            ..
        } = self;
        writeln!(
            f,
            "{default_plan:?}, one customer: {customers_tenants:?}, cancel: {cancel:?}, erasure: {erasure:?}"
        )?;
        writeln!(f, "a step costs {cost_of_a_step}, takes messages: {takes_messages}")?;
        writeln!(f, "{:?}, {:?}", self.connectors, self.mishaps)?;
        writeln!(f, "notices: {:?}, trial: {:?}", self.receptions, self.trial)?;
        self.events.iter().take(20).try_for_each(|event| writeln!(f, "{event:?}"))
    }
}

pub fn ms(millis: u64) -> Duration {
    Duration::from_millis(millis)
}
