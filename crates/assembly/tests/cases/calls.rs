//! How tool calls are joined to the model calls that asked for them, and how they get an effect.

use serde_json::{Value, json};
use untaken_model::Effect;
use untaken_testkit::import::{Import, assemble};
use untaken_testkit::rows::select;
use untaken_testkit::spans::{Span, agent, chat, event, tool};

/// A model call whose reply is these tool calls.
fn chat_asking_for(number: u64, calls: &[Value]) -> Value {
    let reply = json!({ "role": "assistant", "parts": calls });
    chat(number, json!({ "gen_ai.output.messages": [reply] }))
}

fn tool_call(call_id: &str, name: &str, arguments: Value) -> Value {
    json!({ "type": "tool_call", "id": call_id, "name": name, "arguments": arguments })
}

#[test]
fn calls_without_ids_are_joined_by_name_arguments_and_order() {
    let request = |call_id, order| tool_call(call_id, "get_order", json!({ "order": order }));
    let execution = |number, order| tool(number, "get_order", json!({ "order": order }), json!({}));

    let run = assemble(&[
        agent(),
        chat_asking_for(2, &[request("call_a", 1), request("call_b", 2)]),
        execution(3, 2),
        execution(4, 1),
        chat_asking_for(5, &[request("call_c", 1)]),
        execution(6, 1),
    ]);
    assert_eq!(
        select(&run.actions, "call_id"),
        ["call_b", "call_a", "call_c"]
    );
}

fn chat_asking_for_refund() -> Value {
    let refund = tool_call("call_1", "issue_refund", json!({ "amount": 49 }));
    let offered = json!([{ "name": "issue_refund" }, { "name": "send_email" }]);
    chat_asking_for(2, &[refund]).with(json!({ "gen_ai.tool.definitions": offered }))
}

/// Asserts that the refused refund is a decision with no action.
#[track_caller]
fn check_refusal(spans: &[Value], evidence: &str) {
    let run = assemble(spans);
    assert_eq!(run.actions, []);

    let refusals: Vec<_> = run
        .decisions
        .iter()
        .filter(|decision| decision.policy_outcome.is_some())
        .collect();
    assert_eq!(
        select(&refusals, "policy_outcome, actions, evidence"),
        [format!("deny 0 {evidence}")]
    );

    let candidates = run
        .candidates
        .iter()
        .filter(|candidate| candidate.decision_id == refusals[0].decision_id);
    assert_eq!(
        select(candidates, "name, reason"),
        ["issue_refund forbidden_by_policy"]
    );
}

#[test]
fn a_refused_call_that_leaves_no_span_is_read_from_an_event() {
    let verdict = json!({
        "gen_ai.tool.call.decision.outcome": "deny",
        "gen_ai.tool.name": "issue_refund",
        "gen_ai.tool.call.id": "call_1",
    });
    let root = agent().set("events", event("gen_ai.tool.call.decision", verdict));
    check_refusal(&[root, chat_asking_for_refund()], "recorded");
}

#[test]
fn a_refused_call_that_leaves_no_span_is_inferred_from_what_the_model_is_told() {
    let response = json!({
        "type": "tool_call_response",
        "id": "call_1",
        "response": "The tool call was denied.",
    });
    let messages = json!([{ "role": "tool", "parts": [response] }]);
    let next_chat = chat(3, json!({ "gen_ai.input.messages": messages }));
    check_refusal(&[agent(), chat_asking_for_refund(), next_chat], "inferred");
}

#[test]
fn effects_are_declared_by_configuration_or_mcp_before_they_are_guessed() {
    let config = "[actions]\nread = ['get_*']\nirreversible = ['get_and_forget']";
    let offered = json!([{ "name": "post_count", "annotations": { "readOnlyHint": true } }]);
    let call = |number, name| tool(number, name, json!({}), json!({}));
    let spans = [
        agent(),
        chat(2, json!({ "gen_ai.tool.definitions": offered })),
        call(3, "get_and_forget"),
        call(4, "get_order"),
        call(5, "post_count"),
        call(6, "send_email"),
    ];

    let run = Import::with_config(config).add_spans(&spans).run();
    let effects: Vec<Effect> = run.actions.iter().map(|action| action.effect).collect();
    assert_eq!(
        effects,
        [
            Effect::Irreversible,
            Effect::Read,
            Effect::Read,
            Effect::Irreversible
        ]
    );
    let guessed = run
        .actions
        .iter()
        .filter(|action| action.is_inferred("effect"));
    assert_eq!(select(guessed, "name"), ["send_email"]);
}
