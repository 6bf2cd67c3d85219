//! The names of the stack's tables and queues.

use std::collections::BTreeMap;

use strum::VariantArray;

use crate::ports::{Queue, Reader};

/// Where the stack's state is.
#[derive(Clone, Debug)]
pub struct Resources {
    pub counters_table: String,
    pub events_table: String,
    /// Without it there is no fair scheduler, no pause and no plan.
    pub schedule_table: Option<String>,
    pub queue_urls: BTreeMap<Queue, String>,
}

impl Resources {
    pub(super) fn read(reader: &mut Reader<'_>) -> Self {
        let mut url = |queue: Queue| match queue {
            // A template from before there was a queue for stops sends them with the commands.
            Queue::Stops => reader
                .text(queue.variable())
                .or(reader.text(Queue::Express.variable()))
                .unwrap_or_default()
                .to_owned(),
            _ => reader.required(queue.variable()),
        };
        Self {
            queue_urls: Queue::VARIANTS.iter().map(|queue| (*queue, url(*queue))).collect(),
            counters_table: reader.required("COUNTERS_TABLE"),
            events_table: reader.required("EVENTS_TABLE"),
            schedule_table: reader.text("SCHEDULE_TABLE").map(str::to_owned),
        }
    }

    /// The queues that workers read, each once.
    pub fn work_queues(&self) -> Vec<Queue> {
        let is_shared = self.queue_urls[&Queue::Stops] == self.queue_urls[&Queue::Express];
        Queue::WORK.into_iter().filter(|queue| *queue != Queue::Stops || !is_shared).collect()
    }
}
