//! JSON inside strings, which is how most instrumentations send structure.

use std::cell::Cell;
use std::fmt;
use std::sync::LazyLock;

use bumpalo::Bump;
use bumpalo::collections::Vec as ArenaVec;
use regex::{Captures, Regex};
use serde::de::{DeserializeSeed, Deserializer, MapAccess, SeqAccess, Visitor};

use crate::detect::regex;
use crate::long;
use crate::raw::{Node, Raw};

/// How many times JSON may be wrapped in a string and still be read as structure.
const MAX_WRAPPINGS: u8 = 4;

impl<'a> Raw<'a> {
    /// The object, array or string that this text spells; anything else, unchanged.
    pub fn json(self, arena: &'a Bump) -> Self {
        let Some(text) = self
            .text()
            .filter(|text| text.trim_ascii_start().starts_with(['{', '[', '"']))
        else {
            return self;
        };
        let mended = || parse(arena.alloc_str(&mend_json(text)), arena);
        parse(text, arena).or_else(mended).unwrap_or(self)
    }

    /// The number or boolean that this text spells, or empty text for `null`; anything else, unchanged.
    pub fn json_scalar(self) -> Self {
        match self.text() {
            Some("null") => "".into(),
            Some(text @ ("true" | "false")) => (text == "true").into(),
            Some(text) if let Ok(integer) = text.parse::<i64>() => integer.into(),
            Some(text)
                if text.parse::<serde_json::Number>().is_ok()
                    && !text.contains(['.', 'e', 'E']) =>
            {
                Self(Node::Long(text))
            }
            _ => self.float().map_or(self, Self::from),
        }
    }

    /// As [`Raw::json`], at every depth.
    pub fn unfolded(self, arena: &'a Bump) -> Self {
        self.unfold(MAX_WRAPPINGS, arena).unwrap_or(self)
    }

    /// `None` where nothing changes, so that only the way to a changed leaf is copied.
    fn unfold(self, wrappings: u8, arena: &'a Bump) -> Option<Self> {
        match self.0 {
            Node::Text(text) if wrappings > 0 => {
                let parsed = self.json(arena);
                let changed = parsed.text().is_none_or(|inner| inner.len() != text.len());
                changed.then(|| parsed.unfold(wrappings - 1, arena).unwrap_or(parsed))
            }
            Node::List(items) => {
                replaced(items, arena, |item| item.unfold(wrappings, arena)).map(Self::from)
            }
            Node::Map(fields) => replaced(fields, arena, |(key, value)| {
                Some((key, value.unfold(wrappings, arena)?))
            })
            .map(Self::from),
            _ => None,
        }
    }

    /// If this text is the JSON array `earlier` with more items on its end, those items. A conversation's history is
    /// sent again on every turn, and this keeps each message from being parsed more than once.
    pub fn items_after(self, earlier: Self, arena: &'a Bump) -> Option<&'a [Self]> {
        let shared = earlier
            .text()?
            .trim_ascii_end()
            .strip_suffix(']')?
            .trim_ascii_end();
        let rest = self.text()?.strip_prefix(shared)?.trim_ascii();
        if rest == "]" {
            return Some(&[]);
        }
        let items =
            Self::from(bumpalo::format!(in arena, "[{}", rest.strip_prefix(',')?).into_bump_str())
                .json(arena);
        items.is_list().then(|| items.items())
    }
}

fn replaced<'a, T: Copy>(
    members: &[T],
    arena: &'a Bump,
    replace: impl Fn(T) -> Option<T>,
) -> Option<&'a [T]> {
    let mut copy: Option<&'a mut [T]> = None;
    for (index, &member) in members.iter().enumerate() {
        if let Some(replacement) = replace(member) {
            copy.get_or_insert_with(|| arena.alloc_slice_copy(members))[index] = replacement;
        }
    }
    copy.map(|copy| &*copy)
}

/// Rewrites as JSON what senders write in its place. Python writes `NaN`, and its `repr` has single quotes, `True` and
/// `None`. JavaScript writes half of a surrogate pair when it cuts a string in the middle of an emoji.
pub fn mend_json(text: &str) -> String {
    static TOKEN: LazyLock<Regex> = LazyLock::new(|| {
        regex(
            r#"(?s)"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'|-?(?-u:\b)(?:True|False|None|NaN|nan|Infinity|inf)(?-u:\b)"#,
        )
    });
    static ESCAPE: LazyLock<Regex> = LazyLock::new(|| {
        regex(r#"(?is)\\ud[89ab][0-9a-f]{2}\\ud[c-f][0-9a-f]{2}|\\ud[89a-f][0-9a-f]{2}|\\.|""#)
    });
    let escape = |found: &Captures<'_>| match &found[0] {
        "\"" => "\\\"".into(),
        "\\'" => "'".into(),
        "\\x" => "\\u00".into(),
        lone if lone.len() == 6 => "\\ufffd".into(),
        other => other.to_owned(),
    };
    let token = |found: &Captures<'_>| match &found[0] {
        "True" => "true".into(),
        "False" => "false".into(),
        quoted if quoted.starts_with(['"', '\'']) => {
            format!(
                "\"{}\"",
                ESCAPE.replace_all(&quoted[1..quoted.len() - 1], escape)
            )
        }
        _ => "null".into(),
    };
    TOKEN.replace_all(text, token).into()
}

fn parse<'a>(text: &'a str, arena: &'a Bump) -> Option<Raw<'a>> {
    let mut json = serde_json::Deserializer::from_str(text);
    let value = InArena {
        arena,
        unsearched: &Cell::new(text),
    }
    .deserialize(&mut json)
    .ok()?;
    json.end().ok().map(|()| value)
}

#[derive(Clone, Copy)]
struct InArena<'s, 'a> {
    arena: &'a Bump,
    /// The text after the last large number.
    unsearched: &'s Cell<&'a str>,
}

impl<'a> InArena<'_, 'a> {
    /// serde_json rounds an integer past 64 bits, so each number that large is looked up in the text.
    fn number(self, value: f64) -> Raw<'a> {
        if value.abs() < i64::MAX as f64 {
            return value.into();
        }
        let text = self.unsearched.get();
        let is_this = |token: &str| token.parse() == Ok(value) && token.parse::<i64>().is_err();
        let Some(token) = long::TOKEN.find_iter(text).find(|it| is_this(it.as_str())) else {
            return value.into();
        };
        self.unsearched.set(&text[token.end()..]);
        if long::is_long(token.as_str()) {
            Raw(Node::Long(token.as_str()))
        } else {
            value.into()
        }
    }
}

impl<'a> DeserializeSeed<'a> for InArena<'_, 'a> {
    type Value = Raw<'a>;

    fn deserialize<D: Deserializer<'a>>(self, deserializer: D) -> Result<Raw<'a>, D::Error> {
        deserializer.deserialize_any(self)
    }
}

impl<'a> Visitor<'a> for InArena<'_, 'a> {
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
        Ok(i64::try_from(value).map_or_else(|_| self.number(value as f64), Raw::from))
    }

    fn visit_f64<E>(self, value: f64) -> Result<Raw<'a>, E> {
        Ok(self.number(value))
    }

    fn visit_borrowed_str<E>(self, value: &'a str) -> Result<Raw<'a>, E> {
        Ok(value.into())
    }

    fn visit_str<E>(self, value: &str) -> Result<Raw<'a>, E> {
        Ok(Raw::from(&*self.arena.alloc_str(value)))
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
        let value = Raw::from(r#"{"a": "{\"b\": [\"Zo\\u00eb\", \"cut \\ud83d\"]}", "c": "[no"}"#)
            .unfolded(&arena);
        assert!(value.get("a").get("b").first().is("Zoë"));
        assert!(value.get("a").get("b").items()[1].is("cut \u{fffd}"));
        assert!(value.get("c").is("[no"));
    }

    #[test]
    fn an_integer_past_64_bits_keeps_its_digits() {
        let sent = r#"["a \" 10000000000000000000", 1e19, 10000000000000000001, 9223372036854775807, 9223372036854775808,
                       {"10000000000000000003": 10000000000000000002}, -9223372036854775809, 123456789012345678901234567890]"#;
        let (arena, mut read) = (Bump::new(), Vec::new());
        Raw::from(sent).json(&arena).leaves(&mut |_, it| {
            read.extend(it.with_text(str::to_owned).filter(|_| !it.is_text()))
        });
        let expected = "10000000000000000000 10000000000000000001 9223372036854775807 9223372036854775808 \
                        10000000000000000002 -9223372036854775809 123456789012345678901234567890";
        assert_eq!(read.join(" "), expected);
        assert!(
            Raw::from("10000000000000000001").json_scalar()
                == Raw(Node::Long("10000000000000000001"))
        );
    }

    #[test]
    fn near_json_is_mended() {
        for (sent, expected) in [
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
        ] {
            assert_eq!(mend_json(sent), expected);
        }
    }

    #[test]
    fn only_the_new_end_of_a_history_is_read() {
        let arena = Bump::new();
        let after = |now: &'static str| {
            Raw::from(now)
                .items_after("[1, 2]".into(), &arena)
                .map(<[_]>::len)
        };
        assert_eq!(
            [
                after("[1, 2, 3, 4]"),
                after("[1, 2]"),
                after("[1, 23]"),
                after("[2]")
            ],
            [Some(2), Some(0), None, None]
        );
    }
}
