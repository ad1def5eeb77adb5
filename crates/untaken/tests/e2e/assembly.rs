//! Runs that are incomplete, odd or large.

use serde_json::{Value, json};

use crate::harness::{Folder, items};
use crate::spans::*;

#[track_caller]
fn check(spans: &[Value], statement: &str, expected: &[&str]) {
    assert_eq!(Folder::new().import(spans).rows(statement), expected);
}

fn read(number: u64) -> Value {
    tool(number, "get_order", json!({}), json!({}))
}

fn asks_for(name: &str, arguments: Value) -> Value {
    json!({
        "gen_ai.tool.definitions": [{ "name": name }, { "name": "send_email" }],
        "gen_ai.output.messages": [{ "role": "assistant", "parts": [{ "type": "tool_call", "id": "call_1", "name": name, "arguments": arguments }] }],
    })
}

#[test]
fn a_missing_root_or_middle_span_is_a_gap() {
    let gaps = "SELECT status, actions, kind, gaps.span_id FROM runs JOIN gaps USING (run_id) ORDER BY kind";
    check(
        &[read(2), read(3)],
        gaps,
        &[
            "open 2 parent_missing 0000000000000001",
            "open 2 root_missing -",
        ],
    );
    check(
        &[agent(), read(3).set("parentSpanId", id(2))],
        gaps,
        &["success 1 parent_missing 0000000000000002"],
    );
    check(
        &[agent().set("parentSpanId", id(99)), read(2)],
        gaps,
        &["success 1 parent_missing 0000000000000063"],
    );
}

#[test]
fn a_cycle_and_a_deep_tree_are_shown_whole() {
    let cycle = [
        agent(),
        read(2).set("parentSpanId", id(3)),
        span(3, 2, "loop", json!({})),
        span(4, 4, "self", json!({})),
    ];
    check(
        &cycle,
        "SELECT actions, spans, count(*) FROM runs JOIN gaps USING (run_id) WHERE kind = 'parent_cycle' GROUP BY 1, 2",
        &["1 4 2"],
    );
    let deep = (2..5000).map(|number| span(number, number - 1, "step", json!({})));
    let spans: Vec<_> = [agent(), read(5000).set("parentSpanId", id(4999))]
        .into_iter()
        .chain(deep)
        .collect();
    check(
        &spans,
        "SELECT agent, spans FROM actions JOIN runs USING (run_id)",
        &["clerk 5000"],
    );
}

#[test]
fn ten_thousand_spans_are_shown_whole_with_bounded_sources() {
    let step = |n: u64| match n % 2 {
        0 => tool(
            n,
            "get_rate",
            json!({}),
            json!({ "currency": "NOK", "quote_id": format!("Q-{n:05}") }),
        ),
        _ => tool(
            n,
            "get_quote",
            json!({ "currency": "NOK", "quote_id": format!("Q-{:05}", n - 1) }),
            json!({}),
        ),
    };
    let folder = Folder::new();
    folder.import(
        &[agent()]
            .into_iter()
            .chain((2..10_002).map(step))
            .collect::<Vec<_>>(),
    );
    assert!(
        folder
            .run(&["show", RUN])
            .ok()
            .contains("10000. get_quote(")
    );
    let most = "SELECT argument, max(n) FROM (SELECT argument, count(*) n FROM influences GROUP BY argument, to_span_id) GROUP BY 1 ORDER BY 1";
    assert_eq!(folder.rows(most), ["currency 32", "quote_id 1"]);
    assert_eq!(
        folder.rows("SELECT kind, count FROM gaps"),
        ["sources_capped 4968"]
    );
}

#[test]
fn one_span_id_in_two_traces_is_two_spans() {
    check(
        &[agent(), agent().in_run(2)],
        "SELECT count(*), count(DISTINCT span_id) FROM spans",
        &["2 1"],
    );
}

#[test]
fn differing_copies_resolve_by_a_fixed_rule_and_are_counted() {
    let (early, late) = (read(2), read(2).during(20, 29).failing("no"));
    for copies in [[early.clone(), late.clone()], [late, early]] {
        check(
            &[&[agent()], &copies[..]].concat(),
            "SELECT status, gaps.kind, count FROM actions JOIN gaps USING (run_id)",
            &["failed differing_copies 1"],
        );
    }
}

#[test]
fn cached_and_reasoning_tokens_are_parts_and_may_be_sent_as_text() {
    let usage = json!({
        "gen_ai.usage.input_tokens": "100", "gen_ai.usage.output_tokens": "20",
        "gen_ai.usage.cache_read.input_tokens": "60", "gen_ai.usage.reasoning.output_tokens": 5,
    });
    let tokens =
        "SELECT input_tokens, output_tokens, cached_input_tokens, reasoning_tokens FROM runs";
    check(
        &[
            agent().with(usage.clone()),
            chat(2, usage.clone()),
            chat(3, usage.clone()),
        ],
        tokens,
        &["200 40 120 10"],
    );
    check(&[agent().with(usage)], tokens, &["100 20 60 5"]);
    check(&[agent(), chat(2, json!({}))], tokens, &["- - - -"]);
}

#[test]
fn an_interrupt_sent_as_an_error_is_a_wait() {
    let raised = |span: Value| {
        span.failing("paused").set(
            "events",
            event(
                "exception",
                json!({ "exception.type": "langgraph.errors.GraphInterrupt" }),
            ),
        )
    };
    let spans = [
        raised(agent()),
        raised(tool(
            2,
            "issue_refund",
            json!({ "amount": 49 }),
            Value::Null,
        )),
    ];
    check(
        &spans,
        "SELECT status, failed_actions, (SELECT count(*) FROM commitments) FROM runs",
        &["awaiting_approval 0 0"],
    );
}

#[test]
fn a_refused_call_that_leaves_no_span_is_a_decision_with_no_action() {
    let refused = "SELECT policy_outcome, actions, evidence, candidates.name, reason, (SELECT count(*) FROM actions)
                   FROM decisions JOIN candidates USING (run_id, decision_id) WHERE policy_outcome IS NOT NULL";
    let asking = chat(2, asks_for("issue_refund", json!({ "amount": 49 })));
    let verdict = json!({ "gen_ai.tool.call.decision.outcome": "deny", "gen_ai.tool.name": "issue_refund", "gen_ai.tool.call.id": "call_1" });
    let by_event = [
        agent().set("events", event("gen_ai.tool.call.decision", verdict)),
        asking.clone(),
    ];
    check(
        &by_event,
        refused,
        &["deny 0 recorded issue_refund forbidden_by_policy 0"],
    );

    let told = json!([{ "role": "tool", "parts": [{ "type": "tool_call_response", "id": "call_1", "response": "The tool call was denied." }] }]);
    check(
        &[
            agent(),
            asking,
            chat(3, json!({ "gen_ai.input.messages": told })),
        ],
        refused,
        &["deny 0 inferred issue_refund forbidden_by_policy 0"],
    );
}

#[test]
fn only_a_write_that_took_effect_is_the_point_of_commitment() {
    let refund =
        |number, result: Value| tool(number, "issue_refund", json!({ "attempt": number }), result);
    let spans = [
        agent(),
        refund(2, json!("Error: amount must be positive")),
        refund(3, Value::Null).failing("gateway timed out"),
        refund(4, json!({ "status": "failed" })),
        tool(5, "update_ticket", json!({}), json!("ok")),
        refund(6, json!({ "status": "succeeded" })),
    ];
    let folder = Folder::new();
    assert_eq!(
        folder.import(&spans).rows("SELECT position, status, error_class, certain FROM actions LEFT JOIN commitments USING (span_id) ORDER BY 1"),
        ["1 failed validation -", "2 failed transient false", "3 failed - -", "4 success - -", "5 success - true"]
    );
    assert_eq!(folder.rows("SELECT commitment_span_id FROM runs"), [id(6)]);
    assert!(
        folder
            .run(&["show", RUN])
            .ok()
            .contains("issue_refund (step 2) may have committed")
    );
}

#[test]
fn a_read_of_a_record_that_tells_of_an_error_succeeds() {
    let results = [
        json!({ "id": 7, "status": "error", "error": "disk full" }),
        json!("The job timed out twice"),
        json!({ "error": null }),
        json!("Errors: none"),
    ];
    let spans: Vec<_> = (2..)
        .zip(results)
        .map(|(number, result)| tool(number, "get_job", json!({}), result))
        .collect();
    check(&spans, "SELECT DISTINCT status FROM actions", &["success"]);
}

#[test]
fn every_source_is_listed_and_an_echo_is_none() {
    let spans = [
        agent(),
        tool(
            2,
            "search_orders",
            json!({}),
            json!([{ "order_id": "W-1001", "to": "SFO" }]),
        ),
        tool(
            3,
            "get_order",
            json!({ "order_id": "W-1001" }),
            json!({ "order_id": "W-1001", "to": "SFO" }),
        ),
        tool(
            4,
            "book_flight",
            json!({ "order_id": "W-1001", "legs": [{ "to": "SFO" }] }),
            json!("W-1001 to SFO"),
        ),
    ];
    let sources = "SELECT argument, right(from_span_id, 1), is_first FROM influences WHERE to_span_id LIKE '%4' ORDER BY 1, 2";
    check(
        &spans,
        sources,
        &["legs[0].to 2 true", "legs[0].to 3 false", "order_id 2 true"],
    );
}

#[test]
fn calls_without_ids_are_joined_by_name_arguments_and_order() {
    let call = |id, order| json!({ "type": "tool_call", "id": id, "name": "get_order", "arguments": { "order": order } });
    let asks = |number, calls: Value| {
        chat(
            number,
            json!({ "gen_ai.output.messages": [{ "role": "assistant", "parts": calls }] }),
        )
    };
    let runs = |number, order| tool(number, "get_order", json!({ "order": order }), json!({}));
    let spans = [
        agent(),
        asks(2, json!([call("call_a", 1), call("call_b", 2)])),
        runs(3, 2),
        runs(4, 1),
        asks(5, json!([call("call_c", 1)])),
        runs(6, 1),
    ];
    check(
        &spans,
        "SELECT call_id FROM actions ORDER BY position",
        &["call_b", "call_a", "call_c"],
    );
}

#[test]
fn effects_are_declared_by_configuration_or_mcp_before_they_are_guessed() {
    let offered = json!({ "gen_ai.tool.definitions": [{ "name": "post_count", "annotations": { "readOnlyHint": true } }] });
    let names = ["get_and_forget", "get_order", "post_count", "send_email"];
    let tools = (3..)
        .zip(names)
        .map(|(number, name)| tool(number, name, json!({}), json!({})));
    let folder =
        Folder::with_config("[actions]\nread = ['get_*']\nirreversible = ['get_and_forget']");
    folder.import(
        &[agent(), chat(2, offered)]
            .into_iter()
            .chain(tools)
            .collect::<Vec<_>>(),
    );
    assert_eq!(
        folder.rows("SELECT effect, array_has(inferred, 'effect') FROM actions ORDER BY position"),
        [
            "irreversible false",
            "read false",
            "read false",
            "irreversible true"
        ]
    );
}

#[test]
fn a_trace_with_no_agent_span_is_in_the_tables_and_not_in_the_list() {
    let folder = Folder::new();
    assert_eq!(
        folder
            .import(&[span(1, 0, "GET /health", json!({}))])
            .rows("SELECT name FROM spans"),
        ["GET /health"]
    );
    assert!(folder.runs().is_empty());
    assert_eq!(
        items(&folder.run(&["runs", "--all", "--json"]).json()).len(),
        1
    );
}

#[test]
fn a_writes_outcome_is_read_from_its_result_where_the_span_cannot_tell() {
    let cases = [
        (r#"{"statusCode": 500}"#, "failed internal"),
        (r#"{"status": 504}"#, "failed transient"),
        (
            r#"{"errors": [{"message": "no"}], "data": null}"#,
            "failed -",
        ),
        (r#"{"exit_code": 1}"#, "failed -"),
        (r#"{"status": "declined"}"#, "failed -"),
        (
            "{'status': 'error', 'retry': False, 'message': 'Permission denied'}",
            "failed authorization",
        ),
        ("ValueError: bad amount", "failed validation"),
        (
            "Error: Invalid value for parameter timeout",
            "failed validation",
        ),
        ("<tool_use_error>no</tool_use_error>", "failed -"),
        ("User denied the request", "failed policy"),
        ("Unknown tool name: 'pay'", "failed validation"),
        ("billing backend timed out", "failed transient"),
        (
            "upstream returned 503 Service Unavailable",
            "failed transient",
        ),
        (r#"{"status": "pending_approval"}"#, "unknown -"),
        (r#"{"status": 201, "errors": []}"#, "success -"),
        ("Error-free run: 12 tests passed", "success -"),
        ("Ticket 'Login timed out' closed", "success -"),
        ("Refund issued; the earlier attempt timed out", "success -"),
    ];
    let call = json!({ "role": "assistant", "tool_calls": [{ "function": { "name": "pay", "arguments": "{}" } }] });
    let messages: Vec<_> = cases
        .iter()
        .flat_map(|(result, _)| [call.clone(), json!({ "role": "tool", "content": result })])
        .collect();
    let folder = Folder::new();
    folder
        .run(&[
            "import",
            &folder.write("chat.json", json!(messages).to_string()),
        ])
        .ok();
    assert_eq!(
        folder.rows("SELECT status, error_class FROM actions ORDER BY position"),
        cases.map(|(_, expected)| expected)
    );
}

#[test]
fn the_inferred_state_holds_only_what_had_come_back() {
    let slow = tool(2, "get_order", json!({}), json!({ "order_id": "ORD-7777" })).during(20, 900);
    let states = "SELECT state_summary FROM actions ORDER BY position";
    let known = "resolved order:ORD-7777; 2 attempted, 0 failed, 0 written";
    check(
        &[agent(), slow, read(11), read(100)],
        states,
        &[
            "no result yet in this run",
            "no result yet in this run",
            known,
        ],
    );
}

#[test]
fn a_remote_agents_tokens_count_and_a_local_ones_do_not_count_twice() {
    let tokens =
        |count: u64| json!({ "gen_ai.usage.input_tokens": count, "gen_ai.usage.output_tokens": 1 });
    let inner = |number, count| {
        span(
            number,
            1,
            "invoke_agent",
            json!({ "gen_ai.operation.name": "invoke_agent" }),
        )
        .with(tokens(count))
    };
    let local = [
        inner(3, 20).during(30, 49),
        chat(4, tokens(20)).set("parentSpanId", id(3)),
    ];
    check(
        &[&[agent(), chat(2, tokens(100)), inner(5, 5000)], &local[..]].concat(),
        "SELECT input_tokens FROM runs",
        &["5120"],
    );
}

#[test]
fn only_a_later_run_of_the_same_workflow_and_thread_ends_a_wait() {
    let turn = |run: u64, name: &str, thread: &str| {
        let plain = json!({ "gen_ai.operation.name": "invoke_agent", "gen_ai.agent.name": name, "gen_ai.conversation.id": thread });
        span(1, 0, "turn", plain)
            .during(100 * run, 100 * run + 5)
            .in_run(run)
    };
    let paused = turn(2, "clerk", "t1").with(json!({ "error.type": "GraphInterrupt" }));
    let mut spans = vec![
        turn(1, "clerk", "t1"),
        paused,
        turn(3, "titler", "t1"),
        turn(4, "clerk", "t2"),
    ];
    let waits = "SELECT status, right(resumed_by_run_id, 1) FROM runs WHERE interrupted";
    check(&spans, waits, &["awaiting_approval -"]);
    spans.extend([turn(5, "clerk", "t1"), turn(6, "clerk", "t1")]);
    check(&spans, waits, &["partial 5"]);
}
