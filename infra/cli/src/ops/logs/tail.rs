//! Follows the logs as they grow.
//!
//! CloudWatch files a line under the time when it was written, and can take it in much later. So
//! each stretch of time is read three times, and no more: at once, soon after, and after a while.

use std::collections::HashMap;
use std::ops::RangeInclusive;
use std::time::Duration;

use tidegate_runtime::model::Timestamp;

use super::{Effort, LogLine, Pattern, Reading};
use crate::ops::{Deployment, OperationError};

/// The longest first.
const LAGS: &[Duration] = &[Duration::from_secs(90), Duration::from_secs(12), Duration::ZERO];

pub struct Tail {
    pattern: Pattern,
    /// Nothing older is wanted.
    from: Timestamp,
    last_read: Option<Timestamp>,
    seen: HashMap<u64, Timestamp>,
}

impl Tail {
    pub fn new(pattern: Pattern, from: Timestamp) -> Self {
        Self { pattern, from, last_read: None, seen: HashMap::new() }
    }

    pub fn last_read(&self) -> Option<Timestamp> {
        self.last_read
    }

    pub fn skip_to(&mut self, time: Timestamp) {
        self.from = self.from.max(time);
    }

    fn stretches(&self, now: Timestamp) -> Vec<RangeInclusive<Timestamp>> {
        let Some(last) = self.last_read else { return vec![self.from..=now] };
        let mut stretches = Vec::<RangeInclusive<_>>::new();
        for lag in LAGS {
            let (start, end) = (self.from.max(last - *lag), now - *lag);
            match stretches.last_mut() {
                Some(earlier) if start <= *earlier.end() => *earlier = *earlier.start()..=end,
                _ if start <= end => stretches.push(start..=end),
                _ => {}
            }
        }
        stretches
    }
}

impl Deployment {
    /// The lines that `tail` has not given before. After an error, the next call makes up for it.
    pub(in crate::ops) async fn read_on(
        &self,
        tail: &mut Tail,
        effort: Effort,
        mut is_enough: impl FnMut(&[LogLine]) -> bool,
    ) -> Result<Reading, OperationError> {
        let (now, mut new) = (self.backend.now(), Reading::default());
        for (number, stretch) in tail.stretches(now).into_iter().enumerate() {
            if number > 0 {
                self.pace_log_reads().await;
            }
            let reading = self.read_logs(&tail.pattern, stretch, effort, &mut is_enough).await?;
            new.lines.extend(reading.lines);
            // The other stretches will be read again.
            new.reached = if number == 0 { reading.reached } else { new.reached };
        }
        new.lines.retain(|line| tail.seen.insert(line.id, line.at).is_none());
        // A line's own time can be a little before the one that it is filed under.
        let forgettable = now - LAGS[0] - Duration::from_secs(60);
        tail.seen.retain(|_, at| *at >= forgettable);
        if tail.last_read.replace(now).is_none() {
            tail.skip_to(new.reached.unwrap_or_default());
        }
        Ok(new)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn stretches(from: u64, last: u64, now: u64) -> Vec<(u64, u64)> {
        let time = |seconds| Timestamp(seconds * 1000);
        let tail =
            Tail { last_read: Some(time(last)), ..Tail::new(Pattern::default(), time(from)) };
        let stretches = tail.stretches(time(now));
        stretches.iter().map(|it| (it.start().seconds(), it.end().seconds())).collect()
    }

    #[test]
    fn no_time_is_read_twice_in_one_go_or_from_before_the_start() {
        assert_eq!(stretches(0, 200, 203), [(110, 113), (188, 191), (200, 203)]);
        assert_eq!(stretches(0, 200, 1000), [(110, 1000)]);
        assert_eq!(stretches(190, 200, 203), [(190, 191), (200, 203)]);
    }
}
