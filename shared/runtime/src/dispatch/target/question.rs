//! A request whose sender waits for the answer, on its way through a connector: a modal, a lookup or
//! a probe. The function that holds the connector's poll is another, so the two meet in the tables.

use std::time::Duration;

use bytes::Bytes;
use http::{HeaderMap, Response};

use super::{Forwarder, NoResponse, TargetResponse};
use crate::handler::Failure;
use crate::model::connect::{self, SignedRequest};
use crate::model::{Ticket, Timestamp};
use crate::ports::{Backend, CallError};
use crate::store::{Answered, Connectors, Errands, SeenConnector};
use crate::telemetry;

const BETWEEN_LOOKS: Duration = Duration::from_millis(20);
/// The end of the wait is kept for deleting the question and its answer.
const TIME_TO_DISCARD: Duration = Duration::from_millis(100);

impl Forwarder {
    pub(super) async fn ask_a_connector(
        &self,
        headers: &HeaderMap,
        body: Bytes,
        deadline: Timestamp,
    ) -> Result<TargetResponse, NoResponse> {
        let errands = Errands::of(&self.backend, self.profile.adapter, deadline);
        let (id, request) = (self.backend.new_ticket(deadline), SignedRequest::new(headers, body));
        let tenant = request.header("x-tidegate-tenant").and_then(|it| it.parse().ok());
        let text = serde_json::to_vec(&request).expect("a request is plain data");
        let (found, question) = futures::join!(
            self.find_a_connector(deadline),
            errands.put_question(id, tenant.as_ref(), &text)
        );
        let question = question?;
        let answer = async {
            found?;
            errands.add(question).await?;
            loop {
                self.backend.clock.sleep(BETWEEN_LOOKS).await;
                if let Some(answer) = errands.answer_to(id).await? {
                    return Ok(answer);
                }
            }
        };
        let answer = self.backend.clock.until(deadline - TIME_TO_DISCARD, answer).await;
        _ = errands
            .discard(question)
            .await
            .inspect_err(|it| telemetry::step_failed("delete a question", it));
        read(&answer.unwrap_or(Err(NoResponse::TimedOut))?)
    }

    pub(super) async fn find_a_connector(&self, deadline: Timestamp) -> Result<(), NoResponse> {
        let (platform, now) = (self.profile.adapter, self.backend.now());
        let all = Connectors::of(&self.backend, deadline).all().await?;
        if all.iter().any(|it| it.serves(platform, now)) {
            return Ok(());
        }
        let is_asking =
            |it: &SeenConnector| it.is_there(now) && it.presence.apps.contains_key(platform.name());
        let why = if all.iter().any(is_asking) {
            format!(
                "the app behind each connector for {platform} refuses connections: start it, or check the connector's --to"
            )
        } else {
            format!("no connector for {platform} is running: run `tidegate connect` beside the app")
        };
        Err(NoResponse::Unreachable(why))
    }
}

/// `headers` and `body` are what a connector has posted.
pub async fn store_answer(
    backend: &Backend,
    id: Ticket,
    headers: &HeaderMap,
    body: Bytes,
) -> Result<Answered, CallError> {
    let mut answer = SignedRequest::new(headers, body);
    answer.headers.remove("authorization");
    Errands::put_answer(backend, id, &serde_json::to_vec(&answer).expect("it is plain data")).await
}

fn read(stored: &[u8]) -> Result<TargetResponse, NoResponse> {
    let answer: SignedRequest = serde_json::from_slice(stored)
        .map_err(|_| NoResponse::Failed(Failure::lasting("the answer is in a later format")))?;
    let status = match answer.header(connect::STATUS).unwrap_or_default() {
        connect::UNREACHABLE => Err(NoResponse::Unreachable(connect::WHY_UNREACHABLE.into())),
        status => status.parse().map_err(|_| NoResponse::Broken(connect::WHY_BROKEN.into())),
    };
    let mut response = Response::new(answer.body.0.clone());
    (*response.status_mut(), *response.headers_mut()) = (status?, answer.header_map());
    Ok(TargetResponse { response, loss: None })
}

impl From<CallError> for NoResponse {
    fn from(cause: CallError) -> Self {
        Self::Broken(format!("the way to the connectors failed: {cause}"))
    }
}
