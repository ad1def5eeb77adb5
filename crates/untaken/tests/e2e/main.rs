//! Tests of the real binary, in one executable because each one that links DataFusion is slow to build.
#![expect(clippy::unwrap_used, clippy::panic, reason = "a test's helpers fail it by panicking")]

mod access;
mod agents;
mod aggregates;
mod assembly;
mod bench;
mod captures;
mod cases;
mod cohorts;
mod config;
mod demo;
mod diff;
mod docs;
mod doctor;
mod durability;
mod envelopes;
mod erasure;
mod exporters;
mod formats;
mod gate;
mod harness;
mod import;
mod ledger;
mod order;
mod otlp;
mod policies;
mod privacy;
mod reading;
mod reference;
mod replay;
mod sampling;
mod sdk;
mod spans;
mod tiers;
mod whatif;
mod years;
