//! Budgets in money, with no faults.

use tidegate_runtime::model::{Budget, Money, Plan};

use crate::scenario::{Place, Scenario};
use crate::traffic::{Traffic, seconds};
use crate::{check, require};

/// The app says what a run cost only as it ends, which is just when its permit starts the next.
#[test]
fn the_run_that_uses_up_a_budget_is_the_last_to_start() {
    for seed in 0..10 {
        let traffic = Traffic::new(seed).add("T", 1, 6, seconds(0)..seconds(1), seconds(4));
        let mut scenario = Scenario {
            seed,
            cost_of_a_step: Money(1_000_000),
            default_plan: Plan { spend: Budget::parse_renewing("3/month").ok(), ..Plan::default() },
            replays_at_last: false,
            ..traffic.through(1)
        };
        scenario.place_app(Place::Url);
        let runs = check(&scenario, "the budget").calls_to_app.len();
        require(runs == 3, "Budgets", format!("{runs} runs of 1 started on a budget of 3"));
    }
}
