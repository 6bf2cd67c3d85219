//! Requests that show whether a target is the app, and for which an app that checks signatures
//! runs no handler.

use std::time::Duration;

use bytes::Bytes;
use http::StatusCode;
use serde_json::json;

use super::{Forwarder, NoReply, Reply, answered};
use crate::clock::Timestamp;
use crate::config::{NotFound, Target};
use crate::finding::Finding;
use crate::name;
use crate::platform::{self, Secrets};
use crate::tenant::Adapter;

/// Enough for an app's cold start.
const PATIENCE: Duration = Duration::from_secs(15);

#[derive(Debug, thiserror::Error)]
pub(super) enum NoHandshake {
    #[error(transparent)]
    NoReply(#[from] NoReply),
    #[error("it answered {0}")]
    Refused(StatusCode),
    #[error("it answered without the challenge")]
    NoChallenge,
}

impl Forwarder {
    pub async fn probe(&self, deadline: Timestamp) -> Finding {
        match self.adapter {
            Adapter::Slack => self.probe_slack(deadline).await,
            Adapter::Linear => self.probe_linear(deadline).await,
        }
    }

    /// Sends the `url_verification` that Slack makes every app answer before it sends any event.
    pub(super) async fn shake_hands(&self, deadline: Timestamp) -> Result<(), NoHandshake> {
        let now = self.clock.now();
        let challenge = name::digest(now.to_string());
        let body = json!({ "type": "url_verification", "challenge": challenge }).to_string();
        let (headers, body) = platform::sign(self.adapter, body.into(), &self.secrets, now);
        let response = self.send(headers, body, deadline.min(now + PATIENCE)).await?.response;
        if !response.status().is_success() {
            return Err(NoHandshake::Refused(response.status()));
        }
        let is_echoed = String::from_utf8_lossy(response.body()).contains(&challenge);
        if is_echoed { Ok(()) } else { Err(NoHandshake::NoChallenge) }
    }

    async fn probe_slack(&self, deadline: Timestamp) -> Finding {
        let Err(why) = self.shake_hands(deadline).await else {
            return Finding::Good("it answers a signed handshake from the worker".into());
        };
        let mend = match why {
            NoHandshake::NoChallenge if self.not_found == NotFound::Unhandled => {
                return Finding::Warning(format!("{why}, so nothing shows that it is the app"));
            }
            NoHandshake::NoChallenge => {
                "check the path in SLACK_TARGET, and that the app answers url_verification"
            }
            NoHandshake::Refused(StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN) => {
                "give the app the first of the gate's SLACK_SIGNING_SECRET"
            }
            NoHandshake::Refused(StatusCode::LOOP_DETECTED) => {
                "SLACK_TARGET is the gate itself, and should be the app"
            }
            NoHandshake::Refused(status) if !status.is_server_error() => {
                "check the path in SLACK_TARGET. Bolt's is /slack/events"
            }
            _ => "check SLACK_TARGET, and that the app is running",
        };
        Finding::Failed(format!("it failed a signed handshake ({why}): {mend}"))
    }

    /// Linear has no handshake, and an app may give any signed body to a handler. So this one is
    /// signed wrongly, and the best sign of the app is that it is refused for that.
    async fn probe_linear(&self, deadline: Timestamp) -> Finding {
        let (now, wrong) = (self.clock.now(), Secrets::parse("probe").expect("it is not blank"));
        let (headers, body) = platform::sign(self.adapter, Bytes::from_static(b"{}"), &wrong, now);
        let (status, answer) = match self.send(headers, body, deadline.min(now + PATIENCE)).await {
            Ok(Reply { response, .. }) => (response.status(), answered(&response)),
            // As a gateway would have it. Lambda's own names are for code that did not get to run.
            Err(NoReply::Failed(threw))
                if threw.code().is_some_and(|it| {
                    !it.starts_with("Runtime.") && !it.starts_with("Sandbox.")
                }) =>
            {
                (StatusCode::INTERNAL_SERVER_ERROR, threw.to_string())
            }
            Err(why) => return Finding::Failed(format!("{why}: check LINEAR_TARGET")),
        };
        let answer = format!("given a wrongly signed request, {answer}");
        match status.as_u16() {
            // A verifier that throws gives a 500.
            400 | 401 | 403 | 500 => Finding::Warning(format!(
                "{answer}, as an app would. Linear has no handshake, so this cannot show that it \
                 is the app, nor that it has the gate's secret: `tidegate send linear-comment` can"
            )),
            // A function has no path to get wrong, and only those whom IAM allows can call it.
            200..300 if matches!(self.target, Target::Lambda { .. }) => Finding::Warning(format!(
                "{answer}, so it checks no signature. Linear has no handshake, so this cannot show that it is the app"
            )),
            200..300 => Finding::Failed(format!(
                "{answer}: either the path in LINEAR_TARGET is wrong, or the app checks no signature"
            )),
            _ => Finding::Failed(format!("{answer}: check LINEAR_TARGET and its path")),
        }
    }
}
