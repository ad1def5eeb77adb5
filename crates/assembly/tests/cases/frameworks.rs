//! Shapes that particular frameworks give to their traces, and that no capture has.

use serde_json::{Value, json};
use untaken_testkit::import::assemble;
use untaken_testkit::rows::select;
use untaken_testkit::spans::{Span, agent, chat, id, span, tool};

const TASK: &str = "Look up invoice INV-20931 for me";

fn chat_asking_for(number: u64, name: &str, arguments: Value) -> Value {
    let call = json!({ "type": "tool_call", "id": format!("call_{number}"), "name": name, "arguments": arguments });
    chat(
        number,
        json!({ "gen_ai.output.messages": [{ "role": "assistant", "parts": [call] }] }),
    )
}

#[test]
fn a_tool_with_a_display_name_is_one_action_under_the_name_that_the_model_used() {
    let arguments = json!({ "task": TASK });
    let run = assemble(&[
        agent(),
        chat_asking_for(2, "delegate_work_to_coworker", arguments.clone()),
        tool(3, "Delegate work to coworker", arguments, json!("Paid")),
    ]);
    assert_eq!(
        select(run.actions, "name, call_id"),
        ["delegate_work_to_coworker call_2"]
    );
}

#[test]
fn the_prompt_of_a_sub_agent_beside_its_tool_call_is_not_the_users() {
    let arguments = json!({ "task": TASK });
    let member = json!({ "openinference.span.kind": "AGENT", "input.value": TASK });
    let prompt = json!({ "gen_ai.input.messages": [{ "role": "user", "content": TASK }] });
    let invoice = json!({ "invoice_id": "INV-20931" });
    let run = assemble(&[
        agent().with(
            json!({ "gen_ai.input.messages": [{ "role": "user", "content": "Am I paid up?" }] }),
        ),
        chat_asking_for(2, "delegate_task_to_member", arguments.clone()),
        tool(3, "delegate_task_to_member", arguments, json!("Paid")),
        span(4, 1, "billing.run", member).during(40, 70),
        chat_asking_for(5, "get_invoice", invoice.clone())
            .with(prompt)
            .set("parentSpanId", id(4)),
        tool(6, "get_invoice", invoice, json!({})).set("parentSpanId", id(4)),
    ]);
    assert_eq!(
        select(run.actions, "kind, agent"),
        ["subagent clerk", "tool billing"]
    );
    assert_eq!(run.influences, []);
}

#[test]
fn a_hand_off_with_a_span_for_its_tool_too_counts_once() {
    let handoff =
        json!({ "gen_ai.operation.name": "agent_handoff", "gen_ai.handoff.to_agent": "Billing" });
    let transfer = tool(2, "transfer_to_billing", json!({}), json!("ok"));
    let run = assemble(&[agent(), transfer, span(3, 1, "handoff", handoff)]);
    assert_eq!(select(run.actions, "name"), ["transfer_to_billing"]);
}

#[test]
fn reading_an_mcp_resource_is_one_observation() {
    let read = |number, parent| {
        span(
            number,
            parent,
            "resources/read",
            json!({ "mcp.method.name": "resources/read" }),
        )
    };
    let run = assemble(&[agent(), read(2, 1), read(3, 2)]);
    assert_eq!(select(run.observations, "source"), ["resources/read"]);
    assert_eq!(run.actions, []);
}

#[test]
fn a_step_that_repeats_a_tools_arguments_and_calls_no_model_is_not_a_sub_agent() {
    let arguments = json!({ "query": TASK });
    let step = json!({ "openinference.span.kind": "AGENT", "input.value": TASK });
    let run = assemble(&[
        agent(),
        chat_asking_for(2, "search", arguments.clone()),
        tool(3, "search", arguments, json!("Paid")),
        span(4, 1, "agent_scratchpad", step),
        chat(5, json!({})),
    ]);
    assert_eq!(select(run.actions, "kind"), ["tool"]);
}
