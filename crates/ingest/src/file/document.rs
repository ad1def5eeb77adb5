//! Streams a JSON document of any size, with one item of its outermost list in memory at a time.
//!
//! The list may be the document itself, or it may be inside wrapper objects, as in
//! `{"resourceSpans": […]}` or `{"data": […]}`. An object that wraps no list is a single item.

use std::collections::BTreeMap;
use std::fmt;
use std::io::{BufReader, Read};

use encoding_rs_io::DecodeReaderBytesBuilder;
use serde::de::{self, DeserializeSeed, Deserializer, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde_json::error::Category;
use serde_json::value::{RawValue, to_raw_value};
use untaken_codec::Rejection;

use super::item::{add_item, is_chat_message};
use super::meter::Meter;
use super::sink::Sink;
use super::{FileError, Location};
use crate::capped::CappedReadError;
use crate::otlp::json::{ResourceList, add_resource_entry};
use crate::signal::Signal;

/// The keys under which an export wraps its content. Jaeger's interface and some exports of
/// transcripts use `data`, version 2 of Tempo's API uses `trace`, and version 3 of Jaeger's API
/// uses `result`.
const WRAPPER_KEYS: [&str; 3] = ["data", "trace", "result"];

/// Reads every top-level value in `text`, up to the first that cannot be parsed. `line_number` is
/// given if the text is one line of a file.
pub(super) fn read(text: impl Read, line_number: Option<usize>, sink: &mut Sink<'_>) {
    // This replaces any bytes that are not valid UTF-8.
    let valid_text = DecodeReaderBytesBuilder::new()
        .encoding(Some(encoding_rs::UTF_8))
        .build(text);
    let meter = Meter::new(sink.max_item_bytes());
    let mut parser = serde_json::Deserializer::from_reader(BufReader::new(meter.wrap(valid_text)));
    let mut document = Document {
        sink,
        meter: &meter,
        line_number,
        item_count: 0,
    };

    loop {
        // `end` fails, without consuming a value, if anything but white space remains.
        let is_at_end = parser.end().is_ok();
        if is_at_end || document.sink.is_stopped() {
            return;
        }
        let visitor = ValueVisitor {
            document: &mut document,
            position: Position::TopLevel,
        };
        if let Err(error) = visitor.deserialize(&mut parser) {
            document.report_parse_error(error);
            return;
        }
    }
}

/// Where a value is in the document, which determines what it may hold.
#[derive(Clone, Copy, PartialEq)]
enum Position {
    TopLevel,
    /// Under a key such as `resourceSpans`.
    InResourceList(Signal),
    /// Under one of the [`WRAPPER_KEYS`].
    InWrapper,
}

/// The state of the reading of one document.
struct Document<'a, 'receiver> {
    sink: &'a mut Sink<'receiver>,
    meter: &'a Meter,
    line_number: Option<usize>,
    /// How many items of lists have been read.
    item_count: usize,
}

impl Document<'_, '_> {
    /// The location of the item that was read last.
    fn item_location(&self) -> Location {
        match (self.line_number, self.item_count) {
            (Some(line_number), _) => Location::Line(line_number),
            (None, 0) => Location::WholeFile,
            (None, item_count) => Location::Item(item_count),
        }
    }

    fn add(&mut self, item: &RawValue, position: Position) {
        self.meter.start_next_item();
        let result = match position {
            Position::InResourceList(signal) => {
                add_resource_entry(signal, item, self.sink.batch()).map_err(FileError::from)
            }
            Position::TopLevel | Position::InWrapper => add_item(item, self.sink),
        };
        self.sink.finish_item(self.item_location(), result);
    }

    /// Reports the error that ended the parse, and adds losses for the item that was being read.
    fn report_parse_error(&mut self, error: serde_json::Error) {
        // The visitor returns an error to stop the parser, but nothing is wrong with the file then.
        if self.sink.is_stopped() {
            return;
        }
        let is_too_large = self.meter.is_over_limit();
        let rejection = if is_too_large {
            Rejection::BodyTooLarge
        } else {
            Rejection::BodyUnreadable
        };
        self.sink
            .add_losses_for_text(rejection, &self.meter.recent_text());

        let line = Location::Line(self.line_number.unwrap_or(error.line().max(1)));
        match error.classify() {
            Category::Io if is_too_large => {
                let error = CappedReadError::TooLarge(self.sink.max_item_bytes());
                self.sink.report(line, error.into());
            }
            Category::Io => self.sink.report(line, FileError::from_io(error.into())),
            Category::Syntax | Category::Eof => {
                self.sink.report(line, FileError::InvalidJson(error))
            }
            // The JSON is valid, but it has a scalar where an object or an array should be.
            Category::Data => self
                .sink
                .report(self.item_location(), FileError::UnknownFormat),
        }
    }
}

/// Reads one value as serde parses it, and adds the items that it finds to the document.
struct ValueVisitor<'visitor, 'a, 'receiver> {
    document: &'visitor mut Document<'a, 'receiver>,
    position: Position,
}

impl<'de> DeserializeSeed<'de> for ValueVisitor<'_, '_, '_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        deserializer.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for ValueVisitor<'_, '_, '_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object or an array")
    }

    /// Under a key, null means an empty list. A document that is only null is not telemetry.
    fn visit_unit<E: de::Error>(self) -> Result<(), E> {
        if self.position == Position::TopLevel {
            return Err(E::custom("null"));
        }
        Ok(())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<(), A::Error> {
        let mut chat_messages = Vec::new();
        while let Some(item) = items.next_element::<Box<RawValue>>()? {
            if self.position == Position::TopLevel && is_chat_message(&item) {
                chat_messages.push(item);
                continue;
            }
            self.document.item_count += 1;
            self.document.add(&item, self.position);
            if self.document.sink.is_stopped() {
                return Err(de::Error::custom("stopped"));
            }
        }

        // A bare list of messages is one transcript.
        if !chat_messages.is_empty() {
            let fields = BTreeMap::from([("messages", chat_messages)]);
            let transcript = to_raw_value(&fields).map_err(de::Error::custom)?;
            self.document.add(&transcript, Position::TopLevel);
        }
        Ok(())
    }

    /// Whether an object is a wrapper or an item is not known until its keys have been read. Its
    /// fields are therefore collected until one of them shows that it is a wrapper.
    fn visit_map<A: MapAccess<'de>>(self, mut object: A) -> Result<(), A::Error> {
        let mut fields = Fields::new();
        let mut is_wrapper = false;
        while let Some(key) = object.next_key::<String>()? {
            if let Some(position) = position_under_key(&key, &fields) {
                is_wrapper = true;
                object.next_value_seed(ValueVisitor {
                    document: self.document,
                    position,
                })?;
            } else if is_wrapper && key != "messages" {
                object.next_value::<IgnoredAny>()?;
            } else {
                fields.insert(key, object.next_value()?);
            }
        }

        // An object with `messages` is a transcript, even if an earlier key looked like a wrapper's.
        let is_item = fields.contains_key("messages") || (!is_wrapper && !fields.is_empty());
        if is_item {
            let item = to_raw_value(&fields).map_err(de::Error::custom)?;
            self.document.add(&item, Position::TopLevel);
        }
        Ok(())
    }
}

/// The fields of an object, with their values still unparsed.
type Fields = BTreeMap<String, Box<RawValue>>;

/// Returns `None` if `key` is an ordinary field, whose value holds no items.
fn position_under_key(key: &str, earlier_fields: &Fields) -> Option<Position> {
    if let Some(list) = ResourceList::with_key(key) {
        return Some(Position::InResourceList(list.signal));
    }
    // A transcript may have a field of its own that is named like a wrapper's.
    let is_transcript =
        earlier_fields.contains_key("messages") || earlier_fields.contains_key("id");
    if WRAPPER_KEYS.contains(&key) && !is_transcript {
        return Some(Position::InWrapper);
    }
    None
}
