//! The brakes that have anything to say, and in words, what each will do next.

use std::time::Duration;

use serde::Serialize;
use tidegate_core::Brake;
use tidegate_runtime::model::{Adapter, Tenant, Timestamp, millis};
use tidegate_runtime::ports::Queue;
use tidegate_runtime::store::{PoolState, Standing};

use super::brief_duration;

/// One pool, as read.
pub(super) struct Pool {
    pub queue: Queue,
    pub state: PoolState,
    /// Only those of the tenants whose brakes are not empty.
    pub standings: Vec<Standing>,
}

#[derive(Clone, Serialize)]
pub struct BrakeUse {
    pub target: Adapter,
    /// None for the target's own brake.
    pub tenant: Option<Tenant>,
    /// `main`, or `express` for commands and clicks.
    pub pool: String,
    pub state: BrakeState,
    pub held_ms: Option<u64>,
    /// The most that it lets run.
    pub limit: Option<u32>,
    pub words: String,
}

/// The gravest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum BrakeState {
    Refusing,
    Failing,
    Recovering,
}

impl Pool {
    pub fn brakes(&self, workers: u32, now: Timestamp) -> impl Iterator<Item = BrakeUse> {
        let targets = Adapter::ALL.iter().zip(&self.state.brakes);
        let targets =
            targets.map(move |(it, brake)| (*it, None, brake, self.state.held_for(*it, now)));
        let tenants = self.standings.iter().map(move |it| {
            let held_for = self.state.tenant_held_for(it, now);
            (it.tenant.adapter(), Some(it.tenant.clone()), &it.brake, held_for)
        });
        targets.chain(tenants).filter_map(move |(target, tenant, brake, held_for)| {
            // It goes on doubling after it has stopped holding anything back.
            let limit = brake.limit(now).filter(|limit| *limit < workers);
            let state = match (held_for, limit) {
                (Some(_), _) if brake.is_refusing() => BrakeState::Refusing,
                (Some(_), _) => BrakeState::Failing,
                (None, Some(_)) => BrakeState::Recovering,
                (None, None) => return None,
            };
            let words = what_happened(state, held_for.unwrap_or_default())
                + &what_is_next(brake, limit, now);
            let (pool, held_ms) = (self.queue.to_string(), held_for.map(millis));
            Some(BrakeUse { target, tenant, pool, state, held_ms, limit, words })
        })
    }

    /// None if nothing has gone wrong for it.
    pub fn own_brake_of(&self, tenant: &Tenant) -> Option<&Brake> {
        self.standings.iter().find(|it| it.tenant == *tenant).map(|it| &*it.brake)
    }
}

fn what_happened(state: BrakeState, held_for: Duration) -> String {
    let length = in_whole_seconds(held_for);
    match state {
        BrakeState::Refusing => format!(
            "The app has been refusing runs for {length}. Each refused event is tried again after a pause of up to 30s, and spends no attempt, so work goes on by itself once the app is back."
        ),
        BrakeState::Failing => format!(
            "Runs have been failing for {length}. Each event is tried again after its back-off, and keeps its last attempt until a run succeeds, for up to 15 minutes."
        ),
        BrakeState::Recovering => "The app was in trouble, and is being given work again.".into(),
    }
}

fn what_is_next(brake: &Brake, limit: Option<u32>, now: Timestamp) -> String {
    let Some((limit, rises_at)) = limit.and_then(|it| Some((it, brake.room_at(it, now)?))) else {
        return String::new();
    };
    let allowed =
        if limit == 0 { "None may start".into() } else { format!("At most {limit} may run") };
    let (wait, next) =
        (in_whole_seconds(rises_at.since(now)), brake.limit(rises_at).unwrap_or(limit));
    format!(
        " {allowed} now, and {next} in {wait}. The room then keeps doubling, unless there is more trouble."
    )
}

fn in_whole_seconds(length: Duration) -> String {
    brief_duration(Duration::from_secs(millis(length).div_ceil(1000).max(1)))
}

#[cfg(test)]
mod tests {
    use tidegate_core::Sign;
    use tidegate_runtime::model::Tag;

    use super::*;

    #[test]
    fn the_words_follow_the_limit_as_it_grows() {
        let (mut brake, at) = (Brake::default(), Timestamp(50_000));
        for who in ["a", "b", "c"] {
            let sign = Sign::Trouble { started: at, ended: at, is_refusal: true };
            brake.note(sign, Tag::of(who), 0, at);
        }
        let words = |later| {
            let now = Timestamp(at.0 + later);
            what_is_next(&brake, brake.limit(now), now)
        };
        assert!(words(0).starts_with(" None may start now, and 1 in 1s."), "{}", words(0));
        assert!(words(3200).starts_with(" At most 4 may run now, and 8 in 1s."), "{}", words(3200));
        assert_eq!(words(60_000), "");
    }
}
