//! Gaps: the known ways in which the record of a run is incomplete, and what each of them may hide.

mod meaning;

use untaken_vocabulary::closed_set;

use crate::Text;
use crate::id::SpanId;
use crate::table::{closed_set_cell, table};

closed_set! {
    /// A way in which the record of a run is incomplete. [`GapKind::meaning`] explains each.
    GapKind {
        RootMissing = "root_missing",
        ParentMissing = "parent_missing",
        ParentCycle = "parent_cycle",
        SpanMissing = "span_missing",
        CutBySender = "cut_by_sender",
        CutBySdk = "cut_by_sdk",
        DroppedBySdk = "dropped_by_sdk",
        PayloadMissing = "payload_missing",
        DifferingCopies = "differing_copies",
        ContentNotCaptured = "content_not_captured",
        ResultNotSeen = "result_not_seen",
        OfferedToolsUnknown = "offered_tools_unknown",
        TokensMissing = "tokens_missing",
        CallWithoutSpan = "call_without_span",
        ApprovalMismatch = "approval_mismatch",
        UnknownValue = "unknown_value",
        Unreadable = "unreadable",
        LineCut = "line_cut",
        SourcesCapped = "sources_capped",
        SampledOut = "sampled_out",
        Thinned = "thinned",
        Expired = "expired",
        Erased = "erased",
        ArrivedLate = "arrived_late",
        Lost = "lost",
        Refused = "refused",
        RecordsLost = "records_lost",
        Hidden = "hidden",
        ValueCut = "value_cut",
        OutputNotSeen = "output_not_seen",
        ClockSkew = "clock_skew",
        StepsMissing = "steps_missing",
        ResultNotCaptured = "result_not_captured",
        NotUnderstood = "not_understood",
        Unplaced = "unplaced",
        ModelCallsMerged = "model_calls_merged",
    }
}
closed_set_cell!(GapKind);

table! {
    /// One row for each thing that is known to be missing from a run's record.
    "gaps" => Gap {
        /// What is missing.
        kind: GapKind,
        /// The span concerned, if the gap is about a single span.
        span_id: Option<SpanId>,
        /// How many things are missing.
        count: i64,
        /// The attribute or value concerned.
        detail: Option<Text>,
    }
}

impl Gap {
    /// Describes the gap for a user, as in `2 calls with no result in this trace`.
    pub fn described(&self) -> String {
        format!("{} {}", self.count, self.kind.meaning(self.count))
    }

    /// Returns a gap that is not about any particular span.
    pub fn of(kind: GapKind, count: usize) -> Self {
        Self {
            kind,
            span_id: None,
            count: count as i64,
            detail: None,
        }
    }
}

/// A part of a run's record that a gap can hide, and that a question can depend on.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Aspect {
    /// Whole steps. If a step may be missing, so may anything else.
    Steps,
    /// Steps that repeat the one before them.
    Repeats,
    /// The order of the steps.
    Order,
    /// Arguments and results.
    Content,
    /// Which value came from where.
    Sources,
    /// Rationales, and other lines that were written to be read.
    Lines,
    /// The candidates of decisions.
    Candidates,
    /// Tokens and cost.
    Usage,
    /// The number of model calls.
    ModelCalls,
}

impl GapKind {
    /// What a gap of this kind can hide.
    pub fn hides(self) -> &'static [Aspect] {
        match self {
            Self::RootMissing
            | Self::ParentMissing
            | Self::SpanMissing
            | Self::StepsMissing
            | Self::CutBySender
            | Self::DroppedBySdk
            | Self::CallWithoutSpan
            | Self::Unreadable
            | Self::SampledOut
            | Self::Expired
            | Self::Erased
            | Self::Lost
            | Self::Refused
            | Self::RecordsLost
            | Self::NotUnderstood
            | Self::Unplaced
            | Self::OutputNotSeen => &[Aspect::Steps],
            Self::Thinned => &[Aspect::Repeats],
            Self::ClockSkew => &[Aspect::Order],
            Self::ContentNotCaptured | Self::CutBySdk | Self::Hidden | Self::ValueCut => {
                &[Aspect::Content, Aspect::Sources]
            }
            Self::PayloadMissing => &[Aspect::Content, Aspect::Sources, Aspect::Lines],
            Self::SourcesCapped | Self::ArrivedLate | Self::ResultNotCaptured => &[Aspect::Sources],
            Self::LineCut => &[Aspect::Lines],
            Self::OfferedToolsUnknown => &[Aspect::Candidates],
            Self::ModelCallsMerged => &[Aspect::Candidates, Aspect::ModelCalls],
            Self::TokensMissing => &[Aspect::Usage],
            // These hide nothing, because the affected rows themselves show what is unknown.
            Self::ParentCycle
            | Self::DifferingCopies
            | Self::ResultNotSeen
            | Self::ApprovalMismatch
            | Self::UnknownValue => &[],
        }
    }
}
