//! Phoenix's spans, from its API and as a table.

use serde_json::{Map, Value, json};

use crate::helpers::{import, lines, summary};

/// The tool has no span, so it is found only if the model's messages are read.
const RUN: &str = "1 100 10: cancel_order unknown";

fn row() -> Value {
    let call = json!({ "tool_call.id": "c1", "tool_call.function.name": "cancel_order" });
    json!({
        "name": "llm", "span_kind": "LLM", "parent_id": null, "status_code": "OK", "events": [],
        "start_time": 1_790_000_000_000_u64, "end_time": 1_790_000_001_000_u64,
        "context.span_id": "00000000000000a1", "context.trace_id": format!("{:032x}", 7),
        "attributes.llm.token_count.prompt": 100.0, "attributes.llm.token_count.completion": 10.0,
        "attributes.llm.output_messages": [{ "message.role": "assistant", "message.tool_calls": [call] }],
        "attributes.tool.name": null,
    })
}

#[test]
fn a_table_is_read_in_each_layout_of_pandas() {
    let row = row();
    let cells = row.as_object().unwrap();
    let mut columns = Map::new();
    for (name, cell) in cells {
        columns.insert(name.clone(), json!({ "00000000000000a1": cell }));
    }
    let names: Vec<_> = cells.keys().collect();
    let values: Vec<_> = cells.values().collect();
    for table in [
        json!([row]),
        json!(columns),
        json!({ "00000000000000a1": row }),
        json!({ "columns": names, "index": ["00000000000000a1"], "data": [values] }),
        json!({ "schema": {}, "data": [row] }),
    ] {
        assert_eq!(summary(&import(&table)), RUN, "{table}");
    }
}

#[test]
fn the_api_gives_the_kind_outside_the_attributes() {
    let span = json!({
        "id": "U3Bhbjox", "name": "cancel_order", "span_kind": "TOOL", "status_code": "ERROR",
        "context": { "trace_id": format!("{:032x}", 7), "span_id": "00000000000000a1" },
        "start_time": "2026-10-01T10:00:00+00:00", "end_time": "2026-10-01T10:00:01+00:00",
        "attributes": { "input.value": "{}" },
    });
    assert_eq!(
        summary(&import(json!({ "data": [span] }))),
        "0 - -: cancel_order failed"
    );
    assert_eq!(
        summary(&import(lines(&[span]))),
        "0 - -: cancel_order failed"
    );
}
