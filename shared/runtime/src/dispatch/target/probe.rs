//! Requests that show whether a target is the app, and for which an app that checks signatures
//! runs no handler.

use std::time::Duration;

use bytes::Bytes;
use http::{HeaderMap, StatusCode};

use super::{Forwarder, NoResponse, TargetResponse, answered};
use crate::config::{NotFound, Target};
use crate::model::{Finding, Timestamp, name};
use crate::platform::{self, Profile, Secrets, TargetCheck, VariableNames};

/// Enough for an app's cold start.
const PROBE_TIMEOUT: Duration = Duration::from_secs(15);

#[derive(Debug, thiserror::Error)]
pub(super) enum NoHandshake {
    #[error(transparent)]
    NoResponse(#[from] NoResponse),
    #[error("it answered {0}")]
    Refused(StatusCode),
    #[error("it answered without the challenge")]
    NoChallenge,
}

impl Forwarder {
    pub async fn probe(&self, deadline: Timestamp) -> Finding {
        if matches!(self.target, Target::Connect)
            && let Err(why) = self.find_a_connector(deadline).await
        {
            return Finding::Failed(why.to_string());
        } else if self.lacks_gate_url {
            let advice = "CALLBACK_URL is not set, so no helper can report when its work ends";
            return self.probe_app(deadline).await.with_warning(advice);
        } else if !self.reports_back() {
            return self.probe_app(deadline).await;
        }
        let callbacks = self.probe_callbacks(deadline.min(self.backend.now() + PROBE_TIMEOUT));
        match futures::join!(self.probe_app(deadline), callbacks) {
            (failed @ Finding::Failed(_), _) => failed,
            (found, Err(why)) => {
                let advice = format!(
                    "a callback did not reach the gate ({why}): CALLBACK_URL must be the gate's own address, without a route"
                );
                // An app with no helper needs none.
                if self.only_offers { found.with_warning(&advice) } else { Finding::Failed(advice) }
            }
            (Finding::Good(found), Ok(())) => Finding::Good(format!(
                "{found}, and the gate takes callbacks. `tidegate send` shows whether the app makes them"
            )),
            (warning, Ok(())) => warning,
        }
    }

    async fn probe_app(&self, deadline: Timestamp) -> Finding {
        match self.profile.target_check {
            TargetCheck::Handshake { kind, .. } => self.probe_by_handshake(kind, deadline).await,
            TargetCheck::WrongSignature => self.probe_by_wrong_signature(deadline).await,
        }
    }

    /// The signed request and its challenge, if the platform has one.
    pub(super) fn handshake(&self) -> Option<((HeaderMap, Bytes), String)> {
        let TargetCheck::Handshake { body, .. } = self.profile.target_check else { return None };
        let now = self.backend.now();
        let challenge = name::digest(now.to_string());
        let body = body(&challenge).into();
        Some((
            platform::sign(self.profile.adapter, HeaderMap::new(), body, &self.secrets, now),
            challenge,
        ))
    }

    /// Sends the request that the platform makes every app answer before it sends any event.
    pub(super) async fn shake_hands(&self, deadline: Timestamp) -> Result<(), NoHandshake> {
        let ((headers, body), challenge) = self.handshake().ok_or(NoHandshake::NoChallenge)?;
        let now = self.backend.now();
        let response = self.send(headers, body, deadline.min(now + PROBE_TIMEOUT)).await?.response;
        if !response.status().is_success() {
            return Err(NoHandshake::Refused(response.status()));
        }
        let is_echoed = String::from_utf8_lossy(response.body()).contains(&challenge);
        if is_echoed { Ok(()) } else { Err(NoHandshake::NoChallenge) }
    }

    async fn probe_by_handshake(&self, kind: &str, deadline: Timestamp) -> Finding {
        let Err(why) = self.shake_hands(deadline).await else {
            let way =
                if matches!(self.target, Target::Connect) { ", through a connector" } else { "" };
            return Finding::Good(format!("it answers a signed handshake from the worker{way}"));
        };
        let Profile { variables: VariableNames { secret, .. }, app_path, .. } = self.profile;
        let target = self.reading.address();
        let advice = match why {
            NoHandshake::NoChallenge if self.reading.not_found == NotFound::Unhandled => {
                return Finding::Warning(format!("{why}, so nothing shows that it is the app"));
            }
            NoHandshake::NoChallenge => {
                format!("check the path in {target}, and that the app answers {kind}")
            }
            NoHandshake::Refused(StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN) => {
                format!("give the app the first of the gate's {secret}")
            }
            NoHandshake::Refused(StatusCode::LOOP_DETECTED) => {
                format!("{target} is the gate itself, and should be the app")
            }
            NoHandshake::Refused(status) if !status.is_server_error() => {
                format!("check the path in {target}. The usual one is {app_path}")
            }
            _ => format!("check {target}, and that the app is running"),
        };
        Finding::Failed(format!("it failed a signed handshake ({why}): {advice}"))
    }

    /// With no handshake, an app may give any signed body to a handler. So this one is signed
    /// wrongly, and the best sign of the app is that it is refused for that.
    async fn probe_by_wrong_signature(&self, deadline: Timestamp) -> Finding {
        let (Profile { adapter, title, samples, .. }, target) =
            (self.profile, self.reading.address());
        let sample = samples[0].name;
        let (now, wrong) =
            (self.backend.now(), Secrets::parse(&name::digest("probe")).expect("it is not blank"));
        let (headers, body) =
            platform::sign(*adapter, HeaderMap::new(), Bytes::from_static(b"{}"), &wrong, now);
        let (status, answer) =
            match self.send(headers, body, deadline.min(now + PROBE_TIMEOUT)).await {
                Ok(TargetResponse { response, .. }) => (response.status(), answered(&response)),
                // As a gateway would have it. Lambda's own names are for code that did not get to run.
                Err(NoResponse::Failed(threw))
                    if threw.code().is_some_and(|it| {
                        !it.starts_with("Runtime.") && !it.starts_with("Sandbox.")
                    }) =>
                {
                    (StatusCode::INTERNAL_SERVER_ERROR, threw.to_string())
                }
                Err(why) => return Finding::Failed(format!("{why}: check {target}")),
            };
        let answer = format!("given a wrongly signed request, {answer}");
        match status.as_u16() {
            // A verifier that throws gives a 500.
            400 | 401 | 403 | 500 => Finding::Warning(format!(
                "{answer}, as an app would. {title} has no handshake, so this cannot show that it \
                 is the app, nor that it has the gate's secret: `tidegate send {sample}` can. If \
                 that run fails with this same answer, the secrets differ"
            )),
            // A function has no path to get wrong, and only those whom IAM allows can call it.
            200..300 if matches!(self.target, Target::Lambda { .. }) => Finding::Warning(format!(
                "{answer}, so it checks no signature. {title} has no handshake, so this cannot show that it is the app"
            )),
            200..300 => Finding::Failed(format!(
                "{answer}: either the path in {target} is wrong, or the app checks no signature"
            )),
            _ => Finding::Failed(format!("{answer}: check {target} and its path")),
        }
    }
}
