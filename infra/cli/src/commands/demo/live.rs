//! The demo for the console: quiet tenants, a flood that comes in waves, and a model that goes down.

use std::ops::Range;
use std::time::Duration;

use anyhow::Result;
use futures::StreamExt;
use futures::stream::FuturesUnordered;
use tidegate::{Bot, Event, Failure};
use tidegate_runtime::model::{Budget, Plan, PlanName};
use tidegate_runtime::platform::Draft;
use tidegate_runtime::store::Change;
use tidegate_runtime::telemetry::json_lines;
use tokio::time::{Instant, MissedTickBehavior, interval, sleep};

use super::flood::deliver_with_retries;
use crate::Stack;
use crate::commands::console;
use crate::discovery::{Address, Place};
use crate::output::{Format, tell};

/// The local stack keeps every event's record in memory.
const TRAFFIC_LASTS: Duration = Duration::from_secs(30 * 60);
const TICK: Duration = Duration::from_millis(100);
/// In seconds: the length of a round, and when in it the flood and the outage come.
const ROUND: u64 = 90;
const FLOOD: Range<u64> = 4..30;
const OUTAGE: Range<u64> = 52..60;

const NOISY: &str = "T0NOISY";
const QUIET: [&str; 8] =
    ["T0ALDER", "T0BIRCH", "T0CEDAR", "T0ELM", "T0HAZEL", "T0LARCH", "T0ROWAN", "T0WILLOW"];
/// The bot cannot handle a message that says this.
const POISON: &str = "summarise the archive";

pub async fn run(options: console::Options, format: Format) -> Result<()> {
    let start = Instant::now();
    let stack = Stack::builder(bot(start))
        .set("MAX_DETACHED", "60")
        .set("WORKER_CONCURRENCY", "12")
        .start()
        .await?;
    let logs = stack.engines().logs.clone();
    tracing::subscriber::set_global_default(json_lines(move |line| logs.push(line)))?;
    let (port, deployment) = (stack.port(), stack.deployment());
    let budget = |text| Budget::parse_renewing(text).map_err(anyhow::Error::msg);
    let plan = Plan { spend: Some(budget("200/day")?), ..Plan::default() };
    deployment.change(Change::Plan(PlanName::default(), Some(plan))).await?;
    let plan = Plan { weight: Some(4), spend: Some(budget("500/month")?), ..Plan::default() };
    let name: PlanName = "pro".parse().map_err(anyhow::Error::msg)?;
    deployment.change(Change::Plan(name.clone(), Some(plan))).await?;
    deployment.assign(name, &["slack:T0ALDER".parse()?, "slack:T0CEDAR".parse()?], || {}).await?;
    tell(format_args!(
        "Every {ROUND} s, one tenant floods the bot and then its model goes down. Other commands reach this stack with --local {port}."
    ));
    let traffic = async {
        send_traffic(&stack, start).await;
        tell("The demo's traffic has ended.");
        std::future::pending().await
    };
    tokio::select! {
        ended = console::run(Address { place: Place::Local { port }, url: None }, "demo".into(), options, format) => ended,
        never = traffic => never,
    }
}

fn is_during(part: Range<u64>, start: Instant) -> bool {
    part.contains(&(start.elapsed().as_secs() % ROUND))
}

fn bot(start: Instant) -> Bot {
    Bot::new(move |event: Event| async move {
        if is_during(OUTAGE, start) {
            return Err(Failure::retry_after(Duration::ZERO, "the model answered 429"));
        }
        sleep(Duration::from_millis(fastrand::u64(1000..3000))).await;
        event.add_cost(f64::from(fastrand::u8(1..10)) / 100.0).await?;
        if str::from_utf8(event.body()).is_ok_and(|body| body.contains(POISON)) {
            return Err(Failure::permanent("the prompt is longer than the model takes"));
        }
        Ok(())
    })
}

async fn send_traffic(stack: &Stack, start: Instant) {
    let (mut ticks, mut deliveries) = (interval(TICK), FuturesUnordered::new());
    ticks.set_missed_tick_behavior(MissedTickBehavior::Skip);
    let (mut random, mut count) = (fastrand::Rng::with_seed(1), 0);
    while start.elapsed() < TRAFFIC_LASTS {
        tokio::select! {
            Some(_) = deliveries.next() => continue,
            _ = ticks.tick() => {}
        }
        let noisy = (is_during(FLOOD, start) && random.f32() < 0.7).then_some(NOISY);
        let quiet = random.choice(QUIET).filter(|_| random.f32() < 0.15);
        for tenant in noisy.into_iter().chain(quiet) {
            count += 1;
            let mut draft =
                Draft::new(tenant, stack.deployment().backend.now().0 * 1000 + count % 1000);
            if count % 47 == 2 {
                draft.text = POISON.into();
            }
            let mention = draft.sent_by(&format!("U0DEMO{}", count % 23)).build("slack-mention");
            deliveries.push(async move { deliver_with_retries(stack, &mention).await });
        }
    }
}
