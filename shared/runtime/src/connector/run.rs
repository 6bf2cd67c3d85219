//! One run's course at a connector: it is confirmed, its app is called, its lease is kept, and its end
//! is passed on.

use std::time::Duration;

use bytes::Bytes;
use http::{HeaderMap, HeaderName, HeaderValue, StatusCode};

use super::news::with_the_gates_word;
use super::{App, OpenRun, Reply};
use crate::model::connect::{self, LATE_NOT_FOUND, SignedRequest, TIME_TO_CONFIRM, Takes};
use crate::model::{Timestamp, millis};

const HEARTBEATS_IN_A_LEASE: u32 = 3;
/// The rest of the lease is for the work to wind down in.
const USABLE_SHARE: f64 = 0.9;
/// After a helper has reported a run's end, its answer is waited for so long, for a command's text.
const TIME_TO_ANSWER_LATE: Duration = Duration::from_secs(3);
/// A Rust handler whose budget is gone has so long to post what it has paid for.
const TIME_TO_GIVE_AN_ANSWER: Duration = Duration::from_secs(10);
const TIME_FOR_A_HANDSHAKE: Duration = Duration::from_secs(5);
const PAUSE_AFTER_DECLINING: Duration = Duration::from_secs(1);
/// For a report that only saves the gate from waiting out a lease.
const TIME_FOR_A_COURTESY: Duration = Duration::from_secs(3);

/// Why a run's call was dropped, or was no longer needed.
enum Over {
    /// The app has posted this end.
    Reported(String),
    /// The gate no longer wants it, or its lease has run out.
    GivenUp,
    HandedBack,
}

pub(super) struct Course<'a> {
    pub run: &'a OpenRun,
    pub app: &'a dyn App,
    pub request: &'a SignedRequest,
}

impl Course<'_> {
    /// Gives a few words on how it ended.
    pub async fn see_through(&self) -> String {
        let (run, gate) = (self.run, &self.run.gate);
        let first = run
            .heartbeat("alive", Bytes::new(), gate.now() + TIME_TO_CONFIRM.min(run.lease()) / 2)
            .await;
        run.progress.send_modify(|it| it.called_at = gate.now());
        let is_confirmed = first.is_some_and(|it| it.status() == StatusCode::OK);
        if !is_confirmed {
            let how = self.decline().await;
            // The next would most likely fare no better.
            gate.clock.sleep(PAUSE_AFTER_DECLINING).await;
            return how;
        }
        let called = tokio::select! {
            biased;
            reply = self.app.call(self.run.platform, self.request, Some(run)) => Ok(reply),
            over = self.keep_the_lease() => Err(over),
        };
        // The call has been dropped by now, so the gate hears of nothing that is still going on here.
        let reply = match called {
            Ok(reply) => reply,
            Err(over) => return self.report(over).await,
        };
        if !self.reports_back(&reply) {
            return self.pass_on(reply).await;
        }
        run.progress.send_modify(|it| it.is_the_apps = true);
        self.pass_on_text(reply).await;
        self.report(self.watch_the_app().await).await
    }

    /// For a run whose app has not been called. Its first heartbeat may have been recorded all the same.
    pub async fn decline(&self) -> String {
        self.post_briefly("decline", Default::default()).await;
        let why = self.run.known().unwanted.map(|it| format!(" ({it})"));
        format!("not begun{}", why.unwrap_or_default())
    }

    /// Under `COMPLETION=callback`, a run is taken to have started unless its app has plainly said that it has not.
    fn reports_back(&self, reply: &Reply) -> bool {
        let may_have_started = match reply {
            Reply::Answered(it) if it.status() == StatusCode::NOT_FOUND => {
                self.run.elapsed() >= LATE_NOT_FOUND
            }
            Reply::Answered(it) => it.status().is_success(),
            Reply::Broken => true,
            Reply::Unreachable => false,
        };
        (self.run.job.must_report && may_have_started) || !self.run.claim_its_end()
    }

    /// Sends the heartbeats, until the app takes that over. Ends when the app's call is to be dropped.
    async fn keep_the_lease(&self) -> Over {
        let (run, gate) = (self.run, &self.run.gate);
        let mut changes = run.progress.subscribe();
        loop {
            let known = changes.borrow_and_update().clone();
            if known.is_the_apps || known.end.is_some() {
                let over = self.watch_the_app().await;
                if matches!(over, Over::Reported(_)) {
                    gate.clock.sleep(TIME_TO_ANSWER_LATE).await;
                }
                return over;
            }
            let lost_at = known.renewed_at + run.lease().mul_f64(USABLE_SHARE);
            let due = (known.renewed_at + run.lease() / HEARTBEATS_IN_A_LEASE)
                .min(self.just_too_late(known.renewed_at));
            match &known.unwanted {
                _ if known.is_lost() => return Over::GivenUp,
                Some(why) if self.app.can_be_cancelled() => {
                    if why == "over_budget" {
                        gate.sleep_until(lost_at.min(gate.now() + TIME_TO_GIVE_AN_ANSWER)).await;
                    }
                    return Over::GivenUp;
                }
                _ if known.is_to_be_handed_back => return Over::HandedBack,
                _ if gate.now() >= lost_at => return Over::GivenUp,
                _ => {}
            }
            if known.is_heartbeat_due || gate.now() >= due {
                run.progress.send_modify(|it| it.is_heartbeat_due = false);
                let answer = run.heartbeat("alive", Bytes::new(), lost_at).await;
                if answer.is_none_or(|it| !matches!(it.status(), StatusCode::OK | StatusCode::GONE))
                    && !run.known().is_the_apps
                {
                    return Over::GivenUp;
                }
            } else {
                tokio::select! { () = gate.sleep_until(due) => {}, _ = changes.changed() => {} }
            }
        }
    }

    /// A heartbeat at the run's deadline is told that it has timed out. One is enough.
    fn just_too_late(&self, renewed_at: Timestamp) -> Timestamp {
        if renewed_at < self.run.deadline { self.run.deadline } else { Timestamp(u64::MAX) }
    }

    /// Ends when the app has reported the run's end, or has let its lease lapse.
    async fn watch_the_app(&self) -> Over {
        let (gate, mut changes) = (&self.run.gate, self.run.progress.subscribe());
        loop {
            let known = changes.borrow_and_update().clone();
            let mut lapses_at = known.renewed_at + self.run.lease();
            if known.is_to_be_handed_back {
                // An app that has missed a heartbeat has most likely exited, and will hand nothing back.
                lapses_at =
                    lapses_at.min(known.heard_at.unwrap_or(known.called_at) + self.run.lease() / 2);
            }
            match known.end {
                Some(verb) => return Over::Reported(verb),
                None if gate.now() >= lapses_at => return Over::GivenUp,
                None => {
                    tokio::select! { () = gate.sleep_until(lapses_at) => {}, _ = changes.changed() => {} }
                }
            }
        }
    }

    async fn report(&self, over: Over) -> String {
        let over = match over {
            Over::HandedBack if !self.run.claim_its_end() => self.watch_the_app().await,
            over => over,
        };
        let (is_own, unwanted) = (self.run.claim_its_end(), self.run.known().unwanted);
        let why = unwanted.map(|it| format!(" ({it})"));
        match over {
            Over::Reported(verb) => match why {
                Some(why) if verb != "done" => {
                    format!("the app has stopped, as it was told to{why}")
                }
                _ => format!("the app reported `{verb}`"),
            },
            Over::HandedBack if !self.app.can_be_cancelled() => {
                let status = (
                    HeaderName::from_static(connect::STATUS),
                    HeaderValue::from_static(connect::ABANDONED),
                );
                self.post_briefly("answer", (HeaderMap::from_iter([status]), Bytes::new())).await;
                "handed back, to run again once its lease has lapsed".into()
            }
            Over::HandedBack => {
                self.post_briefly("handback", Default::default()).await;
                "handed back".into()
            }
            Over::GivenUp if !is_own && self.run.known().heard_at.is_none() => {
                "the app sent no heartbeat, which COMPLETION=callback requires".into()
            }
            Over::GivenUp if !is_own => {
                "the app's heartbeats stopped, or did not reach the gate".into()
            }
            Over::GivenUp => {
                // Work that may be going on keeps its place until its lease has lapsed.
                if self.app.can_be_cancelled() {
                    self.post_briefly(
                        "answer",
                        self.timed(Reply::Broken.for_the_gate(self.run.platform)),
                    )
                    .await;
                }
                format!(
                    "given up{}",
                    why.unwrap_or(", since its lease could not be renewed".into())
                )
            }
        }
    }

    /// For an answer that ends the run.
    async fn pass_on(&self, reply: Reply) -> String {
        let (run, gate) = (self.run, &self.run.gate);
        let what = reply.to_string();
        let is_not_found =
            matches!(&reply, Reply::Answered(it) if it.status() == StatusCode::NOT_FOUND);
        let mut content = self.timed(reply.for_the_gate(self.run.platform));
        if is_not_found && self.shakes_hands().await {
            content.0.insert(connect::HANDSHAKE, HeaderValue::from_static("true"));
        }
        content.0 = run.with_cost(content.0);
        let taken =
            gate.call_back_until(&run.job.token, "answer", content, gate.now() + run.lease());
        with_the_gates_word(what, taken.await)
    }

    /// What a command is answered with is shown to its person, though the run goes on.
    async fn pass_on_text(&self, reply: Reply) {
        let has_text = matches!(&reply, Reply::Answered(it) if it.status().is_success() && !it.body().is_empty());
        if has_text && self.run.job.takes == Some(Takes::Commands) {
            let mut content = reply.for_the_gate(self.run.platform);
            content.0.insert(connect::REPORTS_BACK, HeaderValue::from_static("true"));
            self.post_briefly("answer", content).await;
        }
    }

    async fn shakes_hands(&self) -> bool {
        let (Some(handshake), gate) = (&self.run.job.handshake, &self.run.gate) else {
            return false;
        };
        let call = self.app.call(self.run.platform, &handshake.request, None);
        let reply = gate.clock.until(gate.now() + TIME_FOR_A_HANDSHAKE, call).await;
        matches!(reply, Some(Reply::Answered(answer)) if answer.status().is_success()
            && String::from_utf8_lossy(answer.body()).contains(&handshake.challenge))
    }

    fn timed(&self, (mut headers, body): (HeaderMap, Bytes)) -> (HeaderMap, Bytes) {
        headers.insert(connect::ELAPSED, millis(self.run.elapsed()).into());
        (headers, body)
    }

    async fn post_briefly(&self, verb: &str, (headers, body): (HeaderMap, Bytes)) {
        let (run, gate) = (self.run, &self.run.gate);
        let content = (run.with_cost(headers), body);
        gate.call_back_until(&run.job.token, verb, content, gate.now() + TIME_FOR_A_COURTESY).await;
    }
}
