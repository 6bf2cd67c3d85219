//! A platform as a place where people write to a bot, and where it answers them.

use async_trait::async_trait;

use super::{Messenger, Said};
use crate::handler::{Answer, Event, Failure, Text};
use crate::model::{Payload, Summary};

/// The methods that have a body are for features that not every platform has.
#[async_trait]
pub(crate) trait Chat: Sync {
    /// For a person's new message or reaction.
    fn said(&self, event: &Summary, payload: &Payload) -> Option<Said>;

    async fn reply(&self, event: &Event, text: Text) -> Result<(), Failure>;

    fn messenger(&self) -> &'static dyn Messenger;

    /// The id of the tenant that the stack's one token belongs to. None if the platform does not say.
    async fn owner_of_token(&self, _: &Event) -> Result<Option<String>, Failure> {
        Ok(None)
    }

    /// Shows the user what would have been a command's HTTP answer, had it not been queued.
    async fn relay(&self, _command: &Event, _: &Answer) -> Result<(), Failure> {
        Ok(())
    }

    /// As much of a command's body as `relay` needs, as JSON. It holds nothing that the person wrote.
    fn place_of_an_answer(&self, _command: &Event) -> Option<String> {
        None
    }
}
