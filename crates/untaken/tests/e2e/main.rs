//! Tests of the real binary, in one executable because each one that links DataFusion is slow to build.
#![expect(clippy::unwrap_used, clippy::panic, reason = "a test's helpers fail it by panicking")]

mod agents;
mod assembly;
mod captures;
mod config;
mod demo;
mod docs;
mod durability;
mod envelopes;
mod exporters;
mod formats;
mod harness;
mod import;
mod order;
mod otlp;
mod policies;
mod privacy;
mod reading;
mod reference;
mod replay;
mod sdk;
mod spans;
mod whatif;
