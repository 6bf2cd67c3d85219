//! Each event's latest checkpoint. It can hold users' text, so it is kept with the bodies, and under
//! the event's first ticket, where a replay finds it.
//!
//! A save first takes a number from the event's state, which only the open run can do. The item then
//! takes no lower number than it has. So neither a run that was taken over nor a write that lands late
//! can replace a newer checkpoint, whatever the clocks say.

use tidegate_core::RunId;

use super::{Events, SHELF_LIFE, StoredEvent};
use crate::model::{Checkpoint, Envelope, Ticket, Timestamp};
use crate::ports::{Backend, CallError, Write};

const FORMAT_VERSION: u32 = 1;

/// For one step of work, all of whose calls share a deadline.
#[derive(Clone, Copy)]
pub struct Checkpoints<'a> {
    backend: &'a Backend,
    deadline: Timestamp,
}

impl<'a> Checkpoints<'a> {
    pub fn of(backend: &'a Backend, deadline: Timestamp) -> Self {
        Self { backend, deadline }
    }

    /// False if the run is over.
    pub async fn save(
        self,
        ticket: Ticket,
        run: RunId,
        checkpoint: &Checkpoint,
    ) -> Result<bool, CallError> {
        let events = Events::of(self.backend, self.deadline);
        let Some(event) = events.count_checkpoint(ticket, run).await? else { return Ok(false) };
        // Each replay counts from nothing, and comes after all the saves before it.
        let number = (event.envelope.replaces.len() as u64) << 32 | event.checkpoints;
        let update = "SET v = :v, saved = :json, save_number = :number, tenant = :tenant, expires_at = :expires";
        let put = Write::update(&key(&event.envelope), update)
            .only_if("attribute_not_exists(save_number) OR save_number < :number")
            .value(":v", FORMAT_VERSION)
            .value(":tenant", event.envelope.event.tenant.to_string().as_str())
            .value(":json", checkpoint.as_str())
            .value(":number", number)
            .value(":expires", expiry(&event));
        self.write(put).await?;
        // The event may have ended meanwhile, and found nothing to delete.
        match events.load(ticket).await? {
            Some(event) => self.delete_if_needless(&event).await.map(|()| true),
            None => Ok(true),
        }
    }

    pub async fn get(self, event: &StoredEvent) -> Result<Option<Checkpoint>, CallError> {
        if !event.may_have_a_checkpoint() {
            return Ok(None);
        }
        let key = key(&event.envelope);
        let item =
            self.backend.retry_until(self.deadline, || self.backend.bodies.get(&key)).await?;
        let checkpoint = item.text("saved").map(|json| Checkpoint::parse(json.as_bytes()));
        checkpoint.transpose().map_err(|why| CallError::Failed(why.to_string()))
    }

    /// A replay can come on its letter's last day, and may save nothing of its own.
    pub async fn keep_for_a_replay(self, event: &StoredEvent) -> Result<(), CallError> {
        if !event.envelope.is_replay() {
            return Ok(());
        }
        let keep = Write::update(&key(&event.envelope), "SET expires_at = :expires")
            .only_if("expires_at < :expires")
            .value(":expires", expiry(event));
        self.write(keep).await
    }

    /// Deletes it if the event is over, and cannot be replayed.
    pub async fn delete_if_needless(self, event: &StoredEvent) -> Result<(), CallError> {
        let is_needless = event.life.outcome().is_some_and(|it| !it.leaves_a_letter());
        if is_needless && event.may_have_a_checkpoint() {
            self.delete(&event.envelope).await?;
        }
        Ok(())
    }

    pub async fn delete<Body>(self, envelope: &Envelope<Body>) -> Result<(), CallError> {
        self.write(Write::delete(&key(envelope))).await
    }

    async fn write(self, write: Write) -> Result<(), CallError> {
        let write = write.without_new_item();
        self.backend
            .retry_until(self.deadline, || self.backend.bodies.write(&write))
            .await
            .map(drop)
    }
}

/// It lasts as long as any dead letter that the event may leave.
fn expiry(event: &StoredEvent) -> u64 {
    (event.ticket().deadline() + SHELF_LIFE).seconds()
}

fn key<Body>(envelope: &Envelope<Body>) -> String {
    format!("checkpoint#{}", envelope.first_ticket())
}
