//! Translates the telemetry of every agent framework into one form.
//!
//! A dialect is one way of describing an agent in OpenTelemetry attributes and events. Knowledge of
//! particular frameworks and model providers belongs in this crate and in no other.
//!
//! - [`translate`] turns a run's records into one [`SpanFacts`] for each span.
//! - [`content`] reads a model call's messages, tools and parameters in full, on request.
//! - [`read_evaluations`] finds a run's notes and scores.
//! - [`search`] visits every value in a run's records, whatever its dialect.
//! - [`transcript`] reads the messages of a chat transcript, whatever their provider.
//! - [`genai_names`] has the attribute names that Untaken uses when it writes spans itself.
//!
//! # Adding a dialect
//!
//! A dialect is a file under `dialect/`. If it only says which attribute holds which fact, it is a
//! TOML file of `[[dialect]]` tables, as users write them. Otherwise it is a module with one
//! function: `read(&mut SpanReader)`.
//!
//! 1. Copy `dialect/vercel.toml`, or `dialect/mcp.rs`, which shows the usual steps in code: recognise
//!    the span or return, suggest a role, and fill in the [`SpanFacts`].
//! 2. Add it to `DIALECTS` in `dialect.rs`. In code, prefer `fill` to assignment: it keeps a value
//!    that an earlier dialect has set, so the order of `DIALECTS` decides conflicts.
//! 3. If the dialect sets `is_interrupt`, check that `INTERRUPT_MARKERS` in `dialect.rs` covers its
//!    records.
//! 4. Add a capture of the framework's real telemetry under the repository's `tests/captures`.
//!
//! A dialect does not parse messages, tool definitions or tool results. It stores them as they were
//! sent, and they are parsed afterwards. If the framework has a new form for one of them, add that
//! form to `messages.rs`, `tool_definitions.rs` or `tool_values.rs`, and check that `content` reads it.

mod attributes;
mod coding;
pub mod content;
pub mod conventions;
mod dialect;
mod documents;
mod evaluations;
mod event;
mod facts;
pub mod genai_names;
mod history;
mod judgements;
mod mapping;
mod messages;
mod model_bodies;
mod provider_tools;
mod raw_values;
pub mod search;
mod span_reader;
mod token_totals;
mod tool_definitions;
mod tool_values;
pub mod transcript;
mod translate;
mod unread;
mod usage_objects;

pub use self::coding::prompts::{Prompt, find_prompts};
pub use self::coding::{filing, session_file};
pub use self::dialect::{Dialects, may_mark_interrupt};
pub use self::documents::{Document, DocumentStep, DocumentStepKind, read_documents};
pub use self::evaluations::{
    Evaluation, has_note_or_experiment, hash_of_evaluated_response, is_about_a_run, is_evaluation,
    names_only_a_response, read_evaluations,
};
pub use self::facts::{
    ApprovalAnswer, ContentSide, MessagePart, ModelCall, Permission, PolicyVerdict, ResumeAnswer,
    SdkEvent, SpanFacts, SpanFailure, ToolCall, ToolDefinition, UnreadWork, Usage,
};
pub use self::judgements::{
    EvaluatedSubject, GuardrailVerdict, ScoredChoice, ScoredOption, SpanEvaluation,
};
pub use self::translate::translate;
pub use self::unread::is_ordinary_key;
