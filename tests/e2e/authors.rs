//! Telling the bot's own words from a person's.

use serde_json::{Value, json};
use tidegate::internal::{Delivery, Role};
use tidegate_tests::fixtures::{edited, fixture};

use crate::classification::classify_under;

/// Who a mention with these fields, and this authorization, is taken to be from.
fn author(fields: Value, authorization: &Value) -> &'static str {
    let mention = edited(&fixture("slack-app-mention.json"), |body| {
        fields
            .as_object()
            .unwrap()
            .iter()
            .for_each(|(name, value)| body["event"][name] = value.clone());
        body["authorizations"] = json!([authorization]);
    });
    match classify_under(&[], &mention) {
        Delivery::Work(event) if matches!(event.role, Role::Message(_)) => "a person",
        Delivery::Work(_) => "another bot",
        _ => "the bot",
    }
}

#[test]
fn what_an_app_posts_with_a_persons_token_is_the_persons() {
    let (as_bot, as_mira) = (
        json!({ "user_id": "UBOT", "is_bot": true }),
        json!({ "user_id": "UMIRA", "is_bot": false }),
    );
    for (user, app, profile_user, authorization, expected) in [
        (Some("UMIRA"), "A0KETTLE01", None, &as_bot, "a person"),
        (Some("UMIRA"), "A0KETTLE01", None, &as_mira, "a person"),
        (Some("UMIRA"), "AOTHER", Some("UOTHERBOT"), &as_bot, "a person"),
        (Some("UBOT"), "A0KETTLE01", None, &as_bot, "the bot"),
        (Some("UBOT"), "A0KETTLE01", None, &as_mira, "the bot"),
        (Some("UBOT"), "A0KETTLE01", None, &json!({ "user_id": "UBOT" }), "the bot"),
        (None, "A0KETTLE01", None, &as_bot, "the bot"),
        // The same app's bot in the other workspace of a shared channel.
        (Some("UBOT2"), "A0KETTLE01", Some("UBOT2"), &as_bot, "the bot"),
        (Some("UOTHERBOT"), "AOTHER", None, &as_bot, "another bot"),
    ] {
        let fields = json!({ "user": user, "app_id": app, "bot_id": "B1", "bot_profile": { "user_id": profile_user } });
        assert_eq!(author(fields.clone(), authorization), expected, "{fields} {authorization}");
    }
}

#[test]
fn linear_app_user_ids_are_understood_however_they_were_pasted() {
    let (other, own) =
        ("00000000-0000-4000-8000-00000000000a", "00000000-0000-4000-8000-000000000005");
    for list in [
        format!("\"{own}\""),
        format!("[\"{other}\", \"{own}\"]"),
        format!("{other} {own}"),
        format!("{other};'{own}'"),
    ] {
        let delivery = classify_under(
            &[("LINEAR_APP_USER_IDS", &list)],
            &fixture("linear-comment-create.json"),
        );
        assert!(matches!(delivery, Delivery::Ignored(_, "own_message")), "{list}");
    }
}
