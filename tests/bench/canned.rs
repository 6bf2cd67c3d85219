//! AWS, answering at once and always the same way, in the clear or over TLS.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use axum::extract::State;
use axum::response::IntoResponse;
use axum::serve::Listener;
use axum::{Router, serve};
use bytes::Bytes;
use http::{HeaderMap, StatusCode};
use rcgen::{
    BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair, SignatureAlgorithm,
};
use serde_json::{Value, json};
use strum::VariantArray;
use tidegate_cli::local::engines::tables;
use tidegate_runtime::ports::{Queue, Variables};
use tidegate_tests::SLACK_SECRET;
use tidegate_tests::template::template;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpListener;
use tokio_rustls::TlsAcceptor;

#[derive(Default)]
pub struct Canned {
    pub is_full: AtomicBool,
    pub writes: AtomicUsize,
    pub sends: AtomicUsize,
}

pub struct Tls {
    /// Where the authority's certificate is written.
    pub authority: PathBuf,
    pub keys: &'static SignatureAlgorithm,
}

impl Canned {
    /// Gives the variables that send a function here. Each service has a port, and so a
    /// connection, of its own.
    pub async fn serve(self: &Arc<Self>, tls: Option<&Tls>) -> Variables {
        let mut variables = Variables::from_iter([
            ("AWS_REGION", "us-east-1"),
            ("AWS_DEFAULT_REGION", "us-east-1"),
            ("AWS_ACCESS_KEY_ID", "test"),
            ("AWS_SECRET_ACCESS_KEY", "test"),
            // So that it does the same job as the peers, with one write.
            ("BACKLOG_SHARES", "off"),
            ("SLACK_SIGNING_SECRET", SLACK_SECRET),
        ]);
        for (variable, name, _) in tables() {
            variables.set(variable, name);
        }
        // The peers get the template's allocator setting too.
        let tunables =
            &template()["Globals"]["Function"]["Environment"]["Variables"]["GLIBC_TUNABLES"];
        variables.set("GLIBC_TUNABLES", tunables.as_str().unwrap());
        let acceptor = tls.map(new_authority);
        for service in ["DYNAMODB", "SECRETS_MANAGER", "SQS"] {
            let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
            let url = format!(
                "http{}://{}",
                if tls.is_some() { "s" } else { "" },
                listener.local_addr().unwrap()
            );
            let routes = Router::new().fallback(answer).with_state(self.clone());
            tokio::spawn(serve(MaybeTls(listener, acceptor.clone()), routes).into_future());
            for queue in Queue::VARIANTS {
                variables.set(queue.variable(), format!("{url}/000000000000/{queue}.fifo"));
            }
            variables.set(format!("AWS_ENDPOINT_URL_{service}"), url);
        }
        if let Some(tls) = tls {
            for name in ["EXTRA_CA_FILE", "AWS_CA_BUNDLE", "NODE_EXTRA_CA_CERTS"] {
                variables.set(name, tls.authority.to_str().unwrap());
            }
            // Only Tidegate reads it, and so makes one more handshake than the peers.
            variables.set("SECRET_ID", "bench");
        }
        variables
    }
}

async fn answer(
    State(canned): State<Arc<Canned>>,
    headers: HeaderMap,
    request: Bytes,
) -> impl IntoResponse {
    let (operation, is_full) = (
        headers["x-amz-target"].to_str().unwrap().rsplit('.').next().unwrap(),
        canned.is_full.load(Ordering::SeqCst),
    );
    let request: Value = serde_json::from_slice(&request).unwrap();

    let reply = match operation {
        "UpdateItem" if is_full => {
            json!({ "__type": "ConditionalCheckFailedException", "Item": shard(&request["Key"]) })
        }
        "UpdateItem" => {
            canned.writes.fetch_add(1, Ordering::SeqCst);
            if request["ReturnValues"].is_null() {
                json!({})
            } else {
                json!({ "Attributes": shard(&request["Key"]) })
            }
        }
        "BatchGetItem" => {
            let keys = request["RequestItems"]["counters"]["Keys"].as_array().unwrap().iter();
            let counts = keys.map(|key| json!({ "pk": key["pk"], "in_flight": { "N": "48" } }));
            json!({ "Responses": { "counters": Value::from_iter(counts) } })
        }
        "SendMessage" => {
            json!({ "MessageId": canned.sends.fetch_add(1, Ordering::SeqCst).to_string() })
        }
        "GetSecretValue" => {
            json!({ "SecretString": json!({ "SLACK_SIGNING_SECRET": SLACK_SECRET }).to_string() })
        }
        _ => json!({}),
    };
    let status = if reply["__type"].is_null() { StatusCode::OK } else { StatusCode::BAD_REQUEST };
    (status, [("content-type", "application/x-amz-json-1.0")], reply.to_string())
}

/// A counter item at its largest.
fn shard(key: &Value) -> Value {
    let holders = vec!["AAAAAAAAAAAAAAAAAAAAAA=="; 48];
    json!({ "pk": key["pk"], "in_flight": { "N": "48" }, "holders": { "BS": holders } })
}

/// Makes a new authority, and serves under a certificate that it signed.
fn new_authority(tls: &Tls) -> TlsAcceptor {
    let new_key = || KeyPair::generate_for(tls.keys).unwrap();
    let mut authority = CertificateParams::default();
    authority.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    authority.distinguished_name.push(DnType::CommonName, "bench authority");
    let authority = CertifiedIssuer::self_signed(authority, new_key()).unwrap();
    std::fs::write(&tls.authority, authority.pem()).unwrap();
    let key = new_key();
    let certificate =
        CertificateParams::new(["127.0.0.1".into()]).unwrap().signed_by(&key, &authority).unwrap();
    #[expect(deprecated, reason = "the one provider that the workspace builds will do")]
    let config = rustls::ServerConfig::builder().with_no_client_auth();
    Arc::new(
        config
            .with_single_cert(
                vec![certificate.der().clone()],
                key.serialize_der().try_into().unwrap(),
            )
            .unwrap(),
    )
    .into()
}

struct MaybeTls(TcpListener, Option<TlsAcceptor>);

trait Stream: AsyncRead + AsyncWrite + Unpin + Send {}
impl<T: AsyncRead + AsyncWrite + Unpin + Send> Stream for T {}

impl Listener for MaybeTls {
    type Io = Box<dyn Stream>;
    type Addr = SocketAddr;

    async fn accept(&mut self) -> (Self::Io, SocketAddr) {
        let (stream, address) = Listener::accept(&mut self.0).await;
        stream.set_nodelay(true).unwrap();
        match &self.1 {
            Some(tls) => (Box::new(tls.accept(stream).await.unwrap()), address),
            None => (Box::new(stream), address),
        }
    }

    fn local_addr(&self) -> std::io::Result<SocketAddr> {
        self.0.local_addr()
    }
}
