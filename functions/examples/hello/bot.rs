//! A bot that says hello. To deploy it, copy this file over `functions/src/lib.rs`.

use tidegate::{Answer, Bot, Event, Failure, Kind};

pub fn bot() -> Bot {
    Bot::new(hello)
}

async fn hello(event: Event) -> Result<Answer, Failure> {
    match event.kind() {
        Kind::Mention(message) => event.reply(format!("Hello! You said: {}", message.text)).await?,
        Kind::Command(command) => return Ok(Answer::text(format!("Hello from {}", command.name))),
        _ => {}
    }
    Ok(Answer::empty())
}
