//! Tokens that cannot be guessed.

use tidegate_runtime::ports::{Random, SystemRandom};

/// 32 hex digits, which is also the shortest version id that Secrets Manager takes.
pub fn random_token() -> String {
    format!("{:032x}", SystemRandom.bits())
}
