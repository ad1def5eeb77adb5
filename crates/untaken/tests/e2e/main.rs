//! Tests of the real binary, in one executable because each one that links DataFusion is slow to build.
#![expect(
    clippy::unwrap_used,
    clippy::panic,
    reason = "a test's helpers fail it by panicking"
)]

mod access;
mod agents;
mod aggregates;
mod api;
mod assembly;
mod bench;
mod captures;
mod cases;
mod cohorts;
mod config;
mod contract;
mod counts;
mod demo;
mod diff;
mod docs;
mod doctor;
mod durability;
mod envelopes;
mod erasure;
mod export;
mod exporters;
mod fleet;
mod formats;
mod forward;
mod gate;
mod harness;
mod import;
mod incomplete;
mod ledger;
mod link;
mod manual;
mod metrics;
mod mistakes;
mod notes;
mod order;
mod otlp;
mod pages;
mod people;
mod policies;
mod privacy;
mod reading;
mod reference;
mod replay;
mod sampling;
mod sandbox;
mod sdk;
mod settings;
mod spans;
mod surface;
mod survival;
mod tiers;
mod whatif;
mod years;
