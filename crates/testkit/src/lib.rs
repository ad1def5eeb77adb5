//! Helpers that the tests of several crates share. None of them needs the store or the binary.
//!
//! A typical test builds spans with [`spans`], turns them into a run with [`import`], and compares
//! the run's rows as text with [`rows`].
#![expect(clippy::unwrap_used, reason = "a test's helpers fail it by panicking")]

pub mod captures;
pub mod import;
pub mod mock_model;
pub mod rows;
pub mod rules;
pub mod samples;
pub mod spans;
