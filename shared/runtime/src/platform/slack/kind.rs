//! What a Slack event is to a handler.

use super::forms::INTERACTION_ID;
use super::{authors, notices};
use crate::handler::{Command, Interaction, Kind, Message};
use crate::model::{Payload, Role, Shape, Summary};
use crate::platform::messenger::kind_of_notice;
use crate::platform::{Said, is_mention};

pub fn of(event: &Summary, payload: &Payload) -> Kind {
    let text = |paths: &[&str]| payload.first(paths).unwrap_or_default().to_owned();
    match (event.shape, event.role) {
        (Shape::Command, _) => Kind::Command(Command {
            name: text(&["command"]),
            text: text(&["text"]),
            user: text(&["user_id"]),
        }),
        (Shape::Interaction, _) => Kind::Interaction(Interaction {
            kind: text(&["type"]),
            id: text(&INTERACTION_ID),
            value: payload
                .first(&["actions.0.value", "actions.0.selected_option.value", "value"])
                .map(str::to_owned),
            user: text(&["user.id"]),
        }),
        (Shape::Event, Role::Message(_)) => {
            // Slack escapes `&`, `<` and `>` in what people type.
            let typed = html_escape::decode_html_entities(&text(&["event.text"])).into_owned();
            let message = Message { text: typed, user: text(&["event.user"]) };
            if is_mention(event) { Kind::Mention(message) } else { Kind::Message(message) }
        }
        (Shape::Event, _) if event.kind == notices::EVENT_TYPE => {
            kind_of_notice(payload.at("event"), notices::FIELD_NAMES)
        }
        (Shape::Event, _) => Kind::Other,
    }
}

pub fn said(event: &Summary, payload: &Payload) -> Option<Said> {
    match of(event, payload) {
        Kind::Mention(message) | Kind::Message(message) => {
            Some(Said::typed(authors::without_mentions_of_bot(&message.text, payload)))
        }
        _ if event.kind == "reaction_added" => {
            // A skin tone follows the name.
            let emoji = payload.text("event.reaction")?.split("::").next()?;
            Some(Said::reaction(emoji, payload.text("event.item.ts")))
        }
        _ => None,
    }
}
