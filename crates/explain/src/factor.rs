//! The things that a run can have, and that may set it apart.

use untaken_model::Text;
use untaken_reports::explanation::FactorKind;

const MASKED: &str = "(the value is masked: read it in an example run)";

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Factor {
    Document {
        name: Text,
    },
    /// A document that has no name, or a pseudonym in its name.
    UnnamedDocument {
        digest: Text,
    },
    /// One text of a document, or of an observation.
    Edition {
        name: Text,
        digest: Text,
    },
    Version {
        of: Versioned,
        value: Text,
    },
    ErrorWording {
        tool: Text,
        wording: Text,
    },
    Failure {
        tool: Text,
    },
    /// The field is empty for a value that is the whole result.
    Result {
        source: Text,
        field: Text,
        value: Text,
    },
    /// A value that the summary knows only by its keyed hash.
    MaskedResult {
        source: Text,
        field: Text,
        mask: Text,
    },
    /// Any masked value, in a field whose usual values are kept.
    UnusualResult {
        source: Text,
        field: Text,
    },
    /// A policy's check that fired on a call.
    Check {
        tool: Text,
        check: Text,
    },
    RuledOut {
        candidate: Text,
        constraint: Text,
    },
    /// What a policy, a guardrail or an approver said to a step.
    Verdict {
        step: Text,
        verdict: Text,
    },
    Choice {
        decision: Text,
        candidate: Text,
    },
    Call {
        tool: Text,
    },
    Observation {
        source: Text,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Versioned {
    Prompt,
    Model,
    Policy,
    Release,
}

impl Versioned {
    /// The name by which a selector reads it.
    pub(crate) fn column(self) -> &'static str {
        match self {
            Self::Prompt => "prompt_version",
            Self::Model => "model",
            Self::Policy => "policy_version",
            Self::Release => "release",
        }
    }
}

impl Factor {
    pub(crate) fn kind(&self) -> FactorKind {
        match self {
            Self::Document { .. } | Self::UnnamedDocument { .. } | Self::Edition { .. } => {
                FactorKind::Document
            }
            Self::Version { .. } => FactorKind::Version,
            Self::ErrorWording { .. } | Self::Failure { .. } => FactorKind::Error,
            Self::Result { .. } | Self::MaskedResult { .. } | Self::UnusualResult { .. } => {
                FactorKind::Result
            }
            Self::Check { .. } | Self::RuledOut { .. } | Self::Verdict { .. } => {
                FactorKind::Constraint
            }
            Self::Choice { .. } | Self::Call { .. } | Self::Observation { .. } => FactorKind::Step,
        }
    }

    /// Of two factors that always go together, the one with the lower number says more about what to
    /// change.
    pub(crate) fn precedence(&self) -> u8 {
        match self {
            Self::Document { .. } => 0,
            Self::UnnamedDocument { .. } | Self::Edition { .. } => 1,
            Self::Version { .. } => 2,
            Self::ErrorWording { .. } => 3,
            Self::Failure { .. } | Self::Result { .. } => 4,
            Self::MaskedResult { .. } | Self::UnusualResult { .. } => 5,
            Self::Check { .. } | Self::RuledOut { .. } => 6,
            Self::Verdict { .. } => 7,
            Self::Choice { .. } | Self::Call { .. } | Self::Observation { .. } => 8,
        }
    }

    /// The name of the document, tool or candidate that it is about, or the version.
    pub(crate) fn subject(&self) -> &str {
        match self {
            Self::Document { name }
            | Self::UnnamedDocument { digest: name }
            | Self::Edition { name, .. }
            | Self::Version { value: name, .. }
            | Self::ErrorWording { tool: name, .. }
            | Self::Failure { tool: name }
            | Self::Result { source: name, .. }
            | Self::MaskedResult { source: name, .. }
            | Self::UnusualResult { source: name, .. }
            | Self::Check { tool: name, .. }
            | Self::RuledOut {
                candidate: name, ..
            }
            | Self::Verdict { step: name, .. }
            | Self::Choice {
                candidate: name, ..
            }
            | Self::Call { tool: name }
            | Self::Observation { source: name } => name,
        }
    }

    /// True if it is telling that a run lacks it, as with a skipped step.
    pub(crate) fn can_be_missed(&self) -> bool {
        matches!(
            self,
            Self::Document { .. } | Self::Call { .. } | Self::Observation { .. }
        )
    }

    /// True if it can be seen only in a run that was sent with its content.
    pub(crate) fn needs_content(&self) -> bool {
        matches!(
            self,
            Self::Document { .. }
                | Self::UnnamedDocument { .. }
                | Self::Edition { .. }
                | Self::ErrorWording { .. }
                | Self::Result { .. }
                | Self::MaskedResult { .. }
                | Self::UnusualResult { .. }
        )
    }

    /// For a value in a field of a result, the field's path.
    pub(crate) fn field(&self) -> Option<&str> {
        match self {
            Self::Result { field, .. }
            | Self::MaskedResult { field, .. }
            | Self::UnusualResult { field, .. } => Some(field),
            _ => None,
        }
    }

    pub(crate) fn is_masked(&self) -> bool {
        matches!(self, Self::MaskedResult { .. } | Self::UnusualResult { .. })
    }

    /// `is_missed` is for a factor that [can be](Self::can_be_missed).
    pub(crate) fn title(&self, is_missed: bool) -> String {
        let was = if is_missed { "was not" } else { "was" };
        match self {
            Self::Document { name } => format!("the document {name} {was} retrieved"),
            Self::UnnamedDocument { digest } => {
                format!("the document with the digest {digest} was retrieved")
            }
            Self::Edition { name, digest } => format!("{name} was read in the edition {digest}"),
            Self::Version { of, value } => {
                format!("the {} was {value}", of.column().replace('_', " "))
            }
            Self::ErrorWording { tool, wording } => format!("{tool} failed: {wording}"),
            Self::Failure { tool } => format!("{tool} failed"),
            Self::Result {
                source,
                field,
                value,
            } if field.is_empty() => format!("{source} returned {value}"),
            Self::Result {
                source,
                field,
                value,
            } => format!("{source} returned {field} = {value}"),
            Self::MaskedResult {
                source,
                field,
                mask,
            } => {
                format!("{source} returned {field} = {mask} {MASKED}")
            }
            Self::UnusualResult { source, field } => {
                format!("{source} returned none of the usual values of {field} {MASKED}")
            }
            Self::Check { tool, check } => format!("the check {check} fired on {tool}"),
            Self::RuledOut {
                candidate,
                constraint,
            } => format!("{candidate} was ruled out by {constraint}"),
            Self::Verdict { step, verdict } => format!("{step} got {verdict}"),
            Self::Choice {
                decision,
                candidate,
            } => format!("the decision {decision} chose {candidate}"),
            Self::Call { tool } => format!("{tool} {was} called"),
            Self::Observation { source } => format!("{source} {was} read"),
        }
    }
}

/// What is noted about a run: a factor, or something that decides whether the record can show one.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Fact {
    Factor(Factor),
    /// A gap may hide a step.
    StepsHidden,
    /// A gap may hide a result, an error's wording or a document.
    ContentHidden,
    /// The summary of a result from this source is missing, or leaves fields out.
    ResultCut(Text),
    /// A summary that leaves fields out has this one.
    FieldKept {
        source: Text,
        field: Text,
    },
    HasVersion(Versioned),
    /// A call of this tool ran, and is or may be a commitment.
    MayCommit(Text),
}
