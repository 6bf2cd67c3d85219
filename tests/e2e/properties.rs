use std::time::Duration;

use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::{Config, RngSeed};
use serde_json::Value;
use tidegate::internal::{
    Applicant, Delivery, Envelope, PackedBody, Purpose, Secrets, Settings, Summary, SystemRandom,
    Ticket, Timestamp, Variables, parse_duration, sign, verify,
};
use tidegate::{Adapter, Tenant};
use tidegate_tests::fixtures::{fixture, index, mention};

use crate::classification::summary;

const NOW: Timestamp = Timestamp(1_790_000_100_000);

/// None if the body is refused, or is a handshake.
fn classify(adapter: Adapter, body: Vec<u8>) -> Option<Summary> {
    let secrets = Secrets::parse("secret").unwrap();
    let (headers, body) = sign(adapter, body.into(), &secrets, NOW);
    let settings = Settings::parse(&Variables::default(), Purpose::Worker).unwrap();
    match verify(adapter, &headers, body, &secrets, NOW).ok()?.classify(&settings).ok()? {
        Delivery::Work(event) | Delivery::Ignored(event, _) => Some(event),
        Delivery::Handshake(_) => None,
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
    let (is_work, event) = (is_work(adapter, &body), classify(adapter, body.clone()));
    assert!(event.is_some() || !is_work, "refused: {}", String::from_utf8_lossy(&body));
    event.into_iter().for_each(assert_is_storable);
}

/// Whatever was sent, what is made of it fits a key, a header and a queue.
fn assert_is_storable(event: Summary) {
    for name in
        [&event.id, &event.kind, &event.tenant.to_string()].into_iter().chain(&event.conversation)
    {
        assert!(name.len() <= 250 && name.bytes().all(|it| it.is_ascii_graphic()), "{name:?}");
    }
    assert_eq!(event.tenant.to_string().parse::<Tenant>().unwrap(), event.tenant);
    let applicant = Applicant::new(event.clone(), PackedBody::Text(String::new()));
    let text = Envelope::new(Ticket::issue(NOW, &SystemRandom), NOW, applicant).encode();
    assert_eq!(Envelope::decode(&text).unwrap().event, event);
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, cases: 400, ..Config::default() })]

    #[test]
    fn a_fixture_with_any_fields_replaced_is_refused_only_if_it_has_lost_its_type(file in any_fixture(), edits in prop::collection::vec((any::<Index>(), any_json()), 1..6)) {
        let webhook = fixture(&file);
        let payload = form_urlencoded::parse(&webhook.body).find(|(name, _)| name == "payload");
        let json = payload.as_ref().map_or(&webhook.body[..], |(_, json)| json.as_bytes());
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
        let (mut body, start) = (webhook.body.to_vec(), at.index(webhook.body.len()));
        body.splice(start..body.len().min(start + cut), bytes);
        assert_is_taken_if_it_is_work(webhook.adapter, body);
    }

    #[test]
    fn different_ids_are_different_tenants(one in "(?s).{0,120}", other in "(?s).{0,120}") {
        let tenant = |id: &str| summary(&mention(id)).tenant;
        prop_assert_eq!(tenant(&one) == tenant(&other), one == other);
        prop_assert_ne!(tenant(&one), tenant(&format!("{one}0")));
    }

    #[test]
    fn any_body_survives_the_envelope_in_characters_that_sqs_takes(body in prop_oneof![any::<Vec<u8>>(), "[\\PC\u{fffe}\u{ffff}\t\n]{0,99}".prop_map(Vec::from)]) {
        let applicant = Applicant::new(summary(&mention("T1")), PackedBody::pack(&body, 1 << 20).unwrap());
        let text = Envelope::new(Ticket::issue(NOW, &SystemRandom), NOW, applicant).encode();
        let is_refused = |it: char| it < ' ' || matches!(it, '\u{fffe}' | '\u{ffff}');
        prop_assert!(!text.contains(is_refused));
        prop_assert_eq!(Envelope::decode(&text).unwrap().body.unpack().unwrap(), body);
    }

    #[test]
    fn a_damaged_envelope_is_refused_or_read_as_what_it_says(at: Index, damage in "(?s).{0,5}") {
        let mut text = include_str!("../golden/v1/dead-letter.json").trim().to_owned();
        let start = at.index(text.len());
        text.replace_range(start..=start, &damage);
        // Damage to the packed body is found on unpacking, so the rest can still be listed.
        let parsed = |text: &str| {
            let mut json: Value = serde_json::from_str(text).ok()?;
            json.pointer_mut("/body/gzip_base64").filter(|it| it.is_string())?.take();
            Some(json)
        };
        let is_whole = parsed(&text).is_some_and(|it| Some(it) == parsed(include_str!("../golden/v1/dead-letter.json")));
        prop_assert!(Envelope::decode(&text).is_ok() || !is_whole);
        if let Ok(envelope) = Envelope::decode(&text) {
            _ = envelope.body.unpack();
            prop_assert_eq!(Envelope::decode(&envelope.encode()).unwrap().encode(), envelope.encode());
        }
    }

    #[test]
    fn a_ticket_keeps_its_deadline_as_bytes_and_as_text(deadline in 0..1u64 << 48, junk in "\\PC{0,40}") {
        let ticket = Ticket::issue(Timestamp(deadline), &SystemRandom);
        prop_assert_eq!(ticket.deadline(), Timestamp(deadline));
        prop_assert_eq!(Ticket::from_bytes(&ticket.to_bytes()), Some(ticket));
        prop_assert_eq!(Ticket::try_from(ticket.to_string()), Ok(ticket));
        prop_assert!(Ticket::try_from(junk + "g").is_err());
    }

    #[test]
    fn any_value_of_any_setting_is_taken_or_refused_by_name(name in select(Vec::from_iter(tidegate::internal::variables_read())), value in prop_oneof!["(?s).{0,30}", "[0-9.mshd:=,/ -]{0,25}", "(slack|linear):.{0,5}=[0-9-]{0,11}"]) {
        let variables = Variables::from_iter([(&name, &value)]);
        if let Err(report) = Settings::parse(&variables, Purpose::Worker) {
            prop_assert!(report.to_string().contains(&name), "{}", report);
        }
    }

    #[test]
    fn any_limit_in_range_is_taken_with_any_spaces_around_it(limit in 1..=1_000_000u32, before in "[ \t]{0,3}", after in "[ \n]{0,3}") {
        let variables = Variables::from_iter([("MAX_DETACHED", format!("{before}{limit}{after}"))]);
        prop_assert_eq!(Settings::parse(&variables, Purpose::Worker).unwrap().limits.global, limit);
    }

    #[test]
    fn a_duration_reads_back_in_every_unit(number in 0..1_000_000u64, (unit, millis) in select(&[("", 1000), ("ms", 1), ("s", 1000), ("m", 60_000), ("h", 3_600_000)][..])) {
        prop_assert_eq!(parse_duration(&format!("{number}{unit}")), Ok(Duration::from_millis(number * millis)));
    }
}
