//! The calls that a one-minute turn makes, by each kind of completion.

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
use tokio::sync::Notify;
use tokio::time::sleep;

use crate::prices::{self, Use, take_log_bytes};
use crate::print_table;

/// Few enough that none waits for a permit.
const TURNS: usize = 40;
const TURN: Duration = Duration::from_secs(60);
const WORKER_TIMEOUT: Duration = Duration::from_secs(330);

pub async fn run() {
    let uses = [measure("response").await, measure("auto").await];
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
    // Each message is sent, received and deleted. A timer that is not yet due will be, in one more invocation.
    let sent_to = |is_fifo| {
        wire.calls
            .all()
            .iter()
            .filter(|it| {
                it.step == "SendMessage" && it.request["MessageGroupId"].is_string() == is_fifo
            })
            .count() as f64
    };
    Use {
        requests: each((TURNS + callbacks.count()) as f64),
        worker_invocations: each(sent_to(true) + sent_to(false)),
        waiting_seconds: each(invocations.iter().sum::<Duration>().as_secs_f64()),
        write_units: each(usage.write_units),
        read_units: each(usage.read_units),
        fifo_requests: each(3.0 * sent_to(true)),
        standard_requests: each(3.0 * sent_to(false)),
        log_bytes: each(take_log_bytes()),
    }
}

/// As the helpers do, it takes the offer before it answers, and sends three heartbeats in a lease.
/// The turn ends just after the third.
fn take_a_turn(seen: &Seen, posted: Journal<()>) -> Reply {
    let Some(url) = seen.json()["tidegate"]["offer"].as_str().map(str::to_owned) else {
        return Reply::status(200).after(TURN);
    };
    let taken = Arc::new(Notify::new());
    let reply = Reply::status(200).on_cue(taken.clone());
    tokio::spawn(async move {
        let transport = Transports::new(&Variables::default()).unwrap().outbound;
        let (at_once, later) = ((Duration::ZERO, "alive"), (TURN / 3, "alive"));
        for (wait, verb) in [at_once, later, later, later, (Duration::ZERO, "done")] {
            sleep(wait).await;
            posted.push(());
            let request = Request::post(format!("{url}/{verb}")).body(Bytes::new()).unwrap();
            assert_eq!(transport.send(request, 1024).await.unwrap().status(), 200);
            taken.notify_one();
        }
    });
    reply
}

/// Plays Lambda's part for as long as the turns take, and gives the length of each invocation.
async fn poll(stack: &Stack, worker: Arc<Worker>) -> Vec<Duration> {
    let (backend, invocations) = (&stack.deployment().backend, Journal::default());
    let over_at = Instant::now() + TURN + Duration::from_secs(25);
    let take_from = async |queue| {
        while Instant::now() < over_at {
            for message in backend.queues.receive(queue, 10, WORKER_TIMEOUT).await.unwrap() {
                let (backend, worker, invocations) =
                    (backend.clone(), worker.clone(), invocations.clone());
                tokio::spawn(async move {
                    let began = Instant::now();
                    assert_eq!(
                        worker.invoke(queue, &message, backend.now() + WORKER_TIMEOUT).await,
                        Disposition::Delete
                    );
                    invocations.push(began.elapsed());
                    backend.queues.delete(queue, &message.receipt).await.unwrap();
                });
            }
        }
    };
    join_all(Queue::WORK.map(take_from)).await;
    invocations.all()
}
