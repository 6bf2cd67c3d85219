//! Exact spend: every total is the sum of what its runs reported. And a budget is passed only by what
//! runs spend between two reports, and stops nothing while some of it is left.

use std::collections::BTreeMap;

use tidegate_runtime::model::{Budget, Day, Money, Summary, Timestamp, name};
use tidegate_runtime::ports::Item;

use super::allowances::{LOST_COST, UNCHARGED_HEARTBEAT, UNSEEN_BUDGET};
use super::{CLOCK_SKEW, Caller, Heard, Promises, Run, Subject, short};

/// One run's running total, as its app knows it.
#[derive(Clone, Default)]
pub struct Costs {
    /// The highest that it has sent.
    pub sent: Money,
    /// The highest that the gate has answered, with 200 or 410.
    answered: Money,
    /// Each that a heartbeat carried, with when that was answered.
    charged: Vec<(Money, Timestamp)>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Whose {
    Event,
    Person,
    Customer,
}

impl Promises {
    /// Adds to the run's total, and gives that.
    pub fn spend(&mut self, number: usize, amount: Money) -> Money {
        let run = &mut self.runs[number];
        run.costs.sent = run.costs.sent + amount;
        if let Some(reporting) = run.reporting.as_mut().filter(|_| amount > Money::ZERO) {
            reporting.may_have_saved = true;
        }
        run.costs.sent
    }

    pub fn cost_answered(
        &mut self,
        number: usize,
        cost: Money,
        is_a_heartbeat: bool,
        heard: Heard,
        by: Caller,
        now: Timestamp,
    ) {
        let is_charged = !(is_a_heartbeat && self.excuses_caller(UNCHARGED_HEARTBEAT, by, now));
        let costs = &mut self.runs[number].costs;
        costs.answered = costs.answered.max(if is_charged { cost } else { Money::ZERO });
        if !is_a_heartbeat {
            return;
        }
        costs.charged.extend(is_charged.then_some((cost, now)));
        self.told_of_a_budget
            .extend((heard == Heard::OverBudget).then_some(self.runs[number].ticket));
        let run = &self.runs[number];
        let known = |other: &Run| {
            if std::ptr::eq(other, run) { cost } else { self.surely_charged(other, by.began) }
        };
        promise!(
            self,
            heard != Heard::Wanted
                || !self.is_over_a_budget(&self.envelope(run.ticket).event, run.started, known)
                || self.excuses_caller(UNSEEN_BUDGET, by, now)
                || self.excuses(UNSEEN_BUDGET, Subject::Instance(by.instance), by.began..=now),
            "Budgets: {} is let go on, though a budget is gone",
            short(run.ticket)
        );
    }

    pub fn budgets_lifted(&mut self) {
        self.are_budgets_lifted = true;
    }

    /// For a run that is about to start.
    pub(super) fn has_funds(&self, run: &Run, event: &Summary) {
        let known = |other: &Run| self.surely_charged(other, run.worker.began);
        promise!(
            self,
            !self.is_over_a_budget(event, run.started, known),
            "Budgets: {} starts, though a budget is gone",
            event.id
        );
    }

    /// Whether all that has been sent could have used up one of the event's budgets, on any day.
    pub(super) fn may_be_over_a_budget(&self, event: &Summary) -> bool {
        self.budgets_of(event).any(|(whose, budget)| {
            self.runs_sharing(whose, event).map(|run| run.costs.sent).sum::<Money>() >= budget.limit
        })
    }

    fn is_over_a_budget(
        &self,
        event: &Summary,
        at: Timestamp,
        cost_of: impl Fn(&Run) -> Money,
    ) -> bool {
        let is_gone = |(whose, budget): (Whose, Budget)| {
            // By any clock, since a run near midnight may fall on either day.
            let period = |time: Timestamp| budget.period.end(Day::of(time));
            let ends = |time: Timestamp| [period(time - CLOCK_SKEW * 3), period(time + CLOCK_SKEW)];
            let is_of_the_period = |run: &&Run| {
                [ends(run.started), ends(at)].concat().iter().all(|it| *it == period(at))
            };
            self.runs_sharing(whose, event).filter(is_of_the_period).map(&cost_of).sum::<Money>()
                >= budget.limit
        };
        !self.are_budgets_lifted && self.budgets_of(event).any(is_gone)
    }

    /// What a heartbeat carried is charged before its answer, and all of it before its event ends.
    fn surely_charged(&self, run: &Run, before: Timestamp) -> Money {
        let has_ended = self.tickets[&run.ticket].ended.is_some_and(|at| at < before);
        let heartbeats =
            run.costs.charged.iter().filter(|(_, at)| *at < before).map(|(cost, _)| *cost);
        let is_over =
            has_ended && run.reporting.as_ref().is_none_or(|it| it.end_was_taken_by(before));
        heartbeats.chain(is_over.then(|| self.least_cost_of(run, before))).max().unwrap_or_default()
    }

    fn least_cost_of(&self, run: &Run, now: Timestamp) -> Money {
        let is_in_its_answer = run.reporting.is_none()
            && run.end.is_some_and(|(_, at)| at < run.started + self.configured.handler_timeout)
            && !(run.is_cut_off || run.may_go_on)
            && !self.excuses(
                LOST_COST,
                Subject::Invocation(run.worker.invocation),
                run.started..=now,
            );
        if is_in_its_answer { run.costs.sent } else { run.costs.answered }
    }

    fn budgets_of(&self, event: &Summary) -> impl Iterator<Item = (Whose, Budget)> {
        let plan = &self.configured.plan;
        let budgets = [
            (Whose::Event, plan.event_spend),
            (Whose::Person, plan.person_spend.filter(|_| event.person.is_some())),
            (Whose::Customer, plan.spend),
        ];
        let has_any = !event.is_outside_the_limits();
        budgets
            .into_iter()
            .filter_map(move |(whose, budget)| Some((whose, budget.filter(|_| has_any)?)))
    }

    fn runs_sharing<'a>(
        &'a self,
        whose: Whose,
        event: &'a Summary,
    ) -> impl Iterator<Item = &'a Run> {
        self.runs.iter().filter(move |run| {
            let other = &self.envelope(run.ticket).event;
            match whose {
                Whose::Event => other.id == event.id,
                Whose::Person => other.tenant == event.tenant && other.person == event.person,
                Whose::Customer => self.payer_of(other) == self.payer_of(event),
            }
        })
    }

    pub(super) fn payer_of(&self, event: &Summary) -> String {
        match self.configured.customers_tenants.contains(&event.tenant) {
            true => "customer:acme".into(),
            false => event.tenant.to_string(),
        }
    }

    /// Nothing is queued or running. `items` are the usage table's.
    pub fn spend_at_rest(&self, items: &[Item], now: Timestamp) {
        let mut totals = BTreeMap::<String, Money>::new();
        for item in items {
            let days = (1..=31).map(|day| item.money(&format!("d{day}")));
            let name = match item.sort_key().split('#').collect::<Vec<_>>()[..] {
                _ if item.key().starts_with("runs#") => "usage".into(),
                ["person", _month, id] => format!("{} {id}", item.key()),
                ["event", digest] => digest.into(),
                _ => item.sort_key().into(),
            };
            let total = totals.entry(name).or_default();
            *total = *total + days.sum() + item.money("cost");
        }
        let mut reported = BTreeMap::<String, [Money; 2]>::new();
        for run in &self.runs {
            let event = &self.envelope(run.ticket).event;
            let person =
                event.person.as_ref().map(|id| format!("spend#{} {id}", event.tenant.lowercased()));
            // A stop that passes a block is stored under no person.
            let is_unnamed =
                event.is_stop() && self.may_have_met_a_block(self.envelope(run.ticket), now);
            let person = person.map(|it| (it, is_unnamed));
            let own = person.into_iter().chain([(name::digest(event.id.as_str()), false)]);
            let own = own.filter(|_| !self.erasures.contains_key(&event.tenant));
            // A stop does not wait to learn who its tenant's customer is.
            let payers = [self.payer_of(event), event.tenant.to_string()];
            let is_in_doubt = event.is_stop()
                && payers[0] != payers[1]
                && self.excuses(LOST_COST, Subject::Stack, Timestamp(0)..=now);
            let shared =
                payers.into_iter().take(1 + usize::from(is_in_doubt)).map(|it| (it, is_in_doubt));
            for (name, is_in_doubt) in own.chain([("usage".into(), false)]).chain(shared) {
                let [least, most] = reported.entry(name).or_default();
                *least =
                    *least + if is_in_doubt { Money::ZERO } else { self.least_cost_of(run, now) };
                *most = *most + run.costs.sent;
            }
        }
        for (name, [least, most]) in reported {
            let total = totals.get(&name).copied().unwrap_or_default();
            promise!(
                self,
                (least..=most).contains(&total),
                "Exact spend: {name} has a total of {total}, and its runs reported from {least} to {most}"
            );
        }
        self.runs_are_counted(items, now);
    }

    fn runs_are_counted(&self, items: &[Item], now: Timestamp) {
        let counted = items.iter().filter(|it| it.number("ms").is_some()).count();
        let work = self.admissions().filter(|it| !it.event.is_outside_the_limits());
        let handled = work.clone().filter(|it| self.was_handled(it)).count();
        let starts = work.map(|it| match self.is_for_a_connector(it.ticket) {
            true => self.runs_of(it).count(),
            false => self.tickets[&it.ticket].starters.len(),
        });
        let starts: usize = starts.sum();
        promise!(
            self,
            (handled..=starts).contains(&counted),
            "Exact spend: usage has {counted} runs, of {handled} to {starts}"
        );
        let is_shared = |item: &&Item| !item.sort_key().starts_with("event#");
        let holds_a_run =
            |item: &&Item| item.0.keys().any(|name| name.starts_with('r') && name.len() == 17);
        for total in items.iter().filter(is_shared).filter(holds_a_run) {
            promise!(
                self,
                self.excuses(LOST_COST, Subject::Stack, Timestamp(0)..=now),
                "No leak: {} {} still holds a run",
                total.key(),
                total.sort_key()
            );
        }
    }
}
