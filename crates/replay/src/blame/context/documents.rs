//! Finds the documents in what an agent observed.

use serde_json::Value;
use untaken_model::PartKind;

use crate::pasted::leaves_of;
use crate::site::Site;

/// The keys under which an item of a retrieval is likely to have its name, the likeliest first.
const NAME_KEYS: [&str; 8] = [
    "source", "filename", "file", "path", "name", "id", "title", "url",
];

/// A text that the agent's code may have pasted into a prompt.
pub(super) struct Source {
    /// A document, or an observation that is not a list.
    pub(super) kind: PartKind,
    pub(super) name: String,
    pub(super) text: String,
}

/// Each item of a list is a document. Any other observation is one source.
pub(super) fn sources_in(observation: &Site) -> Vec<Source> {
    let value = &observation.step.value;
    let Some(items) = value.as_array() else {
        return vec![Source {
            kind: PartKind::Observation,
            name: observation.name.clone(),
            text: main_text(value),
        }];
    };

    let mut sources = Vec::new();
    for (index, item) in items.iter().enumerate() {
        let name = name_of(item).or_else(|| name_of(&item["metadata"]));
        sources.push(Source {
            kind: PartKind::Document,
            name: name.unwrap_or_else(|| format!("{}[{index}]", observation.name)),
            text: main_text(item),
        });
    }
    sources
}

fn name_of(item: &Value) -> Option<String> {
    let mut names = NAME_KEYS.iter().filter_map(|key| item[key].as_str());
    names.find(|name| !name.is_empty()).map(String::from)
}

/// The longest text within a value, or else the value as JSON.
fn main_text(value: &Value) -> String {
    let texts = leaves_of(value).into_iter().filter_map(Value::as_str);
    match texts.max_by_key(|text| text.len()) {
        Some(text) => text.into(),
        None => value.to_string(),
    }
}
