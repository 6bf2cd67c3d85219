//! The apps that a connector posts to, and the port on which their helpers report back.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use async_trait::async_trait;
use axum::Router;
use axum::body::Body;
use axum::extract::Path;
use axum::routing::post;
use bytes::Bytes;
use http::{HeaderMap, Request, Response};
use tidegate::Adapter;
use tidegate_runtime::connector::{App, OpenRun, Relay, Reply};
use tidegate_runtime::model::connect::{AppState, MAX_ANSWER_BYTES, SignedRequest};
use tidegate_runtime::ports::{Transport, TransportError, Transports, Variables};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Mutex;
use url::{Host, Position, Url};

use crate::output::tell;

/// It takes the first that is free. So one that is started again is where its app's open runs report.
/// None is among the ports that `fetch` refuses to call, as 4190 and 5060 are.
const RELAY_PORTS: Range<u16> = 4300..4800;
const TIME_TO_KNOCK: Duration = Duration::from_secs(1);

pub struct LocalApps {
    urls: BTreeMap<Adapter, Url>,
    transport: Arc<dyn Transport>,
    relay: Relay,
    /// The relay's URL, if the user has given one.
    given: Option<String>,
    /// Otherwise its URL at each of this machine's addresses that has led to an app.
    found: Mutex<BTreeMap<IpAddr, String>>,
}

impl LocalApps {
    pub async fn new(
        urls: BTreeMap<Adapter, Url>,
        given: Option<Url>,
        relay: Relay,
    ) -> Result<Self> {
        let transport =
            Transports::new(&Variables::from_process()).map_err(anyhow::Error::msg)?.outbound;
        if let Some(url) = &given {
            let address: IpAddr = match url.host() {
                Some(Host::Domain("localhost")) => Ipv4Addr::LOCALHOST.into(),
                Some(Host::Ipv4(address)) if address.is_loopback() => address.into(),
                Some(Host::Ipv6(address)) => address.into(),
                _ => Ipv4Addr::UNSPECIFIED.into(),
            };
            let port = url.port_or_known_default().unwrap_or_default();
            let listening = listen(&[(address, port).into()], relay.clone()).await;
            listening.with_context(|| format!("--relay: cannot listen on port {port}"))?;
        }
        Ok(Self { urls, transport, relay, given: given.map(String::from), found: Mutex::default() })
    }

    /// An app in the next container cannot reach 127.0.0.1, and can reach where the request came from.
    async fn relay_at(&self, address: IpAddr) -> std::io::Result<String> {
        if let Some(given) = &self.given {
            return Ok(given.clone());
        }
        Ok(match self.found.lock().await.entry(address) {
            Entry::Occupied(known) => known.get().clone(),
            Entry::Vacant(new) => {
                let places = Vec::from_iter(RELAY_PORTS.map(|port| (address, port).into()));
                let listening = listen(&places, self.relay.clone()).await?;
                new.insert(format!("http://{listening}")).clone()
            }
        })
    }
}

async fn listen(places: &[SocketAddr], relay: Relay) -> std::io::Result<SocketAddr> {
    let listener = TcpListener::bind(places).await?;
    let pass_on = async move |Path((token, verb)): Path<(String, String)>,
                              headers: HeaderMap,
                              body: Bytes| {
        relay.pass_on(&token, &verb, &headers, body).await.map(Body::from)
    };
    let (address, routes) =
        (listener.local_addr()?, Router::new().route("/callback/{token}/{verb}", post(pass_on)));
    tokio::spawn(async { axum::serve(listener, routes).await });
    Ok(address)
}

/// Gives this machine's end of a connection to the app, if that accepts one.
async fn knock(app: &Url) -> Option<IpAddr> {
    let place = format!(
        "{}:{}",
        &app[Position::BeforeHost..Position::AfterHost],
        app.port_or_known_default()?
    );
    let connection = tokio::time::timeout(TIME_TO_KNOCK, TcpStream::connect(place)).await;
    Some(connection.ok()?.ok()?.local_addr().ok()?.ip())
}

#[async_trait]
impl App for LocalApps {
    async fn state(&self, platform: Adapter) -> AppState {
        let Some(address) = knock(&self.urls[&platform]).await else { return AppState::default() };
        let relay = self.relay_at(address).await;
        let relay = relay.inspect_err(|why| {
            tell(format_args!("Cannot listen for callbacks on {address}: {why}"))
        });
        AppState { is_up: relay.is_ok(), relay: relay.ok() }
    }

    async fn call(&self, platform: Adapter, signed: &SignedRequest, _: Option<&OpenRun>) -> Reply {
        let Ok(mut request) =
            Request::post(self.urls[&platform].as_str()).body(signed.body.0.clone())
        else {
            return Reply::Unreachable;
        };
        *request.headers_mut() = signed.header_map();
        match self.transport.open(request, MAX_ANSWER_BYTES).await.map(Response::into_parts) {
            // The status alone says whether the work was done, and the app may work while its body is open.
            Ok((head, body)) => {
                Reply::Answered(Response::from_parts(head, body.await.unwrap_or_default()))
            }
            Err(TransportError::Unreachable(_)) => Reply::Unreachable,
            Err(_) => Reply::Broken,
        }
    }

    fn can_be_cancelled(&self) -> bool {
        false
    }
}
