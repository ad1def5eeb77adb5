//! Converts an app's values to JSON without ever failing.

use std::io;

use serde::Serialize;
use serde_json::Value;

/// A value whose JSON is longer than this is cut.
pub(crate) const MAX_JSON_BYTES: usize = 4 << 20;
/// How much of the start of a cut value is kept.
const CUT_PREFIX_BYTES: usize = 64 << 10;
const INITIAL_BUFFER_BYTES: usize = 128;

pub(crate) struct JsonText {
    pub(crate) text: String,
    /// True if the value was too long or could not be serialised. `text` is then a JSON string
    /// that holds the start of the value's JSON, or the name of its type.
    pub(crate) is_cut: bool,
}

pub(crate) fn to_json_text<T: Serialize + ?Sized>(value: &T) -> JsonText {
    let mut writer = CappedWriter {
        bytes: Vec::with_capacity(INITIAL_BUFFER_BYTES),
    };
    let replacement = match serde_json::to_writer(&mut writer, value) {
        Ok(()) => match String::from_utf8(writer.bytes) {
            Ok(text) => {
                return JsonText {
                    text,
                    is_cut: false,
                };
            }
            Err(_) => unserialisable_placeholder::<T>(),
        },
        // The only I/O error is that the writer is full.
        Err(error) if error.is_io() => {
            writer.bytes.truncate(CUT_PREFIX_BYTES);
            Value::from(String::from_utf8_lossy(&writer.bytes))
        }
        Err(_) => unserialisable_placeholder::<T>(),
    };
    JsonText {
        text: replacement.to_string(),
        is_cut: true,
    }
}

/// Converts a value to JSON, or to a placeholder that names its type if that fails.
pub(crate) fn to_json_value<T: Serialize + ?Sized>(value: &T) -> Value {
    serde_json::to_value(value).unwrap_or_else(|_| unserialisable_placeholder::<T>())
}

fn unserialisable_placeholder<T: ?Sized>() -> Value {
    format!("<unserialisable {}>", std::any::type_name::<T>()).into()
}

/// A buffer that accepts at most [`MAX_JSON_BYTES`]. Serialisation stops once it is full, which
/// bounds the time and memory that a huge value costs.
struct CappedWriter {
    bytes: Vec<u8>,
}

impl io::Write for CappedWriter {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let accepted = bytes.len().min(MAX_JSON_BYTES - self.bytes.len());
        self.bytes.extend_from_slice(&bytes[..accepted]);
        Ok(accepted)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
