//! One sweep of many parked events, with every call to AWS delayed.

use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::Bytes;
use futures::{StreamExt, stream};
use http::Request;
use tidegate::Bot;
use tidegate_cli::local::faults::{Fault, Faulty};
use tidegate_runtime::model::Admission;
use tidegate_runtime::ports::Queue;
use tidegate_runtime::store::Change;
use tidegate_runtime::sweeper::Sweeper;
use tidegate_tests::fixtures::mention;
use tidegate_tests::rig::{Rig, instance};

use crate::print_table;

const EVENTS: u32 = 12_000;
const CALL: Duration = Duration::from_millis(10);
/// The template's, less what the function keeps back.
const SWEEP: Duration = Duration::from_millis(57_500);

pub async fn run() {
    let rows = stream::iter([1, 100]).then(one_sweep).collect().await;
    print_table(&["Tenants", "Parked", "Admitted by one sweep", "Seconds"], rows);
}

async fn one_sweep(tenants: u32) -> Vec<String> {
    let settings =
        [("ADMISSION", "closed"), ("MAX_DETACHED", "20000"), ("MAX_DETACHED_PER_TENANT", "20000")];
    let rig = Rig::ingress_only(&settings).await;
    let worker = rig.worker();
    for number in 0..EVENTS {
        rig.admit(&mention(&format!("T{}", number % tenants)).retried(3)).await;
        let message = rig.receive(Queue::Parked).await.remove(0);
        worker.invoke(Queue::Parked, &message, rig.deployment().deadline()).await;
        rig.backend().queues.delete(Queue::Parked, &message.receipt).await.unwrap();
    }
    rig.change(Change::Admission(Some(Admission::Open))).await;

    let choose = |_: &Request<Bytes>| Some(Fault::Delay(CALL));
    let sweeper = instance(
        rig.deployment(),
        Bot::default(),
        |engines| Arc::new(Faulty { engines, choose }),
        |backend, settings, _| Sweeper::new(backend, settings),
    );
    let started = Instant::now();
    let admitted = sweeper.sweep(rig.now() + SWEEP).await.unwrap().unparked;
    let seconds = started.elapsed().as_secs();
    assert_eq!(rig.in_flight().await, admitted);
    [tenants.into(), EVENTS.into(), admitted, seconds].map(|it: u64| it.to_string()).into()
}
