//! Where an event is kept whole while it holds no slots: parked, or as a dead letter.
//!
//! A shelf is one partition of entries, sorted by tenant and then by age, so one tenant's can be
//! read without the rest. A body is written before its entry and deleted before it, so an entry with
//! no body has been dealt with, and whoever meets one removes it.

use std::time::Duration;

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use super::{Bodies, BodySize, Checkpoints};
use crate::model::{Envelope, Tenant, Timestamp, Unreadable, name};
use crate::ports::{Backend, CallError, Item, Start, Write, Written};

const FORMAT_VERSION: u32 = 1;

/// Whoever puts an event there again after this long may be making up for a worker that died.
const LENGTH_OF_A_RACE: Duration = Duration::from_secs(2);

pub const SHELF_LIFE: Duration = Duration::from_secs(14 * 24 * 3600);

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum Shelf {
    Parked,
    DeadLetters,
}

/// It holds no message text.
#[derive(Clone, Serialize, Deserialize)]
pub struct Entry {
    /// Its ticket, or a digest of a message that cannot be read.
    pub id: String,
    pub content: Content,
    size: BodySize,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Content {
    Event(Box<Envelope<()>>),
    /// With why. Its body is the whole message.
    Unreadable(String),
}

pub struct Entries {
    pub entries: Vec<Entry>,
    /// Where the next page begins, if there may be one.
    pub next: Option<String>,
}

/// For one step of work, all of whose calls share a deadline.
#[derive(Clone, Copy)]
pub struct OpenShelf<'a> {
    shelf: Shelf,
    backend: &'a Backend,
    deadline: Timestamp,
}

impl Shelf {
    pub fn open(self, backend: &Backend, deadline: Timestamp) -> OpenShelf<'_> {
        OpenShelf { shelf: self, backend, deadline }
    }

    pub fn key(self) -> &'static str {
        self.into()
    }

    /// How the sort keys of a tenant's entries begin, in whatever case it is written.
    pub fn start_of(tenant: &Tenant) -> String {
        format!("{}#", tenant.lowercased())
    }

    /// Letters that were only over a rate or a budget come after all the others. There can be many thousands,
    /// and the sweeper must not have to read them to learn whether any letter is worth an alarm.
    pub fn start_of_blameless(tenant: &Tenant) -> String {
        format!("~{}", Self::start_of(tenant))
    }

    pub fn end_of(tenant: &Tenant) -> String {
        Self::start_of(tenant) + "~"
    }

    /// How the keys of an entry and its body end. SQS can set a message aside while its event lives
    /// on, and later dies. If the two letters had one name, a replay of the first could remove the second.
    pub fn name_of(self, entry: &Entry) -> String {
        let is_set_aside =
            self == Self::DeadLetters && entry.envelope().is_some_and(|it| it.death.is_none());
        if is_set_aside { format!("{}#set_aside", entry.id) } else { entry.id.clone() }
    }
}

impl Entry {
    pub fn envelope(&self) -> Option<&Envelope<()>> {
        if let Content::Event(envelope) = &self.content { Some(envelope) } else { None }
    }

    pub fn is_blameless(&self) -> bool {
        let death = self.envelope().and_then(|it| it.death.as_ref());
        death.is_some_and(|it| !it.reason.is_a_fault())
    }

    /// How its sort key begins. None for a message that cannot be read.
    pub fn start(&self) -> Option<String> {
        let start_of =
            if self.is_blameless() { Shelf::start_of_blameless } else { Shelf::start_of };
        Some(start_of(&self.envelope()?.event.tenant))
    }

    pub fn read(item: &Item) -> Result<Self, CallError> {
        let json = item.text("shelved").unwrap_or_default();
        serde_json::from_str(json)
            .map_err(|_| CallError::Failed("a shelved event is in a later format".into()))
    }
}

impl OpenShelf<'_> {
    /// It is safe to repeat. False if another worker has only just put the same event there.
    pub async fn put<Body>(
        self,
        envelope: &Envelope<Body>,
        body: &[u8],
    ) -> Result<bool, CallError> {
        let mut kept = envelope.with_body(());
        (kept.slots, kept.death) = (Vec::new(), envelope.death.clone());
        self.add(envelope.ticket.to_string(), Content::Event(kept.into()), body).await
    }

    pub async fn put_unreadable(self, message: &str, why: &Unreadable) -> Result<(), CallError> {
        let content = Content::Unreadable(why.to_string());
        self.add(name::digest(message), content, message.as_bytes()).await.map(drop)
    }

    async fn add(self, id: String, content: Content, body: &[u8]) -> Result<bool, CallError> {
        let now = self.backend.now();
        let expires = now + SHELF_LIFE;
        let mut entry = Entry { id, content, size: BodySize::default() };
        let (name, tenant) = (self.body_name(&entry), entry.envelope().map(|it| &it.event.tenant));
        entry.size = self.bodies().put_under(&name, tenant, body, expires).await?;
        let update = "SET v = :v, shelved = :entry, expires_at = :expires, kept_at = :now";
        let put = Write::update(self.shelf.key(), update)
            .at(&self.sort_key(&entry))
            .only_if("attribute_not_exists(kept_at) OR kept_at = :now OR kept_at < :earlier")
            .value(":v", FORMAT_VERSION)
            .value(":entry", &*serde_json::to_string(&entry).expect("an entry is plain data"))
            .value(":expires", expires.seconds())
            .value(":now", now)
            .value(":earlier", now - LENGTH_OF_A_RACE);
        Ok(matches!(self.write(put).await?, Written::Applied(_)))
    }

    /// `after` is the `next` of another page, or where a tenant's entries start or end.
    pub async fn page(self, after: Option<&str>, most: usize) -> Result<Entries, CallError> {
        let from = after.map_or(Start::First, Start::After);
        let query = || self.backend.schedule.query(self.shelf.key(), from, most);
        let page = self.backend.retry_until(self.deadline, query).await?;
        // DynamoDB can take days to delete what has expired, and may delete its body first.
        let now = self.backend.now().seconds();
        let kept = page.items.iter().filter(|it| it.number(Item::EXPIRY) > Some(now));
        Ok(Entries { entries: kept.map(Entry::read).collect::<Result<_, _>>()?, next: page.next })
    }

    /// Up to `most` of a tenant's entries, of either kind, even if they have expired.
    pub async fn first_of(self, tenant: &Tenant, most: usize) -> Result<Vec<Entry>, CallError> {
        let mut entries = Vec::new();
        for start in [Shelf::start_of(tenant), Shelf::start_of_blameless(tenant)] {
            let query =
                || self.backend.schedule.query(self.shelf.key(), Start::After(&start), most);
            let page = self.backend.retry_until(self.deadline, query).await?;
            for item in page.items.iter().filter(|it| it.sort_key().starts_with(&start)) {
                entries.push(Entry::read(item)?);
            }
        }
        entries.truncate(most);
        Ok(entries)
    }

    /// None if someone has dealt with it.
    pub async fn body(self, entry: &Entry) -> Result<Option<Bytes>, CallError> {
        self.bodies().get_under(&self.body_name(entry), entry.size).await
    }

    pub async fn remove(self, entry: &Entry) -> Result<(), CallError> {
        self.bodies().delete_under(&self.body_name(entry), entry.size).await?;
        self.write(Write::delete(self.shelf.key()).at(&self.sort_key(entry))).await.map(drop)
    }

    /// As `remove`, for a letter that will never be replayed. The event of one that SQS set aside may
    /// be alive, and so keeps its checkpoint.
    pub async fn discard(self, letter: &Entry) -> Result<(), CallError> {
        if let Some(envelope) = letter.envelope().filter(|it| it.death.is_some()) {
            Checkpoints::of(self.backend, self.deadline).delete(envelope).await?;
        }
        self.remove(letter).await
    }

    async fn write(self, write: Write) -> Result<Written, CallError> {
        let write = write.without_new_item();
        self.backend.retry_until(self.deadline, || self.backend.schedule.write(&write)).await
    }

    fn bodies(&self) -> Bodies<'_> {
        Bodies::of(self.backend, self.deadline)
    }

    fn body_name(self, entry: &Entry) -> String {
        format!("{}#{}", self.shelf.key(), self.shelf.name_of(entry))
    }

    fn sort_key(self, entry: &Entry) -> String {
        let name = self.shelf.name_of(entry);
        match entry.start().zip(entry.envelope()) {
            Some((start, envelope)) => format!("{start}{:015}#{name}", envelope.admitted_at.0),
            None => format!("#{name}"),
        }
    }
}
