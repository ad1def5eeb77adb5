//! Gives raw content, as it was sent, to a reader who may open payloads. Only credentials are masked.

mod credential_keys;
mod credential_text;
#[cfg(test)]
mod tests;

use std::ops::Range;

use serde_json::{Map, Value};

use self::credential_keys::KeyStrength;
use crate::ordinary::is_ordinary_word;
use crate::phrases::{Phrase, PhraseMap};
use crate::raw::{Node, Raw};
use crate::words::Split;

/// What stands in place of a credential.
pub const CREDENTIAL_MASK: &str = "<credential>";

/// A shorter credential, such as a card's security code, is masked only where it is labelled.
const MIN_LEARNT_BYTES: usize = 4;

/// The length from which a credential of digits alone is too long to be an amount or a year.
const MIN_LEARNT_DIGITS: usize = 6;

/// Lets raw content leave the crate with its credentials masked. What it returns must never be
/// stored or logged.
///
/// A credential is known by its key, its label or its shape. First pass a run's content to
/// [`Revealer::notice`], so that a password which has a key in a call's arguments is also masked in
/// the message in which the user gave it.
#[derive(Default)]
pub struct Revealer {
    learnt: PhraseMap<()>,
}

impl Revealer {
    /// Learns the credentials in a value.
    pub fn notice(&mut self, value: Raw<'_>) {
        self.notice_under(value, KeyStrength::None);
    }

    fn notice_under(&mut self, value: Raw<'_>, strength: KeyStrength) {
        match value.0 {
            Node::List(items) => {
                for &item in items {
                    self.notice_under(item, strength);
                }
            }
            Node::Map(fields) => {
                for &(key, child) in fields {
                    self.notice_under(child, strength.of_child(key));
                }
            }
            _ => {
                value.with_text(|text| self.notice_text(text, strength));
            }
        }
    }

    fn notice_text(&mut self, text: &str, strength: KeyStrength) {
        if strength.masks(text) {
            self.learn(text);
            return;
        }
        for span in credential_text::find_all(text) {
            self.learn(&text[span]);
        }
    }

    fn learn(&mut self, credential: &str) {
        let is_number = credential.bytes().all(|byte| byte.is_ascii_digit());
        let is_too_common = credential.len() < MIN_LEARNT_BYTES
            || (is_number && credential.len() < MIN_LEARNT_DIGITS)
            || credential
                .split(|letter: char| !letter.is_alphanumeric())
                .all(|word| word.is_empty() || is_ordinary_word(word));
        if !is_too_common && let Some(phrase) = Phrase::from_text(credential, Split::Fine) {
            self.learnt.insert_if_absent(phrase, ());
        }
    }

    /// A text, or a number written as text. Returns `None` for any other type.
    pub fn text(&self, value: Raw<'_>) -> Option<String> {
        value.with_text(|text| self.mask_text(text))
    }

    /// The whole value as JSON. JSON that was sent as text stays text, with its own spacing. An
    /// integer that needs more than 64 bits becomes text, so that it loses no digit.
    pub fn value(&self, value: Raw<'_>) -> Value {
        self.value_under(value, KeyStrength::None, KeyStrength::of_child)
    }

    /// Like [`Revealer::value`], for a JSON Schema. There a key such as `password` names an
    /// argument, and what it holds is the argument's description.
    pub fn schema(&self, schema: Raw<'_>) -> Value {
        self.value_under(schema, KeyStrength::None, |_, _| KeyStrength::None)
    }

    /// The base64 of an image or a file, which masking could corrupt. Returns `None` if the value
    /// is anything else.
    pub fn base64(&self, value: Raw<'_>) -> Option<String> {
        let text = value.non_empty().text()?;
        let is_base64 = |byte: u8| byte.is_ascii_alphanumeric() || b"+/=-_\r\n".contains(&byte);
        text.bytes().all(is_base64).then(|| text.to_owned())
    }

    fn value_under(
        &self,
        value: Raw<'_>,
        strength: KeyStrength,
        strength_of_child: fn(KeyStrength, &str) -> KeyStrength,
    ) -> Value {
        let is_credential = value.with_text(|text| strength.masks(text)) == Some(true);
        match value.0 {
            _ if is_credential => CREDENTIAL_MASK.into(),
            Node::Null => Value::Null,
            Node::Boolean(boolean) => boolean.into(),
            Node::Integer(integer) => integer.into(),
            Node::Float(float) => float.into(),
            Node::BigInteger(digits) => digits.parse::<u64>().map_or(digits.into(), Value::from),
            Node::Text(text) => self.mask_text(text).into(),
            Node::List(items) => items
                .iter()
                .map(|&item| self.value_under(item, strength, strength_of_child))
                .collect(),
            Node::Map(fields) => {
                let mut object = Map::with_capacity(fields.len());
                for &(key, child) in fields {
                    let child_strength = strength_of_child(strength, key);
                    let child = self.value_under(child, child_strength, strength_of_child);
                    object.insert(mask_spans(key, credential_text::find_all(key)), child);
                }
                object.into()
            }
        }
    }

    fn mask_text(&self, text: &str) -> String {
        let mut spans = credential_text::find_all(text);
        if !self.learnt.is_empty() {
            self.learnt
                .scan(text, Split::Fine, |span, ()| spans.push(span));
        }
        mask_spans(text, spans)
    }
}

/// The spans may overlap, and may be in any order.
fn mask_spans(text: &str, mut spans: Vec<Range<usize>>) -> String {
    spans.sort_unstable_by_key(|span| span.start);
    let mut masked = String::with_capacity(text.len());
    let mut position = 0;
    for span in spans {
        if span.start >= position {
            masked.push_str(&text[position..span.start]);
            masked.push_str(CREDENTIAL_MASK);
        }
        position = position.max(span.end);
    }
    masked.push_str(&text[position..]);
    masked
}
