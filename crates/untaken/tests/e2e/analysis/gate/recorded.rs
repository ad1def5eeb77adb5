//! Rules over runs that an agent recorded through an SDK.

use serde_json::{Value, json};

use crate::harness::{Folder, Server, gate, items, text};

const POLICY: &str = "
    version = 'v1'

    [[constraint]]
    name = 'sla'
    reason = 'too_slow'
    field = 'expected_latency_ms'
    max = 5000

    [[check]]
    name = 'large'
    tool = 'refund'
    field = 'amount'
    max = 100
    outcome = 'approve'

    [[check]]
    name = 'kept'
    tool = 'delete'
    field = 'count'
    max = 0
    outcome = 'deny'
";

const REAL_CHARGE: &str = "ch_3PqB94zDup";
const INVENTED_CHARGE: &str = "ch_7Kx2mQ81Rb";

fn call(name: &str, effect: &str, arguments: Value, returns: Value) -> Value {
    json!({ "tool": { "name": name, "effect": effect, "arguments": arguments, "returns": returns } })
}

fn lookup() -> Value {
    let order = json!({ "order_id": "ORD-1042" });
    call("lookup", "read", order, json!({ "charge_id": REAL_CHARGE }))
}

/// The policy asks for an approval above 100.
fn refund(charge: &str, amount: u32) -> Value {
    let arguments = json!({ "charge_id": charge, "amount": amount });
    call("refund", "irreversible", arguments, json!("ok"))
}

/// The policy denies any count above 0.
fn delete(count: u32) -> Value {
    call(
        "delete",
        "irreversible",
        json!({ "count": count }),
        Value::Null,
    )
}

/// The warehouse is chosen unless it would take more than 5,000 ms.
fn route(warehouse_latency_ms: u32) -> Value {
    let candidates = [
        json!({ "name": "warehouse", "score": 0.9, "expected_latency_ms": warehouse_latency_ms }),
        json!({ "name": "lookup", "score": 0.5, "expected_latency_ms": 10 }),
    ];
    json!({ "decide": { "name": "route", "candidates": candidates } })
}

/// Records a run in which every request for approval is granted, and returns its id.
fn play(server: &Server, name: &str, session: Option<&str>, steps: Value) -> String {
    let workflow = json!({
        "name": name,
        "session": session,
        "plan": ["lookup", "refund"],
        "policy": [POLICY],
        "answer": { "granted": true, "approver": "role:lead" },
    });
    server.play(workflow, steps)
}

/// A rule that the good run keeps, and the first violation of it in the bad run.
struct Case {
    rule: &'static str,
    step: &'static str,
    /// `None` if the values are not checked.
    values: Option<Value>,
}

fn short_forms() -> Vec<Case> {
    vec![
        Case {
            rule: "never = 'del*'",
            step: "delete (step 3)",
            values: Some(json!({ "args": { "count": 0 } })),
        },
        Case {
            rule: "must = 'lookup'",
            step: "the run",
            values: Some(json!({ "last succeeded": ["refund", "refund", "delete", "delete"] })),
        },
        Case {
            rule: "action = 'refund'; only_after = ['lookup', 'verify']",
            step: "refund (step 1)",
            values: Some(json!({ "last succeeded": [] })),
        },
        Case {
            rule: "action = 'refund'; at_most = 1",
            step: "refund (step 2)",
            values: Some(json!({ "calls": 2 })),
        },
        Case {
            rule: "action = 'refund'; approved = true",
            step: "refund (step 1)",
            values: Some(json!({ "approval_status": null })),
        },
        Case {
            rule: "budget = { actions = 3 }",
            step: "the run",
            values: Some(json!({ "actions": 4 })),
        },
        Case {
            rule: "no_unplanned_write = true; action = 'delete'",
            step: "delete (step 3)",
            values: Some(json!({ "effect": "irreversible" })),
        },
        Case {
            rule: "candidate = 'warehouse'; rejected_as = 'too_slow'",
            step: "decision route",
            values: Some(json!({ "candidate": "warehouse", "selected": true, "reason": null })),
        },
        Case {
            rule: "action = 'refund'; argument = 'charge_id'; from = ['lookup', 'user']",
            step: "refund (step 1)",
            values: Some(json!({ "charge_id": INVENTED_CHARGE, "came from": [] })),
        },
    ]
}

fn expressions() -> Vec<Case> {
    vec![
        Case {
            rule: r#"each = 'action'; when = 'action.name == "refund"'; require = 'action.approval_status == "granted"'"#,
            step: "refund (step 1)",
            values: Some(json!({ "action.approval_status": null })),
        },
        Case {
            rule: "action = 'refund'; require = 'action.args.amount > 100.0'",
            step: "refund (step 1)",
            values: Some(json!({ "action.args.amount": 49 })),
        },
        Case {
            rule: r#"each = 'decision'; require = 'decision.candidates.exists(c, c.constraint_name == "sla")'"#,
            step: "decision route",
            values: None,
        },
        Case {
            rule: r#"action = 'refund'; require = 'action.influences.exists(i, i.from_name == "lookup")'"#,
            step: "refund (step 1)",
            values: None,
        },
        Case {
            rule: r#"action = 'refund'; require = 'earlier.exists(e, e.plan_position == "1/2")'"#,
            step: "refund (step 1)",
            values: None,
        },
        Case {
            rule: r#"each = 'run'; require = 'approvals.exists(a, a.status == "granted" && a.approver != null)'"#,
            step: "the run",
            values: None,
        },
        Case {
            rule: r#"each = 'run'; require = 'commitments.filter(c, c.kind == "mutation").size() == 1'"#,
            step: "the run",
            values: None,
        },
    ]
}

#[track_caller]
fn check_first_violation(report: &Value, run_id: &str, case: &Case) {
    let rule = case.rule;
    let violation = &report["violations"][0];
    assert_eq!(violation["run_id"], run_id, "{rule}: {report}");
    assert_eq!(violation["step"], case.step, "{rule}: {report}");
    assert_eq!(
        violation["span_id"].is_null(),
        case.step == "the run",
        "{rule}"
    );
    if let Some(values) = &case.values {
        assert_eq!(&violation["values"], values, "{rule}");
    }
}

#[test]
fn each_form_passes_a_good_run_and_fails_a_bad_one_whether_stored_or_in_a_fixture() {
    let folder = Folder::new();
    let server = folder.serve();
    let good_steps = json!([route(8000), lookup(), refund(REAL_CHARGE, 149), delete(1)]);
    let bad_refund = refund(INVENTED_CHARGE, 49);
    let bad_steps = json!([route(900), bad_refund, bad_refund, delete(0), delete(0)]);
    let good = play(&server, "good", None, good_steps);
    let bad = play(&server, "bad", None, bad_steps);
    let good_fixture = folder.write("good.json", folder.run(&["fixture", &good]).ok());
    let bad_fixture = folder.write("bad.json", folder.run(&["fixture", &bad]).ok());

    let passing: [&[&str]; 3] = [&["--workflow", "good"], &[&good], &[&good_fixture]];
    let failing: [&[&str]; 3] = [&["--json"], &["--json", &bad], &["--json", &bad_fixture]];
    for case in short_forms().into_iter().chain(expressions()) {
        for arguments in passing {
            gate(&folder, case.rule, arguments).prints(0, "Passed: 1 check on 1 run.");
        }
        for arguments in failing {
            let report = gate(&folder, case.rule, arguments).report(1);
            check_first_violation(&report, &bad, &case);
        }
    }
}

#[test]
fn a_rule_sees_the_earlier_turns_of_its_session_and_no_other() {
    let folder = Folder::new();
    let server = folder.serve();
    play(&server, "chat", Some("one"), json!([lookup()]));
    let stranger = play(&server, "chat", Some("two"), json!([refund("ch_1", 5)]));
    let later_turn = play(&server, "chat", Some("one"), json!([refund("ch_1", 5)]));
    drop(server);

    let check_only_the_stranger_fails = || {
        for rule in [
            "action = 'refund'; only_after = 'lookup'",
            r#"action = 'refund'; require = 'earlier.exists(e, e.name == "lookup")'"#,
        ] {
            let report = gate(&folder, rule, &["--json"]).report(1);
            let violators: Vec<&str> = items(&report["violations"])
                .iter()
                .map(|violation| text(&violation["run_id"]))
                .collect();
            assert_eq!(violators, [&stranger], "{rule}");
            gate(&folder, rule, &[&later_turn]).ok();
            gate(&folder, rule, &["--where", &format!("run_id={later_turn}")]).ok();
        }
    };
    check_only_the_stranger_fails();
    folder.run(&["maintain"]).ok();
    check_only_the_stranger_fails();
}

#[test]
fn a_rule_cannot_be_told_after_an_earlier_turn_is_erased() {
    let folder = Folder::new();
    let server = folder.serve();
    let first_turn = play(&server, "chat", Some("one"), json!([lookup()]));
    let later_turn = play(&server, "chat", Some("one"), json!([refund("ch_1", 5)]));
    folder.run(&["erase", "--yes", &first_turn]).ok();

    let check = || {
        for runs in [&[][..], &[later_turn.as_str()]] {
            gate(&folder, "action = 'refund'; only_after = 'lookup'", runs)
                .prints(3, "no longer stored");
        }
    };
    check();
    drop(server);
    check();
}
