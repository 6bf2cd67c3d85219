//! What a platform needs for its people to be told how their events stand.

use std::time::Duration;

use async_trait::async_trait;
use serde_json::{Value, json};
use tidegate_core::{Overrun, Spender};

use crate::handler::{Event, Failure, Kind, Notice};
use crate::model::{Audience, Day, Occasion, Payload, Summary, Timestamp, truncate_error};

#[async_trait]
pub(crate) trait Messenger: Sync {
    /// None if no person is behind the event.
    fn audience(&self, event: &Summary) -> Option<Audience>;

    /// Whoever would read a notice about the event.
    fn listener<'a>(&self, payload: &'a Payload) -> &'a str;

    /// Whether the platform has a way to say this.
    fn can_tell(&self, about: About<'_>) -> bool;

    /// Whether that way needs the tenant's token.
    fn needs_a_token(&self, _: &Summary) -> bool {
        true
    }

    /// What a tenant may have of notices like this one, if the platform's own limits are so low
    /// that they could leave the app with none.
    fn allowances(&self, _: Occasion<'_>) -> &'static [Allowance] {
        &[]
    }

    async fn tell(&self, event: &Event, occasion: Occasion<'_>) -> Result<(), Failure>;

    /// Takes back a waiting notice.
    async fn take_back(&self, _: &Event) -> Result<(), Failure> {
        Ok(())
    }

    /// As much of a body as `take_back` needs. It holds nothing that the person wrote.
    fn place_of_a_wait(&self, _: &Payload) -> Value {
        json!({})
    }

    /// Tells whoever opened an agent session that it has been admitted.
    async fn greet(&self, _opening: &Event) -> Result<(), Failure> {
        Ok(())
    }

    /// Posts the apology in a notice that `as_event` has made, as a helper would.
    async fn apologize(&self, _notice: &Event) -> Result<(), Failure> {
        Err(Failure::lasting("it has no apology"))
    }

    /// The notice as one of the platform's own events, for the same tenant, and with nothing that
    /// the person wrote. `name` is different for each notice.
    fn as_event(&self, about: About<'_>, name: &str, now: Timestamp) -> (Summary, Value);
}

pub(crate) struct Allowance {
    pub most: u32,
    pub window: Duration,
}

/// What a notice is about.
#[derive(Clone, Copy)]
pub(crate) struct About<'a> {
    pub event: &'a Summary,
    pub payload: &'a Payload,
    pub occasion: Occasion<'a>,
    /// If it is forwarded, a helper is to post it unless the app listens for it.
    pub is_for_a_helper: bool,
}

/// The names of the fields that platforms write in different ways.
#[derive(Clone, Copy)]
pub(super) struct FieldNames {
    pub event_id: &'static str,
    pub renews_at: &'static str,
}

impl About<'_> {
    /// Those that a forwarded notice has on every platform.
    pub(super) fn fields(self, names: FieldNames, apology: String) -> Value {
        let Self { event, occasion, .. } = self;
        let mut fields = json!({ "notice": occasion.name(), "reason": occasion.reason(), names.event_id: event.id });
        if self.is_for_a_helper {
            fields["apology"] = apology.into();
        }
        if let Occasion::Failed { error: Some(error), .. } = occasion {
            fields["error"] = truncate_error(error).into();
        }
        if let Some(renews_at) = occasion.renews_at() {
            fields[names.renews_at] = renews_at.to_string().into();
        }
        fields
    }
}

/// Reads those fields back.
pub(super) fn kind_of_notice(fields: &Value, names: FieldNames) -> Kind {
    let text = |name: &str| fields[name].as_str().map(str::to_owned);
    Kind::Notice(Notice {
        kind: text("notice").unwrap_or_default(),
        reason: text("reason").unwrap_or_default(),
        event_id: text(names.event_id).unwrap_or_default(),
        error: text("error"),
        renews_at: text(names.renews_at).and_then(|it| humantime::parse_rfc3339(&it).ok()),
    })
}

/// What the platform's people call things.
#[derive(Clone, Copy)]
pub(super) struct Wording {
    /// Such as "command".
    pub event: &'static str,
    /// Such as "workspace".
    pub tenant: &'static str,
}

/// For an event that has ended.
pub(super) fn apology(
    Wording { event: what, tenant }: Wording,
    occasion: Occasion<'_>,
    now: Timestamp,
) -> String {
    let whoever = |is_personal, verb| match is_personal {
        true => format!("You have {verb} your"),
        false => format!("This {tenant} has {verb} its"),
    };
    match occasion {
        Occasion::OverRate { renews_at, is_personal } => format!(
            "{} usage limit, so your {what} was not handled. Please try again in {}.",
            whoever(is_personal, "reached"),
            roughly(renews_at.since(now))
        ),
        // Its run began before midnight, and so spent yesterday's.
        Occasion::OverBudget(Overrun { renews_at: Some(renews_at), .. }) if renews_at <= now => {
            format!(
                "A budget ran out, so your {what} was not completed. It has since renewed, so please try again."
            )
        }
        Occasion::OverBudget(Overrun { spender, renews_at: Some(renews_at) }) => format!(
            "{} budget, so your {what} was not completed. The budget renews in {}, at 00:00 UTC on {}.",
            whoever(spender == Spender::Person, "used up"),
            roughly(renews_at.since(now)),
            Day::of(renews_at)
        ),
        Occasion::OverBudget(_) => format!(
            "Your {what} has used up the budget for one request, so it was not completed. Please try a smaller one."
        ),
        _ => format!("Sorry, your {what} could not be handled. Please try again."),
    }
}

/// Rounded up, so that whoever waits that long is not refused again.
fn roughly(wait: Duration) -> String {
    let minutes = (wait.as_millis().div_ceil(60_000)).max(1);
    match minutes {
        1 => "a minute".into(),
        2..120 => format!("{minutes} minutes"),
        120..2880 => format!("{} hours", minutes.div_ceil(60)),
        _ => format!("{} days", minutes.div_ceil(24 * 60)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_wait_is_rounded_up() {
        let said = [0, 60, 61, 7201, 3 * 86_400 - 1].map(|it| roughly(Duration::from_secs(it)));
        assert_eq!(said, ["a minute", "a minute", "2 minutes", "3 hours", "3 days"]);
    }
}
