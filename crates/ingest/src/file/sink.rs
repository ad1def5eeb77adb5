//! Collects a file's records into batches, and passes the batches and the errors to the receiver.

use std::mem;

use memchr::memmem;
use untaken_codec::Rejection;

use super::{BATCH_BYTES, FileError, Location, Receiver};
use crate::batch::Batch;
use crate::limits::Limits;
use crate::signal::Signal;

/// The reader of each format adds one item at a time to [`Self::batch`], and then calls
/// [`Self::finish_item`]. An item is a request, a trace or a transcript.
pub(super) struct Sink<'a> {
    batch: Batch,
    receiver: &'a mut dyn Receiver,
    is_stopped: bool,
}

impl<'a> Sink<'a> {
    pub(super) fn new(limits: Limits, receiver: &'a mut dyn Receiver) -> Self {
        Self {
            batch: Batch::new(limits),
            receiver,
            is_stopped: false,
        }
    }

    pub(super) fn batch(&mut self) -> &mut Batch {
        &mut self.batch
    }

    pub(super) fn max_item_bytes(&self) -> usize {
        self.batch.limits().body_bytes()
    }

    /// Whether the receiver has asked for the reading to stop.
    pub(super) fn is_stopped(&self) -> bool {
        self.is_stopped
    }

    pub(super) fn report(&mut self, location: Location, error: FileError) {
        self.receiver.on_error(location, error);
    }

    /// Reports the item's error and its rejected records, and hands the batch over if it is full.
    pub(super) fn finish_item(&mut self, location: Location, result: Result<(), FileError>) {
        if let Err(error) = result {
            self.report(location, error);
        }
        let rejections = mem::take(&mut self.batch.rejections);
        for (rejection, count) in rejections.iter() {
            self.batch.reported_rejections += count;
            self.report(location, FileError::Rejected { rejection, count });
        }
        if self.batch.accepted_bytes() >= BATCH_BYTES {
            self.flush();
        }
    }

    /// Adds a loss to each run that has a record in a part of the file which cannot be stored.
    pub(super) fn add_losses_for_text(&mut self, rejection: Rejection, text: &[u8]) {
        let has_logs = memmem::find(text, b"logRecords").is_some();
        let signal = if has_logs {
            Signal::Logs
        } else {
            Signal::Traces
        };
        self.batch.add_losses_for_body(rejection, signal, text);
        self.batch.add_loss_if_transcript(text);
    }

    /// Hands the batch to the receiver and starts a new one. Once the receiver has asked to stop,
    /// the batch is dropped instead.
    pub(super) fn flush(&mut self) {
        let new_batch = Batch::new(self.batch.limits());
        let batch = mem::replace(&mut self.batch, new_batch);
        let has_something_to_store = !batch.is_empty() || batch.reported_rejections > 0;
        if has_something_to_store && !self.is_stopped {
            self.is_stopped = self.receiver.on_batch(batch).is_break();
        }
    }
}
