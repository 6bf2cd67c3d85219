//! Names made from what a platform sent, safe in keys, headers, logs and terminals.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use sha2::{Digest, Sha256};

const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b':');

/// Short enough to keep a counter item or an event record within one write unit.
const LONGEST_PART: usize = 100;
const LONGEST_PATH: usize = 250;

/// Printable ASCII with no `/` or `#`. Different inputs give different names.
pub fn part(text: &str) -> String {
    shortened(utf8_percent_encode(text, ESCAPED).to_string(), LONGEST_PART)
}

/// `prefix`, which is already safe, then each of `parts`, joined by `/`.
pub fn path(prefix: &str, parts: &[&str]) -> String {
    let joined = parts.iter().fold(prefix.to_owned(), |path, next| path + "/" + &part(next));
    shortened(joined, LONGEST_PATH)
}

pub fn digest(bytes: impl AsRef<[u8]>) -> String {
    hex::encode(&Sha256::digest(bytes)[..16])
}

/// A version 4 UUID in form, and always the same for one `seed`.
pub fn uuid(seed: &str) -> String {
    let bytes = Sha256::digest(seed)[..16].try_into().expect("a digest has 32 bytes");
    uuid::Builder::from_random_bytes(bytes).into_uuid().to_string()
}

fn shortened(name: String, longest: usize) -> String {
    if name.len() <= longest {
        return name;
    }
    let digest = digest(&name);
    format!("{}~{digest}", &name[..longest - digest.len() - 1])
}
