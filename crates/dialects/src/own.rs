//! Untaken's own vocabulary. Its meaning is read during assembly; here it only settles the span's role.

use untaken_model::Role;
use untaken_vocabulary::{SpanKind, attribute, payload};

use crate::reading::Reading;

pub(super) fn read(span: &mut Reading<'_>) {
    if !span.attributes.has_prefix("untaken.") {
        return;
    }
    span.step.input = span.take(payload::INPUT).unfolded(span.arena);
    span.step.fault.text = span
        .take(payload::ERROR_MESSAGE)
        .non_empty()
        .or(span.step.fault.text);
    let own = span.attributes.take_all("untaken.", span.arena);
    span.step.own = own;
    span.step.workflow = own.get(attribute::WORKFLOW);
    span.role = own
        .get(attribute::KIND)
        .member_of()
        .and_then(|kind| match kind {
            SpanKind::Run => Some(Role::Agent),
            SpanKind::Action => Some(Role::Tool),
            SpanKind::Decision => Some(Role::Decision),
            SpanKind::Upstream => Some(Role::Upstream),
            SpanKind::Model => Some(Role::Model),
            SpanKind::Observation => Some(Role::Observation),
            SpanKind::Approval => Some(Role::Approval),
            SpanKind::Loss => Some(Role::Loss),
            SpanKind::Other => None,
        });
    // A sub-agent's site is numbered, and the run's own is not.
    if span.role == Some(Role::Agent) && own.get(attribute::SITE).contains("#") {
        span.step.agent.fill(span.step.workflow);
    }
    let has_payload = span.events.iter().any(|event| event.name == payload::EVENT);
    span.step.tool.is_summarised = span.role.is_some() && !has_payload;
    let is_promised = matches!(
        span.role,
        Some(Role::Agent | Role::Tool | Role::Observation | Role::Approval)
    );
    span.step.lacks_payload = is_promised && !has_payload && span.step.scope.is(payload::SCOPE);
    if has_payload && span.step.scope.is(payload::SCOPE) {
        // An SDK's values are always JSON, so `42` is a number and `null` is a tool that returned nothing.
        span.step.tool.result = span.take(payload::RESULT).json_scalar();
    }
}
