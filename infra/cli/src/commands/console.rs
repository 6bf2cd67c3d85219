//! `tidegate console`

use std::fmt;

use anyhow::Result;
use serde::Serialize;

use crate::console::Server;
use crate::discovery::Address;
use crate::interrupts::cancelled_by_an_interrupt;
use crate::output::{Format, tell};

#[derive(clap::Args)]
pub struct Options {
    /// The console's port, at 127.0.0.1 [default: a free one]
    #[arg(long)]
    pub port: Option<u16>,
}

#[derive(Serialize)]
struct Serving {
    url: String,
}

/// `name` is what the page calls the stack.
pub async fn run(address: Address, name: String, options: Options, format: Format) -> Result<()> {
    let interrupted = cancelled_by_an_interrupt()?;
    let server = Server::bind(address, name, options.port.unwrap_or(0)).await?;
    format.print(&Serving { url: server.url() })?;
    tell(
        "Open that in a browser. Whoever has it can act with your credentials, until you interrupt this.",
    );
    server.serve(interrupted).await
}

impl fmt::Display for Serving {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.url)
    }
}
