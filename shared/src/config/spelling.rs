//! Finds the name that was probably meant.

use strsim::{damerau_levenshtein, jaro_winkler};

const MOST_SLIPS: usize = 2;

/// The most alike of `names`, however unlike that is.
pub fn nearest<'a>(written: &str, names: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let likeness = |name: &str| jaro_winkler(&bare(written), &bare(name));
    names.into_iter().max_by(|one, other| likeness(one).total_cmp(&likeness(other)))
}

/// The one of `names` that a slip or two of the keys would turn into `written`.
pub fn slip_for<'a>(written: &str, names: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let slips = |name: &&str| damerau_levenshtein(&bare(written), &bare(name));
    names.into_iter().min_by_key(slips).filter(|name| slips(name) <= MOST_SLIPS)
}

fn bare(name: &str) -> String {
    name.replace('_', "").to_ascii_lowercase()
}
