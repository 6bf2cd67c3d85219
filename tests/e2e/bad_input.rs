use std::time::Duration;

use bytes::Bytes;
use http::Request;
use tidegate::Adapter;
use tidegate_cli::ops::Webhook;
use tidegate_runtime::platform::Secrets;
use tidegate_runtime::ports::Queue;
use tidegate_tests::fixtures::{edited, fixture, mention};
use tidegate_tests::rig::Rig;

const MAX_BODY_BYTES: usize = 4 << 20;

#[tokio::test]
async fn a_bad_signature_or_a_stale_time_is_401_before_any_call() {
    let rig = Rig::ingress_only(&[]).await;
    let (slack, linear) = (mention("T1"), fixture("linear-issue-create.json"));
    let (now, wrong) = (rig.now(), Secrets::parse("wrong").unwrap());
    let without = |webhook: &Webhook, header: &str| {
        let mut request = rig.signed(webhook, now);
        request.headers_mut().remove(header).unwrap();
        request
    };
    let timeless = edited(&linear, |it| _ = it.as_object_mut().unwrap().remove("webhookTimestamp"));
    let tampered = |webhook| rig.signed(webhook, now).map(|body| [&body[..], b" "].concat().into());
    for mut request in [
        slack.signed(rig.stack.url(), &wrong, now).unwrap(),
        linear.signed(rig.stack.url(), &wrong, now).unwrap(),
        tampered(&slack),
        tampered(&linear),
        without(&slack, "x-slack-signature"),
        without(&slack, "x-slack-request-timestamp"),
        without(&linear, "linear-signature"),
        rig.signed(&slack, now - Duration::from_secs(302)),
        rig.signed(&slack, now + Duration::from_secs(400)),
        rig.signed(&linear, now - Duration::from_secs(8 * 3600 + 1)),
        rig.signed(&linear, now + Duration::from_secs(3600)),
        rig.signed(&timeless, now),
    ] {
        request.headers_mut().insert("linear-timestamp", now.0.into());
        assert_eq!(rig.send(request).await.status(), 401);
    }
    assert_eq!(rig.logs.outcomes(), ["bad-signature"; 12]);
    assert_eq!(rig.wire.steps(), [""; 0]);
}

#[tokio::test]
async fn any_listed_secret_verifies() {
    let rig = Rig::ingress_only(&[
        ("SLACK_SIGNING_SECRET", "new, old,"),
        ("LINEAR_WEBHOOK_SECRET", "new,old"),
    ])
    .await;
    for (secret, status) in [("new", 200), ("old", 200), ("older", 401)] {
        for webhook in [mention("T1"), fixture("linear-issue-create.json")] {
            let request =
                webhook.signed(rig.stack.url(), &Secrets::parse(secret).unwrap(), rig.now());
            assert_eq!(rig.send(request.unwrap()).await.status(), status, "{secret}");
        }
    }
}

#[tokio::test]
async fn signed_but_malformed_is_400_and_names_the_cause() {
    let rig = Rig::ingress_only(&[]).await;
    let deep = format!(r#"{{"type":"x","a":{}1{}}}"#, "[".repeat(10_000), "]".repeat(10_000));
    for (adapter, body, cause) in [
        (Adapter::Slack, "{\"type\":", "not JSON"),
        (Adapter::Slack, "[1]", "not a JSON object"),
        (Adapter::Slack, "", "`command`"),
        (Adapter::Slack, "{}", "`type`"),
        (Adapter::Slack, r#"{"type":"event_callback"}"#, "`event.type`"),
        (Adapter::Slack, r#"{"type":"url_verification"}"#, "`challenge`"),
        (Adapter::Slack, "payload=%7B", "not JSON"),
        (Adapter::Slack, &deep, "recursion limit"),
        (Adapter::Linear, &deep, "recursion limit"),
        (Adapter::Linear, "a=b", "not JSON"),
        (Adapter::Linear, r#"{"webhookTimestamp":1}"#, "`type`"),
    ] {
        let response = rig.post(&Webhook::new(adapter, body.to_owned())).await;
        assert_eq!(response.status(), 400, "{cause}");
        assert!(str::from_utf8(response.body()).unwrap().contains(cause), "{response:?}");
    }
    assert_eq!(rig.wire.steps(), [""; 0]);
}

#[tokio::test]
async fn an_ssl_check_beside_other_fields_is_answered_and_goes_no_further() {
    let rig = Rig::ingress_only(&[]).await;
    let command = String::from_utf8(fixture("slack-command.form").body.into()).unwrap();
    for (extra, status) in [("ssl_check=1", 200), ("ssl_check=2", 401)] {
        let request = Request::post(format!("{}/slack", rig.stack.url()));
        let response = rig.send(request.body(format!("{command}&{extra}").into()).unwrap()).await;
        assert_eq!(response.status(), status);
    }
    assert_eq!(rig.wire.steps(), [""; 0]);
    rig.admit(&fixture("slack-command-text-looks-like-fields.form")).await;
    assert_eq!(rig.depth(Queue::Express).await, 1);
}

fn padded_to(size: usize, mut filler: impl FnMut() -> char) -> Webhook {
    let bare = edited(&mention("T1"), |it| it["padding"] = "".into());
    let padding: String = (bare.body.len()..size).map(|_| filler()).collect();
    edited(&bare, |it| it["padding"] = padding.into())
}

#[tokio::test]
async fn large_and_awkward_bodies_survive_byte_for_byte() {
    let rig = Rig::start(&[]).await;
    let mut random = fastrand::Rng::with_seed(1);
    let not_text = [&fixture("slack-command.form").body[..], b"&raw=\xff\x00\x1b"].concat();
    let bodies = [
        padded_to(MAX_BODY_BYTES, || 'a'),
        padded_to(200_000, || random.alphanumeric()),
        padded_to(47 << 10, || '"'),
        edited(&mention("T1"), |it| it["event"]["text"] = "\u{ffff}\u{fffe}\u{0}🌿".into()),
        Webhook::new(Adapter::Slack, not_text),
        Webhook::new(
            Adapter::Slack,
            r#"{"type":"cut","text":"\udc00 \\ud83d \ud83d\ud83c\udf3f \ud83d"}"#,
        ),
    ];
    for (count, webhook) in (1..).zip(&bodies) {
        rig.admit(webhook).await;
        assert!(rig.probe.started.reaches(count).await[count - 1].body() == webhook.body);
    }
    rig.settle().await;
}

#[tokio::test]
async fn a_body_over_the_limit_or_too_large_for_the_queue_is_413_with_no_slot_taken() {
    let rig = Rig::ingress_only(&[]).await;
    let mut random = fastrand::Rng::with_seed(1);
    assert_eq!(rig.status(&padded_to(MAX_BODY_BYTES + 1, || 'a')).await, 413);
    assert_eq!(rig.status(&padded_to(400_000, || random.alphanumeric())).await, 413);
    assert_eq!(rig.wire.steps(), [""; 0]);
}

#[tokio::test]
async fn odd_ids_stay_text_and_stay_apart() {
    let rig = Rig::start(&[("MAX_DETACHED_PER_TENANT", "1")]).await;
    rig.probe.hold();
    let long = "T".repeat(5000);
    let ids =
        ["T1", "T1#0", "T1%230", "T 1\r\nx: y", "T\u{1b}[2J\u{ffff}", &long, &format!("{long}2")];
    for id in ids {
        assert_eq!(rig.post(&mention(id)).await.body(), &Bytes::new());
    }
    let tenants = rig.tenants().await;
    assert_eq!(tenants.len(), ids.len());
    assert!(
        tenants
            .iter()
            .all(|(name, _)| name.len() < 110 && name.bytes().all(|it| it.is_ascii_graphic()))
    );
    rig.settle().await;
    assert_eq!(rig.probe.returned.count(), ids.len());
}

#[tokio::test]
async fn a_body_of_very_many_values_is_refused_and_one_of_as_many_commas_is_not() {
    let rig = Rig::ingress_only(&[]).await;
    let many =
        format!(r#"{{"type":"x","webhookTimestamp":1,"a":[{}0]}}"#, r#"{"a":{}},"#.repeat(20_000));
    let as_form =
        form_urlencoded::Serializer::new(String::new()).append_pair("payload", &many).finish();
    for (adapter, body) in [
        (Adapter::Slack, many.clone()),
        (Adapter::Linear, many),
        (Adapter::Slack, as_form),
        (Adapter::Slack, "command=x".to_owned() + &"&a".repeat(60_000)),
    ] {
        let response = rig.post(&Webhook::new(adapter, body)).await;
        assert_eq!(
            (response.status().as_u16(), &response.body()[..]),
            (413, &b"the payload holds over 50000 values"[..])
        );
    }
    rig.admit(&edited(&mention("T1"), |it| it["event"]["text"] = r#"\",{["#.repeat(60_000).into()))
        .await;
}
