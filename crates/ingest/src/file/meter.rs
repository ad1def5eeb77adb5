//! Limits the size of each item of a JSON document, although the document itself has no limit.

use std::cell::{Cell, Ref, RefCell};
use std::io::{self, Read};

/// The parser's buffer may already hold this much of the next item when an item ends.
const READ_AHEAD_BYTES: usize = 8 << 10;

/// Tracks what has been read of the current item.
///
/// The JSON parser owns the [`MeteredReader`], so the reader and the code that drives the parser
/// share the meter through cells.
pub(super) struct Meter {
    max_item_bytes: usize,
    item_bytes: Cell<usize>,
    /// This is kept so that, if the item cannot be parsed, its runs can be identified.
    recent_text: RefCell<Vec<u8>>,
}

impl Meter {
    pub(super) fn new(max_item_bytes: usize) -> Self {
        Self {
            max_item_bytes,
            item_bytes: Cell::default(),
            recent_text: RefCell::default(),
        }
    }

    pub(super) fn wrap<R: Read>(&self, text: R) -> MeteredReader<'_, R> {
        MeteredReader { text, meter: self }
    }

    pub(super) fn start_next_item(&self) {
        self.item_bytes.set(0);
        let mut recent_text = self.recent_text.borrow_mut();
        let obsolete_bytes = recent_text.len().saturating_sub(READ_AHEAD_BYTES);
        recent_text.drain(..obsolete_bytes);
    }

    pub(super) fn is_over_limit(&self) -> bool {
        self.item_bytes.get() > self.max_item_bytes
    }

    /// The text that has been read of the current item, and possibly some text before it.
    pub(super) fn recent_text(&self) -> Ref<'_, Vec<u8>> {
        self.recent_text.borrow()
    }

    fn record(&self, bytes: &[u8]) {
        self.item_bytes.set(self.item_bytes.get() + bytes.len());
        self.recent_text.borrow_mut().extend_from_slice(bytes);
    }
}

/// A reader that fails once the current item is over the limit.
pub(super) struct MeteredReader<'a, R> {
    text: R,
    meter: &'a Meter,
}

impl<R: Read> Read for MeteredReader<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.meter.is_over_limit() {
            return Err(io::ErrorKind::FileTooLarge.into());
        }
        let bytes_read = self.text.read(buffer)?;
        self.meter.record(&buffer[..bytes_read]);
        Ok(bytes_read)
    }
}
