//! A letter's request body. It holds users' text, and can hold secrets.

use serde_json::Value;
use tidegate_runtime::store::{Entry, Shelf};

use crate::ops::{Deployment, OperationError, failed};

impl Deployment {
    /// None if the letter is gone.
    pub async fn body_of(&self, letter: &Entry) -> Result<Option<String>, OperationError> {
        let body = Shelf::DeadLetters.open(&self.backend, self.deadline()).body(letter).await;
        let body = body.map_err(failed("cannot read a letter's body"))?;
        Ok(body.map(|it| String::from_utf8_lossy(&it).into_owned()))
    }
}

/// JSON is indented, and a form is decoded, with a field on each line. Anything else stays as it is.
pub fn readable(body: &str) -> String {
    let is_a_form = body.contains('=') && !body.trim().contains(char::is_whitespace);
    match indented(body) {
        Some(json) => json,
        None if is_a_form => {
            let fields = form_urlencoded::parse(body.trim().as_bytes());
            let line = |(name, value): (_, std::borrow::Cow<'_, str>)| {
                format!("{name}: {}", indented(&value).as_deref().unwrap_or(&value))
            };
            Vec::from_iter(fields.map(line)).join("\n")
        }
        None => body.to_owned(),
    }
}

/// None for a bare value too, so that a field such as `1.50` keeps its spelling.
fn indented(text: &str) -> Option<String> {
    let json = serde_json::from_str::<Value>(text).ok();
    json.filter(|it| it.is_object() || it.is_array()).map(|it| format!("{it:#}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn json_is_indented_a_form_is_decoded_and_the_rest_is_left() {
        for (body, shown) in [
            (r#"{"a":[1],"b":"x=y"}"#, "{\n  \"a\": [\n    1\n  ],\n  \"b\": \"x=y\"\n}"),
            (
                "command=%2Fask&text=caf%C3%A9+now&ts=1.50",
                "command: /ask\ntext: café now\nts: 1.50",
            ),
            ("payload=%7B%22type%22%3A%22click%22%7D", "payload: {\n  \"type\": \"click\"\n}"),
            ("1+1 = 2", "1+1 = 2"),
        ] {
            assert_eq!(readable(body), shown);
        }
    }
}
