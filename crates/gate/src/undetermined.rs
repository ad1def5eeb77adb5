//! The reasons for which a gate cannot tell whether a rule held, and their wording.

use crate::expression::EvaluationError;

#[derive(Debug, thiserror::Error)]
pub(crate) enum UndeterminedReason {
    // The record is incomplete.
    #[error("the run is incomplete: {0}")]
    RunIncomplete(String),
    #[error("an earlier turn is incomplete, or no longer stored")]
    EarlierTurnIncomplete,
    #[error("the replay stopped: {0}")]
    ReplayStopped(String),
    #[error(
        "the replay is waiting for an approval; set approvals to \"grant\" to see what follows"
    )]
    ReplayAwaitsApproval,
    #[error("the run is waiting for an approval")]
    RunAwaitsApproval,
    #[error("a call of it is waiting for an approval")]
    CallAwaitsApproval,
    #[error("it is about what your code does, which --model-url does not run")]
    CodeNotRun,

    // A change was or was not tried on history.
    #[error("no change was tried; give this rule to `untaken replay --where SELECTOR --rules`")]
    NoChangeTried,
    #[error("the calls did not settle whether it flips")]
    FlipUnsettled,
    #[error("it needs more of the run than the calls that the model chose")]
    OnlyChoices,
    #[error("a changed request got no answer")]
    NoAnswer,

    // An expression could not be evaluated.
    #[error("`when` failed: {0}")]
    WhenFailed(EvaluationError),
    #[error("`require` failed: {0}")]
    RequireFailed(EvaluationError),
    #[error("it reads `{column}`, which is a pseudonym here")]
    ReadsPseudonym { column: &'static str },
    #[error("a glob cannot be matched with the person in this tool's name; give the whole name")]
    GlobMeetsPseudonym,

    // A fact that one form needs is not in the record.
    #[error("the result of {tools} was not seen")]
    ResultNotSeen { tools: String },
    #[error("it began before {tools} had ended")]
    BeganBeforePrerequisiteEnded { tools: String },
    #[error("it was refused, and the record does not show whether the tool then stopped")]
    MayHaveIgnoredRefusal,
    #[error("it follows a request for approval whose answer is not in the record")]
    ApprovalAnswerMissing,
    #[error("the run recorded no plan")]
    NoPlan,
    #[error("the run's `{quantity}` was not recorded")]
    UsageMissing { quantity: &'static str },
    #[error("its arguments were not recorded")]
    ArgumentsMissing,
    #[error("not all of its arguments were recorded")]
    ArgumentsPartlyMissing,
    #[error("it has no argument `{typed}`; did you mean `{actual}`?")]
    ArgumentMisspelt { typed: String, actual: String },
    #[error("some of the run's content was hidden or cut")]
    ContentHidden,
    #[error("not all of its sources were recorded")]
    SourcesPartlyMissing,
}
