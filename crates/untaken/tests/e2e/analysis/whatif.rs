//! `whatif`, against really running the router again under the other policy.

use proptest::prelude::*;
use proptest::strategy::ValueTree;
use proptest::test_runner::TestRunner;
use serde_json::{Value, json};

use crate::harness::{EXAMPLE, Folder, Server, agent, items};

/// A policy that limits a candidate's latency and its region. `regions` is a TOML list.
fn policy(max_latency_ms: u32, regions: &str) -> String {
    format!(
        "version = 'v{max_latency_ms}'

         [[constraint]]
         name = 'sla'
         reason = 'too_slow'
         field = 'expected_latency_ms'
         max = {max_latency_ms}

         [[constraint]]
         name = 'zone'
         reason = 'forbidden_by_policy'
         field = 'region'
         one_of = {regions}"
    )
}

/// Records a script under a policy, and returns the run's id.
fn record(server: &Server, workflow: &str, policy: &str, steps: &[Value]) -> String {
    let script = json!({ "workflow": { "name": workflow, "policy": [policy] }, "steps": steps });
    let printed = server.record(&mut agent(&["script", &script.to_string()]));
    printed.trim().to_owned()
}

fn any_candidate() -> impl Strategy<Value = Value> {
    let region = prop::sample::select(vec!["eu", "us", "uk"]);
    let is_available = prop::bool::weighted(0.9);
    (0..10_u32, 0..9000_u32, region, is_available).prop_map(
        |(score, latency, region, available)| {
            json!({
                "score": score,
                "expected_latency_ms": latency,
                "region": region,
                "available": available,
            })
        },
    )
}

/// 200 steps that each decide among up to eight random candidates. They are the same every time.
fn random_decisions() -> Vec<Value> {
    let strategy = prop::collection::vec(prop::collection::vec(any_candidate(), 1..9), 200);
    let candidate_lists = strategy
        .new_tree(&mut TestRunner::deterministic())
        .unwrap()
        .current();

    let mut steps = Vec::new();
    for mut candidates in candidate_lists {
        for (candidate, name) in candidates.iter_mut().zip('a'..) {
            candidate["name"] = json!(name);
        }
        steps.push(json!({ "decide": { "name": "route", "candidates": candidates } }));
    }
    steps
}

/// The `name` and `latency` of what each decision of a run chose. Both are null for no choice.
fn choices(folder: &Folder, run_id: &str) -> Vec<Value> {
    folder.sql(&format!(
        "SELECT c.name, expected_latency_ms AS latency FROM decisions d \
         LEFT JOIN candidates c ON c.decision_id = d.decision_id AND selected \
         WHERE d.run_id = '{run_id}' ORDER BY iteration"
    ))
}

/// How the choices of two runs of the same decisions differ.
#[derive(Default)]
struct Flips {
    count: usize,
    no_candidate_left: usize,
    added_latency_ms: f64,
}

impl Flips {
    fn between(old_choices: &[Value], new_choices: &[Value]) -> Self {
        let mut flips = Self::default();
        for (old, new) in old_choices.iter().zip(new_choices) {
            if old["name"] == new["name"] {
                continue;
            }
            flips.count += 1;
            if new["name"].is_null() {
                flips.no_candidate_left += 1;
            }
            if let Some(old_latency) = old["latency"].as_f64()
                && let Some(new_latency) = new["latency"].as_f64()
            {
                flips.added_latency_ms += new_latency - old_latency;
            }
        }
        flips
    }
}

#[test]
fn its_counts_equal_those_of_running_the_router_again() {
    let folder = Folder::new();
    let server = folder.serve();
    let steps = random_decisions();
    let new_policy = policy(4000, "['eu', 'us']");
    let old_run = record(&server, "old", &policy(7000, "['eu', 'uk']"), &steps);
    let new_run = record(&server, "new", &new_policy, &steps);

    let flips = Flips::between(&choices(&folder, &old_run), &choices(&folder, &new_run));
    // The random decisions must have plenty of both kinds of flip.
    assert!(flips.no_candidate_left > 10);
    assert!(flips.count > 2 * flips.no_candidate_left);

    let policy_file = folder.write("new.toml", new_policy);
    let whatif = [
        "whatif",
        "--json",
        "--workflow",
        "old",
        "--policy",
        &policy_file,
    ];
    let report = folder.run(&whatif).json();
    assert_eq!(report["decisions"], 200);
    assert_eq!(report["flipped"], flips.count);
    assert_eq!(report["no_candidate_left"], flips.no_candidate_left);
    assert_eq!(report["expected_latency_ms"], json!(flips.added_latency_ms));

    // Settling the runs changes nothing.
    folder.run(&["maintain"]).ok();
    assert_eq!(folder.run(&whatif).json(), report);
}

/// A decision in which a chooser picks `b`, in this region, over `a`, which is better but slow.
fn pick_b(decision_name: &str, region: &str) -> Value {
    let candidates = json!([
        { "name": "a", "score": 1, "expected_latency_ms": 8000 },
        { "name": "b", "score": 0, "region": region },
    ]);
    json!({ "decide": { "name": decision_name, "candidates": candidates, "pick": "b" } })
}

#[test]
fn a_choosers_pick_is_never_ranked_again_and_a_summary_is_never_compared() {
    const OLD_POLICY: &str = "version = 'v0'
        [[constraint]]
        name = 'sla'
        reason = 'too_slow'
        field = 'expected_latency_ms'
        max = 1";

    let folder = Folder::new();
    // The last region looks like free text, so only a summary of it is stored.
    let steps = [
        pick_b("stays", "eu"),
        pick_b("closes", "uk"),
        pick_b("hidden", "Somewhere Else"),
    ];
    record(&folder.serve(), "picks", OLD_POLICY, &steps);

    let policy_file = folder.write("p.toml", policy(9000, "['eu']"));
    let report = folder
        .run(&["whatif", "--json", "--policy", &policy_file])
        .json();

    assert_eq!(report["decisions"], 2);
    assert_eq!(report["flipped"], 1);
    assert_eq!(report["unreadable"], 1);
    let changes: Value = items(&report["changes"])
        .iter()
        .map(|change| json!([change["name"], change["kind"], change["from"], change["to"]]))
        .collect();
    assert_eq!(
        changes,
        json!([
            ["closes", "pick_closed", "b", "a"],
            ["stays", "opened", "b", "a"]
        ])
    );
}

#[test]
fn it_needs_envelopes_and_says_what_they_lack() {
    let folder = Folder::new();
    let policy_file = folder.write("p.toml", policy(9000, "['eu']"));
    let whatif = ["whatif", "--policy", &policy_file];

    folder
        .run(&["import", "tests/captures/refund/pydantic-ai"])
        .ok();
    folder.run(&whatif).fails(3, "nothing could be evaluated");

    folder.run(&["import", EXAMPLE]).ok();
    folder
        .run(&whatif)
        .prints(0, "search_billing → query_warehouse")
        .prints(0, "No candidate has `region` in 2 decisions");
}

#[test]
fn a_check_on_a_tool_that_was_never_called_is_named() {
    let mut with_typo = policy(9000, "['eu']");
    for tool in ["issue_refund", "issue_refnd"] {
        with_typo += &format!(
            "\n[[check]]\nname = '{tool}'\ntool = '{tool}'\n\
             field = 'a'\nmax = 1\noutcome = 'deny'\n"
        );
    }
    let folder = Folder::with_three_runs();
    let policy_file = folder.write("typo.toml", with_typo);

    let report = folder
        .run(&["whatif", "--json", "--policy", &policy_file])
        .json();
    assert_eq!(report["unmet"], json!(["issue_refnd"]));
    folder
        .run(&["whatif", "--policy", &policy_file])
        .prints(0, "`issue_refnd` applies to no stored decision or call");
}

#[test]
fn a_mistake_in_the_policy_is_given_with_its_line() {
    let folder = Folder::with_example();
    let policy_file = folder.write("bad.toml", "version = 'v'\n\nmax = 1");
    folder
        .run(&["whatif", "--policy", &policy_file])
        .fails(2, "bad.toml, line 3");
}
