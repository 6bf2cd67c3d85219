//! A bot that says hello. To deploy it, copy this file over `functions/src/lib.rs`.
//! Try it with `STRATEGY=burst`, `DM_CONVERSATION=channel`, `NOTICES=forward` and `TENANT_RATE=3/m`.

use tidegate::{Answer, Bot, Event, Failure, Kind};

pub fn bot() -> Bot {
    Bot::new(hello)
}

async fn hello(event: Event) -> Result<Answer, Failure> {
    let is_direct = event.json()["event"]["channel_type"] == "im";
    match event.kind() {
        Kind::Mention(_) => greet(&event).await?,
        Kind::Message(_) if is_direct => greet(&event).await?,
        Kind::Command(command) => return Ok(Answer::text(format!("Hello from {}", command.name))),
        Kind::Notice(notice) if notice.kind == "over_rate" => {
            event.reply("That is enough hellos for now.").await?;
        }
        _ => {}
    }
    Ok(Answer::empty())
}

/// One answer for all the lines that the person typed together.
async fn greet(event: &Event) -> Result<(), Failure> {
    let lines = event.burst().iter().filter_map(|it| match it.kind() {
        Kind::Mention(message) | Kind::Message(message) => Some(message.text),
        _ => None,
    });
    event.reply(format!("Hello! You said: {}", Vec::from_iter(lines).join(" / "))).await
}
