//! The wording that tells a user what each kind of gap means.

use super::GapKind;

/// A noun for the things that are affected, and the explanation that follows the noun.
struct Wording {
    singular: &'static str,
    plural: &'static str,
    explanation: &'static str,
}

impl GapKind {
    /// Says what the gap means, in words that are meant to follow `count`. An example is `calls
    /// with no result in this trace`.
    pub fn meaning(self, count: i64) -> String {
        let wording = self.wording();
        let noun = if count == 1 {
            wording.singular
        } else {
            wording.plural
        };
        format!("{noun} {}", wording.explanation)
    }

    fn wording(self) -> Wording {
        match self {
            Self::RootMissing => Wording {
                singular: "root span",
                plural: "root spans",
                explanation: "not arrived yet, so more of the run may follow",
            },
            Self::ParentMissing => Wording {
                singular: "parent span",
                plural: "parent spans",
                explanation: "named by a child and never received",
            },
            Self::ParentCycle => Wording {
                singular: "cycle of parent links",
                plural: "cycles of parent links",
                explanation: "broken at the earliest span",
            },
            Self::SpanMissing => Wording {
                singular: "span",
                plural: "spans",
                explanation: "named by a log record or an attribute and never received",
            },
            Self::CutBySender => Wording {
                singular: "attribute or event",
                plural: "attributes and events",
                explanation: "dropped by the sender's limits; raise OTEL_ATTRIBUTE_COUNT_LIMIT",
            },
            Self::CutBySdk => Wording {
                singular: "value",
                plural: "values",
                explanation: "too long or not serialisable, and shortened by the SDK",
            },
            Self::DroppedBySdk => Wording {
                singular: "span",
                plural: "spans",
                explanation: "dropped by the SDK, because this server was down or behind",
            },
            Self::PayloadMissing => Wording {
                singular: "span",
                plural: "spans",
                explanation: "without raw values, rationales or approvers: the SDK's raw channel is off. Set UNTAKEN_ENDPOINT to \
                 this server, and check UNTAKEN_PAYLOADS",
            },
            Self::DifferingCopies => Wording {
                singular: "differing copy of a span",
                plural: "differing copies of spans",
                explanation: "set aside for the one that ends last",
            },
            Self::ContentNotCaptured => Wording {
                singular: "action",
                plural: "actions",
                explanation: "sent without content, so the use of results is unknown",
            },
            Self::ResultNotSeen => Wording {
                singular: "call",
                plural: "calls",
                explanation: "with no result in this trace",
            },
            Self::OfferedToolsUnknown => Wording {
                singular: "action",
                plural: "actions",
                explanation: "chosen by a model whose offered tools were not sent",
            },
            Self::ModelCallsMerged => Wording {
                singular: "span",
                plural: "spans",
                explanation: "for a whole loop of model calls, so their number and their choices are unknown",
            },
            Self::TokensMissing => Wording {
                singular: "model call",
                plural: "model calls",
                explanation: "without token counts, so the totals are too low",
            },
            Self::CallWithoutSpan => Wording {
                singular: "call",
                plural: "calls",
                explanation: "asked for by the model, with no span and no result",
            },
            Self::ApprovalMismatch => Wording {
                singular: "action",
                plural: "actions",
                explanation: "not covered by the approval referred to",
            },
            Self::UnknownValue => Wording {
                singular: "value",
                plural: "values",
                explanation: "outside a closed set, kept beside `other`",
            },
            Self::Unreadable => Wording {
                singular: "attribute",
                plural: "attributes",
                explanation: "not readable, and kept in the payload archive only",
            },
            Self::LineCut => Wording {
                singular: "authored line",
                plural: "authored lines",
                explanation: "cut to 200 bytes",
            },
            Self::SourcesCapped => Wording {
                singular: "argument",
                plural: "arguments",
                explanation: "with so many sources that only the first and the latest are listed",
            },
            Self::SampledOut => Wording {
                singular: "span",
                plural: "spans",
                explanation: "sampled out, and still counted in `aggregates`",
            },
            Self::Thinned => Wording {
                singular: "routine span",
                plural: "routine spans",
                explanation: "thinned out, and still counted in `aggregates`",
            },
            Self::Expired => Wording {
                singular: "step",
                plural: "steps",
                explanation: "expired. The cold tier keeps what was consequential, and what fed it",
            },
            Self::Erased => Wording {
                singular: "run",
                plural: "runs",
                explanation: "erased on request. Only what identifies no customer is left",
            },
            Self::ArrivedLate => Wording {
                singular: "span",
                plural: "spans",
                explanation: "received after the earlier payloads had gone, so no use of an earlier result is inferred",
            },
            Self::NotUnderstood => Wording {
                singular: "span",
                plural: "spans",
                explanation: "of what looks like tool or model work, in a convention that was not understood",
            },
            Self::Lost => Wording {
                singular: "table",
                plural: "tables",
                explanation: "of the run lost with a damaged file",
            },
            Self::Refused => Wording {
                singular: "span or log record",
                plural: "spans and log records",
                explanation: "refused by this server",
            },
            Self::RecordsLost => Wording {
                singular: "span or log record",
                plural: "spans and log records",
                explanation: "lost with a damaged batch",
            },
            Self::Unplaced => Wording {
                singular: "trace",
                plural: "traces",
                explanation: "shared with other runs, with a record that is lost or unplaced and may be this run's",
            },
            Self::Hidden => Wording {
                singular: "span",
                plural: "spans",
                explanation: "with content that the sender redacted",
            },
            Self::ValueCut => Wording {
                singular: "span",
                plural: "spans",
                explanation: "with JSON that the sender cut short; raise OTEL_ATTRIBUTE_VALUE_LENGTH_LIMIT",
            },
            Self::OutputNotSeen => Wording {
                singular: "model call",
                plural: "model calls",
                explanation: "whose output was not captured, in a run with no tool span, so a call may be missing",
            },
            Self::ResultNotCaptured => Wording {
                singular: "action",
                plural: "actions",
                explanation: "sent without a result, so the sources of later arguments are unknown",
            },
            Self::StepsMissing => Wording {
                singular: "prompt",
                plural: "prompts",
                explanation: "with records that did not arrive or could not be read, so a step may be missing",
            },
            Self::ClockSkew => Wording {
                singular: "span",
                plural: "spans",
                explanation: "timed by a clock that disagrees with the others, so the order of steps is not certain",
            },
        }
    }
}
