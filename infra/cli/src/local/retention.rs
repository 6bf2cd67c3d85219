//! Keeps the engines' memory bounded, by forgetting the oldest of what AWS would keep for weeks.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use dynoxide::Database;
use dynoxide::actions::delete_item::DeleteItemRequest;
use dynoxide::actions::scan::ScanRequest;
use dynoxide::types::AttributeValue;
use tidegate_runtime::ports::Item;
use tidegate_runtime::store::{Shelf, StoredEvent};

use crate::ops::Deployment;

/// Of dead letters, and of each kind of record. The log buffer reaches about as far back.
const KEPT: usize = 20_000;
const INTERVAL: Duration = Duration::from_secs(30);

pub async fn keep_bounded(database: Database, deployment: Arc<Deployment>) {
    loop {
        tokio::time::sleep(INTERVAL).await;
        if let Err(error) = forget_all_but(KEPT, &database, &deployment).await {
            tracing::warn!(%error, "cannot_forget");
        }
    }
}

pub async fn forget_all_but(
    kept: usize,
    database: &Database,
    deployment: &Deployment,
) -> Result<()> {
    let (database, table) = (database.clone(), deployment.resources.events_table.clone());
    tokio::task::spawn_blocking(move || forget_records(kept, &database, &table)).await??;
    drop_dead_letters(kept, deployment).await
}

fn forget_records(kept: usize, database: &Database, table: &str) -> Result<()> {
    database.sweep_ttl()?;
    let (mut by_kind, mut after) = (HashMap::<_, Vec<_>>::new(), None);
    loop {
        let page = database.scan(ScanRequest {
            table_name: table.into(),
            // An event that has been claimed and has not ended still needs its record.
            filter_expression: Some(
                "attribute_not_exists(ticket) OR attribute_exists(outcome)".into(),
            ),
            exclusive_start_key: after,
            ..Default::default()
        })?;
        for mut item in page.items.into_iter().flatten().filter(|it| !is_an_unfinished_state(it)) {
            if let (Some(AttributeValue::S(key)), Some(AttributeValue::N(expiry))) =
                (item.remove(Item::KEY), item.remove(Item::EXPIRY))
            {
                let kind = key.split('#').next().unwrap_or_default().to_owned();
                by_kind.entry(kind).or_default().push((expiry.parse::<u64>()?, key));
            }
        }
        after = page.last_evaluated_key;
        if after.is_none() {
            break;
        }
    }
    for mut records in by_kind.into_values() {
        records.sort_unstable();
        for (_, key) in records.into_iter().rev().skip(kept) {
            let key = [(Item::KEY.into(), AttributeValue::S(key))].into();
            database.delete_item(DeleteItemRequest {
                table_name: table.into(),
                key,
                ..Default::default()
            })?;
        }
    }
    Ok(())
}

fn is_an_unfinished_state(item: &HashMap<String, AttributeValue>) -> bool {
    let Some(AttributeValue::S(json)) = item.get(StoredEvent::ATTRIBUTE) else { return false };
    serde_json::from_str::<StoredEvent>(json).is_ok_and(|event| !event.life.has_ended())
}

async fn drop_dead_letters(kept: usize, deployment: &Deployment) -> Result<()> {
    let shelf = || Shelf::DeadLetters.open(&deployment.backend, deployment.deadline());
    let (mut letters, mut next) = (Vec::new(), Some(None));
    while let Some(after) = next {
        let page = shelf().page(Option::<String>::as_deref(&after), usize::MAX).await?;
        letters.extend(page.entries);
        next = page.next.map(Some);
    }
    letters.sort_by_key(|it| it.envelope().map(|it| it.admitted_at));
    let dropped = letters.len().saturating_sub(kept);
    for letter in &letters[..dropped] {
        shelf().remove(letter).await?;
    }
    if dropped > 0 {
        tracing::warn!(dropped, kept, "dead_letters_dropped");
    }
    Ok(())
}
