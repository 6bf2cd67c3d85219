//! The list of platforms.

use std::fmt;

/// Gives the list to another macro: here one that makes the enum, and in `platform/mod.rs` one that
/// declares the folders. Permits hold a platform's place in it, so a new one goes last.
macro_rules! with_every_platform {
    ($make:ident) => {
        $make! {
            Slack in slack: "Slack events, commands and interactions.",
            Linear in linear: "Linear webhooks.",
            GitHub in github: "The webhooks of GitHub Apps, repositories and organizations.",
            Webhook in webhook: "Any sender that follows Standard Webhooks.",
        }
    };
}
pub(crate) use with_every_platform;

macro_rules! adapters {
    ($($variant:ident in $folder:ident: $doc:literal,)*) => {
        /// The platform that an event came from.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
        #[non_exhaustive]
        pub enum Adapter {
            $(#[doc = $doc] $variant,)*
        }

        impl Adapter {
            /// Every platform.
            pub const ALL: &[Self] = &[$(Self::$variant,)*];

            /// Also its folder, its route, and the start of its tenants' names.
            pub(crate) fn name(self) -> &'static str {
                match self {
                    $(Self::$variant => stringify!($folder),)*
                }
            }
        }
    };
}
with_every_platform!(adapters);

impl Adapter {
    /// Its place in the list.
    pub(crate) fn number(self) -> u8 {
        self as u8
    }

    pub(crate) fn named(name: &str) -> Option<Self> {
        Self::ALL.iter().copied().find(|it| it.name().eq_ignore_ascii_case(name))
    }
}

impl serde::Serialize for Adapter {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.name())
    }
}

impl fmt::Display for Adapter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}
