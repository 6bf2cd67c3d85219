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
    let typos = |name: &&str| damerau_levenshtein(&bare(written), &bare(name));
    names.into_iter().min_by_key(typos).filter(|name| typos(name) <= MAX_TYPOS)
}

fn bare(name: &str) -> String {
    name.replace('_', "").to_ascii_lowercase()
}
