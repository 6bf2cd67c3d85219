//! Which release a function or the CLI was built from.

/// The functions report it, and the CLI operates only a stack whose release is its own.
pub const RELEASE: &str = env!("CARGO_PKG_VERSION");

/// The header in which `/healthz` gives the ingress's.
pub const RELEASE_HEADER: &str = "x-tidegate-release";
