//! CloudWatch's part: keeps the newest log lines, and answers `FilterLogEvents`. The CLI then reads
//! a local stack's logs as it does a deployed one's.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use axum::Router;
use axum::routing::post;
use bytes::Bytes;
use http::StatusCode;
use serde::Deserialize;
use serde_json::{Value, json};
use tidegate_runtime::model::Timestamp;
use tidegate_runtime::ports::{Clock, SystemClock};

/// About 20,000 events.
const BYTES_KEPT: usize = 32 << 20;
/// As on AWS.
const PAGE_BYTES: usize = 1 << 20;

#[derive(Clone, Default)]
pub struct LogBuffer(Arc<Mutex<Lines>>);

#[derive(Default)]
struct Lines {
    /// Oldest first.
    kept: VecDeque<Line>,
    bytes: usize,
    count: u64,
}

struct Line {
    number: u64,
    at: Timestamp,
    text: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Request {
    start_time: Timestamp,
    end_time: Timestamp,
    #[serde(default)]
    filter_pattern: String,
    next_token: Option<String>,
}

/// A field, and the value that it must have, which may begin or end with `*`.
type Test<'a> = (&'a str, &'a str);

impl LogBuffer {
    pub fn push(&self, text: &str) {
        let mut lines = self.lines();
        let line =
            Line { number: lines.count, at: SystemClock.now(), text: text.trim_end().into() };
        (lines.bytes, lines.count) = (lines.bytes + line.text.len(), lines.count + 1);
        lines.kept.push_back(line);
        while lines.bytes > BYTES_KEPT {
            lines.bytes -= lines.kept.pop_front().map_or(0, |line| line.text.len());
        }
    }

    pub fn routes(self) -> Router {
        let answer = async move |body: Bytes| match serde_json::from_slice(&body)
            .ok()
            .and_then(|request| self.page(&request))
        {
            Some(page) => (StatusCode::OK, page.to_string()),
            None => (
                StatusCode::BAD_REQUEST,
                json!({ "__type": "InvalidParameterException" }).to_string(),
            ),
        };
        Router::new().route("/", post(answer))
    }

    /// The newest first. None if the request is not one that the CLI makes.
    fn page(&self, request: &Request) -> Option<Value> {
        let clauses = clauses(&request.filter_pattern)?;
        let before = request.next_token.as_ref().map_or(Ok(u64::MAX), |it| it.parse()).ok()?;
        let (lines, mut events, mut bytes) = (self.lines(), Vec::new(), 0);
        let end = lines.kept.partition_point(|it| it.number < before && it.at <= request.end_time);
        for line in lines.kept.range(..end).rev().take_while(|it| it.at >= request.start_time) {
            if clauses.iter().all(|tests| tests.iter().any(|test| holds(*test, &line.text))) {
                let id = line.number.to_string();
                events.push(json!({ "eventId": id, "timestamp": line.at, "message": line.text }));
                bytes += line.text.len();
                if bytes >= PAGE_BYTES {
                    return Some(json!({ "events": events, "nextToken": id }));
                }
            }
        }
        Some(json!({ "events": events }))
    }

    fn lines(&self) -> MutexGuard<'_, Lines> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Of `{ ($.a = "x" || $.b = *) && ($.c = "y*") }`.
fn clauses(pattern: &str) -> Option<Vec<Vec<Test<'_>>>> {
    fn test(text: &str) -> Option<Test<'_>> {
        let (field, value) = text.strip_prefix("$.")?.split_once(" = ")?;
        Some((field, value.trim_matches('"')))
    }
    if pattern.is_empty() {
        return Some(Vec::new());
    }
    let clauses = pattern.strip_prefix("{ (")?.strip_suffix(") }")?.split(") && (");
    clauses.map(|clause| clause.split(" || ").map(test).collect()).collect()
}

/// It looks at the text, since parsing each line would hold up whoever is logging.
fn holds((field, wanted): Test<'_>, line: &str) -> bool {
    let Some((_, rest)) = line.split_once(&format!("\"{field}\":\"")) else { return false };
    let (value, core) = (rest.split('"').next().unwrap_or_default(), wanted.trim_matches('*'));
    match (wanted.starts_with('*'), wanted.ends_with('*')) {
        (true, true) => value.contains(core),
        (true, false) => value.ends_with(core),
        (false, true) => value.starts_with(core),
        (false, false) => value == core,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_oldest_lines_make_way_and_the_pages_give_each_of_the_rest_once() {
        let (buffer, filler) = (LogBuffer::default(), "x".repeat(PAGE_BYTES / 4));
        (0..200).for_each(|number| buffer.push(&format!("{number:03}{}", &filler[3..])));
        let (start_time, end_time) = (Timestamp(0), Timestamp(u64::MAX));
        let mut request =
            Request { start_time, end_time, filter_pattern: String::new(), next_token: None };
        let mut read = Vec::<u32>::new();
        for _ in 0..33 {
            let page = buffer.page(&request).unwrap();
            let events = page["events"].as_array().unwrap().iter();
            read.extend(
                events.map(|it| it["message"].as_str().unwrap()[..3].parse::<u32>().unwrap()),
            );
            request.next_token = page["nextToken"].as_str().map(str::to_owned);
        }
        assert_eq!((read, request.next_token), (Vec::from_iter((72..200).rev()), None));
    }
}
