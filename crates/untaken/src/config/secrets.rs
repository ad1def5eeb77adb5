//! Keeps secrets out of the report of a mistake in the configuration, which quotes the lines around it.
//!
//! The file may not parse, and the secret may be under a misspelt key. So a secret is recognised by
//! its form: it is what follows a URL's scheme, or the value of a key that is named like one.

use untaken_gate::ParseError;

const SECRET_PREFIXES: [&str; 2] = ["://", "whsec_"];
const SECRET_KEY_WORDS: [&str; 2] = ["hook", "secret"];

/// Returns the text with asterisks for its secrets. Each byte keeps its place.
pub(super) fn hide_in_file(text: &str) -> String {
    let mut hidden = String::new();
    for line in text.split_inclusive('\n') {
        match line.split_once('=') {
            Some((key, value)) if SECRET_KEY_WORDS.iter().any(|word| key.contains(word)) => {
                hidden += &format!("{key}={}", mask(value));
            }
            _ => hidden += &hide_after_prefixes(line),
        }
    }
    hidden
}

/// The message for a value of the wrong type quotes that value.
pub(super) fn hide_in_error(error: ParseError) -> ParseError {
    let parts = error.message.split('"').enumerate();
    let hidden: Vec<String> = parts
        .map(|(index, part)| {
            let is_quoted = index % 2 == 1;
            if is_quoted {
                hide_after_prefixes(part)
            } else {
                part.into()
            }
        })
        .collect();
    ParseError {
        message: hidden.join("\""),
        ..error
    }
}

fn hide_after_prefixes(text: &str) -> String {
    let secret_starts = SECRET_PREFIXES
        .iter()
        .filter_map(|prefix| Some(text.find(prefix)? + prefix.len()));
    let (shown, secret) = text.split_at(secret_starts.min().unwrap_or(text.len()));
    format!("{shown}{}", mask(secret))
}

/// Leaves spaces and quotation marks, which may be the mistake.
fn mask(text: &str) -> String {
    text.bytes()
        .map(|byte| match byte {
            b' ' | b'\t' | b'\r' | b'\n' | b'"' | b'\'' => char::from(byte),
            _ => '*',
        })
        .collect()
}
