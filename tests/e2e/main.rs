//! The functions' own code, over HTTP and the real SDK, against the embedded engines.

mod answers;
mod bad_input;
mod classification;
mod control;
mod conversations;
mod cost;
mod duplicates;
mod examples;
mod faults;
mod formats;
mod forwarding;
mod gateways;
mod lambda_targets;
mod limits;
mod metrics;
mod parking;
mod pass_through;
mod properties;
mod replay;
mod replies;
mod settings;
mod slots;
mod template;
mod worker;
