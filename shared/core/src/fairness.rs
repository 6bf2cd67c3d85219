//! Who gets a free permit. Every worker that sees the same pool agrees.

use std::collections::BTreeMap;
use std::time::Duration;

use crate::{PersonTag, Timestamp};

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
    /// How many of those, from the first, are each of a person who has nothing running.
    pub idle_people: u32,
    pub weight: u32,
    /// The most that it may run now, by its cap, its brake or a pause.
    pub most: u32,
    /// It has had trouble in its target's outage. Only another tenant can show that to be over.
    pub goes_last: bool,
    pub served_at: Timestamp,
}

impl Pool {
    /// The last tenth of the workers goes only to tenants and people that have nothing running.
    pub fn limit_for_the_busy(&self) -> u32 {
        self.workers - headroom(self.workers)
    }

    /// Half of that tenth is for tenants alone, so that one with many people cannot take it all.
    pub fn limit_for_idle_people(&self) -> u32 {
        self.workers - headroom(self.workers).div_ceil(2)
    }

    pub fn has_room_for(&self, tenant: &Contender) -> bool {
        let limit = match (tenant.running, tenant.idle_people) {
            (0, _) => self.workers,
            (_, 1..) => self.limit_for_idle_people(),
            _ => self.limit_for_the_busy(),
        };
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
        tenants[at].idle_people = tenants[at].idle_people.saturating_sub(1);
        Some(at)
    };
    std::iter::from_fn(next).take(most).collect()
}

/// How long each run of each of one tenant's people has lasted, and the most runs that each may have.
#[derive(Clone, Debug, Default)]
pub struct People {
    pub running: BTreeMap<PersonTag, Vec<Duration>>,
    pub cap: Option<u32>,
}

impl People {
    pub fn running_for(&self, person: PersonTag) -> u32 {
        self.running.get(&person).map_or(0, |runs| runs.len() as u32)
    }

    /// How long since they were last served, for the length of their runs. Ten people cannot have equal
    /// parts of 45 workers, so ties decide who has the odd one. By the line, the same five always would,
    /// and by the plain time, those whose runs are long. Length counts for a little more than its own
    /// part, since one with short runs soon gives the odd worker back, and must wait for another tie.
    fn wait_of(&self, person: PersonTag) -> f64 {
        let lengths = || self.running.get(&person).into_iter().flatten();
        let (Some(shortest), Some(longest)) = (lengths().min(), lengths().max()) else {
            return 0.0;
        };
        shortest.as_secs_f64() / longest.as_secs_f64().max(1.0).powf(1.25)
    }

    pub fn cap_of(&self, person: PersonTag) -> Option<u32> {
        self.cap.filter(|_| person != PersonTag::NOBODY)
    }

    pub fn may_start(&self, person: PersonTag) -> bool {
        self.cap_of(person).is_none_or(|cap| self.running_for(person) < cap)
    }

    /// Puts a tenant's `line` in the order of service: the person with the fewest running goes first,
    /// then the one who has waited longest, and then the line decides. Each comes with how many its person would be running before it.
    /// Those that would pass their person's cap are left out.
    pub fn in_turn<T>(&self, line: Vec<T>, person_of: impl Fn(&T) -> PersonTag) -> Vec<(u32, T)> {
        let (mut people, mut turns) = (self.clone(), Vec::new());
        for waiter in line {
            let person = person_of(&waiter);
            if people.may_start(person) {
                turns.push((people.running_for(person), people.wait_of(person), waiter));
                people.running.entry(person).or_default().push(Duration::ZERO);
            }
        }
        turns.sort_by(|one, other| one.0.cmp(&other.0).then(other.1.total_cmp(&one.1)));
        turns.into_iter().map(|(running, _, waiter)| (running, waiter)).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const FLOOD: Contender = Contender {
        target: 0,
        running: 0,
        waiting: 999,
        idle_people: 0,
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
    fn the_smaller_half_of_the_headroom_is_for_people_with_nothing_running() {
        let crowd = Contender { running: 45, idle_people: 9, ..FLOOD };
        assert_eq!(shares(pool(50, 45), [crowd]), [2]);
        assert_eq!(shares(pool(50, 45), [Contender { idle_people: 1, ..crowd }]), [1]);
        assert_eq!(shares(pool(10, 9), [Contender { running: 9, ..crowd }]), [0]);
    }

    #[test]
    fn the_person_with_the_fewest_running_goes_first_and_none_passes_the_cap() {
        let tag = |name: &&str| PersonTag::of(Some(&name[..1]).filter(|it| *it != "-"));
        let people =
            People { running: [(tag(&"a"), vec![Duration::from_secs(1); 2])].into(), cap: Some(3) };
        let line = vec!["a1", "a2", "b1", "b2", "c1", "-1", "-2", "-3", "-4"];
        let served = Vec::from_iter(people.in_turn(line, tag).into_iter().map(|it| it.1));
        assert_eq!(served, ["b1", "c1", "-1", "b2", "-2", "a1", "-3", "-4"]);
    }

    #[test]
    fn a_tie_between_people_goes_to_the_longest_wait_for_the_length_of_their_runs() {
        let tag = |name: &&str| PersonTag::of(Some(name));
        let runs = [("served", [1, 60]), ("slow", [100, 600]), ("quick", [5, 10])];
        let running = runs.map(|(name, ages)| (tag(&name), ages.map(Duration::from_secs).into()));
        let people = People { running: running.into(), cap: None };
        let served = people.in_turn(vec!["served", "slow", "quick"], tag);
        assert_eq!(served, [(2, "quick"), (2, "slow"), (2, "served")]);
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
