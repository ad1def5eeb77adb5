//! All that `untaken import` reads, transcripts included.
#![no_main]

use std::ops::ControlFlow;

use untaken_ingest::file::{self, Cause, Place, Receiver};
use untaken_ingest::{Batch, Limits};

struct Importer;

impl Receiver for Importer {
    fn batch(&mut self, batch: Batch) -> ControlFlow<()> {
        untaken_fuzz::settle(batch);
        ControlFlow::Continue(())
    }

    fn problem(&mut self, _: Place, _: Cause) {}
}

libfuzzer_sys::fuzz_target!(|content: &[u8]| file::read(content, Limits::default(), &mut Importer));
