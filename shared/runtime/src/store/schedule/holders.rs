//! A set of permits in one item. As with slots, taking one and giving it back are both safe to
//! repeat. A holder is a run's id, whose deadline is its first lease's. A run that outlasts that has
//! an attribute of its own beside the set, which says how far it has been renewed.

use super::{FORMAT_VERSION, Schedule};
use crate::model::{CLOCK_SKEW, Ticket, Timestamp};
use crate::ports::{CallError, Item, Write, Written};

/// Keeps an update expression well within DynamoDB's 4 KB.
const REMOVALS_AT_ONCE: usize = 100;

/// An item's permits, as read.
#[derive(Clone, Debug, Default)]
pub struct Holders {
    /// Each run, and when its lease ends.
    leases: Vec<(Ticket, Timestamp)>,
    /// A renewal after this may have been missed.
    asked_at: Timestamp,
}

impl Holders {
    pub(super) fn read(item: &Item, asked_at: Timestamp) -> Self {
        let lease = |run: Ticket| (run, item.time(&renewal_of(run)).unwrap_or(run.deadline()));
        Self { leases: item.tickets("runs").into_iter().map(lease).collect(), asked_at }
    }

    pub fn contains(&self, run: Ticket) -> bool {
        self.all().any(|it| it == run)
    }

    pub fn all(&self) -> impl Iterator<Item = Ticket> {
        self.leases.iter().map(|(run, _)| *run)
    }

    pub fn live(&self) -> impl Iterator<Item = Ticket> {
        self.those(false)
    }

    fn those(&self, have_lapsed: bool) -> impl Iterator<Item = Ticket> {
        let has_lapsed = |until: Timestamp| self.asked_at > until + CLOCK_SKEW;
        self.leases.iter().filter(move |it| has_lapsed(it.1) == have_lapsed).map(|it| it.0)
    }
}

/// The two keys of an item that holds permits.
pub(super) struct Holding {
    pub key: String,
    pub sort: String,
}

impl Holding {
    fn update(&self, expression: impl Into<String>) -> Write {
        Write::update(&self.key, expression).at(&self.sort).without_new_item()
    }
}

impl Schedule<'_> {
    pub(super) async fn take(
        &self,
        at: &Holding,
        run: Ticket,
        most: u32,
    ) -> Result<bool, CallError> {
        let take = at
            .update("SET v = :v ADD runs :runs")
            .only_if("attribute_not_exists(runs) OR size(runs) < :most OR contains(runs, :run)")
            .value(":v", FORMAT_VERSION)
            .value(":runs", [run])
            .value(":run", run)
            .value(":most", most);
        Ok(matches!(self.write(take).await?, Written::Applied(_)))
    }

    /// False if the run no longer holds its permit.
    pub(super) async fn extend(
        &self,
        at: &Holding,
        run: Ticket,
        until: Timestamp,
    ) -> Result<bool, CallError> {
        let extend = at
            .update("SET #renewal = :until")
            .only_if(
                "contains(runs, :run) AND (attribute_not_exists(#renewal) OR #renewal < :until)",
            )
            .name("#renewal", &renewal_of(run))
            .value(":run", run)
            .value(":until", until);
        Ok(match self.write(extend).await? {
            Written::Applied(_) => true,
            Written::Refused(item) => item.tickets("runs").contains(&run),
        })
    }

    pub(super) async fn remove(&self, at: &Holding, runs: &[Ticket]) -> Result<(), CallError> {
        let names = Vec::from_iter((0..runs.len()).map(|number| format!("#r{number}")));
        let removal = at
            .update(format!("DELETE runs :runs REMOVE {}", names.join(", ")))
            .only_if("attribute_exists(runs)")
            .value(":runs", runs);
        let named =
            |write: Write, (name, run): (&String, &Ticket)| write.name(name, &renewal_of(*run));
        self.write(names.iter().zip(runs).fold(removal, named)).await.map(drop)
    }

    /// Removes those of an item's `holders` that have lapsed, and counts the rest.
    pub(super) async fn live_among(
        &self,
        at: &Holding,
        holders: &Holders,
    ) -> Result<u32, CallError> {
        for lapsed in Vec::from_iter(holders.those(true)).chunks(REMOVALS_AT_ONCE) {
            self.remove(at, lapsed).await?;
        }
        Ok(holders.live().count() as u32)
    }
}

/// The run's random bits. An item is charged for its attributes' names too.
fn renewal_of(run: Ticket) -> String {
    hex::encode(&run.to_bytes()[11..])
}
