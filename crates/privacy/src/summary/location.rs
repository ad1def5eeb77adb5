//! Tracks where a value is within a tool's arguments or result, and what its keys say about it.

use std::iter;

use compact_str::format_compact;
use untaken_model::Text;

use crate::field::{self, FieldKind};
use crate::raw::Raw;
use crate::rules::PrivacyRules;

/// Keys that only wrap a response, so that their contents are about the same thing as their parent.
const WRAPPER_KEYS: &[&str] = &["data", "result", "results"];
/// Each field may look at its siblings, so without a limit a huge map would take quadratic time.
const MAX_SIBLINGS: usize = 64;
/// A number of this size or more under a key such as `tokens` is a credential, not a count.
const TOKEN_COUNT_LIMIT: f64 = 1e10;

/// The location of a value. Start at [`Location::root`]. To descend into a map, call
/// [`Location::enter_map`] once and then [`Location::enter_field`] for each of its fields. The
/// items of a list have the same location as the list.
#[derive(Clone)]
pub(super) struct Location<'a> {
    /// The tool that received or returned the value. It is empty if there is none.
    pub(super) tool: &'a str,
    /// The key of the innermost field. It is empty at the root.
    pub(super) key: &'a str,
    /// What the field holds, judging by its key and by the fields around it.
    pub(super) field_kind: FieldKind,
    /// The tool and the keys so far, joined by dots. It is empty unless the rules need paths.
    pub(super) path: Text,
    /// True if a field named `id` in this map would be the id of a person.
    is_about_person: bool,
    /// What this map's `value` field holds, if another field names it. For example, the value in
    /// `{"name": "pin", "value": 4821}` is a secret.
    value_field_kind: FieldKind,
    /// The location of the map that has this field.
    parent: Option<&'a Location<'a>>,
    /// The fields of the map at this location, once it has been entered.
    fields: &'a [(&'a str, Raw<'a>)],
}

impl<'a> Location<'a> {
    /// The location of the whole value that `tool` received or returned.
    pub(super) fn root(tool: &'a str, rules: &PrivacyRules) -> Self {
        let is_about_person = !tool.is_empty() && field::refers_to_person(tool);
        let path = if rules.needs_field_paths() {
            tool.into()
        } else {
            Text::default()
        };
        Self {
            tool,
            key: "",
            field_kind: FieldKind::Plain,
            path,
            is_about_person,
            value_field_kind: FieldKind::Plain,
            parent: None,
            fields: &[],
        }
    }

    /// Adds what the fields of the map at this location say about each other.
    pub(super) fn enter_map(&self, fields: &'a [(&'a str, Raw<'a>)]) -> Self {
        let map = Raw::from(fields);
        Self {
            is_about_person: self.is_about_person || is_person_record(map),
            value_field_kind: kind_of_value_field(map),
            fields,
            ..self.clone()
        }
    }

    /// Returns the location of one field of this map.
    pub(super) fn enter_field<'k>(&'k self, key: &'k str, rules: &PrivacyRules) -> Location<'k> {
        let path = if rules.needs_field_paths() {
            format_compact!("{}.{key}", self.path)
        } else {
            Text::default()
        };
        let field_kind = self.kind_of_child(key, &path, rules);
        let wraps_person = self.is_about_person && WRAPPER_KEYS.contains(&key);
        Location {
            tool: self.tool,
            key,
            field_kind,
            path,
            is_about_person: field_kind == FieldKind::Person || wraps_person,
            value_field_kind: FieldKind::Plain,
            parent: Some(self),
            fields: &[],
        }
    }

    /// This location, and then each one that it is nested in.
    pub(super) fn ancestors(&self) -> impl Iterator<Item = &Location<'a>> {
        iter::successors(Some(self), |location| location.parent)
    }

    /// The first fields of the map that has this field.
    pub(super) fn siblings(&self) -> &'a [(&'a str, Raw<'a>)] {
        let fields = self.parent.map_or(&[][..], |map| map.fields);
        &fields[..fields.len().min(MAX_SIBLINGS)]
    }

    pub(super) fn sibling_keys(&self) -> impl Iterator<Item = &'a str> {
        self.siblings().iter().map(|&(key, _)| key)
    }

    fn kind_of_child(&self, key: &str, path: &str, rules: &PrivacyRules) -> FieldKind {
        let kind_by_key = FieldKind::of(key);
        if matches!(kind_by_key, FieldKind::Secret | FieldKind::Name) {
            return kind_by_key;
        }
        if self.field_kind.applies_to_children() {
            return self.field_kind;
        }
        if rules.sensitive.matches_path(path) {
            return FieldKind::PersonalDetail;
        }
        if kind_by_key == FieldKind::Plain && key == "value" {
            if self.value_field_kind.applies_to_children()
                || self.value_field_kind == FieldKind::Token
            {
                return self.value_field_kind;
            }
            // The value in `{"price": {"value": 4900, "currency": "EUR"}}` is an amount.
            if self.field_kind == FieldKind::Amount {
                return FieldKind::Amount;
            }
        }
        if kind_by_key == FieldKind::BareId && self.is_about_person {
            return FieldKind::LikelyPersonId;
        }
        kind_by_key
    }

    /// True if `value` is a count of a model's tokens, as in `{"max_tokens": 4096}`.
    pub(super) fn holds_token_count(&self, value: Raw<'_>) -> bool {
        if self.field_kind != FieldKind::TokenCount || value.is_text() {
            return false;
        }
        value
            .float()
            .is_some_and(|count| count.abs() < TOKEN_COUNT_LIMIT)
    }
}

/// True for a map that has an `id` and a personal field, such as an email address or a surname.
/// Such a map describes a person, whatever its own key is.
fn is_person_record(map: Raw<'_>) -> bool {
    map.has("id") && map.fields().iter().any(|(key, _)| describes_person(key))
}

/// A bare `name` does not count, because products have names too. Nor does `customer_id`, because
/// an order refers to its customer in that way.
fn describes_person(key: &str) -> bool {
    if key == "name" {
        return false;
    }
    let kind = FieldKind::of(key);
    matches!(kind, FieldKind::Name | FieldKind::PersonalDetail) && !field::is_person_id_key(key)
}

fn kind_of_value_field(map: Raw<'_>) -> FieldKind {
    if !map.has("value") {
        return FieldKind::Plain;
    }
    match map.any(&["name", "key", "field"]).text() {
        Some(name_of_value) => FieldKind::of(name_of_value),
        None => FieldKind::Plain,
    }
}
