//! What can go wrong at a call, and which calls it goes wrong at.

use std::time::Duration;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CallKind {
    Write,
    Read,
    BatchRead,
    /// Lambda's poller takes messages for an invocation.
    Poll,
    /// Lambda's poller deletes a finished message.
    Acknowledge,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    /// The process dies, with its request on the way or not.
    Crash {
        sent: bool,
    },
    /// `lasting` faults also meet the process's resends, and so cannot be ridden out.
    RequestLost {
        lasting: bool,
    },
    ReplyLost {
        lasting: bool,
    },
    Throttled {
        lasting: bool,
    },
    /// The caller hears nothing, and the write lands after this long.
    Late {
        by: Duration,
        lasting: bool,
    },
    Unprocessed,
    /// The message is given out again, this long into its invocation.
    Redeliver(Duration),
    /// The message's receives ran out, so SQS moves it to the dead-letter queue.
    Redrive,
}

/// The longest is just inside the five minutes for which AWS takes a signature.
const LATENESS: [Duration; 4] = [
    Duration::from_millis(1500),
    Duration::from_secs(5),
    Duration::from_secs(18),
    Duration::from_secs(290),
];

impl Fault {
    pub fn possible_at(kind: CallKind) -> Vec<Self> {
        let mut faults = Vec::new();
        match kind {
            CallKind::Acknowledge => faults.push(Self::RequestLost { lasting: false }),
            CallKind::Poll => {
                faults.extend([Self::Throttled { lasting: false }, Self::Redrive]);
                faults.extend([0, 1500, 5000].map(|ms| Self::Redeliver(Duration::from_millis(ms))));
            }
            CallKind::Write | CallKind::Read | CallKind::BatchRead => {
                faults.push(Self::Crash { sent: false });
                for lasting in [false, true] {
                    faults.extend([Self::RequestLost { lasting }, Self::Throttled { lasting }]);
                    if kind == CallKind::Write {
                        faults.push(Self::ReplyLost { lasting });
                        faults.extend(LATENESS.map(|by| Self::Late { by, lasting }));
                    }
                }
                faults.extend((kind == CallKind::Write).then_some(Self::Crash { sent: true }));
                faults.extend((kind == CallKind::BatchRead).then_some(Self::Unprocessed));
            }
        }
        faults
    }

    pub fn is_lasting(self) -> bool {
        matches!(
            self,
            Self::RequestLost { lasting: true }
                | Self::ReplyLost { lasting: true }
                | Self::Throttled { lasting: true }
                | Self::Late { lasting: true, .. }
        )
    }
}

#[derive(Clone, Copy, Debug)]
pub enum Plan {
    None,
    Single {
        call: usize,
        fault: Fault,
    },
    /// That fault, and then a redrive of the next message that is polled.
    BeforeARedrive {
        call: usize,
        fault: Fault,
    },
    /// This share of calls, until `budget` faults are spent.
    Random {
        rate: f64,
        budget: u32,
    },
}

impl Plan {
    pub fn fault_at(
        &mut self,
        number: usize,
        kind: CallKind,
        random: &mut fastrand::Rng,
    ) -> Option<Fault> {
        match self {
            Self::Single { call, fault } if *call == number => Some(*fault),
            Self::BeforeARedrive { call, fault } if *call == number => Some(*fault),
            Self::BeforeARedrive { call, .. } if *call < number && kind == CallKind::Poll => {
                *self = Self::None;
                Some(Fault::Redrive)
            }
            Self::Random { rate, budget: budget @ 1.. } => {
                // The queue's faults are few to a schedule, and the worst bugs need one.
                let weight =
                    if matches!(kind, CallKind::Poll | CallKind::Acknowledge) { 2.0 } else { 1.0 };
                let fault = (random.f64() < *rate * weight)
                    .then(|| random.choice(Fault::possible_at(kind)))?;
                *budget -= 1;
                fault
            }
            _ => None,
        }
    }
}
