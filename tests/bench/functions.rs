//! The ingress beside its peers, and the worker, each as a process behind a Runtime API.

use std::iter::{repeat_n, zip};
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Instant;

use futures::future::join_all;
use rcgen::{PKCS_ECDSA_P256_SHA256, PKCS_ECDSA_P384_SHA384};
use serde_json::{Value, json};
use tidegate_runtime::platform::Secrets;
use tidegate_runtime::ports::{Clock, Queue, SystemClock, Variables};
use tidegate_tests::SLACK_SECRET;
use tidegate_tests::fixtures::{edited, fixture, path};
use tidegate_tests::function::{Function, http_event, sqs_event};
use tidegate_tests::process::command;
use tidegate_tests::rig::Rig;

use crate::canned::{Canned, Tls};
use crate::{built, chart, print_table, usage};

const COLD_STARTS: usize = 15;
/// Node.js goes on getting faster for some thousands of calls.
const WARM_UP_CALLS: usize = 8000;
const WARM_CALLS: usize = 4000;
const CALLS_IN_A_TURN: usize = 200;

/// A program, and the script that it runs.
type Program = (PathBuf, Option<PathBuf>);

pub struct Figures {
    pub name: &'static str,
    pub start_ms: f64,
    pub cpu_ms: f64,
    pub memory_mib: f64,
    p256_start_ms: f64,
    p384_start_ms: f64,
    large_cpu_ms: f64,
}

async fn start((program, script): &Program, variables: &Variables) -> Function {
    let mut command = command(program);
    command.args(script).env("PATH", std::env::var_os("PATH").unwrap());
    Function::start_command(command, variables).await
}

/// A signed mention, `times` the size of the fixture.
fn mention(times: usize) -> Value {
    let usual = fixture("slack-app-mention.json");
    let words = "fern ".repeat(usual.body.len() * (times - 1) / 5);
    let webhook = edited(&usual, |it| {
        it["event"]["text"] = format!("{}{words}", it["event"]["text"].as_str().unwrap()).into()
    });
    http_event(
        &webhook.signed("", &Secrets::parse(SLACK_SECRET).unwrap(), SystemClock.now()).unwrap(),
    )
}

fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

/// The time from starting each program to its first answer. They take turns, here and when warm,
/// so that a slow spell of the machine falls on all alike.
async fn start_ms<const N: usize>(
    programs: &[Program; N],
    variables: &Variables,
    invoke: impl AsyncFn(&Function),
) -> [f64; N] {
    let mut times = [const { Vec::new() }; N];
    for _ in 0..COLD_STARTS {
        for (program, times) in programs.iter().zip(&mut times) {
            let started = Instant::now();
            let mut function = start(program, variables).await;
            invoke(&function).await;
            times.push(started.elapsed().as_secs_f64() * 1000.0);
            function.process.signal("KILL");
            function.process.exit().await;
        }
    }
    times.map(median)
}

/// Each function's CPU for a call, once any just-in-time compiler has settled.
async fn warm_cpu_ms(functions: &[Function], invoke: impl AsyncFn(&Function)) -> Vec<f64> {
    let cpu_ms_after = async |calls: usize| {
        for function in repeat_n(functions, calls / CALLS_IN_A_TURN).flatten() {
            for _ in 0..CALLS_IN_A_TURN {
                invoke(function).await;
            }
        }
        Vec::from_iter(functions.iter().map(|it| usage::cpu_ms(it.process.id())))
    };
    let (before, after) = (cpu_ms_after(WARM_UP_CALLS).await, cpu_ms_after(WARM_CALLS).await);
    zip(before, after).map(|(before, after)| (after - before) / WARM_CALLS as f64).collect()
}

pub async fn run() {
    let canned = Arc::new(Canned::default());
    let over_tls =
        async |keys, file| canned.serve(Some(&Tls { keys, authority: built(file) })).await;
    let plain = canned.serve(None).await;
    let p256 = over_tls(&PKCS_ECDSA_P256_SHA256, "bench-p256.pem").await;
    let p384 = over_tls(&PKCS_ECDSA_P384_SHA384, "bench-p384.pem").await;
    let names = ["Tidegate", "Bolt for Python", "Bolt for JavaScript", "The same, bundled"];
    let programs = [
        (built("ingress"), None),
        (path("target/peers/bin/python"), Some(path("tests/bench/peer.py"))),
        ("node".into(), Some(path("tests/bench/peer.js"))),
        ("node".into(), Some(built("peer.mjs"))),
    ];
    let admit = async |function: &Function, size| {
        assert_eq!(function.invoke(mention(size)).await["statusCode"], 200);
        let calls = [&canned.writes, &canned.sends].map(|it| it.swap(0, SeqCst));
        assert_eq!(calls, [1, 1], "it did another job");
    };

    let mut starts = Vec::new();
    for variables in [&plain, &p256, &p384] {
        starts.push(start_ms(&programs, variables, async |it| admit(it, 1).await).await);
    }
    let functions = join_all(programs.iter().map(|it| start(it, &plain))).await;
    let cpu_ms = warm_cpu_ms(&functions, async |it| admit(it, 1).await).await;
    let memory_mib = Vec::from_iter(functions.iter().map(peak_mib));
    let large_cpu_ms = warm_cpu_ms(&functions, async |it| admit(it, 10).await).await;
    drop(functions);

    let all = Vec::from_iter(names.into_iter().enumerate().map(|(at, name)| Figures {
        name,
        start_ms: starts[0][at],
        p256_start_ms: starts[1][at],
        p384_start_ms: starts[2][at],
        cpu_ms: cpu_ms[at],
        memory_mib: memory_mib[at],
        large_cpu_ms: large_cpu_ms[at],
    }));
    compare(&all);
    chart::write(&all, &built("performance.svg"));
    worker().await;
    other_paths(&canned, &plain).await;
}

fn peak_mib(function: &Function) -> f64 {
    usage::peak_mib(function.process.id()).unwrap()
}

/// Steadier than any timing. The profile is left beside the binary, for `callgrind_annotate`.
pub async fn count_instructions() {
    let (variables, profile) =
        (Arc::new(Canned::default()).serve(None).await, built("callgrind.out"));
    let mut totals = Vec::new();
    for calls in [100, 1100] {
        let mut valgrind = command("valgrind");
        valgrind.args(["--tool=callgrind", "--callgrind-out-file=callgrind.out", "./ingress"]);
        valgrind.current_dir(built("")).env("PATH", std::env::var_os("PATH").unwrap());
        let mut function = Function::start_command(valgrind, &variables).await;
        for _ in 0..calls {
            assert_eq!(function.invoke(mention(1)).await["statusCode"], 200);
        }
        function.process.signal("TERM");
        function.process.exit().await;
        let text = std::fs::read_to_string(&profile).unwrap();
        let total = text.lines().find_map(|line| line.strip_prefix("totals: ")).unwrap();
        totals.push(total.parse::<u64>().unwrap());
    }
    println!("An admitted event takes {} instructions.\n", (totals[1] - totals[0]) / 1000);
}

fn compare(all: &[Figures]) {
    let row = |label: &str, digits: usize, figure: fn(&Figures) -> f64| {
        let against = |javascript| {
            format!("{:.1}×", figure(&all[1]).min(figure(javascript)) / figure(&all[0]))
        };
        let figures = all.iter().map(|it| format!("{:.digits$}", figure(it)));
        [label.to_owned()].into_iter().chain(figures).chain(all[2..].iter().map(against)).collect()
    };
    let rows = vec![
        row("Start to first answer, ms", 1, |it| it.start_ms),
        row("Warm CPU per admitted event, ms", 2, |it| it.cpu_ms),
        row("Peak memory, MiB", 1, |it| it.memory_mib),
        row("Start over TLS with P-256 certificates, ms", 1, |it| it.p256_start_ms),
        row("Start over TLS with P-384 certificates, ms", 1, |it| it.p384_start_ms),
        row("Warm CPU, body ten times the size, ms", 2, |it| it.large_cpu_ms),
    ];
    let (names, ratios) = (all.iter().map(|it| it.name), ["Ratio, unbundled", "Ratio, bundled"]);
    print_table(&Vec::from_iter([""].into_iter().chain(names).chain(ratios)), rows);
}

/// A worker needs tables that remember, so it has the local stack's. An event takes two invocations.
async fn worker() {
    const EVENTS: usize = 500;
    let rig = Rig::ingress_only(&[]).await;
    let worker = start(&(built("worker"), None), &rig.deployment().variables).await;
    for _ in 0..EVENTS {
        rig.admit(&tidegate_tests::fixtures::mention("T1")).await;
        for queue in [Queue::Main, Queue::Runs] {
            let batch = sqs_event(queue, &rig.receive(queue).await);
            assert_eq!(worker.invoke(batch).await["batchItemFailures"], json!([]));
        }
    }
    assert_eq!(rig.in_flight().await, 0);
    let (cpu_ms, memory) = (usage::cpu_ms(worker.process.id()) / EVENTS as f64, peak_mib(&worker));
    println!("Worker: {cpu_ms:.2} ms of CPU an event, {memory:.1} MiB.");
}

async fn other_paths(canned: &Canned, plain: &Variables) {
    canned.is_full.store(true, SeqCst);
    let ingress = [start(&(built("ingress"), None), plain).await];
    let reject = async |it: &Function| assert_eq!(it.invoke(mention(1)).await["statusCode"], 503);
    let cpu_ms = warm_cpu_ms(&ingress, reject).await[0];
    println!("Rejection at the default limit: {cpu_ms:.2} ms of CPU.");
    for name in ["ingress", "worker", "sweeper"] {
        println!("{name}: {:.1} MB", built(name).metadata().unwrap().len() as f64 / 1e6);
    }
    println!();
}
