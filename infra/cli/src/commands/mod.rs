//! The command line.

mod cancel;
mod connect;
mod consent;
mod console;
mod control;
mod demo;
mod deploy;
mod dev;
pub mod dlq;
mod doctor;
mod erase;
mod events;
mod explain;
mod plan;
mod redeliver;
mod send;
mod size;
mod status;
mod usage;

use std::io::ErrorKind::BrokenPipe;
use std::process::ExitCode;

use anyhow::{Result, ensure};
use aws_config::SdkConfig;
use clap::{Args, Parser, Subcommand};
use tidegate::{Bot, Tenant};
use tidegate_runtime::model::Admission;
use tidegate_runtime::ports::Variables;
use tidegate_runtime::store::Change;

use crate::discovery::{self, Address, CloudFormation, Place};
use crate::load::Load;
use crate::ops::Deployment;
use crate::output::{Format, tell};
use crate::{Stack, StackBuilder};

/// Not 3000, where a Bolt app behind the gate is likely to be.
const DEFAULT_PORT: u16 = 4180;

/// Admission control for Slack, Linear and GitHub bots
#[derive(Parser)]
#[command(name = "tidegate", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    chosen: StackChoice,
    #[command(flatten)]
    format: Format,
}

#[derive(Subcommand)]
enum Command {
    /// Put a local stack through a flood and an outage, and report what happened
    Demo(demo::Options),
    /// Serve a local stack, with settings from the environment
    Dev(dev::Options),
    /// Create or upgrade a stack on AWS from a release bundle, and check it
    Deploy(deploy::Options),
    /// Fetch runs from the gate for an app that has no public URL
    Connect(connect::Options),
    /// Sign and post a built-in sample or a file
    Send(send::Options),
    /// Show what is in flight, running, waiting, paused and held
    Status(status::Options),
    /// List recent events, and follow new ones
    Events(events::Options),
    /// Add up runs, seconds and spend, by tenant, person, customer or day
    Usage(usage::Options),
    /// Serve a web page on 127.0.0.1 with charts, work, tenants, spend, events and dead letters
    Console(console::Options),
    /// Propose limits from recent traffic
    Size(size::Options),
    /// Change limits without a deploy
    #[command(subcommand)]
    Limit(control::LimitCommand),
    /// Answer new deliveries busy or park them, while admitted work drains
    Close,
    /// Admit deliveries, within the limits
    Open,
    /// Start a trial: log what the limits would refuse, and admit it. `open` ends the trial
    Observe,
    /// Cancel a tenant's work, and discard its new events
    Block { tenant: Tenant },
    /// Admit a blocked tenant's events again
    Unblock { tenant: Tenant },
    /// Cancel one event, or all of a tenant's work
    Cancel(cancel::Options),
    /// Block a tenant, cancel its work, and delete its text and its people's ids
    Erase(erase::Options),
    /// Start no more runs, for one tenant or for all. Admitted events wait, and stops still run
    Pause { tenant: Option<Tenant> },
    /// End a pause
    Resume { tenant: Option<Tenant> },
    /// Give groups of tenants a weight, caps, rates and budgets
    #[command(subcommand)]
    Plan(plan::Command),
    /// List, show, replay or drop dead letters
    #[command(subcommand)]
    Dlq(dlq::Command),
    /// Have GitHub send again the deliveries that failed
    Redeliver(redeliver::Options),
    /// Show an event's timeline, and what it is waiting for
    Explain(explain::Options),
    /// Check that events can reach the app, and that the settings make sense
    Doctor(doctor::Options),
    /// Send many webhooks to a local stack, and time their acknowledgements
    Load(Load),
}

/// Which stack a command acts on.
#[derive(Args)]
#[command(next_help_heading = "Stack")]
struct StackChoice {
    /// The port of a `tidegate dev` [default: 4180]
    #[arg(long, global = true, value_name = "PORT", conflicts_with = "stack")]
    local: Option<u16>,
    /// The name of a CloudFormation stack
    #[arg(long, global = true, value_name = "NAME")]
    stack: Option<String>,
    /// The AWS profile for --stack
    #[arg(long, global = true)]
    profile: Option<String>,
    /// The AWS region for --stack
    #[arg(long, global = true)]
    region: Option<String>,
    /// Where the gate is, if not at the stack's own URL: a custom domain, without /slack
    #[arg(long, global = true)]
    url: Option<url::Url>,
}

impl StackChoice {
    async fn find(&self) -> Result<Deployment> {
        Ok(self.find_with_its_stack().await?.0)
    }

    /// A local stack has no CloudFormation stack.
    async fn find_with_its_stack(&self) -> Result<(Deployment, Option<CloudFormation>)> {
        self.address().await?.find().await?.open_if_of_this_release().await
    }

    async fn address(&self) -> Result<Address> {
        let place = match &self.stack {
            Some(name) => {
                Place::Aws { config: self.aws_config().await?.into(), name: name.clone() }
            }
            None => Place::Local { port: self.local.unwrap_or(DEFAULT_PORT) },
        };
        Ok(Address { place, url: self.url.clone() })
    }

    async fn aws_config(&self) -> Result<SdkConfig> {
        discovery::aws_config(self.profile.as_deref(), self.region.as_deref()).await
    }
}

/// The `tidegate` command.
pub fn main() -> ExitCode {
    let Cli { command, chosen, format } = Cli::parse();
    let change = async |change| control::report(chosen.find().await?.change(change).await?, format);
    let admit = async |how| control::report(chosen.find().await?.set_admission(how).await?, format);
    run(async {
        match command {
            Command::Demo(options) => demo::run(options, format).await,
            Command::Dev(options) => {
                dev::run(Stack::builder(Bot::default()), options, format).await
            }
            Command::Deploy(options) => deploy::run(&chosen, options, format).await,
            Command::Connect(options) => connect::run(&chosen, options, format).await,
            Command::Send(options) => send::run(chosen.find().await?, options, format).await,
            Command::Status(options) => status::run(&chosen.find().await?, options, format).await,
            Command::Events(options) => events::run(&chosen.find().await?, options, format).await,
            Command::Usage(options) => usage::run(&chosen.find().await?, options, format).await,
            Command::Cancel(options) => cancel::run(&chosen.find().await?, options, format).await,
            Command::Erase(options) => erase::run(&chosen.find().await?, options, format).await,
            Command::Console(options) => {
                let name = chosen.stack.clone().unwrap_or("local".into());
                console::run(chosen.address().await?, name, options, format).await
            }
            Command::Size(options) => size::run(&chosen.find().await?, options, format).await,
            Command::Limit(command) => control::limit(&chosen.find().await?, command, format).await,
            Command::Close => admit(Admission::Closed).await,
            Command::Open => admit(Admission::Open).await,
            Command::Observe => admit(Admission::Observe).await,
            Command::Block { tenant } => {
                control::block(&chosen.find().await?, tenant, format).await
            }
            Command::Unblock { tenant } => change(Change::Block(tenant, false)).await,
            Command::Pause { tenant } => {
                control::pause(&chosen.find().await?, tenant, format).await
            }
            Command::Resume { tenant } => {
                control::resume(&chosen.find().await?, tenant, format).await
            }
            Command::Plan(command) => plan::run(&chosen.find().await?, command, format).await,
            Command::Dlq(command) => dlq::run(&chosen.find().await?, command, format).await,
            Command::Redeliver(options) => redeliver::run(&chosen, options, format).await,
            Command::Explain(options) => explain::run(&chosen.find().await?, options, format).await,
            Command::Load(load) => {
                ensure!(
                    chosen.stack.is_none() && chosen.url.is_none(),
                    "load is for a local stack: a deployed bot would run its made-up events"
                );
                let mut deployment = chosen.find().await?;
                deployment.load_secrets(&Variables::from_process()).await?;
                format.print(&load.run(&deployment, async || {}).await?)
            }
            Command::Doctor(options) => {
                let (deployment, stack) = chosen.find_with_its_stack().await?;
                doctor::run(deployment, stack, options, format).await
            }
        }
    })
}

/// Serves a bot as `tidegate dev` serves the default one, with the same flags. Variables in the
/// environment override the builder's. Call it from a plain `main`: it starts its own runtime.
///
/// With no signing secret set, only samples can arrive. The bot's replies to them are then
/// printed and not sent, unless the platform's token or API URL is set.
///
/// ```no_run
/// use tidegate_cli::Stack;
///
/// fn main() -> std::process::ExitCode {
///     tidegate_cli::dev(Stack::builder(tidegate::Bot::default()).set("MAX_DETACHED", "100"))
/// }
/// ```
pub fn dev(stack: StackBuilder) -> ExitCode {
    #[derive(Parser)]
    struct Flags {
        #[command(flatten)]
        options: dev::Options,
        #[command(flatten)]
        format: Format,
    }
    let Flags { options, format } = Flags::parse();
    run(dev::run(stack.show_replies(dev::print_reply), options, format))
}

fn run(command: impl Future<Output = Result<()>>) -> ExitCode {
    let runtime = tokio::runtime::Runtime::new().map_err(anyhow::Error::from);
    match runtime.and_then(|runtime| runtime.block_on(command)) {
        Ok(()) => ExitCode::SUCCESS,
        // The reader has all it wanted, as with `| head`.
        Err(error)
            if error.downcast_ref::<std::io::Error>().is_some_and(|it| it.kind() == BrokenPipe) =>
        {
            ExitCode::SUCCESS
        }
        Err(error) => {
            tell(format_args!("error: {error:#}"));
            ExitCode::FAILURE
        }
    }
}
