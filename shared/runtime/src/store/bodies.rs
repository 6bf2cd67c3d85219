//! The bodies of unfinished events and dead letters, compressed. They have a table of their own, with
//! no backups, so that a body which is deleted is gone. Apart from the event's state, they also add
//! nothing to the cost of each change to that.

use bytes::Bytes;
use futures::future::try_join_all;
use serde::{Deserialize, Serialize};

use super::STATE_LIFE;
use crate::model::{Envelope, Tenant, Ticket, Timestamp, compress, decompress};
use crate::ports::{Backend, CallError, Item, Write};

const FORMAT_VERSION: u32 = 1;
/// An item may be 400 KB.
const PART_BYTES: usize = 350_000;

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct BodySize {
    /// Before it was compressed.
    pub bytes: usize,
    parts: usize,
}

impl BodySize {
    pub(super) const ONE_ITEM: Self = Self { bytes: 0, parts: 1 };

    pub(super) fn fits_one_item(body: &[u8]) -> bool {
        body.len() < PART_BYTES / 2 || compress(body).len() <= PART_BYTES
    }
}

/// For one step of work, all of whose calls share a deadline.
#[derive(Clone, Copy)]
pub struct Bodies<'a> {
    backend: &'a Backend,
    deadline: Timestamp,
}

impl<'a> Bodies<'a> {
    pub fn of(backend: &'a Backend, deadline: Timestamp) -> Self {
        Self { backend, deadline }
    }

    pub async fn put<Body>(
        self,
        envelope: &Envelope<Body>,
        body: &[u8],
    ) -> Result<BodySize, CallError> {
        let (ticket, tenant) = (envelope.ticket, Some(&envelope.event.tenant));
        self.put_under(&name_of(ticket), tenant, body, ticket.deadline() + STATE_LIFE).await
    }

    /// None once it has been deleted.
    pub async fn get(self, envelope: &Envelope<BodySize>) -> Result<Option<Bytes>, CallError> {
        self.get_under(&name_of(envelope.ticket), envelope.body).await
    }

    pub async fn delete(self, envelope: &Envelope<BodySize>) -> Result<(), CallError> {
        self.delete_under(&name_of(envelope.ticket), envelope.body).await
    }

    /// Every item of the table says whose it is, so that an erasure finds one that nothing else names.
    pub fn tenant_of(item: &Item) -> Option<Tenant> {
        item.text("tenant")?.parse().ok()
    }

    /// None unless the item is a part of the body of an event in flight.
    pub fn ticket_of(item: &Item) -> Option<Ticket> {
        item.key().strip_prefix("body#")?.split('#').next()?.to_owned().try_into().ok()
    }

    pub async fn delete_item(self, item: &Item) -> Result<(), CallError> {
        self.write(Write::delete(item.key())).await
    }

    pub(super) async fn put_under(
        self,
        name: &str,
        tenant: Option<&Tenant>,
        body: &[u8],
        expires: Timestamp,
    ) -> Result<BodySize, CallError> {
        let (compressed, tenant) =
            (compress(body), tenant.map(Tenant::to_string).unwrap_or_default());
        let put = |(number, part): (usize, &[u8])| {
            let put = Write::update(
                &key(name, number),
                "SET v = :v, gzip = :part, tenant = :tenant, expires_at = :expires",
            )
            .value(":v", FORMAT_VERSION)
            .value(":tenant", tenant.as_str())
            .value(":part", part.to_vec())
            .value(":expires", expires.seconds());
            self.write(put.without_new_item())
        };
        let puts = Vec::from_iter(compressed.chunks(PART_BYTES).enumerate().map(put));
        Ok(BodySize { bytes: body.len(), parts: try_join_all(puts).await?.len() })
    }

    pub(super) async fn get_under(
        self,
        name: &str,
        size: BodySize,
    ) -> Result<Option<Bytes>, CallError> {
        let get = async |key: String| {
            self.backend.retry_until(self.deadline, || self.backend.bodies.get(&key)).await
        };
        let items = try_join_all(keys(name, size).into_iter().map(get)).await?;
        let parts: Option<Vec<_>> = items.iter().map(|item| item.bytes("gzip")).collect();
        let body = parts.map(|parts| decompress(&parts.concat())).transpose();
        body.map_err(|why| CallError::Failed(why.to_string()))
    }

    pub(super) async fn first_item_under(self, name: &str) -> Result<Item, CallError> {
        let key = key(name, 0);
        self.backend.retry_until(self.deadline, || self.backend.bodies.get(&key)).await
    }

    pub(super) async fn delete_under(self, name: &str, size: BodySize) -> Result<(), CallError> {
        let deletes =
            Vec::from_iter(keys(name, size).iter().map(|key| self.write(Write::delete(key))));
        try_join_all(deletes).await.map(drop)
    }

    async fn write(self, write: Write) -> Result<(), CallError> {
        self.backend
            .retry_until(self.deadline, || self.backend.bodies.write(&write))
            .await
            .map(drop)
    }
}

fn name_of(ticket: Ticket) -> String {
    format!("body#{ticket}")
}

fn keys(name: &str, size: BodySize) -> Vec<String> {
    (0..size.parts).map(|number| key(name, number)).collect()
}

fn key(name: &str, part: usize) -> String {
    format!("{name}#{part}")
}
