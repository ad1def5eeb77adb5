//! Decision models, guardrails, evaluators, and operations on an agent's memory.

use serde_json::{Value, json};
use untaken_testkit::import::assemble;
use untaken_testkit::rows::select;
use untaken_testkit::spans::{Span, agent, chat, span, tool};

fn openinference(kind: &str, output: Value) -> Value {
    let plain = json!({ "openinference.span.kind": kind, "output.value": output });
    span(2, 1, "check", plain)
}

#[test]
fn each_question_of_a_decision_model_is_a_decision() {
    let answers = json!({ "answers": {
        "next": { "choice": "escalate", "probabilities": { "reply": 0.25, "escalate": 0.75 } },
        "spam": { "noul": 0.25 },
    }});
    let escalation = tool(3, "escalate", json!({}), json!("ok"));
    let run = assemble(&[agent(), openinference("DECISION", answers), escalation]);
    assert_eq!(
        select(&run.decisions, "name, kind, actions, evidence"),
        ["next tool 1 recorded", "spam route 0 inferred"]
    );
    assert_ne!(run.decisions[0].decision_id, run.decisions[1].decision_id);
    assert_eq!(
        select(&run.candidates, "name, score, selected"),
        [
            "escalate 0.75 true",
            "reply 0.25 false",
            "no 0.75 true",
            "yes 0.25 false"
        ]
    );
}

#[test]
fn a_guardrails_verdict_is_a_policy_outcome_if_it_has_one_meaning() {
    let cases = [
        (json!({ "passed": true }), "allow"),
        (json!({ "tripwire_triggered": true }), "deny"),
        (json!({ "tripwire_triggered": false }), "allow"),
        (json!({ "action": "REDACT" }), "transform"),
        (json!({ "valid": true, "blocked": true }), "deny"),
        (json!("blocked"), "deny"),
        (json!(true), "-"),
        (json!("Here is your answer"), "-"),
    ];
    for (output, outcome) in cases {
        let run = assemble(&[agent(), openinference("GUARDRAIL", output.clone())]);
        let expected = format!("check guardrail {outcome}");
        assert_eq!(
            select(&run.decisions, "name, source, policy_outcome"),
            [expected],
            "{output}"
        );
    }
}

#[test]
fn a_guardrail_that_crashed_gave_no_verdict() {
    let crashed = openinference("GUARDRAIL", json!("")).failing("timed out");
    let run = assemble(&[agent(), crashed]);
    assert_eq!(select(&run.decisions, "policy_outcome"), ["-"]);
}

#[test]
fn an_evaluators_verdict_is_a_note() {
    let cases = [
        (json!(0.5), "check - 0.5 -"),
        (json!("Hallucinated"), "check hallucinated - -"),
        (json!({ "passed": false }), "check fail - -"),
        (
            json!({ "name": "tone", "score": 1, "label": "ok", "explanation": "mail ada@example.com" }),
            "tone ok 1.0 mail <email:",
        ),
    ];
    for (output, note) in cases {
        let run = assemble(&[agent(), openinference("EVALUATOR", output)]);
        let notes = select(&run.notes, "name, label, score, text");
        assert!(notes.len() == 1 && notes[0].starts_with(note), "{notes:?}");
    }
}

#[test]
fn feedback_on_a_span_is_a_note_on_that_step_or_on_the_run() {
    let feedback = json!({
        "evaluations.0.evaluation.name": "relevance",
        "evaluations.0.evaluation.score": 1,
        "trace.annotations.0.annotation.name": "review",
        "trace.annotations.0.annotation.label": "good",
    });
    let run = assemble(&[agent(), openinference("TOOL", json!("ok")).with(feedback)]);
    assert_eq!(
        select(&run.notes, "span_id, name, label, score"),
        ["- review good -", "0000000000000002 relevance - 1.0"]
    );
}

#[test]
fn the_platforms_guardrails_and_evaluators_are_read_too() {
    let forms = [
        (
            "langfuse.observation.type",
            "langfuse.observation.output",
            "guardrail",
            "evaluator",
        ),
        (
            "mlflow.spanType",
            "mlflow.spanOutputs",
            "\"GUARDRAIL\"",
            "\"EVALUATOR\"",
        ),
    ];
    for (kind_key, output_key, guardrail, evaluator) in forms {
        let run = assemble(&[
            agent(),
            span(
                2,
                1,
                "screen",
                json!({ kind_key: guardrail, output_key: { "blocked": true } }),
            ),
            span(
                3,
                1,
                "judge",
                json!({ kind_key: evaluator, output_key: { "score": 0.5 } }),
            ),
        ]);
        assert_eq!(
            select(&run.decisions, "name, policy_outcome"),
            ["screen deny"],
            "{kind_key}"
        );
        assert_eq!(
            select(&run.notes, "name, score"),
            ["judge 0.5"],
            "{kind_key}"
        );
    }
}

fn memory(number: u64, operation: &str) -> Value {
    let plain = json!({
        "gen_ai.operation.name": operation,
        "gen_ai.memory.store.id": "preferences",
        "gen_ai.memory.records": [{ "content": "Pays with card CARD-7731" }],
    });
    span(number, 1, operation, plain)
}

#[test]
fn memory_operations_are_reads_and_writes() {
    let run = assemble(&[
        agent(),
        memory(2, "search_memory"),
        tool(
            3,
            "charge_card",
            json!({ "card": "CARD-7731" }),
            json!("ok"),
        ),
        memory(4, "upsert_memory"),
        memory(5, "delete_memory_store"),
    ]);
    assert_eq!(
        select(&run.actions, "name, effect, status"),
        [
            "search_memory read success",
            "charge_card irreversible success",
            "upsert_memory reversible success",
            "delete_memory_store irreversible success",
        ]
    );
    assert_eq!(run.influences[0].from_span_id, Some(run.actions[0].span_id));
}

#[test]
fn a_memory_span_does_not_show_that_tools_have_spans() {
    let call =
        json!({ "type": "tool_call", "id": "call-1", "name": "issue_refund", "arguments": {} });
    let request = chat(
        3,
        json!({ "gen_ai.output.messages": [{ "role": "assistant", "parts": [call] }] }),
    );
    let run = assemble(&[agent(), memory(2, "search_memory"), request]);
    assert_eq!(
        select(&run.actions, "name, status"),
        ["search_memory success", "issue_refund unknown"]
    );
}
