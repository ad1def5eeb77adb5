//! Moves the stamps, meaning the ids and timestamps, out of encoded records into a separate list.
//!
//! Stamps are most of what differs between one record and the next. With zeros in their place, a
//! compressor finds whole records that are alike. In the list, a repeated id takes one byte and a
//! time is stored as its difference from the previous time.
//!
//! Only values are overwritten, never tags or lengths. Extracting and restoring therefore visit the
//! same positions, even if the bytes are not valid protobuf.

use std::ops::Range;

use prost::Message;

use crate::outline::read_varint;
use crate::proto::{SPAN_ID_BYTES, TRACE_ID_BYTES};

// Protobuf's wire types. A field's key is its number followed by three bits of wire type.
const VARINT: usize = 0;
const FIXED_64: usize = 1;
const DELIMITED: usize = 2;
const FIXED_32: usize = 5;
const WIRE_TYPE_BITS: usize = 3;
const WIRE_TYPE_MASK: usize = 0b111;

// The field numbers of `StoredBundle`, `Group`, `Span` and `LogRecord`.
const BUNDLE_GROUPS: usize = 1;
const GROUP_SPANS: usize = 3;
const GROUP_LOGS: usize = 4;
const SPAN_TRACE_ID: usize = 1;
const SPAN_SPAN_ID: usize = 2;
const SPAN_PARENT_ID: usize = 4;
const SPAN_START: usize = 7;
const SPAN_END: usize = 8;
const LOG_TIME: usize = 1;
const LOG_TRACE_ID: usize = 9;
const LOG_SPAN_ID: usize = 10;
const LOG_OBSERVED_TIME: usize = 11;

/// The ids and times of a bundle's records, in the order in which they occur.
#[derive(Message)]
pub(super) struct Stamps {
    /// For each id, whether it equals the previous id of the same [`IdKind`].
    #[prost(bool, repeated, tag = "1")]
    is_repeat: Vec<bool>,
    /// The ids that are not repeats, concatenated.
    #[prost(bytes = "vec", tag = "2")]
    ids: Vec<u8>,
    /// For each time, its difference from the previous time.
    #[prost(sint64, repeated, tag = "3")]
    time_deltas: Vec<i64>,
}

impl Stamps {
    /// Overwrites the stamps in an encoded `StoredBundle` with zeros, and returns them.
    pub(super) fn extract(encoded_bundle: &mut [u8]) -> Self {
        let mut extractor = Extractor::default();
        visit_stamps(encoded_bundle, &mut extractor);
        extractor.stamps
    }

    /// Undoes [`Self::extract`]. Returns `None` if the records need more stamps than there are.
    pub(super) fn restore(&self, encoded_bundle: &mut [u8]) -> Option<()> {
        let mut restorer = Restorer {
            is_repeat: &self.is_repeat,
            ids: &self.ids,
            time_deltas: &self.time_deltas,
            previous_ids: [None; IdKind::COUNT],
            previous_time: 0,
        };
        visit_stamps(encoded_bundle, &mut restorer)
    }
}

#[derive(Clone, Copy)]
enum IdKind {
    Trace,
    Span,
    Parent,
}

impl IdKind {
    const COUNT: usize = 3;
}

/// Receives the bytes of each stamp. Returning `None` stops the walk.
trait StampVisitor {
    fn visit_id(&mut self, kind: IdKind, id: &mut [u8]) -> Option<()>;

    fn visit_time(&mut self, time: &mut [u8; 8]) -> Option<()>;
}

#[derive(Default)]
struct Extractor {
    stamps: Stamps,
    /// For each [`IdKind`], where its previous id is in `stamps.ids`.
    previous_ids: [Range<usize>; IdKind::COUNT],
    previous_time: i64,
}

impl StampVisitor for Extractor {
    fn visit_id(&mut self, kind: IdKind, id: &mut [u8]) -> Option<()> {
        let ids = &mut self.stamps.ids;
        let previous_id = &mut self.previous_ids[kind as usize];
        let is_repeat = ids[previous_id.clone()] == *id;
        if !is_repeat {
            *previous_id = ids.len()..ids.len() + id.len();
            ids.extend_from_slice(id);
        }
        self.stamps.is_repeat.push(is_repeat);
        id.fill(0);
        Some(())
    }

    fn visit_time(&mut self, time: &mut [u8; 8]) -> Option<()> {
        let value = i64::from_le_bytes(*time);
        self.stamps
            .time_deltas
            .push(value.wrapping_sub(self.previous_time));
        self.previous_time = value;
        time.fill(0);
        Some(())
    }
}

/// The first three fields are the parts of a [`Stamps`] that have not been written back yet.
struct Restorer<'a> {
    is_repeat: &'a [bool],
    ids: &'a [u8],
    time_deltas: &'a [i64],
    /// The previous id of each [`IdKind`].
    previous_ids: [Option<&'a [u8]>; IdKind::COUNT],
    previous_time: i64,
}

impl StampVisitor for Restorer<'_> {
    fn visit_id(&mut self, kind: IdKind, id: &mut [u8]) -> Option<()> {
        let is_repeat = *self.is_repeat.split_off_first()?;
        let value = if is_repeat {
            self.previous_ids[kind as usize]?
        } else {
            self.ids.split_off(..id.len())?
        };
        self.previous_ids[kind as usize] = Some(value);
        id.copy_from_slice(value);
        Some(())
    }

    fn visit_time(&mut self, time: &mut [u8; 8]) -> Option<()> {
        let delta = *self.time_deltas.split_off_first()?;
        self.previous_time = self.previous_time.wrapping_add(delta);
        *time = self.previous_time.to_le_bytes();
        Some(())
    }
}

/// Walks an encoded `StoredBundle`. Returns `None` if the visitor stopped the walk.
fn visit_stamps(encoded_bundle: &mut [u8], visitor: &mut impl StampVisitor) -> Option<()> {
    for group in Fields::new(encoded_bundle) {
        if group.number != BUNDLE_GROUPS {
            continue;
        }
        for record in Fields::new(group.value) {
            match record.number {
                GROUP_SPANS => visit_span(record.value, visitor)?,
                GROUP_LOGS => visit_log(record.value, visitor)?,
                _ => {}
            }
        }
    }
    Some(())
}

fn visit_span(span: &mut [u8], visitor: &mut impl StampVisitor) -> Option<()> {
    for field in Fields::new(span) {
        let value = field.value;
        match (field.number, field.wire_type, value.len()) {
            (SPAN_TRACE_ID, DELIMITED, TRACE_ID_BYTES) => visitor.visit_id(IdKind::Trace, value)?,
            (SPAN_SPAN_ID, DELIMITED, SPAN_ID_BYTES) => visitor.visit_id(IdKind::Span, value)?,
            (SPAN_PARENT_ID, DELIMITED, SPAN_ID_BYTES) => {
                visitor.visit_id(IdKind::Parent, value)?
            }
            (SPAN_START | SPAN_END, FIXED_64, _) => visitor.visit_time(value.as_mut_array()?)?,
            _ => {}
        }
    }
    Some(())
}

fn visit_log(log: &mut [u8], visitor: &mut impl StampVisitor) -> Option<()> {
    for field in Fields::new(log) {
        let value = field.value;
        match (field.number, field.wire_type, value.len()) {
            (LOG_TRACE_ID, DELIMITED, TRACE_ID_BYTES) => visitor.visit_id(IdKind::Trace, value)?,
            (LOG_SPAN_ID, DELIMITED, SPAN_ID_BYTES) => visitor.visit_id(IdKind::Span, value)?,
            (LOG_TIME | LOG_OBSERVED_TIME, FIXED_64, _) => {
                visitor.visit_time(value.as_mut_array()?)?
            }
            _ => {}
        }
    }
    Some(())
}

/// One field of an encoded protobuf message.
struct Field<'a> {
    number: usize,
    wire_type: usize,
    /// This is left empty for a varint, since no stamp is a varint.
    value: &'a mut [u8],
}

/// Iterates over the fields of an encoded message, and stops at the first field that is malformed.
struct Fields<'a> {
    remaining: &'a mut [u8],
}

impl<'a> Fields<'a> {
    fn new(message: &'a mut [u8]) -> Self {
        Self { remaining: message }
    }
}

impl<'a> Iterator for Fields<'a> {
    type Item = Field<'a>;

    #[inline]
    fn next(&mut self) -> Option<Field<'a>> {
        if self.remaining.is_empty() {
            return None;
        }
        let mut cursor: &[u8] = self.remaining;
        let key = read_varint(&mut cursor)?;
        let wire_type = key & WIRE_TYPE_MASK;
        let value_length = match wire_type {
            VARINT => {
                read_varint(&mut cursor)?;
                0
            }
            FIXED_64 => 8,
            DELIMITED => read_varint(&mut cursor)?,
            FIXED_32 => 4,
            _ => return None,
        };
        let header_length = self.remaining.len() - cursor.len();

        let after_header = &mut std::mem::take(&mut self.remaining)[header_length..];
        let (value, after_value) = after_header.split_at_mut_checked(value_length)?;
        self.remaining = after_value;
        Some(Field {
            number: key >> WIRE_TYPE_BITS,
            wire_type,
            value,
        })
    }
}
