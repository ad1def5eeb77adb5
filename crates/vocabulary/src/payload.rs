//! The event names and attributes of the log records that carry raw values.
//!
//! Raw values are kept off spans, because other backends may receive the spans.

/// The instrumentation scope of Untaken's SDKs.
pub const SCOPE: &str = "untaken";

/// The event name of a span's payload. The payload's attributes override those of the span.
pub const EVENT: &str = "untaken.payload";
/// The event name of a record of one reading of the clock, or one random number.
pub const DRAW_EVENT: &str = "untaken.draw";
/// The event name of a record that holds, in [`OUTPUT`], what `untaken replay` or `untaken blame`
/// measured. It is attached to the run's first span.
pub const EXPERIMENT_EVENT: &str = "untaken.experiment";
/// The event name of a note or a score, as defined by the GenAI conventions.
pub const EVALUATION_EVENT: &str = "gen_ai.evaluation.result";

/// The name of the quality that an evaluation judges.
pub const EVALUATION_NAME: &str = "gen_ai.evaluation.name";
/// An evaluation's numeric score.
pub const EVALUATION_SCORE: &str = "gen_ai.evaluation.score.value";
/// An evaluation's verdict, in one word.
pub const EVALUATION_LABEL: &str = "gen_ai.evaluation.score.label";
/// The reason for an evaluation's score or verdict.
pub const EVALUATION_EXPLANATION: &str = "gen_ai.evaluation.explanation";
/// Who left an evaluation, if it was left through a web page or the API.
pub const NOTED_BY: &str = "untaken.noted_by";
/// A keyed hash of a note that was left by `untaken note`, by which a repeat of it is recognised.
pub const NOTE_FINGERPRINT: &str = "untaken.note_fingerprint";

/// The input that a run was started with.
pub const INPUT: &str = "untaken.input";
/// What a run, a model call or a draw returned, in the app's own form.
pub const OUTPUT: &str = "untaken.output";
/// A call's arguments.
pub const ARGUMENTS: &str = "gen_ai.tool.call.arguments";
/// A call's arguments before a policy transformed them.
pub const PROPOSED: &str = "untaken.proposed";
/// A call's result, or an observation's value.
pub const RESULT: &str = "gen_ai.tool.call.result";
/// What a retrieval searched for, as plain text.
pub const QUERY: &str = "untaken.retrieval.query";
/// The state that a decision saw.
pub const STATE: &str = "untaken.state";
/// A model call's settings, such as its temperature.
pub const PARAMETERS: &str = "untaken.parameters";
/// The text of an error.
pub const ERROR_MESSAGE: &str = "untaken.error.message";
/// A model's instructions.
pub const INSTRUCTIONS: &str = "gen_ai.system_instructions";
/// The messages that a model was given.
pub const INPUT_MESSAGES: &str = "gen_ai.input.messages";
/// The messages that a model replied with.
pub const OUTPUT_MESSAGES: &str = "gen_ai.output.messages";
/// The tools that a model was offered.
pub const TOOLS: &str = "gen_ai.tool.definitions";
