//! Windows as they are stored: one attribute of JSON, replaced only if it has not changed.

use std::ops::Deref;

use super::permits::WINDOW;
use super::{FORMAT_VERSION, Schedule, Standing};
use crate::model::{Timestamp, Window};
use crate::ports::{CallError, Item, Write, Written};

/// A change that keeps losing to others is left out, since theirs say much the same.
const TRIES: usize = 5;

#[derive(Clone, Debug, Default)]
pub struct StoredWindow {
    window: Window,
    text: Option<String>,
}

impl StoredWindow {
    pub(super) fn read(item: &Item, now: Timestamp) -> Self {
        let text = item.text("trouble");
        let window: Option<Window> = text.and_then(|it| serde_json::from_str(it).ok());
        Self { window: window.unwrap_or_default().as_of(now), text: text.map(str::to_owned) }
    }

    /// `other` is the rest of the condition, ending in `AND`.
    pub(super) fn if_unchanged(&self, write: Write, other: &str) -> Write {
        match &self.text {
            Some(text) => {
                write.only_if(format!("{other}trouble = :old")).value(":old", text.as_str())
            }
            None => write.only_if(format!("{other}attribute_not_exists(trouble)")),
        }
    }
}

impl Deref for StoredWindow {
    type Target = Window;

    fn deref(&self) -> &Window {
        &self.window
    }
}

impl Schedule<'_> {
    pub async fn change_fleets_window(
        &self,
        stored: &mut StoredWindow,
        change: impl Fn(&mut Window),
    ) -> Result<(), CallError> {
        self.change_window(&self.permits_key(), WINDOW, stored, change).await
    }

    pub async fn change_tenants_window(
        &self,
        own: &mut Standing,
        change: impl Fn(&mut Window),
    ) -> Result<(), CallError> {
        self.change_window(&self.standings_key(), &own.sort_key(), &mut own.window, change).await
    }

    /// Writes nothing if `change` changes nothing, as when the app is healthy.
    async fn change_window(
        &self,
        key: &str,
        sort: &str,
        stored: &mut StoredWindow,
        change: impl Fn(&mut Window),
    ) -> Result<(), CallError> {
        for _ in 0..TRIES {
            let mut window = stored.window.clone();
            change(&mut window);
            if window == stored.window {
                break;
            }
            let text = (!window.is_empty())
                .then(|| serde_json::to_string(&window).expect("a window is plain data"));
            let write = match &text {
                Some(text) => {
                    Write::update(key, "SET v = :v, trouble = :new").value(":new", text.as_str())
                }
                None => Write::update(key, "SET v = :v REMOVE trouble"),
            };
            let write = stored.if_unchanged(write.at(sort).value(":v", FORMAT_VERSION), "");
            let written = self.write(write).await?;
            let is_applied = matches!(written, Written::Applied(_));
            *stored = StoredWindow::read(&written.into_item(), self.backend.now());
            // A resent write is refused by its own first copy.
            if is_applied || stored.text == text {
                break;
            }
        }
        Ok(())
    }
}
