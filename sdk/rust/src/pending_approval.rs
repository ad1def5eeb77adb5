//! An approval that waits for its answer, and the spans that record the request and the answer.

use opentelemetry::Context;
use opentelemetry::trace::{SpanBuilder, SpanId};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use untaken_vocabulary::{ApprovalStatus, SpanKind, attribute, payload};

use crate::approval::{Answer, AnsweredApproval, call_digest};
use crate::delivery::Priority;
use crate::progress::span_id_to_number;
use crate::redact::redact_arguments;
use crate::run_context::RunContext;
use crate::span::SpanRecorder;

/// This is serialised into resume tokens, which apps store, so never remove or rename a field.
#[derive(Serialize, Deserialize)]
pub(crate) struct PendingApproval {
    /// The span id of the decision that led to the call.
    decision: Option<u64>,
    pub(crate) approval_site: String,
    pub(crate) reference: String,
    pub(crate) tool: String,
    /// The [`call_digest`] of the call that needs the approval.
    digest: String,
}

impl PendingApproval {
    /// Gives the approval for a call its site and a random reference. Nothing is recorded yet.
    pub(crate) fn new(
        run: &RunContext,
        tool: &str,
        arguments: &Value,
        decision: Option<SpanId>,
    ) -> Self {
        let approval_site = run.frame.next_site(&format!("{tool}.approval"));
        let reference = format!("apr_{:016x}", rand::random::<u64>());
        let digest = call_digest(&reference, tool, arguments);
        Self {
            decision: decision.map(span_id_to_number),
            approval_site,
            reference,
            tool: tool.into(),
            digest,
        }
    }

    pub(crate) fn decision_span(&self) -> Option<SpanId> {
        self.decision.map(SpanId::from)
    }

    /// Records a span which says that the approval was requested.
    pub(crate) fn record_request(
        &self,
        run: &RunContext,
        context: &Context,
        arguments: &Value,
        safe_fields: &[String],
    ) {
        let mut span = self.start_span(run, context, ApprovalStatus::Requested);
        let redacted = redact_arguments(arguments, safe_fields);
        span.set(payload::ARGUMENTS, redacted.to_string());
        span.set_list(attribute::SAFE, safe_fields);
        span.set_payload_json(payload::ARGUMENTS, arguments);
    }

    /// Records the answer as a second span with the same reference.
    pub(crate) fn record_answer(
        self,
        run: &RunContext,
        context: &Context,
        answer: Answer,
    ) -> AnsweredApproval {
        let mut span = self.start_span(run, context, answer.status);
        // An expired approval has no approver. The empty line still gives its span a payload, so
        // that the server can tell when a payload was lost.
        let approver = answer.approver.unwrap_or_default();
        span.set_payload_line(attribute::APPROVAL_APPROVER, &approver);
        AnsweredApproval {
            reference: self.reference,
            status: answer.status,
            digest: self.digest,
        }
    }

    fn start_span(
        &self,
        run: &RunContext,
        context: &Context,
        status: ApprovalStatus,
    ) -> SpanRecorder {
        let builder = SpanBuilder::from_name(format!("approve {}", self.tool));
        let mut span = run.start_span(context, SpanKind::Approval, builder, &self.approval_site);
        span.priority = Priority::Consequential {
            decision: self.decision_span(),
        };
        span.set_text(attribute::APPROVAL_REF, &self.reference);
        span.set_enum(attribute::APPROVAL_STATUS, status);
        span.set_text("gen_ai.tool.name", &self.tool);
        span
    }
}
