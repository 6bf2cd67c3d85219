//! The ports that a function uses, together, and the one policy for resending a call.

use std::sync::Arc;
use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBuilder};

use super::{
    CallError, Clock, Item, Outgoing, Page, Queue, Queues, Random, Received, SortedTable, Start,
    Table,
};
use crate::model::{Ticket, Timestamp};

/// How long after it was sent a write can still be applied. AWS refuses a signature that is over
/// five minutes old, and the sixth minute is for the clocks.
pub const MAX_WRITE_DELAY: Duration = Duration::from_secs(6 * 60);

#[derive(Clone)]
pub struct Backend {
    pub counters: Arc<dyn Table>,
    pub events: Arc<dyn Table>,
    pub bodies: Arc<dyn Table>,
    pub schedule: Arc<dyn SortedTable>,
    pub usage: Arc<dyn SortedTable>,
    pub queues: Arc<dyn Queues>,
    pub clock: Arc<dyn Clock>,
    pub random: Arc<dyn Random>,
    pub attempt_timeout: Duration,
}

impl Backend {
    /// Some sixty times DynamoDB's usual 99th percentile: past it, a new request is the better bet.
    pub const ATTEMPT_TIMEOUT: Duration = Duration::from_secs(1);

    pub fn now(&self) -> Timestamp {
        self.clock.now()
    }

    pub fn new_ticket(&self, deadline: Timestamp) -> Ticket {
        Ticket::new(deadline, self.random.bits())
    }

    /// Repeats an idempotent call until it has a result or `deadline` comes. The SDK's own
    /// retries are off: they know no deadline, and the simulation could not see them.
    pub async fn retry_until<T, Call: Future<Output = Result<T, CallError>>>(
        &self,
        deadline: Timestamp,
        call: impl Fn() -> Call,
    ) -> Result<T, CallError> {
        self.retry_while(deadline, |error| !matches!(error, CallError::Failed(_)), call).await
    }

    /// The error is `Unknown` if that was true of any attempt.
    pub async fn retry_while<T, Call: Future<Output = Result<T, CallError>>>(
        &self,
        deadline: Timestamp,
        worth_resending: fn(&CallError) -> bool,
        call: impl Fn() -> Call,
    ) -> Result<T, CallError> {
        if self.now() >= deadline {
            return Err(CallError::Failed("no time was left to ask".into()));
        }
        let mut pauses = None;
        let mut in_doubt = false;
        loop {
            let attempt = self.clock.until(deadline.min(self.now() + self.attempt_timeout), call());
            let error = match attempt.await {
                Some(Ok(result)) => return Ok(result),
                Some(Err(error)) => error,
                None => CallError::Unknown("no reply in time".into()),
            };
            in_doubt |= matches!(error, CallError::Unknown(_));
            match pauses.get_or_insert_with(|| self.pauses()).next() {
                Some(pause) if worth_resending(&error) && self.now() + pause < deadline => {
                    self.clock.sleep(pause).await;
                }
                _ if in_doubt => return Err(CallError::Unknown(error.to_string())),
                _ => return Err(error),
            }
        }
    }

    /// Every item of a scan or a query. `page` is given the previous page's `next`.
    pub async fn all_pages<Call: Future<Output = Result<Page, CallError>>>(
        &self,
        deadline: Timestamp,
        page: impl Fn(Option<String>) -> Call,
    ) -> Result<Vec<Item>, CallError> {
        let (mut items, mut after) = (Vec::new(), None);
        loop {
            let page = self.retry_until(deadline, || page(after.clone())).await?;
            items.extend(page.items);
            after = page.next;
            if after.is_none() {
                return Ok(items);
            }
        }
    }

    pub async fn query_all(
        &self,
        table: &dyn SortedTable,
        key: &str,
        deadline: Timestamp,
    ) -> Result<Vec<Item>, CallError> {
        let page = |after: Option<String>| async move {
            table.query(key, after.as_deref().map_or(Start::First, Start::After), usize::MAX).await
        };
        self.all_pages(deadline, page).await
    }

    pub async fn send(
        &self,
        queue: Queue,
        message: &Outgoing,
        deadline: Timestamp,
    ) -> Result<(), CallError> {
        self.retry_until(deadline, || self.queues.send(queue, message)).await
    }

    /// A resend can make a second message.
    pub async fn send_after(
        &self,
        queue: Queue,
        body: &str,
        delay: Duration,
        deadline: Timestamp,
    ) -> Result<(), CallError> {
        self.retry_until(deadline, || self.queues.send_after(queue, body, delay)).await
    }

    /// A receive whose reply is lost may still have hidden some messages, which are then missed.
    pub async fn receive(
        &self,
        queue: Queue,
        hide_for: Duration,
        deadline: Timestamp,
    ) -> Result<Vec<Received>, CallError> {
        let long_poll =
            Self { attempt_timeout: queue.receive_wait() + self.attempt_timeout, ..self.clone() };
        long_poll
            .retry_until(deadline, || self.queues.receive(queue, Queue::BATCH_SIZE, hide_for))
            .await
    }

    pub async fn delete(
        &self,
        queue: Queue,
        receipt: &str,
        deadline: Timestamp,
    ) -> Result<(), CallError> {
        self.retry_until(deadline, || self.queues.delete(queue, receipt)).await
    }

    pub async fn set_visible_at(
        &self,
        queue: Queue,
        receipt: &str,
        time: Timestamp,
        deadline: Timestamp,
    ) -> Result<(), CallError> {
        self.retry_until(deadline, || {
            self.queues.set_visible_after(queue, receipt, time.since(self.now()))
        })
        .await
    }

    fn pauses(&self) -> impl Iterator<Item = Duration> + use<> {
        ExponentialBuilder::new()
            .with_min_delay(Duration::from_millis(15))
            .with_max_delay(Duration::from_secs(1))
            .without_max_times()
            .with_jitter()
            .with_jitter_seed(self.random.bits() as u64)
            .build()
    }
}
