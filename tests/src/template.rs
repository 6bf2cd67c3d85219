//! `template.yaml` as JSON, where `!Ref X` is `{"!Ref": "X"}`.

use serde_json::Value;

pub fn template() -> Value {
    let text = std::fs::read_to_string(crate::fixtures::path("template.yaml")).unwrap();
    serde_json::to_value(serde_norway::from_str::<serde_norway::Value>(&text).unwrap()).unwrap()
}

/// As CloudFormation would pass it on.
pub fn text(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
}
