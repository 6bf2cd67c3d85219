use std::collections::BTreeMap;
use std::time::Duration;

use async_trait::async_trait;
use aws_sdk_sqs::types::MessageSystemAttributeName::MessageGroupId;

use super::Aws;
use crate::ports::{CallError, Outgoing, Queue, Queues, Received};

pub struct SqsQueues {
    pub aws: Aws,
    pub urls: BTreeMap<Queue, String>,
}

#[async_trait]
impl Queues for SqsQueues {
    async fn send(&self, queue: Queue, message: &Outgoing) -> Result<(), CallError> {
        self.aws
            .sqs()
            .send_message()
            .queue_url(&self.urls[&queue])
            .message_group_id(&message.group)
            .message_deduplication_id(&message.deduplication_id)
            .message_body(&message.body)
            .send()
            .await?;
        Ok(())
    }

    async fn send_after(&self, queue: Queue, body: &str, delay: Duration) -> Result<(), CallError> {
        let request = self.aws.sqs().send_message().queue_url(&self.urls[&queue]);
        request.message_body(body).delay_seconds(seconds(delay)).send().await?;
        Ok(())
    }

    async fn receive(
        &self,
        queue: Queue,
        most: usize,
        hide_for: Duration,
    ) -> Result<Vec<Received>, CallError> {
        let request = self
            .aws
            .sqs()
            .receive_message()
            .queue_url(&self.urls[&queue])
            .max_number_of_messages(most as i32)
            .visibility_timeout(seconds(hide_for))
            .wait_time_seconds(seconds(queue.receive_wait()))
            .message_system_attribute_names(MessageGroupId);
        let messages = request.send().await?.messages.into_iter().flatten();
        let received = messages.map(|message| Received {
            id: message.message_id.unwrap_or_default(),
            receipt: message.receipt_handle.unwrap_or_default(),
            group: message
                .attributes
                .and_then(|mut it| it.remove(&MessageGroupId))
                .unwrap_or_default(),
            body: message.body.unwrap_or_default(),
        });
        Ok(received.collect())
    }

    async fn delete(&self, queue: Queue, receipt: &str) -> Result<(), CallError> {
        let request = self.aws.sqs().delete_message().queue_url(&self.urls[&queue]);
        request.receipt_handle(receipt).send().await?;
        Ok(())
    }

    async fn set_visible_after(
        &self,
        queue: Queue,
        receipt: &str,
        delay: Duration,
    ) -> Result<(), CallError> {
        let request = self.aws.sqs().change_message_visibility().queue_url(&self.urls[&queue]);
        request.receipt_handle(receipt).visibility_timeout(seconds(delay)).send().await?;
        Ok(())
    }
}

fn seconds(duration: Duration) -> i32 {
    // SQS allows 12 hours from the receive, of which an invocation may have used 15 minutes.
    const LONGEST: u128 = 11 * 3600;
    duration.as_millis().div_ceil(1000).min(LONGEST) as i32
}
