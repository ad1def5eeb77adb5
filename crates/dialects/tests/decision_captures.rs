//! Holds the captures of retrievals and of a decision model to their `expected.json`.

use serde_json::{Value, json};
use untaken_model::{Candidate, DecisionKind, Origin, Run, Status};
use untaken_testkit::captures::{Capture, items, text};
use untaken_testkit::rows::select;

fn retrieval_captures() -> Vec<Capture> {
    let mut captures = Capture::all_in("decisions");
    captures.retain(|capture| capture.expected["documents"].is_array());
    assert_eq!(captures.len(), 6);
    captures
}

fn only_run(capture: &Capture) -> &Run {
    assert_eq!(capture.runs.len(), 1, "{}", capture.name);
    &capture.runs[0]
}

fn documents(run: &Run) -> Vec<&Candidate> {
    run.candidates
        .iter()
        .filter(|row| row.is_document())
        .collect()
}

/// Two parsers may read the last digit of a float differently.
fn rounded(score: Option<f64>) -> Option<String> {
    score.map(|score| format!("{score:.12}"))
}

#[test]
fn each_search_is_one_context_decision_and_one_observation() {
    for capture in retrieval_captures() {
        let run = only_run(&capture);
        let decisions = run.decisions.iter();
        let contexts: Vec<_> = decisions
            .filter(|row| row.kind == DecisionKind::Context)
            .collect();
        assert_eq!(contexts.len(), 1, "{}", capture.name);
        assert_eq!(
            select(&run.observations, "span_id, result_use"),
            [format!("{} used", contexts[0].decision_id)],
            "{}",
            capture.name
        );
    }
}

#[test]
fn each_document_has_its_rank_its_score_and_its_fate() {
    for capture in retrieval_captures() {
        let mut expected = Vec::new();
        for document in items(&capture.expected["documents"]) {
            if document["in_telemetry"] == false {
                continue;
            }
            // A reranker reports only the documents that it kept.
            let reranked = if document["kept"] == true {
                document
            } else {
                &Value::Null
            };
            expected.push(json!([
                document["id"],
                document["rank"],
                rounded(document["score"].as_f64()),
                document["kept"],
                document["used"],
                reranked["rerank_rank"],
                reranked["rerank_score"].as_f64(),
            ]));
        }

        let mut found = Vec::new();
        for document in documents(only_run(&capture)) {
            found.push(json!([
                document.name,
                document.rank,
                rounded(document.score),
                document.selected,
                document.used,
                document.rerank_rank,
                document.rerank_score,
            ]));
        }
        assert_eq!(found, expected, "{}", capture.name);
    }
}

#[test]
fn a_dropped_document_has_a_reason_only_where_the_record_shows_one() {
    let cases = [
        ("llamaindex-query-openinference", "outranked top_k 3"),
        ("llamaindex-rerank-openinference", "outranked top_k 3"),
        ("llamaindex-cutoff-openinference", "below_threshold - -"),
        ("llamaindex-retrieval-otel-genai", "- - -"),
        ("langgraph-retriever-openinference", "- - -"),
    ];
    for (name, reason) in cases {
        let capture = Capture::named(&format!("decisions/{name}"));
        let mut dropped = documents(only_run(&capture));
        dropped.retain(|document| !document.selected);
        let reasons = select(dropped, "reason, constraint_name, constraint_limit");
        assert_eq!(reasons, [reason; 3], "{name}");
    }
}

#[test]
fn the_kept_documents_are_in_the_prompt_and_have_the_same_digests_in_every_framework() {
    let mut first_digests = None;
    for capture in retrieval_captures() {
        let mut kept = documents(only_run(&capture));
        kept.retain(|document| document.selected);
        assert_eq!(select(&kept, "in_prompt"), ["true"; 3], "{}", capture.name);

        let digests = select(&kept, "digest");
        assert!(
            digests[0] != digests[1] && digests[0] != "-",
            "{}",
            capture.name
        );
        assert_eq!(
            &digests,
            first_digests.get_or_insert(digests.clone()),
            "{}",
            capture.name
        );
    }
}

#[test]
fn the_write_names_the_document_that_its_argument_came_from() {
    for capture in retrieval_captures() {
        let run = only_run(&capture);
        let write = run.actions[1].span_id;
        let influences = run.influences.iter().filter(|row| row.to_span_id == write);
        assert_eq!(
            select(influences, "argument, source, document, is_first"),
            [
                "order_id user - true",
                "part_number observation kb-214 true",
                "part_number action - false",
                "notify_email user - true",
            ],
            "{}",
            capture.name
        );
    }
}

#[test]
fn every_capture_has_its_calls_and_tokens_and_names_nobody() {
    for capture in Capture::all_in("decisions") {
        let name = &capture.name;
        let expected = &capture.expected;
        let run = only_run(&capture);
        let calls = items(&expected["tool_calls"]);
        assert_eq!(run.actions.len(), calls.len(), "{name}");
        for (action, call) in run.actions.iter().zip(calls) {
            assert_eq!(action.name, text(&call["name"]), "{name}");
            assert_eq!(json!(action.call_id), call["call_id"], "{name}");
            assert_eq!(action.status, Status::Success, "{name}");
            let arguments: Value = action.args.as_deref().unwrap().parse().unwrap();
            let keys = |value: &Value| {
                value
                    .as_object()
                    .map(|map| map.keys().cloned().collect::<Vec<_>>())
            };
            assert_eq!(keys(&arguments), keys(&call["arguments"]), "{name}");
        }

        let overview = &run.overview;
        assert_eq!(
            overview.model_calls as usize,
            items(&expected["model_calls"]).len(),
            "{name}"
        );
        let tokens = json!({
            "input": overview.input_tokens,
            "output": overview.output_tokens,
            "cached_input": overview.cached_input_tokens.unwrap_or(0),
        });
        assert_eq!(tokens, expected["tokens"], "{name}");
        assert_eq!(select(&run.gaps, "kind, detail"), [""; 0], "{name}");

        let rows = format!("{run:?}");
        for (_, value) in expected["pii"].as_object().unwrap() {
            assert!(!rows.contains(text(value)), "{name}: {value}");
        }
    }
}

#[test]
fn a_decision_model_gives_an_envelope_with_each_probability_as_a_score() {
    let capture = Capture::named("decisions/typesafe-decision-openinference");
    let run = only_run(&capture);
    assert_eq!(
        select(&run.decisions, "name, source, model, actions, evidence"),
        ["queue decision_model jev-1.13.0 1 recorded"]
    );
    assert_eq!(
        select(
            &run.candidates,
            "name, rank, score, selected, reason, fields"
        ),
        [
            r#"billing 1 0.61 true - {"confidence":0.48}"#,
            "technical 2 0.27 false outranked -",
            "account 3 0.09 false outranked -",
            "sales 4 0.03 false outranked -",
        ]
    );
    assert_eq!(
        run.actions[0].decision_id,
        Some(run.decisions[0].decision_id)
    );

    let sources: Vec<Origin> = run.influences.iter().map(|row| row.source).collect();
    assert_eq!(select(&run.influences, "argument"), ["ticket_id", "queue"]);
    assert_eq!(sources, [Origin::User, Origin::Decision]);
}
