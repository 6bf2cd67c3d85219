//! A parsed body, read leniently: platforms add fields, and vary the types of some.

use std::borrow::Cow;

use serde_json::Value;

use super::Shape;

/// A parsed value can take a hundred times the memory of its text. The largest message that a
/// platform allows has a few thousand.
pub const MAX_VALUES: usize = 50_000;

/// Why a request is refused before it is looked at further. It never quotes the body.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum Invalid {
    #[error("{0}")]
    Signature(&'static str),
    #[error("{0}")]
    Malformed(String),
    #[error("the request has no `{0}`")]
    MissingHeader(&'static str),
    #[error("the payload holds over {MAX_VALUES} values")]
    TooManyValues,
}

#[derive(Clone)]
pub struct Payload {
    pub shape: Shape,
    /// A command's form fields are its strings. It is null if the platform allows a body that is not JSON.
    pub json: Value,
}

impl Payload {
    /// The parser refuses nesting deeper than 127 levels.
    pub fn from_json(shape: Shape, text: &[u8], max_values: usize) -> Result<Self, Invalid> {
        check_values(text, max_values)?;
        match parse_json(text) {
            Ok(json @ Value::Object(_)) => Ok(Self { shape, json }),
            Ok(_) => Err(Invalid::Malformed("the payload is not a JSON object".into())),
            Err(error) => Err(Invalid::Malformed(format!("the payload is not JSON: {error}"))),
        }
    }

    /// For a platform whose bodies may be anything.
    pub fn from_anything(body: &[u8], max_values: usize) -> Result<Self, Invalid> {
        let may_be_large = matches!(body.trim_ascii_start().first(), Some(b'{' | b'['));
        if may_be_large {
            check_values(body, max_values)?;
        }
        Ok(Self { shape: Shape::Event, json: parse_json(body).unwrap_or_default() })
    }

    /// The value at a path such as `authorizations.0.team_id`, or null.
    pub fn at(&self, path: &str) -> &Value {
        path.split('.').fold(&self.json, |value, step| match value {
            Value::Array(_) => &value[step.parse().unwrap_or(usize::MAX)],
            _ => &value[step],
        })
    }

    /// Null, empty and missing are all the same.
    pub fn text(&self, path: &str) -> Option<&str> {
        self.at(path).as_str().filter(|text| !text.is_empty())
    }

    /// For an id that can be a number or text.
    pub fn id(&self, path: &str) -> Option<String> {
        id_in(self.at(path))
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

pub fn id_in(value: &Value) -> Option<String> {
    match value {
        // A larger one has lost digits, and could pass for its neighbour.
        Value::Number(number) if !number.is_f64() => Some(number.to_string()),
        _ => value.as_str().filter(|text| !text.is_empty()).map(str::to_owned),
    }
}

/// Any JSON value, read as leniently as a payload is.
pub fn parse_json(text: &[u8]) -> serde_json::Result<Value> {
    serde_json::from_slice(&without_lone_surrogates(text))
}

/// Without parsing, which is what takes the memory. Each value follows one of three marks.
fn check_values(json: &[u8], most: usize) -> Result<(), Invalid> {
    let (mut bytes, mut in_string, mut count) = (json.iter(), false, 0);
    while let Some(byte) = bytes.next() {
        match byte {
            b'\\' => _ = bytes.next(),
            b'"' => in_string = !in_string,
            b'{' | b'[' | b',' if !in_string => count += 1,
            _ => {}
        }
    }
    if count > most { Err(Invalid::TooManyValues) } else { Ok(()) }
}

/// JavaScript writes half of a surrogate pair where it cuts an emoji in two. That is valid JSON
/// but no valid string, so it is read as U+FFFD. The body that is queued stays as it came.
fn without_lone_surrogates(json: &[u8]) -> Cow<'_, [u8]> {
    let unit_at = |at: usize| {
        let digits = json.get(at..at + 6)?.strip_prefix(br"\u")?;
        u16::from_str_radix(str::from_utf8(digits).ok()?, 16).ok()
    };
    let (mut mended, mut at) = (Cow::Borrowed(json), 0);
    while let Some(offset) = json.get(at..).and_then(|rest| rest.iter().position(|it| *it == b'\\'))
    {
        at += offset;
        at += match (unit_at(at), unit_at(at + 6)) {
            (Some(0xd800..0xdc00), Some(0xdc00..0xe000)) => 12,
            (Some(0xd800..0xe000), _) => {
                mended.to_mut()[at..at + 6].copy_from_slice(br"\ufffd");
                6
            }
            _ => 2,
        };
    }
    mended
}
