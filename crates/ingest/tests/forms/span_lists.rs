//! Files that list spans: dumps of OpenTelemetry's SDKs, Zipkin, MLflow and the OpenAI Agents SDK.

use serde_json::{Value, json};
use untaken_testkit::import::Import;
use untaken_testkit::rows::cells;

use crate::helpers::{import, import_damaged, is_marked_incomplete, lines, sample, summary};

const SCRIPTED_RUN: &str = "2 300 43: get_order success, cancel_order failed";

fn parse(name: &str) -> Value {
    serde_json::from_str(&sample(name)).unwrap()
}

fn values(name: &str) -> Vec<Value> {
    let text = sample(name);
    serde_json::Deserializer::from_str(&text)
        .into_iter()
        .map(Result::unwrap)
        .collect()
}

#[track_caller]
fn check(content: impl ToString) {
    let run = import(content);
    assert_eq!(summary(&run), SCRIPTED_RUN);
    assert!(!is_marked_incomplete(&run));
}

#[test]
fn each_packages_own_file_gives_the_scripted_run() {
    for name in [
        "mlflow.json",
        "openai-agents.jsonl",
        "otel-console.txt",
        "zipkin.json",
    ] {
        check(sample(name));
        assert_eq!(
            cells(&import(sample(name)).overview, "workflow"),
            "support",
            "{name}"
        );
    }
}

#[test]
fn spans_may_be_lines_a_list_lists_of_traces_or_a_page() {
    let zipkin = parse("zipkin.json").as_array().unwrap().clone();
    for spans in [
        zipkin,
        values("otel-console.txt"),
        values("openai-agents.jsonl"),
    ] {
        check(lines(&spans));
        for document in [
            json!(spans),
            json!([spans]),
            json!({ "data": spans, "next_cursor": null }),
            json!({ "session_id": "s", "spans": spans }),
            json!([{ "spans": spans }]),
            json!({ "traces": [{ "spans": spans }] }),
        ] {
            check(&document);
            check(format!("{document:#}"));
        }
    }
}

#[test]
fn mlflow_traces_may_be_listed_or_be_the_rows_of_a_search() {
    let trace = parse("mlflow.json");
    check(format!("{trace:#}"));
    check(json!([trace]));
    check(format!("{:#}", json!({ "traces": [trace] })));
    check(json!([{ "trace_id": "tr-1", "trace": trace.to_string() }]));
}

#[test]
fn an_mlflow_trace_that_lacks_some_of_its_spans_is_incomplete() {
    let mut trace = parse("mlflow.json");
    trace["data"]["spans"].as_array_mut().unwrap().pop();
    assert!(is_marked_incomplete(&import(trace)));
}

#[test]
fn an_mlflow_2_trace_is_read_with_its_session() {
    let span = |id: &str, parent: Value, span_type: &str| {
        json!({
            "name": "cancel_order", "context": { "span_id": id, "trace_id": format!("0x{:032x}", 7) },
            "parent_id": parent, "start_time": 1_790_000_000_000_000_000_u64,
            "end_time": 1_790_000_001_000_000_000_u64, "status_code": "ERROR", "status_message": "no",
            "attributes": { "mlflow.spanType": format!("\"{span_type}\"") }, "events": [],
        })
    };
    let spans = [
        span("0x00000000000000a1", Value::Null, "AGENT"),
        span("0x00000000000000a2", json!("0x00000000000000a1"), "TOOL"),
    ];
    let info = json!({ "request_metadata": { "mlflow.trace.session": "chat-1" } });
    let run = import(json!({ "info": info, "data": { "spans": spans } }));
    assert_eq!(summary(&run), "0 - -: cancel_order failed");
    assert_eq!(cells(&run.overview, "session"), "chat-1");
}

#[test]
fn printed_spans_are_found_among_a_programs_other_output() {
    let printed = sample("otel-console.txt").replace("}\n{", "}\n[INFO] {done}\n    at main\n{");
    check(format!("Starting, please wait\n{printed}Bye\n"));
    check(printed.replace('\n', "\r\n"));
}

#[test]
fn pythons_nan_and_infinity_are_read_in_an_indented_file() {
    let indented = format!("{:#}", parse("zipkin.json"));
    check(
        indented
            .replace("\"kind\": null", "\"kind\": NaN")
            .replace("true", "-Infinity"),
    );
}

#[test]
fn any_agent_has_its_own_names_for_arguments_and_results() {
    let mut span = cloudwatch_span();
    span["status"] = Value::Null;
    span["attributes"]["gen_ai.tool.args"] = json!(r#"{"host": "db"}"#);
    span["attributes"]["gen_ai.output"] = json!("Error: no route");
    let run = import(span);
    assert_eq!(summary(&run), "0 - -: ping failed");
    assert!(run.gaps.is_empty());
}

#[test]
fn ids_may_be_decimal_numbers() {
    let content = r#"{"spans": [{"name": "execute_tool ping", "start_time": 1790000000000000000,
        "end_time": 1790000001000000000, "status": {"status_code": "error"},
        "context": {"trace_id": 340282366920938463463374607431768211455, "span_id": 18446744073709551615},
        "parent": {"trace_id": null, "span_id": null},
        "attributes": {"gen_ai.operation.name": "execute_tool"}}]}"#;
    let run = import(content);
    assert_eq!(run.run_id.to_string(), "f".repeat(32));
    assert_eq!(summary(&run), "0 - -: ping failed");
}

fn cloudwatch_span() -> Value {
    json!({
        "traceId": format!("{:032x}", 7), "spanId": format!("{:016x}", 1), "name": "execute_tool ping",
        "startTimeUnixNano": 1_790_000_000_000_000_000_u64, "endTimeUnixNano": 1_790_000_001_000_000_000_u64,
        "attributes": { "gen_ai.operation.name": "execute_tool" }, "status": { "code": "ERROR" },
    })
}

#[test]
fn spans_are_found_in_the_events_of_cloudwatch() {
    let event = |message: String| json!({ "timestamp": 1, "ingestionTime": 2, "message": message });
    let events = [
        event("Started".into()),
        event(cloudwatch_span().to_string()),
    ];
    assert_eq!(
        summary(&import(json!({ "events": events }))),
        "0 - -: ping failed"
    );
    assert_eq!(
        summary(&import(json!([{ "@message": cloudwatch_span() }]))),
        "0 - -: ping failed"
    );
}

#[test]
fn a_span_with_content_in_unknown_fields_is_incomplete() {
    let mut span = cloudwatch_span();
    span["outputs"] = json!({ "refunded": true });
    assert!(is_marked_incomplete(&import(span)));
}

#[test]
fn a_span_that_has_not_ended_is_missing_until_it_is_imported_whole() {
    let mut spans = values("openai-agents.jsonl");
    spans[2]["ended_at"] = Value::Null;
    let mut import = Import::new();
    assert!(is_marked_incomplete(
        &import.add_content(lines(&spans)).run()
    ));
    assert!(!is_marked_incomplete(
        &import.add_content(sample("openai-agents.jsonl")).run()
    ));
}

#[test]
fn an_unknown_type_of_span_leaves_a_gap() {
    let content = sample("openai-agents.jsonl").replace(
        r#""type": "function", "name""#,
        r#""type": "shell", "name""#,
    );
    assert!(is_marked_incomplete(&import(content)));
}

/// The lines of the Zipkin sample's run, and then those of a later run.
fn two_runs() -> Vec<String> {
    let first = lines(parse("zipkin.json").as_array().unwrap());
    let second = first
        .replace("47c09a88", "57c09a88")
        .replace(":17986", ":17987");
    first
        .lines()
        .chain(second.lines())
        .map(String::from)
        .collect()
}

#[test]
fn a_damaged_line_marks_the_run_that_it_names_or_else_every_run() {
    for (length, expected) in [(70, [true, false]), (20, [true, true])] {
        for index in [0, 2] {
            let mut content = two_runs();
            content[index].truncate(length);
            let (runs, errors) = import_damaged(content.join("\n"));
            assert_eq!(errors.len(), 1, "{errors:?}");
            assert_eq!(
                runs.iter().map(is_marked_incomplete).collect::<Vec<_>>(),
                expected
            );
        }
    }
}

#[test]
fn a_list_that_is_cut_marks_every_run() {
    let whole = format!("[\n{}\n]", two_runs().join(",\n"));
    let (runs, errors) = import_damaged(&whole[..whole.len() - 30]);
    assert_eq!(errors.len(), 1, "{errors:?}");
    assert_eq!(
        runs.iter().map(is_marked_incomplete).collect::<Vec<_>>(),
        [true, true]
    );
}

#[test]
fn a_printed_span_that_is_damaged_marks_its_run() {
    let content = sample("otel-console.txt").replacen("}\n{\n", "}\nlog: {\n", 1);
    let (runs, errors) = import_damaged(content);
    assert_eq!(errors.len(), 1, "{errors:?}");
    assert!(is_marked_incomplete(&runs[0]));
}
