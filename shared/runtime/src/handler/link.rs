//! What a Rust handler asks of the worker that is running it, while it runs.

use std::sync::{Mutex, MutexGuard, PoisonError};

use futures::channel::{mpsc, oneshot};
use serde_json::Value;

use super::{Event, Failure};
use crate::model::{Checkpoint, Money};

pub(crate) type Reply<T> = oneshot::Sender<Result<T, Failure>>;

pub(crate) enum Request {
    Save(Checkpoint, Reply<()>),
    /// With the run's running total. The reply is what is left, if there is a budget.
    Charge(Money, Reply<Option<Money>>),
    /// The reply has all that the run has been given.
    Messages(Reply<Vec<Event>>),
}

/// It is shared by all the copies of a run's event.
#[derive(Default)]
pub(crate) struct Link {
    /// None unless a worker is running the event.
    requests: Option<mpsc::UnboundedSender<Request>>,
    progress: Mutex<Progress>,
}

#[derive(Clone, Copy, Default)]
pub(crate) struct Progress {
    /// Rounded only as a whole, so that amounts under a millionth add up too.
    spent: f64,
    pub cost: Money,
    pub budget_left: Option<Money>,
    pub messages_taken: usize,
    pub has_saved: bool,
}

impl Link {
    pub fn open(budget_left: Option<Money>) -> (Self, mpsc::UnboundedReceiver<Request>) {
        let (sender, receiver) = mpsc::unbounded();
        let progress = Progress { budget_left, ..Progress::default() };
        (Self { requests: Some(sender), progress: progress.into() }, receiver)
    }

    pub fn progress(&self) -> MutexGuard<'_, Progress> {
        self.progress.lock().unwrap_or_else(PoisonError::into_inner)
    }

    async fn ask<T: Default>(
        &self,
        request: impl FnOnce(Reply<T>) -> Request,
    ) -> Result<T, Failure> {
        let Some(requests) = &self.requests else { return Ok(T::default()) };
        let (reply, answer) = oneshot::channel();
        _ = requests.unbounded_send(request(reply));
        answer.await.unwrap_or_else(|_| Err(Failure::passing("the run is over")))
    }
}

impl Event {
    /// Saves up to 16 KiB of JSON for the event's next run or replay. More is a permanent failure,
    /// and leaves the last checkpoint as it was. An event that is passed through has no next run, so
    /// nothing is stored for it.
    ///
    /// ```
    /// use tidegate::serde_json::json;
    /// use tidegate::{Event, Failure};
    ///
    /// # async fn take_step(_: u64) -> Result<(), Failure> { Ok(()) }
    /// async fn handler(event: Event) -> Result<(), Failure> {
    ///     let done = event.checkpoint().and_then(|it| it["done"].as_u64()).unwrap_or(0);
    ///     for step in done..10 {
    ///         take_step(step).await?;
    ///         event.save_checkpoint(json!({ "done": step + 1 })).await?;
    ///     }
    ///     event.reply("Done").await
    /// }
    /// ```
    pub async fn save_checkpoint(&self, json: Value) -> Result<(), Failure> {
        let checkpoint =
            Checkpoint::parse(json.to_string().as_bytes()).map_err(Failure::lasting)?;
        self.link.progress().has_saved = true;
        self.link.ask(|reply| Request::Save(checkpoint, reply)).await
    }

    /// Adds to what this run has cost, in whatever currency your budgets are in, and reports that at
    /// once. It fails if a budget is then gone. Return that failure, and the event ends as
    /// `over-budget`. A handler that goes on working instead is dropped within about ten seconds.
    ///
    /// An amount that is negative, no number or absurd is a permanent failure, and adds nothing.
    ///
    /// ```
    /// use tidegate::{Event, Failure};
    ///
    /// # struct Completion { input_tokens: u32, output_tokens: u32, is_last: bool, text: String }
    /// # async fn call_model() -> Result<Completion, Failure> { Err(Failure::retry("no model")) }
    /// async fn handler(event: Event) -> Result<(), Failure> {
    ///     loop {
    ///         let step = call_model().await?;
    ///         let cost = (f64::from(step.input_tokens) * 3.0 + f64::from(step.output_tokens) * 15.0) / 1e6;
    ///         let may_go_on = event.add_cost(cost).await;
    ///         if step.is_last {
    ///             // The answer is paid for, so it is given even if that took the last of the budget.
    ///             return event.reply(step.text).await;
    ///         }
    ///         may_go_on?;
    ///     }
    /// }
    /// ```
    pub async fn add_cost(&self, amount: f64) -> Result<(), Failure> {
        let checked = |what: &str, amount: f64| {
            let money = Money::from_units(amount, Money::HIGHEST_COST);
            money.map_err(|why| Failure::lasting(format!("{what} of {amount:?} {why}")))
        };
        checked("a cost", amount)?;
        let cost = {
            let mut progress = self.link.progress();
            progress.cost = checked("a run's cost", progress.spent + amount)?;
            progress.spent += amount;
            progress.cost
        };
        let left = self.link.ask(|reply| Request::Charge(cost, reply)).await;
        self.link.progress().budget_left = left.clone().unwrap_or(Some(Money::ZERO));
        left.map(drop)
    }

    /// What was left of the run's tightest budget at its start, or after its last
    /// [`add_cost`](Self::add_cost). None if it has no budget.
    pub fn budget_left(&self) -> Option<f64> {
        self.link.progress().budget_left.map(Money::units)
    }

    /// The messages that this event's author has since written in its conversation, and that no earlier
    /// call gave. If the run succeeds, they do not run by themselves. If it fails, they wait again.
    ///
    /// ```
    /// use tidegate::{Event, Failure, Kind};
    ///
    /// # async fn take_step(_: &[String]) -> Result<bool, Failure> { Ok(true) }
    /// async fn handler(event: Event) -> Result<(), Failure> {
    ///     let mut instructions = Vec::new();
    ///     while !take_step(&instructions).await? {
    ///         for later in event.take_messages().await? {
    ///             if let Kind::Mention(message) | Kind::Message(message) = later.kind() {
    ///                 instructions.push(message.text);
    ///             }
    ///         }
    ///     }
    ///     event.reply("Done").await
    /// }
    /// ```
    pub async fn take_messages(&self) -> Result<Vec<Self>, Failure> {
        let all = self.link.ask(Request::Messages).await?;
        let mut progress = self.link.progress();
        let new = Vec::from_iter(all.into_iter().skip(progress.messages_taken));
        progress.messages_taken += new.len();
        Ok(new)
    }
}
