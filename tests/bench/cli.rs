//! Times one command of the CLI's, and watches its memory.

use std::time::{Duration, Instant};

use tidegate_cli::Stack;
use tidegate_tests::port_of;
use tidegate_tests::process::{Process, command};

use crate::{built, usage};

/// Gives what it printed. `size` says what it was run on.
pub async fn measure(stack: &Stack, words: &str, size: &str) -> String {
    let (port, started) = (port_of(stack.url()), Instant::now());
    let mut cli =
        Process::spawn(command(built("tidegate")).args(words.split(' ')).args(["--local", port]));
    let mut peak = 0.0;
    while let Some(so_far) = usage::peak_mib(cli.id()) {
        peak = so_far;
        tokio::time::sleep(Duration::from_millis(20)).await;
    }
    assert!(cli.exit().await.success(), "{}", cli.output());
    println!("`{words}` on {size}: {:.2} s, {peak:.0} MiB.", started.elapsed().as_secs_f64());
    cli.output()
}
