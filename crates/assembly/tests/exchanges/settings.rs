//! The tools and the parameters of a model call.

use serde_json::json;
use untaken_testkit::spans::{chat, own};

use crate::{exchange, exchanges, lines};

#[test]
fn parameters_get_the_names_of_chat_completions() {
    let schema = json!({ "type": "object" });
    let senders = [
        json!({
            "gen_ai.request.temperature": "0.5", "gen_ai.request.max_tokens": 99, "gen_ai.request.stop_sequences": ["END"],
            "gen_ai.request.tool_choice": "required", "gen_ai.request.parallel_tool_calls": "false",
            "gen_ai.request.reasoning.level": "low",
            "gen_ai.request.response_format": { "type": "json_schema", "json_schema": { "schema": schema } },
        }),
        json!({ "openinference.span.kind": "LLM", "llm.invocation_parameters": {
            "temperature": 0.5, "max_output_tokens": 99, "stop": "END", "top_p": null, "tool_choice": "required",
            "parallel_tool_calls": false, "reasoning": { "effort": "low" }, "api_key": "s3cret",
            "text": { "format": { "type": "json_schema", "name": "response", "schema": schema } },
        } }),
        json!({ "langfuse.observation.type": "generation", "langfuse.observation.input": {
            "messages": [], "temperature": 0.5, "max_tokens": 99, "stop_sequences": ["END"], "stream": true,
            "tool_choice": { "type": "any", "disable_parallel_tool_use": true },
            "output_config": { "effort": "low", "format": { "type": "json_schema", "schema": schema } },
            "mcp_servers": [{ "authorization_token": "s3cret" }],
        } }),
    ];
    let expected = json!({
        "temperature": 0.5, "max_tokens": 99, "stop": ["END"], "tool_choice": "required",
        "parallel_tool_calls": false, "reasoning_effort": "low",
        "response_format": { "type": "json_schema", "json_schema": { "name": "response", "schema": schema } },
    });
    for attributes in senders {
        assert_eq!(json!(exchange(attributes).prompt.parameters), expected);
    }
}

#[test]
fn an_sdks_model_call_has_its_instructions_and_parameters() {
    let attributes = json!({
        "gen_ai.system_instructions": [{ "type": "text", "content": "Be brief." }],
        "gen_ai.input.messages": [{ "role": "user", "parts": [{ "type": "text", "content": "Look" }] }],
        "parameters": { "temperature": 0.5, "maxOutputTokens": 99 },
    });
    let prompt = exchanges(&[own(2, 1, "model", attributes)])
        .remove(0)
        .prompt;
    assert_eq!(lines(&prompt.messages), ["System: Be brief.", "User: Look"]);
    assert_eq!(
        json!(prompt.parameters),
        json!({ "temperature": 0.5, "max_tokens": 99 })
    );
}

#[test]
fn each_form_of_definition_has_its_description_and_schema() {
    let schema = json!({ "type": "object", "properties": { "password": { "type": "string" } } });
    let forms = [
        json!({ "type": "function", "function": { "name": "look", "description": "Looks.", "parameters": schema } }),
        json!({ "name": "look", "description": "Looks.", "input_schema": schema }),
        json!({ "functionDeclarations": [{ "name": "look", "description": "Looks.", "parametersJsonSchema": schema }] }),
        json!({ "toolSpec": { "name": "look", "description": "Looks.", "inputSchema": { "json": schema } } }),
    ];
    let expected = json!([{ "name": "look", "description": "Looks.", "parameters": schema, "strict": null, "is_hosted": false }]);
    for form in forms {
        assert_eq!(
            json!(
                exchange(json!({ "gen_ai.tool.definitions": [form] }))
                    .prompt
                    .tools
            ),
            expected
        );
    }
}

#[test]
fn a_hosted_tool_has_only_its_name() {
    let definitions = json!([
        { "type": "web_search" },
        { "type": "mcp", "server_label": "crm", "authorization": "s3cret", "headers": { "x-any": "s3cret" } },
        { "type": "code_execution_20250825", "name": "code_execution" },
        { "googleSearch": {} },
    ]);
    let exchange = exchange(json!({ "gen_ai.tool.definitions": definitions }));
    assert!(!json!(exchange).to_string().contains("s3cret"));
    let hosted = exchange
        .prompt
        .tools
        .unwrap()
        .into_iter()
        .filter(|tool| tool.is_hosted);
    assert_eq!(
        Vec::from_iter(hosted.map(|tool| tool.name)),
        ["web_search", "crm", "code_execution", "googleSearch"]
    );
}

#[test]
fn a_call_was_offered_no_tools_only_if_its_sender_records_them() {
    let plain = json!({
        "gen_ai.input.messages": [{ "role": "user", "content": "Write a title" }],
        "gen_ai.output.messages": [{ "role": "assistant", "content": "Refund" }],
    });
    assert_eq!(exchange(plain.clone()).prompt.tools, None);
    let all = exchanges(&[
        chat(2, plain),
        chat(3, json!({ "gen_ai.tool.definitions": ["look"] })),
    ]);
    assert_eq!(all[0].prompt.tools, Some(Vec::new()));
}
