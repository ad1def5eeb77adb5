//! Reads every kind of file that `untaken import` accepts. The format is detected from the file's
//! content, never from its name.
//!
//! A file may be compressed with gzip, and holds one of these:
//!
//! - One OTLP request in protobuf, or a sequence of them, each after its length.
//! - JSON, either as a document or as JSON Lines. Its items are OTLP requests, traces that were
//!   downloaded from Jaeger or Tempo, chat transcripts, or the exports of other tools in [`form`].

mod console;
mod cut_span;
mod document;
mod draft;
mod evaluation;
mod form;
mod guess;
mod ids;
mod item;
mod jaeger;
mod layout;
mod lines;
mod loose_spans;
mod meter;
mod page_gaps;
mod pages;
mod repair;
mod reporter;
mod sink;
mod transcript;

use std::fmt;
use std::io::{self, BufRead, BufReader, Cursor, Read};
use std::ops::ControlFlow;

use bytes::Bytes;
use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::bufread::MultiGzDecoder;
use untaken_codec::Rejection;

pub use self::guess::Guess;
pub use self::ids::run_id_of_exported_trace;
use self::layout::{Layout, detect_layout};
pub use self::pages::Pages;
use self::repair::RepairedLines;
pub use self::sink::FormError;
use self::sink::Sink;
pub use self::transcript::TranscriptError;
use crate::batch::Batch;
use crate::capped::{CappedReadError, read_capped};
use crate::limits::{Limits, MIB};
use crate::otlp::{self, DecodeError, Encoding};
use crate::signal::Signal;

/// A batch is handed to the [`Receiver`] once it has reached this size.
pub const BATCH_BYTES: usize = 2 * MIB;

/// How much of the start of a file is examined to detect its format.
const PEEK_BYTES: usize = 512;

/// How much of a text is searched for a printed span, which may follow a program's other output.
const CONSOLE_PEEK_BYTES: u64 = 1 << 20;

/// How much of a file that starts with a line feed is searched for a sign that it is not text.
const PROTOBUF_PEEK_BYTES: usize = 256;

/// The forms that are read, for a message about a file of any other.
pub const KNOWN_FORMS: &str = "OTLP, chat transcripts with `messages`, dumps of OpenTelemetry spans, \
    exports of Jaeger, Tempo, Zipkin, Langfuse, LangSmith, MLflow, Phoenix and the OpenAI Agents SDK, \
    ATIF and SWE-agent trajectories, and the session files of Claude Code, Codex and Gemini CLI";

const BUFFER_BYTES: usize = 64 << 10;

const GZIP_MAGIC: &[u8] = &[0x1f, 0x8b];

/// A protobuf request begins with this tag of its first field. It is also a line feed.
const REQUEST_FIRST_BYTE: u8 = 0x0a;

/// What is wrong with a file or with a part of it. The messages never quote the file's content.
#[derive(Debug, thiserror::Error)]
pub enum FileError {
    #[error("{count} record(s) rejected because {rejection}")]
    Rejected { rejection: Rejection, count: u64 },
    #[error(transparent)]
    Undecodable(#[from] DecodeError),
    #[error(transparent)]
    Unreadable(#[from] CappedReadError),
    /// The message gives only the column, because the [`Location`] gives the line.
    #[error("it is not valid JSON: {}", without_line_number(.0))]
    InvalidJson(serde_json::Error),
    #[error("it is not a chat transcript: {0}")]
    InvalidTranscript(TranscriptError),
    #[error("it looks like {form}, but {error}")]
    InvalidItem {
        form: &'static str,
        error: FormError,
    },
    #[error(
        "it is not OTLP or any other known form: it seems to be {0}. Untaken reads {KNOWN_FORMS}"
    )]
    UnknownForm(Guess),
    #[error("{0} more line(s) or item(s) are not valid JSON or are of no known form")]
    MoreUnknownItems(u64),
    #[error(
        "an export is here with only some of its pages, and nothing shows which of their {0} run(s) \
         go on in the others, so each is marked incomplete. Import all the pages in one command"
    )]
    PagesMissing(usize),
    #[error("it is empty")]
    Empty,
}

impl FileError {
    /// How many records, lines or items the error is about.
    pub fn count(&self) -> u64 {
        match self {
            Self::Rejected { count, .. } | Self::MoreUnknownItems(count) => *count,
            _ => 1,
        }
    }

    fn from_io(error: io::Error) -> Self {
        Self::Unreadable(CappedReadError::Io(error))
    }
}

/// serde_json gives an error's description only together with its line and column.
fn without_line_number(error: &serde_json::Error) -> String {
    let line_number = format!(" line {} ", error.line());
    error.to_string().replace(&line_number, " ")
}

/// Where in a file an error is. It is displayed as text that follows the file's name.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Location {
    WholeFile,
    /// Counted from 1.
    Line(usize),
    /// An item of a JSON document's outermost list, or a request in a sequence. Counted from 1.
    Item(usize),
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::WholeFile => Ok(()),
            Self::Line(line) => write!(f, ", line {line}"),
            Self::Item(item) => write!(f, ", item {item}"),
        }
    }
}

/// Receives the results of [`read`] as they are produced.
pub trait Receiver {
    /// Takes the next batch of records. Returning `Break` stops the reading.
    fn on_batch(&mut self, batch: Batch) -> ControlFlow<()>;

    /// Takes an error. Reading continues after it where the format allows that.
    fn on_error(&mut self, location: Location, error: FileError);
}

/// Streams a file into `receiver`. The memory that this needs depends on the largest line or trace,
/// which is bounded by the limit on a request's body.
pub fn read(file: impl Read, limits: Limits, receiver: &mut dyn Receiver) {
    let mut pages = Pages::default();
    read_one_of_several(file, limits, &mut pages, receiver);
    pages.finish(limits, receiver);
}

/// Like [`read`], for files that may be pages of one export. Call [`Pages::finish`] after the last.
pub fn read_one_of_several(
    file: impl Read,
    limits: Limits,
    pages: &mut Pages,
    receiver: &mut dyn Receiver,
) {
    let mut sink = Sink::new(limits, form::new_readers(), pages, receiver);
    if let Err(error) = read_any_format(file, &mut sink) {
        sink.add_unread_remainder();
        sink.report(Location::WholeFile, error);
    }
    sink.finish_file();
}

fn read_any_format(file: impl Read, sink: &mut Sink<'_>) -> Result<(), FileError> {
    let mut file = PeekedStream::new(file)?;
    if file.start.starts_with(GZIP_MAGIC) {
        file = PeekedStream::new(MultiGzDecoder::new(file.stream))?;
    }

    if is_protobuf_request(&file.start) {
        read_protobuf_request(file.stream, Location::WholeFile, sink)
    } else if is_length_prefixed_request(&file.start) {
        read_length_prefixed_requests(file.stream, sink)
    } else if let Some(guess) = Guess::from_signature(&file.start) {
        Err(FileError::UnknownForm(guess))
    } else {
        read_text(file.stream, sink)
    }
}

/// A stream, and a copy of its first bytes.
struct PeekedStream<'a> {
    start: Vec<u8>,
    /// The whole stream, including `start`.
    stream: Box<dyn BufRead + 'a>,
}

impl<'a> PeekedStream<'a> {
    fn new(mut stream: impl Read + 'a) -> Result<Self, CappedReadError> {
        let start = read_capped(stream.by_ref().take(PEEK_BYTES as u64), PEEK_BYTES)?;
        let whole_stream = Cursor::new(start.clone()).chain(stream);
        Ok(Self {
            start,
            stream: Box::new(BufReader::with_capacity(BUFFER_BYTES, whole_stream)),
        })
    }
}

/// Text can begin with a line feed too, but it has no control characters other than white space.
fn is_protobuf_request(start: &[u8]) -> bool {
    let is_binary = |byte: &u8| byte.is_ascii_control() && !byte.is_ascii_whitespace();
    start.first() == Some(&REQUEST_FIRST_BYTE)
        && start.iter().take(PROTOBUF_PEEK_BYTES).any(is_binary)
}

/// The Collector's file exporter writes each request after its length, which takes four bytes in
/// big-endian order. This recognises a first request of less than 64 MiB.
fn is_length_prefixed_request(start: &[u8]) -> bool {
    matches!(start, [0..4, _, _, _, REQUEST_FIRST_BYTE, ..])
}

fn read_length_prefixed_requests(
    mut stream: impl BufRead,
    sink: &mut Sink<'_>,
) -> Result<(), FileError> {
    let mut request_number = 0;
    while !sink.is_stopped() {
        let is_at_end = stream.fill_buf().map_err(FileError::from_io)?.is_empty();
        if is_at_end {
            break;
        }
        let mut length = [0; 4];
        stream.read_exact(&mut length).map_err(FileError::from_io)?;
        let request = stream.by_ref().take(u32::from_be_bytes(length).into());

        request_number += 1;
        read_protobuf_request(request, Location::Item(request_number), sink)?;
    }
    Ok(())
}

fn read_protobuf_request(
    request: impl Read,
    location: Location,
    sink: &mut Sink<'_>,
) -> Result<(), FileError> {
    let body = Bytes::from(read_capped(request, sink.max_item_bytes())?);
    let signal = otlp::detect_signal(body.clone()).unwrap_or(Signal::Traces);
    let result = otlp::decode(signal, Encoding::Protobuf, body, sink.batch());
    sink.finish_item(location, result.map_err(FileError::from));
    Ok(())
}

fn read_text(stream: impl Read, sink: &mut Sink<'_>) -> Result<(), FileError> {
    // This removes a byte order mark, and converts the text to UTF-8 if the mark is that of UTF-16.
    let decoder = DecodeReaderBytesBuilder::new()
        .utf8_passthru(true)
        .strip_bom(true)
        .build(stream);
    let mut text = BufReader::with_capacity(BUFFER_BYTES, decoder);

    let mut consumed = Vec::new();
    let layout = detect_layout(&mut text, &mut consumed, sink.max_item_bytes())
        .map_err(FileError::from_io)?;
    let whole_text = Cursor::new(consumed).chain(text);
    match layout {
        Layout::Empty => Err(FileError::Empty),
        Layout::Lines => lines::read(whole_text, sink).map_err(FileError::from_io),
        Layout::Document => read_document(whole_text, sink),
    }
}

/// Reads a text that is not JSON Lines.
fn read_document(mut text: impl Read, sink: &mut Sink<'_>) -> Result<(), FileError> {
    let mut start = Vec::new();
    // What comes before a failure to read is still imported.
    let peeked = io::copy(&mut text.by_ref().take(CONSOLE_PEEK_BYTES), &mut start);
    let is_printed = console::has_printed_span(&start);
    if !is_printed && let Some(guess) = Guess::from_text(&start) {
        return Err(FileError::UnknownForm(guess));
    }

    let whole_text = Cursor::new(start).chain(text);
    if is_printed {
        console::read(BufReader::new(whole_text), sink).map_err(FileError::from_io)?;
    } else {
        document::read(RepairedLines::new(BufReader::new(whole_text)), None, sink);
    }
    peeked.map_err(FileError::from_io)?;
    Ok(())
}
