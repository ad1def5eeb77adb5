//! Prompts that use every feature, or that no API would take as they are.
//!
//! Their requests are kept in `tests/model-requests.json`, which the Python SDK's suite validates
//! against the types of the providers' own clients. Run with `UPDATE_DOCS=1` to rewrite that file.

use serde_json::{Value, json};
use untaken_conversation::{Prompt, ToolDefinition};
use untaken_providers::{Api, CallError, Request};
use untaken_testkit::import::repository;

use crate::rules::{body, check_rules, items};

fn message(role: &str, blocks: &[Value]) -> Value {
    json!({ "role": role, "blocks": blocks })
}

fn text(text: &str) -> Value {
    json!({ "type": "text", "text": text })
}

fn media(media_type: &str, key: &str, content: &str) -> Value {
    json!({ "type": "media", "media_type": media_type, key: content })
}

fn call(id: Option<&str>, name: &str, arguments: Value) -> Value {
    json!({ "type": "tool_call", "id": id, "name": name, "arguments": arguments })
}

fn result(id: Option<&str>, name: Option<&str>, content: Value) -> Value {
    json!({ "type": "tool_result", "id": id, "name": name, "content": content, "is_error": false })
}

fn tool(name: &str, parameters: Value) -> ToolDefinition {
    ToolDefinition {
        name: name.into(),
        parameters,
        ..ToolDefinition::default()
    }
}

fn prompt(messages: &[Value], tools: Vec<ToolDefinition>, parameters: Value) -> Prompt {
    Prompt {
        model: Some("small".into()),
        messages: serde_json::from_value(messages.into()).unwrap(),
        tools: Some(tools),
        parameters: serde_json::from_value(parameters).unwrap(),
    }
}

fn full_prompt() -> Prompt {
    let schema = json!({ "type": "object", "properties": {}, "required": [], "additionalProperties": false });
    let mut error = result(Some("call_2"), None, json!(""));
    error["is_error"] = true.into();
    let messages = [
        message("system", &[text("Be brief.")]),
        message("developer", &[text("Verify first.")]),
        message(
            "user",
            &[
                text("Refund this."),
                media("image/*", "data", "iVBORw0KGgo="),
                media("image/*", "url", "https://shop.example/mug.png"),
                media("application/pdf", "data", "JVBERi0="),
                media("application/pdf", "url", "https://shop.example/bill.pdf"),
                media("audio/wav", "data", "UklGRg=="),
            ],
        ),
        message(
            "assistant",
            &[
                text("Looking."),
                call(Some("call_1"), "look", json!({})),
                call(Some("call_2"), "look", json!({})),
            ],
        ),
        message(
            "tool",
            &[
                result(Some("call_1"), None, json!({ "cents": 4900 })),
                media("image/png", "data", "iVBORw0KGgo="),
            ],
        ),
        message("tool", &[error]),
    ];
    let look = ToolDefinition {
        description: Some("Look at the order.".into()),
        strict: Some(true),
        ..tool("look", schema.clone())
    };
    let parameters = json!({
        "temperature": 0.2, "top_p": 0.9, "top_k": 40, "frequency_penalty": 0.1, "presence_penalty": 0.1,
        "max_tokens": 2000, "stop": ["END"], "seed": 7, "reasoning_effort": "low", "verbosity": "low",
        "thinking": { "type": "adaptive" },
        "tool_choice": { "type": "function", "function": { "name": "look" } },
        "parallel_tool_calls": false,
        "response_format": { "type": "json_schema", "json_schema": { "name": "an answer", "schema": schema, "strict": true } },
    });
    prompt(&messages, vec![look], parameters)
}

fn broken_prompt() -> Prompt {
    let messages = [
        message(
            "assistant",
            &[
                text("Hello."),
                json!({ "type": "other", "value": { "type": "note" } }),
            ],
        ),
        message(
            "tool",
            &[result(
                Some("gone"),
                Some("crm"),
                json!("An earlier result"),
            )],
        ),
        message("user", &[text(" "), json!({ "type": "media" })]),
        message("user", &[]),
        message("assistant", &[call(None, "shop.look", Value::Null)]),
        message("assistant", &[call(None, "shop/look", json!("{cut"))]),
        message("system", &[text("Hurry.")]),
        message("tool", &[result(None, Some("shop/look"), json!("second"))]),
        message("tool", &[result(None, None, json!("first"))]),
        message(
            "assistant",
            &[
                call(Some("0"), "shop.look", json!([1])),
                call(Some("0"), "gone", json!({})),
            ],
        ),
        message("tool", &[result(Some("0"), None, json!("third"))]),
        message(
            "assistant",
            &[
                call(Some("functions.look:1"), "shop.look", json!({})),
                result(Some("functions.look:1"), None, json!("fourth")),
                text("Done."),
            ],
        ),
    ];
    let tools = vec![
        tool("shop.look", Value::Null),
        tool(
            "shop/look",
            json!({ "type": "OBJECT", "properties": { "id": { "type": "STRING" } } }),
        ),
        tool("shop.look", Value::Null),
        tool(&"long".repeat(30), json!({})),
        ToolDefinition {
            is_hosted: true,
            ..tool("web_search", Value::Null)
        },
    ];
    let parameters = json!({
        "stream": true, "store": true, "n": 3, "web_search_options": {}, "previous_response_id": "resp_1",
        "mcp_servers": [{ "url": "https://crm.example" }],
        "temperature": "warm", "max_tokens": -1, "reasoning_effort": "extreme",
        "tool_choice": { "type": "function", "function": { "name": "web_search" } },
    });
    prompt(&messages, tools, parameters)
}

fn bare_prompt() -> Prompt {
    let parameters = json!({
        "tool_choice": "required", "parallel_tool_calls": true, "response_format": { "type": "json_object" },
    });
    prompt(
        &[message("system", &[text("Write JSON.")])],
        Vec::new(),
        parameters,
    )
}

fn all_prompts() -> [Prompt; 4] {
    [
        full_prompt(),
        broken_prompt(),
        bare_prompt(),
        prompt(&[], Vec::new(), json!({})),
    ]
}

#[test]
fn the_requests_that_are_validated_against_the_providers_types_are_current() {
    let mut requests = json!({});
    for api in Api::ALL {
        requests[api.as_str()] = all_prompts()
            .iter()
            .map(|prompt| body(api, prompt))
            .collect();
    }
    let text = serde_json::to_string_pretty(&requests).unwrap() + "\n";
    let path = repository("tests/model-requests.json");
    if std::env::var_os("UPDATE_DOCS").is_some() {
        std::fs::write(&path, &text).unwrap();
    }
    assert!(
        std::fs::read_to_string(path).unwrap() == text,
        "run with UPDATE_DOCS=1"
    );
}

#[test]
fn a_request_is_valid_whichever_messages_are_left_out() {
    for whole in all_prompts() {
        for kept in 0..1_u32 << whole.messages.len() {
            let mut prompt = whole.clone();
            let numbered = whole.messages.iter().enumerate();
            prompt.messages = numbered
                .filter(|(index, _)| kept >> index & 1 == 1)
                .map(|(_, message)| message.clone())
                .collect();
            check_rules(&prompt);
        }
    }
}

#[test]
fn each_result_goes_to_its_own_call() {
    let body = body(Api::Chat, &broken_prompt());
    let results = items(&body["messages"])
        .iter()
        .filter(|message| message["role"] == "tool");
    let contents: Vec<&Value> = results.map(|message| &message["content"]).collect();
    assert_eq!(
        contents,
        ["first", "second", "third", "(no result)", "fourth"]
    );
}

#[test]
fn nothing_makes_the_provider_act_stream_or_store() {
    for api in Api::ALL {
        let request = Request::new(api, &broken_prompt()).unwrap();
        let text = request.body().to_string();
        for word in [
            "web_search",
            "mcp_servers",
            "stream",
            "previous_response_id",
        ] {
            assert!(!text.contains(word), "{api}: {word}");
        }
        assert_eq!(
            request.body()["store"].as_bool(),
            (api == Api::Responses).then_some(false)
        );
        assert_eq!(request.omitted_parameters().len(), 10);
    }
}

#[test]
fn the_parameters_that_an_api_lacks_are_named() {
    let cases = [
        (Api::Chat, "top_k thinking"),
        (
            Api::Responses,
            "top_k frequency_penalty presence_penalty stop seed thinking",
        ),
        (
            Api::Anthropic,
            "temperature top_p top_k frequency_penalty presence_penalty seed verbosity",
        ),
    ];
    for (api, expected) in cases {
        let request = Request::new(api, &full_prompt()).unwrap();
        assert_eq!(request.omitted_parameters().join(" "), expected);
    }
}

#[test]
fn a_longer_history_leaves_the_start_of_a_request_as_it_was() {
    let longer = broken_prompt();
    let mut shorter = longer.clone();
    shorter.messages.truncate(9);
    let start = body(Api::Chat, &shorter).to_string();
    assert!(
        body(Api::Chat, &longer)
            .to_string()
            .starts_with(start.strip_suffix("]}").unwrap())
    );
}

#[test]
fn the_limit_on_tokens_has_the_name_that_the_model_takes() {
    for (model, name) in [
        ("gpt-5", "max_completion_tokens"),
        ("openai/o3", "max_completion_tokens"),
        ("olmo-2", "max_tokens"),
    ] {
        let prompt = Prompt {
            model: Some(model.into()),
            ..full_prompt()
        };
        assert_eq!(body(Api::Chat, &prompt)[name], 2000, "{model}");
    }
}

#[test]
fn a_prompt_needs_a_model() {
    assert_eq!(
        Request::new(Api::Chat, &Prompt::default()).err(),
        Some(CallError::NoModel)
    );
}
