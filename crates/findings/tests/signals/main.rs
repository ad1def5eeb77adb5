//! The rules that need one run, on assembled spans.
#![expect(clippy::unwrap_used, reason = "a test's helpers fail it by panicking")]

mod captures;
mod decisions;
mod denials;
mod drafts;
mod failures;
mod permissions;
mod ranks;
mod reference;
mod repeats;
mod script;
mod shifts;
mod sources;
