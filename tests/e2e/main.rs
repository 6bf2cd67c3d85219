//! The functions' own code, over HTTP and the real SDK, against the embedded engines.

mod answers;
mod bad_input;
mod classification;
mod conversations;
mod duplicates;
mod examples;
mod faults;
mod formats;
mod forwarding;
mod gateways;
mod lambda_targets;
mod limits;
mod pass_through;
mod properties;
mod replies;
mod settings;
mod slots;
mod template;
mod worker;
