//! Replays without the agent's code, against a mock of a model.
#![expect(clippy::unwrap_used, reason = "a test's helpers fail it by panicking")]

mod conversations;
mod faults;
mod fixtures;
mod gates;
mod harness;
mod history;
mod interventions;
mod tools;
