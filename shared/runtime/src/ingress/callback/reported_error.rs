//! What is kept of an error that an app reports. Its message is users' text until shown otherwise.

use crate::dispatch::quote;

const LONGEST_NAME: usize = 64;

/// Unless `keeps_all`, that is only its name, as in `TypeError: …`.
pub fn kept_of(body: &[u8], keeps_all: bool) -> Option<String> {
    let start = quote::start_of(body);
    let name = start.split(':').next().filter(|it| is_an_errors_name(it));
    if keeps_all { Some(&*start) } else { name }.filter(|it| !it.is_empty()).map(str::to_owned)
}

/// One capitalised word could be anyone's, so a name must be in camel case, or be one of the plainest.
fn is_an_errors_name(text: &str) -> bool {
    let has_a_hump = text.bytes().skip(1).any(|it| it.is_ascii_uppercase())
        && text.bytes().any(|it| it.is_ascii_lowercase());
    text.len() <= LONGEST_NAME
        && text.starts_with(|it: char| it.is_ascii_uppercase())
        && text.bytes().all(|it| it.is_ascii_alphanumeric())
        && (has_a_hump || matches!(text, "Error" | "Exception"))
}

#[cfg(test)]
mod tests {
    use super::kept_of;

    #[test]
    fn only_a_name_is_kept_unless_all_is_asked_for() {
        for (body, name) in [
            ("TypeError: my salary is 90k", Some("TypeError")),
            (" APIError\n", Some("APIError")),
            ("Error: no", Some("Error")),
            ("Mira: my salary is 90k", None),
            ("my salary is 90k", None),
            ("SALARY", None),
            ("", None),
        ] {
            assert_eq!(kept_of(body.as_bytes(), false).as_deref(), name, "{body}");
        }
        let kept = kept_of(b"Error: no answer from https://hooks.slack.com/1", true);
        assert_eq!(kept.as_deref(), Some("Error: no answer from (URL)"));
    }
}
