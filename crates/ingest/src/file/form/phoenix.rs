//! Phoenix's spans: those of its API and its downloads, and the table that its client returns, in
//! each layout that pandas writes.

use foldhash::HashMap;
use serde_json::value::RawValue;
use serde_json::{Map, Value as Json};

use super::fields::{decoded, elements, entries, text_of};
use super::span_dump::{add_span, convert_span};
use super::{Form, FormError};
use crate::file::sink::Sink;
use crate::otlp::json_fields::LazyObject;

const SPAN_KIND: &str = "openinference.span.kind";
const TRACE_ID_COLUMN: &str = "context.trace_id";
const SPAN_ID_COLUMN: &str = "context.span_id";
const ATTRIBUTE_COLUMN_PREFIX: &str = "attributes.";

/// How the names end of the attributes that were sent as JSON text, which Phoenix parses.
const JSON_ATTRIBUTE_ENDS: [&str; 5] = [
    "metadata",
    "tool.parameters",
    "prompt_template.variables",
    "json_schema",
    "messages",
];

/// OpenInference's lists of messages are flattened, unlike those of other conventions.
const FLATTENED_ATTRIBUTE_END: &str = "put_messages";

pub(super) struct PhoenixSpans;

impl Form for PhoenixSpans {
    fn name(&self) -> &'static str {
        "a Phoenix export"
    }

    fn recognises(&self, item: &LazyObject<'_>) -> bool {
        let has_id_column = |json: &RawValue| json.get().contains("\"context.trace_id\"");
        // A table that is keyed by its index has a row under each span's id.
        let first_row = item
            .keys()
            .next()
            .filter(|key| is_span_id(key))
            .and_then(|key| item.get(key));
        item.has(TRACE_ID_COLUMN)
            || (item.has("spanKind") && item.has("context") && item.has("startTime"))
            || item.get("columns").or(first_row).is_some_and(has_id_column)
    }

    fn add(&mut self, item: Json, sink: &mut Sink<'_>) -> Result<(), FormError> {
        for row in into_rows(item) {
            let span = to_span(row);
            let draft = convert_span(&span)?;
            sink.note_loose_span(draft.run_id);
            add_span(&span, &draft, sink)?;
        }
        Ok(())
    }
}

fn is_span_id(key: &str) -> bool {
    key.len() == 16 && key.bytes().all(|byte| byte.is_ascii_hexdigit())
}

type Row = Map<String, Json>;

fn into_rows(item: Json) -> Vec<Row> {
    if item[TRACE_ID_COLUMN].is_object() {
        return rows_of_columns(&item);
    }
    if item["columns"].is_array() {
        return rows_of_split_table(&item);
    }
    if item.get("name").is_none() {
        return entries(&item)
            .filter_map(|(_, row)| row.as_object().cloned())
            .collect();
    }
    match item {
        Json::Object(row) => vec![row],
        _ => Vec::new(),
    }
}

/// By default, pandas writes each column as an object that is keyed by the table's index.
fn rows_of_columns(table: &Json) -> Vec<Row> {
    let mut rows = Vec::new();
    let mut row_indexes = HashMap::default();
    for (column, cells) in entries(table) {
        for (label, cell) in entries(cells) {
            let index = *row_indexes.entry(label).or_insert(rows.len());
            if index == rows.len() {
                rows.push(Row::from_iter([(
                    SPAN_ID_COLUMN.to_owned(),
                    label.as_str().into(),
                )]));
            }
            rows[index].insert(column.clone(), cell.clone());
        }
    }
    rows
}

fn rows_of_split_table(table: &Json) -> Vec<Row> {
    let mut rows = Vec::new();
    for cells in elements(&table["data"]) {
        let mut row = Row::new();
        for (column, cell) in elements(&table["columns"]).iter().zip(elements(cells)) {
            if let Some(name) = column.as_str()
                && !cell.is_null()
            {
                row.insert(name.to_owned(), cell.clone());
            }
        }
        rows.push(row);
    }
    rows
}

/// Gathers a row's attributes into one object, under the flat names that they were sent with.
fn to_span(row: Row) -> Json {
    let mut attributes = Map::new();
    let mut span = Map::new();
    for (column, cell) in row {
        if let Some(key) = column.strip_prefix(ATTRIBUTE_COLUMN_PREFIX) {
            flatten(key, &cell, &mut attributes);
        } else if column == "attributes" {
            for (key, value) in entries(&decoded(&cell)) {
                flatten(key, value, &mut attributes);
            }
        } else if column == "events" {
            span.insert(column, decoded(&cell).into_owned());
        } else {
            span.insert(column, cell);
        }
    }

    let mut span = Json::Object(span);
    // The API moves the kind out of the attributes, and makes one up for a span that had none.
    let kind = text_of(&span, &["spanKind"]);
    if !matches!(kind, "" | "UNKNOWN") {
        attributes.insert(SPAN_KIND.to_owned(), kind.into());
    } else if attributes
        .get(SPAN_KIND)
        .is_some_and(|kind| kind == "UNKNOWN")
    {
        attributes.shift_remove(SPAN_KIND);
    }
    attributes.sort_keys();
    span["attributes"] = Json::Object(attributes);
    span
}

fn flatten(key: &str, value: &Json, attributes: &mut Row) {
    let is_json = JSON_ATTRIBUTE_ENDS.iter().any(|end| key.ends_with(end))
        && !key.ends_with(FLATTENED_ATTRIBUTE_END);
    match value {
        Json::Null => {}
        Json::Object(fields) if !is_json => {
            for (inner_key, inner) in fields {
                flatten(&format!("{key}.{inner_key}"), inner, attributes);
            }
        }
        Json::Array(items) if !is_json && items.iter().any(Json::is_object) => {
            for (index, item) in items.iter().enumerate() {
                flatten(&format!("{key}.{index}"), item, attributes);
            }
        }
        _ => _ = attributes.insert(key.to_owned(), restore_count(key, value)),
    }
}

/// pandas turns a column of integers into floats if any row has no value.
fn restore_count(key: &str, value: &Json) -> Json {
    match value.as_f64() {
        Some(number) if key.contains("token") && number.fract() == 0.0 => (number as i64).into(),
        _ => value.clone(),
    }
}
