//! The demo's second act: the bot's model refuses everything for a while.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use anyhow::{Result, ensure};
use serde::Serialize;
use tidegate::{Bot, Failure};
use tidegate_runtime::platform::Draft;
use tokio::time::{Instant, sleep};

use super::flood::deliver_with_retries;
use crate::Stack;

const OUTAGE: Duration = Duration::from_millis(2500);
const EVENTS: u32 = 40;
const HANDLER_TIME: Duration = Duration::from_millis(100);

#[derive(Serialize)]
pub struct Report {
    events: u32,
    refused_calls: u32,
    handled: u32,
    dead_letters: u64,
}

pub async fn run() -> Result<Report> {
    eprintln!(
        "Then the bot's model is down for {OUTAGE:?}, while {EVENTS} events come. Each has only one attempt."
    );
    let (back_at, counts) = (Instant::now() + OUTAGE, Arc::<[AtomicU32; 2]>::default());
    let counted = counts.clone();
    let bot = Bot::new(move |_| {
        let counted = counted.clone();
        async move {
            let [refused, handled] = &*counted;
            if Instant::now() < back_at {
                refused.fetch_add(1, Relaxed);
                return Err(Failure::retry_after(Duration::ZERO, "the model answered 429"));
            }
            sleep(HANDLER_TIME).await;
            handled.fetch_add(1, Relaxed);
            Ok(())
        }
    });
    let stack = Stack::builder(bot).set("MAX_ATTEMPTS", "1").start().await?;
    let deployment = stack.deployment();
    for _ in 0..EVENTS {
        let mention =
            Draft::new("TPATIENT", deployment.backend.now().0 * 1000).build("slack-mention");
        deliver_with_retries(&stack, &mention).await?;
        sleep(OUTAGE / EVENTS / 2).await;
    }
    stack.drain().await?;
    let [refused_calls, handled] = counts.each_ref().map(|count| count.load(Relaxed));
    Ok(Report {
        events: EVENTS,
        refused_calls,
        handled,
        dead_letters: deployment.status().await?.dead_letters,
    })
}

impl Report {
    pub fn check(&self) -> Result<()> {
        ensure!(self.handled == self.events, "an event did not outlast the outage");
        Ok(())
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { events, refused_calls, handled, dead_letters } = self;
        write!(
            f,
            "The model was called {refused_calls} times while it was down, and the other events waited.\n\
             Then {handled} of {events} were handled, with {dead_letters} dead letters."
        )
    }
}
