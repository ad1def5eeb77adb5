//! Repairs text that is almost JSON.

use std::sync::LazyLock;

use regex::{Captures, Regex};

use crate::pattern::constant_regex;

/// Matches a string in double quotes, a string in single quotes, or a constant that JSON lacks.
static STRING_OR_CONSTANT: LazyLock<Regex> = LazyLock::new(|| {
    constant_regex(concat!(
        r#"(?s)"(?:[^"\\]|\\.)*""#,
        r"|'(?:[^'\\]|\\.)*'",
        r"|-?(?-u:\b)(?:True|False|None|NaN|nan|Infinity|inf)(?-u:\b)",
    ))
});

/// Matches a surrogate pair, a lone surrogate, any other escape, or a bare double quote.
static ESCAPE_OR_QUOTE: LazyLock<Regex> = LazyLock::new(|| {
    constant_regex(concat!(
        r"(?is)\\ud[89ab][0-9a-f]{2}\\ud[c-f][0-9a-f]{2}",
        r"|\\ud[89a-f][0-9a-f]{2}",
        r"|\\.",
        r#"|""#,
    ))
});

/// Rewrites the common deviations from JSON as valid JSON.
///
/// - Python's `json` module writes `NaN` and `Infinity`, which become `null`.
/// - Python's `repr` writes single quotes, `True`, `False` and `None`.
/// - JavaScript writes half of a surrogate pair when it cuts a string in the middle of an emoji.
///   That half becomes the replacement character, U+FFFD.
pub fn repair_json(text: &str) -> String {
    STRING_OR_CONSTANT
        .replace_all(text, |captures: &Captures<'_>| repair_token(&captures[0]))
        .into()
}

fn repair_token(token: &str) -> String {
    if token.starts_with(['"', '\'']) {
        let contents = &token[1..token.len() - 1];
        let repaired = ESCAPE_OR_QUOTE.replace_all(contents, |captures: &Captures<'_>| {
            repair_escape(&captures[0]).to_owned()
        });
        return format!("\"{repaired}\"");
    }
    match token {
        "True" => "true".into(),
        "False" => "false".into(),
        _ => "null".into(),
    }
}

fn repair_escape(escape: &str) -> &str {
    const LONE_SURROGATE_BYTES: usize = 6;
    match escape {
        "\"" => "\\\"",
        "\\'" => "'",
        // Python's escape for one byte becomes a Unicode escape. Its two digits follow the match.
        "\\x" => "\\u00",
        _ if escape.len() == LONE_SURROGATE_BYTES => "\\ufffd",
        _ => escape,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_that_is_almost_json_is_repaired() {
        let cases = [
            (
                r#""\ud83d\ude00 \\ud83d \uDE00""#,
                r#""\ud83d\ude00 \\ud83d \ufffd""#,
            ),
            (
                r#"{"a": NaN, "b": -Infinity, "c": "NaN isn't"}"#,
                r#"{"a": null, "b": null, "c": "NaN isn't"}"#,
            ),
            (
                r#"{'ok': True, 'who': 'O\'Neil "Jo"\xa0', 'none': None}"#,
                r#"{"ok": true, "who": "O'Neil \"Jo\"\u00a0", "none": null}"#,
            ),
        ];
        for (text, expected) in cases {
            assert_eq!(repair_json(text), expected);
        }
    }
}
