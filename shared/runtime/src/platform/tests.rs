//! What every platform must do with the fixtures, and with any damage to them.

use proptest::prelude::*;
use proptest::sample::{Index, select};
use serde_json::{Value, json};
use tidegate_tests::fixtures::index;

use super::testing::{Body, NOW, fixture, seeded};
use super::{Delivery, Secrets, sign, verify};
use crate::handler::Event;
use crate::model::{
    Adapter, Applicant, ConversationId, Envelope, PackedBody, PlatformTime, Role, Summary, Tenant,
    Ticket, Timestamp,
};

/// A name without its tenant and app.
fn unscoped(name: &str) -> Vec<&str> {
    name.split('/').skip(2).collect()
}

fn texts(values: impl IntoIterator<Item = Value>) -> Vec<String> {
    values
        .into_iter()
        .filter(|it| !it.is_null())
        .map(|it| tidegate_tests::template::text(&it))
        .collect()
}

#[test]
fn every_fixture_has_the_tenant_identity_and_conversation_that_the_index_gives() {
    let entries: Vec<_> = index().into_iter().filter(|it| !it["tenant_key"].is_null()).collect();
    assert_eq!(entries.len(), 61);
    for entry in entries {
        let file = entry["file"].as_str().unwrap();
        let webhook = fixture(file);
        let event = webhook.summary();
        assert_eq!(event.tenant.adapter().to_string(), entry["platform"], "{file}");
        assert_eq!(event.tenant.id(), entry["tenant_key"], "{file}");

        let parts = ["channel", "view", "issue", "documentContent", "agentSession", "thread"];
        let conversation = texts(parts.map(|part| entry["conversation"][part].clone()));
        assert_eq!(
            event
                .conversation
                .as_ref()
                .map(ConversationId::as_str)
                .map(unscoped)
                .unwrap_or_default(),
            conversation,
            "{file}"
        );

        let values = |name: &str| entry[name]["values"].as_array().cloned().map(texts);
        match (values("message_identity"), values("identity")) {
            (Some(place), _) => {
                assert_eq!(
                    unscoped(event.id.as_str()),
                    [&event.kind, &place[0], &place[1]],
                    "{file}"
                )
            }
            (None, Some(identity)) if event.kind == "app_rate_limited" => {
                assert!(identity.iter().all(|value| event.id.as_str().contains(value)));
            }
            (None, Some(identity)) => assert_eq!(unscoped(event.id.as_str()), identity, "{file}"),
            (None, None) => assert_eq!(entry["needs_synchronous_body"], "always", "{file}"),
        }

        let is_own = matches!(webhook.classify(&[]), Delivery::Ignored(_, "own_message"));
        assert_eq!(is_own, entry["own_message"] == true, "{file}");
    }
}

#[test]
fn roles_carry_the_platforms_own_time() {
    let at = PlatformTime::from_micros;
    for (file, role) in [
        ("slack-message-thread-reply.json", Role::Message(at(1_790_000_030_000_200))),
        ("slack-agent-session-stopped.json", Role::Stop(at(1_790_000_101_001_200))),
        ("slack-message-other-bot.json", Role::Other),
        ("slack-message-changed-root.json", Role::Other),
        ("linear-agent-created.json", Role::Opening(at(1_790_000_000_000_000))),
        ("linear-agent-prompted.json", Role::Message(at(1_790_000_060_000_000))),
        ("linear-agent-prompted-stop.json", Role::Stop(at(1_790_000_060_000_000))),
        ("linear-comment-remove.json", Role::Other),
    ] {
        assert_eq!(fixture(file).summary().role, role, "{file}");
    }
}

#[test]
fn identity_is_scoped_to_the_app_and_the_tenant() {
    let mention = fixture("slack-app-mention.json");
    let other_app = mention.edited(|it| it["api_app_id"] = "A2".into());
    let other_team = mention.edited(|it| it["authorizations"][0]["team_id"] = "T2".into());
    assert_ne!(mention.summary().id, other_app.summary().id);
    assert_ne!(mention.summary().id, other_team.summary().id);
}

#[test]
fn layout_and_unknown_or_null_fields_change_nothing() {
    for entry in index()
        .iter()
        .filter(|it| it["file"].as_str().unwrap().ends_with("json") && !it["tenant_key"].is_null())
    {
        let original = fixture(entry["file"].as_str().unwrap());
        let mut body: Value = serde_json::from_slice(&original.bytes).unwrap();
        body["new_field"] = json!({ "team_id": "T9", "list": [1, null] });
        for name in ["authorizations", "enterprise_id", "data", "event"] {
            body.as_object_mut().unwrap().entry(name).or_insert(Value::Null);
        }
        let pretty = Body::new(original.adapter, format!("\r\n {body:#}\n"));
        assert_eq!(pretty.summary(), original.summary());
    }
}

#[test]
fn unknown_types_are_work_and_a_restamped_one_keeps_its_identity() {
    for body in [
        r#"{"type":"event_callback","event":{"type":"novel"}}"#,
        r#"{"type":"novel"}"#,
        "payload=%7B%22type%22%3A%22novel%22%7D",
    ] {
        let delivery = Body::new(Adapter::Slack, body).classify(&[]);
        assert!(matches!(delivery, Delivery::Work(event) if event.kind == "novel"), "{body}");
    }
    let novel = |time: u64, n: u32| {
        let body = json!({ "type": "Novel", "n": n, "webhookTimestamp": time }).to_string();
        match Body::new(Adapter::Linear, body).classify_at(Timestamp(time), &[]) {
            Ok(Delivery::Work(event)) => event.id,
            _ => panic!("not work"),
        }
    };
    assert_eq!(novel(1000, 1), novel(61_000, 1));
    assert_ne!(novel(1000, 1), novel(1000, 2));
}

#[test]
fn the_published_signatures_verify() {
    let slack = "token=xyzz0WbapA4vBCDEFasx0q6G&team_id=T1DC2JH3J&team_domain=testteamnow&channel_id=G8PSS9T3V&channel_name=foobar&user_id=U2CERLKJA&user_name=roadrunner&command=%2Fwebhook-collect&text=&response_url=https%3A%2F%2Fhooks.slack.com%2Fcommands%2FT1DC2JH3J%2F397700885554%2F96rGlfmibIGlgcZRskXaIFfN&trigger_id=398738663015.47445629121.803a0bc887a14d10d2c447fce8b6703c";
    let linear = r#"{"action":"revoked","type":"OAuthApp","organizationId":"org-1","webhookTimestamp":1790000000000}"#;
    for (adapter, secret, time, body, header, signature) in [
        (
            Adapter::Slack,
            "8f742231b10e8888abcd99yyyzzz85a5",
            1_531_420_618_000,
            slack,
            "x-slack-signature",
            "v0=a2114d57b48eac39b9ad189dd8316235a7b4a8d21a10bd27519666489c69b503",
        ),
        (
            Adapter::Linear,
            "example-linear-secret",
            1_790_000_000_000,
            linear,
            "linear-signature",
            "8a20268029467c244f1d02ead12d1d86ac45b86c1d6d0e35aed3de57ed5c330b",
        ),
    ] {
        let secrets = Secrets::parse(secret).unwrap();
        let (headers, body) =
            sign(adapter, Default::default(), body.into(), &secrets, Timestamp(time));
        assert_eq!(headers[header], signature);
        assert!(verify(adapter, &headers, body, &secrets, Timestamp(time)).is_ok());
    }
}

#[test]
fn an_events_channel_and_thread_are_where_a_reply_would_go() {
    let (garden, root) = (Some("C0GARDEN01"), Some("1790000000.000100"));
    let [issue, session, comment] = [3, 7, 8].map(|it| format!("00000000-0000-4000-8000-{it:012}"));
    for (file, expected) in [
        ("slack-app-mention.json", (garden, root)),
        ("slack-message-thread-reply.json", (garden, root)),
        ("slack-block-actions-thread.form", (garden, root)),
        ("slack-command.form", (garden, None)),
        ("slack-view-submission.form", (None, None)),
        ("linear-agent-prompted.json", (Some(&*issue), Some(&*session))),
        ("linear-comment-create.json", (Some(&issue), Some(&comment))),
        ("linear-comment-reply.json", (Some(&issue), Some(&comment))),
        ("linear-issue-create.json", (Some(&issue), None)),
        ("linear-oauth-app-revoked.json", (None, None)),
    ] {
        let Body { adapter, bytes, .. } = fixture(file);
        let event = Event::builder(adapter, bytes).build().unwrap();
        assert_eq!((event.channel(), event.thread()), expected, "{file}");
    }
}

fn any_json() -> impl Strategy<Value = Value> {
    let leaf = prop_oneof![
        Just(Value::Null),
        any::<bool>().prop_map(Value::from),
        any::<i64>().prop_map(Value::from),
        any::<u64>().prop_map(Value::from),
        "(?s).{0,300}".prop_map(Value::from),
        "[0-9]{0,30}\\.[0-9é]{0,9}".prop_map(Value::from),
    ];
    leaf.prop_recursive(2, 8, 3, |inner| {
        prop_oneof![
            prop::collection::vec(inner.clone(), 0..3).prop_map(Value::from),
            prop::collection::vec(("id|ts|type", inner), 0..3).prop_map(Value::from_iter),
        ]
    })
}

fn pointers(value: &Value, prefix: &str) -> Vec<String> {
    let children: Vec<_> = match value {
        Value::Object(fields) => fields.iter().map(|(name, child)| (name.clone(), child)).collect(),
        Value::Array(items) => {
            items.iter().enumerate().map(|(at, child)| (at.to_string(), child)).collect()
        }
        _ => Vec::new(),
    };
    let below =
        children.into_iter().flat_map(|(name, child)| pointers(child, &format!("{prefix}/{name}")));
    below.chain([prefix.to_owned()]).collect()
}

fn any_fixture() -> impl Strategy<Value = String> {
    select(Vec::from_iter(index().iter().map(|entry| entry["file"].as_str().unwrap().to_owned())))
}

/// A fixture's JSON, which for a command is its form's fields.
fn json_of(body: &[u8]) -> Option<Value> {
    if body.trim_ascii_start().starts_with(b"{") {
        return serde_json::from_slice(body).ok();
    }
    let fields = Value::from_iter(form_urlencoded::parse(body));
    fields["payload"].as_str().map_or(Some(fields.clone()), |json| serde_json::from_str(json).ok())
}

/// Whether a body says what kind of work it is, which is all that may be asked of one.
fn is_work(adapter: Adapter, body: &[u8]) -> bool {
    let Some(json) = json_of(body) else { return false };
    let has =
        |pointer| json.pointer(pointer).and_then(Value::as_str).is_some_and(|it| !it.is_empty());
    let is_json = body.trim_ascii_start().starts_with(b"{");
    match (adapter, json["type"].as_str()) {
        (Adapter::Linear, _) => is_json && has("/type") && json.get("webhookTimestamp").is_some(),
        (_, _) if !is_json && !form_urlencoded::parse(body).any(|(name, _)| name == "payload") => {
            has("/command")
        }
        (_, Some("url_verification")) => false,
        (_, Some("event_callback")) => has("/event/type"),
        _ => has("/type"),
    }
}

fn assert_is_taken_if_it_is_work(adapter: Adapter, body: Vec<u8>) {
    let (is_work, event) =
        (is_work(adapter, &body), Body::new(adapter, body.clone()).try_summary());
    assert!(event.is_some() || !is_work, "refused: {}", String::from_utf8_lossy(&body));
    event.into_iter().for_each(assert_is_storable);
}

/// Whatever was sent, what is made of it fits a key, a header and a queue.
fn assert_is_storable(event: Summary) {
    let names = [event.id.to_string(), event.kind.clone(), event.tenant.to_string()];
    for name in names.into_iter().chain(event.conversation.as_ref().map(ToString::to_string)) {
        assert!(name.len() <= 250 && name.bytes().all(|it| it.is_ascii_graphic()), "{name:?}");
    }
    assert_eq!(event.tenant.to_string().parse::<Tenant>().unwrap(), event.tenant);
    let applicant = Applicant::new(event.clone(), PackedBody::Text(String::new()));
    let text = Envelope::new(Ticket::new(NOW, 1), NOW, applicant).encode();
    let happened_at = event.happened_at.map(|it| it.min(NOW.into()));
    let dated = Summary { role: event.role.arrived_at(NOW), happened_at, ..event };
    assert_eq!(Envelope::decode(&text).unwrap().event, dated);
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn a_fixture_with_any_fields_replaced_is_refused_only_if_it_has_lost_its_type(file in any_fixture(), edits in prop::collection::vec((any::<Index>(), any_json()), 1..6)) {
        let webhook = fixture(&file);
        let payload = form_urlencoded::parse(&webhook.bytes).find(|(name, _)| name == "payload");
        let json = payload.as_ref().map_or(&webhook.bytes[..], |(_, json)| json.as_bytes());
        let mut json: Value = serde_json::from_slice(json).unwrap_or_default();
        for (place, value) in edits {
            let pointer = place.get(&pointers(&json, "")).clone();
            *json.pointer_mut(&pointer).unwrap() = value;
        }
        let body = match payload {
            Some(_) => form_urlencoded::Serializer::new(String::new()).append_pair("payload", &json.to_string()).finish(),
            None => json.to_string(),
        };
        assert_is_taken_if_it_is_work(webhook.adapter, body.into());
    }

    #[test]
    fn a_fixture_with_any_bytes_spliced_in_is_taken_if_it_still_parses(file in any_fixture(), at: Index, cut in 0..40usize, bytes in prop_oneof![any::<Vec<u8>>(), r#"[\\ud0-9a-f"%&=]{0,12}"#.prop_map(Vec::from)]) {
        let webhook = fixture(&file);
        let (mut body, start) = (webhook.bytes.to_vec(), at.index(webhook.bytes.len()));
        body.splice(start..body.len().min(start + cut), bytes);
        assert_is_taken_if_it_is_work(webhook.adapter, body);
    }

    #[test]
    fn different_ids_are_different_tenants(one in "(?s).{0,120}", other in "(?s).{0,120}") {
        let tenant = |id: &str| fixture("slack-app-mention.json").edited(|it| it["authorizations"][0]["team_id"] = format!("T{id}").into()).summary().tenant;
        prop_assert_eq!(tenant(&one) == tenant(&other), one == other);
        prop_assert_ne!(tenant(&one), tenant(&format!("{one}0")));
    }
}
