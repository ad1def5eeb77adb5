//! Findings in a real store: the rules that need several runs, states, and what removal does to them.

#![allow(clippy::unwrap_used, reason = "a test fails by panicking")]

mod bounds;
mod first_writes;
mod freshness;
mod old_stores;
mod order;
mod outliers;
mod removal;
mod repeated_writes;
mod script;
mod shifts;
mod shop;
mod states;
