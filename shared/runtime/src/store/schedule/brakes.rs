//! Brakes as they are stored: one attribute of JSON, replaced only if it has not changed. They are
//! hints. A wrong one can delay work for a while, and cannot break a promise.

use std::ops::Deref;

use tidegate_core::Brake;

use super::{FORMAT_VERSION, Schedule};
use crate::model::Timestamp;
use crate::ports::{CallError, Item, Write, Written};

/// A change that keeps losing to others is left out, since theirs say much the same.
const TRIES: usize = 5;

#[derive(Clone, Debug)]
pub struct StoredBrake {
    brake: Brake,
    key: String,
    sort: String,
    text: Option<String>,
}

impl StoredBrake {
    pub(super) fn read(key: &str, sort: &str, item: Option<&Item>, now: Timestamp) -> Self {
        let text = item.and_then(|item| item.text("brake"));
        let brake: Option<Brake> = text.and_then(|it| serde_json::from_str(it).ok());
        let (key, sort, text) = (key.to_owned(), sort.to_owned(), text.map(str::to_owned));
        Self { brake: brake.unwrap_or_default().as_of(now), key, sort, text }
    }

    pub(super) fn is_stored(&self) -> bool {
        self.text.is_some()
    }

    /// `other` is the rest of the condition, ending in `AND`.
    pub(super) fn if_unchanged(&self, write: Write, other: &str) -> Write {
        match &self.text {
            Some(text) => {
                write.only_if(format!("{other}brake = :old")).value(":old", text.as_str())
            }
            None => write.only_if(format!("{other}attribute_not_exists(brake)")),
        }
    }
}

impl Deref for StoredBrake {
    type Target = Brake;

    fn deref(&self) -> &Brake {
        &self.brake
    }
}

impl Schedule<'_> {
    /// Writes nothing if `change` changes nothing, as when the app is healthy.
    pub async fn change_brake(
        &self,
        stored: &mut StoredBrake,
        change: impl Fn(&mut Brake),
    ) -> Result<(), CallError> {
        for _ in 0..TRIES {
            let mut brake = stored.brake.clone();
            change(&mut brake);
            if brake == stored.brake {
                break;
            }
            let text = (!brake.is_empty())
                .then(|| serde_json::to_string(&brake).expect("a brake is plain data"));
            let write = match &text {
                Some(text) => Write::update(&stored.key, "SET v = :v, brake = :new")
                    .value(":new", text.as_str()),
                None => Write::update(&stored.key, "SET v = :v REMOVE brake"),
            };
            let write = stored.if_unchanged(write.at(&stored.sort).value(":v", FORMAT_VERSION), "");
            let written = self.write(write).await?;
            let is_applied = matches!(written, Written::Applied(_));
            *stored = StoredBrake::read(
                &stored.key,
                &stored.sort,
                Some(&written.into_item()),
                self.backend.now(),
            );
            // A resent write is refused by its own first copy.
            if is_applied || stored.text == text {
                break;
            }
        }
        Ok(())
    }
}
