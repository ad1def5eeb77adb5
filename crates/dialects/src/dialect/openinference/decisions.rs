//! The OpenInference spans that choose or judge: retrievers, rerankers, decision models, guardrails
//! and evaluators.

use untaken_model::PolicyOutcome;
use untaken_privacy::Raw;

use crate::documents::{DocumentStep, DocumentStepKind, read_documents};
use crate::judgements::{self, EvaluatedSubject, GuardrailVerdict};
use crate::span_reader::SpanReader;

/// Attributes that attach feedback to any span: their prefix, the key of each item, and its subject.
const FEEDBACK_LISTS: &[(&str, &str, EvaluatedSubject)] = &[
    (
        "evaluations.",
        "evaluation",
        EvaluatedSubject::ReportingSpan,
    ),
    (
        "annotations.",
        "annotation",
        EvaluatedSubject::ReportingSpan,
    ),
    ("trace.evaluations.", "evaluation", EvaluatedSubject::Run),
    ("trace.annotations.", "annotation", EvaluatedSubject::Run),
];

pub(super) fn read<'a>(span: &mut SpanReader<'a>, kind: Raw<'a>, input: Raw<'a>, output: Raw<'a>) {
    read_feedback(span);
    let kinds = ["RETRIEVER", "DECISION", "GUARDRAIL", "EVALUATOR", "CHAIN"];
    match kind.among(&kinds) {
        Some("RETRIEVER") => span.document_step().query = input,
        Some("DECISION") => read_decision_model(span, input, output),
        Some("GUARDRAIL") => read_guardrail(span, output),
        Some("EVALUATOR") if span.facts.evaluations.is_empty() => span.report_evaluator(output),
        // LlamaIndex's span has its documents only as Python reprs, but its name says what it does.
        Some("CHAIN") if span.facts.name.starts_with("SimilarityPostprocessor.") => {
            span.document_step().kind = DocumentStepKind::ScoreCutoff;
        }
        _ => {}
    }
    // LlamaIndex puts these on whichever span is current, which may be a tool's.
    if span.has_prefix("reranker.") || kind.is("RERANKER") {
        read_reranker(span);
    }
}

fn read_reranker(span: &mut SpanReader<'_>) {
    let reranker = span.take_nested("reranker.");
    let input = read_documents(reranker.get("input_documents"), span.arena);
    let output = read_documents(reranker.get("output_documents"), span.arena);
    *span.document_step() = DocumentStep {
        kind: DocumentStepKind::Rerank,
        query: reranker.get("query"),
        input,
        output,
        top_k: reranker.get("top_k").integer(),
    };
}

fn read_decision_model<'a>(span: &mut SpanReader<'a>, input: Raw<'a>, output: Raw<'a>) {
    let model_name = span.take_any(&[
        "decision.response.model_name",
        "decision.model_name",
        "decision.request.model_name",
    ]);
    let input_tokens = span.take_token_count(&["decision.token_count.input"]);
    let output_tokens = span.take_token_count(&["decision.token_count.output"]);
    span.discard(&["decision.provider", "decision.system"]);

    let facts = &mut span.facts;
    facts.model.name.fill(model_name);
    facts.model.usage.input = input_tokens.or(facts.model.usage.input);
    facts.model.usage.output = output_tokens.or(facts.model.usage.output);
    // The model was not offered tools, so no later call is to be taken for its request.
    facts.model.output_parts = Some(Vec::new());
    facts.choices = judgements::read_choices(input, output, span.arena);
    facts.tool.arguments = input.json(span.arena).get("state");
}

fn read_guardrail<'a>(span: &mut SpanReader<'a>, output: Raw<'a>) {
    span.report_guardrail(output);
    // Bedrock lists the guardrails that stepped in, and makes the span an error if one blocked.
    let metadata = span.take("metadata").json(span.arena);
    let interventions = metadata.get("intervening_guardrails");
    if !interventions.is_list() {
        return;
    }
    let outcome = if interventions.size() == 0 {
        PolicyOutcome::Allow
    } else if span.facts.failure.has_error_status {
        PolicyOutcome::Deny
    } else {
        PolicyOutcome::Transform
    };
    span.facts.guardrail = Some(span.arena.alloc(GuardrailVerdict {
        outcome: Some(outcome),
        explanation: Raw::NULL,
    }));
}

fn read_feedback(span: &mut SpanReader<'_>) {
    for &(prefix, key, subject) in FEEDBACK_LISTS {
        if !span.has_prefix(prefix) {
            continue;
        }
        for item in span.take_nested(prefix).items() {
            let feedback = item.get(key);
            let evaluation = judgements::read_evaluation(Raw::NULL, feedback, subject, span.arena);
            span.facts.evaluations.extend(evaluation);
        }
    }
}
