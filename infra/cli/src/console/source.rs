//! Something that the console reads of the stack again and again.
//!
//! It is read only when a page asks and it is due, so any number of pages share its reads. The more
//! that a read has cost, the later the next is due. What it gives always says when it was read.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use serde::Serialize;
use tidegate_runtime::model::{Timestamp, millis};
use tidegate_runtime::ports::{Clock, Consistency, SystemClock};
use tokio::time::Instant;

use super::lock;
use super::read_units::counted;

/// After this a page is answered with what there is.
const PATIENCE: Duration = Duration::from_millis(1500);

#[derive(Clone, Copy)]
pub struct Pace {
    pub shortest_pause: Duration,
    pub units_a_second: f64,
}

pub struct Source<T> {
    state: Arc<Mutex<State<T>>>,
    /// Held for the length of a read.
    reader: Arc<tokio::sync::Mutex<()>>,
}

struct State<T> {
    reading: Reading<T>,
    due_at: Instant,
    /// How often the console has changed what this reads.
    changes: u64,
    /// How many of those came before the last read began.
    changes_tried: u64,
}

pub struct Reading<T> {
    /// From the last read that succeeded.
    pub value: Option<Arc<T>>,
    pub freshness: Freshness,
}

#[derive(Clone, Default, Serialize)]
pub struct Freshness {
    /// When that read began.
    pub read_at: Option<Timestamp>,
    /// That of the last try, if it failed.
    pub error: Option<String>,
    pub every_ms: u64,
    /// The console has changed it since, and is reading it again.
    pub is_outdated: bool,
}

impl<T> Default for Source<T> {
    fn default() -> Self {
        let reading = Reading { value: None, freshness: Freshness::default() };
        let state = State { reading, due_at: Instant::now(), changes: 0, changes_tried: 0 };
        Self { state: Arc::new(state.into()), reader: Arc::default() }
    }
}

impl<T: Send + Sync + 'static> Source<T> {
    /// Performs `read` if it is due, and waits a moment for that. A slow read goes on by itself.
    pub async fn get(
        &self,
        pace: Pace,
        read: impl Future<Output = anyhow::Result<T>> + Send + 'static,
    ) -> Reading<T> {
        let (state, reader) = (self.state.clone(), self.reader.clone());
        let reading = tokio::spawn(async move {
            let _turn = reader.lock().await;
            let Some((changes, consistency)) = lock(&state).next_read() else { return };
            let (began_at, began) = (SystemClock.now(), Instant::now());
            let (read, units) = counted(consistency, read).await;
            let pause =
                pace.shortest_pause.max(Duration::from_secs_f64(units / pace.units_a_second));
            let state = &mut *lock(&state);
            (state.due_at, state.changes_tried) = (Instant::now() + pause, changes);
            let Reading { value, freshness } = &mut state.reading;
            match read {
                Ok(read) => {
                    *value = Some(read.into());
                    *freshness = Freshness {
                        read_at: Some(began_at),
                        error: None,
                        every_ms: millis(pause + began.elapsed().min(PATIENCE)),
                        is_outdated: state.changes > changes,
                    };
                }
                Err(error) => freshness.error = Some(format!("{error:#}")),
            }
        });
        _ = tokio::time::timeout(PATIENCE, reading).await;
        self.latest()
    }

    pub fn latest(&self) -> Reading<T> {
        let Reading { value, freshness } = &lock(&self.state).reading;
        Reading { value: value.clone(), freshness: freshness.clone() }
    }

    /// For a change that is known, where reading everything again would be costly.
    pub fn patch(&self, change: impl FnOnce(&mut T))
    where
        T: Clone,
    {
        // A read that is under way may have missed the change, and will replace what is patched.
        if self.reader.try_lock().is_err() {
            self.outdate();
        }
        lock(&self.state).reading.value.as_mut().map(Arc::make_mut).map(change);
    }

    /// Makes it due. A read that is already under way does not count.
    pub fn outdate(&self) {
        let state = &mut *lock(&self.state);
        state.changes += 1;
        state.reading.freshness.is_outdated = true;
    }
}

/// Waits for a source that is slow, and fails if its last read did.
pub async fn until_read<T, Get: Future<Output = Reading<T>>>(
    get: impl Fn() -> Get,
) -> anyhow::Result<Arc<T>> {
    loop {
        match get().await {
            Reading { freshness: Freshness { error: Some(why), .. }, .. } => anyhow::bail!(why),
            Reading { value: Some(value), freshness } if !freshness.is_outdated => {
                return Ok(value);
            }
            _ => {}
        }
    }
}

impl<T> State<T> {
    /// None if none is due. An eventually consistent read costs half as much, and could miss a change
    /// that has only just been made.
    fn next_read(&self) -> Option<(u64, Consistency)> {
        if self.changes > self.changes_tried {
            Some((self.changes, Consistency::Strong))
        } else {
            (self.due_at <= Instant::now()).then_some((self.changes, Consistency::Eventual))
        }
    }
}

#[cfg(test)]
mod tests {
    use anyhow::anyhow;
    use tokio::sync::oneshot;

    use super::*;

    const ALWAYS: Pace = Pace { shortest_pause: Duration::ZERO, units_a_second: 1.0 };
    const HOURLY: Pace = Pace { shortest_pause: Duration::from_secs(3600), ..ALWAYS };

    #[tokio::test]
    async fn a_failure_keeps_the_last_value_and_says_so_and_is_not_tried_again_until_it_is_due() {
        let source = Source::default();
        source.get(ALWAYS, async { Ok(1) }).await;
        source.get(HOURLY, async { Err(anyhow!("down")) }).await;
        let Reading { value, freshness } = source.get(HOURLY, async { Ok(2) }).await;
        assert_eq!((value, freshness.error.as_deref()), (Some(1.into()), Some("down")));
    }

    #[tokio::test]
    async fn a_patch_spares_a_read_unless_one_is_under_way() {
        let (source, (answer, answered)) = (Source::default(), oneshot::channel());
        source.get(ALWAYS, async { Ok(1) }).await;
        source.patch(|it| *it = 2);
        assert!(!source.latest().freshness.is_outdated);
        assert_eq!(source.get(HOURLY, async { Ok(answered.await?) }).await.value, Some(2.into()));
        source.patch(|it| *it = 3);
        answer.send(2).unwrap();
        assert_eq!(source.get(HOURLY, async { Ok(3) }).await.value, Some(3.into()));
    }

    #[tokio::test]
    async fn a_read_that_began_before_a_change_is_marked_and_made_again_at_once() {
        let (source, (answer, answered)) = (Source::default(), oneshot::channel());
        assert!(source.get(HOURLY, async { Ok(answered.await?) }).await.value.is_none());
        source.outdate();
        answer.send("before").unwrap();
        drop(source.reader.lock().await);
        let Reading { value, freshness } = source.latest();
        assert_eq!((value, freshness.is_outdated), (Some("before".into()), true));
        let Reading { value, freshness } = source.get(HOURLY, async { Ok("after") }).await;
        assert_eq!((value, freshness.is_outdated), (Some("after".into()), false));
    }
}
