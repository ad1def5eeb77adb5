//! Rules and runs in, verdicts out. Each case runs in this process. The tests of the `gate` command
//! cover its output, and how it finds stored runs and fixtures.
#![expect(clippy::unwrap_used, reason = "a test's helpers fail it by panicking")]

mod checking;
mod earlier;
mod fixtures;
mod incomplete_runs;
mod masked_names;
mod missing_turns;
mod mistakes;
mod rates;
mod selectors;
mod spoilt_runs;
mod undetermined;
