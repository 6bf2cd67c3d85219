//! The result of one check of a stack, as `tidegate doctor` shows it.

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
