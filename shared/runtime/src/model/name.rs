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

/// As in "a, b or c".
pub fn one_of(names: impl IntoIterator<Item = impl ToString>) -> String {
    let mut names = Vec::from_iter(names.into_iter().map(|it| it.to_string()));
    let last = names.pop().unwrap_or_default();
    if names.is_empty() { last } else { format!("{} or {last}", names.join(", ")) }
}

fn shortened(name: String, longest: usize) -> String {
    if name.len() <= longest {
        return name;
    }
    let digest = digest(&name);
    format!("{}~{digest}", &name[..longest - digest.len() - 1])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_part_cannot_pass_for_two_or_act_on_a_terminal() {
        assert_eq!(path("t", &["a/b#\x1b", "1.5"]), "t/a%2Fb%23%1B/1.5");
    }

    #[test]
    fn long_names_are_shortened_and_still_differ() {
        let [one, other] = ["1", "2"].map(|end| part(&("x".repeat(500) + end)));
        assert_eq!((one.len(), other.len()), (LONGEST_PART, LONGEST_PART));
        assert_ne!(one, other);
    }
}
