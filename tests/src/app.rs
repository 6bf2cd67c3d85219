//! A stand-in for any HTTP service: a target, Slack's API or Linear's.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use axum::Router;
use axum::body::{Body, to_bytes};
use axum::extract::Request;
use bytes::Bytes;
use http::{HeaderMap, Response};
use serde_json::{Value, json};
use tokio::net::TcpListener;
use tokio::sync::Notify;
use tokio::task::JoinSet;

use crate::Journal;

#[derive(Clone, Debug)]
pub struct Seen {
    pub method: http::Method,
    pub path: String,
    pub headers: HeaderMap,
    pub body: Bytes,
}

impl Seen {
    pub fn json(&self) -> Value {
        serde_json::from_slice(&self.body).unwrap()
    }
}

#[derive(Clone, Default)]
pub struct Reply {
    status: u16,
    headers: Vec<(&'static str, String)>,
    body: Bytes,
    delay: Duration,
    stalls: bool,
    cue: Option<Arc<Notify>>,
}

impl Reply {
    pub fn status(status: u16) -> Self {
        Self { status, ..Self::default() }
    }

    pub fn json(body: Value) -> Self {
        Self::status(200).header("content-type", "application/json").body(body.to_string())
    }

    pub fn with_status(self, status: u16) -> Self {
        Self { status, ..self }
    }

    pub fn header(mut self, name: &'static str, value: impl Into<String>) -> Self {
        self.headers.push((name, value.into()));
        self
    }

    pub fn body(self, body: impl Into<Bytes>) -> Self {
        Self { body: body.into(), ..self }
    }

    /// The status and headers are sent, and the body never is.
    pub fn stalling(self) -> Self {
        Self { stalls: true, ..self }
    }

    pub fn after(self, delay: Duration) -> Self {
        Self { delay, ..self }
    }

    pub fn on_cue(self, cue: Arc<Notify>) -> Self {
        Self { cue: Some(cue), ..self }
    }
}

pub struct App {
    pub url: String,
    pub seen: Journal<Seen>,
    _server: JoinSet<std::io::Result<()>>,
}

impl App {
    /// Gives these replies in turn, and the last from then on.
    pub async fn replying(replies: impl IntoIterator<Item = Reply>) -> Self {
        let (replies, next) = (Vec::from_iter(replies), AtomicUsize::new(0));
        Self::start(move |_| {
            replies[next.fetch_add(1, Ordering::SeqCst).min(replies.len() - 1)].clone()
        })
        .await
    }

    /// As `replying`, but it answers Slack's handshake as Bolt does.
    pub async fn like_bolt(replies: impl IntoIterator<Item = Reply>) -> Self {
        let (replies, next) = (Vec::from_iter(replies), AtomicUsize::new(0));
        Self::start(move |seen| match serde_json::from_slice::<Value>(&seen.body) {
            Ok(body) if body["type"] == "url_verification" => {
                Reply::json(json!({ "challenge": body["challenge"] }))
            }
            _ => replies[next.fetch_add(1, Ordering::SeqCst).min(replies.len() - 1)].clone(),
        })
        .await
    }

    /// The attempt numbers of the events that it has been sent.
    pub fn attempts(&self) -> Vec<u32> {
        let attempt =
            |seen: &Seen| seen.headers.get("x-tidegate-attempt")?.to_str().ok()?.parse().ok();
        self.seen.all().iter().filter_map(attempt).collect()
    }

    pub async fn start(reply_to: impl Fn(&Seen) -> Reply + Send + Sync + 'static) -> Self {
        let (seen, reply_to) = (Journal::default(), Arc::new(reply_to));
        let journal = seen.clone();
        let serve = async move |request: Request| {
            let (head, body) = request.into_parts();
            let body = to_bytes(body, usize::MAX).await.unwrap();
            let request = Seen {
                method: head.method,
                path: head.uri.to_string(),
                headers: head.headers,
                body,
            };
            let reply = reply_to(&request);
            journal.push(request);
            tokio::time::sleep(reply.delay).await;
            if let Some(cue) = &reply.cue {
                cue.notified().await;
            }
            let response = Response::builder().status(reply.status);
            let response =
                reply.headers.iter().fold(response, |it, (name, value)| it.header(*name, value));
            let never = Body::from_stream(futures::stream::pending::<std::io::Result<Bytes>>());
            response.body(if reply.stalls { never } else { reply.body.into() }).unwrap()
        };
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let mut server = JoinSet::new();
        server.spawn(axum::serve(listener, Router::new().fallback(serve)).into_future());
        Self { url, seen, _server: server }
    }
}

/// A loopback address that is ours and refuses connections for as long as the socket lives.
pub fn closed_port() -> (tokio::net::TcpSocket, String) {
    let socket = tokio::net::TcpSocket::new_v4().unwrap();
    socket.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let url = format!("http://{}", socket.local_addr().unwrap());
    (socket, url)
}
