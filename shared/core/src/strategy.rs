//! What happens to a message that overlaps another in its conversation.

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, strum::EnumString, strum::VariantNames, strum::Display,
)]
#[strum(serialize_all = "lowercase")]
pub enum Strategy {
    /// All run, in order.
    Serial,
    /// All run, at once.
    Concurrent,
    /// Of those that wait, only the newest runs.
    Queue,
    /// As `Queue`, after a quiet interval.
    Debounce,
    /// After a quiet interval, one run sees all that wait.
    Burst,
    /// Those admitted while another waits or runs do not run.
    Drop,
}

impl Strategy {
    pub fn prefers_the_newest(self) -> bool {
        matches!(self, Self::Queue | Self::Debounce)
    }

    pub fn waits_for_quiet(self) -> bool {
        matches!(self, Self::Debounce | Self::Burst)
    }
}
