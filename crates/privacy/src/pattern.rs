//! Compiles the regular expressions that are written in this crate's source.

use regex::Regex;

/// Compiles a pattern that is a constant. Never pass it text that came from outside.
#[expect(
    clippy::expect_used,
    reason = "the patterns are constants, and the tests compile each of them"
)]
pub(crate) fn constant_regex(pattern: &str) -> Regex {
    Regex::new(pattern).expect("a valid pattern")
}
