//! The functions' own code, over HTTP and the real SDK, against the embedded engines.

mod answers;
mod bad_input;
mod classification;
mod duplicates;
mod faults;
mod formats;
mod forwarding;
mod gateways;
mod limits;
mod properties;
mod settings;
mod slots;
mod template;
mod worker;
