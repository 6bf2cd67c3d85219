//! Who gets a free permit. Every worker that sees the same pool agrees.

use crate::Timestamp;

#[derive(Clone, Debug)]
pub struct Pool {
    pub workers: u32,
    pub running: u32,
    /// How many more each target's brake lets start.
    pub room_at_targets: Vec<u32>,
}

/// A tenant that may have events in line.
#[derive(Clone, Copy, Debug)]
pub struct Contender {
    pub target: usize,
    pub running: u32,
    pub waiting: u32,
    pub weight: u32,
    /// The most that it may run now, by its cap, its brake or a pause.
    pub most: u32,
    /// It has had trouble in its target's outage. Only another tenant can show that to be over.
    pub goes_last: bool,
    pub served_at: Timestamp,
}

impl Pool {
    /// The last tenth of the workers goes only to tenants that have nothing running.
    pub fn limit_for_the_busy(&self) -> u32 {
        self.workers - headroom(self.workers)
    }

    pub fn has_room_for(&self, tenant: &Contender) -> bool {
        let limit = if tenant.running == 0 { self.workers } else { self.limit_for_the_busy() };
        self.running < limit
            && tenant.running < tenant.most
            && self.room_at_targets[tenant.target] > 0
    }
}

pub fn headroom(workers: u32) -> u32 {
    (workers / 10).max(u32::from(workers >= 4))
}

/// Whom each of the next `most` free permits goes to, as places in `contenders`. Counting what runs,
/// and not what starts, shares out worker time, so a tenant with slow runs gains nothing.
pub fn next_served(mut pool: Pool, contenders: &[Contender], most: usize) -> Vec<usize> {
    let mut tenants = contenders.to_vec();
    let next = || {
        let ready =
            tenants.iter().enumerate().filter(|(_, it)| it.waiting > 0 && pool.has_room_for(it));
        let (at, _) = ready.min_by(|(_, one), (_, other)| {
            let share = (one.running * other.weight).cmp(&(other.running * one.weight));
            one.goes_last
                .cmp(&other.goes_last)
                .then(share)
                .then(one.served_at.cmp(&other.served_at))
        })?;
        pool.running += 1;
        pool.room_at_targets[tenants[at].target] -= 1;
        tenants[at].running += 1;
        tenants[at].waiting -= 1;
        Some(at)
    };
    std::iter::from_fn(next).take(most).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    const FLOOD: Contender = Contender {
        target: 0,
        running: 0,
        waiting: 999,
        weight: 1,
        most: u32::MAX,
        goes_last: false,
        served_at: Timestamp(5),
    };

    fn pool(workers: u32, running: u32) -> Pool {
        Pool { workers, running, room_at_targets: vec![u32::MAX; 2] }
    }

    fn shares<const N: usize>(pool: Pool, contenders: [Contender; N]) -> [usize; N] {
        let given = next_served(pool, &contenders, usize::MAX);
        std::array::from_fn(|at| given.iter().filter(|whose| **whose == at).count())
    }

    #[test]
    fn a_tenth_is_kept_back_and_one_at_least_from_four_up() {
        let alone = |workers| shares(pool(workers, 0), [FLOOD])[0];
        assert_eq!([1, 3, 4, 19, 20, 50].map(alone), [1, 3, 3, 18, 18, 45]);
    }

    #[test]
    fn the_headroom_gives_one_each_to_tenants_with_nothing_running() {
        let busy = Contender { running: 45, ..FLOOD };
        assert_eq!(shares(pool(50, 45), [busy, FLOOD, FLOOD]), [0, 1, 1]);
    }

    #[test]
    fn shares_follow_the_weights_and_what_one_cannot_use_goes_to_the_rest() {
        let heavy = Contender { weight: 4, ..FLOOD };
        assert_eq!(shares(pool(50, 0), [heavy, FLOOD]), [36, 9]);
        assert_eq!(shares(pool(50, 0), [Contender { most: 2, ..heavy }, FLOOD]), [2, 43]);
        assert_eq!(shares(pool(50, 0), [Contender { waiting: 3, ..heavy }, FLOOD]), [3, 42]);
    }

    #[test]
    fn a_tie_goes_to_the_one_served_least_recently_unless_it_has_had_trouble() {
        let longer = Contender { served_at: Timestamp(4), ..FLOOD };
        assert_eq!(shares(pool(1, 0), [FLOOD, longer]), [0, 1]);
        assert_eq!(shares(pool(1, 0), [FLOOD, Contender { goes_last: true, ..longer }]), [1, 0]);
    }

    #[test]
    fn one_targets_brake_leaves_the_rest_to_the_other() {
        let braked = Pool { room_at_targets: vec![2, u32::MAX], ..pool(50, 0) };
        assert_eq!(shares(braked, [FLOOD, Contender { target: 1, ..FLOOD }]), [2, 43]);
    }
}
