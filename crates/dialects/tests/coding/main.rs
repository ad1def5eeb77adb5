//! Coding agents, from their log records, their spans and their session files.
#![expect(clippy::unwrap_used, reason = "a test's helpers fail it by panicking")]

mod claude;
mod codex;
mod gemini;
mod records;
mod reference;
mod unknown_agents;
