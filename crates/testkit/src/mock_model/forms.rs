//! The forms of the three APIs. They are written here apart from the code under test.

use serde_json::{Value, json};

use super::{Answer, INPUT_TOKENS, MockCall, ModelRequest, OUTPUT_TOKENS};

fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

fn name_of(item: &Value) -> Option<&str> {
    item["function"]["name"].as_str().or(item["name"].as_str())
}

pub(super) fn tool_names(body: &Value) -> Vec<&str> {
    items(&body["tools"]).iter().filter_map(name_of).collect()
}

pub(super) fn called_tools(body: &Value) -> Vec<&str> {
    let mut calls = Vec::new();
    for message in items(&body["messages"]) {
        calls.extend(items(&message["tool_calls"]));
        calls.extend(
            items(&message["content"])
                .iter()
                .filter(|block| block["type"] == "tool_use"),
        );
    }
    calls.extend(
        items(&body["input"])
            .iter()
            .filter(|item| item["type"] == "function_call"),
    );
    calls.into_iter().filter_map(name_of).collect()
}

/// What a reply says, whatever its form.
struct Content<'a> {
    answer: &'a Answer,
    text: &'a str,
    calls: &'a [MockCall],
    request_index: usize,
}

impl Content<'_> {
    fn calls_with_ids(&self) -> impl Iterator<Item = (String, &MockCall)> {
        let numbered = self.calls.iter().enumerate();
        numbered.map(|(index, call)| (format!("call_{}_{index}", self.request_index), call))
    }
}

pub(super) fn write_reply(request: &ModelRequest, answer: &Answer) -> Value {
    let mut content = Content {
        answer,
        text: "",
        calls: &[],
        request_index: request.index,
    };
    if let Answer::Reply { text, calls } = answer {
        content.text = text;
        content.calls = calls;
    }
    let mut reply = if request.path.contains("/responses") {
        write_response(&content)
    } else if request.path.contains("/messages") {
        write_message(&content)
    } else {
        write_completion(&content)
    };
    reply["id"] = format!("reply_{}", request.index).into();
    reply["model"] = request.body["model"].clone();
    reply
}

fn write_completion(content: &Content<'_>) -> Value {
    let text = Some(content.text).filter(|text| !text.is_empty());
    let mut message = json!({ "role": "assistant", "content": text });
    let mut finish_reason = "stop";
    match content.answer {
        Answer::Refusal => message["refusal"] = "I cannot help with that.".into(),
        Answer::CutShort => finish_reason = "length",
        _ if content.calls.is_empty() => {}
        _ => {
            finish_reason = "tool_calls";
            let calls = content.calls_with_ids().map(|(id, call)| {
                let function =
                    json!({ "name": call.name, "arguments": call.arguments.to_string() });
                json!({ "id": id, "type": "function", "function": function })
            });
            message["tool_calls"] = calls.collect();
        }
    }
    json!({
        "object": "chat.completion",
        "created": 0,
        "choices": [{ "index": 0, "message": message, "finish_reason": finish_reason }],
        "usage": {
            "prompt_tokens": INPUT_TOKENS,
            "completion_tokens": OUTPUT_TOKENS,
            "total_tokens": INPUT_TOKENS + OUTPUT_TOKENS,
        },
    })
}

fn write_response(content: &Content<'_>) -> Value {
    let message = |part: Value| json!({ "type": "message", "id": "msg_1", "role": "assistant", "status": "completed", "content": [part] });
    let mut output = Vec::new();
    if matches!(content.answer, Answer::Refusal) {
        output.push(message(
            json!({ "type": "refusal", "refusal": "I cannot help with that." }),
        ));
    } else if !content.text.is_empty() {
        output.push(message(
            json!({ "type": "output_text", "text": content.text, "annotations": [] }),
        ));
    }
    for (id, call) in content.calls_with_ids() {
        let arguments = call.arguments.to_string();
        output.push(json!({ "type": "function_call", "call_id": id, "name": call.name, "arguments": arguments }));
    }

    let mut response = json!({
        "object": "response",
        "created_at": 0,
        "status": "completed",
        "output": output,
        "usage": {
            "input_tokens": INPUT_TOKENS,
            "output_tokens": OUTPUT_TOKENS,
            "total_tokens": INPUT_TOKENS + OUTPUT_TOKENS,
        },
    });
    if matches!(content.answer, Answer::CutShort) {
        response["status"] = "incomplete".into();
        response["incomplete_details"] = json!({ "reason": "max_output_tokens" });
    }
    response
}

fn write_message(content: &Content<'_>) -> Value {
    let mut blocks = Vec::new();
    if !content.text.is_empty() {
        blocks.push(json!({ "type": "text", "text": content.text }));
    }
    for (id, call) in content.calls_with_ids() {
        blocks.push(
            json!({ "type": "tool_use", "id": id, "name": call.name, "input": call.arguments }),
        );
    }
    let stop_reason = match content.answer {
        Answer::Refusal => "refusal",
        Answer::CutShort => "max_tokens",
        _ if content.calls.is_empty() => "end_turn",
        _ => "tool_use",
    };
    json!({
        "type": "message",
        "role": "assistant",
        "content": blocks,
        "stop_reason": stop_reason,
        "usage": { "input_tokens": INPUT_TOKENS, "output_tokens": OUTPUT_TOKENS },
    })
}
