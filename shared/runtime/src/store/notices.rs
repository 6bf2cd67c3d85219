//! Which notices have been given, and how many in this minute. Each is marked before it is sent, so
//! a fault can lose one and cannot repeat it.

use std::time::Duration;

use crate::model::{Tag, Tenant, Timestamp};
use crate::ports::{Backend, CallError, Item, Write, Written};

const FORMAT_VERSION: u32 = 1;

/// Longer than any ticket, and than a platform's retries.
const MARK_LIFE: Duration = Duration::from_secs(3 * 24 * 3600);

/// One notice's mark, for one step of work.
pub struct NoticeMark<'a> {
    backend: &'a Backend,
    key: String,
    expires_at: Timestamp,
    deadline: Timestamp,
}

impl<'a> NoticeMark<'a> {
    /// Until `holds_until`, the same notice could be due again.
    pub fn new(
        backend: &'a Backend,
        name: &str,
        holds_until: Timestamp,
        deadline: Timestamp,
    ) -> Self {
        Self {
            backend,
            key: format!("notice#{name}"),
            expires_at: holds_until + MARK_LIFE,
            deadline,
        }
    }

    /// Whether it has been given, or no longer may be.
    pub async fn is_settled(&self) -> Result<bool, CallError> {
        let item = self.read().await?;
        Ok(item.number("given").or(item.number("withdrawn")).is_some())
    }

    pub async fn is_withdrawn(&self) -> Result<bool, CallError> {
        Ok(self.read().await?.number("withdrawn").is_some())
    }

    /// True if it is the caller's to give.
    pub async fn claim(&self) -> Result<bool, CallError> {
        let is_open = "attribute_not_exists(given) AND attribute_not_exists(withdrawn)";
        Ok(self.set_once("given", is_open).await?.is_some())
    }

    /// For one that was claimed, and is known not to have been sent.
    pub async fn give_up(&self) -> Result<(), CallError> {
        let write = update(&self.key, " REMOVE given", self.expires_at);
        self.backend
            .retry_until(self.deadline, || self.backend.events.write(&write))
            .await
            .map(drop)
    }

    /// After this it is not given. True if it has been, and is the caller's to take back.
    pub async fn withdraw(&self) -> Result<bool, CallError> {
        let item = self.set_once("withdrawn", "attribute_not_exists(withdrawn)").await?;
        Ok(item.is_some_and(|it| it.number("given").is_some()))
    }

    /// Gives the item, if it was this call that set the attribute. The token tells it so after a resend.
    async fn set_once(&self, attribute: &str, condition: &str) -> Result<Option<Item>, CallError> {
        let token = Tag::from_bits(self.backend.random.bits()).bits();
        let write = update(&self.key, &format!(", {attribute} = :token"), self.expires_at);
        let write = write.only_if(condition).value(":token", token);
        let written = self.backend.retry_until(self.deadline, || self.backend.events.write(&write));
        Ok(Some(written.await?.into_item()).filter(|it| it.number(attribute) == Some(token)))
    }

    async fn read(&self) -> Result<Item, CallError> {
        self.backend.retry_until(self.deadline, || self.backend.events.get(&self.key)).await
    }
}

/// Takes one of the `most` notices of a kind that a tenant may have in this `window`, which is at most
/// an hour. False if they are gone, or if `listener` has had one of them.
pub async fn take_quota(
    backend: &Backend,
    (tenant, kind): (&Tenant, &str),
    listener: Tag,
    (most, window): (u32, Duration),
    deadline: Timestamp,
) -> Result<bool, CallError> {
    let (now, listener) = (backend.now(), listener.as_member());
    let key = format!("notices#{tenant}#{kind}#{}", now.seconds() / window.as_secs());
    let write = update(&key, " ADD told :listeners", now + Duration::from_secs(3600))
        .only_if(
            "attribute_not_exists(told) OR (size(told) < :most AND NOT contains(told, :listener))",
        )
        .value(":listeners", [listener])
        .value(":listener", listener)
        .value(":most", most);
    let written = backend.retry_until(deadline, || backend.events.write(&write)).await?;
    Ok(matches!(written, Written::Applied(_)))
}

fn update(key: &str, rest: &str, expires_at: Timestamp) -> Write {
    Write::update(key, format!("SET v = :v, expires_at = :expires{rest}"))
        .value(":v", FORMAT_VERSION)
        .value(":expires", expires_at.seconds())
}
