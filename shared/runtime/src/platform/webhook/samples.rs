//! A body in the shape that the standard suggests, with made-up ids.

use serde_json::{Value, json};

use super::pointers::Pointers;
use super::requests::ID;
use crate::model::{Adapter, Timestamp};
use crate::platform::{Draft, Sample, Webhook};
use crate::ports::{Reader, Variables};

pub const ALL: &[Sample] = &[Sample { name: "webhook-event", build: event }];

/// It has its tenant, its conversation and its person wherever the gate looks for them.
fn event(draft: &Draft, settings: &Variables) -> Webhook {
    let sent = Timestamp(draft.micros / 1000).to_string();
    let mut body =
        json!({ "type": "sample.created", "timestamp": sent, "data": { "text": draft.text } });
    let Pointers { tenant, conversation, person } = Pointers::read(&mut Reader::new(settings));
    let values = [
        draft.tenant.clone(),
        draft.thread().to_string(),
        draft.person.clone().unwrap_or("someone".into()),
    ];
    for (pointer, value) in [tenant, conversation, person].iter().zip(values) {
        pointer.path.iter().for_each(|path| *made_in(&mut body, path) = value.as_str().into());
    }
    Webhook::new(Adapter::Webhook, body.to_string())
        .with_header(ID[0], &format!("msg_{}", draft.micros))
}

/// A pointer finds a number in an object as well as in an array, so only objects are made.
fn made_in<'a>(body: &'a mut Value, pointer: &str) -> &'a mut Value {
    pointer.split('/').skip(1).fold(body, |parent, step| {
        if !parent.is_object() {
            *parent = json!({});
        }
        &mut parent[step.replace("~1", "/").replace("~0", "~")]
    })
}
