//! Checks that an encoded span will decode, and finds its ids, without decoding it.
//!
//! A span is decoded when its run is assembled. On arrival it is enough to know that it can be.

use self::Shape::{Bytes, Fixed32, Fixed64, Message, Unknown, Varint};

/// A span whose messages nest deeper has no outline. This is far below the limit on attributes.
const MAX_DEPTH: usize = 12;

const WIRE_TYPE_BITS: usize = 3;
const WIRE_TYPE_MASK: usize = 0b111;

// The field numbers of `Span` and of `KeyValue`.
const TRACE_ID: usize = 1;
const SPAN_ID: usize = 2;
const PARENT_SPAN_ID: usize = 4;
const ATTRIBUTES: usize = 9;
const KEY: usize = 1;

/// How a field is encoded. A message's shape has the shape of each field at the field's number.
#[derive(Clone, Copy)]
enum Shape {
    Unknown,
    Varint,
    Fixed32,
    Fixed64,
    Bytes,
    Message(&'static [Shape]),
}

// These follow the messages in `proto`.
#[rustfmt::skip]
static SPAN: [Shape; 17] = [
    Unknown, Bytes, Bytes, Bytes, Bytes, Bytes, Varint, Fixed64, Fixed64, Message(&KEY_VALUE), Varint,
    Message(&EVENT), Varint, Message(&LINK), Varint, Message(&STATUS), Fixed32,
];
static EVENT: [Shape; 5] = [Unknown, Fixed64, Bytes, Message(&KEY_VALUE), Varint];
#[rustfmt::skip]
static LINK: [Shape; 7] = [Unknown, Bytes, Bytes, Bytes, Message(&KEY_VALUE), Varint, Fixed32];
static STATUS: [Shape; 4] = [Unknown, Unknown, Bytes, Varint];
static KEY_VALUE: [Shape; 3] = [Unknown, Bytes, Message(&ANY_VALUE)];
#[rustfmt::skip]
static ANY_VALUE: [Shape; 8] = [
    Unknown, Bytes, Varint, Varint, Fixed64, Message(&ARRAY), Message(&MAP), Bytes,
];
static ARRAY: [Shape; 2] = [Unknown, Message(&ANY_VALUE)];
static MAP: [Shape; 2] = [Unknown, Message(&KEY_VALUE)];

/// The ids of a span that is certain to decode.
#[derive(Default)]
pub struct SpanOutline<'a> {
    pub trace_id: &'a [u8],
    pub span_id: &'a [u8],
    pub parent_span_id: &'a [u8],
}

impl<'a> SpanOutline<'a> {
    /// Returns `None` if only decoding can tell whether the span is valid: it is malformed, nests
    /// deeply, has a field that is not declared, or has an attribute named `special_key`.
    pub fn read(mut encoded: &'a [u8], special_key: &str) -> Option<Self> {
        let mut outline = Self::default();
        while !encoded.is_empty() {
            let field = read_field(&mut encoded, &SPAN)?;
            match field.number {
                TRACE_ID => outline.trace_id = field.value,
                SPAN_ID => outline.span_id = field.value,
                PARENT_SPAN_ID => outline.parent_span_id = field.value,
                ATTRIBUTES => check_attribute(field.value, special_key)?,
                _ => field.check_contents(MAX_DEPTH)?,
            }
        }
        Some(outline)
    }
}

fn check_attribute(mut encoded: &[u8], special_key: &str) -> Option<()> {
    while !encoded.is_empty() {
        let field = read_field(&mut encoded, &KEY_VALUE)?;
        if field.number == KEY && field.value == special_key.as_bytes() {
            return None;
        }
        field.check_contents(MAX_DEPTH)?;
    }
    Some(())
}

struct Field<'a> {
    number: usize,
    shape: Shape,
    /// Empty for a varint.
    value: &'a [u8],
}

impl Field<'_> {
    fn check_contents(&self, depth_left: usize) -> Option<()> {
        let Message(shapes) = self.shape else {
            return Some(());
        };
        let depth_left = depth_left.checked_sub(1)?;
        let mut encoded = self.value;
        while !encoded.is_empty() {
            read_field(&mut encoded, shapes)?.check_contents(depth_left)?;
        }
        Some(())
    }
}

/// Reads the next field of a message, if it has the shape that its number should.
#[inline(always)]
fn read_field<'a>(encoded: &mut &'a [u8], shapes: &[Shape]) -> Option<Field<'a>> {
    let key = read_varint(encoded)?;
    let number = key >> WIRE_TYPE_BITS;
    let shape = *shapes.get(number)?;
    let length = match (shape, key & WIRE_TYPE_MASK) {
        (Varint, 0) => {
            read_varint(encoded)?;
            0
        }
        (Fixed64, 1) => 8,
        (Bytes | Message(_), 2) => read_varint(encoded)?,
        (Fixed32, 5) => 4,
        _ => return None,
    };
    Some(Field {
        number,
        shape,
        value: encoded.split_off(..length)?,
    })
}

/// A length delimiter is an ordinary varint, so prost's function for it serves.
#[inline(always)]
pub(crate) fn read_varint(encoded: &mut &[u8]) -> Option<usize> {
    // Most are one byte, and prost's function is not inlined.
    if let [byte @ ..0x80, rest @ ..] = *encoded {
        *encoded = rest;
        return Some(usize::from(*byte));
    }
    prost::decode_length_delimiter(encoded).ok()
}

#[cfg(test)]
mod tests {
    use prost::Message as _;

    use super::*;
    use crate::proto::{
        AnyValue, Array, Event, KeyValue, Link, Map, Span, Status, Value, text_bytes,
    };

    fn span_with_every_field() -> Vec<u8> {
        let attributes = || {
            let list = Value::Array(Array {
                values: vec![AnyValue {
                    value: Some(Value::Float(0.5)),
                }],
            });
            let map = Value::Map(Map {
                values: vec![KeyValue::new("list", Some(list))],
            });
            vec![
                KeyValue::new("text", Some(Value::Text(text_bytes("a")))),
                KeyValue::new("integer", Some(Value::Integer(-1))),
                KeyValue::new("boolean", Some(Value::Boolean(true))),
                KeyValue::new("binary", Some(Value::Binary(text_bytes("b")))),
                KeyValue::new("map", Some(map)),
            ]
        };
        let event = Event {
            time: 1,
            name: text_bytes("event"),
            attributes: attributes(),
            dropped_attributes: 1,
        };
        let link = Link {
            trace_id: text_bytes("linked trace"),
            span_id: text_bytes("linked span"),
            trace_state: text_bytes("state"),
            attributes: attributes(),
            dropped_attributes: 1,
            flags: 1,
        };
        let status = Status {
            message: text_bytes("failed"),
            code: Status::ERROR,
        };
        let span = Span {
            trace_id: text_bytes("trace"),
            span_id: text_bytes("span"),
            trace_state: text_bytes("state"),
            parent_span_id: text_bytes("parent"),
            name: text_bytes("name"),
            kind: 1,
            start: 1,
            end: 2,
            attributes: attributes(),
            dropped_attributes: 1,
            events: vec![event],
            dropped_events: 1,
            links: vec![link],
            dropped_links: 1,
            status: Some(status),
            flags: 1,
        };
        span.encode_to_vec()
    }

    #[test]
    fn a_span_has_an_outline_unless_it_has_the_special_attribute() {
        let encoded = span_with_every_field();
        let outline = SpanOutline::read(&encoded, "special").unwrap();
        assert_eq!(outline.trace_id, b"trace");
        assert_eq!(outline.span_id, b"span");
        assert_eq!(outline.parent_span_id, b"parent");
        assert!(SpanOutline::read(&encoded, "boolean").is_none());
    }

    #[test]
    fn a_damaged_span_that_still_has_an_outline_decodes_to_the_same_ids() {
        let encoded = span_with_every_field();
        let mut outlined_count = 0;
        for position in 0..encoded.len() {
            for byte in 0..=u8::MAX {
                let mut damaged = encoded.clone();
                damaged[position] = byte;
                let Some(outline) = SpanOutline::read(&damaged, "special") else {
                    continue;
                };
                let span = Span::decode(&damaged[..]).unwrap();
                assert_eq!(outline.trace_id, span.trace_id);
                assert_eq!(outline.span_id, span.span_id);
                assert_eq!(outline.parent_span_id, span.parent_span_id);
                outlined_count += 1;
            }
        }
        assert!(outlined_count > encoded.len());
    }
}
