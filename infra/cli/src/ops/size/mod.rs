//! Proposes limits from the traffic in the logs, by the rules of `docs/sizing.md`.

mod peaks;

use std::time::Duration;

use peaks::Demand;
pub use peaks::Peaks;
use serde::Serialize;
use tidegate_runtime::config::{LONGEST_TICKET, Settings};
use tidegate_runtime::model::Limits;

use super::logs::{ADMISSIONS, Effort, Pattern, RUN_ENDS};
use super::{Deployment, OperationError, brief_duration};

/// A quarter more than the busiest minute kept busy, of which a tenth is the scheduler's headroom.
const WORKERS_MARGIN: f64 = 1.25;
/// With backlog shares one tenant may fill only four fifths, and the rest is for growth.
const BACKLOG_MARGIN: u64 = 2;
/// With fewer, the scheduler keeps none for quiet tenants.
const FEWEST_WORKERS: u32 = 4;
/// The scheduler keeps a tenth of the invocations for looking at messages.
const MOST_WORKERS: u32 = Limits::MAX_WORKERS * 9 / 10;
const SMALLEST_BACKLOG: u32 = 48;

#[derive(Serialize)]
pub struct Sizing {
    /// The first and last of the lines that were read.
    pub from: String,
    pub until: String,
    /// False if the logs held more than may be read at once, so that only the newest were.
    pub complete: bool,
    pub peaks: Peaks,
    pub proposals: Vec<Proposal>,
}

#[derive(Serialize)]
pub struct Proposal {
    pub setting: &'static str,
    /// A duration is in seconds.
    pub now: u64,
    pub proposed: u64,
    pub why: String,
}

impl Deployment {
    /// `wait` is the longest that an event should wait for a worker.
    pub async fn size(&self, since: Duration, wait: Duration) -> Result<Sizing, OperationError> {
        let messages =
            [ADMISSIONS, RUN_ENDS, &["admission_rejected", "parked", "would_reject", "ended"]]
                .concat();
        let (pattern, now) = (
            Pattern::default().any_of(messages.iter().map(|it| ("message", it))),
            self.backend.now(),
        );
        let reading =
            self.read_logs(&pattern, now - since..=now, Effort::SURVEY, |_| false).await?;
        let demand = Demand::of(&reading.lines, now).ok_or_else(|| {
            let why = "the logs of that time have no event that has run: give a longer --since, or wait for traffic";
            OperationError::Invalid(why.into())
        })?;
        let limits = self.fleet_limits().await?;
        Ok(Sizing {
            from: demand.from.to_string(),
            until: demand.until.to_string(),
            complete: reading.reached.is_none(),
            proposals: propose(&demand, wait, &self.settings, &limits),
            peaks: demand.peaks,
        })
    }
}

fn propose(demand: &Demand, wait: Duration, settings: &Settings, limits: &Limits) -> Vec<Proposal> {
    let peaks = &demand.peaks;
    let seconds_each = peaks.mean_work_ms as f64 / 1000.0;
    let busy = peaks.events_in_a_minute as f64 / 60.0 * seconds_each;
    let fewest = ((busy * WORKERS_MARGIN).ceil() as u32).clamp(FEWEST_WORKERS, MOST_WORKERS);
    let too_few = Vec::from_iter(fewest..MOST_WORKERS)
        .partition_point(|it| demand.forecast(*it).longest_wait > wait);
    let workers = fewest + too_few as u32;
    let forecast = demand.forecast(workers);
    let fleets = forecast.in_flight.max(peaks.in_flight);
    let tenants = forecast.tenant_in_flight.max(peaks.tenant_in_flight);
    let backlog = (fleets * BACKLOG_MARGIN).clamp(SMALLEST_BACKLOG.into(), Limits::MAX.into());

    let proposal =
        |setting, now: u32, proposed, why| Proposal { setting, now: now.into(), proposed, why };
    let (ceiling, ceiling_why) = match (settings.has_backlog_shares, peaks.tenants) {
        (true, _) => (0, "each tenant is held to its share of the backlog without one".into()),
        (false, ..=1) => (0, "there is only one tenant".into()),
        (false, _) => (
            (tenants * 3 / 2).clamp(backlog / 4, backlog),
            format!("half as much again as one tenant's {tenants}, or a quarter of the backlog"),
        ),
    };
    let mut proposals = vec![
        proposal(
            "WORKER_CONCURRENCY",
            limits.workers,
            workers.into(),
            format!(
                "the busiest minute keeps {busy:.1} busy, and with {workers} the longest wait would be {}",
                brief_duration(forecast.longest_wait)
            ),
        ),
        proposal(
            "MAX_DETACHED",
            limits.global,
            backlog,
            format!(
                "twice the {fleets} that were in flight, or would be with {workers} workers, and at least {SMALLEST_BACKLOG}"
            ),
        ),
        proposal("MAX_DETACHED_PER_TENANT", limits.per_tenant, ceiling, ceiling_why),
    ];
    // A tenth of the workers may be kept from a flood.
    let drain = Duration::from_secs_f64(backlog as f64 * seconds_each / (f64::from(workers) * 0.9));
    if drain > settings.longest_wait() {
        let life = (drain + drain.min(settings.longest_run())).min(LONGEST_TICKET);
        let why = format!(
            "a full backlog takes {} s to drain, and its last run needs time too",
            drain.as_secs()
        );
        let now = settings.detach_timeout.as_secs() as u32;
        proposals.push(proposal("DETACH_TIMEOUT", now, life.as_secs().next_multiple_of(60), why));
    }
    proposals
}

#[cfg(test)]
mod tests {
    use serde_json::json;
    use tidegate_runtime::config::Purpose;
    use tidegate_runtime::model::{Ticket, Timestamp};
    use tidegate_runtime::ports::Variables;

    use super::*;
    use crate::ops::logs::LogLine;

    /// Each event is a tenant, when it came and how long it ran, in seconds. None had to wait.
    fn proposed(events: &[(u32, u64, u64)], rejected: u64, variables: &[(&str, &str)]) -> Vec<u64> {
        let mut lines = Vec::new();
        for (number, (tenant, at, run)) in events.iter().enumerate() {
            let ticket = Ticket::new(Timestamp(1 << 40), number as u128);
            let line = |at: u64, mut fields: serde_json::Value| {
                (fields["ticket"], fields["tenant"]) =
                    (json!(ticket), json!(format!("slack:T{tenant}")));
                fields["event"] = number.to_string().into();
                LogLine::at(at * 1000, fields)
            };
            lines.push(line(*at, json!({ "message": "admitted" })));
            lines.push(line(at + run, json!({ "message": "run_ended", "run_ms": run * 1000 })));
            lines.push(line(at + run, json!({ "message": "ended" })));
        }
        // The platform sends each three times.
        lines.extend((0..3 * rejected).map(|number| {
            let event = format!("rejected {}", number % rejected);
            LogLine::at(
                0,
                json!({ "message": "admission_rejected", "tenant": "slack:T1", "event": event }),
            )
        }));
        lines.sort_by_key(|line| line.at);
        let settings =
            Settings::parse(&Variables::from_iter(variables.to_vec()), Purpose::Maintenance)
                .unwrap();
        let demand = Demand::of(&lines, Timestamp(1 << 39)).unwrap();
        propose(&demand, Duration::from_secs(45), &settings, &settings.limits)
            .iter()
            .map(|it| it.proposed)
            .collect()
    }

    #[test]
    fn a_steady_two_a_second_of_twenty_seconds_needs_fifty_workers() {
        let events = Vec::from_iter((0..1200).map(|number| (number as u32 % 2, number / 2, 20)));
        assert_eq!(proposed(&events, 0, &[("BACKLOG_SHARES", "off")]), [50, 80, 30]);
        assert_eq!(proposed(&events, 0, &[]), [50, 80, 0]);
    }

    #[test]
    fn rejected_events_are_demand_too_and_their_retries_are_not() {
        assert_eq!(proposed(&[(1, 0, 6); 10], 190, &[]), [25, 400, 0]);
    }

    #[test]
    fn a_burst_gets_the_workers_that_keep_its_last_event_within_the_wait() {
        assert_eq!(proposed(&[(1, 0, 24); 200], 0, &[])[0], 100);
        assert_eq!(proposed(&[(1, 0, 8); 600], 0, &[])[0], 100);
        assert_eq!(proposed(&[(1, 0, 46); 60], 0, &[])[0], 60);
    }

    #[test]
    fn a_ticket_is_lengthened_if_a_full_backlog_would_outlast_it() {
        let short = [("DETACH_TIMEOUT", "1m"), ("HANDLER_TIMEOUT", "30s")];
        assert_eq!(proposed(&[(1, 0, 6); 200], 0, &short), [25, 400, 0, 180]);
    }
}
