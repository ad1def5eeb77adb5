//! Spans in, a conversation out.
#![expect(
    clippy::unwrap_used,
    clippy::panic,
    reason = "a test's helpers fail it by panicking"
)]

mod calls;
mod captures;
mod histories;
mod messages;
mod reference;
mod results;
mod sessions;
mod sources;
