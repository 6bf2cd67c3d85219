//! What waits for one platform's connectors outside any line, since it needs no permit: stops,
//! notices, and questions, whose senders are waiting for the app's answer.
//!
//! A question and its answer hold users' text, so they are in the bodies table, until the one who asked deletes them.

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use super::{Bell, Bodies, BodySize, Need};
use crate::model::{Adapter, Tenant, Ticket, Timestamp};
use crate::ports::{Backend, CallError, Item, Start, Write, Written};

const FORMAT_VERSION: u32 = 1;
const ERRANDS_IN_A_PAGE: usize = 16;

/// Each is known by a ticket: its event's, or for a question, one that ends when its sender stops waiting.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Errand {
    Question(Ticket, BodySize),
    /// With its latest start.
    Run(Ticket, Timestamp),
}

pub enum Answered {
    InTime,
    TooLate,
    /// It does not fit one item, and its reader looks for no more than that.
    TooLarge,
}

impl Errand {
    pub fn expires_at(self) -> Timestamp {
        match self {
            Self::Question(id, _) => id.deadline(),
            Self::Run(_, latest_start) => latest_start,
        }
    }

    /// Questions come first, and then whatever has the least time left.
    fn sort_key(self) -> String {
        match self {
            Self::Question(id, _) => format!("question#{:015}#{id}", self.expires_at().0),
            Self::Run(ticket, _) => format!("run#{:015}#{ticket}", self.expires_at().0),
        }
    }
}

/// For one step of work, all of whose calls share a deadline.
#[derive(Clone, Copy)]
pub struct Errands<'a> {
    backend: &'a Backend,
    platform: Adapter,
    deadline: Timestamp,
}

impl<'a> Errands<'a> {
    pub fn of(backend: &'a Backend, platform: Adapter, deadline: Timestamp) -> Self {
        Self { backend, platform, deadline }
    }

    pub async fn first(self) -> Result<Vec<Errand>, CallError> {
        let key = self.key();
        let query = || self.backend.schedule.query(&key, Start::First, ERRANDS_IN_A_PAGE);
        let read = |item: &Item| serde_json::from_str(item.text("errand")?).ok();
        Ok(self
            .backend
            .retry_until(self.deadline, query)
            .await?
            .items
            .iter()
            .filter_map(read)
            .collect())
    }

    /// Lists it, and then rings.
    pub async fn add(self, errand: Errand) -> Result<(), CallError> {
        let add = Write::update(&self.key(), "SET v = :v, errand = :errand, expires_at = :expires")
            .at(&errand.sort_key())
            .value(":v", FORMAT_VERSION)
            .value(":errand", &*serde_json::to_string(&errand).expect("it is plain data"))
            .value(":expires", errand.expires_at().seconds() + 1);
        self.write(add.without_new_item()).await?;
        let bell = Bell::new(self.platform, Need::Nothing, self.backend.now());
        bell.ring(self.backend, self.deadline).await
    }

    /// True for only one caller.
    pub async fn remove(self, errand: Errand) -> Result<bool, CallError> {
        let remove = Write::delete(&self.key()).at(&errand.sort_key());
        let removed = self.write(remove.only_if("attribute_exists(errand)")).await?;
        Ok(matches!(removed, Written::Applied(_)))
    }

    /// Removes it, and any text that it has.
    pub async fn discard(self, errand: Errand) -> Result<(), CallError> {
        let text = async {
            let Errand::Question(id, size) = errand else { return Ok(()) };
            let (bodies, names) = (self.bodies(), [question(id), answer(id)]);
            futures::try_join!(
                bodies.delete_under(&names[0], size),
                bodies.delete_under(&names[1], BodySize::ONE_ITEM)
            )
            .map(drop)
        };
        futures::try_join!(self.remove(errand), text).map(drop)
    }

    pub async fn put_question(
        self,
        id: Ticket,
        tenant: Option<&Tenant>,
        text: &[u8],
    ) -> Result<Errand, CallError> {
        let size = self.bodies().put_under(&question(id), tenant, text, id.deadline()).await?;
        Ok(Errand::Question(id, size))
    }

    /// None if another connector has taken it, or its sender has given up.
    pub async fn take_question(
        self,
        id: Ticket,
        size: BodySize,
    ) -> Result<Option<Bytes>, CallError> {
        let name = question(id);
        let (is_won, text) = futures::try_join!(
            self.remove(Errand::Question(id, size)),
            self.bodies().get_under(&name, size)
        )?;
        Ok(text.filter(|_| is_won))
    }

    pub async fn put_answer(
        backend: &Backend,
        id: Ticket,
        text: &[u8],
    ) -> Result<Answered, CallError> {
        if !BodySize::fits_one_item(text) {
            return Ok(Answered::TooLarge);
        } else if backend.now() >= id.deadline() {
            return Ok(Answered::TooLate);
        }
        // It is its question's tenant's, so that an erasure finds one that has outlived its sender.
        let bodies = Bodies::of(backend, id.deadline());
        let question = bodies.first_item_under(&question(id)).await?;
        if question.0.is_empty() {
            return Ok(Answered::TooLate);
        }
        let tenant = Bodies::tenant_of(&question);
        bodies.put_under(&answer(id), tenant.as_ref(), text, id.deadline()).await?;
        Ok(Answered::InTime)
    }

    pub async fn answer_to(self, id: Ticket) -> Result<Option<Bytes>, CallError> {
        self.bodies().get_under(&answer(id), BodySize::ONE_ITEM).await
    }

    fn bodies(self) -> Bodies<'a> {
        Bodies::of(self.backend, self.deadline)
    }

    async fn write(self, write: Write) -> Result<Written, CallError> {
        self.backend.retry_until(self.deadline, || self.backend.schedule.write(&write)).await
    }

    fn key(self) -> String {
        format!("errands#{}", self.platform)
    }
}

fn question(id: Ticket) -> String {
    format!("question#{id}")
}

fn answer(id: Ticket) -> String {
    format!("answer#{id}")
}
