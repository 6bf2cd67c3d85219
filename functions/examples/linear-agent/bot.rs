//! A slow Linear agent. It takes a second over each word of its prompt, where a real one would
//! call a model. To deploy it, copy this file over `functions/src/lib.rs`.

use std::time::Duration;

use tidegate::{Activity, Bot, Event, Failure, Kind};

const MAX_WORDS: usize = 30;

pub fn bot() -> Bot {
    Bot::new(agent)
}

async fn agent(event: Event) -> Result<(), Failure> {
    match event.kind() {
        Kind::AgentSession(session) => work(&event, &session.prompt).await,
        // Tidegate cancels the run. Linear still expects a last word.
        Kind::Stop => event.reply("Stopped.").await,
        _ => Ok(()),
    }
}

async fn work(event: &Event, prompt: &str) -> Result<(), Failure> {
    let words: Vec<_> = prompt.split_whitespace().take(MAX_WORDS).collect();
    for word in &words {
        event.post_activity(Activity::action("Reading", word)).await?;
        tokio::time::sleep(Duration::from_secs(1)).await;
    }
    event.reply(format!("Words read: {}", words.len())).await
}
