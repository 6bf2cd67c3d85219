//! The console's server. `tests/console` drives its page in a browser.

use bytes::Bytes;
use http::{Request, Response};
use serde_json::{Value, json};
use tidegate::Failure;
use tidegate_runtime::platform::profiles;
use tidegate_tests::fixtures::{draft, mention};
use tidegate_tests::process::Process;
use tidegate_tests::rig::Rig;
use tidegate_tests::{eventually, port_of};

use crate::{Variables, on, spawn};

struct Console<'a> {
    rig: &'a Rig,
    process: Process,
    origin: String,
    bearer: String,
}

impl<'a> Console<'a> {
    async fn of(rig: &'a Rig) -> Self {
        let mut process = spawn(&["console", "--local", port_of(rig.stack.url())], &[]);
        let url = process.says("http://127.0.0.1:").await;
        let (origin, token) = url.split_once("/#token=").unwrap();
        Self { rig, process, origin: origin.into(), bearer: format!("Bearer {token}") }
    }

    /// With a body, it is a POST.
    async fn ask(&self, path: &str, body: &Value, headers: Variables<'_>) -> Response<Bytes> {
        let url = format!("{}{path}", self.origin);
        let request = if body.is_null() { Request::get(url) } else { Request::post(url) };
        let request = headers.iter().fold(request, |it, (name, value)| it.header(*name, *value));
        let body = if body.is_null() { Bytes::new() } else { body.to_string().into() };
        self.rig.send(request.header("content-type", "application/json").body(body).unwrap()).await
    }

    async fn api(&self, path: &str, body: Value) -> Value {
        let response =
            self.ask(&format!("/api/{path}"), &body, &[("authorization", &self.bearer)]).await;
        assert_eq!(response.status(), 200, "{:?}", response.body());
        serde_json::from_slice(response.body()).unwrap()
    }

    async fn pass(&self, order: Value) {
        self.api("letters/pass", order).await;
        eventually("its end", async || {
            self.api("letters/pass", Value::Null).await["is_over"] == true
        })
        .await;
    }
}

async fn kill(rig: &Rig, events: usize) {
    rig.probe.fail((0..events).map(|_| Failure::permanent("no")));
    for _ in 0..events {
        rig.admit(&mention("T1")).await;
        rig.work().await;
    }
}

#[tokio::test]
async fn only_its_own_page_with_this_runs_token_can_read_or_change_anything() {
    let rig = Rig::ingress_only(&[]).await;
    let (console, other) = (Console::of(&rig).await, Console::of(&rig).await);
    let (token, close) =
        (("authorization", &*console.bearer), json!({ "change": "admission", "to": "closed" }));
    let renamed = format!("rebound.example:{}", port_of(&console.origin));
    for (headers, status) in [
        (&[][..], 401),
        (&[("authorization", &*other.bearer)], 401),
        (&[token, ("host", &renamed)], 403),
        (&[token, ("origin", &other.origin)], 403),
        (&[token, ("origin", "null")], 403),
    ] {
        for (path, body) in [("/api/overview?minutes=5", &Value::Null), ("/api/changes", &close)] {
            assert_eq!(console.ask(path, body, headers).await.status(), status, "{headers:?}");
        }
    }
    assert_eq!(rig.deployment().overrides().await.unwrap().admission, None);
    assert_eq!(
        console.ask("/api/changes", &close, &[token, ("origin", &console.origin)]).await.status(),
        200
    );
    assert_eq!(rig.ask_afresh(&mention("T1")).await.status(), 503);

    assert_eq!(console.ask("/", &Value::Null, &[("host", &renamed)]).await.status(), 403);
    let page = console.ask("/", &Value::Null, &[]).await;
    let policy = page.headers()["content-security-policy"].to_str().unwrap();
    assert!(policy.starts_with("default-src 'none'") && !policy.contains("unsafe"));
    on(rig.stack.url(), &format!("console --port {}", port_of(&console.origin)))
        .await
        .assert_fails_saying("--port");
}

#[tokio::test]
async fn a_drop_takes_the_letters_that_were_confirmed_and_none_that_came_since() {
    let rig = Rig::ingress_only(&[]).await;
    kill(&rig, 2).await;
    let console = Console::of(&rig).await;
    console.pass(json!({ "task": "list" })).await;
    let listed = console.api("letters", Value::Null).await["letters"].take();
    assert!(!listed.to_string().contains("hello"));
    kill(&rig, 1).await;
    console.pass(json!({ "task": "drop" })).await;
    assert_eq!(rig.dead_letter_count().await, 3);
    console.pass(json!({ "task": "drop", "ids": [listed[0]["id"], listed[1]["id"]] })).await;
    assert_eq!(rig.dead_letter_count().await, 1);
}

#[tokio::test]
async fn an_interrupt_during_a_replay_leaves_the_other_letters() {
    let rig = Rig::ingress_only(&[("MAX_DETACHED", "1")]).await;
    kill(&rig, 3).await;
    let mut console = Console::of(&rig).await;
    console.pass(json!({ "task": "list" })).await;
    let listed = console.api("letters", Value::Null).await["letters"].take();
    console
        .api(
            "letters/pass",
            json!({ "task": "replay", "ids": ([0, 1, 2].map(|at| &listed[at]["id"])) }),
        )
        .await;
    eventually("a full gate", async || rig.in_flight().await == 1).await;
    let second = console
        .ask("/api/letters/pass", &json!({ "task": "list" }), &[("authorization", &console.bearer)])
        .await;
    assert_eq!(second.status(), 409);
    console.process.signal("INT");
    assert!(console.process.exit().await.success());
    assert_eq!(rig.dead_letter_count().await, 2);
}

#[tokio::test]
async fn a_block_from_the_page_cancels_the_tenants_work() {
    let rig = Rig::ingress_only(&[]).await;
    rig.admit(&mention("T1")).await;
    let console = Console::of(&rig).await;
    // It is unblocked again, since a worker would not run a blocked tenant's event anyway.
    for to in [true, false] {
        console.api("changes", json!({ "change": "block", "tenant": "slack:T1", "to": to })).await;
    }
    rig.work().await;
    assert_eq!(rig.logs.outcomes(), ["cancelled"]);
}

#[tokio::test]
async fn every_platforms_tenants_and_events_are_shown() {
    let rig =
        Rig::start(&Vec::from_iter(profiles().map(|it| (it.variables.secret, "c2VjcmV0")))).await;
    let console = Console::of(&rig).await;
    rig.probe.hold();
    for profile in profiles() {
        let webhook = draft(profile.sample_tenant).build(profile.samples[0].name);
        rig.admit(&webhook).await;
        let event = rig.summary(&webhook);
        eventually("its tenant", async || {
            // It is what has the figures read again.
            console.api("overview?minutes=5", Value::Null).await;
            console
                .api(
                    "tenants?minutes=5&sort=tenant&descending=false&offset=0&count=10",
                    Value::Null,
                )
                .await
                .to_string()
                .contains(&event.tenant.to_string())
        })
        .await;
        let query =
            String::from_iter(form_urlencoded::byte_serialize(event.id.as_str().as_bytes()));
        let shown = console.api(&format!("explain?id={query}"), Value::Null).await;
        assert_eq!(shown["records"][0]["event"], event.id.as_str());
    }
}
