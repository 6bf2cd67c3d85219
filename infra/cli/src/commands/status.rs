//! `tidegate status`

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::fmt;
use std::io::IsTerminal;
use std::time::Duration;

use anyhow::{Context, Result};
use futures::future::try_join_all;
use serde::Serialize;
use tidegate::Tenant;
use tidegate::internal::{Counters, Dispatch, Queue, STOP_SLOTS, Scope, millis};

use crate::deployment::{Deployment, Depth};
use crate::output::{Format, age, say, table};

const BUSIEST_TENANTS: &str =
    r#"filter ispresent(status) | stats count() as deliveries by tenant | sort deliveries desc"#;
const TENANTS_SHOWN: usize = 10;
const BAR_WIDTH: u64 = 24;
const WATCH_INTERVAL: Duration = Duration::from_secs(2);
const CLEAR_SCREEN: &str = "\x1b[H\x1b[2J";

#[derive(clap::Args)]
pub struct Options {
    /// Show it again every two seconds, until interrupted
    #[arg(long)]
    watch: bool,
}

#[derive(Serialize)]
pub struct Status {
    admission: String,
    dispatch: String,
    limit: u32,
    pub in_flight: u64,
    stops_in_flight: u64,
    /// Busiest first.
    pub tenants: Vec<TenantUse>,
    blocked: Vec<Tenant>,
    oldest_ticket_ms: Option<u64>,
    queues: BTreeMap<String, Depth>,
    dead_letters: u64,
    /// Tenants with no ceiling have no counter, and the logs must say who is busy.
    #[serde(skip_serializing_if = "Option::is_none")]
    log_query: Option<String>,
}

#[derive(Serialize)]
pub struct TenantUse {
    tenant: Tenant,
    pub in_flight: u64,
    limit: Option<u32>,
}

pub async fn run(deployment: &Deployment, options: Options, format: Format) -> Result<()> {
    if !options.watch {
        return format.print(&Status::read(deployment).await?);
    }
    loop {
        let status = Status::read(deployment).await;
        if !format.json {
            let clear = if std::io::stdout().is_terminal() { CLEAR_SCREEN } else { "\n" };
            say(format_args!("{clear}{}", deployment.backend.now()))?;
        }
        match status {
            Ok(status) => format.print(&status)?,
            // Trouble is when someone is watching.
            Err(error) => eprintln!("error: {error:#}"),
        }
        tokio::time::sleep(WATCH_INTERVAL).await;
    }
}

impl Status {
    pub async fn read(deployment: &Deployment) -> Result<Self> {
        let counters = Counters::new(deployment.backend.clone());
        let queues = deployment
            .resources
            .work_queues()
            .into_iter()
            .chain([Queue::Parked, Queue::DeadLetters]);
        let depths =
            queues.map(async |queue| Ok((queue.to_string(), deployment.depth(queue).await?)));
        let (shards, overrides, depths) = futures::try_join!(
            async { counters.all(deployment.deadline()).await.context("cannot read the counters") },
            deployment.overrides(),
            try_join_all(depths),
        )?;
        let (limits, queues) =
            (overrides.over(&deployment.settings.limits), BTreeMap::from_iter(depths));

        let mut by_scope = BTreeMap::<&Scope, u64>::new();
        shards
            .iter()
            .for_each(|shard| *by_scope.entry(&shard.scope).or_default() += shard.in_flight);
        let mut tenants = Vec::new();
        for (scope, in_flight) in &by_scope {
            if let (Scope::Tenant(tenant), 1..) = (scope, in_flight) {
                tenants.push(TenantUse {
                    tenant: tenant.clone(),
                    in_flight: *in_flight,
                    limit: limits.ceiling(tenant),
                });
            }
        }
        tenants.sort_by_key(|tenant| Reverse(tenant.in_flight));
        let oldest = shards.iter().flat_map(|shard| &shard.holders).min();
        let (now, life) = (deployment.backend.now(), deployment.settings.detach_timeout);
        Ok(Self {
            admission: limits.admission.to_string(),
            dispatch: deployment.settings.dispatch.to_string(),
            limit: limits.global,
            in_flight: by_scope.get(&Scope::Global).copied().unwrap_or(0),
            stops_in_flight: by_scope.get(&Scope::Stops).copied().unwrap_or(0),
            tenants,
            blocked: overrides.blocked.into_iter().collect(),
            oldest_ticket_ms: oldest.map(|ticket| millis(ticket.age(now, life))),
            dead_letters: queues[&Queue::DeadLetters.to_string()].total(),
            queues,
            log_query: (limits.per_tenant == 0).then(|| deployment.log_query(BUSIEST_TENANTS)),
        })
    }
}

fn gauge(name: impl fmt::Display, used: u64, limit: Option<u32>) -> [String; 3] {
    let Some(limit) = limit.map(u64::from) else {
        return [name.to_string(), used.to_string(), String::new()];
    };
    let filled = (used * BAR_WIDTH).div_ceil(limit.max(1)).min(BAR_WIDTH) as usize;
    let bar = "█".repeat(filled) + &"░".repeat(BAR_WIDTH as usize - filled);
    [name.to_string(), format!("{used} of {limit}"), bar]
}

impl fmt::Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Admission is {}.", self.admission)?;
        if self.dispatch == Dispatch::Sync.to_string() {
            write!(f, " Dispatch is sync, so the limits are not in use.")?;
        }
        if let Some(oldest) = self.oldest_ticket_ms {
            write!(f, " The oldest ticket is {} old.", age(Duration::from_millis(oldest)))?;
        }
        let mut gauges = vec![gauge("fleet", self.in_flight, Some(self.limit))];
        gauges.extend(
            (self.stops_in_flight > 0)
                .then(|| gauge("stops", self.stops_in_flight, Some(STOP_SLOTS))),
        );
        gauges.extend(
            self.tenants
                .iter()
                .take(TENANTS_SHOWN)
                .map(|it| gauge(&it.tenant, it.in_flight, it.limit)),
        );
        write!(f, "\n\n{}", table(["counter", "in flight", ""], gauges))?;
        if self.tenants.len() > TENANTS_SHOWN {
            write!(
                f,
                "\nand {} more tenants, which --json lists",
                self.tenants.len() - TENANTS_SHOWN
            )?;
        }
        let depths = self
            .queues
            .iter()
            .map(|(name, it)| [name.clone(), it.waiting.to_string(), it.hidden.to_string()]);
        write!(f, "\n\n{}", table(["queue", "waiting", "taken"], depths))?;
        if !self.blocked.is_empty() {
            write!(
                f,
                "\n\nBlocked: {}",
                Vec::from_iter(self.blocked.iter().map(Tenant::to_string)).join(", ")
            )?;
        }
        self.log_query.iter().try_for_each(|query| {
            write!(
                f,
                "\n\nTenants with no ceiling are not counted. To see the busiest, look {query}"
            )
        })
    }
}
