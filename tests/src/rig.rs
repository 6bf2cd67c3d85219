//! A local stack with everything that a test needs to watch it.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures::future::BoxFuture;
use futures::stream::{FuturesUnordered, StreamExt};
use http::{Request, Response};
use serde_json::{Value, json};
use tidegate::Bot;
use tidegate_cli::ops::dead_letters::{Obstacle, readmit};
use tidegate_cli::ops::{Deployment, Webhook};
use tidegate_cli::{Stack, StackBuilder};
use tidegate_core::State;
use tidegate_runtime::admission::Gate;
use tidegate_runtime::config::Settings as Checked;
use tidegate_runtime::dispatch::Dispatcher;
use tidegate_runtime::ingress::Ingress;
use tidegate_runtime::model::{Envelope, Summary, Sweep, Timestamp};
use tidegate_runtime::ports::{
    Backend, Clock, Queue, Received, SystemClock, Transport, Transports,
};
use tidegate_runtime::store::{Change, Entry, Scope, Shard, Shelf, Step, StoredEvent};
use tidegate_runtime::sweeper::Sweeper;
use tidegate_runtime::worker::{Disposition, Switchboard, Worker};

use crate::fixtures::summary_under;
use crate::logs::Logs;
use crate::probe::Probe;
use crate::wire::Wire;
use crate::{LINEAR_SECRET, PATIENCE, SLACK_SECRET, eventually};

pub type Settings<'a> = &'a [(&'a str, &'a str)];

pub struct Rig {
    pub stack: Stack,
    pub probe: Probe,
    pub wire: Wire,
    pub logs: Logs,
}

struct Ahead(Duration);

impl Clock for Ahead {
    fn now(&self) -> Timestamp {
        SystemClock.now() + self.0
    }

    fn sleep(&self, duration: Duration) -> BoxFuture<'static, ()> {
        SystemClock.sleep(duration)
    }
}

/// Another instance of one of a stack's functions.
pub fn instance<T>(
    deployment: &Deployment,
    bot: Bot,
    interpose: impl FnOnce(Arc<dyn Transport>) -> Arc<dyn Transport>,
    new: impl FnOnce(Backend, Arc<Checked>, Arc<Dispatcher>) -> T,
) -> T {
    let Deployment { aws, resources, settings, variables, .. } = deployment;
    let transports = Transports::new(variables).unwrap();
    let backend = aws.through(interpose(transports.aws)).backend(resources);
    let dispatcher = Dispatcher::new(bot, settings, transports.outbound, aws, &backend);
    new(backend, settings.clone(), dispatcher.into())
}

impl Rig {
    pub async fn start(settings: Settings<'_>) -> Self {
        Self::build(None, settings, |builder| builder).await
    }

    /// What is admitted stays on the queue.
    pub async fn ingress_only(settings: Settings<'_>) -> Self {
        Self::build(None, settings, StackBuilder::ingress_only).await
    }

    pub async fn with_bot(bot: Bot, settings: Settings<'_>) -> Self {
        Self::build(Some(bot), settings, |builder| builder).await
    }

    pub async fn build(
        bot: Option<Bot>,
        settings: Settings<'_>,
        finish: impl FnOnce(StackBuilder) -> StackBuilder,
    ) -> Self {
        let (logs, probe, wire) = (Logs::capture(), Probe::default(), Wire::default());
        let tap = wire.clone();
        let builder = Stack::builder(bot.unwrap_or_else(|| Bot::new(probe.clone())))
            .set("SLACK_SIGNING_SECRET", SLACK_SECRET)
            .set("LINEAR_WEBHOOK_SECRET", LINEAR_SECRET)
            .set("RETRY_BACKOFF", "100ms")
            .interpose(move |engines| tap.around(engines));
        // A test that sets the limit means to fill it exactly, often with one tenant.
        let is_limited = settings.iter().any(|(name, _)| *name == "MAX_DETACHED");
        let builder = builder.set("BACKLOG_SHARES", if is_limited { "off" } else { "on" });
        let builder =
            settings.iter().fold(builder, |builder, (name, value)| builder.set(name, *value));
        let stack = finish(builder).start().await.unwrap();
        Logs::share_with(&stack.engines().logs);
        Self { stack, probe, wire, logs }
    }

    pub fn deployment(&self) -> &Deployment {
        self.stack.deployment()
    }

    /// Undisturbed by the wire's faults.
    pub fn backend(&self) -> &Backend {
        &self.deployment().backend
    }

    pub fn now(&self) -> Timestamp {
        self.backend().now()
    }

    pub fn summary(&self, webhook: &Webhook) -> Summary {
        summary_under(&self.deployment().settings, webhook)
    }

    pub fn signed(&self, webhook: &Webhook, at: Timestamp) -> Request<Bytes> {
        let secrets = self.deployment().client.secrets(webhook.adapter).unwrap();
        webhook.signed(self.stack.url(), &secrets, at).unwrap()
    }

    pub async fn send(&self, request: Request<Bytes>) -> Response<Bytes> {
        self.deployment().client.send(request).await.unwrap()
    }

    pub async fn post(&self, webhook: &Webhook) -> Response<Bytes> {
        self.deployment().client.deliver(webhook).await.unwrap()
    }

    pub async fn status(&self, webhook: &Webhook) -> u16 {
        self.post(webhook).await.status().as_u16()
    }

    pub async fn admit(&self, webhook: &Webhook) {
        let response = self.post(webhook).await;
        assert_eq!((response.status().as_u16(), response.body()), (200, &Bytes::new()));
    }

    /// Lets every handler return, waits for the queues to empty, and checks that no slot is left.
    pub async fn settle(&self) {
        self.probe.let_go();
        tokio::time::timeout(PATIENCE, self.stack.settle())
            .await
            .expect("the queues empty")
            .unwrap();
        assert_eq!(self.shards().await.iter().map(|shard| shard.in_flight).sum::<u64>(), 0);
    }

    pub async fn shards(&self) -> Vec<Shard> {
        let shards = self.deployment().shards().await.unwrap();
        assert!(shards.iter().all(|shard| shard.in_flight == shard.holders.len() as u64));
        shards
    }

    pub async fn in_flight(&self) -> u64 {
        let shards = self.shards().await;
        shards.iter().filter(|it| it.scope == Scope::Global).map(|it| it.in_flight).sum()
    }

    /// Every tenant that has a counter item, even an empty one.
    pub async fn tenants(&self) -> Vec<(String, u64)> {
        let mut tenants = BTreeMap::new();
        for shard in self.shards().await {
            if let Scope::Tenant(tenant) = shard.scope {
                *tenants.entry(tenant.to_string()).or_default() += shard.in_flight;
            }
        }
        tenants.into_iter().collect()
    }

    /// In DynamoDB's own JSON.
    pub fn items(&self, table: &str) -> Vec<Value> {
        let request = serde_json::from_value(json!({ "TableName": table })).unwrap();
        let items = self.stack.engines().database.scan(request).unwrap().items;
        items.into_iter().flatten().map(|item| json!(item)).collect()
    }

    /// How long the one event that is backing off was put off for, once there is one.
    pub async fn back_off(&self) -> Duration {
        let wait = |item: &Value| {
            let event: StoredEvent =
                serde_json::from_str(item[StoredEvent::ATTRIBUTE]["S"].as_str()?).unwrap();
            let State::Deferred { until, .. } = event.life.state else { return None };
            Some(until.since(event.life.since))
        };
        let found = || self.items("events").iter().find_map(wait);
        eventually("the back-off", async || found().is_some()).await;
        found().unwrap()
    }

    pub async fn depth(&self, queue: Queue) -> u64 {
        self.deployment().depth(queue).await.unwrap().total()
    }

    pub async fn receive(&self, queue: Queue) -> Vec<Received> {
        self.backend()
            .queues
            .receive(queue, Queue::BATCH_SIZE, Duration::from_secs(60))
            .await
            .unwrap()
    }

    /// A worker like the stack's own, for a test that plays Lambda's part.
    pub fn worker(&self) -> Worker {
        self.instance(Worker::new)
    }

    /// Gives a worker the one message that is ready on `queue`, and leaves it there.
    pub async fn invoke_worker(&self, queue: Queue) -> Disposition {
        let [message] = &self.receive(queue).await[..] else {
            panic!("{queue} has none, or several")
        };
        self.worker().invoke(queue, message, self.deployment().deadline()).await
    }

    /// Has a worker that has just started, and so has just read the overrides, take all that is due.
    pub async fn work(&self) {
        self.work_with(&self.worker()).await;
    }

    /// Plays Lambda's part until no message is ready. Gives what each invocation said, as it ended.
    pub async fn work_with(&self, worker: &Worker) -> Vec<Disposition> {
        let invoke = async |queue, message: Received| {
            let timeout = self.deployment().settings.worker_timeout;
            let disposition = worker.invoke(queue, &message, worker.now() + timeout).await;
            if disposition == Disposition::Delete {
                self.backend().queues.delete(queue, &message.receipt).await.unwrap();
            }
            disposition
        };
        let (mut invocations, mut said) = (FuturesUnordered::new(), Vec::new());
        loop {
            for queue in Queue::WORK {
                if self.deployment().depth(queue).await.unwrap().waiting > 0 {
                    invocations
                        .extend(self.receive(queue).await.into_iter().map(|it| invoke(queue, it)));
                }
            }
            match tokio::time::timeout(Duration::from_millis(50), invocations.next()).await {
                Ok(Some(disposition)) => said.push(disposition),
                Ok(None) => return said,
                Err(_) => {}
            }
        }
    }
    /// One to which everything on the queue has waited this much longer.
    pub fn worker_ahead_by(&self, time: Duration) -> Worker {
        self.instance(|backend, settings, dispatcher| {
            Worker::new(Backend { clock: Arc::new(Ahead(time)), ..backend }, settings, dispatcher)
        })
    }

    /// Another instance of the ingress, which shares only the tables and queues.
    pub fn ingress(&self) -> Ingress {
        self.instance(Ingress::new)
    }

    pub fn switchboard(&self) -> Switchboard {
        self.instance(Switchboard::new)
    }

    fn instance<T>(&self, new: impl FnOnce(Backend, Arc<Checked>, Arc<Dispatcher>) -> T) -> T {
        instance(
            self.deployment(),
            Bot::new(self.probe.clone()),
            |engines| self.wire.around(engines),
            new,
        )
    }

    pub async fn shelved(&self, shelf: Shelf) -> Vec<Entry> {
        shelf
            .open(self.backend(), self.deployment().deadline())
            .page(None, usize::MAX)
            .await
            .unwrap()
            .entries
    }

    /// On their shelf, or on their way to it.
    pub async fn dead_letter_count(&self) -> u64 {
        self.deployment().shelved(Shelf::DeadLetters).await.unwrap().total()
    }

    /// Each with its body.
    pub async fn dead_letters(&self) -> Vec<Envelope<Bytes>> {
        let (shelf, mut letters) =
            (Shelf::DeadLetters.open(self.backend(), self.deployment().deadline()), Vec::new());
        for entry in self.shelved(Shelf::DeadLetters).await {
            let (kept, body) =
                (entry.envelope().unwrap(), shelf.body(&entry).await.unwrap().unwrap());
            letters.push(kept.with_body(body));
            letters.last_mut().unwrap().death.clone_from(&kept.death);
        }
        letters
    }

    pub async fn replay(&self, letter: &Entry) -> Result<(), Obstacle> {
        readmit(
            &Gate::new(self.backend().clone(), self.deployment().settings.clone()),
            letter,
            drop,
        )
        .await
    }

    pub async fn change(&self, change: Change) {
        change.apply(self.backend(), self.deployment().deadline()).await.unwrap();
    }

    pub async fn name_customer(&self, tenant: &str, customer: &str) {
        let (plan, customer) = ("default".parse().unwrap(), Some(customer.parse().ok()));
        let tenants = [tenant.parse().unwrap()];
        self.deployment().assign_with_customer(plan, customer, &tenants, || {}).await.unwrap();
    }

    /// For workers that `work` starts, which need no time to learn of it.
    pub async fn resume(&self) {
        self.change(Change::Pause(None, false)).await;
        for pool in Queue::POOLS {
            Step::Pool(pool).send(self.backend(), self.deployment().deadline()).await.unwrap();
        }
    }

    /// Asks an instance that has just started, and so has just read the overrides.
    pub async fn ask_afresh(&self, webhook: &Webhook) -> Response<Bytes> {
        self.ingress().answer(self.signed(webhook, self.now()), self.now()).await
    }

    pub async fn sweep(&self) -> Sweep {
        let sweeper = Sweeper::new(self.backend().clone(), self.deployment().settings.clone());
        sweeper.sweep_and_report(self.deployment().deadline()).await.unwrap()
    }

    /// The reasons of the rejections logged so far.
    pub fn rejections(&self) -> Vec<String> {
        let lines = self.logs.named("admission_rejected");
        lines.iter().map(|line| line["reason"].as_str().unwrap().to_owned()).collect()
    }
}
