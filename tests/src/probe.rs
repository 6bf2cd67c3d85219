//! A handler that a test can watch, hold up and make fail.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};

use tidegate::{Answer, Event, Failure, Handler};
use tokio::sync::watch;

use crate::Journal;

#[derive(Clone, Default)]
pub struct Probe {
    pub started: Journal<Event>,
    pub returned: Journal<Event>,
    held: watch::Sender<bool>,
    failures: Arc<Mutex<VecDeque<Failure>>>,
}

impl Probe {
    /// Runs start, but do not return until `let_go`.
    pub fn hold(&self) {
        self.held.send_replace(true);
    }

    pub fn let_go(&self) {
        self.held.send_replace(false);
    }

    /// The next runs return these, in order.
    pub fn fail(&self, failures: impl IntoIterator<Item = Failure>) {
        self.failures.lock().unwrap().extend(failures);
    }

    pub fn attempts(&self) -> Vec<u32> {
        self.started.all().iter().map(Event::attempt).collect()
    }
}

impl Handler for Probe {
    async fn handle(&self, event: Event) -> Result<Answer, Failure> {
        self.started.push(event.clone());
        self.held.subscribe().wait_for(|held| !held).await?;
        self.returned.push(event);
        self.failures.lock().unwrap().pop_front().map_or(Ok(Answer::empty()), Err)
    }
}
