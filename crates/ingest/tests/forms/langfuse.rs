//! Langfuse's downloads, API pages and exports to a bucket.

use serde_json::{Value, json};
use untaken_testkit::rows::cells;

use crate::helpers::{import, import_damaged, is_marked_incomplete, lines, summary};

const RUN: &str = "1 100 10: cancel_order failed";

fn observations() -> Vec<Value> {
    let observation = |id: &str, parent: Option<&str>, observation_type: &str, second: u8| {
        json!({
            "id": id, "traceId": "t-1", "parentObservationId": parent, "type": observation_type,
            "name": "cancel_order", "level": "DEFAULT", "startTime": format!("2026-10-01T10:00:0{second}.000Z"),
            "endTime": format!("2026-10-01T10:00:0{}.000Z", if parent.is_some() { second + 1 } else { 9 }),
        })
    };
    let mut generation = observation("b", Some("a"), "GENERATION", 1);
    generation["usageDetails"] =
        json!({ "input": 60, "input_cached_tokens": 40, "output": 10, "total": 110 });
    let mut tool = observation("c", Some("a"), "TOOL", 3);
    tool["level"] = json!("ERROR");
    vec![observation("a", None, "AGENT", 0), generation, tool]
}

fn trace(observations: &[Value]) -> Value {
    json!({
        "id": "t-1", "timestamp": "2026-10-01T10:00:00.000Z", "name": "support", "sessionId": "chat-1",
        "observations": observations,
    })
}

#[test]
fn a_download_takes_the_observations_that_have_their_content() {
    let mut bare = observations();
    bare[2]["level"] = json!("DEFAULT");
    let download = json!({ "trace": trace(&bare), "observations": observations() });
    let reversed = json!({ "observations": observations(), "trace": trace(&bare) });
    for content in [
        download.to_string(),
        format!("{download:#}"),
        json!([download]).to_string(),
        format!("{reversed:#}"),
    ] {
        let run = import(content);
        assert_eq!(summary(&run), RUN);
        assert_eq!(cells(&run.overview, "workflow, session"), "support chat-1");
    }
}

#[test]
fn the_api_gives_a_trace_or_a_page_of_observations() {
    assert_eq!(summary(&import(trace(&observations()))), RUN);
    assert_eq!(
        summary(&import(
            json!({ "data": observations(), "meta": { "page": 1 } })
        )),
        RUN
    );
}

#[test]
fn an_export_to_a_bucket_has_other_names_and_times() {
    let content = lines(&observations())
        .replace("traceId", "trace_id")
        .replace("parentObservationId\":null", "parent_observation_id\":\"\"")
        .replace("parentObservationId", "parent_observation_id")
        .replace("Time", "_time")
        .replace("usageDetails", "usage_details")
        .replace("01T10", "01 10")
        .replace(".000Z", ".000000");
    let run = import(content);
    assert_eq!(summary(&run), RUN);
    assert_eq!(cells(&run.overview, "started_at"), "2026-10-01T10:00:00Z");
}

#[test]
fn an_older_trace_has_no_root_observation_and_only_totals() {
    let mut children = observations().split_off(1);
    for child in &mut children {
        child["parentObservationId"] = Value::Null;
        child["usageDetails"] = Value::Null;
    }
    children[0]["usage"] = json!({ "input": 100, "output": 10, "unit": "TOKENS" });
    let run = import(trace(&children));
    assert_eq!(summary(&run), RUN);
    assert_eq!(cells(&run.overview, "workflow"), "support");
}

#[test]
fn a_plain_observation_gets_back_the_attributes_of_its_span() {
    let mut observations = observations();
    observations[2]["type"] = json!("SPAN");
    let attributes = json!({ "ai.operationId": "ai.toolCall", "ai.toolCall.name": "cancel_order" });
    observations[2]["metadata"] = json!({ "attributes": attributes }).to_string().into();
    assert_eq!(summary(&import(trace(&observations))), RUN);
}

#[test]
fn a_tool_that_has_not_ended_is_no_success() {
    let mut observations = observations();
    observations[2]["level"] = json!("DEFAULT");
    observations[2]["endTime"] = Value::Null;
    let run = import(trace(&observations));
    assert!(run.actions.is_empty() && is_marked_incomplete(&run));
}

#[test]
fn a_trace_that_only_names_its_observations_is_no_run() {
    let (runs, errors) = import_damaged(trace(&[json!("a")]).to_string());
    assert!(runs.is_empty());
    assert!(errors[0].contains("none of its observations"), "{errors:?}");
}
