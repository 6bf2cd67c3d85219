//! Events for a bot's own unit tests.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use http::{HeaderMap, HeaderName, HeaderValue, Request, Response};
use serde_json::Value;
use url::Url;

use super::{Api, Delivery};
use crate::handler::{ApiAccess, Event, Failure};
use crate::model::{Adapter, Checkpoint};
use crate::ports::{Clock, Reader, SystemClock, Transport, TransportError, Variables};

/// The default `HANDLER_TIMEOUT`.
const TIME_LEFT: Duration = Duration::from_secs(300);

type OnCall = dyn Fn(&str, &Value) -> Option<Value> + Send + Sync;

/// Makes an [`Event`] from a webhook's body, so that a test can call a handler with no stack.
/// The event's replies and API calls go nowhere, and succeed. They need a Tokio runtime, and a
/// command's `response_url` must begin `https://hooks.slack.com/`, as in production.
///
/// ```
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), tidegate::Failure> {
/// use std::sync::mpsc;
/// use tidegate::serde_json::json;
/// use tidegate::{Adapter, Event, Failure};
///
/// async fn handler(event: Event) -> Result<(), Failure> {
///     event.reply("Hello").await
/// }
///
/// let mention = json!({
///     "type": "event_callback",
///     "team_id": "T1",
///     "event": { "type": "app_mention", "user": "U1", "channel": "C1", "ts": "1.5", "text": "Hi" },
/// });
/// let (sender, calls) = mpsc::channel();
/// let event = Event::builder(Adapter::Slack, mention.to_string())
///     .on_call(move |method, arguments| {
///         sender.send((method.to_owned(), arguments["text"].clone())).unwrap();
///         None
///     })
///     .build()?;
///
/// handler(event).await?;
/// assert_eq!(calls.try_recv()?, ("chat.postMessage".into(), json!("Hello")));
/// # Ok(()) }
/// ```
#[must_use]
pub struct EventBuilder {
    adapter: Adapter,
    settings: Variables,
    headers: Vec<(String, String)>,
    body: Vec<u8>,
    attempt: u32,
    burst: Vec<Vec<u8>>,
    checkpoint: Option<Value>,
    time_left: Duration,
    on_call: Box<OnCall>,
}

impl Event {
    /// Describes an event for a unit test. `body` is a request's, as the platform would send it:
    /// JSON, or for a Slack command or interaction, a form.
    pub fn builder(adapter: Adapter, body: impl Into<Vec<u8>>) -> EventBuilder {
        EventBuilder {
            adapter,
            settings: Variables::default(),
            headers: Vec::new(),
            body: body.into(),
            burst: Vec::new(),
            attempt: 1,
            checkpoint: None,
            time_left: TIME_LEFT,
            on_call: Box::new(|_, _| None),
        }
    }
}

impl EventBuilder {
    /// Gives a setting that says what an event is, such as `GITHUB_APP_SLUG` or `WEBHOOK_TENANT`.
    pub fn set(mut self, name: &str, value: &str) -> Self {
        self.settings.set(name, value);
        self
    }

    /// Adds one of the request's headers, such as `X-GitHub-Event`.
    pub fn header(mut self, name: &str, value: &str) -> Self {
        self.headers.push((name.into(), value.into()));
        self
    }

    /// Which run this is. The default is 1.
    pub fn attempt(self, attempt: u32) -> Self {
        Self { attempt, ..self }
    }

    /// The bodies that [`Event::burst`] gives, oldest first. The event's own should be among them.
    pub fn burst(self, bodies: impl IntoIterator<Item = impl Into<Vec<u8>>>) -> Self {
        Self { burst: bodies.into_iter().map(Into::into).collect(), ..self }
    }

    /// What [`Event::checkpoint`] gives. What the handler saves is checked, and not kept.
    pub fn checkpoint(self, json: Value) -> Self {
        Self { checkpoint: Some(json), ..self }
    }

    /// How far ahead [`Event::deadline`] is. The default is five minutes.
    pub fn time_left(self, time_left: Duration) -> Self {
        Self { time_left, ..self }
    }

    /// Stands in for the platform's API. It is given each call's name and what was posted, and
    /// returns the API's JSON answer, or `None` for a plain success.
    ///
    /// The name is a Slack method's, or `response_url`, or `graphql` for Linear, or on GitHub a path
    /// such as `repos/example/sample/issues/1/comments`. The arguments of
    /// [`Event::call_slack`] are all strings here, since it sends them as a form.
    pub fn on_call(
        self,
        on_call: impl Fn(&str, &Value) -> Option<Value> + Send + Sync + 'static,
    ) -> Self {
        Self { on_call: Box::new(on_call), ..self }
    }

    /// Fails if Tidegate would not give this body to a handler.
    pub fn build(self) -> Result<Event, Failure> {
        let Self {
            adapter,
            settings,
            headers,
            body,
            burst,
            attempt,
            checkpoint,
            time_left,
            on_call,
        } = self;
        let checkpoint =
            checkpoint.map(|it| Checkpoint::parse(it.to_string().as_bytes())).transpose()?;
        let header = |(name, value): (String, String)| {
            Ok::<_, Failure>((HeaderName::try_from(name)?, HeaderValue::try_from(value)?))
        };
        let headers: HeaderMap = headers.into_iter().map(header).collect::<Result<_, _>>()?;
        let (api, now) = (super::profile(adapter).api.as_ref(), SystemClock.now());
        let api = Arc::new(ApiAccess {
            url: api.map(|it| Url::parse(it.default_url)).transpose()?,
            token: Some("stand-in".into()),
            token_owner: None.into(),
            lookup: None,
            token_maker: None,
            transport: Arc::new(StandIn { api, on_call }),
            clock: Arc::new(SystemClock),
        });
        let settings = super::of(adapter).read_settings(&mut Reader::new(&settings));
        let event = |body: Vec<u8>| {
            let body = Bytes::from(body);
            let delivery = settings.classify_trusted(adapter, &headers, body.clone(), now);
            match delivery.map_err(Failure::permanent)? {
                Delivery::Work(summary) => {
                    Ok(Event::new(summary, body, attempt, now + time_left, api.clone()))
                }
                Delivery::Handshake(_) => Err(Failure::permanent("a handshake is no event")),
                Delivery::Ignored(_, reason) => {
                    Err(Failure::permanent(format!("this would be ignored: {reason}")))
                }
            }
        };
        Ok(Event {
            burst: burst.into_iter().map(event).collect::<Result<_, _>>()?,
            checkpoint,
            ..event(body)?
        })
    }
}

struct StandIn {
    api: Option<&'static Api>,
    on_call: Box<OnCall>,
}

#[async_trait]
impl Transport for StandIn {
    async fn send(
        &self,
        request: Request<Bytes>,
        _: usize,
    ) -> Result<Response<Bytes>, TransportError> {
        let api = self.api.expect("only a platform that has an API is called");
        let (url, body) = (request.uri().to_string(), request.body());
        let name = match url.strip_prefix(api.default_url) {
            // Linear's API is all at one URL.
            Some("") => url.rsplit('/').next().unwrap_or_default(),
            Some(path) => path.trim_start_matches('/'),
            None => "response_url",
        };
        let posted = serde_json::from_slice(body)
            .unwrap_or_else(|_| Value::from_iter(form_urlencoded::parse(body)));
        let answer = (self.on_call)(name, &posted).map(|it| it.to_string().into());
        Ok(Response::new(answer.unwrap_or(api.success.into())))
    }
}

#[cfg(test)]
mod tests {
    use std::sync::mpsc;

    use serde_json::json;

    use super::*;
    use crate::handler::Kind;
    use crate::platform::Activity;
    use crate::platform::testing::fixture;

    fn builder(file: &str) -> EventBuilder {
        let body = fixture(file);
        Event::builder(body.adapter, body.bytes)
    }

    #[test]
    fn the_event_is_the_one_that_the_gate_would_make() {
        let minute = Duration::from_secs(60);
        let event = builder("slack-app-mention.json").attempt(3).time_left(minute).build().unwrap();
        assert_eq!(event.summary, fixture("slack-app-mention.json").summary());
        assert!(matches!(event.kind(), Kind::Mention(_)));
        assert_eq!(event.attempt(), 3);
        assert!((minute / 2..=minute).contains(&event.deadline.since(SystemClock.now())));
    }

    #[test]
    fn a_body_that_would_reach_no_handler_is_refused_with_the_cause() {
        for (builder, cause) in [
            (builder("slack-url-verification.json"), "handshake"),
            (builder("slack-message-own-bot.json"), "own_message"),
            (Event::builder(Adapter::Linear, "{}"), "`type`"),
            (Event::builder(Adapter::Slack, "{"), "not JSON"),
        ] {
            assert!(builder.build().unwrap_err().to_string().contains(cause), "{cause}");
        }
    }

    #[tokio::test]
    async fn each_kind_of_reply_succeeds_and_is_shown_under_its_name() {
        for (file, expected) in [
            ("slack-app-mention.json", "chat.postMessage"),
            ("slack-command.form", "response_url"),
            ("linear-comment-create.json", "graphql"),
            ("linear-agent-created.json", "graphql"),
        ] {
            let (sender, calls) = mpsc::channel();
            let note = move |name: &str, posted: &Value| {
                sender.send(format!("{name} {posted}")).ok().and(None)
            };
            builder(file).on_call(note).build().unwrap().reply("ferns").await.unwrap();
            let call = calls.try_recv().unwrap();
            assert!(call.starts_with(expected) && call.contains("ferns"), "{call}");
        }
        let session = builder("linear-agent-created.json").build().unwrap();
        session.post_activity(Activity::thought("Hm")).await.unwrap();
    }

    #[tokio::test]
    async fn a_call_gets_the_answer_that_the_test_gives() {
        let refuse =
            |_: &str, posted: &Value| Some(json!({ "ok": false, "error": posted["name"] }));
        let event = builder("slack-app-mention.json").on_call(refuse).build().unwrap();
        let called = event.call_slack("reactions.add", json!({ "name": "echoed" })).await;
        assert_eq!(called.unwrap_err().code(), Some("echoed"));
    }
}
