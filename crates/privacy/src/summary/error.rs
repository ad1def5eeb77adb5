//! Keeps the wording of an error, with a plain placeholder for each value.
//!
//! ```text
//! Error: total price is 375, but paid 299      Error: total price is <number>, but paid <number>
//! no order W4860251 for priya                  no order <id> for <text>
//! ```
//!
//! The placeholders have no hash, so equal faults have equal text. An error may quote anything, so
//! a word is kept only if a list has it and nothing around it suggests that it is a value.

mod echoes;
mod headline;
mod surroundings;
mod tokens;

use std::ops::Range;

use untaken_model::Text;

pub use self::echoes::UserPhrases;
use self::headline::Headline;
use self::tokens::{Placeholder, Token};
use super::Summariser;
use super::category::has_only_category_words;
use super::line::find_by_shape_or_key;
use crate::detect::SensitiveKind;
use crate::name_style::name_words;
use crate::prose;
use crate::raw::{Raw, is_redaction};
use crate::vocabulary::is_private_topic;
use crate::words::Split;

/// The name by which the configuration's `safe` and `sensitive` refer to the wording of errors.
const FIELD_NAME: &str = "error_message";
/// The limit applies to the masked text, so that the length of a value does not move the cut.
const MAX_WORDING_BYTES: usize = 240;
/// Ends a message of which a part was left out, so that a rule does not take it for the whole.
const MORE: &str = " <more>";

/// What is known about the call that an error belongs to.
#[derive(Clone, Copy)]
pub struct FailedCall<'c> {
    pub tool: &'c str,
    pub arguments: Raw<'c>,
    pub user_phrases: &'c UserPhrases,
}

impl Summariser<'_> {
    /// True unless the configuration hides the wording of errors.
    pub fn keeps_error_messages(&self) -> bool {
        let rules = self.rules;
        !rules.sensitive.matches(FIELD_NAME) && (!rules.strict || rules.safe.matches(FIELD_NAME))
    }

    /// Returns `None` if the message is not text, or if none of its words can be kept.
    pub fn error_message(&self, message: Raw<'_>, call: FailedCall<'_>) -> Option<Text> {
        let message = message.text()?;
        if !self.keeps_error_messages()
            || is_redaction(message)
            || self.find_sensitive_value(message).is_some()
        {
            return None;
        }

        let Headline { text, has_more } = headline::headline(message);
        let own_words = words_from_code(call);
        let mut tokens = tokens::split(&text, |word| own_words.iter().any(|own| own == word));
        for span in self.find_sensitive_spans(&text) {
            tokens::mask_span(&mut tokens, &span);
        }
        echoes::mask(&text, &mut tokens, call);
        surroundings::mask(&text, &mut tokens);

        if tokens.iter().all(|token| token.is_masked) {
            return None;
        }
        let mut wording = write_wording(&text, &tokens);
        if has_more && !wording.ends_with(MORE) {
            wording.push_str(MORE);
        }
        Some(wording)
    }

    fn find_sensitive_spans(&self, text: &str) -> Vec<Range<usize>> {
        let mut spans: Vec<_> = find_by_shape_or_key(text).map(|found| found.span).collect();
        spans.extend(prose::find_streets(text));
        self.sensitive_values
            .scan(text, Split::Fine, |span, value| {
                // All that is nested in a card's record is learnt, even its kind: `gift_card`.
                let found = &text[span.clone()];
                let is_category = value.kind == SensitiveKind::Person
                    && found.contains(' ')
                    && has_only_category_words(found);
                if !value.is_word_of_thing && !is_category {
                    spans.push(span);
                }
            });
        spans
    }
}

/// The words of the tool's name and of its parameters' names, which may be in any language.
fn words_from_code(call: FailedCall<'_>) -> Vec<Text> {
    const MAX_PARAMETERS: usize = 32;
    let mut words = name_words(call.tool);
    for (key, _) in call.arguments.fields().iter().take(MAX_PARAMETERS) {
        // A capitalised key may be data, such as a name.
        if key.starts_with(char::is_lowercase) && !key.contains([' ', '@', '.']) {
            words.extend(name_words(key));
        }
    }
    words.retain(|word| !is_private_topic(word));
    words
}

/// Masked tokens that follow each other share one placeholder, so that a name of two words reads
/// like a name of three, and a list of ids like one id.
fn write_wording(text: &str, tokens: &[Token<'_>]) -> Text {
    let shares_placeholder = |left: &Token<'_>, right: &Token<'_>| {
        let between = &text[left.span.end..right.span.start];
        let is_list_or_phrase = between.chars().all(|mark| " ,'\"".contains(mark));
        left.is_masked && right.is_masked && is_list_or_phrase
    };

    let mut out = String::with_capacity(text.len());
    let mut position = 0;
    for group in tokens.chunk_by(shares_placeholder) {
        if out.len() > MAX_WORDING_BYTES {
            out.push_str(MORE);
            return out.into();
        }
        let first = &group[0];
        write_punctuation(&text[position..first.span.start], &mut out);
        if first.is_masked {
            out.push_str(Placeholder::of_group(group).as_str());
        } else {
            out.push_str(first.text);
        }
        position = group[group.len() - 1].span.end;
    }
    write_punctuation(&text[position..], &mut out);
    out.trim().into()
}

/// Other symbols, such as emoji, are left out.
fn write_punctuation(between: &str, out: &mut String) {
    const MAX_MARKS: usize = 8;
    let is_kept = |mark: &char| mark.is_ascii_punctuation() || " €£¥“”‘’«»–—¿¡".contains(*mark);
    out.extend(between.chars().filter(is_kept).take(MAX_MARKS));
}
