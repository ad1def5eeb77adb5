//! The rules of the real APIs that their types do not state.

use std::collections::HashSet;

use serde_json::Value;
use untaken_conversation::Prompt;
use untaken_providers::{Api, Request};

pub(crate) fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

pub(crate) fn body(api: Api, prompt: &Prompt) -> Value {
    Request::new(api, prompt).unwrap().body().clone()
}

/// A call or a result, with its id, or anything else.
enum Step<'b> {
    Call(&'b str),
    Result(&'b str),
    Other,
}

pub(crate) fn check_rules(prompt: &Prompt) {
    for api in Api::ALL {
        let body = body(api, prompt);
        check_tools(&body);
        let mut steps = Vec::new();
        let messages = items(body.get("messages").unwrap_or(&body["input"]));
        assert!(!messages.is_empty());
        for message in messages {
            add_steps(message, &mut steps);
        }
        check_calls_are_answered(&steps);
        if api == Api::Anthropic {
            check_roles_alternate(messages);
        }
    }
}

fn is_valid_name(name: &str) -> bool {
    let is_allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"_-".contains(&byte);
    (1..=64).contains(&name.len()) && name.bytes().all(is_allowed)
}

fn check_tools(body: &Value) {
    let mut names = HashSet::new();
    for tool in items(&body["tools"]) {
        assert!(tool["type"].is_null() || tool["type"] == "function");
        let name = tool.get("function").unwrap_or(tool)["name"]
            .as_str()
            .unwrap();
        assert!(is_valid_name(name) && names.insert(name), "{name}");
    }
    for key in ["tools", "tool_choice", "parallel_tool_calls"] {
        assert!(!names.is_empty() || body.get(key).is_none(), "{key}");
    }
}

fn add_steps<'b>(item: &'b Value, steps: &mut Vec<Step<'b>>) {
    let id = |key: &str| item[key].as_str().unwrap();
    match item["type"].as_str().or(item["role"].as_str()).unwrap() {
        "function" | "tool_use" => steps.push(Step::Call(id("id"))),
        "function_call" => steps.push(Step::Call(id("call_id"))),
        "tool" => steps.push(Step::Result(id("tool_call_id"))),
        "tool_result" => steps.push(Step::Result(id("tool_use_id"))),
        "function_call_output" => steps.push(Step::Result(id("call_id"))),
        _ => {
            let text = item["text"].as_str().or(item["content"].as_str());
            assert!(text.is_none_or(|text| !text.trim().is_empty()));
            if !item["content"].is_array() {
                steps.push(Step::Other);
            }
            for part in items(&item["content"])
                .iter()
                .chain(items(&item["tool_calls"]))
            {
                add_steps(part, steps);
            }
        }
    }
}

fn check_calls_are_answered(steps: &[Step<'_>]) {
    let mut all_ids = HashSet::new();
    let mut open_ids = HashSet::new();
    for step in steps {
        match *step {
            Step::Call(id) => {
                assert!(
                    is_valid_name(id) && id.len() <= 40 && all_ids.insert(id),
                    "{id}"
                );
                open_ids.insert(id);
            }
            Step::Result(id) => assert!(open_ids.remove(id), "{id}"),
            Step::Other => assert!(open_ids.is_empty(), "{open_ids:?}"),
        }
    }
    assert!(open_ids.is_empty(), "{open_ids:?}");
}

fn check_roles_alternate(messages: &[Value]) {
    assert_eq!(messages.len() % 2, 1);
    for (message, role) in messages
        .iter()
        .zip(["user", "assistant"].into_iter().cycle())
    {
        assert_eq!(message["role"], role);
        assert!(!items(&message["content"]).is_empty());
    }
}
