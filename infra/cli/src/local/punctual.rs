//! Makes the embedded SQS give a delayed message when it is due.
//!
//! The engine looks for those once a second, so each timer would be up to a second late. It also looks
//! at each receive, and wakes a waiting poll for a message that is made visible again.

use std::sync::{Arc, Weak};
use std::time::Duration;

use rustack_sqs_core::provider::RustackSqs;
use rustack_sqs_model::error::SqsError;
use rustack_sqs_model::input::{
    ChangeMessageVisibilityInput, ReceiveMessageInput, SendMessageInput,
};
use rustack_sqs_model::output::SendMessageOutput;

pub async fn send(
    engine: &Arc<RustackSqs>,
    message: SendMessageInput,
) -> Result<SendMessageOutput, SqsError> {
    let (url, delay) = (message.queue_url.clone(), message.delay_seconds.unwrap_or(0));
    let sent = engine.send_message(message).await?;
    if delay > 0 {
        tokio::spawn(wake(Arc::downgrade(engine), url, Duration::from_secs(delay as u64)));
    }
    Ok(sent)
}

async fn wake(
    engine: Weak<RustackSqs>,
    queue_url: String,
    after: Duration,
) -> Result<(), SqsError> {
    tokio::time::sleep(after).await;
    let Some(engine) = engine.upgrade() else { return Ok(()) };
    let look = ReceiveMessageInput { queue_url: queue_url.clone(), ..Default::default() };
    for message in engine.receive_message(look).await?.messages {
        let release = ChangeMessageVisibilityInput {
            queue_url: queue_url.clone(),
            receipt_handle: message.receipt_handle.unwrap_or_default(),
            visibility_timeout: 0,
        };
        engine.change_message_visibility(release).await?;
    }
    Ok(())
}
