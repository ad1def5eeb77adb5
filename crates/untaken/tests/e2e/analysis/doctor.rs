//! `doctor`, on records that are whole and on each way that they go wrong.

use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};
use serde_json::{Value, json};
use untaken_testkit::spans::{Span, agent, chat, own, span, tool};

use crate::harness::{Capture, Folder, Output, items, text};

/// The JSON report, whatever the exit code.
fn read_report(folder: &Folder) -> Value {
    folder.run(&["doctor", "--json"]).stdout.parse().unwrap()
}

fn finding_kinds(folder: &Folder) -> Vec<String> {
    items(&read_report(folder)["workflows"])
        .iter()
        .flat_map(|workflow| items(&workflow["findings"]))
        .map(|finding| text(&finding["kind"]).to_owned())
        .collect()
}

#[test]
fn it_counts_what_the_example_has_of_each_question_and_part() {
    let report = read_report(&Folder::with_example());

    let workflow = &report["workflows"][0];
    assert_eq!(workflow["name"], "support");
    assert_eq!(workflow["runs"], 1);
    assert_eq!(workflow["actions"], 3);
    assert_eq!(workflow["findings"], json!([]));
    assert_eq!(items(&workflow["questions"]).len(), 4);
    assert_eq!(items(&workflow["parts"]).len(), 14);

    let missing_parts: Value = items(&workflow["parts"])
        .iter()
        .filter(|part| part["missing"] != 0)
        .map(|part| json!([part["name"], part["missing"]]))
        .collect();
    assert_eq!(missing_parts, json!([["entity references", 1]]));
}

#[test]
fn the_declaration_that_it_prints_fixes_undeclared_effects() {
    let folder = Folder::new();
    Capture::named("refund/pydantic-ai").post(&folder.serve());
    folder
        .run(&["doctor"])
        .prints(1, "Why was each action chosen?       no\n");
    let report = folder.run(&["doctor", "--json"]).report(1);
    let finding = &report["workflows"][0]["findings"][0];
    assert_eq!(finding["kind"], "undeclared_effects");

    let (_instruction, declaration) = text(&finding["mend"]).split_once('\n').unwrap();
    folder.write("data/untaken.toml", declaration);

    assert_eq!(finding_kinds(&folder), Vec::<String>::new());
}

fn look() -> Value {
    tool(2, "look", json!({}), json!("ok"))
}

/// Sixty runs with random ids, as a sampler that keeps one trace in `one_in` would leave them: the
/// lower half of each id is below the sampler's threshold.
fn sampled_runs(random: &mut StdRng, one_in: u64) -> Vec<Value> {
    let mut spans = Vec::new();
    for _ in 0..60 {
        let upper_half = random.random::<u64>();
        let lower_half = random.random::<u64>() / one_in;
        let trace_id = format!("{upper_half:016x}{lower_half:016x}");
        spans.push(agent().set("traceId", trace_id.as_str()));
        spans.push(look().set("traceId", trace_id.as_str()));
    }
    spans
}

#[track_caller]
fn assert_findings(spans: &[Value], expected_kinds: &[&str]) {
    let folder = Folder::with_config("[actions]\nread = ['look']");
    folder.import(spans);
    assert_eq!(finding_kinds(&folder), expected_kinds);
}

#[test]
fn it_finds_sampling_by_the_sender_from_the_trace_ids() {
    let mut random = StdRng::seed_from_u64(1);
    assert_findings(&sampled_runs(&mut random, 1), &[]);
    assert_findings(&sampled_runs(&mut random, 4), &["sampled_upstream"]);
}

#[test]
fn it_finds_a_span_whose_parent_never_came() {
    assert_findings(&[look()], &["broken_context"]);
}

#[test]
fn it_finds_a_model_call_outside_any_agent() {
    assert_findings(
        &[chat(2, json!({})).set("parentSpanId", "")],
        &["stranded_spans"],
    );
}

#[test]
fn it_finds_tool_calls_without_content() {
    let attributes = json!({ "gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": "look" });
    let call = span(2, 1, "execute_tool look", attributes);
    assert_findings(&[agent(), call], &["content_off"]);
}

#[test]
fn it_finds_attributes_that_the_sender_dropped() {
    let call = look().set("droppedAttributesCount", 3);
    assert_findings(&[agent(), call], &["cut_by_sender"]);
}

#[test]
fn it_finds_a_rationale_that_only_points_elsewhere() {
    let attributes = json!({ "decision.name": "pick", "decision.rationale": "See the prompt" });
    let decision = own(3, 2, "decision", attributes);
    assert_findings(&[agent(), look(), decision], &["pointer_rationales"]);
}

#[test]
fn it_says_why_there_are_no_runs() {
    let folder = Folder::new();
    folder.run(&["doctor"]).prints(3, "Start `untaken serve`");
    assert!(!folder.path("data").exists());

    let server = folder.serve();
    let check = |variable: &str, value: &str, cause: &str| {
        Output::of(folder.command(&["doctor"]).env(variable, value))
            .prints(3, cause)
            .prints(3, "Nothing has reached the server");
    };
    let url_with_path = format!("{}/v1/traces", server.url);
    let https_url = server.url.replace("http", "https");
    check(
        "OTEL_EXPORTER_OTLP_ENDPOINT",
        &url_with_path,
        "adds /v1/traces by itself",
    );
    check(
        "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT",
        &server.url,
        "takes the whole URL",
    );
    check("OTEL_EXPORTER_OTLP_ENDPOINT", &https_url, "plain HTTP");
    check("OTEL_SDK_DISABLED", "TRUE", "switches OpenTelemetry off");
    check("OTEL_TRACES_SAMPLER", "always_off", "drops traces");

    server.send(&[span(1, 0, "GET /health", json!({}))]);
    folder
        .run(&["doctor"])
        .prints(3, "1 trace arrived with no agent, model or tool span");
}
