//! Settings, checked once at start. `docs/settings.md` describes each.

mod callbacks;
mod choices;
mod limits;
mod platform_settings;
mod resources;
mod selectors;
mod stop_words;
#[cfg(test)]
mod tests;
mod timeouts;
mod warnings;

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

pub use callbacks::Callbacks;
pub use choices::{Dispatch, NotFound};
use http::HeaderValue;
use humantime::format_duration;
pub use platform_settings::{PlatformSettings, Target, secret_variables};
pub use resources::Resources;
pub use selectors::Selectors;
use stop_words::StopWords;
pub use timeouts::LONGEST_TICKET;
use timeouts::Timeouts;

use crate::model::{
    Adapter, Envelope, Invalid, Limits, NoticeMode, Shape, Strategy, Summary, Timestamp, connect,
    name,
};
use crate::platform::{self, Delivery, Secrets, Verified};
use crate::ports::parse::{choice, duration_up_to, number, switch};
use crate::ports::{Queue, Reader, SettingsError, Variables};

/// Why an event of a type that is not wanted is ignored.
pub const FILTERED: &str = "filtered";

/// The longest that a run or a wait may be set to.
const LONGEST_WAIT: Duration = Duration::from_secs(12 * 3600);

/// The longest that Lambda is sure to allow.
const LAMBDA_TIMEOUT: Duration = Duration::from_secs(900);

/// After that, its `response_url` takes no answer.
const COMMAND_LIFE: Duration = Duration::from_secs(30 * 60);
/// An event's record must outlast this, the event's time on a queue, and its dead letter.
const LONGEST_PARKING: Duration = Duration::from_secs(3 * 24 * 3600);

const HIGHEST_MAX_ATTEMPTS: u32 = 25;

/// Each takes 16 bytes of its conversation's record.
const HIGHEST_MAX_BOT_TURNS: u32 = 1000;

/// Which secrets must be there.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    Ingress,
    Worker,
    /// The function that connectors call.
    Switchboard,
    /// The sweeper and the CLI, which are given none.
    Maintenance,
}

#[derive(Clone)]
pub struct Settings {
    pub dispatch: Dispatch,
    pub limits: Limits,
    pub detach_timeout: Duration,
    pub expiry_grace: Duration,
    /// For a run that answers last, or is in the worker. One that reports back has its own.
    pub handler_timeout: Duration,
    pub worker_timeout: Duration,
    pub max_attempts: u32,
    pub retry_backoff: Duration,
    /// Whether a tenant is held to its share of the backlog, besides the two plain limits.
    pub has_backlog_shares: bool,
    pub strategy: Strategy,
    pub debounce_interval: Duration,
    /// The messages from bots that may run in a row in one conversation. 0 is any number.
    pub max_bot_turns: u32,
    stop_words: StopWords,
    pub notices: NoticeMode,
    pub wait_notice_after: Duration,
    pub pass_through: Selectors,
    /// With none, nothing is parked.
    pub park_at_retry: Option<u32>,
    pub park_timeout: Duration,
    /// For each tenant of a platform that never retries. No variable sets it.
    pub most_parked: u64,
    platforms: BTreeMap<Adapter, PlatformSettings>,
    pub not_found: NotFound,
    pub keeps_error_body: bool,
    /// With none, a run ends when its target answers.
    pub callbacks: Option<Callbacks>,
    /// With none, connectors get 404.
    pub connect_tokens: Option<Secrets>,
    pub message_bytes: usize,
    /// The same in all of a stack's functions, and in no other stack.
    pub gate_id: HeaderValue,
}

impl Settings {
    pub fn load(
        variables: &Variables,
        purpose: Purpose,
    ) -> Result<(Self, Resources), SettingsError> {
        let mut reader = Reader::new(variables);
        let (settings, resources) =
            (Self::read(&mut reader, purpose), Resources::read(&mut reader));
        reader.finish((settings, resources))
    }

    /// The name of every setting.
    pub fn variable_names() -> BTreeSet<String> {
        let none = Variables::default();
        let mut reader = Reader::new(&none);
        Self::read(&mut reader, Purpose::Maintenance);
        reader.names_read
    }

    pub fn parse(variables: &Variables, purpose: Purpose) -> Result<Self, SettingsError> {
        let mut reader = Reader::new(variables);
        let settings = Self::read(&mut reader, purpose);
        reader.finish(settings)
    }

    fn read(reader: &mut Reader<'_>, purpose: Purpose) -> Self {
        let wait = duration_up_to(LONGEST_WAIT);
        let dispatch = reader.or("DISPATCH", "deferred", choice);
        let timeouts = Timeouts::read(reader);
        let handler_timeout = timeouts.answering_last;
        let platforms = BTreeMap::from_iter(
            Adapter::ALL.iter().map(|it| (*it, PlatformSettings::read(reader, *it, purpose))),
        );
        let callbacks = Callbacks::read(reader, purpose, &platforms, timeouts.reporting_back);
        let longest_invocation = if callbacks.is_some() { LAMBDA_TIMEOUT } else { Duration::MAX };
        let settings = Self {
            dispatch,
            limits: Limits::read(reader, dispatch),
            detach_timeout: timeouts.ticket,
            expiry_grace: reader.or("EXPIRY_GRACE", "60s", &wait),
            handler_timeout,
            worker_timeout: reader
                .optional("WORKER_TIMEOUT", &wait)
                .unwrap_or(longest_invocation.min(handler_timeout + Duration::from_secs(2))),
            max_attempts: reader.or("MAX_ATTEMPTS", "3", number(1..=HIGHEST_MAX_ATTEMPTS)),
            retry_backoff: reader.or("RETRY_BACKOFF", "5s", &wait),
            has_backlog_shares: reader.or("BACKLOG_SHARES", "on", switch),
            strategy: reader.or("STRATEGY", "serial", choice),
            debounce_interval: reader.or("DEBOUNCE_INTERVAL", "1500ms", &wait),
            max_bot_turns: reader.or("MAX_BOT_TURNS", "0", |text| {
                number(0..=HIGHEST_MAX_BOT_TURNS)(if text.eq_ignore_ascii_case("none") {
                    "0"
                } else {
                    text
                })
            }),
            stop_words: reader.optional("STOP_WORDS", StopWords::parse).unwrap_or_default(),
            notices: reader.or("NOTICES", "owed", choice),
            wait_notice_after: reader.or("WAIT_NOTICE_AFTER", "10s", &wait),
            pass_through: reader.or("PASS_THROUGH", "default", Selectors::parse_shapes),
            park_at_retry: reader.or("PARK_AT_RETRY", "3", |text| {
                let is_off = text.eq_ignore_ascii_case("off");
                if is_off {
                    Ok(None)
                } else {
                    number(1..=3)(text).map(Some).map_err(|why| why + ", or off")
                }
            }),
            park_timeout: reader.or("PARK_TIMEOUT", "6h", duration_up_to(LONGEST_PARKING)),
            most_parked: 10_000,
            platforms,
            gate_id: name::digest(reader.variables.get(Queue::Main.variable()).unwrap_or_default())
                .try_into()
                .expect("hexadecimal is valid in a header"),
            not_found: reader.or("TARGET_404", "check", choice),
            keeps_error_body: reader.or("KEEP_ERROR_BODY", "false", switch),
            callbacks,
            connect_tokens: reader.text(connect::TOKEN_VARIABLE).and_then(Secrets::parse),
            message_bytes: reader.or("QUEUE_MESSAGE_BYTES", "1048576", number(128 << 10..=1 << 20))
                as usize,
        };
        settings.check_together(reader, purpose);
        settings
    }

    fn check_together(&self, reader: &mut Reader<'_>, purpose: Purpose) {
        let waits = self.callbacks.is_none() && !reader.could_not_parse("COMPLETION");
        let worker = waits.then_some(("WORKER_TIMEOUT", self.worker_timeout));
        for (name, bound) in worker.into_iter().chain([("DETACH_TIMEOUT", self.detach_timeout)]) {
            let are_as_given =
                !reader.could_not_parse("HANDLER_TIMEOUT") && !reader.could_not_parse(name);
            if are_as_given && self.handler_timeout > bound {
                let (handler, bound) =
                    (format_duration(self.handler_timeout), format_duration(bound));
                let why =
                    format!("{handler} exceeds {name} ({bound}), which would cut the run short");
                reader.mistake("HANDLER_TIMEOUT", why);
            }
        }
        if self.strategy.waits_for_quiet() && self.debounce_interval >= self.detach_timeout {
            reader.mistake("DEBOUNCE_INTERVAL", "every message would outlast DETACH_TIMEOUT");
        }
        if purpose == Purpose::Ingress && !self.platforms().any(PlatformSettings::is_on) {
            let names = Vec::from_iter(platform::profiles().map(|it| it.variables.secret));
            let others = name::one_of(&names[1..]);
            reader.mistake(
                names[0],
                format!("set this, or {others}; with none, no webhook can be taken"),
            );
        }
    }

    /// How long after a ticket's deadline the sweeper frees its slots, if no state is stored for it.
    /// A run that release 0.1 began has none, and learns of its deadline only at its next heartbeat.
    pub fn slots_kept_for(&self) -> Duration {
        self.expiry_grace + self.callbacks.as_ref().map_or(Duration::ZERO, |it| it.lease)
    }

    pub fn platform(&self, adapter: Adapter) -> &PlatformSettings {
        &self.platforms[&adapter]
    }

    /// Every platform's, whether it is on or not.
    pub fn platforms(&self) -> impl Iterator<Item = &PlatformSettings> {
        self.platforms.values()
    }

    /// Those that are on. The sweeper and the CLI have no secrets to tell that by, and so take all.
    pub fn platforms_in_use(&self) -> Vec<Adapter> {
        let on = Vec::from_iter(self.platforms().filter(|it| it.is_on()).map(|it| it.adapter));
        if on.is_empty() { Adapter::ALL.into() } else { on }
    }

    pub fn classify(&self, request: &Verified<'_>) -> Result<Delivery, Invalid> {
        Ok(match self.platform(request.adapter).own.classify(request)? {
            Delivery::Work(event) => match self.stop_words.apply(event, &request.payload) {
                event if self.filters_out(&event) => Delivery::Ignored(event, FILTERED),
                event => Delivery::Work(event),
            },
            other => other,
        })
    }

    pub fn passes_through(&self, event: &Summary) -> bool {
        self.dispatch == Dispatch::Sync || self.pass_through.matches_its_shape(event)
    }

    /// Whether the platform's runs can report back, and so whether its app can have a helper.
    pub fn has_callbacks_for(&self, adapter: Adapter) -> bool {
        let platform = self.platform(adapter);
        self.callbacks.as_ref().is_some_and(|it| it.are_for_apps)
            && (platform.targets_a_url() || platform.targets_connectors())
    }

    pub fn is_for_a_connector(&self, event: &Summary) -> bool {
        self.platform(event.tenant.adapter()).targets_connectors()
    }

    pub fn has_connectors(&self) -> bool {
        self.platforms().any(PlatformSettings::targets_connectors)
    }

    /// It is not known until a run has begun whether it will report back.
    pub fn longest_run(&self) -> Duration {
        self.callbacks.as_ref().map_or(self.handler_timeout, |it| it.run_timeout)
    }

    /// The time that a ticket of this life must have left for a run to start.
    pub fn minimum_run_time(&self, life: Duration) -> Duration {
        self.longest_run().min(life / 2)
    }

    /// It goes by the ticket's own life, since a deploy may have changed the setting.
    pub fn latest_start<Body>(&self, envelope: &Envelope<Body>) -> Timestamp {
        let deadline = match envelope.event.shape {
            Shape::Command => envelope.ticket.deadline().min(envelope.admitted_at + COMMAND_LIFE),
            _ => envelope.ticket.deadline(),
        };
        deadline - self.minimum_run_time(deadline.since(envelope.admitted_at))
    }

    /// How long after its admission an event can still start.
    pub fn longest_wait(&self) -> Duration {
        self.detach_timeout - self.minimum_run_time(self.detach_timeout)
    }

    /// Whether a delivery that would be rejected is parked instead.
    pub fn parks(&self, event: &Summary, retry: u32) -> bool {
        let is_its_last_chance = self.park_at_retry.is_some_and(|first| retry >= first)
            || platform::is_sent_only_once(event);
        event.shape == Shape::Event && is_its_last_chance
    }

    /// A stop or an uninstall is never filtered out: the work it cancels was not.
    fn filters_out(&self, event: &Summary) -> bool {
        let wanted = self.platform(event.tenant.adapter()).events.as_ref();
        event.shape == Shape::Event
            && !event.is_stop()
            && !self.pass_through.matches_its_shape(event)
            && wanted.is_some_and(|it| !it.matches(event))
    }
}
