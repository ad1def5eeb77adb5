//! Translates the telemetry of every agent framework into one form.
//!
//! A dialect is one way of describing an agent in OpenTelemetry attributes and events. Knowledge of
//! particular frameworks and model providers belongs in this crate and in no other.
//!
//! - [`translate`] turns a run's records into one [`SpanFacts`] for each span.
//! - [`read_evaluations`] finds a run's notes and scores.
//! - [`search`] visits every value in a run's records, whatever its dialect.
//! - [`transcript`] reads the messages of a chat transcript, whatever their provider.
//! - [`genai_names`] has the attribute names that Untaken uses when it writes spans itself.
//!
//! # Adding a dialect
//!
//! Each dialect is a small module under `dialect/`, with one function: `read(&mut SpanReader)`.
//!
//! 1. Copy `dialect/mcp.rs`, the shortest dialect. It shows the usual steps: recognise the span or
//!    return, suggest a role, and fill in the [`SpanFacts`]. `span_reader.rs` documents what a
//!    dialect can use.
//! 2. In `dialect.rs`, declare the module and add its `read` function to `DIALECTS`. Prefer `fill`
//!    to assignment: it keeps a value that an earlier dialect has set, so the order of `DIALECTS`
//!    decides conflicts.
//! 3. If the dialect sets `is_interrupt`, check that `INTERRUPT_MARKERS` in `dialect.rs` covers its
//!    records.
//! 4. Add a capture of the framework's real telemetry under the repository's `tests/captures`.
//!
//! A dialect does not parse messages, tool definitions or tool results. It stores them as they were
//! sent, and they are parsed afterwards. If the framework has a new form for one of them, add that
//! form to `messages.rs`, `tool_definitions.rs` or `tool_values.rs`.

mod attributes;
pub mod conventions;
mod dialect;
mod evaluations;
mod event;
mod facts;
pub mod genai_names;
mod history;
mod messages;
mod raw_values;
pub mod search;
mod span_reader;
mod tool_definitions;
mod tool_values;
pub mod transcript;
mod translate;

pub use self::dialect::may_mark_interrupt;
pub use self::evaluations::{Evaluation, is_evaluation, read_evaluations};
pub use self::facts::{
    ApprovalAnswer, ContentSide, MessagePart, ModelCall, PolicyVerdict, ResumeAnswer, SdkEvent,
    SpanFacts, SpanFailure, ToolCall, ToolDefinition, Usage,
};
pub use self::translate::translate;
