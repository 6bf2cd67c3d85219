//! One pass over the dead-letter queue. SQS cannot peek, so the pass hides each letter that it
//! receives and puts back those that are left. It keeps their receipts, and one batch of bodies.

use std::collections::HashMap;
use std::time::Duration;

use anyhow::{Context, Result};
use futures::future::join_all;
use futures::{StreamExt, stream};
use indicatif::ProgressBar;
use tidegate::internal::{DeadLetters, Letter, Queue};

use crate::deployment::Deployment;
use crate::output::progress;

const RENEW_EVERY: Duration = Duration::from_secs(10);
/// SQS can answer a receive with nothing though it has messages.
const MOST_EMPTY_RECEIVES: u32 = 5;
const PUT_BACK_AT_ONCE: usize = 16;

pub struct Walk<'a> {
    dead_letters: &'a DeadLetters,
    pub bar: ProgressBar,
    hide_for: Duration,
    /// By message id.
    receipts: HashMap<String, String>,
    /// How many the queue said it had at the start.
    expected: u64,
}

impl<'a> Walk<'a> {
    pub async fn begin(deployment: &Deployment, dead_letters: &'a DeadLetters) -> Result<Self> {
        let expected = deployment.depth(Queue::DeadLetters).await?.total();
        // Long enough to get through them all, and no longer: if this process is killed, that is
        // how long they stay hidden.
        let hide_for = Duration::from_secs(30) + Duration::from_millis(30 * expected);
        Ok(Self {
            dead_letters,
            bar: progress("read", expected),
            hide_for,
            receipts: HashMap::new(),
            expected,
        })
    }

    /// The next letters that this pass has not seen. Empty at the end.
    pub async fn next(&mut self) -> Result<Vec<Letter>> {
        let (mut seen_again, mut empty_receives) = (0, 0);
        while seen_again <= self.receipts.len() && empty_receives < MOST_EMPTY_RECEIVES {
            let mut batch = self
                .dead_letters
                .receive(self.hide_for)
                .await
                .context("cannot read the dead-letter queue")?;
            let received = batch.len();
            batch.retain(|it| {
                self.receipts.insert(it.message.id.clone(), it.message.receipt.clone()).is_none()
            });
            self.bar.inc(batch.len() as u64);
            if !batch.is_empty() || (received == 0 && self.missed() == 0) {
                return Ok(batch);
            }
            empty_receives += u32::from(received == 0);
            seen_again += received;
        }
        Ok(Vec::new())
    }

    /// Keeps `letters` hidden for as long as `work` takes, since an expired receipt deletes nothing.
    pub async fn holding<T>(&self, letters: &[&Letter], work: impl Future<Output = T>) -> T {
        let renew =
            async {
                loop {
                    tokio::time::sleep(RENEW_EVERY).await;
                    // It fails for those that have been removed.
                    join_all(letters.iter().map(|it| {
                        self.dead_letters.show_after(&it.message.receipt, self.hide_for)
                    }))
                    .await;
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

    /// How many letters the queue counted that the pass did not get.
    pub fn missed(&self) -> u64 {
        self.expected.saturating_sub(self.bar.position())
    }

    pub async fn end(self) {
        self.bar.finish_and_clear();
        let bar = progress("putting back", self.receipts.len() as u64);
        let put_backs = stream::iter(self.receipts.values())
            .map(|receipt| self.dead_letters.show_after(receipt, Duration::ZERO));
        let results = put_backs.buffer_unordered(PUT_BACK_AT_ONCE).inspect(|_| bar.inc(1));
        let failed = results.filter(|result| std::future::ready(result.is_err())).count().await;
        bar.finish_and_clear();
        if failed > 0 {
            eprintln!(
                "{failed} letters could not be put back, and will show again within {} s.",
                self.hide_for.as_secs()
            );
        }
    }
}
