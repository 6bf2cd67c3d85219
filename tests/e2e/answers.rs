use serde_json::Value;
use tidegate::Adapter;
use tidegate_cli::local::faults::Fault;
use tidegate_runtime::ports::Queue;
use tidegate_tests::fixtures::{draft, fixture, index, mention};
use tidegate_tests::rig::Rig;
use tidegate_tests::samples::Sample;

fn ephemeral_text(response: &http::Response<bytes::Bytes>) -> String {
    assert_eq!(response.status(), 200);
    assert_eq!(response.headers()["content-type"], "application/json");
    let body: Value = serde_json::from_slice(response.body()).unwrap();
    assert_eq!(body["response_type"], "ephemeral");
    body["text"].as_str().unwrap().to_owned()
}

/// An uninstall travels as one.
fn is_a_stop(file: &str) -> bool {
    ["stop", "app-uninstalled", "oauth-app-revoked"].iter().any(|part| file.contains(part))
}

#[tokio::test]
async fn a_saturated_stack_gives_each_shape_its_own_answer() {
    let rig = Rig::ingress_only(&[("MAX_DETACHED", "1")]).await;
    rig.admit(&mention("T1")).await;
    let mut rejected = 0;
    for entry in index() {
        let (file, shape) = (entry["file"].as_str().unwrap(), entry["shape"].as_str().unwrap());
        let response = rig.post(&fixture(file)).await;
        let answer = (response.status().as_u16(), &response.body()[..]);
        if shape == "url_verification" {
            let sent: Value = serde_json::from_slice(&fixture(file).body).unwrap();
            assert_eq!(answer, (200, sent["challenge"].as_str().unwrap().as_bytes()));
        } else if matches!(shape, "ssl_check" | "app_rate_limited")
            || entry["own_message"] == true
            || is_a_stop(file)
        {
            assert_eq!(answer, (200, &b""[..]), "{file}");
        } else if !entry["needs_synchronous_body"].is_null() || shape == "shortcut" {
            assert_eq!(
                (answer.0, rig.probe.started.take().len()),
                (200, 1),
                "{file} is passed through"
            );
        } else if shape == "slash_command" {
            assert!(ephemeral_text(&response).contains("at capacity, so your command was not run"));
            rejected += 1;
        } else {
            assert_eq!(answer.0, 503, "{file}");
            assert_eq!(response.headers()["retry-after"], "60");
            rejected += 1;
        }
    }
    assert_eq!(rig.rejections(), vec!["global_limit"; rejected]);
    assert_eq!((rig.in_flight().await, rig.depth(Queue::Main).await), (1, 1));
}

#[tokio::test]
async fn every_fixture_that_is_work_is_handled_with_its_exact_body() {
    let rig = Rig::start(&[("MAX_DETACHED_PER_TENANT", "100")]).await;
    let mut sent = Vec::new();
    // The stops go last, and each event ends before the next, or one could cancel another.
    let (stops, others): (Vec<_>, Vec<_>) =
        index().into_iter().partition(|it| is_a_stop(it["file"].as_str().unwrap()));
    for entry in others.iter().chain(&stops) {
        rig.settle().await;
        let request = rig.signed(&fixture(entry["file"].as_str().unwrap()), rig.now());
        sent.push(request.body().clone());
        assert_eq!(rig.send(request).await.status(), 200, "{}", entry["file"]);
    }
    rig.settle().await;
    let runs = rig.probe.started.all();
    // Not run: two handshakes, a rate-limit notice, two of the bot's own messages, and two
    // copies of other fixtures' events.
    assert_eq!(runs.len(), sent.len() - 7);
    assert!(runs.iter().all(|run| sent.iter().any(|body| body == run.body())));
    assert_eq!(rig.logs.outcomes().len(), sent.len() - 2);
    for private in ["hooks.slack", "ferns", "made-up-legacy-token", "test-secret"] {
        assert!(!rig.logs.text().contains(private), "{private} was logged");
    }
}

#[tokio::test]
async fn a_rejection_is_logged_with_its_adapter_tenant_and_reason() {
    let rig = Rig::start(&[("ADMISSION", "Closed")]).await;
    assert_eq!(rig.status(&draft("org").build(Sample::LinearComment)).await, 503);
    let line = &rig.logs.named("admission_rejected")[0];
    let fields =
        ["adapter", "tenant", "reason", "outcome"].map(|name| line[name].as_str().unwrap());
    assert_eq!(fields, ["linear", "linear:org", "closed", "admission-rejected"]);
}

#[tokio::test]
async fn shutting_down_rejects_new_deliveries_while_admitted_work_drains() {
    let rig = Rig::start(&[]).await;
    rig.probe.hold();
    rig.admit(&mention("T1")).await;
    let latecomers = async {
        assert_eq!(rig.status(&mention("T1")).await, 503);
        assert!(
            ephemeral_text(&rig.post(&draft("T1").build(Sample::SlackCommand)).await)
                .contains("not run")
        );
        assert_eq!(rig.status(&draft("T1").build(Sample::SlackHandshake)).await, 200);
        rig.probe.let_go();
    };
    futures::join!(rig.stack.drain(), latecomers).0.unwrap();
    assert_eq!(rig.rejections(), ["shutting_down"; 2]);
    assert_eq!((rig.probe.returned.count(), rig.in_flight().await), (1, 0));
}

#[tokio::test]
async fn when_neither_the_send_nor_its_revocation_is_confirmed_the_answer_says_so() {
    let rig = Rig::ingress_only(&[]).await;
    rig.wire.always(&["SendMessage", "revoke"], Fault::Fail);
    assert_eq!(rig.status(&mention("T1")).await, 503);
    let answer = rig.post(&draft("T1").build(Sample::SlackCommand)).await;
    assert!(ephemeral_text(&answer).contains("may still run"));
    assert_eq!(rig.in_flight().await, 2);
    assert_eq!(rig.logs.outcomes(), ["unconfirmed"; 2]);
}

#[tokio::test]
async fn routes_take_any_path_below_them_and_nothing_else() {
    let rig = Rig::ingress_only(&[("LINEAR_WEBHOOK_SECRET", " ")]).await;
    for (path, status) in
        [("/slack/events", 200), ("/slack/", 200), ("/slackish", 404), ("/", 404), ("/linear", 404)]
    {
        let mut request = rig.signed(&mention("T1"), rig.now());
        *request.uri_mut() = format!("{}{path}", rig.stack.url()).parse().unwrap();
        assert_eq!(rig.send(request).await.status(), status, "{path}");
    }
    assert!(rig.deployment().client.secrets(Adapter::Linear).is_err());
    assert_eq!(rig.deployment().client.get("/healthz").await.unwrap().status(), 200);
    assert_eq!(rig.deployment().client.get("/slack").await.unwrap().status(), 405);
}
