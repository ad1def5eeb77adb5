//! The requests that prompts become.
#![expect(clippy::unwrap_used, reason = "a test's helpers fail it by panicking")]

mod captures;
mod reference;
mod rules;
mod samples;
