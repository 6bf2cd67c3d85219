//! Standard Webhooks. `tests/clients` has its signatures, both ways, against the reference library.

use serde_json::{Value, json};
use tidegate::{Adapter, Bot, Event, Kind};
use tidegate_cli::ops::Webhook;
use tidegate_runtime::platform::Secrets;
use tidegate_runtime::store::Change;
use tidegate_tests::app::{App, Reply};
use tidegate_tests::rig::Rig;

use crate::settings::parse;

const SECRET: (&str, &str) = ("WEBHOOK_SECRET", "whsec_c2VjcmV0");
const POINTERS: [(&str, &str); 4] = [
    SECRET,
    ("WEBHOOK_TENANT", "/data/org"),
    ("WEBHOOK_CONVERSATION", "/data/thread"),
    ("WEBHOOK_PERSON", "/data/by/0"),
];

fn event(id: &str, data: Value) -> Webhook {
    let body = json!({ "type": "order.created", "data": data });
    Webhook::new(Adapter::Webhook, body.to_string()).with_header("webhook-id", id)
}

#[tokio::test]
async fn pointers_name_the_tenant_the_conversation_and_the_person_and_no_strategy_skips_an_event() {
    let rig = Rig::start(&[&POINTERS[..], &[("STRATEGY", "drop")]].concat()).await;
    rig.probe.hold();
    for (id, org, thread) in [
        ("1", json!("Acme/EU"), json!(5)),
        ("2", json!("Acme/EU"), json!("5")),
        ("1", json!(42), json!(5)),
    ] {
        rig.admit(&event(id, json!({ "org": org, "thread": thread, "by": ["mira"] }))).await;
    }
    rig.probe.started.reaches(2).await;
    rig.settle().await;
    let started = rig.probe.started.all();
    let mut ids = Vec::from_iter(started.iter().map(Event::id));
    ids[..2].sort();
    assert_eq!(ids, ["webhook:42//1", "webhook:Acme%2FEU//1", "webhook:Acme%2FEU//2"]);
    assert!(
        started.iter().all(|it| it.person() == Some("mira") && matches!(it.kind(), Kind::Other))
    );
    assert!(rig.logs.named("doubtful_setting").is_empty());
}

#[tokio::test]
async fn a_pointer_that_finds_nothing_or_an_object_gives_one_shared_tenant_and_a_warning() {
    let rig = Rig::ingress_only(&POINTERS).await;
    let found = [
        json!({}),
        json!({ "org": null }),
        json!({ "org": "" }),
        json!({ "org": { "name": "private" } }),
        json!({ "org": 1e30 }),
    ];
    for (number, data) in found.into_iter().enumerate() {
        rig.admit(&event(&number.to_string(), data)).await;
    }
    rig.admit(&event("5", json!({ "org": "a", "thread": { "name": "private" } }))).await;
    assert_eq!(rig.tenants().await, [("webhook:a".into(), 1), ("webhook:shared".into(), 5)]);
    let warned =
        Vec::from_iter(rig.logs.named("doubtful_setting").iter().map(|it| it["setting"].clone()));
    assert_eq!(warned, [vec!["WEBHOOK_TENANT"; 5], vec!["WEBHOOK_CONVERSATION"]].concat());
    assert!(!rig.logs.text().contains("private"));

    let rig = Rig::ingress_only(&[SECRET]).await;
    rig.admit(&event("1", json!({}))).await;
    assert_eq!(
        (rig.tenants().await, rig.logs.named("doubtful_setting")),
        (vec![("webhook:shared".into(), 1)], vec![])
    );
    assert!(parse(&[("WEBHOOK_TENANT", "data.org")]).err().unwrap().contains("write it as /data/"));
}

#[tokio::test]
async fn a_full_gate_answers_429_and_a_retry_runs_once_and_a_block_does_not_switch_the_endpoint_off()
 {
    let rig = Rig::ingress_only(&[SECRET, ("MAX_DETACHED", "1")]).await;
    let [first, second] = ["1", "2"].map(|id| event(id, json!({})));
    rig.admit(&first).await;
    let busy = rig.post(&second).await;
    assert_eq!(
        (busy.status().as_u16(), busy.headers()["retry-after"].as_bytes()),
        (429, &b"60"[..])
    );
    for retry in [&second, &event("2", json!({ "changed": true }))] {
        rig.work().await;
        rig.admit(retry).await;
    }
    rig.work().await;
    assert_eq!(rig.logs.outcomes(), ["admission-rejected", "duplicate", "handled", "handled"]);

    rig.change(Change::Block("webhook:shared".parse().unwrap(), true)).await;
    assert_eq!(rig.ask_afresh(&event("3", json!({}))).await.status(), 200);
    assert_eq!(rig.in_flight().await, 0);
}

#[tokio::test]
async fn a_body_that_is_no_json_object_is_passed_on_as_it_came_with_no_offer() {
    let app = App::replying([Reply::status(204)]).await;
    let rig = Rig::start(&[SECRET, ("WEBHOOK_TARGET", &app.url)]).await;
    for (body, kind) in
        [(&b"[1, 2]"[..], "application/json"), (b"a,b\n\xff", "text/csv"), (b"", "text/plain")]
    {
        rig.admit(&Webhook::new(Adapter::Webhook, body).with_header("content-type", kind)).await;
        rig.settle().await;
        let [seen] = app.seen.take().try_into().unwrap();
        assert_eq!((&seen.body[..], seen.headers["content-type"].to_str().unwrap()), (body, kind));
    }
    assert_eq!(rig.logs.outcomes(), ["handled"; 3]);
}

#[tokio::test]
async fn any_type_can_be_filtered_on_and_none_passes_for_one_of_slacks_forms() {
    let rig = Rig::ingress_only(&[
        SECRET,
        ("WEBHOOK_EVENTS", "Order.Created, message.im,view_submission,push,carts/update/paid"),
    ])
    .await;
    for body in [
        json!({ "type": "order.created" }),
        json!({ "type": "view_submission" }),
        json!({ "object_kind": "push" }),
        json!({ "type": "carts/update/paid" }),
        json!({ "type": "carts/update" }),
        json!({ "type": "order.paid" }),
        json!({}),
    ] {
        rig.admit(&Webhook::new(Adapter::Webhook, body.to_string())).await;
    }
    assert_eq!((rig.in_flight().await, rig.logs.outcomes()), (4, vec!["ignored".into(); 3]));
    let ignored = rig.logs.named("ignored");
    let kinds = Vec::from_iter(ignored.iter().map(|it| &it["kind"]));
    assert_eq!(kinds, ["carts%2Fupdate", "order.paid", "untyped"]);
    assert!(rig.logs.named("doubtful_setting").is_empty());
}

#[tokio::test]
async fn a_secret_that_is_no_key_is_warned_of_and_lets_nothing_in() {
    for secret in ["whsec_", "not base64"] {
        let rig = Rig::ingress_only(&[(SECRET.0, secret)]).await;
        let request = event("1", json!({})).signed(
            rig.stack.url(),
            &Secrets::parse(secret).unwrap(),
            rig.now(),
        );
        assert_eq!(rig.send(request.unwrap()).await.status(), 401);
        assert_eq!(rig.logs.named("doubtful_setting")[0]["setting"], SECRET.0);
    }
}

#[tokio::test]
async fn a_reply_says_that_it_has_nowhere_to_go() {
    let rig =
        Rig::with_bot(Bot::new(async |event: Event| event.reply("hello").await), &[SECRET]).await;
    rig.admit(&event("1", json!({}))).await;
    rig.settle().await;
    assert_eq!(
        rig.logs.named("dead_letter")[0]["error"],
        "an event from webhook has nowhere to reply to"
    );
}
