//! Shows the summariser all of a run's content before any of it is summarised.
//!
//! This first pass teaches the summariser which values are sensitive. A name that appears in a
//! `customer_name` field is then also masked in a rationale that was written earlier.
//!
//! The order matters, because a value keeps the class under which it was first seen.

use untaken_dialects::SpanFacts;
use untaken_model::{Origin, Role};
use untaken_privacy::Summariser;
use untaken_vocabulary::{attribute, payload};

use super::attributes::as_list;
use crate::shape::Shape;

/// Passed in place of a tool's name for content that belongs to no tool.
const NO_TOOL: &str = "";

pub(crate) fn scan_content(shape: &Shape<'_>, summariser: &mut Summariser<'_>) {
    scan_developer_names(shape, summariser);
    scan_calls(shape, summariser);
    scan_external_inputs(shape, summariser);
    for span in &shape.spans {
        scan_span(span, summariser);
        if span.untaken_attributes.is_some() {
            scan_sdk_span(span, shape, summariser);
        }
    }
    scan_documents(shape, summariser);
    // A run cannot be searched by its approvers. They come last so that an approver who is also a
    // customer can still be found as a customer.
    scan_approvers(shape, summariser);
}

/// Shows the summariser the names that the developer gave to things, and the words of each agent's
/// instructions, so that these are not mistaken for personal data.
fn scan_developer_names(shape: &Shape<'_>, summariser: &mut Summariser<'_>) {
    for span in &shape.spans {
        summariser.notice_developer_name(span.service);
        summariser.notice_developer_name(span.workflow);
        summariser.notice_developer_name(span.assigned_workflow);
        summariser.notice_developer_name(span.agent);
        summariser.notice_developer_name(span.tool.name);
        summariser.notice_developer_name(span.model.name);
        let candidates = span
            .untaken_attributes
            .get(attribute::DECISION_CANDIDATES)
            .json(shape.arena);
        for candidate in candidates.items() {
            summariser.notice_developer_name(candidate.get("name"));
            summariser.notice_candidate(candidate.get("name").or(*candidate));
        }
    }
    for call in &shape.calls {
        summariser.notice_developer_name(call.tool.name);
    }
    // An agent's later turns usually repeat the tools and the instructions of its first.
    for first_turn in shape.turns.iter().filter(|turn| turn.number == 1) {
        for offer in first_turn.model.offered_tools {
            summariser.notice_developer_name(offer.name);
        }
        for text in first_turn.model.instruction_texts(shape.arena) {
            summariser.notice_developer_words(text);
        }
    }
}

fn scan_calls(shape: &Shape<'_>, summariser: &mut Summariser<'_>) {
    for call in &shape.calls {
        let tool_name = summariser.name(call.tool.name).unwrap_or_default();
        summariser.notice_arguments(call.tool.arguments, &tool_name);
        summariser.notice(call.tool.result, &tool_name);
    }
    for call in &shape.unexecuted_calls {
        summariser.notice_arguments(call.arguments, NO_TOOL);
    }
}

fn scan_external_inputs(shape: &Shape<'_>, summariser: &mut Summariser<'_>) {
    for input in &shape.external_inputs {
        summariser.notice(input.value, NO_TOOL);
        summariser.notice(input.arguments, NO_TOOL);
    }
    for input in &shape.external_inputs {
        if input.origin == Origin::User {
            summariser.notice_message(input.value);
        }
    }
}

/// The documents that are a span's result have been scanned with that span.
fn scan_documents(shape: &Shape<'_>, summariser: &mut Summariser<'_>) {
    for retrieval in &shape.retrievals.all {
        summariser.notice(retrieval.query, NO_TOOL);
        for found in &retrieval.documents {
            if retrieval.is_from_sdk || found.is_dropped {
                summariser.notice(found.document.record, NO_TOOL);
            }
        }
    }
}

fn scan_span(span: &SpanFacts<'_>, summariser: &mut Summariser<'_>) {
    summariser.notice_person(span.user);
    summariser.notice_session(span.session);
    summariser.notice_session(span.thread);
    summariser.notice_attributes(span.unknown_attributes);
    summariser.notice_credentials(span.failure.text);
    // The content of a tool's span has already been scanned as part of its call.
    if span.role != Role::Tool {
        summariser.notice(span.tool.arguments, NO_TOOL);
        summariser.notice(span.tool.result, NO_TOOL);
    }
}

fn scan_sdk_span<'a>(span: &SpanFacts<'a>, shape: &Shape<'a>, summariser: &mut Summariser<'_>) {
    let attributes = span.untaken_attributes;
    summariser.notice(span.input, NO_TOOL);
    summariser.notice_message(span.input);
    for name in [payload::STATE, payload::PROPOSED] {
        summariser.notice(attributes.get(name).parse_nested_json(shape.arena), NO_TOOL);
    }
    summariser.notice_credentials(attributes.get(attribute::DECISION_RATIONALE));
    summariser.notice_person(attributes.get(attribute::PRINCIPAL));
    for &reference in as_list(attributes.get(attribute::ENTITY_REFS), shape.arena) {
        summariser.notice_entity_ref(reference);
    }
    summariser.notice_entity_ref(attributes.get(attribute::MUTATION_ID));
}

fn scan_approvers(shape: &Shape<'_>, summariser: &mut Summariser<'_>) {
    for span in &shape.spans {
        summariser.notice_approver(span.untaken_attributes.get(attribute::APPROVAL_APPROVER));
    }
    for span in &shape.spans {
        if let Some(resume) = span.resume {
            summariser.notice_approver(resume.approver);
        }
    }
}
