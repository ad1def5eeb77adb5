//! Writes whole values for a replay fixture, with their sensitive parts disguised.
//!
//! Each sensitive word is replaced by a look-alike, which is a made-up word of the same shape. A
//! word gets the same look-alike everywhere, so that code that is replayed on the fixture follows
//! the same route as it did on the real values.

use std::cmp::Reverse;
use std::ops::Range;
use std::rc::Rc;

use foldhash::HashMap;
use serde_json::{Map, Number, Value};

use super::Summariser;
use super::look_alike::make_look_alike;
use super::value::looks_like_schema_key;
use crate::big_int;
use crate::detect::{self, Detection, SensitiveKind};
use crate::field::FieldKind;
use crate::ordinary::{is_also_a_name, is_ordinary_word};
use crate::raw::{Node, Raw, is_redaction};
use crate::reveal::{KeyStrength, find_credentials, find_in_list, name_of_value, strength_by_name};
use crate::words::{Split, Words};

/// The length of the security code on a payment card.
const SECURITY_CODE_DIGITS: usize = 3;

/// A shorter text is searched again each time.
const MIN_REMEMBERED_BYTES: usize = 64;

/// What has been found in each text, by its hash. A fixture has each result twice, and a
/// conversation repeats its messages in every turn.
#[derive(Default)]
pub(super) struct KnownParts {
    /// How many sensitive values had been learnt when the texts were searched.
    value_count: usize,
    by_hash: HashMap<blake3::Hash, Rc<[Detection]>>,
}

/// What happens to the sensitive parts of a value that is disclosed.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Disclosure {
    /// They are replaced by look-alikes.
    Disguised,
    /// They are left as they were sent.
    AsSent,
}

impl Summariser<'_> {
    /// Returns the look-alikes that have been written since the last call, in sorted order.
    pub fn take_look_alikes(&self) -> Vec<String> {
        self.look_alikes.take().into_iter().collect()
    }

    /// Returns the whole value as JSON. This deliberately lets raw content leave the crate.
    pub fn disclose(&self, value: Raw<'_>, disclosure: Disclosure) -> Value {
        self.apply_disclosure(to_json(value), disclosure)
    }

    /// Like [`Summariser::disclose`], but text that is valid JSON is parsed first.
    pub fn disclose_json(&self, json: Raw<'_>, disclosure: Disclosure) -> Value {
        let value = match json.text().and_then(big_int::parse) {
            Some(parsed) => parsed,
            None => to_json(json),
        };
        self.apply_disclosure(value, disclosure)
    }

    /// Like [`Summariser::disclose`], for a value that is JSON already.
    pub fn apply_disclosure(&self, value: Value, disclosure: Disclosure) -> Value {
        let disclosed = match disclosure {
            Disclosure::Disguised => self.disguise(value),
            Disclosure::AsSent => value,
        };
        big_int::round_all(disclosed)
    }

    fn disguise(&self, value: Value) -> Value {
        if let Some(digits) = big_int::digits(&value) {
            return self.disguise_number(digits).unwrap_or(value);
        }
        match value {
            Value::Null | Value::Bool(_) => value,
            Value::Number(ref number) => self
                .disguise_number(&format_number(number))
                .unwrap_or(value),
            Value::String(text) => self.disguise_text(&text).into(),
            Value::Array(items) => self.disguise_list(items).into(),
            Value::Object(fields) => self.disguise_object(fields).into(),
        }
    }

    /// The list may be a command, whose options say which items are credentials.
    fn disguise_list(&self, items: Vec<Value>) -> Vec<Value> {
        let arguments: Option<Vec<&str>> = items.iter().map(Value::as_str).collect();
        let mut spans_by_item = find_in_list(&arguments.unwrap_or_default()).into_iter();
        let mut disguised = Vec::with_capacity(items.len());
        for item in items {
            let credentials = spans_by_item.next().unwrap_or_default();
            disguised.push(match item.as_str() {
                Some(text) if !credentials.is_empty() => {
                    self.disguise_parts(text, credentials).into()
                }
                _ => self.disguise(item),
            });
        }
        disguised
    }

    fn disguise_object(&self, fields: Map<String, Value>) -> Map<String, Value> {
        let mut disguised_fields = Map::new();
        let name = name_of_value(
            fields
                .iter()
                .map(|(key, value)| (key.as_str(), value.as_str())),
        )
        .map(str::to_owned);
        for (key, value) in fields {
            let strength = KeyStrength::of(&key).max(strength_by_name(&key, name.as_deref()));
            let disguised_value = match self.disguise_security_code(&key, &value) {
                Some(look_alike) => look_alike,
                None => match value.as_str() {
                    Some(text) if strength.masks(text) && is_plain_text(&value) => {
                        self.record_look_alike(text, SensitiveKind::Secret).into()
                    }
                    _ => self.disguise(value),
                },
            };
            disguised_fields.insert(self.disguise_key(key), disguised_value);
        }
        disguised_fields
    }

    fn disguise_key(&self, key: String) -> String {
        if self.key_is_entirely_sensitive(&key)
            || detect::classify(&key).is_some()
            || self.key_has_sensitive_part(&key)
        {
            self.disguise_text(&key)
        } else {
            key
        }
    }

    /// Code reads fields by their keys, so a word that a key shares with a name by chance does not
    /// count: `Unit Price` stays even if a customer is called Price. In a key that a programmer
    /// could have typed, only a name of several words counts.
    fn key_has_sensitive_part(&self, key: &str) -> bool {
        let is_from_schema = looks_like_schema_key(key);
        let parts = self.find_parts_to_disguise(key, Vec::new());
        parts.iter().any(|part| {
            let text = &key[part.span.clone()];
            let has_several_words = Words::new(text, Split::Fine).nth(1).is_some();
            if is_from_schema {
                return has_several_words && part.kind == SensitiveKind::Name;
            }
            has_several_words || !(is_ordinary_word(text) || is_also_a_name(text))
        })
    }

    /// Returns `None` if the number is not sensitive, or if its look-alike is not valid JSON.
    fn disguise_number(&self, number: &str) -> Option<Value> {
        let is_sensitive = self.find_sensitive_value(number).is_some()
            || detect::classify_number(number).is_some();
        if !is_sensitive {
            return None;
        }
        big_int::parse(&self.disguise_text(number))
    }

    /// A card's security code is too short to be replaced wherever it appears, so it is replaced
    /// only in its own field. Returns `None` if this field does not hold such a code.
    fn disguise_security_code(&self, key: &str, value: &Value) -> Option<Value> {
        if FieldKind::of(key) != FieldKind::Secret {
            return None;
        }
        let code = match value {
            Value::String(text) => text.clone(),
            Value::Number(number) => format_number(number),
            _ => return None,
        };
        if code.len() != SECURITY_CODE_DIGITS || !code.bytes().all(|byte| byte.is_ascii_digit()) {
            return None;
        }

        let look_alike = self.record_look_alike(&code, SensitiveKind::Secret);
        if value.is_string() {
            Some(look_alike.into())
        } else {
            look_alike.parse().ok()
        }
    }

    fn disguise_text(&self, text: &str) -> String {
        if let Some(disguised) = self.disguise_json_in_text(text) {
            return disguised;
        }
        self.disguise_parts(text, Vec::new())
    }

    /// `credentials` are those that the text alone does not show.
    fn disguise_parts(&self, text: &str, mut credentials: Vec<Range<usize>>) -> String {
        let parts = if credentials.is_empty() && text.len() >= MIN_REMEMBERED_BYTES {
            self.find_parts_once(text)
        } else {
            credentials.extend(find_credentials(text));
            self.find_parts_to_disguise(text, credentials).into()
        };
        let mut out = String::with_capacity(text.len());
        let mut position = 0;
        for part in parts.iter() {
            if part.span.is_empty() || part.span.end <= position {
                continue;
            }
            // If this part overlaps the previous one, only the rest of it is left to disguise.
            let start = part.span.start.max(position);
            out.push_str(&text[position..start]);
            out.push_str(&self.record_look_alike(&text[start..part.span.end], part.kind));
            position = part.span.end;
        }
        out.push_str(&text[position..]);
        out
    }

    fn find_parts_once(&self, text: &str) -> Rc<[Detection]> {
        let mut known = self.disguised_parts.borrow_mut();
        if known.value_count != self.sensitive_values.len() {
            known.value_count = self.sensitive_values.len();
            known.by_hash.clear();
        }
        let search = || {
            self.find_parts_to_disguise(text, find_credentials(text))
                .into()
        };
        let hash = blake3::hash(text.as_bytes());
        Rc::clone(known.by_hash.entry(hash).or_insert_with(search))
    }

    /// Returns `None` unless the text is a JSON object or array. Such text has to be parsed,
    /// because its escapes can hide a name, and because its keys must not be treated as prose.
    fn disguise_json_in_text(&self, text: &str) -> Option<String> {
        if !text.starts_with(['{', '[']) {
            return None;
        }
        let parsed = big_int::parse(text)?;
        let disguised = self.disguise(parsed.clone());
        if disguised == parsed {
            // Keep the sender's own spacing and escapes.
            return Some(text.into());
        }
        Some(big_int::to_string(&disguised))
    }

    /// Returns the parts in order of their start, and the longest first if several start together.
    fn find_parts_to_disguise(&self, text: &str, credentials: Vec<Range<usize>>) -> Vec<Detection> {
        let mut parts = Vec::new();
        for span in credentials {
            parts.push(Detection {
                span,
                kind: SensitiveKind::Secret,
            });
        }
        for detection in detect::find_all(text) {
            if detection.kind != SensitiveKind::Url {
                parts.push(detection);
            }
        }
        self.sensitive_values
            .scan(text, Split::Fine, |span, value| {
                // Even if a customer is called Will, `you will` stays as it is.
                if value.kind == SensitiveKind::Name && is_ordinary_word_in_prose(text, &span) {
                    return;
                }
                parts.push(Detection {
                    span,
                    kind: value.kind,
                });
            });
        parts.sort_by_key(|part| (part.span.start, Reverse(part.span.end)));
        parts
    }

    /// Makes the look-alike for a value, and records it for [`Summariser::take_look_alikes`].
    fn record_look_alike(&self, value: &str, kind: SensitiveKind) -> String {
        let look_alike = make_look_alike(self.keys, value, kind);
        self.look_alikes.borrow_mut().insert(look_alike.clone());
        look_alike
    }
}

/// False for a big integer, for JSON in a text, and for what the sender has redacted.
fn is_plain_text(value: &Value) -> bool {
    big_int::digits(value).is_none()
        && value
            .as_str()
            .is_some_and(|text| !text.starts_with(['{', '[']) && !is_redaction(text))
}

/// Writes a number with no exponent and no `.0`. The summariser learnt its sensitive numbers in
/// that form, so they can be looked up only in that form.
fn format_number(number: &Number) -> String {
    match number.as_f64() {
        Some(float) if number.is_f64() => float.to_string(),
        _ => number.to_string(),
    }
}

/// True if `span` is a lower-case word from the word lists, with a space on at least one side.
fn is_ordinary_word_in_prose(text: &str, span: &Range<usize>) -> bool {
    let word = &text[span.clone()];
    let is_next_to_space = text[..span.start].ends_with(' ') || text[span.end..].starts_with(' ');
    word.chars().all(char::is_lowercase)
        && is_next_to_space
        && (is_ordinary_word(word) || is_also_a_name(word))
}

fn to_json(value: Raw<'_>) -> Value {
    match value.0 {
        Node::Null => Value::Null,
        Node::Boolean(boolean) => boolean.into(),
        Node::Integer(integer) => integer.into(),
        Node::Float(float) => float.into(),
        Node::BigInteger(digits) => big_int::from_digits(digits),
        Node::Text(text) => text.into(),
        Node::List(items) => items.iter().copied().map(to_json).collect(),
        Node::Map(fields) => fields
            .iter()
            .map(|&(key, child)| (key, to_json(child)))
            .collect(),
    }
}
