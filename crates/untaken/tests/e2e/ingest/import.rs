//! `untaken import`, on every form of file that people really save.

mod damage;
mod exports;
mod files;
mod transcripts;

use serde_json::{Value, json};

use crate::harness::Folder;

/// A tool call as OpenAI's chat API writes it. Its id may be null.
fn tool_call(id: impl Into<Value>, name: &str, arguments: Value) -> Value {
    json!({
        "id": id.into(),
        "type": "function",
        "function": { "name": name, "arguments": arguments.to_string() },
    })
}

/// A chat transcript with five tool calls. Two of them have the same id, and three have none.
fn transcript(id: &str) -> Value {
    let get_order = tool_call("call_0", "get_order", json!({ "order_id": "W-1001" }));
    let cancel_item = tool_call("call_0", "cancel_item", json!({ "item_id": "IT-77001" }));
    let calls_without_ids =
        ["get_a", "get_b", "get_c"].map(|name| tool_call(Value::Null, name, json!({})));
    json!({
        "id": id,
        "tools": [
            { "type": "function", "function": { "name": "get_order" } },
            { "name": "send_email" },
        ],
        "messages": [
            { "role": "system", "content": "Be brief." },
            { "role": "user", "content": "Cancel order W-1001 for Zoë" },
            { "role": "assistant", "content": null, "tool_calls": [get_order] },
            { "role": "tool", "tool_call_id": "call_0", "content": r#"{"item_id": "IT-77001"}"# },
            { "role": "assistant", "content": null, "tool_calls": [cancel_item] },
            { "role": "tool", "tool_call_id": "call_0", "content": "Error: item already shipped" },
            { "role": "assistant", "tool_calls": calls_without_ids },
            { "role": "tool", "name": "get_b", "content": "Error: no" },
            { "role": "tool", "content": null },
            { "role": "user", "content": "Never mind" },
        ],
    })
}

/// Imports a file with this content, which must succeed, and returns the JSON report.
#[track_caller]
fn import_content(folder: &Folder, content: impl AsRef<[u8]>) -> Value {
    let file = folder.write("input", content);
    folder.run(&["import", "--json", &file]).json()
}
