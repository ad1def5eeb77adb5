//! A filter finds the same runs in the cold tier as it did in the hot tier.

use serde_json::{Value, json};
use untaken_testkit::spans::{Span, attributes, id, logs, own, own_run, run_id};

use crate::harness::{Folder, NO_HOT, text};

/// Each filter, and the numbers of the runs that it finds.
const CASES: &[(&str, &[u64])] = &[
    ("", &[1, 2]),
    ("label=WRONG", &[1]),
    ("route=(no%20action)", &[2]),
    ("action=pay&action_status=success", &[1]),
    ("action=pay&action_status=failed", &[]),
    ("action=wire&policy_outcome=transform", &[1]),
    ("action=pay&policy_outcome=transform", &[]),
    ("action=refund&policy_outcome=deny", &[2]),
    ("constraint=cap&constraint_limit=100", &[1]),
    ("constraint=cap&constraint_limit=200", &[]),
    ("constraint=cap&rejected=cheque", &[1]),
    ("constraint=cap&rejected=cash", &[]),
    ("rejected=cash", &[1]),
];

/// Run 1 makes two writes, of which one fails. Run 2 has a denied decision and no action.
fn two_runs() -> Vec<Value> {
    let root = own_run(json!({ "gen_ai.conversation.id": "chat-one" }));
    let cap = json!({ "name": "cap", "field": "amount", "max": 100, "actual": 250 });
    let choice = json!({
        "decision.name": "how",
        "decision.candidates": [
            { "name": "pay", "selected": true },
            { "name": "cheque", "reason": "over_budget", "constraint": cap },
            { "name": "cash", "reason": "outranked" },
        ],
    });
    let pay =
        json!({ "gen_ai.tool.name": "pay", "effect": "irreversible", "decision.span": id(2) });
    let wire = json!({
        "gen_ai.tool.name": "wire",
        "effect": "irreversible",
        "policy.outcome": "transform",
    });
    let denial = json!({ "decision.name": "refund", "policy.outcome": "deny" });
    vec![
        root.clone(),
        own(2, 1, "decision", choice),
        own(3, 1, "action", pay),
        own(4, 1, "action", wire).failing("timed out"),
        root.in_run(2),
        own(2, 1, "decision", denial).in_run(2),
    ]
}

/// A note that labels run 1 as wrong.
fn label() -> String {
    let evaluation =
        json!({ "gen_ai.evaluation.name": "audit", "gen_ai.evaluation.score.label": "wrong" });
    logs(&[json!({
        "traceId": run_id(1),
        "spanId": id(1),
        "eventName": "gen_ai.evaluation.result",
        "attributes": attributes(&evaluation),
    })])
}

#[test]
fn a_filter_finds_the_same_runs_in_both_tiers() {
    let folder = Folder::new();
    folder.import(&two_runs());
    let note = folder.write("note.json", label());
    folder.run(&["import", &note]).ok();

    for config in ["", NO_HOT] {
        folder.maintain(config);
        let server = folder.serve();
        for &(filter, numbers) in CASES {
            let path = format!("/api/v1/runs?session=chat-one&{filter}");
            let listed = server.get(&path).says(200, "").json();
            let runs = listed.as_array().unwrap();
            let mut found: Vec<&str> = runs.iter().map(|run| text(&run["run_id"])).collect();
            found.sort_unstable();
            let expected: Vec<String> = numbers.iter().copied().map(run_id).collect();
            assert_eq!(found, expected, "{filter} under {config:?}");
        }
        assert_eq!(
            server.get("/api/v1/totals?session=chat-one").json()["runs"],
            2
        );
        let step = server.get(&format!(
            "/runs/{}/older?list=session%3Dchat-one",
            run_id(1)
        ));
        assert!(
            step.header("location").contains(&run_id(2)),
            "under {config:?}"
        );
    }
}
