//! Spans in Untaken's own vocabulary, as the SDKs send them.

use std::collections::BTreeMap;

use serde_json::{Value, json};
use untaken_model::ClosedSet;
use untaken_testkit::import::{Import, assemble};
use untaken_testkit::rows::{cells, select, select_sorted};
use untaken_testkit::samples::{refund_example, two_decisions};
use untaken_testkit::spans::{RUN, Span, attributes, id, logs, own, own_run, tool};

#[test]
fn the_examples_refund_has_all_fourteen_parts() {
    let run = refund_example();
    assert_eq!(run.run_id.to_string(), "38b4e652e44da7f2370d9e260e271365");

    let expected = json!({
        "position": 3,
        "span_id": "d85099095aa30016",
        "parent_span_id": "50a4a3a6d07f5c0c",
        "plan_position": "2/2",
        "name": "issue_refund",
        "args": r#"{"charge_id":"ch_3PqB94zDup","amount":49}"#,
        "entities": ["crm:4471", "billing:ch_3PqB94zDup"],
        "rationale": "Second charge on INV-20931 is marked duplicate",
        "state_summary": "duplicate charge found; no write yet",
        "policy_outcome": "approve",
        "approval_ref": "apr-311",
        "approval_status": "granted",
        "approver": "role:billing-lead",
        "status": "success",
        "result_summary": "refund succeeded",
        "decision_ms": 640.0,
        "upstream_ms": 1210.0,
        "error_class": null,
        "inferred": [],
    });
    let refund = json!(run.actions[2]);
    for (column, value) in expected.as_object().unwrap() {
        assert_eq!(refund.get(column), Some(value), "{column}");
    }
}

#[test]
fn the_example_has_every_candidate() {
    let run = refund_example();
    assert_eq!(select(&run.decisions, "iteration"), ["1", "2"]);

    let candidates_of = |index: usize| {
        let decision_id = run.decisions[index].decision_id;
        let candidates = run
            .candidates
            .iter()
            .filter(|candidate| candidate.decision_id == decision_id);
        let columns = "rank, name, score, available, expected_latency_ms, estimated_cost, selected,
                       reason, constraint_name, constraint_op, constraint_limit, constraint_actual";
        select_sorted(candidates, columns)
    };
    assert_eq!(
        candidates_of(0),
        [
            "1 query_warehouse 0.92 true 8000.0 0.001 false too_slow sla max 5000 8000",
            "2 search_billing 0.81 true 300.0 0.001 true - - - - -",
            "3 search_kb 0.4 true 120.0 0.001 false outranked - - - -",
        ]
    );
    assert_eq!(
        candidates_of(1),
        [
            "1 issue_refund 0.88 true 900.0 0.001 true - - - - -",
            "2 issue_credit 0.74 true 400.0 0.001 false forbidden_by_policy \
             no-credit-for-duplicates none_of [\"issue_credit\"] \"issue_credit\"",
        ]
    );
}

#[test]
fn the_example_has_its_influence_commitments_and_principal() {
    let run = refund_example();

    assert_eq!(
        select(&run.influences, "from_span_id, to_span_id, evidence"),
        ["332f8b1224083fd2 d85099095aa30016 recorded"]
    );
    assert_eq!(
        select_sorted(&run.commitments, "kind"),
        ["approval", "consumed", "mutation"]
    );
    assert_eq!(
        cells(&run.overview, "principal, commitment_span_id"),
        "user:5521 d85099095aa30016"
    );
}

#[test]
fn a_decision_can_lead_to_several_actions_or_to_none() {
    let run = assemble(&two_decisions());

    assert_eq!(select(&run.decisions, "name, actions"), ["look 2", "pay 0"]);
    assert_eq!(
        select(&run.actions, "rationale, plan_position"),
        ["Both are cheap unplanned", "Both are cheap 1/2"]
    );
}

#[test]
fn a_refused_write_was_attempted_and_not_committed() {
    let payment = |number| {
        let plain = json!({ "gen_ai.tool.name": "pay", "effect": "irreversible" });
        own(number, 1, "action", plain)
    };
    let refusal = json!({
        "untaken.approval.status": "refused",
        "untaken.approval.approver": "role:lead",
    });

    let run = assemble(&[
        own_run(json!({})),
        payment(2).with(json!({ "untaken.policy.outcome": "deny" })),
        payment(3).with(refusal),
        payment(4).with(json!({ "untaken.result.status": " SKIPPED" })),
    ]);
    assert_eq!(select(&run.actions, "status"), ["skipped"; 3]);
    assert_eq!(run.commitments, []);
}

#[test]
fn values_that_are_unknown_too_long_or_unreadable_are_kept_if_possible_and_counted() {
    let unknown_error_class = json!({
        "gen_ai.tool.name": "x",
        "error.class": "cosmic_ray",
        "result.status": "failed",
    });
    let unknown_reason_and_long_rationale = json!({
        "decision.candidates": [{ "name": "y", "reason": "too_ugly" }],
        "decision.rationale": "é".repeat(150),
    });
    let unreadable_candidates = json!({ "decision.candidates": r#"[{"name": "cut sho"# });

    let run = assemble(&[
        own_run(json!({})),
        own(2, 1, "action", unknown_error_class),
        own(3, 2, "decision", unknown_reason_and_long_rationale),
        own(4, 1, "decision", unreadable_candidates),
    ]);
    assert_eq!(
        select(&run.actions, "error_class, other"),
        ["other untaken.error.class=cosmic_ray"]
    );
    assert_eq!(run.actions[0].rationale.as_ref().unwrap().len(), 199);
    assert_eq!(
        select(&run.candidates, "reason, other"),
        ["other reason=too_ugly"]
    );

    let mut gap_counts = BTreeMap::new();
    for gap in &run.gaps {
        *gap_counts.entry(gap.kind.as_str()).or_default() += gap.count;
    }
    assert_eq!(
        gap_counts,
        BTreeMap::from([("line_cut", 1), ("unknown_value", 2), ("unreadable", 1)])
    );
}

#[test]
fn a_score_that_python_wrote_as_nan_costs_only_that_score() {
    let candidates = r#"[{"name": "a", "score": NaN}, {"name": "b", "score": 1}]"#;
    let decision = own(
        2,
        1,
        "decision",
        json!({ "decision.candidates": candidates }),
    );

    let run = assemble(&[decision]);
    assert_eq!(
        select_sorted(&run.candidates, "name, score"),
        ["a -", "b 1.0"]
    );
}

#[test]
fn an_action_around_a_frameworks_tool_span_counts_once() {
    let action = json!({ "gen_ai.tool.name": "get_order", "effect": "read" });
    let tool_span = tool(4, "get_order", json!({ "order_id": "W-1001" }), json!({}));

    let run = assemble(&[
        own_run(json!({})),
        own(2, 1, "action", action).during(20, 60),
        own(3, 2, "upstream", json!({})).during(30, 55),
        tool_span.set("parentSpanId", id(3)),
    ]);
    assert_eq!(
        select(&run.actions, "span_id, args, upstream_ms"),
        [r#"0000000000000002 {"order_id":"W-1001"} 25.0"#]
    );
}

#[test]
fn raw_values_in_log_records_are_summarised_and_masked_in_authored_lines() {
    let raw_values = json!({
        "gen_ai.tool.call.arguments": { "name": "Ada Byron" },
        "gen_ai.tool.call.result": { "order_id": "W-1001" },
    });
    let payload_of_find_order = json!({
        "traceId": RUN,
        "spanId": id(3),
        "eventName": "untaken.payload",
        "attributes": attributes(&raw_values),
    });
    let page = json!({ "observation.source": "kb", "result.summary": "a stale page" });
    let find_order = json!({
        "gen_ai.tool.name": "find_order",
        "gen_ai.tool.call.arguments": { "name": "<text 9B>" },
        "consumed": [id(2)],
    });
    let ship = json!({
        "gen_ai.tool.name": "ship",
        "gen_ai.tool.call.arguments": { "order_id": "W-1001" },
        "decision.rationale": "Byron asked",
    });

    let run = Import::new()
        .add_content(logs(&[payload_of_find_order]))
        .add_spans(&[
            own_run(json!({})),
            own(2, 1, "observation", page),
            own(3, 1, "action", find_order),
            own(4, 1, "action", ship),
        ])
        .run();

    let arguments: Value = serde_json::from_str(run.actions[0].args.as_ref().unwrap()).unwrap();
    let masked_name = arguments["name"].as_str().unwrap();
    assert_eq!(masked_name.len(), "<name:0123456789ab>".len());
    assert_eq!(
        cells(&run.actions[1], "rationale"),
        format!("{masked_name} asked")
    );
    assert_eq!(
        select_sorted(&run.influences, "source, argument, evidence"),
        ["action order_id inferred", "observation - recorded"]
    );
    assert_eq!(select(&run.observations, "source, result_use"), ["kb used"]);
}
