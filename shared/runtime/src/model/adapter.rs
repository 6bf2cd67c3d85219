//! The list of platforms.

use std::fmt;

/// Makes the enum and its list from the same lines, so that neither can miss a platform.
macro_rules! adapters {
    ($($(#[doc = $doc:literal])* $(#[cfg($when:meta)])? $variant:ident = $name:literal,)*) => {
        /// The platform that an event came from.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
        #[non_exhaustive]
        pub enum Adapter {
            $($(#[doc = $doc])* $(#[cfg($when)])? $variant,)*
        }

        impl Adapter {
            /// Every platform.
            pub const ALL: &[Self] = &[$($(#[cfg($when)])? Self::$variant,)*];

            /// Also its route, and the start of its tenants' names.
            pub(crate) fn name(self) -> &'static str {
                match self {
                    $($(#[cfg($when)])? Self::$variant => $name,)*
                }
            }
        }
    };
}

// After a line is added here, the compiler asks for its implementation in `platform/mod.rs`.
adapters! {
    /// Slack events, commands and interactions.
    Slack = "slack",
    /// Linear webhooks.
    Linear = "linear",
    /// A made-up platform, which tests the boundary.
    #[cfg(test)]
    Pager = "pager",
}

impl Adapter {
    /// Its place in the list above. Permits hold this, so a new platform goes last.
    pub(crate) fn number(self) -> u8 {
        self as u8
    }

    pub(crate) fn named(name: &str) -> Option<Self> {
        Self::ALL.iter().copied().find(|it| it.name().eq_ignore_ascii_case(name))
    }
}

impl fmt::Display for Adapter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}
