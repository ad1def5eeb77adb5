//! Untaken's own vocabulary.

use serde_json::{Value, json};

use crate::harness::{EXAMPLE, Folder, JSON};
use crate::spans::*;

#[test]
fn the_example_comes_back_with_all_fourteen_parts_and_every_candidate() {
    let folder = Folder::new();
    folder.run(&["import", EXAMPLE]).ok();
    let parts = "run_id, span_id, parent_span_id, plan_position, name, args, entities, rationale, state_summary, policy_outcome, \
                 approval_ref, approval_status, approver, status, result_summary, decision_ms, upstream_ms, error_class, inferred";
    assert_eq!(
        folder.sql(&format!("SELECT {parts} FROM actions WHERE position = 3"))[0],
        json!({
            "run_id": "38b4e652e44da7f2370d9e260e271365", "span_id": "d85099095aa30016", "parent_span_id": "50a4a3a6d07f5c0c",
            "plan_position": "2/2", "name": "issue_refund", "args": r#"{"charge_id":"ch_3PqB94zDup","amount":49}"#,
            "entities": ["crm:4471", "billing:ch_3PqB94zDup"], "rationale": "Second charge on INV-20931 is marked duplicate",
            "state_summary": "duplicate charge found; no write yet", "policy_outcome": "approve", "approval_ref": "apr-311",
            "approval_status": "granted", "approver": "role:billing-lead", "status": "success", "result_summary": "refund succeeded",
            "decision_ms": 640.0, "upstream_ms": 1210.0, "error_class": null, "inferred": [],
        })
    );
    assert_eq!(
        folder.rows(
            "SELECT candidates.name, rank, score, available, expected_latency_ms, estimated_cost, selected, reason, constraint_name,
                    constraint_op, constraint_limit, constraint_actual
             FROM candidates JOIN decisions USING (run_id, decision_id) ORDER BY iteration, rank"
        ),
        [
            "query_warehouse 1 0.92 true 8000.0 0.001 false too_slow sla max 5000 8000",
            "search_billing 2 0.81 true 300.0 0.001 true - - - - -",
            "search_kb 3 0.4 true 120.0 0.001 false outranked - - - -",
            "issue_refund 1 0.88 true 900.0 0.001 true - - - - -",
            r#"issue_credit 2 0.74 true 400.0 0.001 false forbidden_by_policy no-credit-for-duplicates none_of ["issue_credit"] "issue_credit""#,
        ]
    );
    assert_eq!(
        folder.rows("SELECT from_span_id, to_span_id, evidence FROM influences"),
        ["332f8b1224083fd2 d85099095aa30016 recorded"]
    );
    assert_eq!(
        folder.rows("SELECT kind FROM commitments ORDER BY kind"),
        ["approval", "consumed", "mutation"]
    );
    assert_eq!(
        folder.rows("SELECT principal, commitment_span_id FROM runs"),
        ["user:5521 d85099095aa30016"]
    );
    insta::assert_snapshot!(folder.run(&["show", "38b4"]).ok());
}

fn run(plain: Value) -> Value {
    own(1, 0, "run", plain).during(10, 1000)
}

#[test]
fn a_decision_can_lead_to_several_actions_or_to_none() {
    let action = |number, name| {
        own(
            number,
            1,
            "action",
            json!({ "gen_ai.tool.name": name, "decision.span": id(2) }),
        )
    };
    let both =
        json!([{ "name": "get_a", "selected": true }, { "name": "get_b", "selected": true }]);
    let neither = json!([{ "name": "wire_money", "reason": "over_budget", "constraint": { "name": "cap", "field": "amount", "max": 100, "actual": 2500 } }]);
    let folder = Folder::new();
    folder.import(&[
        run(json!({ "plan": ["get_b", "wire_money"] })),
        own(
            2,
            1,
            "decision",
            json!({ "decision.name": "look", "decision.candidates": both, "decision.rationale": "Both are cheap" }),
        ),
        action(3, "get_a"),
        action(4, "get_b"),
        own(5, 1, "decision", json!({ "decision.name": "pay", "decision.candidates": neither })),
    ]);
    assert_eq!(
        folder.rows("SELECT name, actions FROM decisions ORDER BY started_at"),
        ["look 2", "pay 0"]
    );
    assert_eq!(
        folder.rows("SELECT rationale, plan_position FROM actions ORDER BY position"),
        ["Both are cheap unplanned", "Both are cheap 1/2"]
    );
    let story = folder.run(&["show", RUN]).ok();
    assert!(
        story.contains("no action followed")
            && story.contains("over budget: amount 2,500 against a max of 100"),
        "{story}"
    );
}

#[test]
fn an_approval_waits_and_is_answered_later_in_the_same_trace() {
    let approval = |number, plain| {
        own(
            number,
            1,
            "approval",
            json!({ "approval.ref": "apr-7", "gen_ai.tool.name": "issue_refund" }),
        )
        .with(plain)
    };
    let folder = Folder::new();
    folder.import(&[
        run(json!({})),
        approval(2, json!({ "untaken.approval.status": "requested" })),
    ]);
    assert_eq!(
        folder.rows("SELECT status, commitment_span_id FROM runs"),
        ["awaiting_approval -"]
    );

    folder.import(&[
        own(200, 1, "run", json!({ "result.status": "success" })).during(2000, 3000),
        approval(201, json!({ "untaken.approval.status": "granted", "untaken.approval.approver": "ada@example.com" })),
        own(202, 200, "action", json!({ "gen_ai.tool.name": "issue_refund", "approval.ref": "apr-7" })),
    ]);
    assert_eq!(
        folder.rows("SELECT status, commitment_span_id FROM runs"),
        [format!("success {}", id(202))]
    );
    assert_eq!(
        folder.rows("SELECT status, approver, action_span_id FROM approvals"),
        [format!("granted ada@example.com {}", id(202))]
    );
    assert_eq!(
        folder.rows("SELECT approval_status, approver FROM actions"),
        ["granted ada@example.com"]
    );
}

#[test]
fn a_refused_write_was_attempted_and_not_committed() {
    let write = |number, plain| {
        own(
            number,
            1,
            "action",
            json!({ "gen_ai.tool.name": "pay", "effect": "irreversible" }),
        )
        .with(plain)
    };
    let spans = [
        run(json!({})),
        write(2, json!({ "untaken.policy.outcome": "deny" })),
        write(
            3,
            json!({ "untaken.approval.status": "refused", "untaken.approval.approver": "role:lead" }),
        ),
        write(4, json!({ "untaken.result.status": " SKIPPED" })),
    ];
    let folder = Folder::new();
    assert_eq!(
        folder.import(&spans).rows("SELECT status FROM actions"),
        ["skipped"; 3]
    );
    assert!(folder.rows("SELECT * FROM commitments").is_empty());
}

#[test]
fn a_value_outside_a_closed_set_is_kept_and_counted() {
    let folder = Folder::new();
    folder.import(&[
        run(json!({})),
        own(2, 1, "action", json!({ "gen_ai.tool.name": "x", "error.class": "cosmic_ray", "result.status": "failed" })),
        own(3, 2, "decision", json!({ "decision.candidates": [{ "name": "y", "reason": "too_ugly" }], "decision.rationale": "é".repeat(150) })),
        own(4, 1, "decision", json!({ "decision.candidates": "[{\"name\": \"cut sho" })),
    ]);
    assert_eq!(
        folder.rows("SELECT error_class, other, octet_length(rationale) FROM actions"),
        ["other untaken.error.class=cosmic_ray 199"]
    );
    assert_eq!(
        folder.rows("SELECT reason, other FROM candidates"),
        ["other reason=too_ugly"]
    );
    assert_eq!(
        folder.rows("SELECT kind, sum(count) FROM gaps GROUP BY 1 ORDER BY 1"),
        ["line_cut 1", "unknown_value 2", "unreadable 1"]
    );
}

#[test]
fn an_action_around_a_frameworks_tool_span_counts_once() {
    let spans = [
        run(json!({})),
        own(
            2,
            1,
            "action",
            json!({ "gen_ai.tool.name": "get_order", "effect": "read" }),
        )
        .during(20, 60),
        own(3, 2, "upstream", json!({})).during(30, 55),
        tool(4, "get_order", json!({ "order_id": "W-1001" }), json!({})).set("parentSpanId", id(3)),
    ];
    let expected = format!(r#"{} {{"order_id":"W-1001"}} 25.0"#, id(2));
    assert_eq!(
        Folder::new()
            .import(&spans)
            .rows("SELECT span_id, args, upstream_ms FROM actions"),
        [expected]
    );
}

#[test]
fn raw_values_in_log_records_are_summarised_and_masked_in_authored_lines() {
    let folder = Folder::new();
    let server = folder.serve();
    let raw = json!({ "gen_ai.tool.call.arguments": { "name": "Ada Byron" }, "gen_ai.tool.call.result": { "order_id": "W-1001" } });
    let record = json!({ "traceId": RUN, "spanId": id(3), "eventName": "untaken.payload", "attributes": attributes(&raw) });
    assert_eq!(
        server.post("/v1/logs", &[JSON], logs(&[record])).status,
        200
    );
    folder.run(&["show", RUN]).fails(2, "only log records");

    server.send(&[
        run(json!({})),
        own(2, 1, "observation", json!({ "observation.source": "kb", "result.summary": "a stale page" })),
        own(3, 1, "action", json!({ "gen_ai.tool.name": "find_order", "gen_ai.tool.call.arguments": { "name": "<text 9B>" }, "consumed": [id(2)] })),
        own(4, 1, "action", json!({ "gen_ai.tool.name": "ship", "gen_ai.tool.call.arguments": { "order_id": "W-1001" }, "decision.rationale": "Byron asked" })),
    ]);
    let name = &folder.rows("SELECT substr(args, 10, 19) FROM actions WHERE position = 1")[0];
    assert_eq!(
        folder.rows("SELECT rationale FROM actions WHERE position = 2"),
        [format!("{name} asked")]
    );
    assert_eq!(
        folder.rows("SELECT source, argument, evidence FROM influences ORDER BY 1"),
        ["action order_id inferred", "observation - recorded"]
    );
    assert_eq!(
        folder.rows("SELECT source, result_use FROM observations"),
        ["kb used"]
    );
}

#[test]
fn an_approval_covers_only_what_it_was_given_for() {
    let refund = |amount: u64| json!({ "gen_ai.tool.name": "issue_refund", "gen_ai.tool.call.arguments": { "amount": amount } });
    let answer = |number, status| {
        own(
            number,
            1,
            "approval",
            json!({ "approval.ref": "a1", "approval.status": status }),
        )
        .with(refund(50))
    };
    let grant = |number| {
        answer(number, "granted").with(json!({ "untaken.approval.approver": "role:lead" }))
    };
    let bare_action = |amount| {
        own(
            5,
            1,
            "action",
            json!({ "policy.outcome": "approve", "effect": "reversible" }),
        )
        .with(refund(amount))
    };
    let action = |amount| bare_action(amount).with(json!({ "untaken.approval.ref": "a1" }));
    for (spans, expected) in [
        (
            vec![grant(2), action(50), answer(9, "expired")],
            "granted role:lead true -",
        ),
        (vec![grant(2), bare_action(50)], "granted role:lead true -"),
        (
            vec![
                grant(2),
                answer(3, "expired"),
                action(50).with(json!({ "untaken.result.status": "success" })),
            ],
            "expired role:lead false -",
        ),
        (
            vec![grant(2), action(9000)],
            "- - false it is for other arguments",
        ),
        (vec![grant(2), bare_action(9000)], "- - false -"),
        (
            vec![action(50), grant(9)],
            "- - false it was given after the action had ended",
        ),
    ] {
        let folder = Folder::new();
        folder.import(&[vec![run(json!({}))], spans].concat());
        let statement = "SELECT approval_status, approver, commitment_span_id IS NOT NULL, detail
                         FROM actions JOIN runs ON true LEFT JOIN gaps ON gaps.kind = 'approval_mismatch'";
        assert_eq!(folder.rows(statement), [expected]);
        let story = folder.run(&["show", RUN]).ok();
        assert_eq!(
            story.contains("needed an approval and ran with none granted"),
            !expected.starts_with("granted"),
            "{story}"
        );
    }
}

#[test]
fn a_score_that_python_wrote_as_nan_costs_only_that_score() {
    let decision = own(
        2,
        1,
        "decision",
        json!({ "decision.candidates": r#"[{"name": "a", "score": NaN}, {"name": "b", "score": 1}]"# }),
    );
    assert_eq!(
        Folder::new()
            .import(&[decision])
            .rows("SELECT name, score FROM candidates ORDER BY 1"),
        ["a -", "b 1.0"]
    );
}
