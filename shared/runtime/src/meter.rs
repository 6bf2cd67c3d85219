//! What one run spends: it is charged, and weighed against its budgets. The workers and the
//! callbacks both do that through here.

use futures::future::try_join_all;
use tidegate_core::{Balance, Bill, Input, RunId, RunNews};

use crate::admission::must_be_heard;
use crate::model::{Account, Money, Summary, Terms, Timestamp};
use crate::ports::{Backend, CallError};
use crate::stepper::Stepper;
use crate::store::{StoredEvent, Total, Totals, Usage};
use crate::telemetry;

/// How a run's budgets stand.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Funds {
    Unbounded,
    Left(Money),
    Gone,
}

pub struct Meter<'a> {
    stepper: Stepper<'a>,
    event: Summary,
    account: Account,
    run: RunId,
}

/// How the budgets in `terms` stand for an account. With none, it reads nothing.
pub async fn balances(
    backend: &Backend,
    account: &Account,
    terms: &Terms,
    deadline: Timestamp,
) -> Result<Vec<Balance>, CallError> {
    let totals = Totals::of(backend, deadline);
    let reads = Vec::from_iter(terms.budgets.iter().map(|(whose, _)| totals.read(account, *whose)));
    let totals = Vec::from_iter(try_join_all(reads).await?.into_iter().flatten());
    Ok(totals.iter().filter_map(|it| it.balance(terms, account.day)).collect())
}

impl<'a> Meter<'a> {
    /// `customer` and `started_at` are the run's own.
    pub fn of(
        stepper: Stepper<'a>,
        event: &StoredEvent,
        run: RunId,
        customer: Option<&str>,
        started_at: Timestamp,
    ) -> Self {
        let event = event.envelope.event.clone();
        Self { stepper, account: Account::of(&event, customer, started_at), event, run }
    }

    /// Charges an open run's running total, and says if it may go on. Once it may not, that is stored,
    /// so that the end which follows is not taken for the app's own failure.
    pub async fn report(&self, event: &mut StoredEvent, cost: Money) -> Result<Funds, CallError> {
        let balances = if cost > Money::ZERO {
            self.weigh(self.totals().charge(&self.account, self.run, cost).await?).await
        } else {
            self.balances_if_known().await
        };
        if let Some(overrun) = Balance::overrun(&balances) {
            self.stepper.apply(event, Input::Run(self.run, RunNews::OverBudget(overrun))).await?;
            return Ok(Funds::Gone);
        }
        Ok(match Balance::least_left(&balances) {
            _ if event.life.run().is_some_and(|it| it.overrun.is_some()) => Funds::Gone,
            Some(left) => Funds::Left(left),
            None => Funds::Unbounded,
        })
    }

    pub async fn record(&self, bill: &Bill) -> Result<(), CallError> {
        let usage = Usage::of(self.stepper.backend(), self.stepper.call_deadline());
        let reported = usage.note_end(&self.account, self.run, bill.ms).await?;
        self.close(reported.max(bill.cost)).await
    }

    /// For a cost that came with a word which did not end the run, or came after its end. `event` is
    /// as it stood after that word.
    pub async fn charge_unless_billed(
        &self,
        event: &StoredEvent,
        cost: Money,
    ) -> Result<(), CallError> {
        let (life, run) = (&event.life, self.run);
        if cost == Money::ZERO
            || life.unrecorded_usage().is_some_and(|(of, bill)| of == run && bill.cost >= cost)
        {
            Ok(())
        } else if life.run().is_some_and(|it| it.id == run) {
            self.weigh(self.totals().charge(&self.account, run, cost).await?).await;
            Ok(())
        } else {
            self.close(cost).await
        }
    }

    async fn close(&self, cost: Money) -> Result<(), CallError> {
        if cost > Money::ZERO {
            self.weigh(self.totals().close(&self.account, self.run, cost).await?).await;
        }
        Ok(())
    }

    /// Gives the balances of totals that have just been charged, and warns of those that run low.
    async fn weigh(&self, totals: Vec<Total>) -> Vec<Balance> {
        let (Some(terms), mut balances) = (self.terms().await, Vec::new()) else {
            return Vec::new();
        };
        for total in &totals {
            let Some(balance) = total.balance(&terms, self.account.day) else { continue };
            balances.push(balance);
            if balance.is_worth_a_warning() {
                match self.totals().claim_warning(total, balance).await {
                    Ok(true) => telemetry::budget_warning(&self.event, &self.account, balance),
                    Ok(false) => {}
                    Err(cause) => telemetry::step_failed("mark a warning", &cause),
                }
            }
        }
        balances
    }

    /// If they cannot be read, the run's next report looks again.
    async fn balances_if_known(&self) -> Vec<Balance> {
        let Some(terms) = self.terms().await else { return Vec::new() };
        let read =
            balances(self.stepper.backend(), &self.account, &terms, self.optional_read_by()).await;
        read.inspect_err(|it| telemetry::step_failed("read the budgets", it)).unwrap_or_default()
    }

    /// None if no budget can apply, or if the terms cannot be read.
    async fn terms(&self) -> Option<Terms> {
        if must_be_heard(&self.event) {
            return None;
        }
        let limits = &self.stepper.gate.limits;
        Some(limits.for_tenant(&self.event.tenant, self.optional_read_by()).await.ok()?.1)
    }

    fn optional_read_by(&self) -> Timestamp {
        let deadline = self.stepper.call_deadline();
        deadline - deadline.since(self.stepper.backend().now()) / 2
    }

    fn totals(&self) -> Totals<'a> {
        Totals::of(self.stepper.backend(), self.stepper.call_deadline())
    }
}
