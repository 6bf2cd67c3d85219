//! Real connectors, as processes, before the local stack and an app that answers last.

use std::time::Duration;

use futures::future::join_all;
use tidegate::Bot;
use tidegate_cli::Stack;
use tidegate_cli::ops::Webhook;
use tidegate_runtime::ports::Queue;
use tidegate_tests::app::{App, Reply};
use tidegate_tests::fixtures::{fixture, mention, mention_by};
use tidegate_tests::meter::Meter;
use tidegate_tests::process::{Process, command};
use tidegate_tests::{Journal, SLACK_SECRET, eventually};
use tokio::time::{Instant, sleep};

use crate::{built, usage};

const TURN: Duration = Duration::from_secs(2);

/// A call of the app.
#[derive(Clone)]
struct Start {
    path: String,
    person: String,
    at: Instant,
}

pub async fn run() {
    idle().await;
    twenty().await;
}

async fn stack(meter: Meter) -> Stack {
    let stack = Stack::builder(Bot::default())
        .set("SLACK_TARGET", "connect")
        .set("CONNECT_TOKEN", "token")
        .set("SLACK_SIGNING_SECRET", SLACK_SECRET)
        .set("MAX_DETACHED", "2048")
        .set("WORKER_CONCURRENCY", "100");
    stack.interpose(move |engines| meter.around(engines)).start().await.unwrap()
}

async fn app(turn: Duration) -> (App, Journal<Start>) {
    let starts = Journal::default();
    let journal = starts.clone();
    let app = App::start(move |seen| {
        let body: serde_json::Value = serde_json::from_slice(&seen.body).unwrap_or_default();
        let person = body["event"]["user"].as_str().unwrap_or_default().to_owned();
        journal.push(Start { path: seen.path.clone(), person, at: Instant::now() });
        Reply::status(200).after(turn)
    });
    (app.await, starts)
}

async fn connect(stack: &Stack, app: &str, concurrency: usize) -> Process {
    let (to, concurrency) = (format!("slack={app}"), concurrency.to_string());
    let words = ["connect", "--url", stack.url(), "--to", &to, "--concurrency", &concurrency];
    let mut connector =
        Process::spawn(command(built("tidegate")).args(words).env("CONNECT_TOKEN", "token"));
    connector.says("Connected").await;
    connector
}

/// Gives when it was sent, which is before it was admitted.
async fn send(stack: &Stack, webhook: &Webhook) -> Instant {
    let sent_at = Instant::now();
    assert_eq!(stack.deployment().client.deliver(webhook).await.unwrap().status(), 200);
    sent_at
}

fn median_and_worst(mut waits: Vec<Duration>) -> String {
    waits.sort();
    let [median, worst] =
        [waits.len() / 2, waits.len() - 1].map(|at| waits[at].as_secs_f64() * 1000.0);
    format!("{median:.1} ms at the median and {worst:.1} ms at worst")
}

async fn idle() {
    let (stack, (app, starts)) = (stack(Meter::default()).await, app(Duration::ZERO).await);
    let connector = connect(&stack, &app.url, 10).await;
    let (mut waits, mut modals) = (Vec::new(), Vec::new());
    for count in 1..=100 {
        sleep(Duration::from_millis(250)).await;
        let sent_at = send(&stack, &mention("T1")).await;
        waits.push(starts.reaches(count).await[count - 1].at - sent_at);
    }
    for _ in 0..40 {
        sleep(Duration::from_millis(100)).await;
        modals.push(send(&stack, &fixture("slack-view-submission.form")).await.elapsed());
    }
    println!("An idle connector starts a run after {}, over 100.", median_and_worst(waits));
    println!("A modal is answered after {}, over 40.", median_and_worst(modals));
    println!(
        "The connector's memory peaked at {:.1} MiB.",
        usage::peak_mib(connector.id()).unwrap()
    );
}

/// A backlog of 800 from one person, and meanwhile a colleague's event each second.
async fn twenty() {
    let meter = Meter::default();
    let (stack, (app, starts)) = (stack(meter.clone()).await, app(TURN).await);
    let rooms = Vec::from_iter((0..20).map(|number| 1 + number % 5));
    for person in ["UFLOOD"; 800] {
        send(&stack, &mention_by("T1", person)).await;
    }
    let is_in_line = async || stack.deployment().depth(Queue::Main).await.unwrap().waiting == 0;
    eventually("the backlog's intake", is_in_line).await;
    let url = |number| format!("{}/{number}", app.url);
    let connectors = rooms
        .iter()
        .enumerate()
        .map(async |(number, room)| connect(&stack, &url(number), *room).await);
    let _connectors = join_all(connectors).await;
    // All sixty runs start together, which is more than two cores can keep up with until they have spread out.
    sleep(3 * TURN).await;

    let (began, mut quiet) = (Instant::now(), Vec::new());
    meter.take();
    for number in 0..14 {
        quiet.push((
            format!("UQUIET{number}"),
            send(&stack, &mention_by("T1", &format!("UQUIET{number}"))).await,
        ));
        sleep(Duration::from_secs(1)).await;
    }
    let (ended, used) = (Instant::now(), meter.take());
    let starts = starts.reaches(814).await;

    let busy = |number: usize| {
        let own = starts.iter().filter(|it| it.path == format!("/{number}"));
        let within =
            own.map(|it| (it.at + TURN).min(ended).saturating_duration_since(it.at.max(began)));
        100.0 * within.sum::<Duration>().div_duration_f64((ended - began) * rooms[number] as u32)
    };
    let least = (0..rooms.len()).map(busy).fold(f64::MAX, f64::min);
    println!(
        "Of twenty connectors with room for 1 to 5, the least busy used {least:.1}% of its room, with turns of 2 s."
    );
    let start_of = |person: &str| starts.iter().find(|it| it.person == person).unwrap().at;
    let waits = quiet.iter().map(|(person, sent_at)| start_of(person) - *sent_at).collect();
    let passed_by = |(person, sent_at): &(String, Instant)| {
        starts.iter().filter(|it| (*sent_at..start_of(person)).contains(&it.at)).count()
    };
    let most = quiet.iter().map(passed_by).max().unwrap();
    println!(
        "A quiet person waits {}. At most {most} others started meanwhile.",
        median_and_worst(waits)
    );
    let runs = starts.iter().filter(|it| (began..ended).contains(&it.at)).count() as f64;
    println!(
        "Each run took {:.0} write units and {:.0} read units, from its start to its end.",
        used.write_units / runs,
        used.read_units / runs
    );
}
