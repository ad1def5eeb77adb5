//! Words what one result told the agent, from the rows that have already been masked.

use std::fmt::Write;

use foldhash::HashMap;
use untaken_model::{Action, Candidate, Observation, SpanId, Status, Text};

const MAX_RECORDS: usize = 2;
const MAX_FIELDS: usize = 4;
const MAX_DOCUMENTS: usize = 5;
const MAX_FIELD_BYTES: usize = 64;
const INITIAL_CAPACITY: usize = 128;

/// For example, "get_order (order:1042, status delivered)". Returns `None` for a call that told the
/// agent nothing.
pub(super) fn of_action(action: &Action) -> Option<String> {
    let summary = action.result_summary.as_deref();
    match action.status {
        Status::Failed => Some(format!("{} failed", action.name)),
        Status::Success | Status::Partial if summary != Some("\"\"") => {
            Some(describe(&action.name, &action.entities, summary))
        }
        _ => None,
    }
}

pub(super) fn of_observation(observation: &Observation) -> String {
    let summary = observation.result_summary.as_deref();
    describe(&observation.source, &observation.entities, summary)
}

fn describe(source: &str, entities: &[Text], summary: Option<&str>) -> String {
    let records = &entities[..entities.len().min(MAX_RECORDS)];
    let mut out = String::with_capacity(INITIAL_CAPACITY);
    out.push_str(source);
    let mut separator = " (";
    for record in records {
        out.extend([separator, record]);
        separator = ", ";
    }

    let is_new = |field: &Field<'_>| {
        let mut ids = records.iter().filter_map(|record| record.split_once(':'));
        !ids.any(|(_, id)| id == field.value)
    };
    let fields = ReadableFields::of(summary.unwrap_or_default());
    for field in fields.filter(is_new).take(MAX_FIELDS) {
        out.extend([separator, field.key, " ", field.value]);
        separator = ", ";
    }

    if separator == ", " {
        out.push(')');
    } else {
        out.insert_str(0, "the result of ");
    }
    out
}

/// For each retrieval, the names of the documents that it passed on.
pub(super) fn documents_by_retrieval(candidates: &[Candidate]) -> HashMap<SpanId, String> {
    let mut documents = HashMap::default();
    for group in candidates.chunk_by(|left, right| left.decision_id == right.decision_id) {
        let mut passed_on = group.iter().filter(|candidate| {
            candidate.is_document() && candidate.selected && candidate.in_prompt != Some(false)
        });
        let mut names: Vec<&str> = Vec::new();
        for document in passed_on.by_ref() {
            if !names.contains(&document.name.as_str()) {
                names.push(&document.name);
            }
            if names.len() == MAX_DOCUMENTS {
                break;
            }
        }
        if names.is_empty() {
            continue;
        }
        let mut text = names.join(", ");
        match passed_on.count() {
            0 => {}
            more => _ = write!(text, " and {more} more"),
        }
        documents.insert(group[0].decision_id, text);
    }
    documents
}

struct Field<'s> {
    key: &'s str,
    value: &'s str,
}

/// The top-level fields of a summary whose values were kept. This reads the summariser's compact
/// JSON directly, because parsing every result again would slow assembly down.
struct ReadableFields<'s> {
    rest: &'s str,
}

impl<'s> ReadableFields<'s> {
    fn of(summary: &'s str) -> Self {
        let is_plain_object = summary.starts_with("{\"") && !summary.contains('\\');
        Self {
            rest: if is_plain_object { &summary[1..] } else { "" },
        }
    }
}

impl<'s> Iterator for ReadableFields<'s> {
    type Item = Field<'s>;

    fn next(&mut self) -> Option<Field<'s>> {
        loop {
            let (key, after_key) = self.rest.strip_prefix('"')?.split_once('"')?;
            let value_and_rest = after_key.strip_prefix(':')?;
            let length = value_length(value_and_rest)?;
            self.rest = &value_and_rest[length + 1..];

            let value = value_and_rest[..length].trim_matches('"');
            let is_readable = !key.starts_with('<')
                && !value.starts_with(['<', '[', '{'])
                && !matches!(value, "" | "null")
                && key.len() + value.len() <= MAX_FIELD_BYTES;
            if is_readable {
                return Some(Field { key, value });
            }
        }
    }
}

/// The position of the comma or brace that ends the first value of `json`, which has no escapes.
fn value_length(json: &str) -> Option<usize> {
    let mut depth = 0_usize;
    let mut is_in_text = false;
    for (position, byte) in json.bytes().enumerate() {
        match byte {
            b'"' => is_in_text = !is_in_text,
            _ if is_in_text => {}
            b',' | b'}' if depth == 0 => return Some(position),
            b'[' | b'{' => depth += 1,
            b']' | b'}' => depth = depth.saturating_sub(1),
            _ => {}
        }
    }
    None
}
