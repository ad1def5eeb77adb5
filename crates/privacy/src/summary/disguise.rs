//! Whole values for a fixture. Each sensitive word gives way to another of the same shape, the same one everywhere,
//! so that code which is replayed on them follows the same route.

use std::ops::Range;

use serde_json::{Number, Value};

use super::Summariser;
use crate::detect::{self, Class};
use crate::field::Field;
use crate::ordinary::{is_also_a_name, is_ordinary};
use crate::raw::Node;
use crate::words::{Cut, Phrase};
use crate::{Raw, long};

/// What becomes of sensitive values.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Disclosure {
    Disguised,
    AsSent,
}

/// They tell nothing of a person, and a value may not parse without them.
const STRUCTURAL: &[&str] = &[
    "com", "org", "net", "edu", "gov", "http", "https", "www", "bearer", "basic",
];

impl Summariser<'_> {
    /// The stand-ins that were written since the last call.
    pub fn take_look_alikes(&self) -> Vec<String> {
        self.look_alikes.take().into_iter().collect()
    }

    /// The value as JSON. This is a deliberate way out for raw content.
    pub fn disclose(&self, value: Raw<'_>, disclosure: Disclosure) -> Value {
        self.disclosed(to_json(value), disclosure)
    }

    /// The same, for text that spells JSON.
    pub fn disclose_json(&self, json: Raw<'_>, disclosure: Disclosure) -> Value {
        self.disclosed(
            json.text()
                .and_then(long::parse)
                .unwrap_or_else(|| to_json(json)),
            disclosure,
        )
    }

    fn disclosed(&self, value: Value, disclosure: Disclosure) -> Value {
        long::rounded(if disclosure == Disclosure::AsSent {
            value
        } else {
            self.disguise(value)
        })
    }

    fn disguise(&self, value: Value) -> Value {
        match value {
            _ if let Some(digits) = long::digits(&value) => {
                self.disguise_number(digits).unwrap_or(value)
            }
            Value::Number(ref number) => self.disguise_number(&as_noticed(number)).unwrap_or(value),
            Value::String(text) => self.disguise_text(&text).into(),
            Value::Array(items) => items.into_iter().map(|item| self.disguise(item)).collect(),
            Value::Object(fields) => {
                let key = |key: String| match self.is_made_of_sensitive(&key)
                    || detect::classify(&key).is_some()
                {
                    true => self.disguise_text(&key),
                    false => key,
                };
                let field = |(name, value): (String, Value)| {
                    let value = self
                        .disguise_short_code(&name, &value)
                        .unwrap_or_else(|| self.disguise(value));
                    (key(name), value)
                };
                fields.into_iter().map(field).collect()
            }
            _ => value,
        }
    }

    fn disguise_number(&self, digits: &str) -> Option<Value> {
        let is_known = Phrase::new(digits, Cut::Fine)
            .and_then(|it| self.sensitive.get(it))
            .is_some();
        (is_known || detect::classify_number(digits).is_some())
            .then(|| long::parse(&self.disguise_text(digits)))?
    }

    /// A card's security code is too short to be replaced wherever it appears, so it is replaced in its field.
    fn disguise_short_code(&self, key: &str, value: &Value) -> Option<Value> {
        if Field::of(key) != Field::Secret {
            return None;
        }
        let code = value
            .as_str()
            .map(String::from)
            .or_else(|| value.as_number().map(as_noticed))?;
        let is_code = code.len() == 3 && code.bytes().all(|it| it.is_ascii_digit());
        let stand_in = is_code.then(|| self.stand_in(&code, Class::Secret))?;
        if value.is_string() {
            Some(stand_in.into())
        } else {
            stand_in.parse().ok()
        }
    }

    fn disguise_text(&self, text: &str) -> String {
        // JSON in a string can hide a name behind escapes, and its keys are no prose.
        if text.starts_with(['{', '['])
            && let Some(inner) = long::parse(text)
        {
            let disguised = self.disguise(inner.clone());
            return if disguised == inner {
                text.into()
            } else {
                long::to_string(&disguised)
            };
        }
        let mut spans: Vec<_> = detect::find(text)
            .filter(|(_, class)| *class != Class::Url)
            .collect();
        self.sensitive.scan(text, Cut::Fine, |span, (class, _)| {
            // A customer called Will leaves "you will" alone.
            let word = &text[span.clone()];
            let is_plain_word = word.chars().all(char::is_lowercase)
                && is_in_prose(text, &span)
                && (is_ordinary(word) || is_also_a_name(word));
            spans.extend((class != Class::Name || !is_plain_word).then_some((span, class)));
        });
        spans.sort_by_key(|(span, _)| (span.start, usize::MAX - span.end));
        let (mut out, mut at) = (String::with_capacity(text.len()), 0);
        for (span, class) in spans.into_iter().filter(|(span, _)| !span.is_empty()) {
            if span.end > at {
                let start = span.start.max(at);
                out.push_str(&text[at..start]);
                out.push_str(&self.stand_in(&text[start..span.end], class));
                at = span.end;
            }
        }
        out + &text[at..]
    }

    fn stand_in(&self, value: &str, class: Class) -> String {
        let stand_in = self.look_alike(value, class);
        self.look_alikes.borrow_mut().insert(stand_in.clone());
        stand_in
    }

    fn look_alike(&self, value: &str, class: Class) -> String {
        if value.len() == 10 && value.as_bytes()[4] == b'-' && detect::is_date(value) {
            let hash = self.keys.hash(value).unsigned_abs();
            return format!(
                "{}{}-{:02}-{:02}",
                &value[..3],
                hash % 10,
                hash / 10 % 12 + 1,
                hash / 120 % 28 + 1
            );
        }
        let kind = |it: &char| (it.is_alphabetic(), it.is_ascii_digit());
        let characters: Vec<_> = value.chars().collect();
        let words = characters.chunk_by(|a, b| kind(a) == kind(b));
        let mut out: String = words.flat_map(|word| self.stand_in_word(word)).collect();
        if class == Class::Card && !out.starts_with(char::is_alphabetic) {
            mend_check_digit(&mut out);
        }
        out
    }

    fn stand_in_word(&self, word: &[char]) -> Vec<char> {
        let lower = word
            .iter()
            .flat_map(|it| it.to_lowercase())
            .collect::<String>();
        if STRUCTURAL.contains(&lower.as_str()) {
            return word.into();
        }
        let letters = word.iter().enumerate().map(|(at, &was)| {
            let choices: &[u8] = match (was, at) {
                // A number keeps its length, and a part of an IP address stays under 256.
                ('0', 0) => b"0",
                ('1'..='9', 0) if word.len() == 3 => b"1",
                ('1'..='9', 0) => b"123456789",
                ('0'..='9', _) => b"0123456789",
                _ if !was.is_alphabetic() => return was,
                _ if at % 2 == 0 => b"bdfgklmnprstvz",
                _ => b"aeiou",
            };
            let drawn = char::from(
                choices[self.keys.hash(&format!("{lower}x{at}")).unsigned_abs() as usize
                    % choices.len()],
            );
            if was.is_uppercase() {
                drawn.to_ascii_uppercase()
            } else {
                drawn
            }
        });
        letters.collect()
    }
}

/// With no exponent and no `.0`.
fn as_noticed(number: &Number) -> String {
    number
        .as_f64()
        .filter(|_| number.is_f64())
        .map_or_else(|| number.to_string(), |float| float.to_string())
}

fn is_in_prose(text: &str, word: &Range<usize>) -> bool {
    text[..word.start].ends_with(' ') || text[word.end..].starts_with(' ')
}

/// Gives a card number the last digit that the Luhn check wants.
fn mend_check_digit(number: &mut String) {
    let digits = number
        .chars()
        .rev()
        .filter_map(|it| it.to_digit(10))
        .skip(1)
        .zip([2, 1].into_iter().cycle());
    let sum: u32 = digits
        .map(|(digit, weight)| digit * weight)
        .map(|it| it / 10 + it % 10)
        .sum();
    number.pop();
    number.extend(char::from_digit((10 - sum % 10) % 10, 10));
}

fn to_json(value: Raw<'_>) -> Value {
    match value.0 {
        Node::Null => Value::Null,
        Node::Boolean(boolean) => boolean.into(),
        Node::Integer(integer) => integer.into(),
        Node::Float(float) => float.into(),
        Node::Long(digits) => long::of(digits),
        Node::Text(text) => text.into(),
        Node::List(items) => items.iter().copied().map(to_json).collect(),
        Node::Map(fields) => fields
            .iter()
            .map(|&(key, value)| (key, to_json(value)))
            .collect(),
    }
}
