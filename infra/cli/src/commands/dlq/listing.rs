//! Prints letters as they come, so that a long list needs no more memory than a short one.

use std::io::{Write, stdout};
use std::time::Duration;

use anyhow::Result;
use serde::Serialize;

use crate::ops::dead_letters::{LetterSummary, readable};
use crate::output::{Format, age, plain, say, table};

const ROWS_PER_TABLE: usize = 100;

pub struct Listing {
    format: Format,
    waiting: Vec<[String; 7]>,
    count: u64,
}

#[derive(Serialize)]
struct Shown<'a> {
    #[serde(flatten)]
    row: &'a LetterSummary,
    #[serde(skip_serializing_if = "Option::is_none")]
    body: Option<String>,
}

impl Listing {
    pub fn new(format: Format) -> Self {
        Self { format, waiting: Vec::new(), count: 0 }
    }

    pub fn add(&mut self, row: &LetterSummary) -> Result<()> {
        if self.format.json {
            return self.add_json(&Shown { row, body: None });
        }
        self.count += 1;
        let [id, tenant, person, _, reason, age, attempts, error] = cells(row);
        self.waiting.push([id, tenant, person, reason, age, attempts, error]);
        if self.waiting.len() < ROWS_PER_TABLE { Ok(()) } else { self.flush() }
    }

    pub fn add_in_full(&mut self, row: &LetterSummary, body: Option<String>) -> Result<()> {
        if self.format.json {
            return self.add_json(&Shown { row, body });
        }
        self.count += 1;
        let names = ["id", "tenant", "person", "event", "reason", "age", "attempts", "error"];
        names
            .iter()
            .zip(cells(row))
            .try_for_each(|(name, value)| say(format_args!("{name:<9} {value}")))?;
        say(format_args!("{:<9} {}", "replays", row.replays))?;
        let body = body.map_or("(give --body to see it)".into(), |it| readable(&it));
        let lines = Vec::from_iter(body.lines().map(plain)).join(&format!("\n{:<10}", ""));
        say(format_args!("{:<9} {lines}\n", "body"))
    }

    pub fn end(&mut self, is_complete: bool) -> Result<()> {
        match (self.format.json, self.count) {
            (true, 0) => say("[]"),
            (true, _) => say("\n]"),
            (false, 0) if is_complete => say("No dead letters match."),
            (false, 0) => Ok(()),
            (false, _) => self.flush(),
        }
    }

    fn add_json(&mut self, shown: &Shown<'_>) -> Result<()> {
        let before = if self.count == 0 { '[' } else { ',' };
        self.count += 1;
        Ok(write!(stdout(), "{before}\n{}", serde_json::to_string(shown)?)?)
    }

    fn flush(&mut self) -> Result<()> {
        if self.waiting.is_empty() {
            return Ok(());
        }
        say(table(
            ["id", "tenant", "person", "reason", "age", "attempts", "error"],
            self.waiting.drain(..),
        ))
    }
}

fn cells(row: &LetterSummary) -> [String; 8] {
    [
        Some(row.id.clone()),
        row.tenant.as_ref().map(ToString::to_string),
        row.person.clone(),
        row.event.as_ref().map(ToString::to_string),
        Some(row.reason.to_owned()),
        row.age_seconds.map(|seconds| age(Duration::from_secs(seconds))),
        row.attempts.map(|count| count.to_string()),
        row.error.clone(),
    ]
    .map(|cell| plain(cell.as_deref().unwrap_or("-")))
}
