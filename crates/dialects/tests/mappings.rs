//! `[[dialect]]` tables, and what becomes of spans that no dialect reads.

use serde_json::{Value, json};
use untaken_model::{GapKind, Run};
use untaken_testkit::import::{Import, assemble};
use untaken_testkit::rows::{cells, select};
use untaken_testkit::spans::{Span, agent, chat, event, span, tool};

fn read(config: &str, spans: &[Value]) -> Run {
    Import::with_config(config).add_spans(spans).run()
}

fn count_not_understood(run: &Run) -> usize {
    run.gaps
        .iter()
        .filter(|gap| gap.kind == GapKind::NotUnderstood)
        .count()
}

fn root() -> Value {
    span(1, 0, "job", json!({})).during(10, 1000)
}

#[test]
fn a_fact_can_be_in_an_attribute_in_json_in_flattened_keys_or_in_an_event() {
    let config = r#"
        [[dialect]]
        when = { acme.step = ["tool", "action"] }
        role = "tool"
        name = ["acme.missing", "acme.call#/tools/0"]
        arguments = "acme.args.*"
        result = "body"
    "#;
    let attributes = json!({
        "acme.step": "action",
        "acme.call": { "tools": ["issue_refund"] },
        "acme.args.amount": 149,
    });
    let refund = span(2, 1, "step", attributes)
        .set("events", event("done", json!({ "body": { "ok": true } })));

    let run = read(config, &[root(), refund]);
    assert_eq!(
        select(&run.actions, "name, args, result_summary"),
        [r#"issue_refund {"amount":149} {"ok":true}"#]
    );
    assert_eq!(select(&run.spans, "attributes"), ["-", "-"]);
}

#[test]
fn a_name_is_what_the_wildcard_stands_for() {
    let config =
        "[[dialect]]\nwhen = { 'span.name' = 'run * now' }\nrole = 'tool'\nname = 'span.name'";
    let run = read(
        config,
        &[root(), span(2, 1, "run issue_refund now", json!({}))],
    );
    assert_eq!(select(&run.actions, "name"), ["issue_refund"]);
}

#[test]
fn only_a_real_error_fails_a_call() {
    let table =
        "[[dialect]]\nwhen = { tool = '*' }\nrole = 'tool'\nname = 'tool'\nerror = 'outcome'\n";
    let with_condition = format!("{table}failed_when = {{ outcome = 'bad*' }}");
    for (config, outcome, status) in [
        (table, json!("card declined"), "failed"),
        (table, json!(true), "failed"),
        (table, json!("OK"), "success"),
        (table, json!(false), "success"),
        (table, json!(""), "success"),
        (&with_condition, json!("bad request"), "failed"),
        (&with_condition, json!("fine"), "success"),
    ] {
        let call = span(2, 1, "step", json!({ "tool": "pay", "outcome": outcome }));
        assert_eq!(
            select(&read(config, &[root(), call]).actions, "status"),
            [status],
            "{outcome}"
        );
    }
}

#[test]
fn a_table_overrides_the_built_in_dialects() {
    let config = "[[dialect]]\nwhen = { 'acme.tool' = '*' }\nrole = 'tool'\nname = 'acme.tool'\narguments = 'input.value'";
    let attributes = json!({ "openinference.span.kind": "CHAIN", "acme.tool": "pay", "input.value": { "amount": 5 } });
    let run = read(config, &[root(), span(2, 1, "step", attributes)]);
    assert_eq!(select(&run.actions, "name, args"), [r#"pay {"amount":5}"#]);
}

#[test]
fn a_reply_in_plain_text_is_a_reply() {
    let config = "[[dialect]]\nwhen = { engine = '*' }\nrole = 'model'\nname = 'engine'\nmessages.output = 'reply'";
    let run = read(
        config,
        &[
            root(),
            span(2, 1, "ask", json!({ "engine": "small", "reply": "Hello" })),
        ],
    );
    assert_eq!(cells(&run.overview, "model, model_calls"), "small 1");
    assert_eq!(run.gaps, []);
}

#[test]
fn a_span_that_looks_like_a_call_leaves_a_gap_and_makes_the_trace_an_agents() {
    for (name, attributes) in [
        ("step", json!({ "acme.toolName": "pay" })),
        ("step", json!({ "acme.kind": "tool_call" })),
        ("Tool: pay", json!({})),
        ("step", json!({ "acme.tokens.in": 5 })),
        (
            "step",
            json!({ "acme.model": "small", "acme.prompt": "Hello" }),
        ),
        ("step", json!({ "acme.type": "generation" })),
        ("pay", json!({ "acme:metadata:subtype": "tool" })),
        ("small", json!({ "acme.spankind": "model" })),
        (
            "ask",
            json!({ "acme:output": r#"{"message":{"role":"model","content":[]}}"# }),
        ),
    ] {
        let run = assemble(&[root(), span(2, 1, name, attributes.clone())]);
        assert_eq!(count_not_understood(&run), 1, "{name} {attributes}");
        assert!(run.overview.is_agent, "{name} {attributes}");
    }
}

#[test]
fn ordinary_software_is_not_taken_for_an_agent() {
    for (name, attributes) in [
        (
            "GET /tool/7",
            json!({ "http.request.method": "GET", "code.function.name": "show" }),
        ),
        ("resize", json!({ "input": "a.png", "output": "b.png" })),
        (
            "checkout",
            json!({ "action": "pay", "task.completion_time": 4 }),
        ),
        ("limit", json!({ "bucket.tokens": 9 })),
        ("list", json!({ "shelf": "tool", "mimetype": "text/html" })),
        ("invite", json!({ "input": r#"{"role":"user"}"# })),
    ] {
        let run = assemble(&[root(), span(2, 1, name, attributes)]);
        assert!(!run.overview.is_agent, "{name}");
    }
}

#[test]
fn a_function_with_arguments_and_a_result_may_be_a_tool_if_no_tool_was_read() {
    let function = span(3, 1, "step", json!({ "acme.in": {}, "acme.out": "done" }));
    let model_call = chat(2, json!({}));
    assert_eq!(
        count_not_understood(&assemble(&[agent(), model_call.clone(), function.clone()])),
        1
    );

    let known_tool = tool(4, "get_order", json!({}), json!("ok"));
    assert_eq!(
        count_not_understood(&assemble(&[agent(), model_call, function, known_tool])),
        0
    );
}

#[test]
fn a_span_that_passes_on_the_messages_of_a_call_that_was_read_leaves_no_gap() {
    let messages = r#"[{"role":"assistant","content":"Hello"}]"#;
    let save = span(3, 1, "save", json!({ "acme.input": messages }));
    let run = assemble(&[agent(), chat(2, json!({})), save]);
    assert_eq!(count_not_understood(&run), 0);
}

#[test]
fn another_layer_of_a_call_that_was_read_leaves_no_gap() {
    let call = tool(2, "get_order", json!({}), json!("ok"));
    let inner =
        |tool_name: &str| span(3, 2, "rpc", json!({ "acme.tool": tool_name })).during(21, 24);
    assert_eq!(
        count_not_understood(&assemble(&[agent(), call.clone(), inner("get_order")])),
        0
    );
    assert_eq!(
        count_not_understood(&assemble(&[agent(), call, inner("issue_refund")])),
        1
    );
}

#[test]
fn a_function_with_no_type_leaves_a_gap_only_if_it_is_named_like_an_irreversible_write() {
    for (name, gap_count) in [
        ("issue_refund", 1),
        ("billing.sendInvoice", 1),
        ("format_reply", 0),
        ("post_process", 0),
    ] {
        let function = span(3, 1, name, json!({ "langfuse.observation.type": "span" }));
        let run = assemble(&[agent(), chat(2, json!({})), function]);
        assert_eq!(count_not_understood(&run), gap_count, "{name}");
    }
}

#[test]
fn terse_keys_leave_a_gap_if_a_value_names_a_write_or_a_model() {
    for (attributes, gap_count) in [
        (json!({ "z.n": "issue_refund", "z.a": "40" }), 1),
        (json!({ "z.f": "billing.IssueRefund" }), 1),
        (json!({ "z": "op=issue_refund amt=40" }), 1),
        (json!({ "z": { "n": "send_email" } }), 1),
        (json!({ "z.m": "gpt-4o", "z.p": "Hello", "z.c": "Hi" }), 1),
        (
            json!({ "z.n": "format_reply", "z.topic": "refund_request", "z.field": "charge_id" }),
            0,
        ),
        (json!({ "z.offered": ["issue_refund", "send_email"] }), 0),
    ] {
        let known_tool = tool(2, "get_order", json!({}), json!("ok"));
        let run = assemble(&[agent(), known_tool, span(3, 1, "x", attributes.clone())]);
        assert_eq!(count_not_understood(&run), gap_count, "{attributes}");
    }
}

#[test]
fn a_mapping_whose_name_is_in_no_attribute_leaves_a_gap() {
    let config = "[[dialect]]\nwhen = { 'z.k' = 'T' }\nrole = 'tool'\nname = 'z.nm'";
    let call = span(2, 1, "x", json!({ "z.k": "T", "z.n": "issue_refund" }));
    assert_eq!(count_not_understood(&read(config, &[root(), call])), 1);
}
