//! What the tracing platforms send beyond the refund scenario, in the forms that their sources define.
#![expect(clippy::unwrap_used, reason = "a test's helpers fail it by panicking")]

use serde_json::{Value, json};
use untaken_model::Run;
use untaken_testkit::import::{Import, assemble, repository};
use untaken_testkit::rows::{cells, select};
use untaken_testkit::spans::{RUN, Span, attributes, chat, id, logs, span};

const TOKENS: &str = "model_calls, input_tokens, output_tokens";

fn import_input(name: &str) -> Run {
    let path = repository("tests/inputs").join(name);
    Import::new().add_file(&path).run()
}

fn assemble_in_scope(scope: &str, spans: &[Value]) -> Run {
    let scope_spans = json!([{ "scope": { "name": scope }, "spans": spans }]);
    let request = json!({ "resourceSpans": [{ "scopeSpans": scope_spans }] });
    Import::new().add_content(request.to_string()).run()
}

fn root() -> Value {
    span(1, 0, "handle", json!({})).during(10, 1000)
}

fn langfuse(number: u64, kind: &str, name: &str, fields: Value) -> Value {
    let mut plain = json!({ "langfuse.observation.type": kind });
    for (key, value) in fields.as_object().unwrap() {
        plain[format!("langfuse.observation.{key}")] = value.clone();
    }
    span(number, 1, name, plain)
}

fn langsmith(number: u64, kind: &str, name: &str, inputs: Value, outputs: Value) -> Value {
    let plain = json!({
        "langsmith.span.kind": kind,
        "gen_ai.prompt": inputs.to_string(),
        "gen_ai.completion": outputs.to_string(),
    });
    span(number, 1, name, plain)
}

fn mlflow(number: u64, kind: &str, name: &str, inputs: Value, outputs: Value) -> Value {
    let plain = json!({
        "mlflow.spanType": json!(kind).to_string(),
        "mlflow.spanInputs": inputs.to_string(),
        "mlflow.spanOutputs": outputs.to_string(),
    });
    span(number, 1, name, plain)
}

fn has_gap(run: &Run, kind: &str) -> bool {
    select(&run.gaps, "kind").contains(&kind.to_owned())
}

#[test]
fn each_reported_input_is_read() {
    let cases = [
        ("spring-ai.json", vec!["cancelOrder success"], "2 250 20"),
        (
            "agentcore-split.jsonl",
            vec!["cancel_order failed"],
            "2 250 20",
        ),
        (
            "laminar-openhands.json",
            vec!["terminal failed"],
            "1 400 30",
        ),
        ("litellm-acompletion.json", vec![], "1 100 10"),
    ];
    for (name, actions, tokens) in cases {
        let run = import_input(name);
        assert_eq!(select(&run.actions, "name, status"), actions, "{name}");
        assert_eq!(cells(&run.overview, TOKENS), tokens, "{name}");
        assert!(
            run.actions.iter().all(|action| action.args.is_some()),
            "{name}"
        );
    }
}

#[test]
fn token_totals_include_the_details_once() {
    let cases = [
        (
            json!({ "input": 30, "input_cache_read": 70, "output": 2, "output_reasoning": 8, "total": 110 }),
            "100 10 70 8",
        ),
        (
            json!({ "input": 100, "input_cache_read": 70, "output": 10, "total": 110 }),
            "100 10 70 -",
        ),
        (
            json!({ "input": 7, "cache_read_input_tokens": 90, "cache_creation_input_tokens": 3, "output": 10 }),
            "100 10 90 -",
        ),
        (
            json!({ "input": 7, "cache_read_input_tokens": 93, "output": 10, "total": 17 }),
            "100 10 93 -",
        ),
        (
            json!({ "input": 100, "input_priority": 100, "output": 10 }),
            "100 10 - -",
        ),
        (
            json!({ "input": 0, "input_cache_creation": 90, "input_ephemeral_5m_input_tokens": 90, "output": 10, "total": 110 }),
            "100 10 - -",
        ),
        (
            json!({ "input_tokens": 100, "input_tokens_details": { "cached_tokens": 70 }, "output_tokens": 10 }),
            "100 10 70 -",
        ),
        (
            json!({ "input": 100, "output": 2, "thoughts_token_count": 8, "total": 110 }),
            "100 10 - 8",
        ),
    ];
    for (usage, expected) in cases {
        let generation = langfuse(2, "generation", "answer", json!({ "usage_details": usage }));
        let run = assemble(&[root(), generation]);
        let columns = "input_tokens, output_tokens, cached_input_tokens, reasoning_tokens";
        assert_eq!(cells(&run.overview, columns), expected, "{usage}");
    }
}

#[test]
fn each_platforms_cost_is_read() {
    let tokens = json!({ "input_tokens": 9, "output_tokens": 1, "total_cost": 0.75 });
    let costs =
        json!({ "usage_details": tokens, "cost_details": { "input": 0.5, "output": 0.25 } });
    let model_calls = [
        langfuse(2, "generation", "answer", costs),
        langsmith(2, "llm", "answer", json!({}), json!({}))
            .with(json!({ "langsmith.metadata.usage_metadata": tokens })),
        mlflow(2, "LLM", "answer", json!({}), json!({}))
            .with(json!({ "mlflow.chat.tokenUsage": tokens, "mlflow.llm.cost": tokens })),
    ];
    for model_call in model_calls {
        assert_eq!(assemble(&[root(), model_call]).overview.cost, Some(0.75));
    }
}

#[test]
fn a_call_is_found_once_in_each_providers_response() {
    let block =
        json!({ "type": "tool_use", "id": "c1", "name": "close_case", "input": { "case": 7 } });
    let listed =
        json!({ "type": "tool_call", "id": "c1", "name": "close_case", "args": { "case": 7 } });
    let item = json!({ "type": "function_call", "call_id": "c1", "name": "close_case", "arguments": "{\"case\":7}" });
    let gemini = json!({ "function_call": { "name": "close_case", "args": { "case": 7 } } });
    let bedrock =
        json!({ "toolUse": { "toolUseId": "c1", "name": "close_case", "input": { "case": 7 } } });
    let from_javascript = json!({
        "lc": 1,
        "id": ["langchain_core", "messages", "AIMessageChunk"],
        "kwargs": { "content": [block], "tool_calls": [listed] },
    });
    let responses = [
        json!({ "type": "message", "role": "assistant", "content": [block] }),
        json!({ "object": "response", "output": [item] }),
        json!({ "candidates": [{ "content": { "role": "model", "parts": [gemini] } }] }),
        json!({ "output": { "message": { "role": "assistant", "content": [bedrock] } } }),
        json!({ "generations": [[{ "text": "", "message": from_javascript }]] }),
    ];
    for response in responses {
        let run = assemble(&[
            root(),
            mlflow(2, "CHAT_MODEL", "call", json!({}), response.clone()),
        ]);
        assert_eq!(
            select(&run.actions, "name, args"),
            [r#"close_case {"case":7}"#],
            "{response}"
        );
    }
}

#[test]
fn a_reply_of_an_unknown_form_leaves_a_gap() {
    let reply = json!({ "next": { "run": "close_case" } });
    let run = assemble(&[root(), mlflow(2, "LLM", "plan", json!({}), reply)]);
    assert!(has_gap(&run, "output_not_seen"));
}

#[test]
fn a_request_that_was_cut_is_not_the_users_text() {
    let cut = json!({ "input": r#"{"messages": [{"role": "tool", "content": "case CS-20417"#, "output": "ok" });
    let call = json!({ "input": { "case": "CS-20417" }, "output": "closed" });
    let run = assemble(&[
        root(),
        langfuse(2, "generation", "answer", cut),
        langfuse(3, "tool", "close_case", call),
    ]);
    assert!(has_gap(&run, "value_cut"));
    assert!(!select(&run.influences, "source").contains(&"user".to_owned()));
}

#[test]
fn a_retrievers_documents_are_an_observation_that_lends_values() {
    let documents =
        json!([{ "page_content": "Close case CS-20417", "metadata": { "source": "faq.md" } }]);
    let retrievers = [
        langfuse(
            2,
            "retriever",
            "faq",
            json!({ "input": "closing", "output": documents }),
        ),
        langsmith(
            2,
            "retriever",
            "faq",
            json!({ "query": "closing" }),
            json!({ "documents": documents }),
        )
        .with(json!({ "gen_ai.operation.name": "embeddings" })),
        mlflow(2, "RETRIEVER", "faq", json!("closing"), documents.clone()),
    ];
    for retriever in retrievers {
        let call = mlflow(
            3,
            "TOOL",
            "close_case",
            json!({ "case": "CS-20417" }),
            json!("closed"),
        );
        let run = assemble(&[root(), retriever, call]);
        assert_eq!(select(&run.observations, "source"), ["faq"]);
        assert_eq!(select(&run.influences, "from_span_id"), [id(2)]);
    }
}

#[test]
fn a_prompt_template_or_an_embedding_is_not_a_model_call() {
    let steps = [
        langsmith(2, "prompt", "template", json!({}), json!({}))
            .with(json!({ "gen_ai.operation.name": "chat" })),
        langfuse(
            2,
            "embedding",
            "embed",
            json!({ "model.name": "e-1", "usage_details": { "input": 4 } }),
        ),
        mlflow(2, "EMBEDDING", "embed", json!("text"), json!([0.5])),
    ];
    for step in steps {
        let run = assemble(&[root(), step]);
        assert_eq!(run.overview.model_calls, 0);
        assert!(run.gaps.is_empty(), "{:?}", run.gaps);
    }
}

#[test]
fn an_embeddings_tokens_count() {
    let fields = json!({ "model.name": "e-1", "usage_details": { "input": 4 } });
    let run = assemble(&[root(), langfuse(2, "embedding", "embed", fields)]);
    assert_eq!(cells(&run.overview, TOKENS), "0 4 0");
}

#[test]
fn only_langfuses_error_level_is_a_failure() {
    for (level, status) in [("ERROR", "failed"), ("WARNING", "success")] {
        let fields = json!({ "level": level, "status_message": "slow", "output": "done" });
        let run = assemble(&[root(), langfuse(2, "tool", "close_case", fields)]);
        assert_eq!(select(&run.actions, "status"), [status]);
    }
}

#[test]
fn a_paused_langgraph_tool_has_not_succeeded() {
    let message = "(Interrupt(value='Close it?', id='a1'),)";
    let tools = [
        langfuse(
            2,
            "tool",
            "close_case",
            json!({ "level": "DEFAULT", "status_message": message }),
        ),
        mlflow(2, "TOOL", "close_case", json!({}), json!("")).failing(message),
    ];
    for tool in tools {
        let run = assemble(&[root(), tool]);
        assert_eq!(cells(&run.overview, "status"), "awaiting_approval");
        assert!(!select(&run.actions, "status").contains(&"success".to_owned()));
    }
}

#[test]
fn a_tool_with_no_recorded_outcome_is_unknown() {
    let tools = [
        json!({ "langsmith.span.kind": "tool" }),
        json!({ "spring.ai.kind": "tool_call", "spring.ai.tool.definition.name": "close_case" }),
    ];
    for plain in tools {
        let run = assemble(&[root(), span(2, 1, "close_case", plain)]);
        assert_eq!(select(&run.actions, "name, status"), ["close_case unknown"]);
    }
}

#[test]
fn mlflows_session_loses_its_quotes() {
    let agent = mlflow(2, "AGENT", "clerk", json!({}), json!("done"));
    let run = assemble(&[root(), agent.with(json!({ "session.id": "\"s-17\"" }))]);
    assert_eq!(cells(&run.overview, "workflow, session"), "clerk s-17");
}

/// One of the two spans of a call that Logfire saw streamed.
fn logfire_call(number: u64, name: &str, question: &str) -> Value {
    let input = json!([{ "role": "user", "parts": [{ "type": "text", "content": question }] }]);
    let plain = json!({ "logfire.span_type": "span", "gen_ai.input.messages": input });
    chat(number, plain).set("name", name)
}

fn end_of_stream(number: u64, question: &str) -> Value {
    let reply = json!({
        "gen_ai.output.messages": [{ "role": "assistant", "parts": [{ "type": "text", "content": "Yes" }] }],
        "gen_ai.usage.input_tokens": 90,
        "gen_ai.usage.output_tokens": 10,
    });
    logfire_call(
        number,
        "streaming response from {request_data[model]!r}",
        question,
    )
    .with(reply)
}

#[test]
fn streamed_logfire_calls_count_once_each() {
    let run = assemble_in_scope(
        "logfire.openai",
        &[
            root(),
            logfire_call(2, "Chat Completion", "Is it open?"),
            logfire_call(3, "Chat Completion", "Is it paid?"),
            end_of_stream(4, "Is it paid?"),
            end_of_stream(5, "Is it open?"),
        ],
    );
    assert_eq!(cells(&run.overview, TOKENS), "2 180 20");
    assert!(run.gaps.is_empty(), "{:?}", run.gaps);
}

#[test]
fn a_logfire_stream_that_was_never_read_leaves_a_gap() {
    let spans = [root(), logfire_call(2, "Chat Completion", "Is it open?")];
    let run = assemble_in_scope("logfire.openai", &spans);
    assert_eq!(run.overview.model_calls, 1);
    assert!(has_gap(&run, "output_not_seen"));
}

#[test]
fn a_pending_logfire_span_is_not_a_second_call() {
    let tool = |number, parent, span_type| {
        let plain = json!({ "logfire.span_type": span_type, "name": "close_case", "output": "ok" });
        span(number, parent, "Function: {name}", plain)
    };
    let spans = [root(), tool(2, 1, "span"), tool(3, 2, "pending_span")];
    let run = assemble_in_scope("logfire.openai_agents", &spans);
    assert_eq!(select(&run.spans, "role"), ["other", "tool", "other"]);
}

#[test]
fn a_guardrail_that_logfire_saw_trip_is_a_denial() {
    let plain = json!({ "logfire.span_type": "span", "name": "on_topic", "triggered": true });
    let guardrail = span(2, 1, "Guardrail {name!r} {triggered=}", plain);
    let run = assemble_in_scope("logfire.openai_agents", &[root(), guardrail]);
    assert_eq!(
        select(&run.decisions, "name, policy_outcome"),
        ["on_topic deny"]
    );
}

#[test]
fn a_logfire_hand_off_is_one_action() {
    let call = json!({ "type": "function_call", "call_id": "c1", "name": "transfer_to_billing", "arguments": "{}" });
    let response = json!({ "logfire.span_type": "span", "response": { "output": [call] } });
    let spans = [
        root(),
        span(2, 1, "Responses API", response),
        span(
            3,
            1,
            "Handoff: {from_agent} → {to_agent}",
            json!({ "logfire.span_type": "span" }),
        ),
    ];
    let run = assemble_in_scope("logfire.openai_agents", &spans);
    assert_eq!(
        select(&run.actions, "name, kind"),
        ["transfer_to_billing handoff"]
    );
}

#[test]
fn litellm_does_not_take_an_overwritten_call_for_the_last_replys() {
    let earlier = json!({ "id": "c1", "function": { "name": "send_note", "arguments": "{}" } });
    let plain = json!({
        "litellm.call_id": "a",
        "llm.request.type": "completion",
        "gen_ai.input.messages": [{ "role": "assistant", "tool_calls": [earlier] }],
        "gen_ai.output.messages": [{ "role": "assistant", "parts": [], "finish_reason": "tool_calls" }],
        "gen_ai.completion.0.function_call.name": "close_case",
        "gen_ai.completion.1.function_call.name": "send_note",
        "gen_ai.completion.1.function_call.arguments": "{}",
    });
    let run = assemble(&[root().with(plain)]);
    let names = select(&run.actions, "name");
    assert!(names.contains(&"close_case".to_owned()));
    assert!(names.iter().filter(|name| *name == "send_note").count() <= 1);
    assert_eq!(names.last().unwrap(), "close_case");
}

#[test]
fn a_tools_span_that_litellm_borrowed_is_still_a_call() {
    let plain = json!({
        "gen_ai.tool.name": "send_summary",
        "litellm.call_id": "a",
        "llm.request.type": "completion",
    });
    let run = assemble(&[root(), chat(2, plain)]);
    assert_eq!(select(&run.actions, "name"), ["send_summary"]);
}

#[test]
fn an_openhands_call_has_the_name_that_the_model_used() {
    let call =
        json!({ "id": "c1", "function": { "name": "crm_close", "arguments": "{\"case\":7}" } });
    let reply =
        json!({ "gen_ai.output.messages": [{ "role": "assistant", "tool_calls": [call] }] });
    let action = json!({
        "lmnr.span.type": "TOOL",
        "lmnr.association.properties.metadata.tool_call_id": "c1",
        "lmnr.span.input": { "action": { "kind": "MCPToolAction", "data": { "case": 7 } } },
    });
    let run = assemble(&[
        root(),
        chat(2, reply),
        span(3, 1, "MCPToolAction", action),
        span(
            4,
            3,
            "MCPToolExecutor.call_tool",
            json!({ "lmnr.span.type": "TOOL" }),
        ),
    ]);
    assert_eq!(
        select(&run.actions, "name, args"),
        [r#"crm_close {"case":7}"#]
    );
}

#[test]
fn spring_ai_1s_running_totals_count_once() {
    let model_call = |number, input: i64, output: i64| {
        chat(
            number,
            json!({ "gen_ai.usage.input_tokens": input, "gen_ai.usage.output_tokens": output }),
        )
    };
    let tool = |number, name| span(number, 1, name, json!({ "spring.ai.kind": "tool_call" }));
    for (tool_name, expected) in [
        ("tool_call close", "3 450 60"),
        ("execute_tool close", "3 800 100"),
    ] {
        let spans = [
            root(),
            model_call(2, 100, 10),
            tool(3, tool_name),
            model_call(4, 250, 30),
            tool(5, tool_name),
            model_call(6, 450, 60),
        ];
        let run = assemble_in_scope("org.springframework.boot", &spans);
        assert_eq!(cells(&run.overview, TOKENS), expected);
    }
}

/// The record into which AgentCore moves the text of two attributes of a span.
fn agentcore_record(number: u64, input: Value, output: Value) -> Value {
    let side = |role, content: Value| json!({ "messages": [{ "role": role, "content": content.to_string() }] });
    let body = json!({ "input": side("user", input), "output": side("assistant", output) });
    json!({
        "traceId": RUN,
        "spanId": id(number),
        "body": { "stringValue": body.to_string() },
        "attributes": attributes(&json!({ "event.name": "openinference.instrumentation.openai" })),
    })
}

#[test]
fn agentcore_gives_other_instrumentations_their_content_back() {
    let request = json!({ "messages": [{ "role": "user", "content": "Close CS-20417" }] });
    let call = json!({ "id": "c1", "function": { "name": "close_case", "arguments": "{}" } });
    let response =
        json!({ "choices": [{ "message": { "role": "assistant", "tool_calls": [call] } }] });
    let run = Import::new()
        .add_spans(&[
            root(),
            span(2, 1, "chat", json!({ "openinference.span.kind": "LLM" })),
            span(
                3,
                1,
                "close_case",
                json!({ "openinference.span.kind": "TOOL" }),
            ),
        ])
        .add_content(logs(&[
            agentcore_record(2, request, response),
            agentcore_record(
                3,
                json!({ "case": "CS-20417" }),
                json!({ "error": "locked" }),
            ),
        ]))
        .run();
    assert_eq!(select(&run.actions, "name, status"), ["close_case failed"]);
    assert_eq!(select(&run.influences, "argument, source"), ["case user"]);
}
