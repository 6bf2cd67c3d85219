//! Whether a tenant has ever been seen. Tidegate keeps no list of them, so this goes by what they
//! have left behind. It is a courtesy, and neither fails a change nor holds one up for long.

use std::collections::HashSet;
use std::time::Duration;

use futures::future::{join_all, try_join_all};
use tidegate_runtime::model::{Day, Tenant};
use tidegate_runtime::store::{Record, Usage};

use super::Deployment;

const SEARCH_TIMEOUT: Duration = Duration::from_secs(2);
/// Each takes a query for each of these days.
const MOST_LOOKED_UP: usize = 10;
const DAYS_LOOKED_AT: i64 = 7;

/// The tenants of the events table's first page, in lower case.
pub(super) struct OnRecord {
    pub tenants: HashSet<Tenant>,
    pub is_whole: bool,
}

impl Deployment {
    /// Those of `tenants` that have no event on record, or if the table is too large to tell, that
    /// have had no run in a week. On such a stack a long list is not looked up.
    pub async fn strangers_among(&self, tenants: &[Tenant]) -> Vec<Tenant> {
        if tenants.is_empty() {
            return Vec::new();
        }
        let OnRecord { tenants: seen, is_whole } = self.tenants_on_record().await;
        let unseen = tenants.iter().filter(|it| !seen.contains(&it.lowercased()));
        let unseen = Vec::from_iter(unseen.cloned());
        if is_whole {
            return unseen;
        }
        let few = if unseen.len() <= MOST_LOOKED_UP { unseen } else { Vec::new() };
        let idle = join_all(Vec::from_iter(few.iter().map(|it| self.has_been_idle(it)))).await;
        few.into_iter()
            .zip(idle)
            .filter_map(|(tenant, is_idle)| is_idle.then_some(tenant))
            .collect()
    }

    pub(super) async fn tenants_on_record(&self) -> OnRecord {
        let (backend, scan) = (&self.backend, || self.backend.events.scan(None));
        let page = backend.retry_until(backend.now() + SEARCH_TIMEOUT, scan).await.ok();
        let items = page.iter().flat_map(|page| &page.items);
        let tenants = items.filter_map(|item| Record::event_id(item.key())?.tenant());
        OnRecord {
            tenants: tenants.map(|it| it.lowercased()).collect(),
            is_whole: page.is_some_and(|page| page.next.is_none()),
        }
    }

    async fn has_been_idle(&self, tenant: &Tenant) -> bool {
        let now = self.backend.now();
        let usage = Usage::of(&self.backend, now + SEARCH_TIMEOUT);
        let days = (0..=DAYS_LOOKED_AT).map(|ago| Day::of(now).plus(-ago));
        let pages =
            try_join_all(Vec::from_iter(days.map(|day| usage.page(day, Some(tenant), None))));
        pages.await.is_ok_and(|pages| pages.iter().all(|page| page.runs.is_empty()))
    }
}
