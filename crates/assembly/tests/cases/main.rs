//! Spans in, rows out: what assembly makes of a run. Each case runs in this process.
#![expect(clippy::unwrap_used, reason = "a test's helpers fail it by panicking")]

mod approvals;
mod calls;
mod categories;
mod data_flow;
mod envelopes;
mod error_messages;
mod frameworks;
mod histories;
mod judgements;
mod long_fixtures;
mod named_people;
mod outcomes;
mod passwords;
mod prices;
mod provider_tools;
mod reported_inputs;
mod retrievals;
mod span_trees;
mod split;
mod tokens;
