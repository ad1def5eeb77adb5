//! What Genkit and VoltAgent send beyond their captures, in the forms that their sources define.

use serde_json::{Value, json};
use untaken_model::{GapKind, Run};
use untaken_testkit::captures::Capture;
use untaken_testkit::import::assemble;
use untaken_testkit::rows::{cells, select};
use untaken_testkit::spans::{Span, event, span};

const TOKENS: &str = "model_calls, input_tokens, output_tokens";

fn has_gap(run: &Run, kind: GapKind) -> bool {
    run.gaps.iter().any(|gap| gap.kind == kind)
}

fn genkit(number: u64, subtype: &str, name: &str, output: Value) -> Value {
    let plain = json!({
        "genkit:type": "action",
        "genkit:metadata:subtype": subtype,
        "genkit:name": name,
        "genkit:input": "{}",
        "genkit:output": output.to_string(),
    });
    span(number, u64::from(number > 1), name, plain)
}

fn genkit_flow() -> Value {
    genkit(1, "flow", "support", json!("done")).during(10, 1000)
}

fn genkit_asks_for_refund() -> Value {
    let request = json!({ "toolRequest": { "name": "issue_refund", "ref": "0", "input": {} } });
    let reply = json!({ "message": { "role": "model", "content": [request] } });
    genkit(2, "model", "small", reply)
}

#[test]
fn a_genkit_tool_is_one_call_under_the_name_that_the_model_knows() {
    for (subtype, name, output) in [
        ("tool", "billing/issue_refund", json!({ "ok": true })),
        (
            "tool.v2",
            "issue_refund",
            json!({ "output": { "ok": true } }),
        ),
    ] {
        let call = genkit(3, subtype, name, output);
        let run = assemble(&[genkit_flow(), genkit_asks_for_refund(), call]);
        assert_eq!(
            select(&run.actions, "name, status, result_summary"),
            [r#"issue_refund success {"ok":true}"#]
        );
    }
}

#[test]
fn a_genkit_interrupt_is_not_a_failure() {
    let exception = event(
        "exception",
        json!({ "exception.type": "ToolInterruptError" }),
    );
    let call = genkit(3, "tool", "issue_refund", Value::Null)
        .failing("")
        .set("events", exception);
    let run = assemble(&[genkit_flow(), genkit_asks_for_refund(), call]);
    assert_eq!(cells(&run.overview, "status"), "awaiting_approval");
    assert_eq!(run.overview.commitment_span_id, None);
}

#[test]
fn a_genkit_agent_that_caught_its_error_has_failed() {
    let output = json!({ "finishReason": "failed", "error": { "message": "no quota" } });
    let run = assemble(&[genkit(1, "agent", "support", output)]);
    assert_eq!(cells(&run.overview, "status"), "failed");
}

#[test]
fn genkit_counts_thoughts_and_not_characters() {
    let usage = json!({
        "inputTokens": 100, "outputTokens": 10, "thoughtsTokens": 5, "totalTokens": 115,
        "inputCharacters": 400, "outputCharacters": 40,
    });
    let call = genkit(2, "model", "small", json!({ "usage": usage }));
    let run = assemble(&[genkit_flow(), call]);
    assert_eq!(cells(&run.overview, TOKENS), "1 100 15");
}

fn voltagent(number: u64, plain: Value) -> Value {
    let common = json!({ "entity.type": "agent", "entity.name": "clerk", "operation.id": "op" });
    span(number, u64::from(number > 1), "step", common).with(plain)
}

fn voltagent_root(usage: Value) -> Value {
    let root = voltagent(1, json!({ "agent.state": "completed" }));
    root.with(usage).during(10, 1000)
}

fn voltagent_loop() -> Value {
    let plain = json!({
        "span.type": "llm",
        "llm.attempt": 1,
        "llm.tools": "get_order,issue_refund",
        "llm.finish_reason": "stop",
        "llm.usage.prompt_tokens": 100,
        "llm.usage.completion_tokens": 10,
    });
    voltagent(2, plain).during(20, 900)
}

#[test]
fn a_voltagent_loop_of_one_call_is_an_ordinary_model_call() {
    let total = json!({ "usage.prompt_tokens": 100, "usage.completion_tokens": 10 });
    let run = assemble(&[voltagent_root(total), voltagent_loop()]);
    assert_eq!(cells(&run.overview, TOKENS), "1 100 10");
    assert_eq!(
        select(&run.candidates, "name"),
        ["get_order", "issue_refund"]
    );
    assert_eq!(run.gaps, []);
}

#[test]
fn the_last_call_of_a_voltagent_loop_does_not_pass_for_its_total() {
    let call = voltagent(3, json!({ "span.type": "tool", "tool.name": "get_order" }));
    let run = assemble(&[voltagent_root(json!({})), voltagent_loop(), call]);
    assert_eq!(cells(&run.overview, TOKENS), "1 - -");
    assert!(has_gap(&run, GapKind::ModelCallsMerged));
}

#[test]
fn a_call_beside_a_voltagent_loop_adds_its_own_tokens() {
    let total = json!({ "usage.prompt_tokens": 300, "usage.completion_tokens": 30 });
    let title = json!({
        "span.type": "llm", "llm.usage.prompt_tokens": 7, "llm.usage.completion_tokens": 2,
    });
    let run = assemble(&[voltagent_root(total), voltagent_loop(), voltagent(3, title)]);
    assert_eq!(cells(&run.overview, TOKENS), "2 307 32");
}

#[test]
fn no_row_has_the_user_id_that_voltagent_repeats_on_its_spans() {
    let capture = Capture::named("more/voltagent");
    assert!(!format!("{:?}", capture.runs).contains("user-5521"));
}

#[test]
fn a_span_for_a_whole_loop_is_not_the_choice_of_any_call() {
    let capture = Capture::named("more/voltagent");
    assert_eq!(capture.runs[0].decisions, []);
    assert!(capture.actions().all(|action| action.decision_ms.is_none()));
}
