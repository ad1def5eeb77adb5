//! Files, in every form that `untaken import` takes. The form is told from the content, never from the name.

mod document;
mod jaeger;

mod transcript;

use std::collections::BTreeMap;
use std::io::{self, BufRead, BufReader, Cursor, Read};
use std::ops::ControlFlow;

use bytes::Bytes;
use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::bufread::MultiGzDecoder;
use serde::de::IgnoredAny;
use untaken_privacy::mend_json;

use crate::otlp::{self, DecodeError, Encoding, Signal};
use crate::{Batch, CapError, Limits, Rejection, read_capped};

/// How much is gathered before it is handed over.
pub const BATCH_BYTES: usize = 2 << 20;

/// What is wrong with part of a file. None of these quotes the file.
#[derive(Debug, thiserror::Error)]
pub enum Cause {
    #[error("{count} record(s) rejected because {rejection}")]
    Rejected { rejection: Rejection, count: u64 },
    #[error(transparent)]
    Undecodable(#[from] DecodeError),
    #[error(transparent)]
    Unreadable(#[from] CapError),
    #[error("it is not a chat transcript: {0}")]
    Transcript(String),
    #[error("it is not OTLP, a Jaeger or Tempo download, or a chat transcript with `messages`")]
    UnknownForm,
    #[error("it is empty")]
    Empty,
}

/// Where in a file something is.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Place {
    Whole,
    Line(usize),
    /// A member of a JSON document's outermost list, from 1.
    Item(usize),
}

/// It follows the file's name.
impl std::fmt::Display for Place {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Whole => Ok(()),
            Self::Line(line) => write!(f, ", line {line}"),
            Self::Item(item) => write!(f, ", item {item}"),
        }
    }
}

pub trait Receiver {
    /// Breaks to stop reading.
    fn batch(&mut self, batch: Batch) -> ControlFlow<()>;

    fn problem(&mut self, place: Place, cause: Cause);
}

/// Streams a file into `receiver`. Memory is bounded by the largest line or trace, and that by the limit on a body.
pub fn read(file: impl Read, limits: Limits, receiver: &mut dyn Receiver) {
    let mut reader = Reader {
        batch: Batch::new(limits),
        receiver,
        is_stopped: false,
    };
    if let Err(cause) = reader.file(file) {
        reader.receiver.problem(Place::Whole, cause);
    }
    reader.flush();
}

struct Reader<'r> {
    batch: Batch,
    receiver: &'r mut dyn Receiver,
    is_stopped: bool,
}

/// The first bytes of a stream, and the whole stream still to read.
fn peek<'s>(mut stream: impl Read + 's) -> Result<(Vec<u8>, Box<dyn BufRead + 's>), CapError> {
    let start = read_capped((&mut stream).take(256), 256)?;
    Ok((
        start.clone(),
        Box::new(BufReader::with_capacity(
            64 << 10,
            Cursor::new(start).chain(stream),
        )),
    ))
}

impl Reader<'_> {
    fn limit(&self) -> usize {
        self.batch.limits().body_bytes()
    }

    fn file(&mut self, file: impl Read) -> Result<(), Cause> {
        let (mut start, mut stream) = peek(file)?;
        if start.starts_with(&[0x1f, 0x8b]) {
            (start, stream) = peek(MultiGzDecoder::new(stream))?;
        }
        // A request opens with the tag of its first field, which is also a line feed; but text has no other such tags.
        if start.first() == Some(&0x0a)
            && start
                .iter()
                .any(|byte| byte.is_ascii_control() && !byte.is_ascii_whitespace())
        {
            return self.request(Place::Whole, stream);
        }
        // The Collector's file exporter writes each request after its length.
        if let [0..4, _, _, _, 0x0a, ..] = start[..] {
            for item in 1.. {
                let mut length = [0; 4];
                if self.is_stopped || stream.fill_buf().map_err(CapError::Io)?.is_empty() {
                    return Ok(());
                }
                stream.read_exact(&mut length).map_err(CapError::Io)?;
                self.request(
                    Place::Item(item),
                    (&mut stream).take(u32::from_be_bytes(length).into()),
                )?;
            }
        }
        let text = DecodeReaderBytesBuilder::new()
            .utf8_passthru(true)
            .strip_bom(true)
            .build(stream);
        self.text(BufReader::with_capacity(64 << 10, text))
    }

    fn request(&mut self, place: Place, protobuf: impl Read) -> Result<(), Cause> {
        let body = Bytes::from(read_capped(protobuf, self.limit())?);
        let signal = otlp::signal_of(body.clone()).unwrap_or(Signal::Traces);
        self.item(place, |batch| {
            Ok(otlp::decode(signal, Encoding::Protobuf, body, batch)?)
        });
        Ok(())
    }

    fn text(&mut self, mut text: impl BufRead) -> Result<(), Cause> {
        let (head, form) = self.sniff(&mut text).map_err(CapError::Io)?;
        let whole = Cursor::new(head).chain(text);
        match form.ok_or(Cause::Empty)? {
            Layout::Lines => Ok(self.lines(whole).map_err(CapError::Io)?),
            Layout::Document => {
                document::read(self, whole, None);
                Ok(())
            }
        }
    }

    /// JSON Lines starts with a whole object. If its first lines are broken, a later one is a whole transcript or request.
    fn sniff(&self, text: &mut impl BufRead) -> io::Result<(Vec<u8>, Option<Layout>)> {
        let (mut head, mut lines, limit) = (Vec::new(), 0, self.limit());
        while lines < 8 && head.len() <= limit {
            let from = head.len();
            if text
                .take((limit + 1 - from) as u64)
                .read_until(b'\n', &mut head)?
                == 0
            {
                break;
            }
            let line = String::from_utf8_lossy(&head[from..]);
            let keys = |line: &str| serde_json::from_str::<BTreeMap<String, IgnoredAny>>(line);
            let keys = keys(&line).or_else(|error| {
                if error.is_syntax() && line.starts_with('{') {
                    keys(&mend_json(&line))
                } else {
                    Err(error)
                }
            });
            let is_item = |key: &String| {
                key == "messages" || key.starts_with("resource") && key != "resource"
            };
            if keys
                .is_ok_and(|keys| lines == 0 || line.starts_with('{') && keys.keys().any(is_item))
            {
                return Ok((head, Some(Layout::Lines)));
            }
            lines += usize::from(!line.trim().is_empty());
            // The items of these lists may stand one to a line.
            if lines == 1
                && (line.trim_start().starts_with('[')
                    || line.trim() == "{"
                    || line.contains("\"data\""))
            {
                break;
            }
        }
        Ok((head, (lines > 0).then_some(Layout::Document)))
    }

    fn lines(&mut self, mut text: impl BufRead) -> io::Result<()> {
        let (mut line, limit) = (Vec::new(), self.limit());
        for number in 1.. {
            line.clear();
            if self.is_stopped
                || (&mut text)
                    .take(limit as u64 + 1)
                    .read_until(b'\n', &mut line)?
                    == 0
            {
                break;
            }
            if line.len() > limit && !line.ends_with(b"\n") {
                while !line.is_empty() {
                    self.refuse(Rejection::BodyTooLarge, &line);
                    let is_over = line.ends_with(b"\n");
                    line.clear();
                    if !is_over {
                        (&mut text)
                            .take(limit as u64)
                            .read_until(b'\n', &mut line)?;
                    }
                }
                self.receiver
                    .problem(Place::Line(number), CapError::TooLarge(limit).into());
                continue;
            }
            let line = String::from_utf8_lossy(&line);
            // Files that were joined end to end keep their byte order marks.
            let line = line.trim_start_matches('\u{feff}').trim();
            // A line is checked whole first, so that half of a cut line is not stored.
            let check = |line: &str| serde_json::from_str::<IgnoredAny>(line);
            match check(line) {
                Ok(_) => document::read(self, line.as_bytes(), Some(number)),
                Err(_) if line.is_empty() => {}
                Err(error) => match Some(mend_json(line)).filter(|mended| check(mended).is_ok()) {
                    Some(mended) => document::read(self, mended.as_bytes(), Some(number)),
                    None => {
                        self.refuse(Rejection::BodyUnreadable, line.as_bytes());
                        self.receiver
                            .problem(Place::Line(number), document::syntax(&error).into());
                    }
                },
            }
        }
        Ok(())
    }

    /// Leaves a loss on each run that has a record in a part of the file which cannot be stored.
    fn refuse(&mut self, rejection: Rejection, text: &[u8]) {
        let has_logs = memchr::memmem::find(text, b"logRecords").is_some();
        self.batch.refuse_body(
            rejection,
            if has_logs {
                Signal::Logs
            } else {
                Signal::Traces
            },
            text,
        );
        self.batch.refuse_transcript(text);
    }

    /// Adds one request, trace or transcript, and reports what it cost.
    fn item(&mut self, place: Place, add: impl FnOnce(&mut Batch) -> Result<(), Cause>) {
        if let Err(cause) = add(&mut self.batch) {
            self.receiver.problem(place, cause);
        }
        for (rejection, count) in std::mem::take(&mut self.batch.rejections).iter() {
            self.batch.rejected_earlier += count;
            self.receiver
                .problem(place, Cause::Rejected { rejection, count });
        }
        if self.batch.bytes() >= BATCH_BYTES {
            self.flush();
        }
    }

    fn flush(&mut self) {
        let empty = Batch::new(self.batch.limits());
        let batch = std::mem::replace(&mut self.batch, empty);
        self.is_stopped = self.is_stopped
            || (!batch.is_empty() || batch.rejected_earlier > 0)
                && self.receiver.batch(batch).is_break();
    }
}

enum Layout {
    Lines,
    Document,
}
