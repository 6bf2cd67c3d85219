//! Finds the name that was probably meant.

use strsim::{damerau_levenshtein, jaro_winkler};

const MAX_TYPOS: usize = 2;

/// The most alike of `names`, however unlike that is.
pub fn nearest<'a>(written: &str, names: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let likeness = |name: &str| jaro_winkler(&bare(written), &bare(name));
    names.into_iter().max_by(|one, other| likeness(one).total_cmp(&likeness(other)))
}

/// The one of `names` that one or two typing mistakes would turn into `written`.
pub fn typo_of<'a>(written: &str, names: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let written = bare(written);
    let typos = |name| {
        let bare = bare(name);
        // The distance is slow to work out, and is at least the difference in length.
        let may_be_near = bare.len().abs_diff(written.len()) <= MAX_TYPOS;
        may_be_near.then(|| (damerau_levenshtein(&written, &bare), name))
    };
    let (typos, name) = names.into_iter().filter_map(typos).min_by_key(|(typos, _)| *typos)?;
    (typos <= MAX_TYPOS).then_some(name)
}

fn bare(name: &str) -> String {
    name.replace('_', "").to_ascii_lowercase()
}
