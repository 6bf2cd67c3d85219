//! Acknowledgements on the local stack, nearly full and full.

use std::sync::{Arc, Mutex};

use bytes::Bytes;
use http::Request;
use serde_json::Value;
use tidegate::Bot;
use tidegate_cli::Stack;
use tidegate_cli::load::Load;
use tidegate_cli::local::faults::Faulty;
use tidegate_runtime::model::Envelope;
use tidegate_runtime::store::{Counters, Scope};
use tidegate_tests::meter::{Meter, Usage};

use crate::print_table;

const EVENTS: u32 = 20_000;
const REJECTIONS: u32 = 2000;
const CONCURRENCY: u32 = 8;

pub async fn run() {
    let mut rows = Vec::new();
    for limit in [1024, 10_240] {
        for (shares, tenants) in [("off", 1), ("off", 10_000), ("on", 10_000)] {
            rows.push(at_ninety_percent(shares, limit, tenants).await);
        }
    }
    print_table(
        &[
            "Shares",
            "Limit",
            "Tenants",
            "Deliveries a second",
            "p50, ms",
            "p99, ms",
            "Rejected with a slot free",
            "Extra write units",
            "Extra read units",
        ],
        rows,
    );
    let mut rows = Vec::new();
    for shares in ["off", "on"] {
        for limit in [1024, 10_240] {
            for tenants in [1, 10_000] {
                rows.push(when_full(shares, limit, tenants).await);
            }
        }
    }
    print_table(
        &["Shares", "Limit", "Tenants", "Admitted", "Read units a rejection", "Write units"],
        rows,
    );
}

/// Floods the gate until a whole flood is rejected, since taking the last slots has a cost of its own.
async fn when_full(shares: &str, limit: u32, tenants: u32) -> Vec<String> {
    let meter = Meter::default();
    let tap = meter.clone();
    let stack = Stack::builder(Bot::default())
        .set("BACKLOG_SHARES", shares)
        .set("MAX_DETACHED", limit.to_string())
        .interpose(move |engines| tap.around(engines))
        .ingress_only();
    let stack = stack.start().await.unwrap();
    let send = async |events, concurrency| {
        Load { events, concurrency, tenants }.run(stack.deployment(), async || {}).await.unwrap()
    };
    let filling = send(limit, CONCURRENCY).await.accepted;
    let mut stragglers = 0;
    let Usage { write_units, read_units } = loop {
        meter.take();
        // An instance on Lambda has one delivery at a time.
        match send(REJECTIONS, 1).await.accepted {
            0 => break meter.take(),
            admitted => stragglers += admitted,
        }
        assert!(filling + stragglers <= limit as usize, "the limit was passed");
    };
    vec![
        shares.into(),
        limit.to_string(),
        tenants.to_string(),
        format!("{filling}, then {stragglers}"),
        format!("{:.2}", read_units / f64::from(REJECTIONS)),
        format!("{:.3}", write_units / f64::from(REJECTIONS)),
    ]
}

/// In place of workers, each admission frees one held ticket at random. So the gate stays 90%
/// full, no ceiling is reached, and any rejection is made while a slot is free.
async fn at_ninety_percent(shares: &str, limit: u32, tenants: u32) -> Vec<String> {
    let held = Arc::new(Mutex::new(Vec::new()));
    let sent = held.clone();
    let note_sends = move |request: &Request<Bytes>| {
        if request.headers()["x-amz-target"] == "AmazonSQS.SendMessage" {
            let request: Value = serde_json::from_slice(request.body()).unwrap();
            sent.lock()
                .unwrap()
                .push(Envelope::decode(request["MessageBody"].as_str().unwrap()).unwrap());
        }
        None
    };
    let meter = Meter::default();
    let tap = meter.clone();
    let stack = Stack::builder(Bot::default())
        .set("BACKLOG_SHARES", shares)
        .set("MAX_DETACHED", limit.to_string())
        .set("MAX_DETACHED_PER_TENANT", if tenants == 1 { limit } else { 48 }.to_string())
        .interpose(move |engines| {
            Arc::new(Faulty { engines: tap.around(engines), choose: note_sends })
        })
        .ingress_only();
    let stack = stack.start().await.unwrap();
    let (deployment, occupied) = (stack.deployment(), (limit * 9).div_ceil(10));
    let counters = Counters::new(deployment.backend.clone());
    let free_one = async || {
        let freed = held.lock().unwrap().swap_remove(fastrand::usize(..occupied as usize));
        assert!(counters.release(&freed.slots, freed.ticket, deployment.deadline()).await.unwrap());
    };

    Load { events: occupied, concurrency: CONCURRENCY, tenants }
        .run(deployment, async || {})
        .await
        .unwrap();
    meter.take();
    let report = Load { events: EVENTS, concurrency: CONCURRENCY, tenants }
        .run(deployment, free_one)
        .await
        .unwrap();
    let shards = counters.all(deployment.deadline()).await.unwrap();
    let in_flight: u64 =
        shards.iter().filter(|it| it.scope == Scope::Global).map(|it| it.in_flight).sum();
    assert_eq!(in_flight, u64::from(occupied));
    // An admission that finds room at once makes two writes and no read.
    let Usage { write_units, read_units } = meter.take();
    vec![
        shares.into(),
        limit.to_string(),
        tenants.to_string(),
        format!("{:.0}", report.per_second),
        format!("{:.1}", report.p50_ms),
        format!("{:.1}", report.p99_ms),
        format!("{} of {EVENTS}", report.rejected),
        format!("{:.2}", write_units / f64::from(EVENTS) - 2.0),
        format!("{:.2}", read_units / f64::from(EVENTS)),
    ]
}
