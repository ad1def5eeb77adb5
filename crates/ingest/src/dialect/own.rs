//! Untaken's own vocabulary. Its meaning is read during assembly; here it only settles the span's role.

use untaken_model::Role;
use untaken_vocabulary::{SpanKind, attribute};

use super::Reading;

pub(super) fn read(span: &mut Reading<'_>) {
    if !span.attributes.has_prefix("untaken.") {
        return;
    }
    span.step.input = span.take("untaken.input").unfolded(span.arena);
    let own = span.attributes.take_all("untaken.", span.arena);
    span.step.own = own;
    span.step.workflow = own.get(attribute::WORKFLOW);
    span.role = own.get(attribute::KIND).member_of().and_then(|kind| match kind {
        SpanKind::Run => Some(Role::Agent),
        SpanKind::Action => Some(Role::Tool),
        SpanKind::Decision => Some(Role::Decision),
        SpanKind::Upstream => Some(Role::Upstream),
        SpanKind::Model => Some(Role::Model),
        SpanKind::Observation => Some(Role::Observation),
        SpanKind::Approval => Some(Role::Approval),
        SpanKind::Other => None,
    });
    let has_payload = span.events.iter().any(|event| event.name == attribute::PAYLOAD_EVENT);
    span.step.tool.is_summarised = span.role.is_some() && !has_payload;
}
