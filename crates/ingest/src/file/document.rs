//! Streams a JSON document of any size, with one item of its outermost list in memory at a time.
//!
//! The list may be the document itself, or it may be inside wrapper objects, as in
//! `{"resourceSpans": […]}` or `{"data": […]}`. An object that wraps no list is a single item.

use std::collections::BTreeMap;
use std::fmt;
use std::io::{BufReader, Read};

use encoding_rs_io::DecodeReaderBytesBuilder;
use serde::Serialize;
use serde::de::{self, DeserializeSeed, Deserializer, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde_json::error::Category;
use serde_json::value::{RawValue, to_raw_value};
use untaken_codec::Rejection;

use super::guess::Guess;
use super::item::{
    LIST_KEYS, WRAPPER_KEYS, add_item, add_message_list, holds_known_item, is_chat_message,
};
use super::meter::Meter;
use super::pages::{PAGING_KEYS, Page};
use super::sink::Sink;
use super::{FileError, Location};
use crate::capped::CappedReadError;
use crate::otlp::json::{ResourceList, add_resource_entry};
use crate::signal::Signal;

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
    /// Under one of the [`LIST_KEYS`].
    InPossibleList,
}

/// A value that turned out to be no list of items, and so is left to the object around it.
type UnreadValue = Option<Box<RawValue>>;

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
        let location = self.item_location();
        match position {
            Position::InResourceList(signal) => {
                let result = add_resource_entry(signal, item, self.sink.batch());
                self.sink
                    .finish_item(location, result.map_err(FileError::from));
            }
            Position::TopLevel | Position::InWrapper | Position::InPossibleList => {
                add_item(item, location, self.sink);
            }
        }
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

        if self.line_number.is_none() {
            self.sink.add_unread_remainder();
        }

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
            Category::Data => self.sink.report(
                self.item_location(),
                FileError::UnknownForm(Guess::JSON_WITHOUT_OBJECTS),
            ),
        }
    }
}

/// Reads one value as serde parses it, and adds the items that it finds to the document.
struct ValueVisitor<'visitor, 'a, 'receiver> {
    document: &'visitor mut Document<'a, 'receiver>,
    position: Position,
}

impl ValueVisitor<'_, '_, '_> {
    /// Whether the value is a field that the object around it may have for its own purposes.
    fn may_be_ordinary_field(&self) -> bool {
        matches!(
            self.position,
            Position::InWrapper | Position::InPossibleList
        )
    }

    fn visit_scalar<E: de::Error>(self, scalar: impl Serialize) -> Result<UnreadValue, E> {
        if !self.may_be_ordinary_field() {
            return Err(E::custom("a scalar"));
        }
        leave_unread(&scalar)
    }

    /// Adds the items of a list as they are parsed. `first` has been parsed already.
    fn add_items<'de, A: SeqAccess<'de>>(
        self,
        first: Option<Box<RawValue>>,
        mut items: A,
    ) -> Result<(), A::Error> {
        let mut messages = Vec::new();
        let mut next = first;
        while let Some(item) = next {
            // A bare list of messages is one transcript. It gets the elements that are not understood
            // too, so that it is never stored without them.
            let is_message = self.position == Position::TopLevel
                && (is_chat_message(&item)
                    || (!messages.is_empty() && !holds_known_item(&item, self.document.sink)));
            if is_message {
                messages.push(item);
            } else {
                self.document.item_count += 1;
                self.document.add(&item, self.position);
            }
            if self.document.sink.is_stopped() {
                return Err(de::Error::custom("stopped"));
            }
            next = items.next_element()?;
        }

        let elements: Vec<&RawValue> = messages.iter().map(AsRef::as_ref).collect();
        if !elements.is_empty() {
            self.document.meter.start_next_item();
            add_message_list(&elements, self.document.item_location(), self.document.sink);
        }
        Ok(())
    }
}

fn leave_unread<E: de::Error>(value: &impl Serialize) -> Result<UnreadValue, E> {
    to_raw_value(value).map(Some).map_err(E::custom)
}

fn collect_elements<'de, A: SeqAccess<'de>>(
    first: Option<Box<RawValue>>,
    mut items: A,
) -> Result<Vec<Box<RawValue>>, A::Error> {
    let mut elements = Vec::new();
    let mut next = first;
    while let Some(element) = next {
        elements.push(element);
        next = items.next_element()?;
    }
    Ok(elements)
}

impl<'de> DeserializeSeed<'de> for ValueVisitor<'_, '_, '_> {
    type Value = UnreadValue;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<UnreadValue, D::Error> {
        deserializer.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for ValueVisitor<'_, '_, '_> {
    type Value = UnreadValue;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object or an array")
    }

    /// In a request, null means an empty list.
    fn visit_unit<E: de::Error>(self) -> Result<UnreadValue, E> {
        if matches!(self.position, Position::InResourceList(_)) {
            return Ok(None);
        }
        self.visit_scalar(())
    }

    fn visit_bool<E: de::Error>(self, value: bool) -> Result<UnreadValue, E> {
        self.visit_scalar(value)
    }

    fn visit_i64<E: de::Error>(self, value: i64) -> Result<UnreadValue, E> {
        self.visit_scalar(value)
    }

    fn visit_u64<E: de::Error>(self, value: u64) -> Result<UnreadValue, E> {
        self.visit_scalar(value)
    }

    fn visit_f64<E: de::Error>(self, value: f64) -> Result<UnreadValue, E> {
        self.visit_scalar(value)
    }

    fn visit_str<E: de::Error>(self, value: &str) -> Result<UnreadValue, E> {
        self.visit_scalar(value)
    }

    /// The first element shows whether the array is a list of items.
    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<UnreadValue, A::Error> {
        let first = items.next_element::<Box<RawValue>>()?;
        let sink = &*self.document.sink;
        let starts_with_item = |first: &RawValue| holds_known_item(first, sink);

        if self.position == Position::InPossibleList
            && !first.as_deref().is_some_and(starts_with_item)
        {
            return leave_unread(&collect_elements(first, items)?);
        }
        self.add_items(first, items)?;
        Ok(None)
    }

    /// Whether an object is a wrapper or an item is not known until its keys have been read. Its
    /// fields are therefore collected until one of them shows that it is a wrapper.
    fn visit_map<A: MapAccess<'de>>(self, mut object: A) -> Result<UnreadValue, A::Error> {
        let mut fields = Fields::new();
        let mut is_wrapper = false;
        let outer_runs = self.document.sink.start_page();
        while let Some(key) = object.next_key::<String>()? {
            if let Some(position) = position_under_key(&key, &fields, self.position) {
                let visitor = ValueVisitor {
                    document: self.document,
                    position,
                };
                match object.next_value_seed(visitor)? {
                    Some(value) => _ = fields.insert(key, value),
                    None => is_wrapper = true,
                }
            } else if is_wrapper && key != "messages" && !PAGING_KEYS.contains(&key.as_str()) {
                object.next_value::<IgnoredAny>()?;
            } else {
                fields.insert(key, object.next_value()?);
            }
        }

        let page = if is_wrapper {
            Page::read(|key| fields.get(key).map(AsRef::as_ref))
        } else {
            None
        };
        self.document.sink.finish_page(page, outer_runs);

        // An object with `messages` is a transcript, even if an earlier key looked like a wrapper's.
        if is_wrapper && !fields.contains_key("messages") {
            return Ok(None);
        }
        if self.may_be_ordinary_field() {
            return leave_unread(&fields);
        }
        if !fields.is_empty() {
            let item = to_raw_value(&fields).map_err(de::Error::custom)?;
            self.document.add(&item, Position::TopLevel);
        }
        Ok(None)
    }
}

/// The fields of an object, with their values still unparsed.
type Fields = BTreeMap<String, Box<RawValue>>;

/// An object that has one of these keys is an item, even if it also has a key like a wrapper's. They
/// are those of a transcript, a trace of Jaeger, MLflow or Langfuse, and a table that pandas split.
const KEYS_OF_ITEMS: [&str; 7] = [
    "messages",
    "id",
    "traceID",
    "processes",
    "info",
    "trace",
    "columns",
];

/// Returns `None` if `key` is an ordinary field, whose value holds no items.
fn position_under_key(key: &str, earlier_fields: &Fields, outer: Position) -> Option<Position> {
    if let Some(list) = ResourceList::with_key(key) {
        return Some(Position::InResourceList(list.signal));
    }
    if KEYS_OF_ITEMS
        .iter()
        .any(|&key| earlier_fields.contains_key(key))
    {
        None
    } else if WRAPPER_KEYS.contains(&key) {
        Some(Position::InWrapper)
    } else if LIST_KEYS.contains(&key) && outer == Position::TopLevel {
        // A list that is further in, as MLflow's spans are, is read together with what is around it.
        Some(Position::InPossibleList)
    } else {
        None
    }
}
