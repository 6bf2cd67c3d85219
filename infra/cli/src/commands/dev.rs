//! `tidegate dev`

use std::net::Ipv4Addr;
use std::sync::{Mutex, PoisonError};

use anyhow::{Result, bail};
use serde::Serialize;
use serde_json::{Value, json};
use tidegate_runtime::connector::Interrupts;
use tidegate_runtime::platform::{profile, profiles};
use tidegate_runtime::ports::Variables;
use tidegate_runtime::store::Shelf;
use tidegate_runtime::telemetry::install_with;

use super::{DEFAULT_PORT, connect};
use crate::local::faults::chaos;
use crate::local::log_buffer::LogBuffer;
use crate::output::{Format, plain, say, tell};
use crate::{Stack, StackBuilder};

#[derive(clap::Args)]
pub struct Options {
    /// The port to serve on. 0 picks a free one
    #[arg(long, default_value_t = DEFAULT_PORT)]
    port: u16,
    /// An address to serve on besides 127.0.0.1. In a container, give 0.0.0.0
    #[arg(long, value_name = "ADDRESS", default_value_t = Ipv4Addr::LOCALHOST, value_parser = host)]
    host: Ipv4Addr,
    /// Fail, delay or lose the reply to this share of the functions' AWS calls, from 0 to 1
    #[arg(long, value_name = "RATE", value_parser = rate)]
    chaos: Option<f64>,
    /// Seeds --chaos [default: a random one, which is printed]
    #[arg(long, value_name = "N", requires = "chaos")]
    seed: Option<u64>,
}

/// The first line under `--json`.
#[derive(Serialize)]
struct Serving<'a> {
    port: u16,
    host: Ipv4Addr,
    url: &'a str,
}

/// Standard output, and the stack's own log group once it has one.
enum Logs {
    /// What is logged while the stack starts must not come before the line with its port.
    Held(Vec<String>),
    Flowing(Option<LogBuffer>),
}

impl Logs {
    fn write(&mut self, line: &str) {
        match self {
            Self::Held(lines) => lines.push(line.to_owned()),
            Self::Flowing(buffer) => {
                buffer.iter().for_each(|it| it.push(line));
                _ = say(line.trim_end());
            }
        }
    }

    fn flow(&mut self, buffer: Option<LogBuffer>) {
        if let Self::Held(lines) = std::mem::replace(self, Self::Flowing(buffer)) {
            lines.iter().for_each(|line| _ = say(line.trim_end()));
        }
    }
}

fn host(text: &str) -> Result<Ipv4Addr, &'static str> {
    match text.trim() {
        name if name.eq_ignore_ascii_case("localhost") => Ok(Ipv4Addr::LOCALHOST),
        address => address.parse().or(Err("give an IPv4 address, such as 0.0.0.0")),
    }
}

fn rate(text: &str) -> Result<f64, &'static str> {
    let rate = text.trim().parse().ok().filter(|rate| (0.0..=1.0).contains(rate));
    rate.ok_or("give a number from 0 to 1, such as 0.2")
}

/// Logs go to standard output, and words for the person to standard error.
pub async fn run(mut builder: StackBuilder, options: Options, format: Format) -> Result<()> {
    static LOGS: Mutex<Logs> = Mutex::new(Logs::Held(Vec::new()));
    let logs = || LOGS.lock().unwrap_or_else(PoisonError::into_inner);
    install_with(move |line| logs().write(line));
    let environment = Variables::from_process();
    for (name, value) in environment.iter().filter(|(name, _)| environment.get(name).is_some()) {
        builder = builder.set(name, value);
    }
    if let Some(rate) = options.chaos {
        let seed = options.seed.unwrap_or_else(|| fastrand::u64(..));
        eprintln!("Disturbing the functions' AWS calls: --chaos {rate} --seed {seed}");
        builder = builder.interpose(move |engines| chaos(engines, rate, seed));
    }
    let given = builder.variables.clone();
    let mut interrupts = Interrupts::listen()?;
    let stack = builder.host(options.host).port(options.port).start().await;
    let stack = stack.inspect_err(|_| logs().flow(None))?;
    if format.json {
        say(json!(Serving { port: stack.port(), host: options.host, url: stack.url() }))?;
    }
    logs().flow(Some(stack.engines().logs.clone()));
    greet(&stack, &given, options.host);

    interrupts.next().await;
    tell("Draining: new deliveries are answered busy. Interrupt again to stop at once.");
    if stack.deployment().limits().await.is_ok_and(|it| it.paused || !it.paused_tenants.is_empty())
    {
        tell("Paused work will not drain until you run `tidegate resume`.");
    }
    if stack.deployment().settings.has_connectors() {
        tell("Work for connectors drains only while one is running.");
    }
    tokio::select! {
        drained = stack.drain() => drained?,
        () = interrupts.next() => bail!("stopped with work unfinished"),
    }
    for (shelf, what) in [(Shelf::Parked, "Parked events"), (Shelf::DeadLetters, "Dead letters")] {
        let left = stack.deployment().shelved(shelf).await?.total();
        if left > 0 {
            tell(format_args!("{what} that end with this process: {left}."));
        }
    }
    tell("Drained.");
    Ok(())
}

pub fn print_reply(call: &str, posted: &Value) {
    eprintln!("Not sent, to {}: {}", plain(call), plain(&posted.to_string()));
}

fn greet(stack: &Stack, given: &Variables, host: Ipv4Addr) {
    let url = stack.url();
    eprintln!("Tidegate is serving. Its state is in memory, and is lost when it exits.");
    let settings = &stack.deployment().settings;
    for (adapter, variables) in profiles().map(|it| (it.adapter, &it.variables)) {
        if !settings.platform(adapter).is_on() {
            eprintln!("  {adapter} is off: {} is not set", variables.secret);
            continue;
        }
        let note =
            if given.get(variables.secret).is_some() { "" } else { "  (with a made-up secret)" };
        eprintln!("  {url}/{adapter}{note}");
    }
    if !host.is_loopback() {
        eprintln!("It listens on {host} too, so other machines can send to it.");
        if given.get("CALLBACK_URL").is_none() {
            eprintln!(
                "For an app that is not on this one, set CALLBACK_URL to where it reaches this port."
            );
        }
    }
    for warning in settings.warnings(given) {
        eprintln!("warning: {}", plain(&warning.to_string()));
    }
    if settings.has_connectors() {
        eprintln!("{}", match settings.connect_tokens {
            Some(_) => format!("Beside the app, with the same CONNECT_TOKEN: {}", connect::command(url, settings)),
            None => "warning: a target is `connect`, and no connector can call until CONNECT_TOKEN is set".into(),
        });
    }
    let sample = profile(settings.platforms_in_use()[0]).samples[0].name;
    let port = stack.port();
    eprintln!("Next: tidegate send {sample} --local {port}, then tidegate status --local {port}");
    if std::env::var_os("CARGO").is_some() {
        eprintln!("(From a checkout, `tidegate` is `cargo run --`.)");
    }
}
