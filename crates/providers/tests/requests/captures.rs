//! Rebuilds each request of a real framework from its telemetry. The truth is the capture's
//! `expected.json`, which the script that played the model wrote.

use std::path::Path;

use serde_json::Value;
use untaken_conversation::{Block, Exchange};
use untaken_providers::Api;
use untaken_testkit::captures::{Capture, text};
use untaken_testkit::import::{Import, repository};

use crate::rules::{body, check_rules, items};

/// The captures in which some prompts cannot be rebuilt, and must say so.
const INCOMPLETE: &[&str] = &[
    // Content was switched off.
    "refund/google-adk-default",
    "refund/ms-agent-framework-default",
    "refund/openai-otel-v2-default",
    // The messages, or the calls and results in them, are only in a Python `repr`.
    "more/dspy-openinference",
    "more/haystack-openinference",
    // The sender's limit of 128 attributes dropped the earliest messages.
    "long/langgraph-openinference",
    "long/openai-agents-openinference",
    // The model is not a chat model.
    "decisions/typesafe-decision-openinference",
];

#[test]
fn each_captures_requests_have_the_messages_and_tools_that_were_sent() {
    for group in ["agents", "approvals", "decisions", "long", "more", "refund"] {
        for name in Capture::names_in(group) {
            let is_whole = check_capture(&repository("tests/captures").join(&name));
            assert_eq!(is_whole, !INCOMPLETE.contains(&name.as_str()), "{name}");
        }
    }
}

/// Checks each prompt that claims to be whole, and returns whether all of them do.
pub(crate) fn check_capture(folder: &Path) -> bool {
    println!("{}", folder.display());
    let expected: Value =
        serde_json::from_slice(&std::fs::read(folder.join("expected.json")).unwrap()).unwrap();
    let mut import = Import::new();
    for request in items(&expected["requests"]) {
        import.try_add_content(std::fs::read(folder.join(text(&request["file"]))).unwrap());
    }
    let exchanges = import.exchanges();
    for exchange in &exchanges {
        if exchange.prompt.model.is_some() {
            check_rules(&exchange.prompt);
        }
    }

    // The two differ in number if a span covers a whole loop, or if the script did not list its turns.
    let model_calls = items(&expected["model_calls"]);
    let is_one_each = exchanges.len() == model_calls.len();
    for (index, exchange) in exchanges.iter().enumerate() {
        if !exchange.missing.is_empty() {
            continue;
        }
        let request = body(Api::Chat, &exchange.prompt);
        if is_one_each && exchange.prompt.tools.is_some() {
            check_tools(&request, &model_calls[index]);
        }
        let is_last = index + 1 == exchanges.len() && exchange.reply.is_some();
        if let Some(earlier_calls) =
            earlier_calls(exchange, is_last, items(&expected["tool_calls"]))
        {
            check_messages(items(&request["messages"]), &earlier_calls, &expected);
        } else if index == 0 {
            check_messages(items(&request["messages"]), &[], &expected);
        }
    }
    exchanges.iter().all(|exchange| exchange.missing.is_empty())
}

fn check_tools(request: &Value, model_call: &Value) {
    if let Some(offered) = model_call["offered"].as_array() {
        let names = items(&request["tools"])
            .iter()
            .map(|tool| &tool["function"]["name"]);
        assert_eq!(sorted(names), sorted(offered.iter()));
    }
}

/// A framework may put the tool's name in front of the model's id.
fn has_id(call: &Value, id: &str) -> bool {
    call["call_id"]
        .as_str()
        .is_some_and(|own| id.ends_with(own))
}

/// The calls that the same agent made before this exchange. Returns `None` if the script does not
/// show where the exchange stands, as for a reranker's model call.
fn earlier_calls<'v>(
    exchange: &Exchange,
    is_last: bool,
    calls: &'v [Value],
) -> Option<Vec<&'v Value>> {
    let is_in_reply = |call: &Value| {
        let mut blocks = exchange.reply.iter().flat_map(|reply| &reply.blocks);
        blocks
            .any(|block| matches!(block, Block::ToolCall { id: Some(id), .. } if has_id(call, id)))
    };
    let end = calls
        .iter()
        .position(is_in_reply)
        .or(is_last.then_some(calls.len()))?;
    let agent = &calls.get(end).or(calls.last())?["agent"];
    Some(
        calls[..end]
            .iter()
            .filter(|call| call["agent"] == *agent)
            .collect(),
    )
}

fn check_messages(messages: &[Value], earlier_calls: &[&Value], expected: &Value) {
    assert!(["system", "developer"].contains(&text(&messages[0]["role"])));
    assert_eq!(messages[1]["role"], "user");
    let is_first_agent = earlier_calls.first() == items(&expected["tool_calls"]).first().as_ref();
    if is_first_agent && expected["prompt"].is_string() {
        assert!(has_text(messages, &expected["prompt"]));
    }
    let mut position = 0;
    for call in earlier_calls {
        position += find_call_and_result(&messages[position..], call);
    }
}

fn sorted<'v>(names: impl Iterator<Item = &'v Value>) -> Vec<&'v str> {
    let mut names: Vec<&str> = names.map(text).collect();
    names.sort_unstable();
    names
}

fn has_text(messages: &[Value], part: &Value) -> bool {
    let escaped = part.to_string();
    let part = escaped.trim_matches('"');
    messages
        .iter()
        .any(|message| message["content"].to_string().contains(part))
}

/// Returns the position of the message that has the call.
fn find_call_and_result(messages: &[Value], call: &Value) -> usize {
    let is_call = |sent: &Value| {
        let arguments: Value = serde_json::from_str(text(&sent["function"]["arguments"])).unwrap();
        let id = text(&sent["id"]);
        // An id that the APIs would not take is replaced by a number.
        let is_renumbered = id
            .strip_prefix("call")
            .is_some_and(|number| number.parse::<u32>().is_ok());
        (has_id(call, id) || is_renumbered)
            && sent["function"]["name"] == call["name"]
            && arguments == call["arguments"]
    };
    let found = messages.iter().enumerate().find_map(|(position, message)| {
        let sent = items(&message["tool_calls"])
            .iter()
            .find(|sent| is_call(sent))?;
        Some((position, &sent["id"]))
    });
    let Some((position, id)) = found else {
        // smolagents retells its calls as text, and keeps only the error of a step that failed.
        assert!(
            messages
                .iter()
                .all(|message| message["tool_calls"].is_null()),
            "{call}"
        );
        assert!(
            messages.iter().any(|message| message["content"]
                .as_str()
                .is_some_and(|text| text.starts_with("Calling tools:"))),
            "{call}"
        );
        return 0;
    };

    let result = messages[position..]
        .iter()
        .find(|message| message["tool_call_id"] == *id)
        .unwrap();
    let content = text(&result["content"]);
    assert!(!content.is_empty() && content != "(no result)", "{call}");
    for value in call["result"]
        .as_object()
        .into_iter()
        .flatten()
        .filter_map(|(_, value)| value.as_str())
    {
        let escaped = Value::from(value).to_string();
        assert!(
            content.contains(value) || content.contains(&escaped),
            "{call}: {content}"
        );
    }
    position
}
