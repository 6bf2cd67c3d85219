//! A connector: it dials the gate, asks for jobs while it has room, and gives each to its app.
//! `tidegate connect` and a Rust bot outside Lambda differ only in their [`App`].

mod app;
mod bot;
mod gate;
mod interrupts;
mod jobs;
mod news;
mod open_run;
mod run;
mod session;

use std::sync::Arc;
use std::time::Duration;

pub use app::{App, Reply};
use bot::RustApp;
pub use gate::ConnectError;
use gate::GateClient;
pub use interrupts::Interrupts;
pub use news::News;
pub use open_run::{OpenRun, Relay};
pub use session::Session;

use crate::handler::Bot;
use crate::model::Adapter;
use crate::ports::{SystemClock, Transports, Variables};
use crate::telemetry;

/// Runs a [`Bot`] outside Lambda, for a gate whose target is `connect`. It needs no public URL and no
/// AWS credentials, and a handler can run for as long as `HANDLER_TIMEOUT` allows.
///
/// ```no_run
/// use tidegate::{Adapter, Bot, ConnectError, Connector, Event};
///
/// #[tokio::main(flavor = "current_thread")]
/// async fn main() -> Result<(), ConnectError> {
///     let bot = Bot::new(|event: Event| async move { event.reply("Hello").await });
///     Connector::to("https://gate.example.com").concurrency(4).run(bot, &[Adapter::Slack]).await
/// }
/// ```
#[warn(missing_docs)]
#[must_use]
pub struct Connector {
    url: String,
    variables: Variables,
    name: String,
    concurrency: u32,
    grace: Duration,
}

#[warn(missing_docs)]
impl Connector {
    /// The runs that it takes at once, unless it is told otherwise.
    pub const DEFAULT_CONCURRENCY: u32 = 10;
    /// Just under the 30 s that most platforms allow between SIGTERM and SIGKILL.
    pub const DEFAULT_GRACE: Duration = Duration::from_secs(25);

    /// `url` is the gate's address. `CONNECT_TOKEN`, `HTTPS_PROXY` and the platforms' tokens are read
    /// from the environment.
    pub fn to(url: impl Into<String>) -> Self {
        Self {
            url: url.into(),
            variables: Variables::from_process(),
            name: gethostname::gethostname().to_string_lossy().into_owned(),
            concurrency: Self::DEFAULT_CONCURRENCY,
            grace: Self::DEFAULT_GRACE,
        }
    }

    /// Gives a variable another value than the environment's.
    pub fn set(mut self, name: &str, value: impl Into<String>) -> Self {
        self.variables.set(name, value);
        self
    }

    /// What `tidegate status` calls it. The default is the machine's name.
    pub fn name(self, name: impl Into<String>) -> Self {
        Self { name: name.into(), ..self }
    }

    /// The most runs at once, for events and for commands each.
    pub fn concurrency(self, concurrency: u32) -> Self {
        Self { concurrency, ..self }
    }

    /// How long the runs under way may go on once it is told to stop. The rest are then handed back.
    pub fn grace(self, grace: Duration) -> Self {
        Self { grace, ..self }
    }

    /// Handles these platforms' events until SIGTERM or Ctrl-C, and then drains. It logs through
    /// `tracing`. It fails if the gate refuses its token, and outlasts any trouble that can pass.
    pub async fn run(self, bot: Bot, platforms: &[Adapter]) -> Result<(), ConnectError> {
        let mut interrupts = Interrupts::listen().map_err(ConnectError::new)?;
        self.run_until(bot, platforms, interrupts.next()).await
    }

    /// As [`run`](Self::run), for a program that handles its own signals. It drains once `stop` is ready.
    pub async fn run_until(
        self,
        bot: Bot,
        platforms: &[Adapter],
        stop: impl Future<Output = ()>,
    ) -> Result<(), ConnectError> {
        let app = RustApp::start(bot, &self.variables).await?;
        let log = |news: &News<'_>| telemetry::connector(news, news.is_trouble());
        Session::new(self, Arc::new(log))?.serve(Arc::new(app), platforms, stop).await
    }

    fn gate(&self) -> Result<GateClient, ConnectError> {
        let url = gate::parse_url(&self.url)?;
        let uri = url.parse().map_err(ConnectError::new)?;
        let transport = Transports::to_gate(&uri, &self.variables).map_err(ConnectError::new)?;
        GateClient::new(url, &self.variables, transport, Arc::new(SystemClock))
    }
}
