//! The made-up platform's events, through the real ingress and worker, over the SDK to
//! the embedded engines.

use std::sync::Arc;

use bytes::Bytes;
use futures::future::join_all;
use http::{Request, StatusCode};
use serde_json::json;
use tidegate_tests::app::{App, Reply};
use tidegate_tests::{Engines, PATIENCE, eventually};

use super::{ID, SIGNATURE, TYPE};
use crate::aws::Aws;
use crate::config::{Purpose, Settings};
use crate::dispatch::Dispatcher;
use crate::handler::{Bot, Event, Kind};
use crate::ingress::Ingress;
use crate::model::{Adapter, EventId, Outcome, Timestamp};
use crate::platform::{Secrets, sign, verify};
use crate::ports::{Backend, Queue, Received, Transports, Variables};
use crate::store::{Change, Counters, Ledger, Scope};
use crate::worker::{Disposition, Worker};

const KEY: &str = "pager-test-key";

struct Stack {
    backend: Backend,
    settings: Arc<Settings>,
    dispatcher: Arc<Dispatcher>,
    _engines: Engines,
}

impl Stack {
    async fn start(bot: Bot, settings: &[(&str, &str)]) -> Self {
        let engines = Engines::start().await.unwrap();
        let given =
            engines.variables.iter().chain([("PAGER_KEY", KEY)]).chain(settings.iter().copied());
        let variables = Variables::from_iter(given);
        let transports = Transports::new(&variables).unwrap();
        let aws = Aws::from_variables(&variables, transports.aws).unwrap();
        let (settings, resources) = Settings::load(&variables, Purpose::Ingress).unwrap();
        let backend = aws.backend(&resources);
        let dispatcher = Dispatcher::new(bot, &settings, transports.outbound, &aws, &backend);
        Self {
            backend,
            settings: settings.into(),
            dispatcher: dispatcher.into(),
            _engines: engines,
        }
    }

    fn request(&self, kind: &str, id: &str) -> Request<Bytes> {
        let body = json!({ "account": "7", "incident": "i1", "author": "mira", "note": "help" });
        let (secrets, now) = (Secrets::parse(KEY).unwrap(), self.backend.now());
        let (headers, body) = sign(Adapter::Pager, body.to_string().into(), &secrets, now);
        let mut request = Request::post("/pager").body(body).unwrap();
        *request.headers_mut() = headers;
        request.headers_mut().insert(TYPE, kind.parse().unwrap());
        request.headers_mut().insert(ID, id.parse().unwrap());
        request
    }

    /// Each is a new instance, which has just read the overrides.
    async fn answer(&self, request: Request<Bytes>) -> StatusCode {
        let Self { backend, settings, dispatcher, .. } = self;
        let ingress = Ingress::new(backend.clone(), settings.clone(), dispatcher.clone());
        ingress.answer(request, backend.now()).await.status()
    }

    async fn deliver(&self, kind: &str, id: &str) -> StatusCode {
        self.answer(self.request(kind, id)).await
    }

    fn deadline(&self) -> Timestamp {
        self.backend.now() + PATIENCE
    }

    async fn receive(&self, queue: Queue) -> Vec<Received> {
        self.backend.queues.receive(queue, Queue::BATCH_SIZE, PATIENCE).await.unwrap()
    }

    async fn in_flight(&self) -> u64 {
        let shards = Counters::new(self.backend.clone()).all(self.deadline()).await.unwrap();
        shards.iter().filter(|it| it.scope == Scope::Global).map(|it| it.in_flight).sum()
    }

    async fn work_until_idle(&self) {
        let Self { backend, settings, dispatcher, .. } = self;
        let worker = Worker::new(backend.clone(), settings.clone(), dispatcher.clone());
        let work = async |queue| {
            for message in self.receive(queue).await {
                let invocation = worker.invoke(queue, &message, self.deadline());
                assert_eq!(invocation.await, Disposition::Delete);
                backend.queues.delete(queue, &message.receipt).await.unwrap();
            }
        };
        eventually("no slot held", async || {
            join_all(Queue::WORK.map(|queue| Box::pin(work(queue)))).await;
            self.in_flight().await == 0
        })
        .await;
    }
}

#[tokio::test]
async fn an_event_is_handled_once_replied_to_and_recorded() {
    let api = App::replying([Reply::status(200)]).await;
    let bot = Bot::new(async |event: Event| match event.kind() {
        Kind::Message(message) => {
            event.reply(format!("{} said {}", message.user, message.text)).await
        }
        _ => Ok(()),
    });
    let stack = Stack::start(bot, &[("PAGER_API_URL", &api.url), ("PAGER_TOKEN", "t1")]).await;
    for (kind, id) in
        [("note_added", "first-note"), ("note_added", "first-note"), ("incident_closed", "2")]
    {
        assert_eq!(stack.deliver(kind, id).await, 200);
    }
    stack.work_until_idle().await;

    let [reply] = api.seen.all().try_into().unwrap();
    assert_eq!(reply.json(), json!({ "incident": "i1", "note": "mira said help" }));
    assert_eq!(reply.headers["authorization"], "Token t1");
    let (ledger, id) =
        (Ledger::new(stack.backend.clone()), EventId::existing("pager:7//first-note"));
    assert_eq!(ledger.read(&id, stack.deadline()).await.unwrap().outcome, Some(Outcome::Handled));
}

#[tokio::test]
async fn a_target_gets_the_platforms_own_signature_and_headers() {
    let app = App::replying([Reply::status(200)]).await;
    let stack = Stack::start(Bot::default(), &[("PAGER_TARGET", &app.url)]).await;
    assert_eq!(stack.deliver("incident_closed", "1").await, 200);
    stack.work_until_idle().await;

    let [seen] = app.seen.all().try_into().unwrap();
    assert_eq!([&seen.headers[TYPE], &seen.headers[ID]], ["incident_closed", "1"]);
    let (secrets, now) = (Secrets::parse(KEY).unwrap(), stack.backend.now());
    assert!(verify(Adapter::Pager, &seen.headers, seen.body, &secrets, now).is_ok());
}

#[tokio::test]
async fn what_is_forged_has_no_type_is_filtered_or_is_the_bots_own_takes_no_slot() {
    let stack = Stack::start(Bot::default(), &[("PAGER_EVENTS", "note_added")]).await;
    let without = |header| {
        let mut request = stack.request("note_added", "1");
        request.headers_mut().remove(header);
        request
    };
    let altered = stack.request("note_added", "1").map(|_| r#"{"account":"8"}"#.into());
    for (request, status) in [
        (altered, 401),
        (without(SIGNATURE), 401),
        (without(TYPE), 400),
        (stack.request("incident_closed", "1"), 200),
    ] {
        assert_eq!(stack.answer(request).await, status);
    }
    assert_eq!(stack.in_flight().await, 0);

    let stack = Stack::start(Bot::default(), &[("PAGER_BOT_NAME", "mira")]).await;
    assert_eq!(stack.deliver("note_added", "1").await, 200);
    assert_eq!(stack.in_flight().await, 0);
}

#[tokio::test]
async fn limits_parking_and_blocks_apply_with_the_platforms_own_answers() {
    let stack = Stack::start(Bot::default(), &[("TENANT_LIMITS", "pager:7=1")]).await;
    assert_eq!(stack.deliver("note_added", "1").await, 200);
    assert_eq!(stack.deliver("note_added", "2").await, 429);
    let mut last_retry = stack.request("note_added", "2");
    last_retry.headers_mut().insert("pager-retry", 3.into());
    assert_eq!(stack.answer(last_retry).await, 200);
    assert_eq!(stack.receive(Queue::Parked).await.len(), 1);
    stack.work_until_idle().await;

    let block = Change::Block("pager:7".parse().unwrap(), true);
    block.apply(&stack.backend, stack.deadline()).await.unwrap();
    for (kind, in_flight) in [("note_added", 0), ("account_closed", 1)] {
        assert_eq!(stack.deliver(kind, "3").await, 200);
        assert_eq!(stack.in_flight().await, in_flight);
    }
}
