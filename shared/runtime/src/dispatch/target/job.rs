//! A run as a connector is given it: signed already, since the connector has no signing secret.

use serde_json::Value;

use super::{Forwarder, GATE_HEADER, Handover, body_with};
use crate::config::Settings;
use crate::handler::{Event, Failure};
use crate::model::connect::{
    Base64, ForRust, Handshake, Job, JobKind, RunJob, SignedRequest, Takes,
};
use crate::model::{Checkpoint, NoticeMode, Shape};
use crate::ports::Queue;

/// In base64, that leaves a little of the 6 MiB that a function may answer with.
const MAX_JOB_BYTES: usize = 4_600_000;
/// A platform's are a fraction of this, and a callback's URL has to hold it.
const MAX_ANSWER_PLACE_BYTES: usize = 600;

impl Forwarder {
    /// With no `relay`, the app is a Rust bot.
    pub fn job(
        &self,
        event: &Event,
        mut handover: Handover,
        relay: Option<&str>,
        settings: &Settings,
    ) -> Result<Job, Failure> {
        let (now, summary) = (self.backend.now(), &event.summary);
        let chat = event.source().chat().filter(|_| summary.shape == Shape::Command);
        let answer_to = chat.and_then(|it| it.place_of_an_answer(event));
        handover.callback.answer_to = answer_to.filter(|it| it.len() <= MAX_ANSWER_PLACE_BYTES);
        let callback = &handover.callback;
        let relayed = relay.filter(|_| settings.has_callbacks_for(self.profile.adapter));
        let body = match (relay, relayed) {
            (None, _) => event.body.clone(),
            (_, Some(relay)) => {
                body_with(event, self.member(event, &handover, callback.url(relay, &self.secrets)))?
            }
            (_, None) => body_with(event, Value::Null)?,
        };
        let for_rust = relay.is_none().then(|| for_rust(event, settings));
        let burst = for_rust.iter().flat_map(|it| &it.burst).map(|(_, body)| body.0.len());
        if body.len() + burst.sum::<usize>() > MAX_JOB_BYTES {
            return Err(Failure::lasting("the request is too large to pass through a connector"));
        }
        let (mut headers, body) = self.sign(event, body, now)?;
        headers.insert(GATE_HEADER, self.gate_id.clone());
        let handshake = self.handshake().map(|((headers, body), challenge)| Handshake {
            request: SignedRequest::new(&headers, body),
            challenge,
        });
        let run = RunJob {
            token: callback.token(&self.secrets),
            kind: summary.kind.clone(),
            takes: Queue::pool_of(summary).map(Takes::of),
            is_stop: summary.is_stop(),
            lease_seconds: callback.lease_seconds,
            timeout_seconds: callback.seconds_left(now),
            must_report: relayed.is_some() && !handover.is_an_offer,
            handshake,
            for_rust,
        };
        Ok(Job {
            platform: self.profile.adapter.to_string(),
            request: SignedRequest::new(&headers, body),
            kind: JobKind::Run(run.into()),
        })
    }
}

fn for_rust(event: &Event, settings: &Settings) -> ForRust {
    ForRust {
        summary: event.summary.clone(),
        is_an_apology: event.summary.is_notice && settings.notices != NoticeMode::Forward,
        burst: event.burst.iter().map(|it| (it.summary.clone(), Base64(it.body.clone()))).collect(),
        plan: event.plan().map(str::to_owned),
        checkpoint: event.checkpoint.as_ref().map(Checkpoint::to_value),
        budget_left: event.link.progress().budget_left,
    }
}
