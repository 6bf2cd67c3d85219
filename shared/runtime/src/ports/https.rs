//! The one HTTP and TLS stack, shared by the AWS clients, targets and replies.

use std::error::Error;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use futures::future::FutureExt;
use http::header::USER_AGENT;
use http::{HeaderValue, Request, Response, Uri};
use http_body_util::{BodyExt, Full, LengthLimitError, Limited};
use hyper_rustls::{HttpsConnector, HttpsConnectorBuilder};
use hyper_util::client::legacy::Client;
use hyper_util::client::legacy::connect::proxy::Tunnel;
use hyper_util::client::legacy::connect::{Connect, HttpConnector};
use hyper_util::client::proxy::matcher::Matcher;
use hyper_util::rt::{TokioExecutor, TokioTimer};
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use rustls::{ClientConfig, NamedGroup, RootCertStore};

use super::{PendingBody, Transport, TransportError, Variables, causes};

/// Two connection pools over one TLS configuration.
#[derive(Clone)]
pub struct Transports {
    /// For calls that are safe to resend, so that a stale connection costs little.
    pub aws: Arc<dyn Transport>,
    /// For calls that are not. Connections are dropped before most servers would drop them.
    pub outbound: Arc<dyn Transport>,
}

impl Transports {
    pub fn new(variables: &Variables) -> Result<Self, String> {
        let connector = with_tls(variables, tcp())?;
        Ok(Self { aws: Pool::of(connector.clone(), 50), outbound: Pool::of(connector, 4) })
    }

    /// For a connector's calls to its gate, which go through `HTTPS_PROXY` unless `NO_PROXY` has it.
    pub fn to_gate(gate: &Uri, variables: &Variables) -> Result<Arc<dyn Transport>, String> {
        let first_of = |names: [&str; 2]| names.into_iter().find_map(|it| variables.get(it));
        let proxies = Matcher::builder()
            .https(first_of(["HTTPS_PROXY", "https_proxy"]).unwrap_or_default())
            .no(first_of(["NO_PROXY", "no_proxy"]).unwrap_or_default());
        let Some(proxy) = proxies.build().intercept(gate) else {
            return Ok(Pool::of(with_tls(variables, tcp())?, 50));
        };
        if !matches!(proxy.uri().scheme_str(), Some("http" | "https")) {
            return Err("HTTPS_PROXY: only an http:// or https:// proxy will do".into());
        }
        let tunnel = Tunnel::new(proxy.uri().clone(), with_tls(variables, tcp())?);
        let tunnel = proxy.basic_auth().cloned().into_iter().fold(tunnel, Tunnel::with_auth);
        Ok(Pool::of(with_tls(variables, tunnel)?, 50))
    }
}

fn tcp() -> HttpConnector {
    let mut tcp = HttpConnector::new();
    tcp.enforce_http(false);
    tcp.set_nodelay(true);
    tcp.set_connect_timeout(Some(Duration::from_secs(5)));
    // A handler can be silent for longer than a NAT gateway remembers a connection.
    tcp.set_keepalive(Some(Duration::from_secs(60)));
    tcp
}

fn with_tls<Plain>(variables: &Variables, plain: Plain) -> Result<HttpsConnector<Plain>, String> {
    // Compiled-in roots need no parsing, which the system's would at every cold start.
    let mut roots = RootCertStore { roots: webpki_roots::TLS_SERVER_ROOTS.to_vec() };
    if let Some(path) = variables.get("EXTRA_CA_FILE") {
        add_roots(&mut roots, path).map_err(|error| format!("EXTRA_CA_FILE: {error}"))?;
    }
    #[expect(
        deprecated,
        reason = "aws-lc adds post-quantum key exchange, and 50 ms to a cold start"
    )]
    let mut provider = rustls::crypto::ring::default_provider();
    // A key for the first is made for each connection, and a P-384 one takes milliseconds.
    provider.kx_groups.sort_by_key(|it| it.name() != NamedGroup::X25519);
    let tls = ClientConfig::builder_with_provider(provider.into())
        .with_safe_default_protocol_versions()
        .map_err(|error| error.to_string())?
        .with_root_certificates(roots)
        .with_no_client_auth();
    Ok(HttpsConnectorBuilder::new()
        .with_tls_config(tls)
        .https_or_http()
        .enable_http1()
        .wrap_connector(plain))
}

fn add_roots(roots: &mut RootCertStore, path: &str) -> Result<(), Box<dyn Error>> {
    let before = roots.len();
    for certificate in CertificateDer::pem_file_iter(path)? {
        roots.add(certificate?)?;
    }
    if roots.len() == before { Err("the file holds no PEM certificate".into()) } else { Ok(()) }
}

struct Pool<Dialer>(Client<Dialer, Full<Bytes>>);

impl<Dialer: Connect + Clone + Send + Sync + 'static> Pool<Dialer> {
    fn of(dialer: Dialer, idle_seconds: u64) -> Arc<Self> {
        let mut builder = Client::builder(TokioExecutor::new());
        builder.pool_timer(TokioTimer::new());
        builder.pool_idle_timeout(Duration::from_secs(idle_seconds));
        Arc::new(Self(builder.build(dialer)))
    }
}

#[async_trait]
impl<Dialer: Connect + Clone + Send + Sync + 'static> Transport for Pool<Dialer> {
    async fn send(
        &self,
        request: Request<Bytes>,
        max_response_bytes: usize,
    ) -> Result<Response<Bytes>, TransportError> {
        let (head, body) = self.open(request, max_response_bytes).await?.into_parts();
        Ok(Response::from_parts(head, body.await?))
    }

    async fn open(
        &self,
        mut request: Request<Bytes>,
        max_response_bytes: usize,
    ) -> Result<Response<PendingBody>, TransportError> {
        // Firewalls refuse requests that have none.
        let agent = HeaderValue::from_static(concat!("tidegate/", env!("CARGO_PKG_VERSION")));
        request.headers_mut().entry(USER_AGENT).or_insert(agent);
        let response = self.0.request(request.map(Full::new)).await;
        let response = response.map_err(|error| match causes(&error) {
            why if error.is_connect() => TransportError::Unreachable(why),
            why => TransportError::NoAnswer(why),
        })?;
        let status = response.status();
        let read = move |body| async move {
            match Limited::new(body, max_response_bytes).collect().await {
                Ok(body) => Ok(body.to_bytes()),
                Err(error) if error.is::<LengthLimitError>() => {
                    Err(TransportError::TooLarge(status))
                }
                Err(_) => Err(TransportError::CutShort(status)),
            }
        };
        Ok(response.map(|body| read(body).boxed()))
    }
}
