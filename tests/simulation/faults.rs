//! What can go wrong at a call, and which calls it goes wrong at.

use std::time::Duration;

use tidegate_runtime::ports::Queue;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CallKind {
    Write,
    Read,
    BatchRead,
    /// Lambda's poller takes messages for an invocation.
    Poll(Queue),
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
    /// SQS has a second copy of the message, which shows after this long.
    Copy(Duration),
    /// No worker gets the message for [`HELD_BACK_FOR`], as when its trigger has been switched off.
    HeldBack,
    /// The message's receives ran out, so SQS moves it to the dead-letter queue. On a queue that has
    /// none, it is lost, as it is if it outlasts the queue's retention.
    Redrive,
}

/// Long enough for the sweeper to take its ticket for one whose ingress died.
pub const HELD_BACK_FOR: Duration = Duration::from_secs(17 * 60);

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
            CallKind::Poll(queue) => {
                faults.extend(Queue::INTAKE.contains(&queue).then_some(Self::HeldBack));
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
    /// That fault, and then a redrive of the next event that is polled.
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
            Self::BeforeARedrive { call, .. }
                if *call < number && matches!(kind, CallKind::Poll(queue) if queue.is_fifo()) =>
            {
                *self = Self::None;
                Some(Fault::Redrive)
            }
            Self::Random { rate, budget: budget @ 1.. } => {
                // The queue's faults are few to a schedule, and the worst bugs need one.
                let weight = if matches!(kind, CallKind::Poll(_) | CallKind::Acknowledge) {
                    2.0
                } else {
                    1.0
                };
                let fault = (random.f64() < *rate * weight)
                    .then(|| random.choice(Fault::possible_at(kind)))?;
                *budget -= 1;
                fault
            }
            _ => None,
        }
    }
}
