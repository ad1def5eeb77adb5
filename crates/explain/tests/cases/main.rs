//! Explains runs that are built by hand or simulated.
#![expect(clippy::unwrap_used, reason = "a test's helpers fail it by panicking")]

mod comparison;
mod decoys;
mod factors;
mod ranking;
mod runs;
mod trials;
