//! Parses JSON that was sent inside a string, which is how most instrumentations send structure.

use std::cell::Cell;
use std::fmt;

use bumpalo::Bump;
use bumpalo::collections::Vec as ArenaVec;
use serde::de::{DeserializeSeed, Deserializer, MapAccess, SeqAccess, Visitor};

use super::{Node, Raw};
use crate::big_int;
use crate::json_repair::repair_json;

/// How many levels of JSON inside a string inside JSON are decoded.
const MAX_STRING_LEVELS: u8 = 4;

impl<'a> Raw<'a> {
    /// Parses text that is a JSON object, array or string, repairing the JSON if necessary. Any
    /// other value is returned unchanged.
    pub fn json(self, arena: &'a Bump) -> Self {
        let Some(text) = self.text() else {
            return self;
        };
        if !text.trim_ascii_start().starts_with(['{', '[', '"']) {
            return self;
        }
        if let Some(parsed) = parse_into_arena(text, arena) {
            return parsed;
        }
        let repaired = arena.alloc_str(&repair_json(text));
        parse_into_arena(repaired, arena).unwrap_or(self)
    }

    /// Parses text that is a number or a boolean. The text `null` becomes empty text. Any other
    /// value is returned unchanged, except that a value that is already a number becomes a float.
    pub fn json_scalar(self) -> Self {
        match self.text() {
            Some("null") => Self::from(""),
            Some("true") => Self::from(true),
            Some("false") => Self::from(false),
            Some(text) if let Ok(integer) = text.parse::<i64>() => Self::from(integer),
            Some(text) if is_json_integer(text) => Self(Node::BigInteger(text)),
            _ => self.float().map_or(self, Self::from),
        }
    }

    /// Applies [`Raw::json`] to every text in the value, at any depth.
    pub fn parse_nested_json(self, arena: &'a Bump) -> Self {
        self.decode_strings(MAX_STRING_LEVELS, arena)
            .unwrap_or(self)
    }

    /// Returns `None` if the value contains no JSON to decode. That way, only the lists and maps
    /// that contain a decoded string have to be copied.
    fn decode_strings(self, levels_left: u8, arena: &'a Bump) -> Option<Self> {
        match self.0 {
            Node::Text(text) if levels_left > 0 => {
                let parsed = self.json(arena);
                // Parsing a JSON string removes its quotes, so the same length means no change.
                if parsed.is_text() && parsed.size() == text.len() {
                    return None;
                }
                let decoded = parsed.decode_strings(levels_left - 1, arena);
                Some(decoded.unwrap_or(parsed))
            }
            Node::List(items) => {
                let decode_item = |item: Self| item.decode_strings(levels_left, arena);
                copy_if_changed(items, arena, decode_item).map(Self::from)
            }
            Node::Map(fields) => {
                let decode_field = |(key, value): (&'a str, Self)| {
                    let decoded = value.decode_strings(levels_left, arena)?;
                    Some((key, decoded))
                };
                copy_if_changed(fields, arena, decode_field).map(Self::from)
            }
            _ => None,
        }
    }

    /// If this text is the JSON array `earlier` with more items at its end, parses and returns only
    /// those items. For example, `[1, 2, 3]` appends the item `3` to `[1, 2]`.
    ///
    /// A conversation's whole history is sent again on every turn. With this method, each message
    /// is parsed only once.
    pub fn items_after(self, earlier: Self, arena: &'a Bump) -> Option<&'a [Self]> {
        let earlier_text = earlier.text()?.trim_ascii_end();
        let shared_start = earlier_text.strip_suffix(']')?.trim_ascii_end();
        let rest = self.text()?.strip_prefix(shared_start)?.trim_ascii();
        if rest == "]" {
            return Some(&[]);
        }
        let after_comma = rest.strip_prefix(',')?;
        let array_text = bumpalo::format!(in arena, "[{}", after_comma).into_bump_str();
        match Self::from(array_text).json(arena).0 {
            Node::List(items) => Some(items),
            _ => None,
        }
    }
}

fn is_json_integer(text: &str) -> bool {
    text.parse::<serde_json::Number>().is_ok() && !text.contains(['.', 'e', 'E'])
}

/// Returns a copy of `members` with each replacement that `replace` gives. If `replace` gives none,
/// this returns `None` and copies nothing.
fn copy_if_changed<'a, T: Copy>(
    members: &[T],
    arena: &'a Bump,
    replace: impl Fn(T) -> Option<T>,
) -> Option<&'a [T]> {
    let mut copy: Option<&'a mut [T]> = None;
    for (index, &member) in members.iter().enumerate() {
        if let Some(replacement) = replace(member) {
            let copied_members = copy.get_or_insert_with(|| arena.alloc_slice_copy(members));
            copied_members[index] = replacement;
        }
    }
    let changed_members: &[T] = copy?;
    Some(changed_members)
}

fn parse_into_arena<'a>(text: &'a str, arena: &'a Bump) -> Option<Raw<'a>> {
    let mut deserializer = serde_json::Deserializer::from_str(text);
    let builder = RawBuilder {
        arena,
        unsearched_text: &Cell::new(text),
    };
    let value = builder.deserialize(&mut deserializer).ok()?;
    deserializer.end().ok()?;
    Some(value)
}

/// A serde visitor that builds a [`Raw`] value in an arena.
#[derive(Clone, Copy)]
struct RawBuilder<'s, 'a> {
    arena: &'a Bump,
    /// The part of the JSON text after the last number that [`RawBuilder::exact_number`] looked up.
    unsearched_text: &'s Cell<&'a str>,
}

impl<'a> RawBuilder<'_, 'a> {
    /// `serde_json` rounds an integer that does not fit in 64 bits to a float. To recover the lost
    /// digits, this looks up each number of that size in the JSON text.
    fn exact_number(self, rounded: f64) -> Raw<'a> {
        if rounded.abs() < i64::MAX as f64 {
            return rounded.into();
        }
        let text = self.unsearched_text.get();
        for matched in big_int::STRING_OR_NUMBER.find_iter(text) {
            let token = matched.as_str();
            // A token that fits in an `i64` was read exactly, even if it rounds to the same float.
            let is_source = token.parse() == Ok(rounded) && token.parse::<i64>().is_err();
            if !is_source {
                continue;
            }
            self.unsearched_text.set(&text[matched.end()..]);
            if big_int::is_big_integer(token) {
                return Raw(Node::BigInteger(token));
            }
            // The number was written as a float, such as `1e19`.
            break;
        }
        rounded.into()
    }
}

impl<'a> DeserializeSeed<'a> for RawBuilder<'_, 'a> {
    type Value = Raw<'a>;

    fn deserialize<D: Deserializer<'a>>(self, deserializer: D) -> Result<Raw<'a>, D::Error> {
        deserializer.deserialize_any(self)
    }
}

impl<'a> Visitor<'a> for RawBuilder<'_, 'a> {
    type Value = Raw<'a>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("JSON")
    }

    fn visit_unit<E>(self) -> Result<Raw<'a>, E> {
        Ok(Raw::NULL)
    }

    fn visit_bool<E>(self, value: bool) -> Result<Raw<'a>, E> {
        Ok(value.into())
    }

    fn visit_i64<E>(self, value: i64) -> Result<Raw<'a>, E> {
        Ok(value.into())
    }

    fn visit_u64<E>(self, value: u64) -> Result<Raw<'a>, E> {
        match i64::try_from(value) {
            Ok(integer) => Ok(integer.into()),
            Err(_) => Ok(self.exact_number(value as f64)),
        }
    }

    fn visit_f64<E>(self, value: f64) -> Result<Raw<'a>, E> {
        Ok(self.exact_number(value))
    }

    fn visit_borrowed_str<E>(self, value: &'a str) -> Result<Raw<'a>, E> {
        Ok(value.into())
    }

    fn visit_str<E>(self, value: &str) -> Result<Raw<'a>, E> {
        let copy: &str = self.arena.alloc_str(value);
        Ok(copy.into())
    }

    fn visit_seq<A: SeqAccess<'a>>(self, mut seq: A) -> Result<Raw<'a>, A::Error> {
        let mut items = ArenaVec::with_capacity_in(2, self.arena);
        while let Some(item) = seq.next_element_seed(self)? {
            items.push(item);
        }
        Ok(items.into_bump_slice().into())
    }

    fn visit_map<A: MapAccess<'a>>(self, mut map: A) -> Result<Raw<'a>, A::Error> {
        let mut fields = ArenaVec::with_capacity_in(4, self.arena);
        while let Some((key, value)) = map.next_entry_seed(self, self)? {
            fields.push((key.text().unwrap_or_default(), value));
        }
        Ok(fields.into_bump_slice().into())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn json_is_found_inside_strings_and_escapes_are_decoded() {
        let arena = Bump::new();
        let json = r#"{"a": "{\"b\": [\"Zo\\u00eb\", \"cut \\ud83d\"]}", "c": "[no"}"#;
        let value = Raw::from(json).parse_nested_json(&arena);
        assert!(value.get("a").get("b").first().is("Zoë"));
        assert!(value.get("a").get("b").items()[1].is("cut \u{fffd}"));
        assert!(value.get("c").is("[no"));
    }

    #[test]
    fn a_big_integer_keeps_its_digits() {
        let json = r#"[
            "a \" 10000000000000000000", 1e19, 10000000000000000001, 9223372036854775807,
            9223372036854775808, {"10000000000000000003": 10000000000000000002},
            -9223372036854775809, 123456789012345678901234567890
        ]"#;
        let arena = Bump::new();
        let value = Raw::from(json).json(&arena);
        let mut numbers = Vec::new();
        value.leaves(&mut |_, leaf| {
            if !leaf.is_text() {
                numbers.push(leaf.with_text(str::to_owned).unwrap());
            }
        });
        let expected = [
            "10000000000000000000",
            "10000000000000000001",
            "9223372036854775807",
            "9223372036854775808",
            "10000000000000000002",
            "-9223372036854775809",
            "123456789012345678901234567890",
        ];
        assert_eq!(numbers, expected);

        let scalar = Raw::from("10000000000000000001").json_scalar();
        assert_eq!(scalar, Raw(Node::BigInteger("10000000000000000001")));
    }

    #[test]
    fn only_the_appended_items_of_a_history_are_parsed() {
        let arena = Bump::new();
        let appended_count = |history: &'static str| {
            let items = Raw::from(history).items_after("[1, 2]".into(), &arena)?;
            Some(items.len())
        };
        assert_eq!(appended_count("[1, 2, 3, 4]"), Some(2));
        assert_eq!(appended_count("[1, 2]"), Some(0));
        assert_eq!(appended_count("[1, 23]"), None);
        assert_eq!(appended_count("[2]"), None);
    }
}
