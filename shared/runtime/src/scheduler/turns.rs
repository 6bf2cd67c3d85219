//! Who is next. It is a pure function of a snapshot, so every worker that sees the same agrees.

use crate::model::Timestamp;

#[derive(Clone, Copy, Debug)]
pub struct Pool {
    pub workers: u32,
    pub headroom: u32,
    pub running: u32,
    /// What the app can take.
    pub window: u32,
}

/// A tenant, as the snapshot has it.
#[derive(Clone, Copy, Debug)]
pub struct Contender {
    pub running: u32,
    pub waiting: u32,
    pub weight: u32,
    /// The most that it may run now, by its cap, its window, a hold or a pause.
    pub most: u32,
    pub served_at: Timestamp,
}

impl Pool {
    pub fn limit(self) -> u32 {
        self.workers.min(self.window)
    }

    pub fn limit_for_the_busy(self) -> u32 {
        (self.workers - self.headroom).min(self.window)
    }

    pub fn has_room_for(self, tenant: &Contender) -> bool {
        let limit = if tenant.running == 0 { self.limit() } else { self.limit_for_the_busy() };
        self.running < limit && tenant.running < tenant.most
    }
}

/// The last tenth of the workers, which goes only to tenants that have nothing running.
pub fn headroom(workers: u32) -> u32 {
    (workers / 10).max(u32::from(workers >= 4))
}

/// How many of the free permits go to each of `contenders`. Counting what runs, and not what
/// starts, shares out worker time, so a tenant with slow runs gains nothing.
pub fn turns(mut pool: Pool, contenders: &[Contender]) -> Vec<u32> {
    let (mut tenants, mut turns) = (contenders.to_vec(), vec![0; contenders.len()]);
    loop {
        let ready =
            tenants.iter().enumerate().filter(|(_, it)| it.waiting > 0 && pool.has_room_for(it));
        let next = ready.min_by(|(_, one), (_, other)| {
            let share = (one.running * other.weight).cmp(&(other.running * one.weight));
            share.then(one.served_at.cmp(&other.served_at))
        });
        let Some((at, _)) = next else { return turns };
        pool.running += 1;
        tenants[at].running += 1;
        tenants[at].waiting -= 1;
        turns[at] += 1;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const FLOOD: Contender =
        Contender { running: 0, waiting: 999, weight: 1, most: u32::MAX, served_at: Timestamp(5) };

    fn pool(workers: u32, running: u32) -> Pool {
        Pool { workers, headroom: headroom(workers), running, window: u32::MAX }
    }

    #[test]
    fn a_tenth_is_kept_back_and_one_at_least_from_four_up() {
        let alone = |workers| turns(pool(workers, 0), &[FLOOD])[0];
        assert_eq!([1, 3, 4, 19, 20, 50].map(alone), [1, 3, 3, 18, 18, 45]);
    }

    #[test]
    fn the_headroom_gives_one_each_to_tenants_with_nothing_running() {
        let busy = Contender { running: 45, ..FLOOD };
        assert_eq!(turns(pool(50, 45), &[busy, FLOOD, FLOOD]), [0, 1, 1]);
    }

    #[test]
    fn shares_follow_the_weights_and_what_one_cannot_use_goes_to_the_rest() {
        let heavy = Contender { weight: 4, ..FLOOD };
        assert_eq!(turns(pool(50, 0), &[heavy, FLOOD]), [36, 9]);
        assert_eq!(turns(pool(50, 0), &[Contender { most: 2, ..heavy }, FLOOD]), [2, 43]);
        assert_eq!(turns(pool(50, 0), &[Contender { waiting: 3, ..heavy }, FLOOD]), [3, 42]);
    }

    #[test]
    fn a_tie_goes_to_the_one_served_least_recently_and_the_window_bounds_everyone() {
        let longer = Contender { served_at: Timestamp(4), ..FLOOD };
        assert_eq!(turns(Pool { window: 1, ..pool(50, 0) }, &[FLOOD, longer]), [0, 1]);
    }
}
