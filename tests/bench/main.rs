//! The figures in `docs/performance.md`. `tests/bench/run` builds what this needs.

mod billing;
mod canned;
mod chart;
mod cli;
mod connectors;
mod cost;
mod dead_letters;
mod functions;
mod load;
mod parking;
mod prices;
mod scheduler;
mod turns;
mod usage;

use std::path::PathBuf;

use clap::{Parser, ValueEnum};
use comfy_table::{Table, presets};

#[derive(Parser)]
struct Options {
    /// Which to run. Each needs a process of its own, to collect the logs in its own way
    part: Part,
    /// For `usage`
    #[arg(long, default_value_t = 10_000)]
    tenants: u64,
}

#[derive(Clone, Copy, ValueEnum)]
enum Part {
    Functions,
    Instructions,
    Load,
    Parking,
    Cost,
    DeadLetters,
    Scheduler,
    Turns,
    Usage,
    Connectors,
}

#[tokio::main]
async fn main() {
    let Options { part, tenants } = Options::parse();
    match part {
        Part::Functions => functions::run().await,
        Part::Instructions => functions::count_instructions().await,
        Part::Load => load::run().await,
        Part::Parking => parking::run().await,
        Part::Cost => cost::run().await,
        Part::DeadLetters => dead_letters::run().await,
        Part::Scheduler => scheduler::run().await,
        Part::Turns => turns::run().await,
        Part::Connectors => connectors::run().await,
        Part::Usage => billing::run(tenants).await,
    }
}

/// A binary that was built beside this one.
fn built(name: &str) -> PathBuf {
    std::env::current_exe().unwrap().with_file_name(name)
}

fn print_table(header: &[&str], rows: Vec<Vec<String>>) {
    println!(
        "{}\n",
        Table::new().load_style(presets::ASCII_MARKDOWN).set_header(header).add_rows(rows)
    );
}
