//! The calls that a one-minute turn makes under the fair scheduler, by each kind of completion.

use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::Bytes;
use futures::future::join_all;
use http::Request;
use tidegate::Bot;
use tidegate_cli::Stack;
use tidegate_runtime::ports::{Queue, Transports, Variables};
use tidegate_runtime::worker::{Disposition, Worker};
use tidegate_tests::app::{App, Reply, Seen};
use tidegate_tests::fixtures::mention;
use tidegate_tests::meter::Meter;
use tidegate_tests::rig::instance;
use tidegate_tests::wire::Wire;
use tidegate_tests::{Journal, SLACK_SECRET};
use tokio::time::sleep;

use crate::prices::{self, Use, take_log_bytes};
use crate::print_table;

/// Few enough that none waits for a permit.
const TURNS: usize = 40;
const TURN: Duration = Duration::from_secs(60);
const WORKER_TIMEOUT: Duration = Duration::from_secs(330);

pub async fn run() {
    let uses = [measure("response").await, measure("callback").await];
    print_table(
        &["USD per million turns (and quantity per turn)", "Answering last", "Reporting back"],
        prices::rows(&uses),
    );
}

async fn measure(completion: &str) -> Use {
    let (callbacks, meter, wire) = (Journal::default(), Meter::default(), Wire::default());
    let (posted, taps) = (callbacks.clone(), (meter.clone(), wire.clone()));
    let app = App::start(move |seen| take_a_turn(seen, posted.clone())).await;
    let stack = Stack::builder(Bot::default())
        .set("SCHEDULER", "fair")
        .set("COMPLETION", completion)
        .set("SLACK_TARGET", &app.url)
        .set("SLACK_SIGNING_SECRET", SLACK_SECRET)
        .ingress_only()
        .interpose(move |engines| taps.1.around(taps.0.around(engines)));
    let stack = stack.start().await.unwrap();
    let tap = |engines| wire.around(meter.around(engines));
    let worker = instance(stack.deployment(), Bot::default(), tap, Worker::new);
    take_log_bytes();

    let send = async |number: usize| {
        sleep(Duration::from_millis(250) * number as u32).await;
        let answer = stack.deployment().client.deliver(&mention(&format!("T{number}"))).await;
        assert_eq!(answer.unwrap().status(), 200);
    };
    let (_, invocations) =
        futures::join!(join_all((0..TURNS).map(send)), poll(&stack, worker.into()));
    assert_eq!(
        (app.attempts(), stack.deployment().status().await.unwrap().in_flight),
        (vec![1; TURNS], 0)
    );

    let (usage, each) = (meter.take(), |total: f64| total / TURNS as f64);
    let to_queues = wire.calls.all().iter().filter(|it| it.request["QueueUrl"].is_string()).count();
    Use {
        requests: each((TURNS + callbacks.count()) as f64),
        worker_invocations: each(invocations.len() as f64),
        waiting_seconds: each(invocations.iter().sum::<Duration>().as_secs_f64()),
        write_units: each(usage.write_units),
        read_units: each(usage.read_units),
        // Lambda makes a receive for each invocation, and a delete for each message.
        queue_requests: each((to_queues + invocations.len() + TURNS) as f64),
        log_bytes: each(take_log_bytes()),
    }
}

/// As the helpers do, it sends three heartbeats in a lease. The turn ends just after the third.
fn take_a_turn(seen: &Seen, posted: Journal<()>) -> Reply {
    let Some(url) = seen.json()["tidegate"]["callback"].as_str().map(str::to_owned) else {
        return Reply::status(200).after(TURN);
    };
    tokio::spawn(async move {
        let transport = Transports::new(&Variables::default()).unwrap().outbound;
        for (wait, verb) in [(TURN / 3, "alive"); 3].into_iter().chain([(Duration::ZERO, "done")]) {
            sleep(wait).await;
            posted.push(());
            let request = Request::post(format!("{url}/{verb}")).body(Bytes::new()).unwrap();
            assert_eq!(transport.send(request, 1024).await.unwrap().status(), 200);
        }
    });
    Reply::status(200)
}

/// Plays Lambda's part until every turn has ended, and gives the length of each invocation.
async fn poll(stack: &Stack, worker: Arc<Worker>) -> Vec<Duration> {
    let (backend, invocations) = (&stack.deployment().backend, Journal::default());
    let give_up = Instant::now() + 3 * TURN;
    while invocations.all().iter().filter(|(_, is_last)| *is_last).count() < TURNS {
        assert!(Instant::now() < give_up, "the turns did not end");
        for message in backend.queues.receive(Queue::Main, 10, WORKER_TIMEOUT).await.unwrap() {
            let (backend, worker, invocations) =
                (backend.clone(), worker.clone(), invocations.clone());
            tokio::spawn(async move {
                let began = Instant::now();
                let invocation =
                    worker.invoke(Queue::Main, &message, backend.now() + WORKER_TIMEOUT);
                let is_last = invocation.await == Disposition::Delete;
                let length = began.elapsed();
                if is_last {
                    backend.queues.delete(Queue::Main, &message.receipt).await.unwrap();
                }
                invocations.push((length, is_last));
            });
        }
    }
    invocations.all().into_iter().map(|(length, _)| length).collect()
}
