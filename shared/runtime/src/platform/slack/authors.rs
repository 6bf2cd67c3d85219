//! Who wrote a Slack message, and whether it is addressed to the bot.

use serde_json::Value;

use crate::model::Payload;

/// Answering its own posts would put a bot in a loop. Like Bolt, this lets it see itself
/// join and leave channels.
pub fn is_own(payload: &Payload, kind: &str) -> bool {
    let wrote = |path: &str| {
        let post = payload.at(path);
        let has_bot = post["bot_id"].is_string() && !is_in_a_persons_name(payload, post);
        bot_user(payload).is_some_and(|bot| post["user"] == bot)
            || (has_bot && is_through_this_app(payload, post))
    };
    match kind {
        "member_joined_channel" | "member_left_channel" => false,
        "message" => ["event", "event.message", "event.previous_message"].into_iter().any(wrote),
        _ => wrote("event"),
    }
}

/// In some events `user` is an object.
pub fn person(payload: &Payload) -> Option<&str> {
    payload.first(&["event.user", "event.user.id", "event.message.user", "user_id", "user.id"])
}

pub fn is_from_bot(payload: &Payload) -> bool {
    payload.text("event.subtype") == Some("bot_message")
        || (payload.text("event.bot_id").is_some()
            && !is_in_a_persons_name(payload, payload.at("event")))
}

pub fn mentions_bot(payload: &Payload) -> bool {
    let text = payload.text("event.text").unwrap_or_default();
    bot_user(payload)
        .is_some_and(|bot| [">", "|"].iter().any(|end| text.contains(&format!("<@{bot}{end}"))))
}

pub fn without_mentions_of_bot(text: &str, payload: &Payload) -> String {
    let Some(bot) = bot_user(payload) else { return text.to_owned() };
    let is_a_mention = |word: &&str| {
        word.strip_prefix("<@")
            .and_then(|it| it.strip_prefix(bot))
            .is_some_and(|it| it.starts_with(['>', '|']))
    };
    Vec::from_iter(text.split_whitespace().filter(|word| !is_a_mention(word))).join(" ")
}

/// False only for a message that can have no `app_mention` twin.
pub fn may_mention_bot(payload: &Payload) -> bool {
    let signs = bot_user(payload).map_or(vec!["<@", "user_id"], |bot| vec![bot]);
    let parts =
        ["event.text", "event.blocks", "event.attachments"].map(|it| payload.at(it).to_string());
    parts.iter().any(|part| signs.iter().any(|sign| part.contains(sign)))
}

/// What an app posts with a person's token is the person's, and has a `bot_id` all the same.
/// In doubt it is the bot's, since a loop is worse than a missed message.
fn is_in_a_persons_name(payload: &Payload, post: &Value) -> bool {
    let Some(user) = post["user"].as_str().filter(|_| post["subtype"] != "bot_message") else {
        return false;
    };
    match (post["bot_profile"]["user_id"].as_str(), bot_user(payload)) {
        (Some(its_bot), _) => user != its_bot,
        (None, Some(bot)) => user != bot && is_through_this_app(payload, post),
        (None, None) => {
            *payload.at("authorizations.0.is_bot") == false
                && payload.text("authorizations.0.user_id") == Some(user)
        }
    }
}

fn is_through_this_app(payload: &Payload, post: &Value) -> bool {
    payload.text("api_app_id").is_some_and(|app| post["app_id"] == app)
}

fn bot_user(payload: &Payload) -> Option<&str> {
    payload.text("authorizations.0.user_id").filter(|_| payload.flag("authorizations.0.is_bot"))
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use crate::model::Role;
    use crate::platform::Delivery;
    use crate::platform::testing::fixture;

    /// Who a mention with these fields, and this authorization, is taken to be from.
    fn author(fields: Value, authorization: &Value) -> &'static str {
        let mention = fixture("slack-app-mention.json").edited(|body| {
            fields
                .as_object()
                .unwrap()
                .iter()
                .for_each(|(name, value)| body["event"][name] = value.clone());
            body["authorizations"] = json!([authorization]);
        });
        match mention.classify(&[]) {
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
}
