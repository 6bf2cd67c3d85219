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

const TENANTS: &str = "tenants?minutes=5&sort=tenant&descending=false&page=1&size=10";
const WORK: &str = "work?running=1&waiting=1&parked=1";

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

    /// Asks again until a view has been read, and `holds`.
    async fn shows(&self, path: &str, holds: impl Fn(&Value) -> bool) {
        eventually(path, async || {
            // It is what has the logs and the plans read.
            self.api("overview?minutes=5", Value::Null).await;
            holds(&self.api(path, Value::Null).await["value"])
        })
        .await;
    }

    async fn letters(&self, search: &str) -> Vec<Value> {
        self.api("letters", json!({})).await;
        let found =
            self.api(&format!("letters/matching?search={}", encoded(search)), Value::Null).await;
        found.as_array().unwrap().iter().map(|it| it[0].clone()).collect()
    }

    async fn pass(&self, order: Value) {
        self.api("pass", order).await;
        eventually("its end", async || self.api("pass", Value::Null).await["ended_at"].is_u64())
            .await;
    }

    async fn status_of(&self, path: &str, body: Value) -> u16 {
        let headers = [("authorization", &*self.bearer)];
        self.ask(&format!("/api/{path}"), &body, &headers).await.status().as_u16()
    }
}

fn encoded(text: &str) -> String {
    form_urlencoded::byte_serialize(text.as_bytes()).collect()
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
    let (token, pause) =
        (("authorization", &*console.bearer), json!({ "change": "pause", "to": true }));
    let renamed = format!("rebound.example:{}", port_of(&console.origin));
    for (headers, status) in [
        (&[][..], 401),
        (&[("authorization", &*other.bearer)], 401),
        (&[token, ("host", &renamed)], 403),
        (&[token, ("origin", &other.origin)], 403),
        (&[token, ("origin", "null")], 403),
    ] {
        for (path, body) in [("/api/overview?minutes=5", &Value::Null), ("/api/changes", &pause)] {
            assert_eq!(console.ask(path, body, headers).await.status(), status, "{headers:?}");
        }
    }
    assert!(!rig.deployment().overrides().await.unwrap().is_paused);
    assert_eq!(
        console.ask("/api/changes", &pause, &[token, ("origin", &console.origin)]).await.status(),
        200
    );
    assert!(rig.deployment().overrides().await.unwrap().is_paused);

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
    let listed = console.letters("").await;
    assert!(!console.api("letters?page=1&size=9", Value::Null).await.to_string().contains("hello"));
    kill(&rig, 1).await;
    console.pass(json!({ "task": "drop" })).await;
    assert_eq!(rig.dead_letter_count().await, 3);
    console.pass(json!({ "task": "drop", "ids": listed })).await;
    assert_eq!(rig.dead_letter_count().await, 1);
}

#[tokio::test]
async fn an_interrupt_during_a_replay_leaves_the_other_letters() {
    let rig = Rig::ingress_only(&[("MAX_DETACHED", "1")]).await;
    kill(&rig, 3).await;
    let mut console = Console::of(&rig).await;
    console.api("pass", json!({ "task": "replay", "ids": console.letters("").await })).await;
    eventually("a full gate", async || rig.in_flight().await == 1).await;
    assert_eq!(console.status_of("pass", json!({ "task": "drop" })).await, 409);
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
        for view in [TENANTS, WORK] {
            console.shows(view, |it| it.to_string().contains(&event.tenant.to_string())).await;
        }
        let shown =
            console.api(&format!("explain?id={}", encoded(event.id.as_str())), Value::Null).await;
        assert_eq!(shown["records"][0]["event"], event.id.as_str());
    }
}

#[tokio::test]
async fn a_search_of_the_letters_takes_a_tenant_only_by_its_whole_id() {
    let rig = Rig::ingress_only(&[("KEEP_ERROR_BODY", "true")]).await;
    let webhooks = ["TLOAD1", "TLOAD10", "TLOAD11"].map(mention);
    rig.probe.fail(["out of tokens", "no", "no"].map(Failure::permanent));
    for webhook in &webhooks {
        rig.admit(webhook).await;
        rig.work().await;
    }
    let (console, event) = (Console::of(&rig).await, rig.summary(&webhooks[0]).id);
    let first = console.letters("slack:TLOAD1").await;
    let [time, channel, ..] = Vec::from_iter(event.as_str().rsplit('/'))[..] else { panic!() };
    let link = format!("acme.slack.com/archives/{channel}/p{}", time.replace('.', ""));
    assert_eq!((first.len(), console.letters("Permanent failure").await.len()), (1, 3));
    for name in [
        " Slack:tload1 ",
        "tload1",
        event.as_str(),
        &link,
        &first[0].as_str().unwrap()[..20],
        "OF TOKENS",
    ] {
        assert_eq!(console.letters(name).await, first, "{name}");
    }
    console.pass(json!({ "task": "drop", "ids": first })).await;
    for name in ["slack:TLOAD1", "tload1", "slack:TLOAD", "-"] {
        assert_eq!(console.letters(name).await, [] as [Value; 0], "{name}");
    }
}

#[tokio::test]
async fn a_form_is_saved_whole_or_not_at_all_and_never_over_a_change_that_was_not_seen() {
    let rig = Rig::ingress_only(&[]).await;
    let (console, url, form) =
        (Console::of(&rig).await, rig.stack.url(), "forms/tenant?tenant=slack:T1");
    on(url, "plan set pro --backlog 9").await;
    let values = |plan: &str, limit: Option<u32>| json!({ "plan": plan, "limit": limit });
    let (none, both) = (values("default", None), values("pro", Some(7)));
    for (was, to, status, stored) in [
        (&none, values("pro", Some(0)), 400, &none),
        (&none, values("unheard", Some(7)), 400, &none),
        (&none, both.clone(), 200, &both),
        (&none, none.clone(), 409, &both),
        (&both, none.clone(), 200, &none),
    ] {
        assert_eq!(console.status_of(form, json!({ "was": was, "to": to })).await, status, "{to}");
        assert_eq!(console.api(form, Value::Null).await["stored"], *stored, "{to}");
        let listed = rig.deployment().overrides().await.unwrap().tenants;
        assert_eq!(json!(listed.values().next()), stored["limit"]);
    }
    assert_eq!(rig.items("schedule"), [] as [Value; 0]);
}

#[tokio::test]
async fn a_costly_read_is_made_less_often_and_the_plans_that_are_shown_are_fresh_all_the_same() {
    let rig = Rig::ingress_only(&[]).await;
    let tenants = Vec::from_iter((0..3000).map(|it| format!("slack:T{it:04}").parse().unwrap()));
    for plan in ["free", "pro"] {
        on(rig.stack.url(), &format!("plan set {plan} --backlog 9")).await;
    }
    rig.deployment().assign("free".parse().unwrap(), &tenants, || {}).await.unwrap();
    let console = Console::of(&rig).await;
    console.shows(TENANTS, |it| it["page"]["total"] == 3000).await;
    let sources = console.api("overview?minutes=5", Value::Null).await["sources"].take();
    // 3,000 rules are over 150 KB, or 18 read units, and the plans may have three a second.
    assert!(sources["plans"]["every_ms"].as_u64() > Some(6000), "{sources}");
    on(rig.stack.url(), "plan assign pro slack:T0000").await;
    console.shows(TENANTS, |it| it["page"]["rows"][0]["plan"] == "pro").await;

    on(rig.stack.url(), "plan set gold --backlog 9").await;
    let edit = json!({ "was": { "plan": "free" }, "to": { "plan": "gold" } });
    console.api("forms/tenant?tenant=slack:T2999", edit).await;
    let found = console.api(&format!("{TENANTS}&search=gold"), Value::Null).await;
    assert_eq!(found["value"]["page"]["rows"][0]["tenant"], "slack:T2999");
}
