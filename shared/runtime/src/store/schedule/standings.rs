//! A small item for each tenant that has events in line, or is in trouble. Each target's tenants have
//! a partition of their own, so those of a target that is down are never in another's way.

use std::time::Duration;

use super::{FORMAT_VERSION, Schedule, StoredBrake};
use crate::model::{Adapter, PersonTag, Tag, Tenant, Timestamp};
use crate::ports::{CallError, Item, Start, Write};

/// A tenant with no item has not waited lately, and counts as served this long ago. If it counted
/// as never served, a stream of such tenants could starve the others.
const HEAD_START: Duration = Duration::from_secs(300);

#[derive(Clone, Debug)]
pub struct Standing {
    pub tenant: Tenant,
    pub tag: Tag,
    /// Whoever last joined its line left this. None if the line is known to be empty.
    join_token: Option<u64>,
    /// The tags of the first two or so people who have joined its line since that was last empty.
    people: Vec<u64>,
    pub served_at: Timestamp,
    pub brake: StoredBrake,
    is_stored: bool,
}

impl Standing {
    pub fn has_a_line(&self) -> bool {
        self.join_token.is_some()
    }

    /// If only one person can be in its line, that spares a search for others.
    pub fn only_person(&self) -> Option<PersonTag> {
        if let [person] = self.people[..] {
            Some(PersonTag::from_bits(person.into()))
        } else {
            None
        }
    }

    pub fn sort_key(&self) -> String {
        sort_key(self.tag, &self.tenant)
    }
}

/// The tag comes first, so that tenants are spread evenly over the keys.
fn sort_key(tag: Tag, tenant: &Tenant) -> String {
    format!("{tag}#{tenant}")
}

impl Schedule<'_> {
    pub async fn standing(&self, tenant: &Tenant) -> Result<Standing, CallError> {
        let absent = self.standing_in(tenant.clone(), &Item::default());
        let item = self.get(&self.standings_key(tenant.adapter()), &absent.sort_key()).await?;
        Ok(self.standing_in(tenant.clone(), &item))
    }

    /// Up to `most` of a target's, from after a sort key or the start of one.
    pub async fn standings(
        &self,
        target: Adapter,
        from: Start<'_>,
        most: usize,
    ) -> Result<Vec<Standing>, CallError> {
        Ok(self.standings_in(&self.query(&self.standings_key(target), from, most).await?.items))
    }

    pub async fn all_standings(&self, targets: &[Adapter]) -> Result<Vec<Standing>, CallError> {
        let mut all = Vec::new();
        for target in targets {
            all.extend(self.standings_in(&self.query_all(&self.standings_key(*target)).await?));
        }
        Ok(all)
    }

    /// Says that the tenant's line has someone in it. It must come after that one's own write.
    pub async fn note_joined(&self, seen: &Standing, person: PersonTag) -> Result<(), CallError> {
        let absent = self.standing_in(seen.tenant.clone(), &Item::default());
        // Any two say that there are several, even if the item has been deleted since it was seen.
        let own = [person.bits().into()];
        let people = seen.people.get(..2).unwrap_or(&own);
        let note = self
            .update(
                &absent,
                "SET v = :v, join_token = :token, served_at = if_not_exists(served_at, :served) \
                 ADD people :people",
            )
            .value(":v", FORMAT_VERSION)
            .value(":token", Tag::from_bits(self.backend.random.bits()).bits())
            .value(":people", people)
            .value(":served", absent.served_at);
        self.write(note).await.map(drop)
    }

    pub async fn note_served(&self, seen: &Standing) -> Result<(), CallError> {
        let note =
            self.update(seen, "SET served_at = :now").only_if("attribute_exists(join_token)");
        self.write(note.value(":now", self.backend.now())).await.map(drop)
    }

    /// For a line that was found empty after `seen` was read. It does nothing if someone has joined since.
    pub async fn note_line_empty(&self, seen: &Standing) -> Result<(), CallError> {
        let Some(token) = seen.join_token else { return Ok(()) };
        let write = if seen.brake.is_empty() {
            seen.brake.if_unchanged(self.deletion(seen), "join_token = :seen AND ")
        } else {
            self.update(seen, "REMOVE join_token, people").only_if("join_token = :seen")
        };
        self.write(write.value(":seen", token)).await.map(drop)
    }

    /// Deletes an item that says nothing, unless it has changed.
    pub async fn delete_if_idle(&self, seen: &Standing) -> Result<(), CallError> {
        if (seen.is_stored || seen.brake.is_stored()) && !seen.has_a_line() && seen.brake.is_empty()
        {
            self.write(
                seen.brake
                    .if_unchanged(self.deletion(seen), "attribute_not_exists(join_token) AND "),
            )
            .await?;
        }
        Ok(())
    }

    fn update(&self, of: &Standing, expression: &str) -> Write {
        Write::update(&self.standings_key(of.tenant.adapter()), expression)
            .at(&of.sort_key())
            .without_new_item()
    }

    fn deletion(&self, of: &Standing) -> Write {
        Write::delete(&self.standings_key(of.tenant.adapter())).at(&of.sort_key())
    }

    fn standings_in(&self, items: &[Item]) -> Vec<Standing> {
        let read = |item: &Item| {
            Some(self.standing_in(item.sort_key().split_once('#')?.1.parse().ok()?, item))
        };
        items.iter().filter_map(read).collect()
    }

    fn standing_in(&self, tenant: Tenant, item: &Item) -> Standing {
        let (now, tag) = (self.backend.now(), Tag::of(&tenant.to_string()));
        let (key, sort) = (self.standings_key(tenant.adapter()), sort_key(tag, &tenant));
        Standing {
            join_token: item.number("join_token"),
            people: item.numbers("people"),
            served_at: item.time("served_at").unwrap_or(now - HEAD_START),
            brake: StoredBrake::read(&key, &sort, Some(item), now),
            is_stored: !item.0.is_empty(),
            tenant,
            tag,
        }
    }

    fn standings_key(&self, target: Adapter) -> String {
        format!("tenants#{}#{target}", self.queue)
    }
}
