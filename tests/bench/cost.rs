//! Capacity used for each handled event and each rejection, and its list price.

use std::time::Duration;

use futures::future::join_all;
use tidegate::{Bot, Failure};
use tidegate_cli::Stack;
use tidegate_cli::load::Load;
use tidegate_runtime::ingress::Ingress;
use tidegate_tests::fixtures::mention;
use tidegate_tests::meter::{Meter, Usage};
use tidegate_tests::rig::instance;

use crate::prices::{self, Use, take_log_bytes};
use crate::print_table;

const EVENTS: u32 = 1000;
const INGRESS_INSTANCES: usize = 16;

async fn metered(shares: &str, limit: u32, ceiling: u32, handler_time: Duration) -> (Stack, Meter) {
    let bot = Bot::new(move |_| async move {
        tokio::time::sleep(handler_time).await;
        Ok::<_, Failure>(())
    });
    let meter = Meter::default();
    let tap = meter.clone();
    let stack = Stack::builder(bot)
        .set("BACKLOG_SHARES", shares)
        .set("MAX_DETACHED", limit.to_string())
        .set("MAX_DETACHED_PER_TENANT", ceiling.to_string());
    (stack.interpose(move |engines| tap.around(engines)).start().await.unwrap(), meter)
}

pub async fn run() {
    let (mut rows, mut bills) = (Vec::new(), Vec::new());
    for limit in [1024, 10_240] {
        bills.clear();
        for (shares, ceiling) in [("off", 0), ("on", 0)] {
            let (stack, meter) = metered(shares, limit, ceiling, Duration::ZERO).await;
            take_log_bytes();
            // A tenant for each event is the worst case: every release deletes an item.
            let report = Load { events: EVENTS, concurrency: 2, tenants: EVENTS }
                .run(stack.deployment(), async || {})
                .await;
            assert_eq!(report.unwrap().rejected, 0);
            stack.settle().await.unwrap();
            let Usage { write_units, read_units } = meter.take();
            let [writes, reads, log] =
                [write_units, read_units, take_log_bytes()].map(|it| it / f64::from(EVENTS));
            rows.push(vec![
                shares.to_owned(),
                limit.to_string(),
                ceiling.to_string(),
                format!("{writes:.2}"),
                format!("{reads:.2}"),
                format!("{log:.0}"),
            ]);
            // The event, its run and the run's timer are each sent, received and deleted.
            bills.push(Use {
                requests: 1.0,
                worker_invocations: 3.0,
                waiting_seconds: 0.0,
                write_units: writes,
                read_units: reads,
                fifo_requests: 3.0,
                standard_requests: 6.0,
                log_bytes: log,
            });
        }
    }
    print_table(
        &["Shares", "Limit", "Tenant limit", "Write units", "Read units", "Log bytes"],
        rows,
    );
    print_table(&["USD per million events", "With no shares", "With shares"], prices::rows(&bills));
    flood().await;
}

/// A ceiling of 10 at 2 s an event carries 5 a second. The flood is 500, for 20 s, over many
/// instances, each of which must find out for itself that the tenant is full.
async fn flood() {
    let (stack, meter) = metered("off", 1024, 10, Duration::from_secs(2)).await;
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
    // An admitted event takes seventeen units at the least. All the rest are put down to the rejections.
    let Usage { write_units, read_units } = meter.take();
    let spare = write_units - 17.0 * f64::from(10_100 - noisy - quiet);
    println!(
        "Flood: {noisy} of 10000 rejected, and {quiet} of the other tenants' 100. {:.3} write units and {:.2} read units a rejection.\n",
        spare / f64::from(noisy),
        read_units / f64::from(noisy)
    );
}
