//! What is said about retrievals and guardrails: in a run's story, in a diff, and in a what-if.

use serde_json::{Value, json};
use untaken_model::Run;
use untaken_reports::diff::RunDiff;
use untaken_reports::whatif::{RetrievalLimits, WhatIf, WhatIfReport};
use untaken_testkit::captures::Capture;
use untaken_testkit::import::assemble;
use untaken_testkit::spans::{agent, span};
use untaken_wording::{Story, whatif};

const CUTOFF: &str = "llamaindex-cutoff-openinference";
const RERANK: &str = "llamaindex-rerank-openinference";
const UNEXPLAINED: &str = "langgraph-retriever-openinference";

fn captured(name: &str) -> Run {
    Capture::named(&format!("decisions/{name}")).runs.remove(0)
}

fn with_documents(documents: Value) -> Run {
    let plain =
        json!({ "gen_ai.operation.name": "retrieval", "gen_ai.retrieval.documents": documents });
    assemble(&[agent(), span(2, 1, "search", plain)])
}

#[test]
fn each_document_is_told_with_what_became_of_it() {
    let run = captured(CUTOFF);
    let story = Story::new(&run);
    let retrieval = story.retrieval_of(&run.observations[0]).unwrap();
    let lines = story.describe_documents(retrieval);
    let fates: Vec<&str> = lines.iter().map(|line| line.fate.as_str()).collect();
    assert_eq!(
        fates[..4],
        [
            "was in the prompt and lent no value~",
            "lent a value to create_replacement_order (step 2)~",
            "was in the prompt and lent no value~",
            "below threshold",
        ]
    );
    assert!(!story.describe_alternatives().contains("kb-"));
}

#[test]
fn a_guardrail_is_among_the_permissions_and_is_not_counted_as_a_call() {
    let plain = json!({ "openinference.span.kind": "GUARDRAIL", "output.value": "blocked" });
    let run = assemble(&[agent(), span(2, 1, "screen", plain)]);
    assert_eq!(
        Story::new(&run).describe_permissions(),
        "guardrail screen denied the content"
    );
}

#[test]
fn a_diff_names_the_documents_and_editions_that_differ() {
    let a = with_documents(
        json!([{ "id": "kb-1", "text": "30 days" }, { "id": "kb-2", "text": "Yes" }]),
    );
    let b = with_documents(
        json!([{ "id": "kb-1", "text": "60 days" }, { "id": "kb-3", "text": "No" }]),
    );
    let diff = RunDiff::new([&[a], &[b]]);
    let changes = diff.steps.iter().flat_map(|step| &step.changes);
    let texts: Vec<String> = changes
        .map(|change| format!("{} | {}", change.a, change.b))
        .collect();
    assert_eq!(texts, ["kb-2 | kb-3", "kb-1 | kb-1 with another text"]);
}

#[test]
fn a_run_that_was_stored_without_its_documents_is_the_same_run() {
    let new = captured(CUTOFF);
    let mut old = new.clone();
    old.decisions.retain(|decision| !decision.is_retrieval());
    old.candidates.retain(|candidate| !candidate.is_document());
    assert_eq!(RunDiff::new([&[old], &[new]]).same, Some(true));
}

fn try_limits(run: &Run, threshold: Option<f64>, top_k: Option<u32>) -> WhatIfReport {
    let limits = RetrievalLimits {
        threshold,
        top_k,
        name: None,
    };
    let mut whatif = WhatIf::new(None, Some(limits));
    whatif.add(run);
    whatif.finish()
}

#[test]
fn other_limits_drop_and_add_documents() {
    let cases = [
        (CUTOFF, Some(0.3), None, ""),
        (
            CUTOFF,
            Some(0.6),
            None,
            "drops kb-214, which lent a value; drops kb-330",
        ),
        (CUTOFF, Some(0.162), None, "adds kb-118; adds kb-452"),
        (CUTOFF, Some(0.1), Some(4), "adds kb-452"),
        // The threshold that dropped the others stays.
        (CUTOFF, None, Some(5), ""),
        (UNEXPLAINED, None, Some(4), "adds kb-118"),
        // The reranker put kb-214 first.
        (RERANK, None, Some(1), "drops kb-101; drops kb-330"),
        (RERANK, Some(0.1), None, ""),
        (
            RERANK,
            None,
            Some(6),
            "adds kb-118; adds kb-452; adds kb-507",
        ),
    ];
    for (capture, threshold, top_k, expected) in cases {
        let report = try_limits(&captured(capture), threshold, top_k);
        let changes = report.changes.iter();
        let texts: Vec<String> = changes
            .map(|change| whatif::describe_change(&change.key))
            .collect();
        assert_eq!(
            texts.join("; "),
            expected,
            "{capture} {threshold:?} {top_k:?}"
        );
    }
}

#[test]
fn documents_that_a_reranker_did_not_place_are_counted_and_not_named() {
    let report = try_limits(&captured(RERANK), None, Some(4));
    assert!(report.changes.is_empty());
    let retrievals = report.retrievals.unwrap();
    assert_eq!(
        (
            retrievals.changed,
            retrievals.documents_added,
            retrievals.unknown_additions
        ),
        (1, 1, 1)
    );
}

#[test]
fn no_threshold_is_tried_on_distances_or_missing_scores() {
    let lists = [
        json!([{ "id": "kb-1", "score": 0.1 }, { "id": "kb-2", "score": 0.9 }]),
        json!([{ "id": "kb-1" }, { "id": "kb-2" }]),
    ];
    for documents in lists {
        let run = with_documents(documents);
        assert!(try_limits(&run, Some(0.5), None).is_empty());
        assert_eq!(try_limits(&run, None, Some(1)).changes.len(), 1);
    }
}

#[test]
fn documents_of_one_name_are_told_apart_by_rank() {
    let run = with_documents(json!([
        { "id": "kb-1", "text": "30 days" },
        { "id": "kb-1", "text": "60 days" },
        { "id": "kb-2", "text": "Yes" },
    ]));
    let report = try_limits(&run, None, Some(1));
    let changes = report.changes.iter();
    let texts: Vec<String> = changes
        .map(|change| whatif::describe_change(&change.key))
        .collect();
    assert_eq!(texts, ["drops kb-1 (rank 2)", "drops kb-2"]);
}
