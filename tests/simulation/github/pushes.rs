//! Pushes to a pull request, which outdate each other.

use tidegate_tests::samples::Sample::{GithubIssue, GithubSynchronize};

use super::{event, mention_in_the_first_conversation, parked_too_long, turned_on};
use crate::scenario::{Scenario, ms};
use crate::traffic::seconds;
use crate::{check, require};

#[test]
fn of_the_pushes_that_wait_only_the_newest_runs() {
    for (strategy, expected) in [
        ("queue", &[0, 4][..]),
        ("debounce", &[4]),
        ("serial", &[0, 1, 2, 4, 3]),
        ("drop", &[0, 1, 2, 4, 3]),
        ("burst", &[0, 1, 2, 4, 3]),
    ] {
        let push = |number: u64| {
            let mut push = event(GithubSynchronize, 1, ms(600 * number), seconds(8));
            push.draft = push.draft.in_conversation(1).sent_by(&number.to_string());
            // GitHub keeps no order.
            push.deliveries[0] += if number == 3 { seconds(3) } else { ms(0) };
            push
        };
        let mut scenario = turned_on(Scenario::new(50, 0, (0..5).map(push).collect()));
        scenario.set("STRATEGY", strategy);
        scenario.set("DEBOUNCE_INTERVAL", "3s");
        let ending = check(&scenario, strategy);
        let ran =
            Vec::from_iter(ending.calls_to_app.iter().map(|it| it.person.parse::<u64>().unwrap()));
        require(ran == expected, "Conversations", format!("under {strategy}, {ran:?} ran"));
    }
}

/// GitHub's clock is a minute ahead, and the first push is delivered again while it waits.
#[test]
fn a_push_that_is_dated_ahead_gives_way_to_no_copy_of_itself_and_outdates_no_later_one() {
    for (comes_again, pushes) in [(true, &[(67, 7)][..]), (false, &[(67, 7), (9, 9)])] {
        let push = |(dated, delivered): &(u64, u64)| {
            let mut push = event(GithubSynchronize, 1, seconds(*dated), ms(10));
            (push.draft.conversation, push.deliveries) = (Some(1), vec![seconds(*delivered)]);
            push.deliveries.extend(comes_again.then_some(seconds(10)));
            push
        };
        let events = pushes.iter().map(push).chain([mention_in_the_first_conversation(seconds(7))]);
        let mut scenario = turned_on(Scenario::new(5, 0, events.collect()));
        scenario.set("STRATEGY", "queue");
        let superseded = check(&scenario, "the pushes").count_of("outcome superseded");
        require(superseded == 0, "No silent loss", "the newest push is superseded");
    }
}

/// The newer is parked, or has run before the older comes.
#[test]
fn a_push_that_has_been_overtaken_does_not_run() {
    for (limit, delay) in [(50, seconds(30)), (1, ms(0))] {
        let mut pushes = [1, 2].map(|at| event(GithubSynchronize, 1, seconds(at), seconds(1)));
        pushes.iter_mut().for_each(|it| it.draft.conversation = Some(1));
        pushes[0].deliveries[0] += delay;
        let events = [&pushes[..], &[event(GithubIssue, 2, ms(0), seconds(5))]].concat();
        let mut scenario = turned_on(Scenario::new(limit, 0, events));
        scenario.set("STRATEGY", "queue");
        let superseded = check(&scenario, "the pushes").count_of("outcome superseded");
        require(superseded == 1, "Conversations", "a push runs though a newer was accepted");
    }
}

#[test]
fn of_the_pushes_that_are_parked_too_long_only_the_newest_is_a_dead_letter() {
    for (strategy, expected) in [("queue", (2, 1)), ("serial", (0, 3))] {
        let mut pushes = [20, 21, 22].map(|at| event(GithubSynchronize, 1, seconds(at), ms(10)));
        pushes.iter_mut().for_each(|it| it.draft.conversation = Some(1));
        let ending = parked_too_long(pushes.into(), strategy);
        let seen = (ending.count_of("outcome superseded"), ending.dead_letters());
        require(seen == expected, "Conversations", format!("{seen:?} were superseded and dead"));
    }
}
