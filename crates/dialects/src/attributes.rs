//! A span's attributes as [`Raw`] values that the dialects take one by one.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use bumpalo::Bump;
use untaken_codec::proto::{KeyValue, Value};
use untaken_privacy::Raw;

use crate::Withheld;

/// How many dots of a flattened key are read as structure.
const MAX_FLATTENED_DEPTH: usize = 12;

pub(super) type Attribute<'a> = (&'a str, Raw<'a>);

pub(crate) fn text<'a>(bytes: &'a [u8], arena: &'a Bump) -> &'a str {
    // `from_utf8` is several times faster than the lossy form on the long, valid texts that make up most input.
    str::from_utf8(bytes).unwrap_or_else(|_| arena.alloc_str(&String::from_utf8_lossy(bytes)))
}

pub(crate) fn value<'a>(value: Option<&'a Value>, arena: &'a Bump) -> Raw<'a> {
    match value {
        None => Raw::NULL,
        Some(Value::Text(bytes)) => text(bytes, arena).into(),
        Some(Value::Boolean(boolean)) => (*boolean).into(),
        Some(Value::Integer(integer)) => (*integer).into(),
        Some(Value::Float(float)) => (*float).into(),
        Some(Value::Array(array)) => list(
            array
                .values
                .iter()
                .map(|item| self::value(item.value.as_ref(), arena)),
            arena,
        ),
        Some(Value::Map(fields)) => map(&fields.values, arena),
        Some(Value::Binary(bytes)) => Raw::from(&*arena.alloc_str(&BASE64_STANDARD.encode(bytes))),
    }
}

pub(super) fn slice<'a>(attributes: &'a [KeyValue], arena: &'a Bump) -> &'a [Attribute<'a>] {
    arena.alloc_slice_fill_iter(
        attributes
            .iter()
            .map(|it| (text(&it.key, arena), value(it.value(), arena))),
    )
}

pub(super) fn map<'a>(attributes: &'a [KeyValue], arena: &'a Bump) -> Raw<'a> {
    slice(attributes, arena).into()
}

pub(super) fn list<'a>(items: impl IntoIterator<Item = Raw<'a>>, arena: &'a Bump) -> Raw<'a> {
    bumpalo::collections::Vec::from_iter_in(items, arena)
        .into_bump_slice()
        .into()
}

pub(super) fn object<'a>(
    fields: impl IntoIterator<Item = Attribute<'a>>,
    arena: &'a Bump,
) -> Raw<'a> {
    bumpalo::collections::Vec::from_iter_in(fields, arena)
        .into_bump_slice()
        .into()
}

#[derive(Default)]
pub(super) struct Attributes<'a>(Vec<Attribute<'a>>);

impl<'a> Attributes<'a> {
    pub(super) fn new(attributes: &'a [KeyValue], arena: &'a Bump) -> Self {
        Self(
            attributes
                .iter()
                .map(|it| (text(&it.key, arena), value(it.value(), arena)))
                .collect(),
        )
    }

    /// Removes the values that the sender redacted, and returns which parts of the content they were.
    pub(super) fn take_redacted(&mut self) -> Vec<Withheld> {
        let mut parts = Vec::new();
        for (key, _) in self.0.extract_if(.., |(key, value)| {
            value.is_redacted() && !key.ends_with("tool.name")
        }) {
            let names = |words: [&str; 3]| words.iter().any(|word| key.contains(word));
            let part = if names(["output", "result", "completion"]) {
                Withheld::Output
            } else if names(["input", "arg", "prompt"]) {
                Withheld::Input
            } else {
                continue;
            };
            if !parts.contains(&part) {
                parts.push(part);
            }
        }
        parts
    }

    pub(super) fn prepend(&mut self, attributes: &[Attribute<'a>]) {
        self.0.splice(..0, attributes.iter().copied());
    }

    pub(super) fn append(&mut self, attributes: &[Attribute<'a>]) {
        self.0.extend_from_slice(attributes);
    }

    #[inline]
    pub(super) fn has_prefix(&self, prefix: &str) -> bool {
        self.0.iter().any(|(key, _)| key.starts_with(prefix))
    }

    /// The first value under `key`. All are removed.
    #[inline]
    pub(super) fn take(&mut self, key: &str) -> Raw<'a> {
        if self.0.iter().all(|(name, _)| *name != key) {
            return Raw::NULL;
        }
        self.0
            .extract_if(.., |(name, _)| *name == key)
            .fold(Raw::NULL, |first, (_, value)| first.or(value))
    }

    /// Everything under `prefix`, as a map with whole keys; null if there is nothing.
    pub(super) fn take_all(&mut self, prefix: &str, arena: &'a Bump) -> Raw<'a> {
        object(
            self.0.extract_if(.., |(key, _)| key.starts_with(prefix)),
            arena,
        )
        .non_empty()
    }

    /// Everything under `prefix`, with keys such as `0.message.role` built back into lists and maps.
    pub(super) fn take_tree(&mut self, prefix: &str, arena: &'a Bump) -> Raw<'a> {
        let taken = self.0.extract_if(.., |(key, _)| key.starts_with(prefix));
        let mut flat: Vec<_> = taken
            .map(|(key, value)| (&key[prefix.len()..], value))
            .collect();
        tree(&mut flat, MAX_FLATTENED_DEPTH, arena).non_empty()
    }

    pub(super) fn into_rest(self, arena: &'a Bump) -> Raw<'a> {
        object(
            self.0
                .into_iter()
                .map(|(key, value)| (key, value.unfolded(arena))),
            arena,
        )
        .non_empty()
    }
}

fn tree<'a>(flat: &mut [Attribute<'a>], depth: usize, arena: &'a Bump) -> Raw<'a> {
    let split = |key: &'a str| key.split_once('.').unwrap_or((key, ""));
    if let Some(&(_, leaf)) = flat.iter().find(|(key, _)| key.is_empty() || depth == 0) {
        return leaf;
    }
    // By length first, which puts indexes in their numeric order.
    flat.sort_by_key(|&(key, _)| (split(key).0.len(), split(key).0));
    let is_list = flat
        .iter()
        .all(|&(key, _)| split(key).0.bytes().all(|byte| byte.is_ascii_digit()));
    let members = flat
        .chunk_by_mut(|a, b| split(a.0).0 == split(b.0).0)
        .map(|group| {
            let name = split(group[0].0).0;
            group.iter_mut().for_each(|(key, _)| *key = split(key).1);
            (name, tree(group, depth - 1, arena))
        });
    if is_list {
        list(members.map(|(_, item)| item), arena)
    } else {
        object(members, arena)
    }
}
