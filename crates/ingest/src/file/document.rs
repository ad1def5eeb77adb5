//! Walks a JSON document of any size, holding one member of its outer list at a time.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::fmt;
use std::io::{self, BufReader, Read};

use serde::de::{self, DeserializeSeed, Deserializer, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde_json::error::Category;
use serde_json::value::RawValue;

use super::{Cause, Place, Reader, jaeger, transcript};
use crate::otlp::json::{RESOURCE_KEYS, Shallow, add_resource, same_key};
use crate::otlp::{DecodeError, Signal};
use crate::{CapError, Rejection};

/// Reads every top-level value in `text`. `line` is given where the text is one line of a file.
pub(super) fn read(reader: &mut Reader<'_>, text: impl Read, line: Option<usize>) {
    let limit = reader.limit();
    let taken = Taken::default();
    let text = encoding_rs_io::DecodeReaderBytesBuilder::new()
        .encoding(Some(encoding_rs::UTF_8))
        .build(text);
    let mut json = serde_json::Deserializer::from_reader(BufReader::new(Metered {
        text,
        taken: &taken,
        limit,
    }));
    let mut walk = Walk {
        reader,
        line,
        items: 0,
        taken: &taken,
    };
    while json.end().is_err() && !walk.reader.is_stopped {
        let Err(error) = Value(&mut walk, Expect::Document).deserialize(&mut json) else {
            continue;
        };
        let place = Place::Line(line.unwrap_or(error.line().max(1)));
        let (place, cause) = match error.classify() {
            _ if walk.reader.is_stopped => return,
            Category::Io if taken.count.get() > limit => (place, CapError::TooLarge(limit).into()),
            Category::Io => (place, CapError::Io(error.into()).into()),
            Category::Data => (walk.place(), Cause::UnknownForm),
            Category::Syntax | Category::Eof => (place, syntax(&error).into()),
        };
        let rejection = if taken.count.get() > limit {
            Rejection::BodyTooLarge
        } else {
            Rejection::BodyUnreadable
        };
        walk.reader.refuse(rejection, &taken.bytes.borrow());
        return walk.reader.receiver.problem(place, cause);
    }
}

/// A syntax error with its column. The line is the caller's to name.
pub(super) fn syntax(error: &serde_json::Error) -> DecodeError {
    DecodeError::Json(
        error
            .to_string()
            .replace(&format!(" line {} ", error.line()), " "),
    )
}

/// What has been read of the current member.
#[derive(Default)]
struct Taken {
    count: Cell<usize>,
    bytes: RefCell<Vec<u8>>,
}

impl Taken {
    /// The parser's buffer may hold this much of the next member already.
    const READ_AHEAD: usize = 8 << 10;

    fn begin_member(&self) {
        self.count.set(0);
        let mut bytes = self.bytes.borrow_mut();
        let earlier = bytes.len().saturating_sub(Self::READ_AHEAD);
        bytes.drain(..earlier);
    }
}

/// Fails once one member has taken more than the limit.
struct Metered<'m, R> {
    text: R,
    taken: &'m Taken,
    limit: usize,
}

impl<R: Read> Read for Metered<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.taken.count.get() > self.limit {
            return Err(io::ErrorKind::FileTooLarge.into());
        }
        let read = self.text.read(buffer)?;
        self.taken.count.set(self.taken.count.get() + read);
        self.taken
            .bytes
            .borrow_mut()
            .extend_from_slice(&buffer[..read]);
        Ok(read)
    }
}

struct Walk<'w, 'r> {
    reader: &'w mut Reader<'r>,
    line: Option<usize>,
    items: usize,
    taken: &'w Taken,
}

#[derive(Clone, Copy, PartialEq)]
enum Expect {
    /// An object of any known form, or a list of them.
    Document,
    Resources(Signal),
    /// Jaeger's traces, or transcripts that an export has wrapped in `data`.
    Data,
}

type Members = BTreeMap<String, Box<RawValue>>;

impl Walk<'_, '_> {
    fn place(&self) -> Place {
        match (self.line, self.items) {
            (Some(line), _) => Place::Line(line),
            (None, 0) => Place::Whole,
            (None, item) => Place::Item(item),
        }
    }

    fn add(&mut self, expect: Expect, json: &RawValue) {
        self.taken.begin_member();
        self.reader.item(self.place(), |batch| {
            if let Expect::Resources(signal) = expect {
                return Ok(add_resource(signal, json, batch)?);
            }
            let object = Shallow::new(json, "an item").map_err(|_| Cause::UnknownForm)?;
            if object.get("messages").is_some() {
                return transcript::add(json, batch)
                    .inspect_err(|_| batch.refuse_transcript(json.get().as_bytes()));
            }
            if object.get("spans").is_some()
                && object.get("traceID").or(object.get("processes")).is_some()
            {
                return Ok(jaeger::add(&object, batch)?);
            }
            let (key, signal) = RESOURCE_KEYS
                .into_iter()
                .find(|(key, _)| object.get(key).is_some())
                .ok_or(Cause::UnknownForm)?;
            Ok(object
                .list(&[key])?
                .into_iter()
                .try_for_each(|resource| add_resource(signal, resource, batch))?)
        });
    }
}

struct Value<'v, 'w, 'r>(&'v mut Walk<'w, 'r>, Expect);

impl<'de> DeserializeSeed<'de> for Value<'_, '_, '_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        deserializer.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for Value<'_, '_, '_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object or an array")
    }

    fn visit_unit<E: de::Error>(self) -> Result<(), E> {
        if self.1 == Expect::Document {
            Err(E::custom("null"))
        } else {
            Ok(())
        }
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<(), A::Error> {
        let Self(walk, expect) = self;
        let mut messages = Vec::new();
        while let Some(item) = items.next_element::<Box<RawValue>>()? {
            if expect == Expect::Document
                && Shallow::new(&item, "")
                    .is_ok_and(|it| it.get("role").is_some() && it.get("messages").is_none())
            {
                messages.push(item);
                continue;
            }
            walk.items += 1;
            walk.add(expect, &item);
            if walk.reader.is_stopped {
                return Err(de::Error::custom("stopped"));
            }
        }
        // A bare list of messages is one transcript.
        if !messages.is_empty() {
            walk.add(
                expect,
                &serde_json::value::to_raw_value(&BTreeMap::from([("messages", messages)]))
                    .map_err(de::Error::custom)?,
            );
        }
        Ok(())
    }

    fn visit_map<A: MapAccess<'de>>(self, mut fields: A) -> Result<(), A::Error> {
        let Self(walk, _) = self;
        let (mut members, mut is_wrapper) = (Members::new(), false);
        while let Some(key) = fields.next_key::<String>()? {
            let resources = RESOURCE_KEYS
                .into_iter()
                .find(|(known, _)| same_key(&key, known));
            let expect = match (resources, key.as_str()) {
                (Some((_, signal)), _) => Some(Expect::Resources(signal)),
                // Tempo's second API wraps a request in `trace`, and Jaeger's third in `result`.
                (None, "data" | "trace" | "result")
                    if members.keys().all(|key| key != "messages" && key != "id") =>
                {
                    Some(Expect::Data)
                }
                _ => None,
            };
            match expect {
                Some(expect) => fields.next_value_seed(Value(walk, expect))?,
                None if is_wrapper && key != "messages" => _ = fields.next_value::<IgnoredAny>()?,
                None => _ = members.insert(key, fields.next_value()?),
            }
            is_wrapper |= expect.is_some();
        }
        if !is_wrapper && !members.is_empty() || members.contains_key("messages") {
            walk.add(
                Expect::Document,
                &serde_json::value::to_raw_value(&members).map_err(de::Error::custom)?,
            );
        }
        Ok(())
    }
}
