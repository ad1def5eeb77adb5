//! Fuzzes every file format that `untaken import` reads, including transcripts.
#![no_main]

use std::ops::ControlFlow;

use untaken_fuzz::process_batch;
use untaken_ingest::file::{self, FileError, Location, Receiver};
use untaken_ingest::{Batch, Limits};

libfuzzer_sys::fuzz_target!(|content: &[u8]| {
    file::read(content, Limits::default(), &mut Importer);
});

struct Importer;

impl Receiver for Importer {
    fn on_batch(&mut self, batch: Batch) -> ControlFlow<()> {
        process_batch(batch);
        ControlFlow::Continue(())
    }

    /// Most inputs are invalid, and an error is the right response to them.
    fn on_error(&mut self, _: Location, _: FileError) {}
}
