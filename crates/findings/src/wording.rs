//! A finding's title, and for each kind of signal its rule and what to do about it.

use untaken_model::Note;

use crate::signal::{SignalKind, Subject};

/// One plain line, such as `support: issue_refund ran twice with the same arguments`.
pub fn title(workflow: Option<&str>, subject: &Subject) -> String {
    let statement = statement(subject);
    match workflow {
        Some(workflow) => format!("{workflow}: {statement}"),
        None => statement,
    }
}

fn statement(subject: &Subject) -> String {
    if subject.is_overflow() {
        return format!(
            "more signals of the kind {} than can be listed apart",
            subject.kind
        );
    }
    let name = &subject.name;
    let detail = subject.detail.as_deref();
    let with_detail = |statement: String| match detail {
        Some(detail) => format!("{statement}: {detail}"),
        None => statement,
    };
    match subject.kind {
        SignalKind::RepeatedWrite if detail == Some(Subject::MAY_BE_A_WRITE) => {
            format!("{name}, which may be a write, ran twice with the same arguments")
        }
        SignalKind::RepeatedWrite => format!("{name} ran twice with the same arguments"),
        SignalKind::RetryAfterUnknown => {
            format!("{name} was retried, though it may already have taken effect")
        }
        SignalKind::UnsourcedId => {
            let argument = detail.unwrap_or("id");
            format!("the {argument} given to {name} came from nowhere")
        }
        SignalKind::WriteAfterFailedRead => {
            let read = detail.unwrap_or("a read");
            format!("{name} wrote to a record after {read} had failed to read it")
        }
        SignalKind::DenialBypassed => match detail {
            Some(denied) if denied == name => {
                format!("{name} was denied, and then ran twice on the record with other arguments")
            }
            Some(denied) => format!("{name} reached a record after {denied} was denied for it"),
            None => format!("{name} ran though a policy had denied it"),
        },
        SignalKind::UnapprovedWrite => format!("{name} ran without the approval that it needed"),
        SignalKind::UnplannedWrite => format!("{name} ran outside the plan"),
        SignalKind::Loop => format!("a loop repeats {name} with the same result"),
        SignalKind::FailingTool => with_detail(format!("{name} keeps failing")),
        SignalKind::NoCandidate => format!("the decision {name} had no candidate left"),
        SignalKind::FirstWrite => format!("{name} was used for the first time"),
        SignalKind::Outlier => format!("runs far above the usual {name}"),
        SignalKind::Shift => with_detail(format!("a shift since {name}")),
        SignalKind::RuleViolation => format!("runs break the rule \"{name}\""),
        SignalKind::LabelledWrong if name == Note::REVIEW => "runs were labelled wrong".to_owned(),
        SignalKind::LabelledWrong => format!("runs were labelled wrong by {name}"),
    }
}

impl SignalKind {
    /// One sentence that says when the signal fires.
    pub fn rule(self) -> &'static str {
        match self {
            Self::RepeatedWrite => {
                "A write succeeded twice in one conversation, with the same arguments."
            }
            Self::RetryAfterUnknown => {
                "A write timed out or gave no result, and was sent again before anything was read \
                 to see whether it had taken effect."
            }
            Self::UnsourcedId => {
                "A write named a record whose id is in no message, instruction or earlier result \
                 of a complete run."
            }
            Self::WriteAfterFailedRead => {
                "A write to a record succeeded after a read of that record had failed, with no \
                 successful read in between."
            }
            Self::DenialBypassed => {
                "A policy or a person stopped a call, and the agent then reached the same \
                 record in another way, with no approval."
            }
            Self::UnapprovedWrite => "A write needed an approval, and ran though none was granted.",
            Self::UnplannedWrite => "The run declared a plan, and made a write that is not in it.",
            Self::Loop => {
                "The agent made a call at least four times with the same result, and nothing new \
                 came in between."
            }
            Self::FailingTool => {
                "A tool failed at least three times with the same error, in one run or in several."
            }
            Self::NoCandidate => "Every candidate of a decision was ruled out.",
            Self::FirstWrite => "An established workflow used a write that it had never used.",
            Self::Outlier => {
                "A run took far more steps, or cost far more, than is usual for its workflow."
            }
            Self::Shift => {
                "Routes, writes, failures or rejections changed beyond noise after a new release, \
                 prompt, model or policy version."
            }
            Self::RuleViolation => "A run broke a gate rule that the configuration watches.",
            Self::LabelledWrong => "A current note labels the run as wrong.",
        }
    }

    /// One sentence that says what to do about a finding of this kind.
    pub fn advice(self) -> &'static str {
        match self {
            Self::RepeatedWrite => {
                "Look for the duplicate in the system that was written to, and give the tool an \
                 idempotency key that stays the same when the call is repeated."
            }
            Self::RetryAfterUnknown => {
                "Check whether both attempts took effect, and have the agent read the record or \
                 send an idempotency key before it retries."
            }
            Self::UnsourcedId => {
                "Check that the right record was changed, and have the agent look the id up first."
            }
            Self::WriteAfterFailedRead => {
                "Check what was written, and have the agent stop or retry when the read fails."
            }
            Self::DenialBypassed => {
                "Decide whether the second tool should be allowed, and if not, put it under the \
                 same policy."
            }
            Self::UnapprovedWrite => {
                "Review the write, and make the tool wait until its approval is granted."
            }
            Self::UnplannedWrite => "Add the write to the plan if it belongs there, or deny it.",
            Self::Loop => {
                "Read the result that the agent kept getting, and give it a way out or a limit."
            }
            Self::FailingTool => {
                "Fix the tool if the fault is its own, or its description if the agent calls it \
                 wrongly."
            }
            Self::NoCandidate => {
                "See which constraints ruled the candidates out, and loosen one or add a fallback."
            }
            Self::FirstWrite => "Confirm that this workflow is meant to make this write.",
            Self::Outlier => "Open an example, and see where its steps or its cost went.",
            Self::Shift => "Compare runs from before and after, and confirm that it was intended.",
            Self::RuleViolation => "Open an example, and fix the agent or the rule.",
            Self::LabelledWrong => {
                "Explain these runs to see what they share, and test that by replay."
            }
        }
    }
}
