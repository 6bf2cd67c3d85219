//! The console: a page, and the API through which it presents a deployment's operations.
//!
//! Nothing is read from the stack unless a page asks, so a console with none open costs nothing.

mod api;
mod assets;
mod changes;
mod guard;
mod letters;
mod monitor;
mod overview;
mod tenants;

use std::net::Ipv4Addr;
use std::sync::Arc;

use anyhow::{Context, Result};
use axum::middleware::from_fn_with_state;
use guard::Guard;
use letters::Letters;
use monitor::Monitor;
use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;

use crate::ops::Deployment;

pub struct Server {
    listener: TcpListener,
    guard: Arc<Guard>,
}

struct Console {
    name: String,
    deployment: Arc<Deployment>,
    monitor: Arc<Monitor>,
    letters: Arc<Letters>,
}

impl Server {
    pub async fn bind(port: u16) -> Result<Self> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port)).await;
        let listener =
            listener.with_context(|| format!("cannot listen on port {port}; try --port"))?;
        Ok(Self { guard: Guard::new(listener.local_addr()?.port()).into(), listener })
    }

    pub fn url(&self) -> String {
        self.guard.url()
    }

    pub async fn serve(
        self,
        deployment: Deployment,
        name: String,
        stop: CancellationToken,
    ) -> Result<()> {
        let deployment = Arc::new(deployment);
        let letters = Arc::new(Letters::new(deployment.clone(), stop.clone()));
        let monitor = Monitor::new(deployment.clone()).into();
        let console = Console { name, deployment, monitor, letters: letters.clone() };
        let api = api::routes(console.into())
            .layer(from_fn_with_state(self.guard.clone(), guard::needs_token));
        let routes = assets::routes()
            .nest("/api", api)
            .layer(from_fn_with_state(self.guard, guard::keep_private));
        stop.run_until_cancelled(axum::serve(self.listener, routes).into_future())
            .await
            .transpose()?;
        // A replay that was dropped midway could leave the letter of an event that it had admitted.
        letters.wait_for_the_pass().await;
        Ok(())
    }
}
