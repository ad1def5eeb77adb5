//! Visits every value in a run's records, whatever its dialect, for the search index and for
//! erasure.

use bumpalo::Bump;
use foldhash::HashMap;
use untaken_codec::Records;
use untaken_codec::proto::KeyValue;
use untaken_privacy::{Identifier, Raw, Summariser};
use untaken_vocabulary::{attribute, payload};

use crate::raw_values::{convert_value, lossy_text};

/// The attributes that name the person who approved a run or left a note on it. The run is not
/// about that person, and searching for them requires the right to see names.
const UNSEARCHED_KEYS: [&str; 3] = [
    attribute::APPROVAL_APPROVER,
    payload::NOTED_BY,
    payload::NOTE_FINGERPRINT,
];

/// Adds every value in the records to the run's search index.
pub fn index(records: &Records, summariser: &mut Summariser<'_>, arena: &Bump) {
    // A message history starts with the previous value under the same key. Given that value, the
    // summariser can skip the part that it has already indexed.
    let mut previous_values = HashMap::default();
    visit_values(records, arena, |key, value| {
        let previous_value = previous_values.insert(key, value).unwrap_or_default();
        summariser.index(value, previous_value);
    });
}

/// Whether the identifier occurs in any value in the records.
pub fn contains_identifier(records: &Records, identifier: &Identifier) -> bool {
    let arena = Bump::new();
    let mut is_found = false;
    visit_values(records, &arena, |_, value| {
        if !is_found {
            is_found = identifier.is_in(value, &arena);
        }
    });
    is_found
}

/// Calls `visit` with each key and value: first the span names, status messages and log bodies, and
/// then the attributes.
fn visit_values<'a>(
    records: &'a Records,
    arena: &'a Bump,
    mut visit: impl FnMut(&'a str, Raw<'a>),
) {
    let mut attribute_lists: Vec<&[KeyValue]> = Vec::new();
    for origin in &records.origins {
        attribute_lists.push(&origin.resource.attributes);
    }
    for record in &records.spans {
        let span = &record.span;
        visit("name", lossy_text(&span.name, arena).into());
        if let Some(status) = &span.status {
            visit("status", lossy_text(&status.message, arena).into());
        }
        attribute_lists.push(&span.attributes);
        for event in &span.events {
            attribute_lists.push(&event.attributes);
        }
        for link in &span.links {
            attribute_lists.push(&link.attributes);
        }
    }
    for record in &records.logs {
        visit("body", convert_value(record.log.body_value(), arena));
        attribute_lists.push(&record.log.attributes);
    }

    for attributes in attribute_lists {
        for attribute in attributes {
            let key = lossy_text(&attribute.key, arena);
            if !UNSEARCHED_KEYS.contains(&key) {
                visit(key, convert_value(attribute.value(), arena));
            }
        }
    }
}
