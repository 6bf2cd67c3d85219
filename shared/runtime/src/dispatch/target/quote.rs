//! The start of a failing target's answer, for an operator who has asked to keep it.

const BYTES_READ: usize = 1024;

/// On one line. URLs are left out, since an app that echoes its request would otherwise have a
/// `response_url` or a callback logged.
pub fn start_of(body: &[u8]) -> String {
    let text = String::from_utf8_lossy(&body[..body.len().min(BYTES_READ)]);
    let line = Vec::from_iter(text.split_whitespace()).join(" ");
    let ends_a_word = [' ', '"', '\'', '<', '>', '&'];
    let without_url = |word: &str| {
        let starts = ["http:", "https:", "http%", "https%"].map(|scheme| word.find(scheme));
        match starts.into_iter().flatten().min() {
            Some(at) => {
                let end = &word[word.trim_end_matches(ends_a_word).len()..];
                format!("{}(URL){end}", &word[..at])
            }
            None => word.to_owned(),
        }
    };
    line.split_inclusive(ends_a_word).map(without_url).collect()
}

#[cfg(test)]
mod tests {
    use super::start_of;

    #[test]
    fn it_is_one_line_with_no_url() {
        let body =
            b"\n{\"error\":\t\"no\xff\",\"to\":\"https:\\/\\/a/b\"} u=https%3A%2F%2Fa&b http://c";
        assert_eq!(start_of(body), "{\"error\": \"no\u{fffd}\",\"to\":\"(URL)\"} u=(URL)&b (URL)");
    }
}
