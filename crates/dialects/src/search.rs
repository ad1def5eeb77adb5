//! Everything that a run's records say, whatever their dialect, for the search index and for erasure.

use bumpalo::Bump;
use foldhash::HashMap;
use untaken_codec::Records;
use untaken_codec::proto::KeyValue;
use untaken_privacy::{Identifier, Raw, Summariser};
use untaken_vocabulary::{attribute, payload};

use crate::attributes;
use crate::attributes::text;

/// Who approved or noted a run is not who it is about, and searching by them needs the right to see names.
const NOT_SEARCHED: [&str; 2] = [attribute::APPROVAL_APPROVER, payload::NOTED_BY];

/// Shows each value after its key.
fn each_value<'a>(records: &'a Records, arena: &'a Bump, mut visit: impl FnMut(&'a str, Raw<'a>)) {
    let mut lists: Vec<&[KeyValue]> = Vec::new();
    lists.extend(
        records
            .origins
            .iter()
            .map(|(resource, _)| &resource.attributes[..]),
    );
    for record in &records.spans {
        let span = &record.span;
        visit("name", text(&span.name, arena).into());
        if let Some(status) = &span.status {
            visit("status", text(&status.message, arena).into());
        }
        lists.push(&span.attributes);
        lists.extend(span.events.iter().map(|event| &event.attributes[..]));
        lists.extend(span.links.iter().map(|link| &link.attributes[..]));
    }
    for log in &records.logs {
        visit(
            "body",
            attributes::value(
                log.body.as_ref().and_then(|body| body.value.as_ref()),
                arena,
            ),
        );
        lists.push(&log.attributes);
    }
    for attribute in lists.into_iter().flatten() {
        let key = text(&attribute.key, arena);
        if !NOT_SEARCHED.contains(&key) {
            visit(key, attributes::value(attribute.value(), arena));
        }
    }
}

pub fn index(records: &Records, summariser: &mut Summariser<'_>, arena: &Bump) {
    // A history repeats the last value under its key, and then goes on.
    let mut last_values = HashMap::default();
    each_value(records, arena, |key, value| {
        summariser.index(value, last_values.insert(key, value).unwrap_or_default())
    });
}

pub fn holds(records: &Records, identifier: &Identifier) -> bool {
    let arena = Bump::new();
    let mut is_held = false;
    each_value(records, &arena, |_, value| {
        is_held = is_held || identifier.is_in(value, &arena)
    });
    is_held
}
