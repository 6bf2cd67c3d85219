//! The names of the stack's tables and queues.

use std::collections::BTreeMap;

use strum::VariantArray;

use crate::ports::{Queue, Reader};

/// Where the stack's state is.
#[derive(Clone, Debug)]
pub struct Resources {
    pub counters_table: String,
    pub events_table: String,
    pub bodies_table: String,
    pub schedule_table: String,
    pub usage_table: String,
    pub queue_urls: BTreeMap<Queue, String>,
}

impl Resources {
    pub(super) fn read(reader: &mut Reader<'_>) -> Self {
        let url = |queue: &Queue| (*queue, reader.required(queue.variable()));
        Self {
            queue_urls: Queue::VARIANTS.iter().map(url).collect(),
            counters_table: reader.required("COUNTERS_TABLE"),
            events_table: reader.required("EVENTS_TABLE"),
            bodies_table: reader.required("BODIES_TABLE"),
            schedule_table: reader.required("SCHEDULE_TABLE"),
            usage_table: reader.required("USAGE_TABLE"),
        }
    }
}
