//! CloudWatch's filter for JSON lines. It only spares reading: callers check what they are given.

use std::fmt;

/// CloudWatch's own limit is 1,024.
const LONGEST: usize = 1000;

/// Each clause must hold, and a clause holds if any of its tests does.
#[derive(Clone, Default)]
pub struct Pattern(Vec<String>);

impl Pattern {
    pub fn can_hold(value: &str) -> bool {
        value.bytes().all(|it| it.is_ascii_alphanumeric() || b"-_.:%~/*".contains(&it))
    }

    /// A value may begin or end with `*`. The clause is left out if it cannot be written.
    pub fn any_of<Value: AsRef<str>>(
        mut self,
        tests: impl IntoIterator<Item = (&'static str, Value)>,
    ) -> Self {
        let test = |(field, value): (_, Value)| match value.as_ref() {
            "*" => Some(format!("$.{field} = *")),
            value => Self::can_hold(value).then(|| format!("$.{field} = \"{value}\"")),
        };
        let tests: Option<Vec<_>> = tests.into_iter().map(test).collect();
        let clause = tests.filter(|it| !it.is_empty()).map(|it| format!("({})", it.join(" || ")));
        let room = LONGEST.saturating_sub(self.to_string().len());
        self.0.extend(clause.filter(|it| it.len() <= room));
        self
    }
}

impl fmt::Display for Pattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.0.is_empty() { Ok(()) } else { write!(f, "{{ {} }}", self.0.join(" && ")) }
    }
}

#[cfg(test)]
mod tests {
    use super::Pattern;

    #[test]
    fn typed_text_can_widen_a_read_and_cannot_change_the_pattern() {
        let pattern = Pattern::default()
            .any_of([("outcome", "*"), ("event", "slack:T1/*")])
            .any_of([("tenant", "a"), ("tenant", "x\" || $.y = \"")])
            .any_of([("ticket", "a".repeat(1000))])
            .any_of([("kind", "b")]);
        assert_eq!(
            pattern.to_string(),
            r#"{ ($.outcome = * || $.event = "slack:T1/*") && ($.kind = "b") }"#
        );
    }
}
