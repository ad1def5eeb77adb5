//! Trees of spans that are incomplete, circular, deep or sent twice.

use serde_json::{Value, json};
use untaken_model::GapKind;
use untaken_testkit::import::{Import, assemble};
use untaken_testkit::rows::{cells, select, select_sorted};
use untaken_testkit::spans::{Span, agent, id, span, tool};

fn get_order(number: u64) -> Value {
    tool(number, "get_order", json!({}), json!({}))
}

#[track_caller]
fn check_gaps(spans: &[Value], status_and_actions: &str, gaps: &[&str]) {
    let run = assemble(spans);
    assert_eq!(cells(&run.overview, "status, actions"), status_and_actions);
    assert_eq!(select_sorted(&run.gaps, "kind, span_id"), gaps);
}

#[test]
fn a_missing_root_is_a_gap_and_leaves_the_run_open() {
    check_gaps(
        &[get_order(2), get_order(3)],
        "open 2",
        &["parent_missing 0000000000000001", "root_missing -"],
    );
}

#[test]
fn a_missing_middle_span_is_a_gap() {
    check_gaps(
        &[agent(), get_order(3).set("parentSpanId", id(2))],
        "success 1",
        &["parent_missing 0000000000000002"],
    );
}

#[test]
fn a_missing_span_above_the_agent_is_a_gap() {
    check_gaps(
        &[agent().set("parentSpanId", id(0x63)), get_order(2)],
        "success 1",
        &["parent_missing 0000000000000063"],
    );
}

#[test]
fn spans_in_a_cycle_are_kept_and_each_cycle_is_a_gap() {
    let run = assemble(&[
        agent(),
        get_order(2).set("parentSpanId", id(3)),
        span(3, 2, "loop", json!({})),
        span(4, 4, "self", json!({})),
    ]);

    assert_eq!(cells(&run.overview, "actions, spans"), "1 4");
    let cycles = run
        .gaps
        .iter()
        .filter(|gap| gap.kind == GapKind::ParentCycle);
    assert_eq!(cycles.count(), 2);
}

#[test]
fn a_call_five_thousand_spans_deep_belongs_to_its_agent() {
    let mut spans = vec![agent(), get_order(5000).set("parentSpanId", id(4999))];
    for number in 2..5000 {
        spans.push(span(number, number - 1, "step", json!({})));
    }

    let run = assemble(&spans);
    assert_eq!(select(&run.actions, "agent"), ["clerk"]);
    assert_eq!(run.overview.spans, 5000);
}

#[test]
fn one_span_id_in_two_traces_is_two_spans() {
    let runs = Import::new()
        .add_spans(&[agent(), agent().in_run(2)])
        .runs();

    let spans = runs.iter().flat_map(|run| &run.spans);
    assert_eq!(select(spans, "span_id"), [id(1), id(1)]);
}

#[test]
fn differing_copies_resolve_by_a_fixed_rule_and_are_counted() {
    let short = get_order(2);
    let long = get_order(2).during(20, 29).failing("no");
    for spans in [
        [agent(), short.clone(), long.clone()],
        [agent(), long, short],
    ] {
        let run = assemble(&spans);
        assert_eq!(select(&run.actions, "status"), ["failed"]);
        assert_eq!(select(&run.gaps, "kind, count"), ["differing_copies 1"]);
    }
}
