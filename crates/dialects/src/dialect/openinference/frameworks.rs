//! What differs among the frameworks that OpenInference instruments.

use untaken_model::Role;
use untaken_privacy::Raw;

use crate::span_reader::SpanReader;

/// A span is often named for an agent or a tool and the method that ran it.
const METHOD_SUFFIXES: &[&str] = &[
    ".run",
    ".arun",
    ".__call__",
    ".acall",
    ".forward",
    ".aforward",
    ".kickoff",
    "._execute_core",
];

pub(super) fn without_method(span_name: Raw<'_>) -> Raw<'_> {
    let stripped = METHOD_SUFFIXES
        .iter()
        .find_map(|suffix| span_name.strip_suffix(suffix).some());
    stripped.unwrap_or(span_name)
}

/// The role of a span whose kind is misleading.
pub(super) fn corrected_role(span: &SpanReader<'_>, kind: Raw<'_>) -> Option<Role> {
    let name = span.facts.name;
    if is_dspy(span) {
        // ReAct adds a tool with which the model ends the loop.
        let ends_loop =
            kind.is("TOOL") && without_method(name).among(&["submit", "finish"]).is_some();
        if ends_loop {
            return Some(Role::Other);
        }
        if kind.is("CHAIN") && without_method(name).is("ReAct") {
            return Some(Role::Agent);
        }
    }
    // LlamaIndex gives this kind to every method of a model, even one that only builds a request.
    let only_prepares = kind.is("LLM") && name.contains("._prepare_");
    only_prepares.then_some(Role::Other)
}

/// An agent's answer, for a framework whose model calls do not show it. Otherwise null.
pub(super) fn reply<'a>(span: &SpanReader<'a>, output: Raw<'a>) -> Raw<'a> {
    if !is_dspy(span) {
        return Raw::NULL;
    }
    // The other fields repeat every result.
    let prediction = output.json(span.arena);
    if !prediction.is_map() {
        return Raw::NULL;
    }
    prediction.without(&["history", "trajectory", "reasoning"], span.arena)
}

fn is_dspy(span: &SpanReader<'_>) -> bool {
    span.facts.scope.ends_with(".dspy")
}
