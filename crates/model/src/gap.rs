use untaken_vocabulary::closed_set;

use crate::table::table;
use crate::*;

closed_set! {
    /// A way in which the record of a run falls short.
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
    }
}

table! {
    /// One row for each explained absence.
    "gaps" => Gap {
        /// What is missing.
        kind: GapKind,
        /// The span concerned, if it is one span.
        span_id: Option<SpanId>,
        /// How many things are missing.
        count: i64,
        /// Which attribute or value.
        detail: Option<Text>,
    }
}

impl Gap {
    /// Its count and its meaning.
    pub fn described(&self) -> String {
        format!("{} {}", self.count, self.kind.meaning(self.count))
    }

    /// One that is about no one span.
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
    /// Any step, and so anything at all.
    Steps,
    /// Steps that repeat the one before them.
    Repeats,
    Order,
    /// Arguments and results.
    Content,
    /// Which value came from where.
    Sources,
    /// Rationales and other authored lines.
    Lines,
    Candidates,
    /// Tokens and cost.
    Usage,
}

impl GapKind {
    /// What a gap of this kind can hide.
    pub fn hides(self) -> &'static [Aspect] {
        use Aspect::*;
        match self {
            Self::RootMissing
            | Self::ParentMissing
            | Self::SpanMissing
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
            | Self::OutputNotSeen => &[Steps],
            Self::Thinned => &[Repeats],
            Self::ClockSkew => &[Order],
            Self::ContentNotCaptured | Self::CutBySdk | Self::Hidden | Self::ValueCut => {
                &[Content, Sources]
            }
            Self::PayloadMissing => &[Content, Sources, Lines],
            Self::SourcesCapped | Self::ArrivedLate => &[Sources],
            Self::LineCut => &[Lines],
            Self::OfferedToolsUnknown => &[Candidates],
            Self::TokensMissing => &[Usage],
            // The rows themselves say what is unknown here.
            Self::ParentCycle
            | Self::DifferingCopies
            | Self::ResultNotSeen
            | Self::ApprovalMismatch
            | Self::UnknownValue => &[],
        }
    }

    /// What the gap means, worded to follow its count.
    pub fn meaning(self, count: i64) -> String {
        let (one, many, what) = match self {
            Self::RootMissing => (
                "root span",
                "root spans",
                "not arrived yet, so more of the run may follow",
            ),
            Self::ParentMissing => (
                "parent span",
                "parent spans",
                "named by a child and never received",
            ),
            Self::ParentCycle => (
                "cycle of parent links",
                "cycles of parent links",
                "broken at the earliest span",
            ),
            Self::SpanMissing => (
                "span",
                "spans",
                "named by a log record or an attribute and never received",
            ),
            Self::CutBySender => (
                "attribute or event",
                "attributes and events",
                "dropped by the sender's limits; raise OTEL_ATTRIBUTE_COUNT_LIMIT",
            ),
            Self::CutBySdk => (
                "value",
                "values",
                "too long or not serialisable, and shortened by the SDK",
            ),
            Self::DroppedBySdk => (
                "span",
                "spans",
                "dropped by the SDK, because this server was down or behind",
            ),
            Self::PayloadMissing => (
                "span",
                "spans",
                "without raw values, rationales or approvers: the SDK's raw channel is off. Set UNTAKEN_ENDPOINT to \
                 this server, and check UNTAKEN_PAYLOADS",
            ),
            Self::DifferingCopies => (
                "differing copy of a span",
                "differing copies of spans",
                "set aside for the one that ends last",
            ),
            Self::ContentNotCaptured => (
                "action",
                "actions",
                "sent without content, so the use of results is unknown",
            ),
            Self::ResultNotSeen => ("call", "calls", "with no result in this trace"),
            Self::OfferedToolsUnknown => (
                "action",
                "actions",
                "chosen by a model whose offered tools were not sent",
            ),
            Self::TokensMissing => (
                "model call",
                "model calls",
                "without token counts, so the totals are too low",
            ),
            Self::CallWithoutSpan => (
                "call",
                "calls",
                "asked for by the model, with no span and no result",
            ),
            Self::ApprovalMismatch => (
                "action",
                "actions",
                "not covered by the approval referred to",
            ),
            Self::UnknownValue => (
                "value",
                "values",
                "outside a closed set, kept beside `other`",
            ),
            Self::Unreadable => (
                "attribute",
                "attributes",
                "not readable, and kept in the payload archive only",
            ),
            Self::SampledOut => (
                "span",
                "spans",
                "sampled out, and still counted in `aggregates`",
            ),
            Self::Thinned => (
                "routine span",
                "routine spans",
                "thinned out, and still counted in `aggregates`",
            ),
            Self::Expired => (
                "step",
                "steps",
                "expired. The cold tier keeps what was consequential, and what fed it",
            ),
            Self::Erased => (
                "run",
                "runs",
                "erased on request. Only what identifies no customer is left",
            ),
            Self::ArrivedLate => (
                "span",
                "spans",
                "received after the earlier payloads had gone, so no use of an earlier result is inferred",
            ),
            Self::Lost => ("table", "tables", "of the run lost with a damaged file"),
            Self::Refused => (
                "span or log record",
                "spans and log records",
                "refused by this server",
            ),
            Self::RecordsLost => (
                "span or log record",
                "spans and log records",
                "lost with a damaged batch",
            ),
            Self::Hidden => ("span", "spans", "with content that the sender redacted"),
            Self::ValueCut => (
                "span",
                "spans",
                "with JSON that the sender cut short; raise OTEL_ATTRIBUTE_VALUE_LENGTH_LIMIT",
            ),
            Self::OutputNotSeen => (
                "model call",
                "model calls",
                "whose output was not captured, in a run with no tool span, so a call may be missing",
            ),
            Self::ClockSkew => (
                "span",
                "spans",
                "timed by a clock that disagrees with the others, so the order of steps is not certain",
            ),
            Self::LineCut => ("authored line", "authored lines", "cut to 200 bytes"),
            Self::SourcesCapped => (
                "argument",
                "arguments",
                "with so many sources that only the first and the latest are listed",
            ),
        };
        format!("{} {what}", if count == 1 { one } else { many })
    }
}
