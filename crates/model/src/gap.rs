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
    /// One that is about no one span.
    pub fn of(kind: GapKind, count: usize) -> Self {
        Self { kind, span_id: None, count: count as i64, detail: None }
    }
}

impl GapKind {
    /// What the gap means, worded to follow its count.
    pub fn meaning(self, count: i64) -> String {
        let (one, many, what) = match self {
            Self::RootMissing => ("root span", "root spans", "not arrived yet, so more of the run may follow"),
            Self::ParentMissing => ("parent span", "parent spans", "named by a child and never received"),
            Self::ParentCycle => ("cycle of parent links", "cycles of parent links", "broken at the earliest span"),
            Self::SpanMissing => ("span", "spans", "named by a log record or an attribute and never received"),
            Self::CutBySender => (
                "attribute or event",
                "attributes and events",
                "dropped by the sender's limits; raise OTEL_ATTRIBUTE_COUNT_LIMIT",
            ),
            Self::CutBySdk => ("value", "values", "too long or not serialisable, and shortened by the SDK"),
            Self::DroppedBySdk => ("span", "spans", "dropped by the SDK, because this server was down or behind"),
            Self::PayloadMissing => (
                "span",
                "spans",
                "without raw values, rationales or approvers: the SDK's raw channel is off. Set UNTAKEN_ENDPOINT to \
                 this server, and check UNTAKEN_PAYLOADS",
            ),
            Self::DifferingCopies => {
                ("differing copy of a span", "differing copies of spans", "set aside for the one that ends last")
            }
            Self::ContentNotCaptured => ("action", "actions", "sent without content, so the use of results is unknown"),
            Self::ResultNotSeen => ("call", "calls", "with no result in this trace"),
            Self::OfferedToolsUnknown => ("action", "actions", "chosen by a model whose offered tools were not sent"),
            Self::TokensMissing => ("model call", "model calls", "without token counts, so the totals are too low"),
            Self::CallWithoutSpan => ("call", "calls", "asked for by the model, with no span and no result"),
            Self::ApprovalMismatch => ("action", "actions", "not covered by the approval referred to"),
            Self::UnknownValue => ("value", "values", "outside a closed set, kept beside `other`"),
            Self::Unreadable => ("attribute", "attributes", "not readable, and kept in the payload archive only"),
            Self::SampledOut => ("span", "spans", "sampled out, and still counted in `aggregates`"),
            Self::Thinned => ("routine span", "routine spans", "thinned out, and still counted in `aggregates`"),
            Self::Expired => ("step", "steps", "expired. The cold tier keeps what was consequential, and what fed it"),
            Self::Erased => ("run", "runs", "erased on request. Only what identifies no customer is left"),
            Self::ArrivedLate => (
                "span",
                "spans",
                "received after the earlier payloads had gone, so no use of an earlier result is inferred",
            ),
            Self::Lost => ("table", "tables", "of the run lost with a damaged file"),
            Self::LineCut => ("authored line", "authored lines", "cut to 200 bytes"),
            Self::SourcesCapped => {
                ("argument", "arguments", "with so many sources that only the first and the latest are listed")
            }
        };
        format!("{} {what}", if count == 1 { one } else { many })
    }
}
