//! Fuzzes the decoding of OTLP requests. Each input is tried as traces and as logs, in both
//! encodings.
#![no_main]

use untaken_fuzz::{decode, process_batch};
use untaken_ingest::otlp::{Encoding, Signal};

libfuzzer_sys::fuzz_target!(|body: &[u8]| {
    for signal in [Signal::Traces, Signal::Logs] {
        for encoding in [Encoding::Json, Encoding::Protobuf] {
            process_batch(decode(signal, encoding, body));
        }
    }
});
