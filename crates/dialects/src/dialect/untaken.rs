//! Untaken's own vocabulary.
//!
//! Assembly interprets most of these attributes, so they are passed on in `untaken_attributes`.
//! This module decides the span's role and reads the values from the span's payload record.

use untaken_model::Role;
use untaken_vocabulary::{SpanKind, attribute, payload};

use crate::span_reader::SpanReader;

const PREFIX: &str = "untaken.";

pub(super) fn read(span: &mut SpanReader<'_>) {
    if !span.has_prefix(PREFIX) {
        return;
    }
    span.facts.input = span.take(payload::INPUT).parse_nested_json(span.arena);
    let error_message = span.take(payload::ERROR_MESSAGE).non_empty();
    span.facts.failure.text = error_message.or(span.facts.failure.text);

    let attributes = span.attributes.take_prefixed(PREFIX, span.arena);
    span.facts.untaken_attributes = attributes;
    span.facts.workflow = attributes.get(attribute::WORKFLOW);
    let kind = attributes.get(attribute::KIND).member_of();
    span.role = kind.and_then(role_of_kind);

    // A sub-agent's site has a number after `#`, and the site of the run itself does not.
    let is_sub_agent = span.has_role(Role::Agent) && attributes.get(attribute::SITE).contains("#");
    if is_sub_agent {
        span.facts.agent.fill(span.facts.workflow);
    }
    read_payload(span);
}

fn role_of_kind(kind: SpanKind) -> Option<Role> {
    match kind {
        SpanKind::Run => Some(Role::Agent),
        SpanKind::Action => Some(Role::Tool),
        SpanKind::Decision => Some(Role::Decision),
        SpanKind::Upstream => Some(Role::Upstream),
        SpanKind::Model => Some(Role::Model),
        SpanKind::Observation => Some(Role::Observation),
        SpanKind::Approval => Some(Role::Approval),
        SpanKind::Loss => Some(Role::Loss),
        SpanKind::Other => None,
    }
}

/// Notes whether the span's payload record has arrived, and reads the result from it.
fn read_payload(span: &mut SpanReader<'_>) {
    let has_payload = span.events.iter().any(|event| event.name == payload::EVENT);
    let is_from_sdk = span.facts.scope.is(payload::SCOPE);
    let role_needs_payload = matches!(
        span.role,
        Some(Role::Agent | Role::Tool | Role::Observation | Role::Approval)
    );

    span.facts.tool.is_summarised = span.role.is_some() && !has_payload;
    span.facts.lacks_payload = is_from_sdk && role_needs_payload && !has_payload;
    if is_from_sdk && has_payload {
        // The SDKs always send JSON, so `42` is a number and `null` is a tool that returned
        // nothing.
        span.facts.tool.result = span.take(payload::RESULT).json_scalar();
    }
}
