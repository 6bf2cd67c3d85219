//! `tidegate connect` on a network that has a proxy, or that comes and goes.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http::Request;
use tidegate_cli::local::faults::Fault;
use tidegate_tests::app::{App, Reply};
use tidegate_tests::fixtures::mention;
use tidegate_tests::rig::Rig;
use tidegate_tests::{Journal, eventually, port_of};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader, copy_bidirectional};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{Notify, watch};
use tokio::task::JoinSet;

use crate::connect::{CONNECT, TOKEN, connect};
use crate::spawn;

/// Carries connections to whichever port it is told. Each change drops those that are open.
struct Network {
    url: String,
    leads_to: watch::Sender<Option<u16>>,
    _tasks: JoinSet<()>,
}

impl Network {
    async fn to(rig: &Rig) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let (url, leads_to) =
            (format!("http://{}", listener.local_addr().unwrap()), watch::Sender::new(None));
        let (route, mut tasks) = (leads_to.subscribe(), JoinSet::new());
        tasks.spawn(async move {
            let mut carried = JoinSet::new();
            while let Ok((mut near, _)) = listener.accept().await {
                let mut route = route.clone();
                let Some(port) = *route.borrow_and_update() else { continue };
                carried.spawn(async move {
                    let mut far = TcpStream::connect(("127.0.0.1", port)).await.unwrap();
                    tokio::select! { _ = copy_bidirectional(&mut near, &mut far) => {}, _ = route.changed() => {} }
                });
            }
        });
        let network = Self { url, leads_to, _tasks: tasks };
        network.lead_to(Some(rig));
        network
    }

    fn lead_to(&self, rig: Option<&Rig>) {
        self.leads_to.send_replace(rig.map(|it| port_of(it.stack.url()).parse().unwrap()));
    }
}

#[tokio::test]
async fn a_run_outlasts_a_dropped_network_and_the_connector_finds_a_redeployed_gate() {
    let app = App::replying([Reply::status(200).after(Duration::from_secs(1))]).await;
    let rig = Rig::start(&CONNECT).await;
    let network = Network::to(&rig).await;
    let mut connector = connect(&network.url, &app.url, &[]).await;
    rig.admit(&mention("T1")).await;
    eventually("the run", async || app.seen.count() == 1).await;
    network.lead_to(None);
    connector.says("Not connected, and trying again").await;
    tokio::time::sleep(Duration::from_secs(2)).await;
    network.lead_to(Some(&rig));
    rig.settle().await;

    // In the midst of a deploy, the route may be missing.
    let without_routes = Rig::ingress_only(&[]).await;
    network.lead_to(Some(&without_routes));
    eventually("a 404", async || !without_routes.logs.named("bad_connector").is_empty()).await;
    let redeployed =
        Rig::start(&[CONNECT[0], ("CONNECT_TOKEN", &format!("newer,{}", TOKEN.1))]).await;
    network.lead_to(Some(&redeployed));
    redeployed.admit(&mention("T1")).await;
    redeployed.settle().await;
    assert_eq!(app.attempts(), [1, 1]);
}

#[tokio::test]
async fn after_a_sleep_it_gives_up_the_run_that_it_has_lost_and_takes_the_next() {
    let app =
        App::replying([Reply::status(200).after(Duration::from_secs(600)), Reply::status(200)])
            .await;
    let rig = Rig::start(&[CONNECT[0], TOKEN, ("HEARTBEAT_TIMEOUT", "3s")]).await;
    let mut connector = connect(rig.stack.url(), &app.url, &["--concurrency", "1"]).await;
    rig.admit(&mention("T1")).await;
    eventually("the run", async || app.seen.count() == 1).await;
    connector.signal("STOP");
    eventually("the lapse", async || !rig.logs.named("run_failed").is_empty()).await;
    connector.signal("CONT");
    rig.settle().await;
    connector.says("given up").await;
    assert_eq!(app.attempts(), [1, 2]);
}

#[tokio::test]
async fn a_helpers_first_heartbeat_loses_to_an_answer_that_is_passed_on_meanwhile() {
    let cue = Arc::new(Notify::new());
    let (app, rig) =
        (App::replying([Reply::status(504).on_cue(cue.clone())]).await, Rig::start(&CONNECT).await);
    let _connector = connect(rig.stack.url(), &app.url, &[]).await;
    rig.admit(&mention("T1")).await;
    eventually("the run", async || app.seen.count() == 1).await;
    let offer = app.seen.all()[0].json()["tidegate"]["offer"].as_str().unwrap().to_owned();

    // The gate records the heartbeat, and its 200 is held up until the answer has ended the run.
    let renewals = rig.wire.count("renew lease");
    let mut is_first = true;
    rig.wire.disturb(move |call| {
        let is_for_stops = call.request["Key"]["pk"]["S"].as_str()?.starts_with("conversation#");
        (is_for_stops && std::mem::take(&mut is_first))
            .then_some(Fault::Delay(Duration::from_millis(700)))
    });
    let heartbeat = rig.send(Request::post(format!("{offer}/alive")).body(Bytes::new()).unwrap());
    let answer = async {
        eventually("the heartbeat", async || rig.wire.count("renew lease") > renewals).await;
        cue.notify_one();
    };
    let (heard, ()) = tokio::join!(heartbeat, answer);
    assert_eq!((heard.status().as_u16(), &heard.body()[..]), (410, &b"taken_over"[..]));
}

#[tokio::test]
async fn it_reaches_an_https_gate_through_the_proxy_unless_no_proxy_names_it() {
    let (proxy, heard) = (TcpListener::bind("127.0.0.1:0").await.unwrap(), Journal::default());
    let (address, app) = (proxy.local_addr().unwrap(), App::replying([Reply::status(200)]).await);
    let (to, proxy_url) = (format!("slack={}", app.url), format!("http://user:word@{address}"));
    let words = ["connect", "--url", "https://127.0.0.1:1", "--to", &to];

    let mut direct =
        spawn(&words, &[TOKEN, ("https_proxy", &proxy_url), ("NO_PROXY", "127.0.0.1")]);
    assert!(direct.says("Not connected").await.contains("refused"));

    let mut connector = spawn(&words, &[TOKEN, ("HTTPS_PROXY", &proxy_url)]);
    let mut tunnel = BufReader::new(proxy.accept().await.unwrap().0);
    while heard.all().last().is_none_or(|line: &String| line != "\r\n") {
        let mut line = String::new();
        tunnel.read_line(&mut line).await.unwrap();
        heard.push(line);
    }
    tunnel.write_all(b"HTTP/1.1 200 OK\r\n\r\n").await.unwrap();
    const TLS_HANDSHAKE: u8 = 0x16;
    assert_eq!(tunnel.fill_buf().await.unwrap()[0], TLS_HANDSHAKE);
    drop(tunnel);
    let head = heard.all().concat();
    assert!(
        head.starts_with("CONNECT 127.0.0.1:1 ") && head.contains("Basic dXNlcjp3b3Jk"),
        "{head}"
    );
    connector.says("Not connected").await;
    assert!(!head.contains(TOKEN.1) && !connector.output().contains("word"));
}
