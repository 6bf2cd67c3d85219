//! Capacity used for each handled event and each rejection, and its list price.

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use futures::future::join_all;
use tidegate::internal::local::{Ingress, json_lines};
use tidegate::{Bot, Failure};
use tidegate_cli::Stack;
use tidegate_cli::internal::Load;
use tidegate_tests::fixtures::mention;
use tidegate_tests::meter::{Meter, Usage};
use tidegate_tests::rig::instance;

use crate::print_table;

const EVENTS: u32 = 1000;
const INGRESS_INSTANCES: usize = 16;

/// Assumed, not measured: the round trips of each function, at AWS's usual latencies.
const INGRESS_GB_SECONDS: f64 = 0.040 * 0.5;
const WORKER_GB_SECONDS: f64 = 0.040 * 0.25;

static LOG_BYTES: AtomicUsize = AtomicUsize::new(0);

async fn metered(
    scheduler: &str,
    limit: u32,
    ceiling: u32,
    handler_time: Duration,
) -> (Stack, Meter) {
    let bot = Bot::new(move |_| async move {
        tokio::time::sleep(handler_time).await;
        Ok::<_, Failure>(())
    });
    let meter = Meter::default();
    let tap = meter.clone();
    let stack = Stack::builder(bot)
        .set("SCHEDULER", scheduler)
        .set("MAX_DETACHED", limit.to_string())
        .set("MAX_DETACHED_PER_TENANT", ceiling.to_string());
    (stack.interpose(move |engines| tap.around(engines)).start().await.unwrap(), meter)
}

pub async fn run() {
    tracing::subscriber::set_global_default(json_lines(|line| {
        _ = LOG_BYTES.fetch_add(line.len(), SeqCst)
    }))
    .unwrap();
    let (mut rows, mut bills) = (Vec::new(), Vec::new());
    for limit in [1024, 10_240] {
        bills.clear();
        for (scheduler, ceiling) in [("fifo", 0), ("fifo", 48), ("fair", 0)] {
            let (stack, meter) = metered(scheduler, limit, ceiling, Duration::ZERO).await;
            LOG_BYTES.store(0, SeqCst);
            // A tenant for each event is the worst case: every release deletes an item.
            let report = Load { events: EVENTS, concurrency: 2, tenants: EVENTS }
                .run(stack.deployment(), async || {})
                .await;
            assert_eq!(report.unwrap().rejected, 0);
            stack.settle().await.unwrap();
            let Usage { write_units, read_units } = meter.take();
            let [writes, reads, log] = [write_units, read_units, LOG_BYTES.load(SeqCst) as f64]
                .map(|it| it / f64::from(EVENTS));
            rows.push(vec![
                scheduler.to_owned(),
                limit.to_string(),
                ceiling.to_string(),
                format!("{writes:.2}"),
                format!("{reads:.2}"),
                format!("{log:.0}"),
            ]);
            bills.push(bill(writes, reads, log));
        }
    }
    print_table(
        &["Scheduler", "Limit", "Tenant limit", "Write units", "Read units", "Log bytes"],
        rows,
    );
    let rows = bills[0].iter().enumerate().map(|(line, (item, _))| {
        [item.to_string()]
            .into_iter()
            .chain(bills.iter().map(|bill| format!("{:.2}", bill[line].1)))
            .collect()
    });
    print_table(&["USD per million events", "No tenant limit", "With one", "Fair"], rows.collect());
    flood().await;
}

/// At us-east-1 list prices for a million of each, on x86.
fn bill(writes: f64, reads: f64, log_bytes: f64) -> Vec<(&'static str, f64)> {
    let mut items = vec![
        ("HTTP API request", 1.00),
        ("Lambda requests, 2", 2.0 * 0.20),
        ("Lambda time", (INGRESS_GB_SECONDS + WORKER_GB_SECONDS) * 16.67),
        ("DynamoDB writes", writes * 0.625),
        ("DynamoDB reads", reads * 0.125),
        ("SQS FIFO send, receive and delete", 3.0 * 0.50),
        ("Logs", log_bytes / 1000.0 * 0.50),
    ];
    items.push(("Total", items.iter().map(|(_, dollars)| dollars).sum()));
    items
}

/// A ceiling of 10 at 2 s an event carries 5 a second. The flood is 500, for 20 s, over many
/// instances, each of which must find out for itself that the tenant is full.
async fn flood() {
    let (stack, meter) = metered("fifo", 1024, 10, Duration::from_secs(2)).await;
    let deployment = stack.deployment();
    let new =
        |_| instance(deployment, Bot::default(), |engines| meter.around(engines), Ingress::new);
    let instances = Vec::from_iter((0..INGRESS_INSTANCES).map(new));
    let rejections = async |count: u32, tenant: fn(u32) -> String| {
        let deliver = async |number: u32| {
            tokio::time::sleep(Duration::from_secs(20) * number / count).await;
            let (ingress, webhook) =
                (&instances[number as usize % INGRESS_INSTANCES], mention(&tenant(number)));
            let request = webhook.signed(
                "",
                &deployment.client.secrets(webhook.adapter).unwrap(),
                ingress.now(),
            );
            u32::from(ingress.answer(request.unwrap(), ingress.now()).await.status() != 200)
        };
        join_all((0..count).map(deliver)).await.into_iter().sum::<u32>()
    };
    let (noisy, quiet) = futures::join!(
        rejections(10_000, |_| "TNOISY".into()),
        rejections(100, |it| format!("TQUIET{it}"))
    );
    stack.settle().await.unwrap();
    // An admitted event takes six units at the least. All the rest are put down to the rejections.
    let Usage { write_units, read_units } = meter.take();
    let spare = write_units - 6.0 * f64::from(10_100 - noisy - quiet);
    println!(
        "Flood: {noisy} of 10000 rejected, and {quiet} of the other tenants' 100. {:.3} write units and {:.2} read units a rejection.\n",
        spare / f64::from(noisy),
        read_units / f64::from(noisy)
    );
}
