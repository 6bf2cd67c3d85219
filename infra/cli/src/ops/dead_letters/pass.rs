//! One pass over the dead-letter queue. SQS cannot peek, so the pass hides each letter that it
//! receives and puts back those that are left. It keeps their receipts, and one batch of bodies.

use std::collections::HashMap;
use std::time::Duration;

use futures::future::join_all;
use futures::{StreamExt, stream};
use tidegate_runtime::ports::CallError;

use super::{DeadLetters, Letter, Observer, Progress};

const RENEW_EVERY: Duration = Duration::from_secs(10);
/// SQS can answer a receive with nothing though it has messages.
const MAX_EMPTY_RECEIVES: u32 = 5;
const PUT_BACK_AT_ONCE: usize = 16;

pub struct Pass<'a> {
    queue: &'a DeadLetters,
    observer: &'a dyn Observer,
    pub hide_for: Duration,
    /// By message id.
    receipts: HashMap<String, String>,
    /// How many the queue said it had at the start.
    expected: u64,
    seen: u64,
}

impl<'a> Pass<'a> {
    pub fn new(queue: &'a DeadLetters, expected: u64, observer: &'a dyn Observer) -> Self {
        // Long enough to get through them all, and no longer: if this process is killed, that is
        // how long they stay hidden.
        let hide_for = Duration::from_secs(30) + Duration::from_millis(30 * expected);
        Self { queue, observer, hide_for, receipts: HashMap::new(), expected, seen: 0 }
    }

    /// The next letters that this pass has not seen. Empty at the end.
    pub async fn next(&mut self) -> Result<Vec<Letter>, CallError> {
        let (mut seen_again, mut empty_receives) = (0, 0);
        while seen_again <= self.receipts.len() && empty_receives < MAX_EMPTY_RECEIVES {
            let mut batch = self.queue.receive(self.hide_for).await?;
            let received = batch.len();
            batch.retain(|it| {
                self.receipts.insert(it.message.id.clone(), it.message.receipt.clone()).is_none()
            });
            self.seen += batch.len() as u64;
            self.observer.progress(Progress::Read { letters: self.seen, of: self.expected });
            if !batch.is_empty() || (received == 0 && self.not_seen() == 0) {
                return Ok(batch);
            }
            empty_receives += u32::from(received == 0);
            seen_again += received;
        }
        Ok(Vec::new())
    }

    /// Keeps `letters` hidden for as long as `work` takes, since an expired receipt deletes nothing.
    pub async fn keep_hidden<T>(&self, letters: &[Letter], work: impl Future<Output = T>) -> T {
        let renew = async {
            loop {
                tokio::time::sleep(RENEW_EVERY).await;
                let hide =
                    |it: &Letter| self.set_visible_after(it.message.receipt.clone(), self.hide_for);
                // It fails for those that have been removed.
                join_all(Vec::from_iter(letters.iter().map(hide))).await;
            }
        };
        tokio::select! {
            result = work => result,
            never = renew => never,
        }
    }

    pub fn forget(&mut self, removed: &Letter) {
        self.receipts.remove(&removed.message.id);
    }

    pub fn not_seen(&self) -> u64 {
        self.expected.saturating_sub(self.seen)
    }

    /// Gives how many could not be put back.
    pub async fn put_back(mut self) -> u64 {
        let receipts = std::mem::take(&mut self.receipts);
        let (of, mut letters, mut failed) = (receipts.len() as u64, 0, 0);
        let mut results = stream::iter(receipts.into_values())
            .map(|receipt| self.set_visible_after(receipt, Duration::ZERO))
            .buffer_unordered(PUT_BACK_AT_ONCE);
        while let Some(result) = results.next().await {
            letters += 1;
            failed += u64::from(result.is_err());
            self.observer.progress(Progress::PutBack { letters, of });
        }
        failed
    }

    async fn set_visible_after(&self, receipt: String, delay: Duration) -> Result<(), CallError> {
        self.queue.set_visible_after(&receipt, delay).await
    }
}
