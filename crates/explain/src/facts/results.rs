//! Finds the categories in a result's summary: the values that say what kind of thing came back.
//!
//! A person's pseudonym is no category, and nor is a record's id. A text that is known only by its
//! keyed hash may be one. Whether a field has few enough values is decided later, over all the runs.

use serde_json::{Map, Value};
use untaken_model::Text;

/// The value of a result that is null, or an empty list, object or text.
pub(crate) const EMPTY_RESULT: &str = "nothing";
/// The key under which a summary says that it left fields out.
const OMITTED_FIELDS_KEY: &str = "<more>";
const MAX_VALUE_BYTES: usize = 80;
/// A value with more digits than this is an id or a date, unless its key is one of `NUMBERED_KEYS`.
const MAX_DIGITS: usize = 2;
const NUMBERED_KEYS: [&str; 4] = ["version", "edition", "revision", "status"];
/// A pseudonym ends with a colon, this many hex digits and `>`.
const PSEUDONYM_DIGITS: usize = 12;

#[derive(Default)]
pub(super) struct ResultCategories {
    pub(super) categories: Vec<Category>,
    /// The fields whose text is masked, each with its placeholder.
    pub(super) masked: Vec<Category>,
    /// True if the result may have more fields than the summary shows.
    pub(super) is_cut: bool,
}

pub(super) struct Category {
    /// A path such as `order.status`. It is empty for the whole result.
    pub(super) field: Text,
    pub(super) value: Text,
}

pub(super) fn read(summary: Option<&str>) -> ResultCategories {
    let mut found = ResultCategories::default();
    let Some(summary) = summary else {
        found.is_cut = true;
        return found;
    };
    match serde_json::from_str(summary) {
        Ok(value) if is_empty(&value) => found.push("", EMPTY_RESULT),
        Ok(value) => found.read_value("", &value),
        // The sender described the result in a line of its own.
        Err(_) => found.read_value("", &Value::from(summary)),
    }
    found
}

pub(super) fn has_placeholder(text: &str) -> bool {
    text.contains('<')
}

pub(super) fn has_pseudonym(text: &str) -> bool {
    let mut after_colons = text.split(':').skip(1);
    after_colons.any(|rest| rest.as_bytes().get(PSEUDONYM_DIGITS) == Some(&b'>'))
}

impl ResultCategories {
    fn push(&mut self, field: &str, value: &str) {
        self.categories.push(Category {
            field: field.into(),
            value: value.into(),
        });
    }

    fn read_value(&mut self, path: &str, value: &Value) {
        match value {
            Value::Object(fields) if !fields.is_empty() => self.read_fields(path, fields),
            Value::Array(items) if !items.is_empty() => {
                for item in items {
                    self.read_value(path, item);
                }
            }
            Value::String(text) if has_placeholder(text) => {
                self.is_cut |= text.ends_with(" more>") || text.starts_with("<object ");
                if !path.is_empty() && is_masked_text(text) {
                    self.masked.push(Category {
                        field: path.into(),
                        value: text.as_str().into(),
                    });
                }
            }
            _ => {
                let text = value.to_string();
                if is_category(path, &text) {
                    self.push(path, &text);
                }
            }
        }
    }

    fn read_fields(&mut self, path: &str, fields: &Map<String, Value>) {
        for (key, value) in fields {
            if key == OMITTED_FIELDS_KEY {
                self.is_cut = true;
            } else if has_placeholder(key) || names_an_id(key) || count_digits(key) > MAX_DIGITS {
                continue;
            } else if path.is_empty() {
                self.read_value(key, value);
            } else {
                self.read_value(&format!("{path}.{key}"), value);
            }
        }
    }
}

/// True for `<text 14B #3f61e5c0>` and `<text>`, and for no pseudonym or secret.
fn is_masked_text(text: &str) -> bool {
    let inside = text
        .strip_prefix("<text")
        .and_then(|rest| rest.strip_suffix('>'));
    inside
        .is_some_and(|inside| inside.is_empty() || inside.contains("B #") && !inside.contains('<'))
}

fn is_empty(value: &Value) -> bool {
    match value {
        Value::Null => true,
        Value::String(text) => text.is_empty(),
        Value::Array(items) => items.is_empty(),
        Value::Object(fields) => fields.is_empty(),
        Value::Bool(_) | Value::Number(_) => false,
    }
}

fn names_an_id(key: &str) -> bool {
    let endings = ["_id", "_ids", "Id", "Ids", "ID"];
    key == "id" || endings.iter().any(|ending| key.ends_with(ending))
}

fn is_category(path: &str, text: &str) -> bool {
    let is_numbered = || NUMBERED_KEYS.iter().any(|key| path.contains(key));
    text.len() <= MAX_VALUE_BYTES && (count_digits(text) <= MAX_DIGITS || is_numbered())
}

fn count_digits(text: &str) -> usize {
    text.bytes().filter(u8::is_ascii_digit).count()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[track_caller]
    fn check(summary: &str, expected: &[&str]) {
        let categories = read(Some(summary)).categories;
        let found: Vec<_> = categories
            .iter()
            .map(|category| format!("{}={}", category.field, category.value))
            .collect();
        assert_eq!(found, expected);
    }

    #[test]
    fn statuses_flags_and_empty_results_are_categories() {
        check("[]", &["=nothing"]);
        check("null", &["=nothing"]);
        check("out of stock", &[r#"="out of stock""#]);
        check(
            r#"[{"order":{"status":"lost"},"paid":true,"items":[],"edition":2019}]"#,
            &[
                r#"order.status="lost""#,
                "paid=true",
                "items=[]",
                "edition=2019",
            ],
        );
    }

    #[test]
    fn pseudonyms_ids_and_dates_are_not() {
        check(r#""<person:013c39dc3b19>""#, &[]);
        check("found <name:013c39dc3b19>", &[]);
        check(r#"{"<name:013c39dc3b19>":true,"user_id":7}"#, &[]);
        check(r#"{"order":"ORD-50000","due":"2026-09-04"}"#, &[]);
    }

    #[test]
    fn a_summary_that_leaves_something_out_is_cut() {
        assert!(read(None).is_cut);
        assert!(read(Some(r#"{"a":true,"<more>":4}"#)).is_cut);
        assert!(read(Some(r#"[{"a":true},"<3 more>"]"#)).is_cut);
        assert!(!read(Some(r#"{"a":"<text 3B #a1ccdced>"}"#)).is_cut);
    }
}
