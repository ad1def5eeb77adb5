//! Compares the runs that are assembled from what real frameworks sent with the truth, which the
//! script that drove each framework wrote to `expected.json`.

use serde_json::{Value, json};
use untaken_model::GapKind;
use untaken_testkit::captures::Capture;
use untaken_testkit::captures::checks::{check_all, check_calls, check_sources};

#[test]
fn every_refund_capture_agrees_with_its_script() {
    let captures = Capture::all_in("refund");
    assert_eq!(captures.len(), 22);
    check_all(&captures);
}

#[test]
fn every_further_set_up_agrees_with_its_script() {
    check_all(&Capture::all_in("more"));
}

#[test]
fn a_delegated_refund_keeps_each_calls_agent_and_retry() {
    for name in ["more/genkit", "more/voltagent"] {
        let capture = Capture::named(name);
        let find_action = |call_id: &Value| {
            let mut actions = capture.actions();
            actions.find(|action| json!(action.call_id) == *call_id)
        };
        for call in capture.expected_calls() {
            let action = find_action(&call["call_id"]).unwrap();
            assert_eq!(json!(action.kind), call["kind"], "{name}");
            assert_eq!(json!(action.agent), call["agent"], "{name}");

            let failed_call = find_action(&call["retry_of"]).map(|failed| failed.span_id);
            assert_eq!(action.recovers_span_id, failed_call, "{name}");
        }
    }
}

#[test]
fn long_captures_report_what_the_sender_cut() {
    for capture in &Capture::all_in("long") {
        let name = &capture.name;
        check_calls(capture);
        check_sources(capture);

        let gaps = capture.runs.iter().flat_map(|run| &run.gaps);
        let cut_spans = gaps.filter(|gap| gap.kind == GapKind::CutBySender).count();
        let observed = &capture.expected["observed"];
        assert_eq!(
            cut_spans, observed["spans_with_dropped_attributes"],
            "{name}"
        );

        let true_tokens = capture.expected["tokens"]["input"].as_i64().unwrap();
        let lacks_tokens = capture.total(|run| run.input_tokens) < true_tokens;
        assert_eq!(lacks_tokens, name.contains("langgraph"), "{name}");
    }
}
