//! Writes the summaries of arguments, results and attributes, as JSON in the shape of the original.
//!
//! The results of `write!` are ignored in this file, because writing to a `String` cannot fail.

use std::fmt::Write;

use untaken_model::Text;

use super::location::Location;
use super::placeholder::{self, OMITTED_FIELDS_KEY};
use super::treatment::Treatment;
use super::{Context, Summariser};
use crate::field::{self, FieldKind};
use crate::memo::Memo;
use crate::raw::{Node, Raw, Segment};
use crate::words::Split;

/// Most summaries fit in this many bytes.
const INITIAL_CAPACITY: usize = 384;
const FIELD_LIMITS: SummaryLimits = SummaryLimits {
    max_bytes: 1024,
    max_depth: 2,
};
const MAX_KEY_BYTES: usize = 96;
/// A key with more digits than this is data, such as an id.
const MAX_KEY_DIGITS: usize = 2;

/// Limits on the size of a summary.
#[derive(Clone, Copy)]
pub struct SummaryLimits {
    /// Once the summary is longer than this, the remaining members of each list or map are only
    /// counted, as in `[1,2,"<750 more>"]`.
    pub max_bytes: usize,
    /// The members of a list or map that is nested deeper than this are only counted, as in
    /// `"<list 3>"`.
    pub max_depth: usize,
}

impl Summariser<'_> {
    /// Returns the summary of a value as JSON, or `None` if the value is null.
    pub fn summary(
        &self,
        value: Raw<'_>,
        context: Context<'_>,
        limits: SummaryLimits,
    ) -> Option<Text> {
        if value.is_null() {
            return None;
        }
        let mut writer = SummaryWriter {
            summariser: self,
            context,
            max_bytes: limits.max_bytes,
            out: String::with_capacity(INITIAL_CAPACITY),
        };
        let location = Location::root(context.tool, self.rules);
        writer.write_value(value, &location, limits.max_depth);
        Some(writer.out.into())
    }

    /// Returns the summary that a value would have in a field named `key`.
    pub fn field_summary(
        &self,
        key: Raw<'_>,
        value: Raw<'_>,
        context: Context<'_>,
    ) -> Option<Text> {
        if value.is_null() {
            return None;
        }
        let mut writer = SummaryWriter {
            summariser: self,
            context,
            max_bytes: FIELD_LIMITS.max_bytes,
            out: String::new(),
        };
        let key = key.text().unwrap_or_default();
        let root = Location::root(context.tool, self.rules);
        let location = root.enter_field(key, self.rules);
        writer.write_value(value, &location, FIELD_LIMITS.max_depth);
        Some(writer.out.into())
    }

    /// Writes a path such as `items[0].sku`. Its keys are masked in the same way as in a summary.
    pub fn path(&self, path: &[Segment<'_>]) -> Text {
        let mut out = String::new();
        for segment in path {
            match segment {
                Segment::Item(index) => _ = write!(out, "[{index}]"),
                Segment::Field(key) => {
                    if !out.is_empty() {
                        out.push('.');
                    }
                    self.write_key(key.text().unwrap_or_default(), &mut out);
                }
            }
        }
        out.into()
    }

    /// Writes the key of a map. The key is kept if a programmer could have typed it. Any other key
    /// is data, such as an id or a name, and is treated like a value.
    fn write_key(&self, key: &str, out: &mut String) {
        let is_from_schema = looks_like_schema_key(key) && !self.key_is_entirely_sensitive(key);
        if is_from_schema || placeholder::is_placeholder_key(key) {
            out.push_str(key);
            return;
        }
        let location = Location::root("", self.rules);
        match self.choose_treatment(key.into(), key, &location, Context::default()) {
            Treatment::KeepRecordId => out.push_str(key),
            Treatment::Hide(kind) => placeholder::write_sensitive(self.keys, key, kind, out),
            Treatment::Keep | Treatment::Describe => {
                placeholder::write_description(self.keys, key, out);
            }
        }
    }

    /// True if every letter of the key is part of a sensitive value. If a customer is called Day,
    /// this is true for the key `day`, but not for `day_rate`.
    pub(super) fn key_is_entirely_sensitive(&self, key: &str) -> bool {
        if self.sensitive_values.is_empty() {
            return false;
        }
        let has_letters = |part: &str| part.bytes().any(|byte| byte.is_ascii_alphabetic());
        let mut matched_until = 0;
        let mut skipped_letters = false;
        self.sensitive_values.scan(key, Split::Fine, |span, _| {
            if span.start > matched_until && has_letters(&key[matched_until..span.start]) {
                skipped_letters = true;
            }
            matched_until = matched_until.max(span.end);
        });
        if matched_until == 0 || skipped_letters || has_letters(&key[matched_until..]) {
            return false;
        }
        // A key with a known meaning, such as `price`, stays even if a customer is called Price.
        FieldKind::of(key) == FieldKind::Plain
    }
}

/// True if a programmer could have typed this key.
pub(super) fn looks_like_schema_key(key: &str) -> bool {
    thread_local!(static CACHE: Memo<bool> = Memo::default());
    CACHE.with(|cache| cache.get(key, looks_like_schema_key_uncached))
}

fn looks_like_schema_key_uncached(key: &str) -> bool {
    let is_key_character = |byte: u8| byte.is_ascii_alphanumeric() || b"_.-$:".contains(&byte);
    if key.len() > MAX_KEY_BYTES || !key.bytes().all(is_key_character) {
        return false;
    }
    if key.bytes().filter(u8::is_ascii_digit).count() > MAX_KEY_DIGITS {
        return false;
    }
    // A capitalised key must have a common word: `Status` is a field, but `Whitfield` is data.
    let is_capitalised = key.starts_with(char::is_uppercase) && key.contains(char::is_lowercase);
    !is_capitalised || field::is_common_key(key)
}

struct SummaryWriter<'w> {
    summariser: &'w Summariser<'w>,
    context: Context<'w>,
    max_bytes: usize,
    out: String,
}

impl SummaryWriter<'_> {
    fn write_value(&mut self, value: Raw<'_>, location: &Location<'_>, depth_left: usize) {
        match value.0 {
            Node::Null => self.out.push_str("null"),
            Node::Boolean(boolean) => self.write_boolean(boolean, location),
            Node::List(items) => self.write_list(items, location, depth_left),
            Node::Map(fields) => self.write_map(fields, location, depth_left),
            // A stored summary keeps its own count of the fields that it left out.
            Node::Integer(count)
                if location.key == OMITTED_FIELDS_KEY && self.context.is_stored =>
            {
                _ = write!(self.out, "{count}");
            }
            Node::Integer(_) | Node::Float(_) | Node::BigInteger(_) | Node::Text(_) => {
                value.with_text(|text| self.write_text_or_number(value, text, location));
            }
        }
    }

    fn write_boolean(&mut self, boolean: bool, location: &Location<'_>) {
        let rules = self.summariser.rules;
        if rules.strict && !rules.safe.matches_path(&location.path) {
            self.out.push_str("\"<boolean>\"");
        } else {
            _ = write!(self.out, "{boolean}");
        }
    }

    fn write_list(&mut self, items: &[Raw<'_>], location: &Location<'_>, depth_left: usize) {
        if depth_left == 0 && !items.is_empty() {
            _ = write!(self.out, "\"<list {}>\"", items.len());
            return;
        }
        self.out.push('[');
        for (index, &item) in items.iter().enumerate() {
            if index > 0 {
                self.out.push(',');
            }
            if self.is_full() {
                let omitted_count = items.len() - index;
                _ = write!(self.out, "\"<{omitted_count} more>\"");
                break;
            }
            self.write_value(item, location, depth_left - 1);
        }
        self.out.push(']');
    }

    fn write_map(
        &mut self,
        fields: &[(&str, Raw<'_>)],
        location: &Location<'_>,
        depth_left: usize,
    ) {
        if depth_left == 0 && !fields.is_empty() {
            _ = write!(self.out, "\"<object {}>\"", fields.len());
            return;
        }
        let map_location = location.enter_map(fields);
        self.out.push('{');
        for (index, &(key, value)) in fields.iter().enumerate() {
            if index > 0 {
                self.out.push(',');
            }
            if self.is_full() {
                let omitted_count = fields.len() - index;
                _ = write!(self.out, "\"{OMITTED_FIELDS_KEY}\":{omitted_count}");
                break;
            }
            self.out.push('"');
            self.summariser.write_key(key, &mut self.out);
            self.out.push_str("\":");
            let field_location = map_location.enter_field(key, self.summariser.rules);
            self.write_value(value, &field_location, depth_left - 1);
        }
        self.out.push('}');
    }

    fn is_full(&self) -> bool {
        self.out.len() > self.max_bytes
    }

    /// `text` is `value` written as text.
    fn write_text_or_number(&mut self, value: Raw<'_>, text: &str, location: &Location<'_>) {
        let summariser = self.summariser;
        let keys = summariser.keys;
        let is_number = !value.is_text();
        match summariser.choose_treatment(value, text, location, self.context) {
            Treatment::Keep | Treatment::KeepRecordId if is_number => self.out.push_str(text),
            Treatment::Keep => _ = write!(self.out, "{}", serde_json::Value::from(text)),
            // A record id has no character that JSON needs to escape.
            Treatment::KeepRecordId => self.write_quoted(|out| out.push_str(text)),
            Treatment::Hide(kind) => {
                self.write_quoted(|out| placeholder::write_sensitive(keys, text, kind, out));
            }
            Treatment::Describe if is_number => {
                self.write_quoted(|out| placeholder::write_number_range(text, out));
            }
            Treatment::Describe => {
                self.write_quoted(|out| placeholder::write_description(keys, text, out));
            }
        }
    }

    fn write_quoted(&mut self, write_contents: impl FnOnce(&mut String)) {
        self.out.push('"');
        write_contents(&mut self.out);
        self.out.push('"');
    }
}
