//! Puts a local stack together.

use std::collections::BTreeMap;
use std::net::Ipv4Addr;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use serde_json::Value;
use tidegate::Bot;
use tidegate_runtime::aws::Aws;
use tidegate_runtime::config::{Purpose, Settings};
use tidegate_runtime::dispatch::Dispatcher;
use tidegate_runtime::ingress::Ingress;
use tidegate_runtime::platform::profiles;
use tidegate_runtime::ports::{Backend, Queue, Transport, Transports, Variables};
use tidegate_runtime::sweeper::Sweeper;
use tidegate_runtime::telemetry::step_failed;
use tidegate_runtime::worker::{Switchboard, Worker};
use tokio::net::TcpListener;
use tokio::task::JoinSet;
use tokio::time::MissedTickBehavior;
use tokio_util::task::TaskTracker;

use super::engines::Engines;
use super::poller::Poller;
use super::stand_in::{self, ReplyViewer};
use super::{Stack, gateway, retention};
use crate::cloudwatch::with_logs;
use crate::ops::{Deployment, Hosting};
use crate::token::random_token;

type Interposer = Box<dyn FnOnce(Arc<dyn Transport>) -> Arc<dyn Transport> + Send>;

/// A local stack that has not started. It does not read the process's environment.
#[warn(missing_docs)]
#[must_use]
pub struct StackBuilder {
    bot: Bot,
    pub(crate) variables: Variables,
    host: Ipv4Addr,
    port: u16,
    interposer: Interposer,
    workers: bool,
    viewer: Option<ReplyViewer>,
}

#[warn(missing_docs)]
impl StackBuilder {
    pub(super) fn new(bot: Bot) -> Self {
        let interposer = Box::new(|transport| transport);
        Self {
            bot,
            variables: Variables::default(),
            host: Ipv4Addr::LOCALHOST,
            port: 0,
            interposer,
            workers: true,
            viewer: None,
        }
    }

    /// Sets one of the variables in `docs/settings.md`. With no signing secret and no target
    /// set, every platform gets a random secret.
    pub fn set(mut self, name: &str, value: impl Into<String>) -> Self {
        self.variables.set(name, value);
        self
    }

    /// Listens on this port of 127.0.0.1, instead of any free one.
    pub fn port(self, port: u16) -> Self {
        Self { port, ..self }
    }

    /// Listens on this address as well as on 127.0.0.1. With 0.0.0.0, that is on all of them.
    pub fn host(self, host: Ipv4Addr) -> Self {
        Self { host, ..self }
    }

    /// Puts something between the functions' SDK clients and the engines.
    pub fn interpose(
        self,
        interposer: impl FnOnce(Arc<dyn Transport>) -> Arc<dyn Transport> + Send + 'static,
    ) -> Self {
        Self { interposer: Box::new(interposer), ..self }
    }

    /// Leaves the queues and the sweeping to the caller.
    pub fn ingress_only(self) -> Self {
        Self { workers: false, ..self }
    }

    /// Shows `viewer` the replies that would have nowhere to go. It does nothing once a signing
    /// secret is set, since real people's words could then arrive.
    pub fn show_replies(self, viewer: impl Fn(&str, &Value) + Send + Sync + 'static) -> Self {
        Self { viewer: Some(Arc::new(viewer)), ..self }
    }

    /// Fails if a setting is not valid, the port is taken, or the bot's set-up fails.
    pub async fn start(self) -> Result<Stack> {
        let Self { bot, mut variables, host, port, interposer, workers, viewer } = self;
        let engines = Engines::start().await?;
        let (listeners, port) = listen(host, port).await?;
        let url = format!("http://{}:{port}", Ipv4Addr::LOCALHOST);
        let viewer = viewer.filter(|_| is_for_samples(&variables));
        if variables.get("CALLBACK_URL").is_none() {
            variables.set("CALLBACK_URL", &url);
        }
        let description = complete(&mut variables, &engines, viewer.as_ref().map(|_| &*url));
        let (settings, resources) = Settings::load(&variables, Purpose::Ingress)?;
        settings.log_warnings(&variables);
        let settings = Arc::new(settings);

        let transports = Transports::new(&variables).map_err(anyhow::Error::msg)?;
        let backend = engines.aws.through(interposer(transports.aws.clone())).backend(&resources);
        let aws = for_targets(&variables, &settings, &transports)?;
        let dispatcher =
            Dispatcher::start(bot, &settings, transports.outbound, &aws, &backend).await;
        let dispatcher = Arc::new(dispatcher.map_err(anyhow::Error::msg)?);
        let ingress = Arc::new(Ingress::new(backend.clone(), settings.clone(), dispatcher.clone()));
        let switchboard = Switchboard::new(backend.clone(), settings.clone(), dispatcher.clone());
        let worker = Arc::new(Worker::new(backend.clone(), settings.clone(), dispatcher));
        let deployment = Arc::new(with_logs(Deployment::new(
            url,
            Hosting::Local,
            variables,
            engines.aws.clone(),
        )?));

        ingress.limits().adopt(&Default::default(), backend.now()).await;

        let (mut services, invocations) = (JoinSet::new(), TaskTracker::new());
        let routes = gateway::routes(ingress.clone(), description, invocations.clone())
            .merge(gateway::for_connectors(switchboard.into()))
            .merge(viewer.map(stand_in::routes).unwrap_or_default());
        for listener in listeners {
            let routes = routes.clone();
            services.spawn(async { _ = axum::serve(listener, routes).await });
        }
        services.spawn(retention::keep_bounded(engines.database.clone(), deployment.clone()));
        if workers {
            for queue in Queue::WORK {
                let poller = Poller {
                    queue,
                    backend: deployment.backend.clone(),
                    settings: settings.clone(),
                    worker: worker.clone(),
                    invocations: invocations.clone(),
                };
                services.spawn(poller.run());
            }
            services.spawn(sweep_each_second(Sweeper::new(backend.clone(), settings), backend));
        }
        Ok(Stack { port, deployment, ingress, invocations, _services: services, engines })
    }
}

/// Gives the port too. The other commands look for a stack at 127.0.0.1, so that is always served.
async fn listen(host: Ipv4Addr, mut port: u16) -> Result<(Vec<TcpListener>, u16)> {
    let covers_it = host.is_unspecified() || host == Ipv4Addr::LOCALHOST;
    let mut listeners = Vec::new();
    for address in [host].into_iter().chain((!covers_it).then_some(Ipv4Addr::LOCALHOST)) {
        let listener = TcpListener::bind((address, port)).await;
        let listener = listener.with_context(|| {
            format!("cannot listen on port {port} of {address}; try --port or --host")
        })?;
        port = listener.local_addr()?.port();
        listeners.push(listener);
    }
    Ok((listeners, port))
}

/// Whether the stack makes up its secrets. A target would refuse what was signed with those.
fn is_for_samples(variables: &Variables) -> bool {
    let mut names = profiles().flat_map(|it| [it.variables.secret, it.variables.target]);
    names.all(|name| variables.get(name).is_none())
}

/// Adds what the template and the secret store would, and gives what the CLI may be told.
fn complete(
    variables: &mut Variables,
    engines: &Engines,
    stand_in_at: Option<&str>,
) -> BTreeMap<String, String> {
    let mut provided =
        stand_in_at.map(|url| stand_in::variables(variables, url)).unwrap_or_default();
    engines.variables.iter().for_each(|(name, value)| provided.set(name, value));
    if is_for_samples(variables) {
        for name in profiles().map(|it| it.variables.secret) {
            provided.set(name, random_token());
        }
    }
    provided.iter().for_each(|(name, value)| variables.set(name, value));
    // The port may be tunnelled to the internet, so it tells no URL and no secret of the user's.
    let public = Settings::public_variables(variables);
    public.iter().chain(provided.iter()).map(|(name, value)| (name.into(), value.into())).collect()
}

/// A local stack has only dummy credentials, so a function that is a target must be local too.
fn for_targets(variables: &Variables, settings: &Settings, transports: &Transports) -> Result<Aws> {
    let invokes = settings.platforms().any(|it| it.targets_a_function());
    let has_endpoint = ["AWS_ENDPOINT_URL_LAMBDA", "AWS_ENDPOINT_URL"]
        .iter()
        .any(|it| variables.get(it).is_some());
    ensure!(
        has_endpoint || !invokes,
        "a target is a Lambda ARN: set AWS_ENDPOINT_URL_LAMBDA to where it runs, such as `sam local start-lambda`"
    );
    Aws::from_variables(variables, transports.outbound.clone()).map_err(anyhow::Error::msg)
}

async fn sweep_each_second(sweeper: Sweeper, backend: Backend) {
    let mut ticks = tokio::time::interval(Duration::from_secs(1));
    ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
    loop {
        ticks.tick().await;
        if let Err(error) = sweeper.sweep(backend.now() + Duration::from_secs(10)).await {
            step_failed("sweep", &error);
        }
    }
}
