//! Edits to a JSON object that change no other byte of it.

use std::collections::BTreeMap;

use serde_json::Value;
use serde_json::value::RawValue;

type Members<'a> = BTreeMap<String, &'a RawValue>;

/// None if it is not an object, or has no such member.
pub fn replace(object: &[u8], name: &str, json: &str) -> Option<Vec<u8>> {
    let members: Members<'_> = serde_json::from_slice(object).ok()?;
    Some(in_place_of(members.get(name)?, object, json))
}

/// Replaces the member, or adds it last. None if it is not an object.
pub fn set(object: &[u8], name: &str, json: &str) -> Option<Vec<u8>> {
    let members: Members<'_> = serde_json::from_slice(object).ok()?;
    if let Some(old) = members.get(name) {
        return Some(in_place_of(old, object, json));
    }
    let (open, end) = object.split_at(object.trim_ascii_end().len() - 1);
    let comma = if members.is_empty() { "" } else { "," };
    Some([open, format!("{comma}{}:{json}", Value::from(name)).as_bytes(), end].concat())
}

fn in_place_of(old: &RawValue, object: &[u8], json: &str) -> Vec<u8> {
    let start = old.get().as_ptr().addr() - object.as_ptr().addr();
    [&object[..start], json.as_bytes(), &object[start + old.get().len()..]].concat()
}
