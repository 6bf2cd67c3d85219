//! `HANDLER_TIMEOUT` and `DETACH_TIMEOUT`. Each one's default follows the other, so that someone
//! with long turns, or short ones, sets only one.

use std::time::Duration;

use super::LONGEST_WAIT;
use crate::ports::Reader;
use crate::ports::parse::duration_up_to;

const ANSWERING_LAST: Duration = Duration::from_secs(5 * 60);
const REPORTING_BACK: Duration = Duration::from_secs(3600);
const TICKET: Duration = Duration::from_secs(6 * 3600);
/// Room for a wait, and for three attempts.
const RUNS_IN_A_TICKET: u32 = 4;

pub const LONGEST_TICKET: Duration = LONGEST_WAIT.saturating_mul(RUNS_IN_A_TICKET);

pub(super) struct Timeouts {
    pub answering_last: Duration,
    pub reporting_back: Duration,
    pub ticket: Duration,
}

impl Timeouts {
    pub fn read(reader: &mut Reader<'_>) -> Self {
        let run = reader.optional("HANDLER_TIMEOUT", duration_up_to(LONGEST_WAIT));
        let ticket = reader
            .optional("DETACH_TIMEOUT", duration_up_to(LONGEST_TICKET))
            .unwrap_or(TICKET.max(run.unwrap_or_default() * RUNS_IN_A_TICKET));
        let run_or = |usual: Duration| run.unwrap_or(usual.min(ticket / 2));
        Self {
            answering_last: run_or(ANSWERING_LAST),
            reporting_back: run_or(REPORTING_BACK),
            ticket,
        }
    }
}
