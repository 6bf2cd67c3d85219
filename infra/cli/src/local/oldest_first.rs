//! Makes the embedded SQS give an intake queue's oldest message first.
//!
//! The engine serves groups in the order of their names, so under a backlog those that sort last
//! never get a turn. This takes every group's first message from it, and hands them out by age.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use bytes::Bytes;
use futures::future::{BoxFuture, FutureExt};
use http::Response;
use rustack_sqs_core::handler::RustackSqsHandler;
use rustack_sqs_core::provider::RustackSqs;
use rustack_sqs_http::body::SqsResponseBody;
use rustack_sqs_http::dispatch::SqsHandler;
use rustack_sqs_http::response::json_response;
use rustack_sqs_model::error::SqsError;
use rustack_sqs_model::input::{
    ChangeMessageVisibilityInput, GetQueueAttributesInput, ReceiveMessageInput,
};
use rustack_sqs_model::operations::SqsOperation;
use rustack_sqs_model::output::{GetQueueAttributesOutput, ReceiveMessageOutput};
use rustack_sqs_model::types::Message;
use serde::Serialize;
use serde::de::DeserializeOwned;
use tidegate_runtime::ports::Queue;
use tokio::sync::Mutex;

use super::punctual;

/// SQS's longest and its default, in seconds.
const LONGEST_VISIBILITY: i32 = 12 * 3600;
const DEFAULT_VISIBILITY: i32 = 30;

type Reply = Result<Response<SqsResponseBody>, SqsError>;

#[derive(Clone)]
pub struct OldestFirst {
    engine: Arc<RustackSqs>,
    /// For each queue's URL, what has been taken from the engine and not handed out.
    ready: Arc<Mutex<HashMap<String, BTreeMap<u128, Message>>>>,
}

impl SqsHandler for OldestFirst {
    fn handle_operation(&self, operation: SqsOperation, body: Bytes) -> BoxFuture<'static, Reply> {
        let this = self.clone();
        let reply = match operation {
            SqsOperation::ReceiveMessage => {
                async move { json(this.receive(input(&body)?).await?) }.boxed()
            }
            SqsOperation::GetQueueAttributes => {
                async move { json(this.attributes(input(&body)?).await?) }.boxed()
            }
            SqsOperation::SendMessage => {
                async move { json(punctual::send(&this.engine, input(&body)?).await?) }.boxed()
            }
            _ => return RustackSqsHandler::new(this.engine).handle_operation(operation, body),
        };
        // If the caller hung up midway, messages would stay hidden for hours.
        tokio::spawn(reply)
            .map(|it| it.unwrap_or_else(|it| Err(SqsError::internal_error(it.to_string()))))
            .boxed()
    }
}

impl OldestFirst {
    pub fn new(engine: RustackSqs) -> Self {
        Self { engine: engine.into(), ready: Arc::default() }
    }

    async fn receive(&self, asked: ReceiveMessageInput) -> Result<ReceiveMessageOutput, SqsError> {
        if !Queue::INTAKE.iter().any(|queue| asked.queue_url.ends_with(&format!("/{queue}.fifo"))) {
            return self.engine.receive_message(asked).await;
        }
        let messages = self.take_oldest(&asked).await?;
        if messages.is_empty() {
            // With no backlog there is no order to keep.
            return self.engine.receive_message(asked).await;
        }
        for message in &messages {
            self.engine
                .change_message_visibility(ChangeMessageVisibilityInput {
                    queue_url: asked.queue_url.clone(),
                    receipt_handle: message.receipt_handle.clone().unwrap_or_default(),
                    visibility_timeout: asked.visibility_timeout.unwrap_or(DEFAULT_VISIBILITY),
                })
                .await?;
        }
        Ok(ReceiveMessageOutput { messages })
    }

    async fn take_oldest(&self, asked: &ReceiveMessageInput) -> Result<Vec<Message>, SqsError> {
        let mut queues = self.ready.lock().await;
        let ready = queues.entry(asked.queue_url.clone()).or_default();
        let all = ReceiveMessageInput {
            max_number_of_messages: Some(Queue::BATCH_SIZE as i32),
            visibility_timeout: Some(LONGEST_VISIBILITY),
            wait_time_seconds: Some(0),
            message_system_attribute_names: vec!["All".into()],
            ..asked.clone()
        };
        while let batch = self.engine.receive_message(all.clone()).await?.messages
            && !batch.is_empty()
        {
            for message in batch {
                let number =
                    message.attributes.get("SequenceNumber").and_then(|it| it.parse().ok());
                ready.insert(number.expect("a FIFO queue numbers its messages"), message);
            }
        }
        let oldest = std::iter::from_fn(|| Some(ready.pop_first()?.1));
        Ok(oldest.take(asked.max_number_of_messages.unwrap_or(1) as usize).collect())
    }

    /// The engine counts what is ready as taken.
    async fn attributes(
        &self,
        asked: GetQueueAttributesInput,
    ) -> Result<GetQueueAttributesOutput, SqsError> {
        let queues = self.ready.lock().await;
        let ready = queues.get(&asked.queue_url).map_or(0, BTreeMap::len) as i64;
        let mut output = self.engine.get_queue_attributes(asked).await?;
        for (name, change) in [
            ("ApproximateNumberOfMessages", ready),
            ("ApproximateNumberOfMessagesNotVisible", -ready),
        ] {
            if let Some(count) = output.attributes.get_mut(name) {
                *count = (count.parse().unwrap_or(0) + change).to_string();
            }
        }
        Ok(output)
    }
}

fn input<T: DeserializeOwned>(body: &[u8]) -> Result<T, SqsError> {
    serde_json::from_slice(body)
        .map_err(|error| SqsError::invalid_parameter_value(error.to_string()))
}

fn json(output: impl Serialize) -> Reply {
    Ok(json_response(serde_json::to_vec(&output).expect("an output is plain data"), "local"))
}
