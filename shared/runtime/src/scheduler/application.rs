//! A permit that is to be taken, and the limits within which it must fit.

use std::collections::BTreeSet;

use tidegate_core::Permit;

use crate::store::PoolState;

pub(super) struct Application {
    pub permit: Permit,
    pub pool_limit: u32,
    /// A shard holds more than its part of `pool_limit`, so room in another proves nothing.
    pub is_lopsided: bool,
    pub tenant_limit: Option<u32>,
    pub person_limit: Option<u32>,
    pub target_limit: Option<u32>,
}

impl Application {
    pub fn needs_a_count(&self) -> bool {
        self.tenant_limit.or(self.person_limit).or(self.target_limit).is_some()
            || self.permit.is_suspect
            || self.is_lopsided
    }

    /// Two permits for one event count once, since only one of them will be used.
    pub fn fits(&self, state: &PoolState) -> bool {
        let own = self.permit;
        let is_within = |limit: Option<u32>, is_counted: &dyn Fn(&Permit) -> bool| {
            let events = BTreeSet::from_iter(
                state.permits.iter().filter(|it| is_counted(it)).map(|it| it.ticket),
            );
            limit.is_none_or(|limit| events.len() as u32 <= limit)
        };
        let isolates =
            |it: &Permit| it.isolates_until().is_some_and(|time| time > own.granted_at());
        let inherited = state.inherited.runners().filter(|it| *it == own.tenant).count() as u32;
        let tenant_limit = self.tenant_limit.map(|limit| limit.saturating_sub(inherited));
        is_within(self.is_lopsided.then_some(self.pool_limit), &|_| true)
            && is_within(tenant_limit, &|it| it.tenant == own.tenant)
            && is_within(self.person_limit, &|it| {
                it.tenant == own.tenant && it.ticket.person() == own.ticket.person()
            })
            && is_within(self.target_limit, &|it| it.target == own.target)
            && is_within(own.is_suspect.then_some(1), &|it| it.target == own.target && isolates(it))
    }
}

#[cfg(test)]
mod tests {
    use aws_sdk_dynamodb::primitives::Blob;
    use aws_sdk_dynamodb::types::AttributeValue;

    use super::*;
    use crate::model::{Ticket, Timestamp};
    use crate::ports::Item;
    use crate::store::inherited::Permits;

    #[test]
    fn a_run_that_the_last_release_began_counts_against_its_tenants_cap() {
        let deadline = Timestamp(60_000);
        let run = Blob::new(Ticket::new(deadline, 7 << 40).to_bytes());
        let shard = [("runs".to_owned(), AttributeValue::Bs(vec![run]))];
        let inherited = Permits::read(&[Item(shard.into())], Timestamp(0));
        let permit = Permit {
            ticket: Ticket::new(deadline, 1),
            tenant: inherited.runners().next().unwrap(),
            target: 0,
            is_suspect: false,
            shard: 0,
            granted_second: 0,
            nonce: [0; 3],
        };
        let state = PoolState { permits: vec![permit], inherited, brakes: Vec::new(), timer: None };
        let fits = |cap| {
            let (tenant_limit, person_limit, target_limit) = (Some(cap), None, None);
            Application {
                permit,
                pool_limit: 50,
                is_lopsided: false,
                tenant_limit,
                person_limit,
                target_limit,
            }
            .fits(&state)
        };
        assert_eq!([1, 2].map(fits), [false, true]);
    }
}
