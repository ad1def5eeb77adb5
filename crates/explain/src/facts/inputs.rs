//! The columns of each table that a [`Census`](crate::Census) and a [`Sample`](crate::Sample) read.

/// The columns of the overview that the census and the plan's filter read.
pub const CENSUS_OVERVIEW: &[&str] = &[
    "workflow",
    "session",
    "thread",
    "status",
    "is_agent",
    "duplicate_of_run_id",
];

/// The census reads these only if the question [is about notes](crate::Question::is_about_notes).
pub const NOTES: &[&str] = &["name", "label", "score", "is_current"];

/// The sample reads these beside the census's.
pub const OVERVIEW: &[&str] = &[
    "started_at",
    "release",
    "model",
    "prompt_version",
    "actions",
    "model_calls",
    "commitment_span_id",
    "interrupted",
    "sampling",
    "weight",
];

pub const ACTIONS: &[&str] = &[
    "span_id",
    "position",
    "name",
    "decision_id",
    "kind",
    "effect",
    "policy_outcome",
    "policy_version",
    "policy_checks",
    "approval_status",
    "status",
    "result_summary",
    "error_type",
    "error_message",
    "inferred",
];

pub const DECISIONS: &[&str] = &[
    "decision_id",
    "after_position",
    "name",
    "policy_outcome",
    "policy_version",
    "evidence",
];

pub const CANDIDATES: &[&str] = &[
    "decision_id",
    "name",
    "selected",
    "reason",
    "constraint_name",
    "is_document",
    "digest",
    "in_prompt",
];

pub const OBSERVATIONS: &[&str] = &[
    "span_id",
    "after_position",
    "source",
    "entities",
    "result_summary",
    "result_digest",
];

pub const GAPS: &[&str] = &["kind", "count"];

/// These tell whether a missing parent can hide a step.
pub const SPANS: &[&str] = &["parent_span_id"];
