//! Reads notes from JSON Lines, or from one JSON array of the same objects.

use std::collections::BTreeMap;

use serde_json::value::RawValue;

use super::columns::{Column, Header};
use super::{NoteFileError, Place, PlacedCells};

/// The values stay as text, so that an id that is a long number keeps every digit.
type Fields<'a> = BTreeMap<String, &'a RawValue>;

struct PlacedObject<'a> {
    place: Place,
    json: &'a str,
}

pub(super) fn read(text: &str) -> Result<Vec<PlacedCells>, NoteFileError> {
    let mut rows = Vec::new();
    let mut names_a_run = false;
    let mut has_content = false;
    for PlacedObject { place, json } in split_objects(text)? {
        let fields: Fields =
            serde_json::from_str(json).map_err(|_| NoteFileError::NotAnObject(place))?;
        let header = Header::new(fields.keys().map(String::as_str))?;
        names_a_run |= header.names_a_run();
        has_content |= header.has_content();

        let values: Vec<&RawValue> = fields.into_values().collect();
        let cells = header.pick_cells(|column, index| to_cell(values[index], column, place))?;
        rows.push(PlacedCells { place, cells });
    }
    if !names_a_run || !has_content {
        return Err(NoteFileError::NoColumns);
    }
    Ok(rows)
}

/// An object may span several lines, as `jq` prints it.
fn split_objects(text: &str) -> Result<Vec<PlacedObject<'_>>, NoteFileError> {
    let mut objects = Vec::new();
    if text.trim_start().starts_with('[') {
        let items: Vec<&RawValue> =
            serde_json::from_str(text).map_err(NoteFileError::InvalidJson)?;
        for (index, item) in items.into_iter().enumerate() {
            objects.push(PlacedObject {
                place: Place::Item(index + 1),
                json: item.get(),
            });
        }
        return Ok(objects);
    }

    let mut values = serde_json::Deserializer::from_str(text).into_iter::<&RawValue>();
    let mut line_number = 1;
    let mut counted_bytes = 0;
    while let Some(value) = values.next() {
        let json = value.map_err(NoteFileError::InvalidJson)?.get();
        let start = values.byte_offset() - json.len();
        line_number += text[counted_bytes..start].matches('\n').count();
        counted_bytes = start;
        let place = Place::Line(line_number);
        objects.push(PlacedObject { place, json });
    }
    Ok(objects)
}

fn to_cell(value: &RawValue, column: Column, place: Place) -> Result<String, NoteFileError> {
    let json = value.get();
    if json.starts_with(['[', '{']) {
        return Err(NoteFileError::NotAValue(place, column.name()));
    }
    if json == "null" {
        return Ok(String::new());
    }
    Ok(serde_json::from_str(json).unwrap_or_else(|_| json.to_owned()))
}
