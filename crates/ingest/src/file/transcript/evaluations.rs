//! Reads the labels and scores that a transcript has beside its messages.

use serde_json::Value as Json;

use crate::file::evaluation::{DraftEvaluation, read_score};

/// What a bare value under a key is.
#[derive(Clone, Copy)]
enum Meaning {
    Label,
    Score,
    Text,
}

/// A key of the transcript, and the name of a note under it that has no name of its own.
struct Field {
    key: &'static str,
    default_name: &'static str,
    meaning: Meaning,
}

const FIELDS: [Field; 5] = [
    Field::new("label", "label", Meaning::Label),
    Field::new("labels", "label", Meaning::Label),
    Field::new("score", "score", Meaning::Score),
    Field::new("scores", "score", Meaning::Score),
    Field::new("notes", "note", Meaning::Text),
];

impl Field {
    const fn new(key: &'static str, default_name: &'static str, meaning: Meaning) -> Self {
        Self {
            key,
            default_name,
            meaning,
        }
    }
}

/// Each key holds one value, a list of them, or an object of them by name.
pub(super) fn read(transcript: &Json) -> Vec<DraftEvaluation> {
    let mut evaluations = Vec::new();
    for field in &FIELDS {
        match &transcript[field.key] {
            Json::Null => {}
            Json::Array(values) => {
                for (index, value) in values.iter().enumerate() {
                    // In data for training, `labels` is a long list of tokens' numbers.
                    if value.is_number() && matches!(field.meaning, Meaning::Label) {
                        continue;
                    }
                    // Notes of one name would replace each other.
                    let name = match index {
                        0 => field.default_name.to_owned(),
                        _ => format!("{}_{}", field.default_name, index + 1),
                    };
                    evaluations.push(read_one(name, value, field.meaning));
                }
            }
            Json::Object(values) if !values.contains_key("name") => {
                for (name, value) in values {
                    evaluations.push(read_one(name.clone(), value, field.meaning));
                }
            }
            value => evaluations.push(read_one(field.default_name.into(), value, field.meaning)),
        }
    }
    evaluations
}

/// `json` is a bare value, or an object with `name`, and `value`, `label`, `score` or `text`.
fn read_one(default_name: String, json: &Json, meaning: Meaning) -> DraftEvaluation {
    let mut evaluation = DraftEvaluation {
        name: json["name"].as_str().map_or(default_name, String::from),
        label: plain_text(&json["label"]),
        score: read_score(&json["score"]),
        text: plain_text(json.get("text").unwrap_or(&json["comment"])),
        ..DraftEvaluation::default()
    };
    let value = json.get("value").unwrap_or(json);
    if value.is_object() || value.is_null() {
        return evaluation;
    }
    match (meaning, read_score(value)) {
        (Meaning::Text, _) => evaluation.text = plain_text(value),
        (Meaning::Score, Some(score)) => evaluation.score = Some(score),
        (Meaning::Score | Meaning::Label, _) => evaluation.label = plain_text(value),
    }
    evaluation
}

fn plain_text(json: &Json) -> String {
    match json {
        Json::String(text) => text.trim().to_owned(),
        Json::Bool(_) | Json::Number(_) => json.to_string(),
        Json::Null | Json::Array(_) | Json::Object(_) => String::new(),
    }
}
