//! What the checker learns from the log. It reads only what `docs/operations.md` describes.

use serde_json::Value;
use tidegate_runtime::model::{EventId, Ticket, Timestamp};

use super::{Caller, Promises};

impl Promises {
    pub fn logged(&mut self, line: &Value, by: Caller, now: Timestamp) {
        let text = |field: &str| line[field].as_str().unwrap_or_default();
        let event = || EventId::existing(text("event"));
        let ticket = Ticket::try_from(text("ticket").to_owned()).ok();
        match (text("message"), ticket) {
            _ if text("outcome") == "blocked" => self.discarded_as_blocked(&event(), by, now),
            ("admitted" | "unparked", Some(ticket)) => self.admitted(ticket, by, now),
            ("admission_rejected" | "parked", _) => self.refused(&event(), text("reason"), by, now),
            ("would_reject", Some(ticket)) => {
                self.admitted_past_the_limits(&event(), ticket, by, now)
            }
            ("undo_failed", Some(ticket)) => self.undo_failed(ticket, by, now),
            ("dead_letter", Some(ticket)) => {
                self.dead_lettered(&event(), ticket, text("reason"), now)
            }
            ("ended", Some(ticket)) => self.end_logged(ticket, text("outcome"), by, now),
            ("ended", None) if text("outcome") == "cancelled" => {
                self.cancelled_while_parked(&event())
            }
            ("ended", None) if text("outcome") == "superseded" => {
                self.superseded_while_parked(&event())
            }
            ("redelivered", Some(ticket)) => self.end_logged(ticket, text("recorded"), by, now),
            ("notice_ended" | "revoked", Some(ticket)) => self.said_to_be_over(ticket, by, now),
            ("rescued", Some(ticket)) => self.rescued(ticket, now),

            ("notice", _) => {
                self.notice_given(&event(), text("notice"), line["forwarded"] == true, by, now)
            }
            _ => {}
        }
    }
}
