//! A parsed body, read leniently: both platforms add fields, and vary the types of some.

use serde_json::Value;

use super::{Invalid, Shape};

#[derive(Clone)]
pub struct Payload {
    pub shape: Shape,
    /// Always an object. A command's form fields are its strings.
    pub json: Value,
}

impl Payload {
    /// The parser refuses nesting deeper than 127 levels.
    pub fn from_json(shape: Shape, text: &[u8]) -> Result<Self, Invalid> {
        match serde_json::from_slice(text) {
            Ok(json @ Value::Object(_)) => Ok(Self { shape, json }),
            Ok(_) => Err(Invalid::Malformed("the payload is not a JSON object".into())),
            Err(error) => Err(Invalid::Malformed(format!("the payload is not JSON: {error}"))),
        }
    }

    /// The value at a path such as `authorizations.0.team_id`, or null.
    pub fn at(&self, path: &str) -> &Value {
        path.split('.').fold(&self.json, |value, step| match step.parse::<usize>() {
            Ok(index) => &value[index],
            Err(_) => &value[step],
        })
    }

    /// Null, empty and missing are all the same.
    pub fn text(&self, path: &str) -> Option<&str> {
        self.at(path).as_str().filter(|text| !text.is_empty())
    }

    pub fn first(&self, paths: &[&str]) -> Option<&str> {
        paths.iter().find_map(|path| self.text(path))
    }

    /// None unless every one is there.
    pub fn all(&self, paths: &[&str]) -> Option<Vec<&str>> {
        paths.iter().map(|path| self.text(path)).collect()
    }

    /// Forms write booleans as strings.
    pub fn flag(&self, path: &str) -> bool {
        let value = self.at(path);
        *value == true || value.as_str().is_some_and(|text| text.eq_ignore_ascii_case("true"))
    }

    pub fn required(&self, path: &str) -> Result<&str, Invalid> {
        self.text(path).ok_or_else(|| Invalid::Malformed(format!("the payload has no `{path}`")))
    }
}
