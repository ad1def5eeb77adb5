//! Requests, in both encodings.
#![no_main]

use untaken_fuzz::{decode, settle};
use untaken_ingest::otlp::{Encoding, Signal};

libfuzzer_sys::fuzz_target!(|body: &[u8]| {
    for signal in [Signal::Traces, Signal::Logs] {
        for encoding in [Encoding::Json, Encoding::Protobuf] {
            settle(decode(signal, encoding, body));
        }
    }
});
