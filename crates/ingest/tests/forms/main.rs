//! Other tools' files in, runs out. Each case runs in this process.
#![expect(clippy::unwrap_used, reason = "a test's helpers fail it by panicking")]

mod helpers;
mod langfuse;
mod langsmith;
mod note_files;
mod partial;
mod phoenix;
mod reference;
mod scores;
mod span_lists;
mod trajectories;
mod unknown;
