//! Where the definitions of the tools come from.

use serde_json::{Value, json};
use untaken_replay::model_agent::{SeenCall, ToolOrigin, parse_tools};
use untaken_testkit::mock_model::Answer;

use crate::harness::{Bench, calls, order, returns, says, transcript};

fn bench_without_definitions() -> Bench {
    let messages = [
        says("user", "Refund order 17."),
        calls("issue_refund", order()),
        returns("issue_refund", "refunded"),
        says("assistant", "It is refunded."),
    ];
    Bench::new(transcript(&messages), |_| Answer::text("No."))
}

/// The origin that is reported, and the functions that are sent.
fn offered(bench: &Bench) -> (ToolOrigin, Vec<Value>) {
    let origin = bench
        .compare(json!({ "resample": ["issue_refund"] }))
        .model
        .tools;
    let tools = bench.model.requests()[0].body["tools"].clone();
    let functions = tools
        .as_array()
        .unwrap()
        .iter()
        .map(|tool| tool["function"].clone());
    (origin, functions.collect())
}

#[test]
fn recorded_definitions_come_before_a_file() {
    let mut bench = Bench::refund();
    bench.setup.tools = Some(parse_tools(r#"[{"name": "other"}]"#).unwrap());
    let (origin, functions) = offered(&bench);
    assert_eq!((origin, functions.len()), (ToolOrigin::Recorded, 3));
}

#[test]
fn a_file_is_used_without_its_hosted_tools() {
    let mut bench = bench_without_definitions();
    let file =
        json!([{ "name": "issue_refund", "description": "Pays." }, { "type": "web_search" }]);
    bench.setup.tools = Some(parse_tools(&file.to_string()).unwrap());
    let (origin, functions) = offered(&bench);
    assert_eq!((origin, functions.len()), (ToolOrigin::File, 1));
    assert_eq!(functions[0]["description"], "Pays.");
    assert_eq!(bench.count_requests_with("web_search"), 0);
}

#[test]
fn inferred_definitions_have_types_and_no_values() {
    let mut bench = bench_without_definitions();
    for arguments in [
        json!({ "to": "<email:8c1d40aa91f2>", "lines": ["<text #d646>"], "urgent": true }),
        json!({ "to": "<email:8c1d40aa91f2>" }),
    ] {
        let name = "send_mail".into();
        bench.setup.seen_calls.push(SeenCall { name, arguments });
    }
    let (origin, functions) = offered(&bench);
    assert_eq!(origin, ToolOrigin::Inferred);
    assert_eq!(
        functions[0]["parameters"]["properties"],
        json!({ "order": { "type": "number" } })
    );
    let lines = json!({ "type": "array", "items": { "type": "string" } });
    let properties = json!({ "to": {}, "lines": lines, "urgent": { "type": "boolean" } });
    assert_eq!(functions[1]["parameters"]["properties"], properties);
    assert_eq!(functions[1]["parameters"]["required"], json!(["to"]));
}

#[test]
fn a_file_may_have_the_form_of_any_api_or_of_mcp() {
    let schema = json!({ "type": "object", "required": ["order"] });
    let function = json!({ "name": "pay", "parameters": schema });
    for file in [
        json!([{ "type": "function", "function": function }]),
        json!({ "model": "small", "tools": [{ "type": "function", "name": "pay", "parameters": schema }] }),
        json!([{ "name": "pay", "input_schema": schema }]),
        json!({ "result": { "tools": [{ "name": "pay", "inputSchema": schema }] } }),
    ] {
        let tools = parse_tools(&file.to_string()).unwrap();
        assert_eq!(
            (tools[0].name.as_str(), &tools[0].parameters),
            ("pay", &schema)
        );
    }
}

#[test]
fn a_mistake_in_a_file_is_named() {
    for (file, message) in [
        ("[", "not valid JSON"),
        ("{}", "must be a list"),
        ("[]", "no tool"),
        (r#"[{"name": "a"}, "b"]"#, "tool 2 has no `name`"),
        (r#"[{"name": "a", "parameters": []}]"#, "not an object"),
        (r#"[{"name": "a"}, {"name": "a"}]"#, "twice"),
    ] {
        let error = parse_tools(file).unwrap_err().to_string();
        assert!(error.contains(message), "{error}");
    }
}
