//! Tests of the real binary, in one executable because each one that links DataFusion is slow to build.
#![expect(
    clippy::unwrap_used,
    clippy::panic,
    reason = "a test's helpers fail it by panicking"
)]

mod analysis;
mod commands;
mod fleet;
mod harness;
mod ingest;
mod manual;
mod reference;
mod replay;
mod retention;
mod server;
mod source_layout;
mod storage;
mod survival;
