//! The scheduler on the local stack: who waits, who gets the workers, and what deciding costs.

use std::time::Duration;

use futures::future::join_all;
use futures::{StreamExt, stream};
use tidegate::{Bot, Event, Failure};
use tidegate_cli::load::Load;
use tidegate_cli::{Stack, StackBuilder};
use tidegate_runtime::admission::FRESH_FOR;
use tidegate_runtime::model::{Plan, PlanName};
use tidegate_runtime::ports::Queue;
use tidegate_runtime::store::Change;
use tidegate_tests::fixtures::mention;
use tidegate_tests::meter::Meter;
use tidegate_tests::{Journal, eventually};
use tokio::sync::{Semaphore, mpsc};
use tokio::time::{Instant, sleep};

use crate::print_table;
use crate::usage::cpu_ms;

const PARTITION_WRITE_UNITS: f64 = 1000.0;
const PARTITION_READ_UNITS: f64 = 3000.0;

pub async fn run() {
    quiet_beside_a_flood().await;
    slow_against_quick().await;
    let header = [
        "Waiting tenants",
        "Starts a second here",
        "Write units a start",
        "Read units a start",
        "On the busiest partition",
        "Starts a second that DynamoDB allows",
    ];
    print_table(&header, vec![decisions(100).await, decisions(1000).await]);
    for (events, tenants) in [(300, 10), (10_000, 3000)] {
        released(events, tenants).await;
    }
    many_plans().await;
}

fn seconds(count: u64) -> Duration {
    Duration::from_secs(count)
}

/// Each run's tenant and start.
type Starts = Journal<(String, Instant)>;

fn twenty_workers(length: fn(&str) -> Duration) -> (StackBuilder, Starts) {
    let starts = Starts::default();
    let journal = starts.clone();
    let bot = Bot::new(move |event: Event| {
        journal.push((event.tenant().id().to_owned(), Instant::now()));
        async move {
            sleep(length(event.tenant().id())).await;
            Ok::<_, Failure>(())
        }
    });
    (Stack::builder(bot).set("WORKER_CONCURRENCY", "20"), starts)
}

async fn send(stack: &Stack, tenant: &str) {
    assert_eq!(stack.deployment().client.deliver(&mention(tenant)).await.unwrap().status(), 200);
}

/// A hundred runs of 10 s, and then each second a new tenant with a run of 1 s.
async fn quiet_beside_a_flood() {
    let (stack, starts) = twenty_workers(|it| seconds(if it == "TFLOOD" { 10 } else { 1 }));
    let stack = stack.start().await.unwrap();
    for _ in 0..100 {
        send(&stack, "TFLOOD").await;
    }
    let sent = join_all((0..40).map(async |number| {
        sleep(seconds(1 + number)).await;
        let (tenant, sent_at) = (format!("TQUIET{number}"), Instant::now());
        send(&stack, &tenant).await;
        (tenant, sent_at)
    }))
    .await;
    let starts = starts.reaches(140).await;
    let wait = |(tenant, sent_at): (String, Instant)| {
        starts.iter().find(|it| it.0 == tenant).unwrap().1 - sent_at
    };
    let mut waits = Vec::from_iter(sent.into_iter().map(wait));
    waits.sort();
    let [median, worst] =
        [waits[20], waits[39]].map(|it| format!("{:.1}", it.as_secs_f64() * 1000.0));
    println!(
        "A quiet tenant beside a flood waited {median} ms at the median, and {worst} ms at worst.\n"
    );
}

async fn slow_against_quick() {
    let length = |tenant: &str| seconds(if tenant == "TSLOW" { 8 } else { 1 });
    let (stack, starts) = twenty_workers(length);
    let stack = stack.start().await.unwrap();
    for number in 0..600 {
        send(&stack, if number % 6 == 0 { "TSLOW" } else { "TQUICK" }).await;
    }
    let (from, until) = (Instant::now() + seconds(10), Instant::now() + seconds(42));
    tokio::time::sleep_until(until).await;
    let [slow, quick] = ["TSLOW", "TQUICK"].map(|tenant| {
        let runs = starts.all().into_iter().filter(|(it, _)| it == tenant);
        let within = runs.map(|(_, start)| (start + length(tenant)).min(until) - start.max(from));
        within.sum::<Duration>().div_duration_f64(until - from)
    });
    println!("Tenants with runs of 8 s and of 1 s held {slow:.1} and {quick:.1} workers.\n");
}

/// Each tenant has two events in flight, and sends another as one ends. Runs take half a second,
/// so 50 workers could start 100 a second.
async fn decisions(tenants: u32) -> Vec<String> {
    static GO: Semaphore = Semaphore::const_new(0);
    GO.forget_permits(usize::MAX);
    let (meter, (ended, mut ends)) = (Meter::default(), mpsc::unbounded_channel());
    let bot = Bot::new(move |event: Event| {
        let ended = ended.clone();
        async move {
            drop(GO.acquire().await?);
            sleep(Duration::from_millis(fastrand::u64(250..750))).await;
            Ok::<_, Failure>(ended.send(event.tenant().id().to_owned())?)
        }
    });
    let tap = meter.clone();
    let stack = Stack::builder(bot).set("MAX_DETACHED", "4800");
    let stack = stack.interpose(move |engines| tap.around(engines)).start().await.unwrap();
    for number in 0..2 * tenants {
        send(&stack, &format!("T{:09}", number % tenants)).await;
    }
    eventually("everyone in line", async || {
        stack.deployment().depth(Queue::Main).await.unwrap().total() == 0
    })
    .await;

    GO.add_permits(1000);
    let mut cycle = async |starts: usize| {
        let ends = stream::poll_fn(|context| ends.poll_recv(context)).take(starts);
        ends.for_each_concurrent(None, async |tenant| send(&stack, &tenant).await).await;
    };
    cycle(500).await;
    let (_, began, starts) = (meter.take(), Instant::now(), 2000.0);
    cycle(starts as usize).await;
    let (rate, by_key) = (starts / began.elapsed().as_secs_f64(), meter.take_by_key());
    let by_key = Vec::from_iter(
        by_key.iter().map(|(key, it)| (key, it.write_units / starts, it.read_units / starts)),
    );
    // A batch of reads is spread over many partitions.
    let partitions = by_key.iter().filter(|(key, ..)| !key.is_empty());
    let load = |(_, writes, reads): &(_, f64, f64)| {
        (writes / PARTITION_WRITE_UNITS).max(reads / PARTITION_READ_UNITS)
    };
    let busiest = partitions.max_by(|one, other| load(one).total_cmp(&load(other))).unwrap();
    vec![
        tenants.to_string(),
        format!("{rate:.0}"),
        format!("{:.1}", by_key.iter().map(|it| it.1).sum::<f64>()),
        format!("{:.1}", by_key.iter().map(|it| it.2).sum::<f64>()),
        format!("{}: {:.1} written, {:.1} read", busiest.0, busiest.1, busiest.2),
        format!("{:.0}", 1.0 / load(busiest)),
    ]
}

/// A paused backlog is let go, to an app that takes no time. The CPU is the whole process's, engines included.
async fn released(events: u32, tenants: u32) {
    const STARTS: usize = 300;
    let (stack, starts) = twenty_workers(|_| Duration::ZERO);
    let stack = stack.set("MAX_DETACHED", "20000").start().await.unwrap();
    let deployment = stack.deployment();
    deployment.change(Change::Pause(None, true)).await.unwrap();
    sleep(FRESH_FOR).await;
    Load { events, concurrency: 2, tenants }.run(deployment, async || {}).await.unwrap();
    while deployment.depth(Queue::Main).await.unwrap().total() > 0 {
        sleep(seconds(1)).await;
    }
    let resumed_at = Instant::now();
    deployment.change(Change::Pause(None, false)).await.unwrap();
    let (first, cpu_before) = (starts.reaches(1).await[0].1, cpu_ms(std::process::id()));
    starts.reaches(STARTS).await;
    let cpu_ms = (cpu_ms(std::process::id()) - cpu_before) / STARTS as f64;
    println!(
        "With {events} events of {tenants} tenants waiting, the first started {:.1?} after `resume`, and a start took {cpu_ms:.1} ms of CPU.\n",
        first - resumed_at
    );
}
async fn many_plans() {
    let meter = Meter::default();
    let tap = meter.clone();
    let stack =
        Stack::builder(Bot::default()).interpose(move |it| tap.around(it)).start().await.unwrap();
    let (deployment, gold) = (stack.deployment(), "gold".parse::<PlanName>().unwrap());
    deployment.change(Change::Plan(gold.clone(), Some(Plan::default()))).await.unwrap();
    let tenants = Vec::from_iter((0..100_000).map(|it| format!("slack:T{it}").parse().unwrap()));
    let began = Instant::now();
    deployment.assign(gold, &tenants, || {}).await.unwrap();
    let assigned_in = began.elapsed();
    meter.take();
    for number in 0..1000 {
        send(&stack, &format!("T{}", number * 100)).await;
    }
    stack.settle().await.unwrap();
    let rules = meter.take_by_key().into_iter().filter(|(key, _)| key.starts_with("rule#"));
    let units = rules.map(|(_, it)| it.read_units).sum::<f64>() / 1000.0;
    println!(
        "100,000 tenants were put on a plan in {assigned_in:.0?}. Their rules then cost {units:.2} read units a delivery.\n"
    );
}
