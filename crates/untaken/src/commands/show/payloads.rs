//! Reads a run's raw payloads, which are JSON with a list of `spans` and a list of `logs`.

use std::io::{self, Write};

use serde_json::Value;
use untaken_vocabulary::payload;

use crate::error::{CliError, Result};
use crate::terminal::{BOLD, DIM, escape_controls};

/// The name that each part of a state is printed under, and the attribute that holds it.
const STATE_PARTS: [(&str, &str); 4] = [
    ("state", payload::STATE),
    ("instructions", payload::INSTRUCTIONS),
    ("tools", payload::TOOLS),
    ("messages", payload::INPUT_MESSAGES),
];

/// An SDK's state reference is the id of the span whose payload holds the state.
pub(super) fn find_state(payloads: &Value, reference: &str) -> Result<Value> {
    let span_id = reference.to_lowercase();
    let records: Vec<&Value> = items(&payloads["logs"])
        .chain(items(&payloads["spans"]))
        .filter(|record| record["span_id"] == span_id)
        .collect();
    if records.is_empty() {
        return Err(CliError::usage(format!(
            "`{reference}` is not a span of this run; \
             `untaken show` gives each decision's state reference"
        )));
    }

    let mut state = serde_json::Map::new();
    for (part, attribute) in STATE_PARTS {
        let value = records
            .iter()
            .find_map(|record| record["attributes"].get(attribute));
        if let Some(value) = value {
            state.insert(part.into(), parse_if_json_text(value));
        }
    }
    if state.is_empty() {
        return Err(CliError::undetermined(
            "no state arrived for that span; see UNTAKEN_ENDPOINT and UNTAKEN_PAYLOADS",
        ));
    }
    Ok(state.into())
}

fn parse_if_json_text(value: &Value) -> Value {
    if let Some(text) = value.as_str()
        && let Ok(parsed) = text.parse()
    {
        return parsed;
    }
    value.clone()
}

pub(super) fn write_payloads(payloads: &Value, out: &mut impl Write) -> io::Result<()> {
    writeln!(out, "\n{BOLD}Payloads, as they were sent{BOLD:#}")?;
    for span in items(&payloads["spans"]) {
        write_record("span", span, out)?;
    }
    for log in items(&payloads["logs"]) {
        write_record("log record of span", log, out)?;
    }
    Ok(())
}

fn write_record(kind: &str, record: &Value, out: &mut impl Write) -> io::Result<()> {
    let span_id = format_value(&record["span_id"]);
    let name = format_value(&record["name"]);
    writeln!(out, "\n{DIM}{kind} {span_id}{DIM:#} {BOLD}{name}{BOLD:#}")?;
    for field in ["error", "body"] {
        let value = &record[field];
        if !value.is_null() {
            writeln!(out, "  {DIM}{field}{DIM:#} {}", format_value(value))?;
        }
    }
    write_attributes(record, "  ", out)?;
    for event in items(&record["events"]) {
        writeln!(out, "  {DIM}event{DIM:#} {}", format_value(&event["name"]))?;
        write_attributes(event, "    ", out)?;
    }
    Ok(())
}

fn write_attributes(owner: &Value, indent: &str, out: &mut impl Write) -> io::Result<()> {
    let Some(attributes) = owner["attributes"].as_object() else {
        return Ok(());
    };
    for (key, value) in attributes {
        let key = escape_controls(key);
        writeln!(out, "{indent}{DIM}{key}{DIM:#} {}", format_value(value))?;
    }
    Ok(())
}

/// Yields nothing if `list` is not an array.
fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

/// Text is printed without quotes, and anything else as JSON.
fn format_value(value: &Value) -> String {
    match value.as_str() {
        Some(text) => escape_controls(text).into_owned(),
        None => escape_controls(&value.to_string()).into_owned(),
    }
}
