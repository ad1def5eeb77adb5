//! The log records that carry raw values, which must not stand on a span that other backends may receive.

/// The instrumentation scope of Untaken's SDKs.
pub const SCOPE: &str = "untaken";

/// The event name of a record whose attributes take the place of those of the span that it is tied to.
pub const EVENT: &str = "untaken.payload";
/// The event name of a record of one reading of the clock, or one random number.
pub const DRAW_EVENT: &str = "untaken.draw";
/// The event name of a record, tied to a run's first span, whose [`OUTPUT`] is what a replay or a blame measured.
pub const EXPERIMENT_EVENT: &str = "untaken.experiment";
/// The event name of a note or a score, as the GenAI conventions have it.
pub const EVALUATION_EVENT: &str = "gen_ai.evaluation.result";

/// What an evaluation judges.
pub const EVALUATION_NAME: &str = "gen_ai.evaluation.name";
/// Its score.
pub const EVALUATION_SCORE: &str = "gen_ai.evaluation.score.value";
/// Its verdict, in a word.
pub const EVALUATION_LABEL: &str = "gen_ai.evaluation.score.label";
/// Its reason.
pub const EVALUATION_TEXT: &str = "gen_ai.evaluation.explanation";
/// Who left it, where that was through a page or the API.
pub const NOTED_BY: &str = "untaken.noted_by";

/// What a run was started with.
pub const INPUT: &str = "untaken.input";
/// What a run, a model call or a draw gave back, in the app's own form.
pub const OUTPUT: &str = "untaken.output";
/// A call's arguments.
pub const ARGUMENTS: &str = "gen_ai.tool.call.arguments";
/// A call's arguments before a policy transformed them.
pub const PROPOSED: &str = "untaken.proposed";
/// A call's result, or an observation's value.
pub const RESULT: &str = "gen_ai.tool.call.result";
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
/// The messages that a model gave.
pub const OUTPUT_MESSAGES: &str = "gen_ai.output.messages";
/// The tools that a model was offered.
pub const TOOLS: &str = "gen_ai.tool.definitions";
