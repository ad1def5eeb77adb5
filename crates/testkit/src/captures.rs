//! Loads what a real framework sent, together with the truth, which the script that drove the
//! framework wrote to `expected.json`. [`checks`] compares the two.
//!
//! The script notes under `present` each fact whose text it found anywhere in the telemetry. Where
//! that text is not structured data, such as inside a Python `repr`, the capture's folder has an
//! `unreadable.json`, which maps the fact's name to the reason. Such a fact must read unknown.

pub mod checks;

use std::path::Path;

use serde_json::Value;
use untaken_ingest::Rejection;
use untaken_ingest::file::FileError;
use untaken_model::{Action, Overview, Run};

use crate::import::{Import, repository};

/// A folder of requests with an `expected.json`.
pub struct Capture {
    /// The group and the folder, such as `refund/strands`.
    pub name: String,
    /// The content of `expected.json`.
    pub expected: Value,
    /// The agent runs, the oldest first. Some instrumentations split one run into several traces.
    pub runs: Vec<Run>,
    /// The runs that show no agent's work.
    pub other_runs: Vec<Run>,
}

impl Capture {
    /// The names of the captures in a group of `tests/captures`, sorted.
    pub fn names_in(group: &str) -> Vec<String> {
        let mut names = Vec::new();
        for entry in std::fs::read_dir(repository("tests/captures").join(group)).unwrap() {
            let entry = entry.unwrap();
            if entry.path().join("expected.json").exists() {
                names.push(format!("{group}/{}", entry.file_name().display()));
            }
        }
        names.sort();
        names
    }

    /// Loads every capture in a group of `tests/captures`.
    pub fn all_in(group: &str) -> Vec<Self> {
        let names = Self::names_in(group);
        names.iter().map(|name| Self::named(name)).collect()
    }

    /// Loads a capture of `tests/captures`, such as `refund/strands`.
    pub fn named(name: &str) -> Self {
        Self::load(&repository("tests/captures").join(name), Import::new())
    }

    /// Loads any folder into `import`, which may have its own configuration.
    pub fn load(folder: &Path, mut import: Import) -> Self {
        let expected = read_json(&folder.join("expected.json"));
        for request in items(&expected["requests"]) {
            let path = folder.join(text(&request["file"]));
            let errors = import.try_add_content(std::fs::read(&path).unwrap());
            // A logs request may also have the application's own records, which belong to no run.

            assert!(
                errors.iter().all(is_log_without_trace),
                "{path:?}: {errors:?}"
            );
        }
        let all_runs = import.runs().into_iter();
        let (runs, other_runs) = all_runs.partition(|run| run.overview.is_agent);

        let group = folder.parent().unwrap().file_name().unwrap();
        let mut capture = Self {
            name: format!(
                "{}/{}",
                group.display(),
                folder.file_name().unwrap().display()
            ),
            expected,
            runs,
            other_runs,
        };
        let unreadable = folder.join("unreadable.json");
        if unreadable.exists() {
            for fact in read_json(&unreadable).as_object().unwrap().keys() {
                capture = capture.without(fact);
            }
        }
        capture
    }

    /// Declares that a fact of `present` is not there as structured data.
    pub fn without(mut self, fact: &str) -> Self {
        let note = self.expected["present"].get_mut(fact);
        *note.unwrap() = Value::Null;
        self
    }

    /// Whether the framework sent this fact. The script notes that as `true`, or as the list of
    /// attributes that hold the fact.
    pub fn carries(&self, fact: &str) -> bool {
        let is_present = |note: &Value| match note {
            Value::Array(attributes) => !attributes.is_empty(),
            other => other == true,
        };
        let note = &self.expected["present"][fact];
        is_present(note) || is_present(&note["on_tool_span"]) || is_present(&note["elsewhere"])
    }

    pub fn expected_calls(&self) -> Vec<&Value> {
        let calls = items(&self.expected["tool_calls"]);
        let is_action = |call: &&Value| call["kind"] == "tool" || call["kind"] == "subagent";
        calls.iter().filter(is_action).collect()
    }

    pub fn actions(&self) -> impl Iterator<Item = &Action> {
        self.runs.iter().flat_map(|run| &run.actions)
    }

    pub fn total(&self, column: fn(&Overview) -> Option<i64>) -> i64 {
        self.runs
            .iter()
            .filter_map(|run| column(&run.overview))
            .sum()
    }
}

pub fn items(list: &Value) -> &[Value] {
    list.as_array().unwrap()
}

pub fn text(value: &Value) -> &str {
    value.as_str().unwrap()
}

fn is_log_without_trace(error: &FileError) -> bool {
    matches!(
        error,
        FileError::Rejected {
            rejection: Rejection::LogWithoutTraceId,
            ..
        }
    )
}

fn read_json(path: &Path) -> Value {
    serde_json::from_slice(&std::fs::read(path).unwrap()).unwrap()
}
