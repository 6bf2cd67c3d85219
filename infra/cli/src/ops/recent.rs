//! The last few minutes of the logs, kept up to date, and what each tenant did in them.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use serde::Serialize;
use tidegate_runtime::model::{Adapter, Tenant, Timestamp, millis};

use super::logs::{Effort, LogLine, Pattern, Tail};
use super::{Deployment, EventFilter, EventList, OperationError};

/// About 100 MB.
const LINES_KEPT: usize = 200_000;

/// An app that acknowledges first answers this soon, even from the other side of the world.
const BARE_ACKNOWLEDGEMENT: Duration = Duration::from_millis(500);
/// Fewer runs than this say nothing of an app.
const RUNS_TO_JUDGE_BY: usize = 3;

/// It is apart from what it reads, which can then be shown while a slow read goes on.
pub struct RecentReader {
    span: Duration,
    tail: Tail,
}

#[derive(Default)]
pub struct Recent {
    /// Oldest first.
    lines: Vec<LogLine>,
    pub from: Timestamp,
    pub until: Timestamp,
    /// The end of the latest stretch between those that could not be read in full.
    gap_until: Option<Timestamp>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Tally {
    pub admitted: u64,
    /// Busy answers, of which an event can get several.
    pub rejected: u64,
    /// Those of the admitted that an open gate would have refused.
    pub would_reject: u64,
    pub parked: u64,
    /// Deliveries that were discarded, since their tenant is blocked.
    pub blocked: u64,
    /// These three were admitted, and then refused a run.
    pub over_rate: u64,
    pub over_budget: u64,
    pub bot_loop: u64,
    /// Those that have ended.
    pub runs: u64,
    pub failed_runs: u64,
    /// From admission to the first run, of the events whose first runs have ended.
    pub median_wait_ms: Option<u64>,
    pub longest_wait_ms: Option<u64>,
}

#[derive(Serialize)]
pub struct Traffic {
    /// Less than was asked for, if the logs held more than may be read at once.
    pub seconds: u64,
    /// False if some of that time could not be read, so that the counts are too low.
    pub complete: bool,
    #[serde(flatten)]
    pub total: Tally,
    /// The most refused first, and then the busiest.
    pub tenants: Vec<TenantTraffic>,
}

#[derive(Serialize)]
pub struct TenantTraffic {
    pub tenant: Tenant,
    #[serde(flatten)]
    pub tally: Tally,
}

/// What the sweeper found, each minute.
pub struct SweepSample {
    pub at: Timestamp,
    pub in_flight: u64,
    pub limit: u32,
    pub running: Option<u64>,
}

impl RecentReader {
    pub fn new(span: Duration) -> Self {
        let messages = EventFilter::MESSAGES.into_iter().flatten().chain(&["sweep", "not_told"]);
        let kinds = messages.map(|it| ("message", *it)).chain([("outcome", "*")]);
        Self { span, tail: Tail::new(Pattern::default().any_of(kinds), Timestamp::default()) }
    }

    /// Gives only what is new, for [`Recent::add`].
    pub async fn read(&mut self, deployment: &Deployment) -> Result<Recent, OperationError> {
        let is_first = self.tail.last_read().is_none();
        self.tail.skip_to(deployment.backend.now() - self.span);
        let reading = deployment.read_on(&mut self.tail, Effort::GLANCE, |_| false).await?;
        let until = self.tail.last_read().unwrap_or_default();
        let (start, gap_until) =
            if is_first { (reading.reached, None) } else { (None, reading.reached) };
        Ok(Recent {
            lines: reading.lines,
            from: start.unwrap_or_default().max(until - self.span),
            until,
            gap_until,
        })
    }
}

impl Recent {
    pub fn add(&mut self, newer: Self) {
        let lines = &mut self.lines;
        lines.extend(newer.lines);
        lines.sort_by_key(|line| line.at);
        let oldest_kept = lines.len().checked_sub(LINES_KEPT).map(|at| lines[at].at);
        (self.from, self.until) =
            (self.from.max(newer.from).max(oldest_kept.unwrap_or_default()), newer.until);
        self.gap_until = self.gap_until.max(newer.gap_until);
        lines.drain(..lines.partition_point(|line| line.at < self.from));
    }

    pub fn first_line_at(&self) -> Option<Timestamp> {
        self.lines.first().map(|line| line.at)
    }

    /// With no `tenants`.
    pub fn fleet_traffic(&self, span: Duration) -> Traffic {
        let (from, lines) = self.last(span);
        Traffic {
            complete: self.gap_until.is_none_or(|end| end < from),
            seconds: self.until.since(from).as_secs(),
            total: Tally::of(lines),
            tenants: Vec::new(),
        }
    }

    pub fn traffic(&self, span: Duration) -> Traffic {
        let (_, lines) = self.last(span);
        let mut by_tenant = BTreeMap::<_, Vec<_>>::new();
        for line in lines {
            line.tenant.iter().for_each(|tenant| by_tenant.entry(tenant).or_default().push(line));
        }
        let tenants = by_tenant
            .into_iter()
            .map(|(it, lines)| TenantTraffic { tenant: it.clone(), tally: Tally::of(lines) });
        let mut tenants = Vec::from_iter(tenants.filter(|it| it.tally != Tally::default()));
        tenants.sort_by_key(|TenantTraffic { tally, .. }| {
            Reverse((tally.turned_away(), tally.admitted))
        });
        Traffic { tenants, ..self.fleet_traffic(span) }
    }

    /// The tenants that have had an event end so.
    pub fn tenants_with(&self, outcome: &str, span: Duration) -> BTreeSet<&Tenant> {
        let lines = self.last(span).1.iter().filter(|it| it.outcome.as_deref() == Some(outcome));
        lines.filter_map(|it| it.tenant.as_ref()).collect()
    }

    /// The fleet's, from `from` and up to `until`.
    pub fn tally(&self, from: Timestamp, until: Timestamp) -> Tally {
        Tally::of(self.between(from, until))
    }

    /// As the feed stood at `until`.
    pub fn events(&self, filter: &EventFilter, until: Timestamp) -> EventList {
        filter.list(self.between(self.from, until + Duration::from_millis(1)), usize::MAX)
    }

    /// A warning for each target whose answers ended nine in ten of its successful runs at once.
    pub fn bare_acknowledgements(&self) -> Vec<String> {
        let warning = |adapter: &Adapter| {
            let is_its =
                |line: &&LogLine| line.tenant.as_ref().is_some_and(|it| it.adapter() == *adapter);
            let runs = self.lines.iter().filter(|line| line.message == "run_ended").filter(is_its);
            let is_bare = |line: &&LogLine| {
                line.answered_last == Some(true) && line.run_ms < Some(millis(BARE_ACKNOWLEDGEMENT))
            };
            let (bare, all) = (runs.clone().filter(is_bare).count(), runs.count());
            (bare >= RUNS_TO_JUDGE_BY && bare * 10 >= all * 9).then(|| format!(
                "{bare} of {adapter}'s last {all} runs ended as quickly as a bare acknowledgement would. If the \
                 app works after it answers, that work is outside the limits: add the helper, as docs/frameworks.md shows"
            ))
        };
        Adapter::ALL.iter().filter_map(warning).collect()
    }

    pub fn has_a_run_that_answered_last(&self) -> bool {
        self.lines.iter().any(|line| line.answered_last == Some(true))
    }

    /// One for each request that was given up without a word to its person, oldest first.
    pub fn reasons_nobody_was_told(&self) -> impl Iterator<Item = &str> {
        let lines = self.lines.iter().filter(|line| line.message == "not_told");
        lines.map(|line| line.error.as_deref().unwrap_or_default())
    }

    pub fn sweeps(&self) -> impl Iterator<Item = SweepSample> {
        self.lines.iter().filter(|line| line.message == "sweep").filter_map(|line| {
            Some(SweepSample {
                at: line.at,
                in_flight: line.in_flight? + line.excess.unwrap_or(0),
                limit: line.limit?,
                running: line.running,
            })
        })
    }

    /// As much of that time as was read: its start, and its lines.
    fn last(&self, span: Duration) -> (Timestamp, &[LogLine]) {
        let from = self.from.max(self.until - span);
        (from, self.between(from, Timestamp(u64::MAX)))
    }

    fn between(&self, from: Timestamp, until: Timestamp) -> &[LogLine] {
        let [start, end] = [from, until].map(|time| self.lines.partition_point(|it| it.at < time));
        &self.lines[start..end.max(start)]
    }
}

impl Tally {
    /// The deliveries that were not admitted or were refused a run, or that only a trial let in.
    pub fn turned_away(&self) -> u64 {
        let at_the_gate = self.rejected + self.parked + self.would_reject + self.blocked;
        at_the_gate + self.over_rate + self.over_budget + self.bot_loop
    }

    fn of<'a>(lines: impl IntoIterator<Item = &'a LogLine>) -> Self {
        let (mut tally, mut waits) = (Self::default(), Vec::new());
        for line in lines {
            tally.admitted += u64::from(line.is_admission());
            tally.rejected += u64::from(line.is_rejection());
            tally.would_reject += u64::from(line.message == "would_reject");
            tally.parked += u64::from(line.message == "parked");
            tally.blocked += u64::from(line.message == "blocked");
            let ended_as = |outcome| u64::from(line.outcome.as_deref() == Some(outcome));
            tally.over_rate += ended_as("over-rate");
            tally.over_budget += ended_as("over-budget");
            tally.bot_loop += ended_as("bot-loop");
            tally.runs += u64::from(line.run_ms.is_some());
            tally.failed_runs += u64::from(line.message == "run_failed");
            waits.extend(line.wait_ms);
        }
        waits.sort_unstable();
        Self {
            median_wait_ms: waits.get(waits.len() / 2).copied(),
            longest_wait_ms: waits.last().copied(),
            ..tally
        }
    }
}
