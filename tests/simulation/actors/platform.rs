//! The platforms, which send events, and all but GitHub retry failures.

use std::time::Duration;

use bytes::Bytes;
use futures::future::join_all;
use http::Response;
use tidegate::Adapter;
use tidegate_cli::ops::Webhook;
use tidegate_runtime::model::{Shape, Summary};
use tidegate_runtime::platform::Secrets;
use tidegate_tests::fixtures::summary_under;

use super::Stage;
use crate::promises::Answer;
use crate::scenario::Planned;
use crate::world::{START, Task};

pub const INGRESS_TIMEOUT: Duration = Duration::from_secs(5);

fn secrets() -> Secrets {
    Secrets::parse("secret").unwrap()
}

impl Stage {
    pub(super) async fn send_as_platform(&self, event: &Planned) {
        let webhook = event.webhook();
        let summary = summary_under(&self.settings(), &webhook);
        let retries: &[u64] = match (webhook.adapter, summary.shape) {
            _ if !self.scenario.platforms_retry => &[],
            (Adapter::GitHub, _) => &[],
            (Adapter::Slack, Shape::Event) => &[0, 60, 300],
            // Linear's later retries would only make the schedule long.
            (_, Shape::Event) => &[60],
            _ => &[],
        };
        let send = async |at: &Duration| {
            let waits = [*at].into_iter().chain(retries.iter().copied().map(Duration::from_secs));
            for (retry, wait) in (0..).zip(waits) {
                self.world.sleep(wait).await;
                if self.deliver(&webhook.retried(retry), &summary).await == Some(Answer::Accepted) {
                    break;
                }
            }
        };
        join_all(event.deliveries.iter().map(send)).await;
    }

    async fn deliver(&self, webhook: &Webhook, event: &Summary) -> Option<Answer> {
        let (instance, ingress) = self.any_ingress();
        let arrived = self.world.now();
        self.world.lock().promises.delivered(event);
        let request = webhook.signed("", &secrets(), arrived).unwrap();
        let task = Task {
            instance: Some(instance),
            event: Some(event.id.clone()),
            ..Task::new("ingress", INGRESS_TIMEOUT)
        };
        let answer = async {
            let response = ingress.answer(request, ingress.now()).await;
            let answer = meaning_of(response);
            // Before the invocation ends, so that the checker still knows which ticket it issued.
            let world = &mut *self.world.lock();
            let caller = world.caller();
            world.hold(|promises, now| promises.answered(event, answer, caller, now));
            answer
        };
        let (caller, answer) = self.world.process(task, answer).await;
        let answer = answer?;
        let mut world = self.world.lock();
        // GitHub waits for ten seconds, and the ingress has five.
        let limit =
            Duration::from_millis(if webhook.adapter == Adapter::GitHub { 4500 } else { 2500 });
        assert!(world.now.since(arrived) <= limit, "the answer came late");
        world.note(caller.invocation, || {
            format!("answers {answer:?} to {} (retry {})", event.id, webhook.retry)
        });
        world.count(format!("answer {answer:?}").to_lowercase());
        world
            .ending
            .people_refused
            .extend(event.person.clone().filter(|_| answer != Answer::Accepted));
        world.ending.answers.push((
            arrived.since(START),
            event.tenant.id().into(),
            answer == Answer::Accepted,
        ));
        Some(answer)
    }
}

fn meaning_of(response: Response<Bytes>) -> Answer {
    match &response.into_parts() {
        (head, body) if head.status == 200 && body.is_empty() => Answer::Accepted,
        (head, _) if head.status == 202 => Answer::Accepted,
        (_, body) if str::from_utf8(body).unwrap().contains("not run") => Answer::Busy,
        (_, body) if str::from_utf8(body).unwrap().contains("may still run") => Answer::Unconfirmed,
        other => panic!("an answer that means nothing: {other:?}"),
    }
}
