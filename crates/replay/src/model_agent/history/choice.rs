//! What a model chose at a decision, and when two choices count as the same.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;
use untaken_assembly::fixture::ProseArguments;
use untaken_model::{Measurement, canonical};
use untaken_vocabulary::Effect;

/// A choice with no calls is a reply in words.
#[derive(Clone, PartialEq)]
pub(super) struct Choice {
    pub(super) calls: Vec<ChosenCall>,
}

#[derive(Clone, PartialEq)]
pub(super) struct ChosenCall {
    pub(super) name: String,
    pub(super) arguments: Value,
    pub(super) effect: Effect,
}

impl Choice {
    pub(super) fn is_reply(&self) -> bool {
        self.calls.is_empty()
    }

    pub(super) fn writes(&self) -> bool {
        self.write_calls().next().is_some()
    }

    fn write_calls(&self) -> impl Iterator<Item = &ChosenCall> {
        self.calls.iter().filter(|call| call.effect != Effect::Read)
    }

    /// The names of its writes, or else of its reads.
    pub(super) fn label(&self) -> String {
        if self.is_reply() {
            return Measurement::REPLY.into();
        }
        let writes = self.writes();
        let calls = self.calls.iter();
        let calls = calls.filter(|call| !writes || call.effect != Effect::Read);
        let names = BTreeSet::from_iter(calls.map(|call| call.name.as_str()));
        Vec::from_iter(names).join(" + ")
    }
}

/// Tells choices apart by their labels and by the arguments of their writes, apart from wording.
pub(super) struct Comparer<'a> {
    prose: &'a ProseArguments,
    /// Each is `TOOL.ARGUMENT`.
    pub(super) reworded: BTreeSet<String>,
}

impl<'a> Comparer<'a> {
    /// `unchanged` has the recorded choice and the answers to the unchanged request. A text of several
    /// words on which most of them do not agree is mere wording: to compare it would make every answer
    /// a different one.
    pub(super) fn new<'c>(
        prose: &'a ProseArguments,
        unchanged: impl Iterator<Item = &'c Choice>,
    ) -> Self {
        let mut counts: BTreeMap<String, BTreeMap<Vec<&str>, usize>> = BTreeMap::new();
        for choice in unchanged {
            let mut phrases = BTreeMap::new();
            for call in choice.write_calls() {
                collect_phrases(&call.name, &call.arguments, &mut phrases);
            }
            for (path, mut texts) in phrases {
                texts.sort_unstable();
                *counts.entry(path).or_default().entry(texts).or_default() += 1;
            }
        }
        counts.retain(|_, by_text| {
            let total: usize = by_text.values().sum();
            by_text.values().all(|count| 2 * count <= total)
        });
        Self {
            prose,
            reworded: counts.into_keys().collect(),
        }
    }

    /// A text that is equal for choices that count as the same.
    pub(super) fn signature(&self, choice: &Choice) -> String {
        let mut writes = Vec::new();
        for call in choice.write_calls() {
            writes.push(format!("{} {}", call.name, canonical(&self.mask(call))));
        }
        writes.sort_unstable();
        format!("{}\n{}", choice.label(), writes.join("\n"))
    }

    /// The names of the arguments in which the writes of two choices differ.
    pub(super) fn differing_arguments(&self, one: &Choice, other: &Choice) -> Vec<String> {
        let one = self.argument_values(one);
        let other = self.argument_values(other);
        let names = BTreeSet::from_iter(one.keys().chain(other.keys()));
        let differing = names
            .into_iter()
            .filter(|name| one.get(*name) != other.get(*name));
        differing.cloned().collect()
    }

    fn argument_values(&self, choice: &Choice) -> BTreeMap<String, BTreeSet<String>> {
        let mut values: BTreeMap<String, BTreeSet<String>> = BTreeMap::new();
        for call in choice.write_calls() {
            for (name, value) in self.mask(call).as_object().into_iter().flatten() {
                let texts = values.entry(name.clone()).or_default();
                texts.insert(canonical(value).to_string());
            }
        }
        values
    }

    fn mask(&self, call: &ChosenCall) -> Value {
        let mut arguments = self.prose.mask(&call.name, &call.arguments);
        self.mask_reworded(&call.name, &mut arguments);
        arguments
    }

    fn mask_reworded(&self, path: &str, value: &mut Value) {
        match value {
            Value::String(text) if self.reworded.contains(path) => *text = "…".into(),
            Value::Array(items) => {
                for item in items {
                    self.mask_reworded(path, item);
                }
            }
            Value::Object(fields) => {
                for (name, field) in fields {
                    self.mask_reworded(&format!("{path}.{name}"), field);
                }
            }
            _ => {}
        }
    }
}

fn collect_phrases<'v>(path: &str, value: &'v Value, phrases: &mut BTreeMap<String, Vec<&'v str>>) {
    match value {
        Value::String(text) if text.trim().contains(char::is_whitespace) => {
            phrases.entry(path.into()).or_default().push(text);
        }
        Value::Array(items) => {
            for item in items {
                collect_phrases(path, item, phrases);
            }
        }
        Value::Object(fields) => {
            for (name, field) in fields {
                collect_phrases(&format!("{path}.{name}"), field, phrases);
            }
        }
        _ => {}
    }
}
