//! What must be done for an event in each state.
//!
//! Each effect is safe to repeat, and a look at the stored state gives it again. So whoever looks
//! next finishes what a worker that died has left undone. Only a notice of a wait is given once.

use crate::{
    Bill, DeathReason, End, Life, Money, Outcome, PlaceInLine, RunId, Settlement, State, Timestamp,
};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Effect {
    /// Join its conversation, and learn whether it is still wanted and whether its turn has come.
    Consult,
    TellOfWait,
    /// Be in its tenant's line, and see whether anyone there can be given a permit.
    WaitInLine(PlaceInLine),
    /// Send "start this run" to the workers.
    OfferRun,
    /// Learn whether a stop came for the run whose lease has run out.
    JudgeLapse,
    /// Give the permit back, tell the brakes, and hand the permit on.
    ReturnPermit(Settlement),
    /// Write down what the run used, and charge what is still to be charged of its cost.
    RecordUsage(RunId, Bill),
    ConfirmSettled,
    /// Look again, to set the timer that a run's end does not.
    SetTimer,
    /// Write the outcome where the event's later deliveries and replays find it.
    RecordOutcome(End),
    KeepDeadLetter(DeathReason),
    /// Keep it whole, for the sweeper to admit again.
    Park,
    /// Give back what it used of its tenant's rate, since the app did nothing with it.
    RefundRate,
    /// End the other messages that its run has answered.
    BatchMembers,
    /// Count the burst's failure against its other messages.
    FailMembers,
    /// Tell its person how it ended, and take back any notice of its wait.
    TellOfEnd(End),
    LeaveConversation,
    /// Release its slots, and delete its body and its checkpoint.
    GiveBack,
}

/// `is_up_to_date` says that its conversation has just been consulted.
pub fn after(before: &Life, life: &Life, is_up_to_date: bool, now: Timestamp) -> Vec<Effect> {
    let mut effects = Vec::from_iter(life.settlement.map(Effect::ReturnPermit));
    if let Some((run, bill)) = life.unrecorded_usage() {
        // The permit starts the next run, which must find this one's cost in its budget.
        let place = if bill.cost > Money::ZERO { 0 } else { effects.len() };
        effects.insert(place, Effect::RecordUsage(run, bill.clone()));
    }
    match &life.state {
        State::Ending(end) => effects.extend(to_end(life, end)),
        State::Ended(_) => {}
        State::Running(run) if run.lapses_at() <= now => effects.push(Effect::JudgeLapse),
        State::Running(run) => {
            effects.extend(
                life.timer.is_none_or(|it| it > run.lapses_at()).then_some(Effect::SetTimer),
            );
        }
        _ if life.is_unsettled() => effects.push(Effect::ConfirmSettled),
        State::Deferred { .. } if before.run().is_some() => effects.push(Effect::SetTimer),
        waiting => {
            let is_to_be_told = life.was_told_of_wait && !before.was_told_of_wait;
            effects.extend(is_to_be_told.then_some(Effect::TellOfWait));
            effects.extend((!is_up_to_date).then_some(Effect::Consult));
            effects.extend(life.place().map(Effect::WaitInLine));
            effects.extend((*waiting == State::Starting).then_some(Effect::OfferRun));
        }
    }
    effects
}

/// It leaves its conversation only after its burst is settled and its person is told, so that no
/// message is answered twice, and the notice comes before the next answer.
fn to_end(life: &Life, end: &End) -> Vec<Effect> {
    let mut effects = vec![Effect::RecordOutcome(end.clone())];
    effects.extend(end.death().map(Effect::KeepDeadLetter));
    match end {
        End::As(Outcome::Parked) => effects.push(Effect::Park),
        End::NoListener | End::As(Outcome::Unhandled) => effects.push(Effect::RefundRate),
        _ => {}
    }
    match end {
        _ if life.members.is_empty() => {}
        End::As(Outcome::Handled) => effects.push(Effect::BatchMembers),
        End::Dead(reason) if *reason != DeathReason::Expired => effects.push(Effect::FailMembers),
        _ => {}
    }
    effects.extend([Effect::TellOfEnd(end.clone()), Effect::LeaveConversation, Effect::GiveBack]);
    effects
}
