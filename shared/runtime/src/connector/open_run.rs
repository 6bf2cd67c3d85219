//! What is known of each run that a connector has in hand, and the relay through which an app's
//! helper reports on one.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use bytes::Bytes;
use http::{HeaderMap, Response, StatusCode};
use tokio::sync::watch;

use super::gate::GateClient;
use crate::model::connect::{self, RunJob};
use crate::model::{Adapter, Money, Timestamp, millis};
use crate::platform::plain_text;

/// The reason in a 410 for a run that is to be handed back.
const SHUTDOWN: &str = "shutdown";
const HEARTBEATS: [&str; 3] = ["alive", "checkpoint", "messages"];

pub struct OpenRun {
    pub(super) job: RunJob,
    pub(super) platform: Adapter,
    pub(super) gate: Arc<GateClient>,
    pub(super) deadline: Timestamp,
    pub(super) progress: watch::Sender<Progress>,
}

#[derive(Clone, Default)]
pub(super) struct Progress {
    pub called_at: Timestamp,
    /// When the last heartbeat that renewed the lease was sent, so that it ends here before it does at the gate.
    pub renewed_at: Timestamp,
    /// The app sends the heartbeats and the end.
    pub is_the_apps: bool,
    /// When the app last posted one.
    pub heard_at: Option<Timestamp>,
    /// Its app has refused a connection since then.
    pub seems_dead: bool,
    /// The connector is ending it, so the app may no longer take it over.
    is_claimed: bool,
    /// What the gate last said in a 410.
    pub unwanted: Option<String>,
    /// The verb with which the app has ended it.
    pub end: Option<String>,
    pub is_to_be_handed_back: bool,
    /// The helper has been told so.
    was_told_of_shutdown: bool,
    pub is_heartbeat_due: bool,
    /// What a Rust handler has spent, which every callback says.
    pub cost: Money,
}

impl Progress {
    /// A run that is stopped or over a budget keeps its lease while it winds down.
    pub fn is_lost(&self) -> bool {
        self.unwanted.as_deref().is_some_and(|it| !matches!(it, "stopped" | "over_budget"))
    }
}

impl OpenRun {
    pub(super) fn new(job: RunJob, platform: Adapter, gate: Arc<GateClient>) -> Self {
        let deadline = gate.now() + Duration::from_secs(job.timeout_seconds);
        Self { job, platform, gate, deadline, progress: watch::Sender::default() }
    }

    pub(super) fn lease(&self) -> Duration {
        Duration::from_secs(self.job.lease_seconds)
    }

    pub(super) fn known(&self) -> Progress {
        self.progress.borrow().clone()
    }

    /// False if the app has taken the run over. Of a helper's first heartbeat and an answer that cross,
    /// only one may win, or the helper would work on a run that has ended.
    pub(super) fn claim_its_end(&self) -> bool {
        self.progress.send_modify(|it| it.is_claimed = !it.is_the_apps && it.end.is_none());
        self.known().is_claimed
    }

    pub(super) fn elapsed(&self) -> Duration {
        self.gate.now().since(self.known().called_at)
    }

    /// Sends one of the three kinds of heartbeat for the connector's own sake, until `deadline`.
    pub(super) async fn heartbeat(
        &self,
        verb: &str,
        body: Bytes,
        deadline: Timestamp,
    ) -> Option<Response<Bytes>> {
        let (sent_at, content) = (self.gate.now(), (self.with_cost(HeaderMap::new()), body));
        let answer = self.gate.call_back_until(&self.job.token, verb, content, deadline).await?;
        self.heed(&answer, sent_at);
        Some(answer)
    }

    pub(super) fn with_cost(&self, mut headers: HeaderMap) -> HeaderMap {
        let cost = self.known().cost;
        if cost > Money::ZERO {
            headers.insert(connect::COST, cost.to_string().try_into().expect("it is a number"));
        }
        headers
    }

    fn heed(&self, answer: &Response<Bytes>, sent_at: Timestamp) {
        self.progress.send_modify(|progress| {
            if answer.status() == StatusCode::GONE {
                progress.unwanted = Some(String::from_utf8_lossy(answer.body()).into_owned());
            }
            if matches!(answer.status(), StatusCode::OK | StatusCode::GONE) && !progress.is_lost() {
                progress.renewed_at = progress.renewed_at.max(sent_at);
            }
        });
    }

    async fn relay_heartbeat(
        &self,
        verb: &str,
        content: (HeaderMap, Bytes),
    ) -> Result<Response<Bytes>, String> {
        let sent_at = self.gate.now();
        self.progress.send_modify(|it| (it.heard_at, it.seems_dead) = (Some(sent_at), false));
        let answer = self.gate.call_back(&self.job.token, verb, content).await?;
        self.heed(&answer, sent_at);
        if answer.status() != StatusCode::OK {
            return Ok(answer);
        }
        let mut refusal = None;
        self.progress.send_modify(|it| {
            it.is_the_apps |= !it.is_claimed;
            // Once it has been told, it may still save, for the next run's sake.
            let is_to_stop =
                it.is_to_be_handed_back && !(it.was_told_of_shutdown && verb == "checkpoint");
            it.was_told_of_shutdown |= is_to_stop;
            refusal =
                if it.is_claimed { Some("taken_over") } else { is_to_stop.then_some(SHUTDOWN) };
        });
        Ok(refusal.map_or(answer, |why| plain_text(StatusCode::GONE, why)))
    }

    pub(super) async fn relay_end(
        &self,
        verb: &str,
        (mut headers, body): (HeaderMap, Bytes),
    ) -> Result<Response<Bytes>, String> {
        // After a 410, an app that knows nothing of this reason posts `retry`.
        let verb =
            if verb == "retry" && self.known().was_told_of_shutdown { "handback" } else { verb };
        headers.entry(connect::ELAPSED).or_insert(millis(self.elapsed()).into());
        let answer = self.gate.call_back(&self.job.token, verb, (headers, body)).await?;
        if matches!(answer.status(), StatusCode::OK | StatusCode::GONE) {
            self.heed(&answer, Timestamp::default());
            self.progress.send_modify(|it| _ = it.end.get_or_insert(verb.to_owned()));
        }
        Ok(answer)
    }
}

/// Passes an app's callbacks on to the gate, and so learns when each of its runs is over.
#[derive(Clone)]
pub struct Relay {
    gate: Arc<GateClient>,
    runs: Arc<Mutex<HashMap<String, Arc<OpenRun>>>>,
}

impl Relay {
    pub(super) fn new(gate: Arc<GateClient>) -> Self {
        Self { gate, runs: Arc::default() }
    }

    /// By their tokens.
    pub(super) fn runs(&self) -> MutexGuard<'_, HashMap<String, Arc<OpenRun>>> {
        self.runs.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// A run that is not known may be from before a restart, and the gate can tell whether it is real.
    pub async fn pass_on(
        &self,
        token: &str,
        verb: &str,
        headers: &HeaderMap,
        body: Bytes,
    ) -> Response<Bytes> {
        let is_plain = |segment: &str| {
            !segment.starts_with('.')
                && segment.bytes().all(|it| it.is_ascii_alphanumeric() || b"-_.".contains(&it))
        };
        if !is_plain(token) || !is_plain(verb) {
            return plain_text(StatusCode::NOT_FOUND, "this is not the callback URL of any run");
        }
        let (verb, content) = (verb.to_ascii_lowercase(), (own_headers(headers), body));
        let run = self.runs().get(token).cloned();
        let answer = match run {
            Some(run) if HEARTBEATS.contains(&&*verb) => run.relay_heartbeat(&verb, content).await,
            Some(run) => run.relay_end(&verb, content).await,
            None => self.gate.call_back(token, &verb, content).await,
        };
        let mut answer =
            answer.unwrap_or_else(|why| plain_text(StatusCode::SERVICE_UNAVAILABLE, why));
        *answer.headers_mut() = own_headers(answer.headers());
        answer
    }
}

/// Those that belong to the protocol, and not to one connection.
fn own_headers(headers: &HeaderMap) -> HeaderMap {
    let is_own = |name: &str| {
        name.starts_with("x-tidegate-") || matches!(name, "content-type" | "retry-after")
    };
    let own = headers.iter().filter(|(name, _)| is_own(name.as_str()));
    own.map(|(name, value)| (name.clone(), value.clone())).collect()
}
