//! What a check of a stack or of its settings has found.

use std::fmt;

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "result", content = "detail", rename_all = "lowercase")]
pub enum Finding {
    #[serde(rename = "ok")]
    Good(String),
    /// Events reach the app as far as the check can tell, and someone should still read this.
    Warning(String),
    Failed(String),
}

impl Finding {
    /// A failure stays as it is, since it is what to mend first.
    pub(crate) fn with_warning(self, warning: &str) -> Self {
        match self {
            Self::Good(found) | Self::Warning(found) => {
                Self::Warning(format!("{found}. {warning}"))
            }
            Self::Failed(_) => self,
        }
    }
}

/// A setting that is valid, and is unlikely to say what was meant.
#[derive(Clone)]
pub struct SettingWarning {
    pub setting: String,
    /// It never quotes a secret.
    pub why: String,
}

impl fmt::Display for SettingWarning {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.setting, self.why)
    }
}
