//! Gives raw content, as it was sent, to a reader who may open payloads. Only credentials are masked.

mod commands;
mod credential_keys;
mod credential_text;
mod markup;
mod sentences;
#[cfg(test)]
mod tests;

use std::ops::Range;

use serde_json::{Map, Value};

pub(crate) use self::commands::find_in_list;
pub(crate) use self::credential_keys::KeyStrength;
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
                for (item, spans) in items.iter().zip(find_in_command(items)) {
                    for span in spans {
                        self.learn(&item.text().unwrap_or_default()[span]);
                    }
                }
                for &item in items {
                    self.notice_under(item, strength);
                }
            }
            Node::Map(fields) => {
                let name = name_of_value(fields.iter().map(|(key, child)| (*key, child.text())));
                for &(key, child) in fields {
                    self.notice_under(
                        child,
                        strength.of_child(key).max(strength_by_name(key, name)),
                    );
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
        for span in find_credentials(text) {
            self.learn(&text[span]);
        }
    }

    fn learn(&mut self, credential: &str) {
        if !is_too_common(credential)
            && let Some(phrase) = Phrase::from_text(credential, Split::Fine)
        {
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
            Node::List(items) => {
                let mut spans_by_item = find_in_command(items).into_iter();
                let mut list = Vec::with_capacity(items.len());
                for &item in items {
                    let spans = spans_by_item.next().unwrap_or_default();
                    list.push(match item.text() {
                        Some(text) if !spans.is_empty() => {
                            self.mask_text(&mask_spans(text, spans)).into()
                        }
                        _ => self.value_under(item, strength, strength_of_child),
                    });
                }
                list.into()
            }
            Node::Map(fields) => {
                let mut object = Map::with_capacity(fields.len());
                let name = name_of_value(fields.iter().map(|(key, child)| (*key, child.text())));
                for &(key, child) in fields {
                    let child_strength =
                        strength_of_child(strength, key).max(strength_by_name(key, name));
                    let child = self.value_under(child, child_strength, strength_of_child);
                    object.insert(mask_spans(key, find_credentials(key)), child);
                }
                object.into()
            }
        }
    }

    fn mask_text(&self, text: &str) -> String {
        let mut spans = find_credentials(text);
        if !self.learnt.is_empty() {
            self.learnt
                .scan(text, Split::Fine, |span, ()| spans.push(span));
        }
        mask_spans(text, spans)
    }
}

/// The ranges of bytes in a text that are credentials. They may overlap, and are in no order.
pub(crate) fn find_credentials(text: &str) -> Vec<Range<usize>> {
    let mut spans = credential_text::find_all(text);
    sentences::find_all(text, &mut spans);
    if text.contains('-') {
        commands::find_all(text, &mut spans);
    }
    if text.contains(['<', ':', '=']) {
        markup::find_all(text, &mut spans);
    }
    spans
}

/// True if masking this credential wherever it appears would hide ordinary words or numbers.
pub(crate) fn is_too_common(credential: &str) -> bool {
    let is_number = credential.bytes().all(|byte| byte.is_ascii_digit());
    credential.len() < MIN_LEARNT_BYTES
        || (is_number && credential.len() < MIN_LEARNT_DIGITS)
        || credential
            .split(|letter: char| !letter.is_alphanumeric())
            .all(|word| word.is_empty() || is_ordinary_word(word))
}

/// Returns `DB_PASSWORD` for the keys and texts of `{"name": "DB_PASSWORD", "value": "…"}`.
pub(crate) fn name_of_value<'t>(
    fields: impl Iterator<Item = (&'t str, Option<&'t str>)>,
) -> Option<&'t str> {
    const NAME_KEYS: &[&str] = &["name", "key", "field", "ParameterKey"];
    fields
        .filter(|(key, _)| NAME_KEYS.iter().any(|name| name.eq_ignore_ascii_case(key)))
        .find_map(|(_, text)| text)
}

/// The strength that a field has from the [`name_of_value`] of its object.
pub(crate) fn strength_by_name(key: &str, name: Option<&str>) -> KeyStrength {
    match name {
        Some(name) if key.eq_ignore_ascii_case("value") || key == "ParameterValue" => {
            KeyStrength::of(name)
        }
        _ => KeyStrength::None,
    }
}

/// The credentials in each item, if the list is a command such as `["mysql", "-pS3cret"]`.
fn find_in_command(items: &[Raw<'_>]) -> Vec<Vec<Range<usize>>> {
    let arguments: Option<Vec<&str>> = items.iter().map(|item| item.text()).collect();
    find_in_list(&arguments.unwrap_or_default())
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
