//! The places in a span from which a mapping can read a value.
//!
//! | Written as | Means |
//! |---|---|
//! | `acme.tool` | That attribute of the span, or else of one of its events or log records |
//! | `acme.args.*` | The nested value that was flattened into the attributes with this prefix |
//! | `acme.usage#/prompt/total` | A member of the JSON in an attribute |
//! | `span.name`, `scope.name` | The name of the span, or of the instrumentation that made it |

use serde::{Deserialize, Serialize};
use untaken_privacy::Raw;

use crate::span_reader::SpanReader;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(from = "String", into = "String")]
pub(super) struct Source {
    text: String,
    place: Place,
    /// The keys and indexes that lead into the JSON at `place`.
    path: Vec<String>,
}

#[derive(Clone, Debug, PartialEq)]
enum Place {
    Attribute(String),
    Flattened { prefix: String },
    SpanName,
    ScopeName,
}

impl From<String> for Source {
    fn from(text: String) -> Self {
        let (key, path) = match text.split_once("#/") {
            Some((key, path)) => (key, path.split('/').map(String::from).collect()),
            None => (text.as_str(), Vec::new()),
        };
        let place = match (key, key.strip_suffix('*')) {
            ("span.name", _) => Place::SpanName,
            ("scope.name", _) => Place::ScopeName,
            (_, Some(prefix)) => Place::Flattened {
                prefix: prefix.into(),
            },
            (_, None) => Place::Attribute(key.into()),
        };
        Self { text, place, path }
    }
}

impl From<Source> for String {
    fn from(source: Source) -> Self {
        source.text
    }
}

impl Source {
    /// Reads the value from the span itself. Conditions use this, so that a span does not take the
    /// role of one of its events.
    #[inline]
    pub(super) fn read_from_span<'a>(&self, span: &SpanReader<'a>) -> Raw<'a> {
        let value = match &self.place {
            Place::Attribute(key) => span.attributes.peek(key),
            Place::Flattened { prefix } => span.attributes.peek_nested(prefix, span.arena),
            Place::SpanName => span.facts.name,
            Place::ScopeName => span.facts.scope,
        };
        self.follow_path(value, span)
    }

    fn read<'a>(&self, span: &SpanReader<'a>) -> Raw<'a> {
        let mut value = self.read_from_span(span);
        if let Place::Attribute(key) = &self.place {
            for event in &span.events {
                if value.is_null() {
                    value = self.follow_path(event.get(key), span);
                }
            }
        }
        value
    }

    fn follow_path<'a>(&self, mut value: Raw<'a>, span: &SpanReader<'a>) -> Raw<'a> {
        for segment in &self.path {
            let container = value.json(span.arena);
            value = match segment.parse::<usize>() {
                Ok(index) if container.is_list() => {
                    container.items().get(index).copied().unwrap_or_default()
                }
                _ => container.get(segment),
            };
        }
        value
    }

    pub(super) fn remove_from(&self, span: &mut SpanReader<'_>) {
        match &self.place {
            Place::Attribute(key) => span.discard(&[key]),
            Place::Flattened { prefix } => span.attributes.remove_prefixed(prefix),
            Place::SpanName | Place::ScopeName => {}
        }
    }
}

/// The places that may hold one fact, in order of preference.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(from = "OneOrMany")]
pub(super) struct Sources(Vec<Source>);

#[derive(Deserialize)]
#[serde(untagged, expecting = "expected an attribute's key, or a list of keys")]
enum OneOrMany {
    One(Source),
    Many(Vec<Source>),
}

impl From<OneOrMany> for Sources {
    fn from(written: OneOrMany) -> Self {
        match written {
            OneOrMany::One(source) => Self(vec![source]),
            OneOrMany::Many(sources) => Self(sources),
        }
    }
}

impl Sources {
    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = &Source> {
        self.0.iter()
    }

    /// The first value that is neither null nor empty.
    pub(super) fn read<'a>(&self, span: &SpanReader<'a>) -> Raw<'a> {
        let value = self
            .iter()
            .find_map(|source| source.read(span).non_empty().some());
        value.unwrap_or_default()
    }

    /// The first value that is not null. An empty result still shows that a tool returned.
    pub(super) fn read_even_if_empty<'a>(&self, span: &SpanReader<'a>) -> Raw<'a> {
        let value = self.iter().find_map(|source| source.read(span).some());
        value.unwrap_or_default()
    }
}
