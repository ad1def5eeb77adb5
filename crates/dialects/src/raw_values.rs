//! Builds [`Raw`] values in an arena, from OTLP values or from other `Raw` values.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use bumpalo::Bump;
use bumpalo::collections::Vec as ArenaVec;
use untaken_codec::proto::{KeyValue, Value};
use untaken_privacy::Raw;

/// A key and its value. This is the form in which a [`Raw`] map holds its fields.
pub(crate) type Attribute<'a> = (&'a str, Raw<'a>);

/// Reads an OTLP string, replacing any bytes that are not valid UTF-8.
pub(crate) fn lossy_text<'a>(bytes: &'a [u8], arena: &'a Bump) -> &'a str {
    // Most input is long, valid text, on which `from_utf8` is several times faster than
    // `from_utf8_lossy`.
    match str::from_utf8(bytes) {
        Ok(text) => text,
        Err(_) => arena.alloc_str(&String::from_utf8_lossy(bytes)),
    }
}

pub(crate) fn convert_value<'a>(value: Option<&'a Value>, arena: &'a Bump) -> Raw<'a> {
    match value {
        None => Raw::NULL,
        Some(Value::Text(bytes)) => lossy_text(bytes, arena).into(),
        Some(Value::Boolean(boolean)) => (*boolean).into(),
        Some(Value::Integer(integer)) => (*integer).into(),
        Some(Value::Float(float)) => (*float).into(),
        Some(Value::Array(array)) => {
            let items = array
                .values
                .iter()
                .map(|item| convert_value(item.value.as_ref(), arena));
            new_list(items, arena)
        }
        Some(Value::Map(map)) => convert_attributes(&map.values, arena).into(),
        Some(Value::Binary(bytes)) => {
            let base64: &str = arena.alloc_str(&BASE64_STANDARD.encode(bytes));
            base64.into()
        }
    }
}

pub(crate) fn convert_attribute<'a>(attribute: &'a KeyValue, arena: &'a Bump) -> Attribute<'a> {
    (
        lossy_text(&attribute.key, arena),
        convert_value(attribute.value(), arena),
    )
}

pub(crate) fn convert_attributes<'a>(
    attributes: &'a [KeyValue],
    arena: &'a Bump,
) -> &'a [Attribute<'a>] {
    let converted = attributes
        .iter()
        .map(|attribute| convert_attribute(attribute, arena));
    arena.alloc_slice_fill_iter(converted)
}

pub(crate) fn new_list<'a>(items: impl IntoIterator<Item = Raw<'a>>, arena: &'a Bump) -> Raw<'a> {
    ArenaVec::from_iter_in(items, arena)
        .into_bump_slice()
        .into()
}

pub(crate) fn new_map<'a>(
    fields: impl IntoIterator<Item = Attribute<'a>>,
    arena: &'a Bump,
) -> Raw<'a> {
    ArenaVec::from_iter_in(fields, arena)
        .into_bump_slice()
        .into()
}
