//! What a stack with nothing to do may still store. Only the counters' form is known here.

use std::time::Duration;

use tidegate_runtime::model::{Adapter, Ticket, Timestamp};
use tidegate_runtime::ports::Item;

use super::allowances::ITEM_LEFT;
use super::notices::TEXT;
use super::{CLOCK_SKEW, Promises, Subject};

const LEFT_FOR: Duration = Duration::from_secs(14 * 24 * 3600);

/// An item of any other table, as someone who did not know its format would see it.
pub struct Leftover {
    pub key: String,
    /// Its keys and every string in it.
    pub text: String,
    pub holds_a_set: bool,
    pub is_a_body: bool,
    /// The ticket that its keys name.
    pub ticket: Option<Ticket>,
    /// It is of use only while its tenant has work, as a place in a line is, and a record is not.
    pub is_for_scheduling: bool,
    /// When DynamoDB may delete it.
    pub expires: Option<Timestamp>,
}

impl Promises {
    /// Nothing is queued or running, so no one's words are needed.
    pub fn texts_at_rest(&self, leftovers: &[Leftover], now: Timestamp) {
        for item in leftovers.iter().filter(|item| item.is_a_body || item.text.contains(TEXT)) {
            promise!(
                self,
                item.is_a_body && self.may_be_left(item, now),
                "No leak: someone's text is kept in {}",
                item.key
            );
        }
    }

    fn may_be_left(&self, item: &Leftover, now: Timestamp) -> bool {
        item.ticket.zip(item.expires).is_some_and(|(ticket, expires)| {
            // A checkpoint is kept under its event's first ticket, for the sake of the last.
            let replays = self.admissions().filter(|it| it.first_ticket() == ticket);
            let last = replays.map(|it| it.ticket).fold(ticket, Ticket::max);
            expires <= now.max(last.deadline()) + LEFT_FOR + CLOCK_SKEW
                && self.excuses(ITEM_LEFT, Subject::Ticket(ticket), Timestamp(0)..=now)
        })
    }
    /// Nothing has been queued or running for an hour, every ticket has expired, and a sweep has passed.
    pub fn tables_at_rest(&self, counters: &[Item], leftovers: &[Leftover], now: Timestamp) {
        for item in counters {
            let (key, count) =
                (item.key(), item.0.get("in_flight").and_then(|count| count.as_n().ok()));
            promise!(
                self,
                count.is_none_or(|count| count == "0"),
                "No leak: {key} is left at {count:?}"
            );
            promise!(
                self,
                count.is_none() || !key.contains(':'),
                "No leak: an idle tenant keeps {key}"
            );
            let shard = key.strip_prefix("global#").map_or(0, |number| number.parse().unwrap());
            promise!(self, shard < 256, "No leak: {key} is kept empty, as thousands could be");
            let has_lapsed =
                item.time("keep_until").is_some_and(|time| time + Duration::from_secs(60) < now);
            promise!(self, !has_lapsed, "No leak: {key} is never removed");
        }
        let stays = |item: &&Leftover| {
            item.expires.is_none_or(|time| item.is_for_scheduling && time >= now)
                && !self.may_be_left(item, now)
        };
        for Leftover { key, text, holds_a_set, .. } in leftovers.iter().filter(stays) {
            promise!(self, !holds_a_set, "No leak: {key} still has holders");
            promise!(
                self,
                !Adapter::ALL.iter().any(|it| text.contains(&format!("{it}:"))),
                "No leak: an idle tenant keeps {key}"
            );
        }
    }
}
