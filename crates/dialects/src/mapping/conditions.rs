//! The conditions under `when` and `failed_when`, such as `{ "acme.step" = ["tool", "action"] }`.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value as Json};
use untaken_privacy::Raw;

use super::source::{Source, Sources};
use crate::span_reader::SpanReader;

/// All of the conditions must hold.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(try_from = "Map<String, Json>", into = "Map<String, Json>")]
pub(super) struct Conditions {
    written: Map<String, Json>,
    conditions: Vec<Condition>,
}

/// The value at `source` must match one of the patterns.
#[derive(Clone, Debug)]
struct Condition {
    source: Source,
    patterns: Vec<Pattern>,
}

#[derive(Clone, Debug)]
enum Pattern {
    /// Written as `"*"`. It matches a value of any type.
    Present,
    Boolean(bool),
    Integer(i64),
    Text(String),
    /// Text with one `*` in it.
    Wildcard {
        prefix: String,
        suffix: String,
    },
}

#[derive(Debug, thiserror::Error)]
#[error(
    "the condition on `{key}` must be true, false, an integer, text with at most one `*`, or a list of those"
)]
pub(super) struct InvalidCondition {
    key: String,
}

impl TryFrom<Map<String, Json>> for Conditions {
    type Error = InvalidCondition;

    fn try_from(written: Map<String, Json>) -> Result<Self, InvalidCondition> {
        let mut conditions = Vec::new();
        for (key, value) in &written {
            add_conditions(key.clone(), value, &mut conditions)?;
        }
        Ok(Self {
            written,
            conditions,
        })
    }
}

impl From<Conditions> for Map<String, Json> {
    fn from(conditions: Conditions) -> Self {
        conditions.written
    }
}

fn add_conditions(
    key: String,
    value: &Json,
    conditions: &mut Vec<Condition>,
) -> Result<(), InvalidCondition> {
    let alternatives = match value {
        // TOML reads the unquoted key `acme.step` as a table inside a table.
        Json::Object(members) => {
            for (rest_of_key, member) in members {
                add_conditions(format!("{key}.{rest_of_key}"), member, conditions)?;
            }
            return Ok(());
        }
        Json::Array(alternatives) => alternatives.as_slice(),
        single => std::slice::from_ref(single),
    };
    let Some(patterns) = alternatives.iter().map(Pattern::parse).collect() else {
        return Err(InvalidCondition { key });
    };
    conditions.push(Condition {
        source: key.into(),
        patterns,
    });
    Ok(())
}

impl Conditions {
    pub(super) fn is_empty(&self) -> bool {
        self.conditions.is_empty()
    }

    pub(super) fn sources(&self) -> impl Iterator<Item = &Source> {
        self.conditions.iter().map(|condition| &condition.source)
    }

    #[inline]
    pub(super) fn hold_for(&self, span: &SpanReader<'_>) -> bool {
        self.conditions
            .iter()
            .all(|condition| condition.find_match(span).is_some())
    }

    /// Reads a name. If a condition matched its source with a wildcard, as `"tool: *"` matches
    /// `tool: issue_refund`, the name is the part that the `*` stands for.
    pub(super) fn read_name<'a>(&self, name: &Sources, span: &SpanReader<'a>) -> Raw<'a> {
        let whole_name = name.read(span);
        for condition in &self.conditions {
            if condition.source.read_from_span(span) == whole_name
                && let Some(matched_part) = condition.find_match(span)
            {
                return matched_part;
            }
        }
        whole_name
    }
}

impl Condition {
    /// Returns the value, or the part of it that a wildcard stands for, if a pattern matches.
    #[inline]
    fn find_match<'a>(&self, span: &SpanReader<'a>) -> Option<Raw<'a>> {
        let value = self.source.read_from_span(span).some()?;
        self.patterns
            .iter()
            .find_map(|pattern| pattern.find_match(value))
    }
}

impl Pattern {
    fn parse(written: &Json) -> Option<Self> {
        let text = match written {
            Json::Bool(boolean) => return Some(Self::Boolean(*boolean)),
            Json::Number(number) => return number.as_i64().map(Self::Integer),
            other => other.as_str()?,
        };
        match text.split_once('*') {
            None => Some(Self::Text(text.into())),
            Some(("", "")) => Some(Self::Present),
            Some((_, suffix)) if suffix.contains('*') => None,
            Some((prefix, suffix)) => Some(Self::Wildcard {
                prefix: prefix.into(),
                suffix: suffix.into(),
            }),
        }
    }

    fn find_match<'a>(&self, value: Raw<'a>) -> Option<Raw<'a>> {
        let is_match = match self {
            Self::Present => true,
            Self::Boolean(boolean) => value.boolean() == Some(*boolean),
            Self::Integer(integer) => value.integer() == Some(*integer),
            Self::Text(text) => value.is(text),
            Self::Wildcard { prefix, suffix } => {
                return value.strip_prefix(prefix).strip_suffix(suffix).some();
            }
        };
        is_match.then_some(value)
    }
}
