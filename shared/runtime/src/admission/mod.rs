//! Decides whether an event gets its slots, and queues it if so. The ingress, the sweeper and a
//! replay all admit through the one [`Gate`]. Notices are rationed here too.

mod approvals;
mod conversations;
mod fair_share;
mod gate;
mod live_limits;
mod notices;
mod parking;
mod person_share;
mod timetable;
mod withdrawals;

pub use gate::{Gate, check_open};
pub use live_limits::{FRESH_FOR, LiveLimits};
pub use notices::Notifier;
pub use parking::park;
pub use timetable::Timetable;
pub use withdrawals::{Withdrawals, can_be_cancelled, covering, must_be_heard};
