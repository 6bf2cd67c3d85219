//! What the tests share. Everything here listens on, and talks to, 127.0.0.1 only.

pub mod app;
pub mod fixtures;
pub mod function;
pub mod github;
pub mod logs;
pub mod meter;
pub mod platforms;
pub mod probe;
pub mod process;
pub mod rig;
pub mod samples;
pub mod template;
pub mod wire;

use std::time::Duration;

/// For the library's unit tests, which cannot depend on the CLI: it is published after them.
pub use tidegate_cli::local::engines::Engines;

pub const SLACK_SECRET: &str = "slack-test-secret";
pub const LINEAR_SECRET: &str = "linear-test-secret";

/// A bound on any wait, so that a broken build fails instead of hanging.
pub const PATIENCE: Duration = Duration::from_secs(60);

/// Waits until `holds` does.
pub async fn eventually(what: &str, mut holds: impl AsyncFnMut() -> bool) {
    let wait = async {
        while !holds().await {
            tokio::time::sleep(Duration::from_millis(15)).await;
        }
    };
    tokio::time::timeout(PATIENCE, wait).await.unwrap_or_else(|_| panic!("never saw: {what}"));
}

/// A list that tasks add to and a test reads.
pub struct Journal<T>(std::sync::Arc<std::sync::Mutex<Vec<T>>>);

impl<T: Clone> Journal<T> {
    pub fn push(&self, entry: T) {
        self.0.lock().unwrap().push(entry);
    }

    pub fn all(&self) -> Vec<T> {
        self.0.lock().unwrap().clone()
    }

    pub fn take(&self) -> Vec<T> {
        std::mem::take(&mut self.0.lock().unwrap())
    }

    pub fn count(&self) -> usize {
        self.0.lock().unwrap().len()
    }

    /// Waits until there are at least `count` entries, and gives them all.
    pub async fn reaches(&self, count: usize) -> Vec<T> {
        let what = format!("{count} of {}", std::any::type_name::<T>());
        eventually(&what, async || self.count() >= count).await;
        self.all()
    }
}

impl<T> Default for Journal<T> {
    fn default() -> Self {
        Self(Default::default())
    }
}

impl<T> Clone for Journal<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

/// What `--local` takes, of a stack's URL.
pub fn port_of(url: &str) -> &str {
    url.rsplit(':').next().unwrap()
}
