//! The console: a page, and the API through which it presents a deployment's operations.
//!
//! Nothing is read from the stack unless a page asks, so a console with none open costs nothing.

mod api;
mod assets;
mod changes;
mod events;
mod forms;
mod guard;
mod letters;
mod monitor;
mod overview;
mod passes;
mod read_units;
mod samples;
mod source;
mod spend;
mod tenants;
mod work;

use std::net::Ipv4Addr;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use anyhow::{Context, Result};
use axum::middleware::from_fn_with_state;
use guard::Guard;
use monitor::Monitor;
use passes::Passes;
use source::{Pace, Source};
use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;

use crate::discovery::{Address, Place};

/// A page does not wait longer than this for the stack to be found again.
const A_MOMENT: Duration = Duration::from_millis(300);

pub struct Server {
    listener: TcpListener,
    guard: Arc<Guard>,
    console: Arc<Console>,
}

struct Console {
    name: String,
    address: Address,
    /// The looking for the stack at that address.
    search: Source<()>,
    monitor: Mutex<Arc<Monitor>>,
    passes: Passes,
}

impl Server {
    /// `name` is what the page calls the stack.
    pub async fn bind(address: Address, name: String, port: u16) -> Result<Self> {
        let (deployment, _) = address.find().await?.open_if_of_this_release().await?;
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port)).await;
        let listener =
            listener.with_context(|| format!("cannot listen on port {port}; try --port"))?;
        let monitor = Arc::new(Monitor::new(deployment)).into();
        let console = Console {
            name,
            address,
            search: Source::default(),
            monitor,
            passes: Passes::default(),
        };
        Ok(Self {
            guard: Guard::new(listener.local_addr()?.port()).into(),
            listener,
            console: console.into(),
        })
    }

    pub fn url(&self) -> String {
        self.guard.url()
    }

    pub async fn serve(self, stop: CancellationToken) -> Result<()> {
        let api = api::routes(self.console.clone())
            .layer(from_fn_with_state(self.guard.clone(), guard::needs_token));
        let routes = assets::routes()
            .nest("/api", api)
            .layer(from_fn_with_state(self.guard, guard::keep_private));
        stop.run_until_cancelled(axum::serve(self.listener, routes).into_future())
            .await
            .transpose()?;
        self.console.passes.close().await;
        Ok(())
    }
}

impl Console {
    /// That of the stack as it is now. A local stack that is restarted has new tables, and a deploy
    /// can change the settings, so the stack is looked for again and again.
    async fn monitor(self: &Arc<Self>) -> Arc<Monitor> {
        let console = self.clone();
        let find_again = async move {
            let found = console.address.find().await?;
            let known = lock(&console.monitor).clone();
            if !found.is_still(&known.deployment) {
                let monitor = Monitor::new(found.open_if_of_this_release().await?.0);
                if monitor.deployment.resources.queue_urls == known.deployment.resources.queue_urls
                {
                    lock(&monitor.samples).clone_from(&lock(&known.samples));
                } else {
                    console.passes.forget_if_ended();
                }
                *lock(&console.monitor) = monitor.into();
            }
            Ok(())
        };
        let shortest_pause = match self.address.place {
            Place::Local { .. } => Duration::from_millis(700),
            Place::Aws { .. } => Duration::from_secs(60),
        };
        let pace = Pace { shortest_pause, units_a_second: f64::INFINITY };
        _ = tokio::time::timeout(A_MOMENT, self.search.get(pace, find_again)).await;
        lock(&self.monitor).clone()
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
