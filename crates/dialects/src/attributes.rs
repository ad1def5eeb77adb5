//! The attributes of a span that no dialect has taken yet.

use bumpalo::Bump;
use bumpalo::collections::Vec as ArenaVec;
use untaken_codec::proto::KeyValue;
use untaken_privacy::Raw;

use crate::facts::ContentSide;
use crate::raw_values::{Attribute, convert_attribute, new_map};

/// How many segments of a flattened key are read as nesting.
const MAX_FLATTENED_DEPTH: usize = 12;

/// A list of attributes from which dialects remove the ones that they understand.
///
/// A key may occur more than once, in which case its first value that is not null counts.
#[derive(Default)]
pub(crate) struct Attributes<'a> {
    entries: Vec<Attribute<'a>>,
}

impl<'a> Attributes<'a> {
    pub(crate) fn new(attributes: &'a [KeyValue], arena: &'a Bump) -> Self {
        let entries = attributes
            .iter()
            .map(|attribute| convert_attribute(attribute, arena))
            .collect();
        Self { entries }
    }

    /// Adds attributes that take precedence over existing attributes with the same keys.
    pub(crate) fn prepend(&mut self, attributes: &[Attribute<'a>]) {
        self.entries.splice(..0, attributes.iter().copied());
    }

    /// Adds attributes that count only where the existing attributes have no value.
    pub(crate) fn append(&mut self, attributes: &[Attribute<'a>]) {
        self.entries.extend_from_slice(attributes);
    }

    #[inline]
    pub(crate) fn has_prefix(&self, prefix: &str) -> bool {
        self.entries.iter().any(|(key, _)| key.starts_with(prefix))
    }

    pub(crate) fn remaining(&self) -> &[Attribute<'a>] {
        &self.entries
    }

    /// Returns the first value under this key that is not null, and leaves it in place.
    #[inline]
    pub(crate) fn peek(&self, key: &str) -> Raw<'a> {
        for &(name, value) in &self.entries {
            if name == key && value.is_some() {
                return value;
            }
        }
        Raw::NULL
    }

    /// Like [`Self::take_nested`], but leaves the attributes in place.
    pub(crate) fn peek_nested(&self, prefix: &str, arena: &'a Bump) -> Raw<'a> {
        let mut flattened = Vec::new();
        for &(key, value) in &self.entries {
            if let Some(rest_of_key) = key.strip_prefix(prefix) {
                flattened.push((rest_of_key, value));
            }
        }
        if flattened.is_empty() {
            return Raw::NULL;
        }
        unflatten(&mut flattened, MAX_FLATTENED_DEPTH, arena).non_empty()
    }

    pub(crate) fn remove_prefixed(&mut self, prefix: &str) {
        self.entries.retain(|(key, _)| !key.starts_with(prefix));
    }

    /// Removes every attribute that has this key, and returns the first value that is not null.
    #[inline]
    pub(crate) fn take(&mut self, key: &str) -> Raw<'a> {
        // Most keys are absent, and a plain scan is faster than `extract_if`.
        if self.entries.iter().all(|(name, _)| *name != key) {
            return Raw::NULL;
        }
        let mut first_value = Raw::NULL;
        for (_, value) in self.entries.extract_if(.., |(name, _)| *name == key) {
            first_value.fill(value);
        }
        first_value
    }

    /// Removes the attributes whose keys start with `prefix`, and returns them as a map with their
    /// full keys. Returns null if there are none.
    pub(crate) fn take_prefixed(&mut self, prefix: &str, arena: &'a Bump) -> Raw<'a> {
        let taken = self
            .entries
            .extract_if(.., |(key, _)| key.starts_with(prefix));
        new_map(taken, arena).non_empty()
    }

    /// Removes the attributes whose keys start with `prefix`, and rebuilds the nested value that
    /// the sender flattened into them. Returns null if there are none.
    ///
    /// With the prefix `messages.`, the attribute `messages.0.role = "user"` becomes
    /// `[{"role": "user"}]`.
    pub(crate) fn take_nested(&mut self, prefix: &str, arena: &'a Bump) -> Raw<'a> {
        let taken = self
            .entries
            .extract_if(.., |(key, _)| key.starts_with(prefix));
        let mut flattened = Vec::new();
        for (key, value) in taken {
            flattened.push((&key[prefix.len()..], value));
        }
        unflatten(&mut flattened, MAX_FLATTENED_DEPTH, arena).non_empty()
    }

    /// Removes the values that the sender redacted, and returns the sides of the span's content
    /// that they belonged to. A redacted tool name is left in place.
    pub(crate) fn take_redacted(&mut self) -> Vec<ContentSide> {
        let redacted = self.entries.extract_if(.., |(key, value)| {
            value.is_redacted() && !key.ends_with("tool.name")
        });
        let mut sides = Vec::new();
        for (key, _) in redacted {
            if let Some(side) = content_side_of_key(key)
                && !sides.contains(&side)
            {
                sides.push(side);
            }
        }
        sides
    }

    /// Returns the remaining attributes as a map, with any JSON text parsed. Returns null if no
    /// attributes remain.
    pub(crate) fn into_map(self, arena: &'a Bump) -> Raw<'a> {
        let fields = self
            .entries
            .into_iter()
            .map(|(key, value)| (key, value.parse_nested_json(arena)));
        new_map(fields, arena).non_empty()
    }
}

/// Judges from the words in a key whether the attribute holds input, output or neither.
fn content_side_of_key(key: &str) -> Option<ContentSide> {
    let contains_any = |words: &[&str]| words.iter().any(|word| key.contains(word));
    if contains_any(&["output", "result", "completion"]) {
        Some(ContentSide::Output)
    } else if contains_any(&["input", "arg", "prompt"]) {
        Some(ContentSide::Input)
    } else {
        None
    }
}

/// Builds a nested value from attributes with dotted keys.
///
/// The attributes are grouped by the first segment of their keys, and each group becomes one member
/// by recursion. The result is a list if all the first segments are numbers, and otherwise a map.
fn unflatten<'a>(
    attributes: &mut [Attribute<'a>],
    remaining_depth: usize,
    arena: &'a Bump,
) -> Raw<'a> {
    for &(key, value) in attributes.iter() {
        if key.is_empty() || remaining_depth == 0 {
            return value;
        }
    }
    // Sorting by length first puts indexes in numeric order, so that 9 comes before 10.
    attributes.sort_by_key(|&(key, _)| {
        let segment = first_segment(key);
        (segment.len(), segment)
    });
    let is_list = attributes
        .iter()
        .all(|&(key, _)| is_index(first_segment(key)));

    let mut items = ArenaVec::new_in(arena);
    let mut fields = ArenaVec::new_in(arena);
    let groups = attributes
        .chunk_by_mut(|(left, _), (right, _)| first_segment(left) == first_segment(right));
    for group in groups {
        let (first_key, _) = group[0];
        for (key, _) in group.iter_mut() {
            *key = after_first_segment(key);
        }
        let member = unflatten(group, remaining_depth - 1, arena);
        if is_list {
            items.push(member);
        } else {
            fields.push((first_segment(first_key), member));
        }
    }
    if is_list {
        items.into_bump_slice().into()
    } else {
        fields.into_bump_slice().into()
    }
}

fn first_segment(key: &str) -> &str {
    key.split_once('.').map_or(key, |(first, _)| first)
}

fn after_first_segment(key: &str) -> &str {
    key.split_once('.').map_or("", |(_, rest)| rest)
}

fn is_index(segment: &str) -> bool {
    segment.bytes().all(|byte| byte.is_ascii_digit())
}
