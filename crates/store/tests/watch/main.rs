//! Watched rules and the webhook's queue, on a real store.

#![allow(clippy::unwrap_used, reason = "a test fails by panicking")]

mod caveats;
mod changed_rules;
mod missing_turns;
mod notices;
mod one_run;
mod sessions;
#[allow(dead_code, reason = "the other suites use the rest")]
#[path = "../reads/test_store.rs"]
mod test_store;
mod watching;
mod withdrawals;
