//! A slow Linear agent. It takes a second over each word of its prompt, where a real one would
//! call a model. To deploy it, copy this file over `functions/src/lib.rs`.
//! With `STRATEGY=burst`, it reads together the prompts that came while it was working.

use std::time::Duration;

use tidegate::{Activity, Bot, Event, Failure, Kind};

const MAX_WORDS: usize = 30;

pub fn bot() -> Bot {
    Bot::new(agent)
}

async fn agent(event: Event) -> Result<(), Failure> {
    match event.kind() {
        Kind::AgentSession(_) => work(&event, &prompts(&event)).await,
        // Tidegate cancels the run. Linear still expects a last word.
        Kind::Stop => event.reply("Stopped.").await,
        _ => Ok(()),
    }
}

fn prompts(event: &Event) -> String {
    let prompts = event.burst().iter().filter_map(|it| match it.kind() {
        Kind::AgentSession(session) => Some(session.prompt),
        _ => None,
    });
    Vec::from_iter(prompts).join("\n")
}

async fn work(event: &Event, prompt: &str) -> Result<(), Failure> {
    let words: Vec<_> = prompt.split_whitespace().take(MAX_WORDS).collect();
    if words.is_empty() {
        // Tidegate then ends the session with an error, so that it is not left hanging.
        return Err(Failure::permanent("the prompt is empty"));
    }
    for word in &words {
        event.post_activity(Activity::action("Reading", word)).await?;
        tokio::time::sleep(Duration::from_secs(1)).await;
    }
    event.reply(format!("Words read: {}", words.len())).await
}
