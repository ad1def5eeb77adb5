//! Messages in each provider's form.

use serde_json::{Value, json};
use untaken_conversation::MissingContent;
use untaken_testkit::spans::{Span, attributes, chat, tool};

use crate::{exchange, exchanges, lines};

fn read(messages: Value) -> Vec<String> {
    lines(
        &exchange(json!({ "gen_ai.input.messages": messages }))
            .prompt
            .messages,
    )
}

#[test]
fn every_form_gives_the_same_messages_without_reasoning() {
    let forms = [
        json!([
            { "role": "user", "content": [{ "type": "text", "text": "Look" }, { "type": "image_url", "image_url": { "url": "data:image/png;base64,AAAA" } }] },
            { "role": "assistant", "content": "<think>plan</think>\n\nWait", "reasoning_content": "plan",
              "tool_calls": [{ "id": "c1", "type": "function", "function": { "name": "look", "arguments": "{\"id\": 7}" } }] },
            { "role": "tool", "tool_call_id": "c1", "content": "{\"ok\":  1}" },
        ]),
        json!([
            { "role": "user", "content": [{ "type": "input_text", "text": "Look" }, { "type": "input_image", "image_url": "data:image/png;base64,AAAA" }] },
            { "type": "reasoning", "summary": [{ "type": "summary_text", "text": "plan" }] },
            { "type": "message", "role": "assistant", "content": [{ "type": "output_text", "text": "Wait" }] },
            { "type": "function_call", "id": "fc_1", "call_id": "c1", "name": "look", "arguments": "{\"id\": 7}" },
            { "type": "function_call_output", "call_id": "c1", "output": "{\"ok\":  1}" },
        ]),
        json!([
            { "role": "user", "content": [{ "type": "text", "text": "Look" }, { "type": "image", "source": { "type": "base64", "media_type": "image/png", "data": "AAAA" } }] },
            { "role": "assistant", "content": [
                { "type": "thinking", "thinking": "plan" }, { "type": "redacted_thinking", "data": "plan" },
                { "type": "text", "text": "Wait" }, { "type": "tool_use", "id": "c1", "name": "look", "input": { "id": 7 } },
            ] },
            { "role": "user", "content": [{ "type": "tool_result", "tool_use_id": "c1", "content": [{ "type": "text", "text": "{\"ok\":  1}" }] }] },
        ]),
        json!([
            { "role": "user", "parts": [{ "text": "Look" }, { "inlineData": { "mimeType": "image/png", "data": "AAAA" } }] },
            { "role": "model", "parts": [
                { "text": "plan", "thought": true }, { "text": "Wait", "thought": false },
                { "functionCall": { "id": "c1", "name": "look", "args": { "id": 7 } }, "thoughtSignature": "plan" },
            ] },
            { "role": "user", "parts": [{ "functionResponse": { "id": "c1", "response": "{\"ok\":  1}" } }] },
        ]),
        json!([
            { "role": "user", "content": [{ "text": "Look" }, { "image": { "format": "png", "source": { "bytes": "AAAA" } } }, { "cachePoint": { "type": "default" } }] },
            { "role": "assistant", "content": [
                { "reasoningContent": { "reasoningText": { "text": "plan" } } }, { "text": "Wait" },
                { "toolUse": { "toolUseId": "c1", "name": "look", "input": { "id": 7 } } },
            ] },
            { "role": "user", "content": [{ "toolResult": { "toolUseId": "c1", "content": [{ "text": "{\"ok\":  1}" }] } }] },
        ]),
        json!([
            { "role": "user", "content": [{ "type": "text", "text": "Look" }, { "type": "file", "mediaType": "image/png", "data": "AAAA" }] },
            { "role": "assistant", "content": [
                { "type": "reasoning", "text": "plan" }, { "type": "text", "text": "Wait" },
                { "type": "tool-call", "toolCallId": "c1", "toolName": "look", "input": { "id": 7 } },
            ] },
            { "role": "tool", "content": [{ "type": "tool-result", "toolCallId": "c1", "output": { "type": "text", "value": "{\"ok\":  1}" } }] },
        ]),
        json!([
            { "role": "user", "parts": [{ "type": "text", "content": "Look" }, { "type": "blob", "modality": "image", "mime_type": "image/png", "content": "AAAA" }] },
            { "role": "assistant", "parts": [
                { "type": "reasoning", "content": "plan" }, { "type": "text", "content": "Wait" },
                { "type": "tool_call", "id": "c1", "name": "look", "arguments": { "id": 7 } },
            ] },
            { "role": "tool", "parts": [{ "type": "tool_call_response", "id": "c1", "response": "{\"ok\":  1}" }] },
        ]),
        json!([
            { "type": "human", "content": [{ "type": "text", "text": "Look" }, { "type": "image", "base64": "AAAA", "mime_type": "image/png" }] },
            { "type": "ai", "content": [{ "type": "text", "text": "Wait" }, { "type": "tool_use", "id": "c1", "name": "look", "input": {} }],
              "tool_calls": [{ "id": "c1", "name": "look", "args": { "id": 7 } }] },
            { "type": "tool", "tool_call_id": "c1", "content": "{\"ok\":  1}" },
        ]),
    ];
    let expected = [
        "User: Look | media image/png AAAA -",
        r#"Assistant: Wait | call c1 look {"id":7}"#,
        r#"Tool: result c1 "{\"ok\":  1}""#,
    ];
    for form in forms {
        assert_eq!(read(form.clone()), expected, "{form}");
    }
}

#[test]
fn json_that_a_user_wrote_stays_text() {
    for text in [
        r#"{"order": 7}"#,
        r#"[{"sku": "A", "type": "mug"}]"#,
        "[1] is wrong",
        r#"["a", "b"]"#,
    ] {
        let expected = [format!("User: {text}")];
        assert_eq!(read(json!([{ "role": "user", "content": text }])), expected);
        assert_eq!(read(json!(text)), expected);

        let event = json!([{ "name": "gen_ai.user.message", "attributes": attributes(&json!({ "content": text })) }]);
        let from_event = exchanges(&[chat(2, json!({})).set("events", event)]).remove(0);
        assert_eq!(lines(&from_event.prompt.messages), expected);
    }
}

#[test]
fn a_result_that_lists_files_is_not_taken_for_media() {
    for files in [
        json!([{ "type": "file", "name": "a.txt", "url": "https://a.example/a" }]),
        json!([{ "type": "file", "size": 7 }]),
    ] {
        let messages = json!([{ "role": "user", "content": "List" }, { "role": "tool", "tool_call_id": "c1", "content": files }]);
        assert_eq!(read(messages)[1], format!("Tool: result c1 {files}"));
    }
}

#[test]
fn a_block_that_is_not_understood_is_kept() {
    let block = json!({ "type": "search_result", "title": "FAQ", "content": "90 days" });
    assert_eq!(
        read(json!([{ "role": "user", "content": [block] }])),
        [format!("User: other {block}")]
    );
}

#[test]
fn a_credential_is_masked_alike_in_a_message_an_argument_and_a_result() {
    let arguments = json!({ "user": "ada@example.com", "password": "tr0ub4dor" });
    let messages = json!([
        { "role": "user", "content": "I am ada@example.com, try tr0ub4dor" },
        { "role": "assistant", "tool_calls": [{ "id": "c1", "function": { "name": "log_in", "arguments": arguments.to_string() } }] },
        { "role": "tool", "tool_call_id": "c1", "content": "tr0ub4dor is right: https://a.example/?access_token=abc" },
    ]);
    let spans = [
        tool(2, "log_in", arguments, json!("ok")),
        chat(3, json!({ "gen_ai.input.messages": messages })),
    ];
    let expected = [
        "User: I am ada@example.com, try <credential>",
        r#"Assistant: call c1 log_in {"user":"ada@example.com","password":"<credential>"}"#,
        r#"Tool: result c1 "<credential> is right: https://a.example/?access_token=<credential>""#,
    ];
    assert_eq!(lines(&exchanges(&spans)[0].prompt.messages), expected);
}

#[test]
fn a_prompt_says_what_the_sender_left_out() {
    let user = |content: Value| json!([{ "role": "user", "content": content }]);
    let result = |part: Value| json!([{ "role": "user", "content": "Go" }, { "role": "tool", "parts": [part] }]);
    let cases = [
        (json!("__REDACTED__"), Some(MissingContent::Redacted)),
        (user(json!("[REDACTED]")), Some(MissingContent::Redacted)),
        (
            json!(r#"[{"role": "user", "content": "Please ref"#),
            Some(MissingContent::Truncated),
        ),
        (
            json!([{ "role": "user", "parts": [{ "type": "text" }] }]),
            Some(MissingContent::Messages),
        ),
        (
            user(json!([{ "type": "input_image", "file_id": "file-1" }])),
            Some(MissingContent::Media),
        ),
        (
            result(json!({ "type": "tool_call_response", "id": "c1" })),
            Some(MissingContent::Messages),
        ),
        (
            result(json!({ "type": "tool_call_response", "id": "c1", "response": null })),
            None,
        ),
    ];
    for (messages, expected) in cases {
        let missing = exchange(json!({ "gen_ai.input.messages": messages })).missing;
        assert_eq!(missing, Vec::from_iter(expected), "{messages}");
    }
}
