//! `diff` of two runs.

use serde_json::{Value, json};
use untaken_testkit::spans::{Span, agent, run_id, tool};

use crate::harness::{Folder, Server, items};

const POLICY: &str = "version = 'v1'
[[constraint]]
name = 'sla'
reason = 'too_slow'
field = 'expected_latency_ms'
max = 5000";

/// The script of a run that decides, looks something up, makes a refund and replies.
fn baseline_steps() -> Value {
    json!([
        { "decide": {
            "name": "route",
            "rationale": "It ranks first",
            "candidates": [
                { "name": "lookup", "score": 0.9, "expected_latency_ms": 10 },
                { "name": "search", "score": 0.5, "expected_latency_ms": 10 },
            ],
        } },
        { "tool": {
            "name": "lookup",
            "effect": "read",
            "arguments": { "query": "the second charge" },
            "returns": "found one",
        } },
        { "tool": {
            "name": "refund",
            "effect": "irreversible",
            "arguments": { "amount": 49 },
            "returns": "done",
        } },
        { "model": {
            "model": "m",
            "prompt_version": "1",
            "prompt": "Reply",
            "reply": "Refunded.",
            "input_tokens": 1,
            "output_tokens": 1,
        } },
    ])
}

/// A script that differs from the baseline in one place.
struct Variant {
    steps: Value,
    /// The name of the step at which `diff` must find that they diverge, and the kind of change.
    divergence: Option<[&'static str; 2]>,
}

impl Variant {
    /// The baseline with another value at this JSON pointer.
    fn with(pointer: &str, value: impl Into<Value>) -> Self {
        let mut steps = baseline_steps();
        *steps.pointer_mut(pointer).unwrap() = value.into();
        Self {
            steps,
            divergence: None,
        }
    }

    fn without_step(index: usize) -> Self {
        let mut steps = baseline_steps();
        steps.as_array_mut().unwrap().remove(index);
        Self {
            steps,
            divergence: None,
        }
    }

    fn diverges(mut self, step_name: &'static str, kind: &'static str) -> Self {
        self.divergence = Some([step_name, kind]);
        self
    }
}

fn variants() -> Vec<Variant> {
    let runner_up = |field| format!("/0/decide/candidates/1/{field}");
    vec![
        // Other wording, or another way to write a number, is not other behaviour.
        Variant::with("/0/decide/rationale", "Best of the two"),
        Variant::with("/3/model/reply", "Your money is on its way."),
        Variant::with("/2/tool/arguments/amount", 49.0),
        Variant::with(&runner_up("name"), "browse").diverges("route", "candidates"),
        Variant::with(&runner_up("expected_latency_ms"), 8000).diverges("route", "constraint"),
        Variant::with(&runner_up("score"), 1).diverges("route", "choice"),
        Variant::with("/1/tool/arguments/query", "the first charge")
            .diverges("lookup", "arguments"),
        Variant::with("/1/tool/returns", "found two").diverges("lookup", "result"),
        Variant::with("/2/tool/effect", "reversible").diverges("refund", "commitment"),
        Variant::with("/2/tool/name", "credit").diverges("refund", "choice"),
        Variant::with("/3", json!({ "outcome": "failed" })).diverges("the end", "outcome"),
        Variant::without_step(1).diverges("lookup", "removed"),
    ]
}

/// The two ways in which `diff` can be given a run.
struct RecordedRun {
    id: String,
    fixture: String,
}

fn record(folder: &Folder, server: &Server, steps: Value) -> RecordedRun {
    let id = server.play(json!({ "name": "shop", "policy": [POLICY] }), steps);
    let fixture = folder.write(&format!("{id}.json"), folder.run(&["fixture", &id]).ok());
    RecordedRun { id, fixture }
}

#[track_caller]
fn assert_first_divergence(folder: &Folder, a: &str, b: &str, expected: Option<[&str; 2]>) {
    let exit_code = i32::from(expected.is_some());
    let report = folder.run(&["diff", "--json", a, b]).report(exit_code);
    let found = &report["first_divergence"];
    match expected {
        Some(expected) => assert_eq!([&found["name"], &found["kind"]], expected, "{report}"),
        None => assert!(found.is_null(), "{report}"),
    }
}

#[test]
fn the_first_divergence_is_named_with_its_kind_from_runs_fixtures_or_summaries_alone() {
    let folder = Folder::new();
    let server = folder.serve();
    let baseline = record(&folder, &server, baseline_steps());
    let mut cases = Vec::new();
    for variant in variants() {
        cases.push((record(&folder, &server, variant.steps), variant.divergence));
    }

    for (other, divergence) in &cases {
        assert_first_divergence(&folder, &baseline.fixture, &other.fixture, *divergence);
        assert_first_divergence(&folder, &baseline.fixture, &other.id, *divergence);
        assert_first_divergence(&folder, &baseline.id, &other.id, *divergence);
    }

    // Without its key the store cannot open payloads, and has only the summaries to compare.
    drop(server);
    folder.run(&["maintain"]).ok();
    std::fs::remove_file(folder.path("data/key")).unwrap();
    for (other, divergence) in &cases {
        assert_first_divergence(&folder, &baseline.id, &other.fixture, *divergence);
        assert_first_divergence(&folder, &baseline.id, &other.id, *divergence);
    }
}

/// Imports the run with this number, and returns its id. Each call is a tool's name and its
/// argument `page`. A tool whose name ends in `!` fails.
fn import_run(folder: &Folder, run: u64, calls: &[(&str, u32)]) -> String {
    let mut spans = Vec::new();
    for (&(name, page), number) in calls.iter().zip(2..) {
        let arguments = json!({ "page": page });
        let call = match name.strip_suffix('!') {
            Some(name) => tool(number, name, arguments, json!("no")).failing("invalid argument"),
            None => tool(number, name, arguments, json!("ok")),
        };
        spans.push(call.in_run(run));
    }
    spans.push(agent().in_run(run));
    folder.import(&spans);
    run_id(run)
}

/// A pair of aligned steps, as its position in A, its position in B and the kind of its change.
fn describe_pair(pair: &Value) -> Value {
    json!([
        pair["a"]["position"],
        pair["b"]["position"],
        pair["changes"][0]["kind"]
    ])
}

#[test]
fn one_inserted_step_is_the_only_difference() {
    let folder = Folder::new();
    let a = import_run(&folder, 1, &[("get", 1), ("get", 2), ("get", 3)]);
    let b = import_run(
        &folder,
        2,
        &[("get", 1), ("get", 9), ("get", 2), ("get", 3)],
    );

    let report = folder.run(&["diff", &a, &b, "--json"]).report(1);
    let pairs: Vec<Value> = items(&report["steps"]).iter().map(describe_pair).collect();
    assert_eq!(
        pairs,
        [
            json!([1, 1, null]),
            json!([null, 2, "added"]),
            json!([2, 3, null]),
            json!([3, 4, null]),
            json!([null, null, null]),
        ]
    );

    folder
        .run(&["diff", &a, &b])
        .prints(1, "They first diverge at get, an added step");
    folder
        .run(&["diff", &a, &a])
        .prints(0, "They behave alike in 3 steps.");
}

#[test]
fn writes_are_compared_in_any_order_and_only_if_they_took_effect() {
    let folder = Folder::with_config("[actions]\nread = ['look']\nirreversible = ['pay', 'ship']");
    let baseline = import_run(&folder, 1, &[("pay", 1), ("ship", 1)]);
    let diff_with = |run: u64, calls: &[(&str, u32)]| {
        let other = import_run(&folder, run, calls);
        folder.run(&["diff", "--writes", &baseline, &other])
    };

    diff_with(2, &[("look", 1), ("pay!", 2), ("ship", 1), ("pay", 1)])
        .prints(0, "They made the same 2 writes.");
    diff_with(3, &[("pay", 1), ("pay", 1), ("ship", 1)])
        .prints(1, "0 only in A, 1 only in B, 2 in both");
    diff_with(4, &[("pay", 2), ("ship", 1)])
        .prints(1, "- pay(page: 1) step 1\n+ pay(page: 2) step 1\n");
    diff_with(5, &[("pay", 1), ("ship", 1), ("frobnicate", 1)])
        .prints(3, "tools of unknown effect differ");
}

#[test]
fn runs_without_their_roots_are_not_called_alike() {
    let folder = Folder::new();
    folder.import(&[1, 2].map(|run| tool(2, "send_mail", json!({}), json!("ok")).in_run(run)));
    let a = run_id(1);
    let b = run_id(2);

    folder.run(&["diff", &a, &b]).prints(3, "is incomplete");
    folder
        .run(&["diff", &a, &b, "--writes"])
        .prints(3, "is incomplete");
}

#[test]
fn a_run_cannot_be_compared_with_a_missing_file_or_with_a_cohort() {
    let folder = Folder::new();
    let run = import_run(&folder, 1, &[("send_mail", 1)]);

    folder
        .run(&["diff", &run, "missing.json"])
        .fails(2, "missing.json");
    folder
        .run(&["diff", &run, "release=1"])
        .fails(2, "two runs or fixtures, or else two cohorts");
}
