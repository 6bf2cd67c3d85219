//! The rules by which Tidegate moves an admitted event on, as pure functions of plain values.
//!
//! - [`step`] moves one event's [`Life`] on, and says what must then be done.
//! - [`conversation`] says which of a conversation's events runs next.
//! - [`fairness`] says who gets a free permit.
//! - A [`Brake`] says how much an app in trouble is given.
//! - A [`Balance`] says whether a budget lets a run go on.
//!
//! The `tidegate-runtime` crate reads the values, calls these, and stores what they give. A bot
//! depends on the `tidegate` crate, and any release may change this one.

mod brake;
pub mod conversation;
pub mod fairness;
mod life;
mod money;
mod outcome;
mod permit;
mod retry;
mod run;
mod step;
mod strategy;
mod tag;
mod ticket;
mod time;

pub use brake::{Brake, Sign};
pub use life::{Bill, Deferral, End, Life, PlaceInLine, Rank, Settlement, State, Tries};
pub use money::{Balance, Money, Overrun, Spender};
pub use outcome::{DeathReason, Outcome, truncate_error};
pub use permit::Permit;
pub use run::{EndKind, Run, RunEnd, RunId, Runner};
pub use step::{Class, Effect, EndedRun, Input, Policy, RunNews, Transition, step};
pub use strategy::Strategy;
pub use tag::{PersonTag, Tag};
pub use ticket::Ticket;
pub use time::{CLOCK_SKEW, LONGEST_TIMER, PlatformTime, Timestamp, millis};

/// For `skip_serializing_if`. DynamoDB charges for every byte of an item on every write.
fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}
