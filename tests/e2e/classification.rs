use serde_json::{Value, json};
use tidegate::Adapter;
use tidegate::internal::{
    Delivery, Purpose, Role, Secrets, Settings, Summary, Timestamp, Variables, sign, verify,
};
use tidegate_cli::internal::Webhook;
use tidegate_tests::fixtures::{edited, fixture, index};

pub fn classify_under(settings: &[(&str, &str)], webhook: &Webhook) -> Delivery {
    let (secrets, now) = (Secrets::parse("secret").unwrap(), Timestamp(1_790_000_100_000));
    let settings =
        Settings::parse(&Variables::from_iter(settings.to_vec()), Purpose::Worker).unwrap();
    let (headers, body) = sign(webhook.adapter, webhook.body.clone(), &secrets, now);
    verify(webhook.adapter, &headers, body, &secrets, now).unwrap().classify(&settings).unwrap()
}

pub fn summary(webhook: &Webhook) -> Summary {
    match classify_under(&[], webhook) {
        Delivery::Work(event) | Delivery::Ignored(event, _) => event,
        Delivery::Handshake(_) => panic!("a handshake"),
    }
}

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
        let event = summary(&webhook);
        assert_eq!(event.tenant.adapter().to_string(), entry["platform"], "{file}");
        assert_eq!(event.tenant.id(), entry["tenant_key"], "{file}");

        let parts = ["channel", "view", "issue", "documentContent", "agentSession", "thread"];
        let conversation = texts(parts.map(|part| entry["conversation"][part].clone()));
        assert_eq!(
            event.conversation.as_deref().map(unscoped).unwrap_or_default(),
            conversation,
            "{file}"
        );

        let values = |name: &str| entry[name]["values"].as_array().cloned().map(texts);
        match (values("message_identity"), values("identity")) {
            (Some(place), _) => {
                assert_eq!(unscoped(&event.id), [&event.kind, &place[0], &place[1]], "{file}")
            }
            (None, Some(identity)) if event.kind == "app_rate_limited" => {
                assert!(identity.iter().all(|value| event.id.contains(value)));
            }
            (None, Some(identity)) => assert_eq!(unscoped(&event.id), identity, "{file}"),
            (None, None) => assert_eq!(entry["needs_synchronous_body"], "always", "{file}"),
        }

        let is_own = matches!(classify_under(&[], &webhook), Delivery::Ignored(_, "own_message"));
        assert_eq!(is_own, entry["own_message"] == true, "{file}");
    }
}

#[test]
fn roles_carry_the_platforms_own_time() {
    for (file, role) in [
        ("slack-message-thread-reply.json", Role::Message(1_790_000_030_000_200)),
        ("slack-agent-session-stopped.json", Role::Stop(1_790_000_101_001_200)),
        ("slack-message-other-bot.json", Role::Other),
        ("slack-message-changed-root.json", Role::Other),
        ("linear-agent-created.json", Role::Opening(1_790_000_000_000_000)),
        ("linear-agent-prompted.json", Role::Message(1_790_000_060_000_000)),
        ("linear-agent-prompted-stop.json", Role::Stop(1_790_000_060_000_000)),
        ("linear-comment-remove.json", Role::Other),
    ] {
        assert_eq!(summary(&fixture(file)).role, role, "{file}");
    }
}

#[test]
fn identity_is_scoped_to_the_app_and_the_tenant() {
    let mention = fixture("slack-app-mention.json");
    let other_app = edited(&mention, |it| it["api_app_id"] = "A2".into());
    let other_team = edited(&mention, |it| it["authorizations"][0]["team_id"] = "T2".into());
    assert_ne!(summary(&mention).id, summary(&other_app).id);
    assert_ne!(summary(&mention).id, summary(&other_team).id);
}

#[test]
fn layout_and_unknown_or_null_fields_change_nothing() {
    for entry in index()
        .iter()
        .filter(|it| it["file"].as_str().unwrap().ends_with("json") && !it["tenant_key"].is_null())
    {
        let original = fixture(entry["file"].as_str().unwrap());
        let mut body: Value = serde_json::from_slice(&original.body).unwrap();
        body["new_field"] = json!({ "team_id": "T9", "list": [1, null] });
        for name in ["authorizations", "enterprise_id", "data", "event"] {
            body.as_object_mut().unwrap().entry(name).or_insert(Value::Null);
        }
        let pretty = Webhook::new(original.adapter, format!("\r\n {body:#}\n"));
        assert_eq!(summary(&pretty), summary(&original));
    }
}

#[test]
fn unknown_types_are_work_and_a_restamped_one_keeps_its_identity() {
    for body in [
        r#"{"type":"event_callback","event":{"type":"novel"}}"#,
        r#"{"type":"novel"}"#,
        "payload=%7B%22type%22%3A%22novel%22%7D",
    ] {
        let delivery = classify_under(&[], &Webhook::new(Adapter::Slack, body));
        assert!(matches!(delivery, Delivery::Work(event) if event.kind == "novel"), "{body}");
    }
    let novel = |time: u64, n: u32| {
        let body = json!({ "type": "Novel", "n": n, "webhookTimestamp": time }).to_string();
        let secrets = Secrets::parse("secret").unwrap();
        let (headers, body) = sign(Adapter::Linear, body.into(), &secrets, Timestamp(time));
        let verified = verify(Adapter::Linear, &headers, body, &secrets, Timestamp(time)).unwrap();
        match verified.classify(&Settings::parse(&Variables::default(), Purpose::Worker).unwrap()) {
            Ok(Delivery::Work(event)) => event.id,
            _ => panic!("not work"),
        }
    };
    assert_eq!(novel(1000, 1), novel(61_000, 1));
    assert_ne!(novel(1000, 1), novel(1000, 2));
}

#[test]
fn the_bots_own_linear_actions_are_ignored() {
    let notice = edited(&fixture("linear-notification-assigned.json"), |it| {
        it["notification"]["actorId"] = it["appUserId"].clone();
    });
    assert!(matches!(classify_under(&[], &notice), Delivery::Ignored(_, "own_message")));
    let own_user = [("LINEAR_APP_USER_IDS", "x, 00000000-0000-4000-8000-000000000005")];
    let comment = classify_under(&own_user, &fixture("linear-comment-create.json"));
    assert!(matches!(comment, Delivery::Ignored(_, "own_message")));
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
        let (headers, body) = sign(adapter, body.into(), &secrets, Timestamp(time));
        assert_eq!(headers[header], signature);
        assert!(verify(adapter, &headers, body, &secrets, Timestamp(time)).is_ok());
    }
}
