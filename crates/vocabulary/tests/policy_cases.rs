//! The table of policy cases that every SDK runs. The Rust SDK and `whatif` share this evaluator.
#![expect(clippy::unwrap_used, reason = "a test's helpers fail it by panicking")]

use serde_json::{Value, json};
use untaken_vocabulary::Candidate;
use untaken_vocabulary::policy::{Policy, PolicyError};

const CASES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../sdk/cases/policy.json");

fn cases(kind: &str) -> Vec<Value> {
    let table: Value = std::fs::read_to_string(CASES).unwrap().parse().unwrap();
    table[kind].as_array().unwrap().clone()
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap()
}

fn parse_policy(case: &Value) -> Result<Policy, PolicyError> {
    let lines = case["policy"].as_array().unwrap();
    let source: String = lines
        .iter()
        .map(|line| format!("{}\n", text(line)))
        .collect();
    Policy::parse(&source)
}

fn rank(case: &Value) -> Value {
    let candidates: Vec<Candidate> = serde_json::from_value(case["candidates"].clone()).unwrap();
    let policy = parse_policy(case).unwrap();

    let mut ranking = Vec::new();
    let mut next_open_verdict = "selected";
    for (candidate, closed) in policy.rank(text(&case["decision"]), candidates) {
        let name = candidate.name();
        let Some(closed) = closed else {
            ranking.push(json!([name, next_open_verdict]));
            next_open_verdict = "outranked";
            continue;
        };
        ranking.push(match closed.constraint {
            Some(constraint) => json!([name, closed.reason, constraint.name, constraint.actual]),
            None => json!([name, closed.reason]),
        });
    }
    ranking.into()
}

#[test]
fn constraints_rank_and_close_candidates() {
    for case in cases("decisions") {
        assert_eq!(rank(&case), case["ranking"], "{}", case["name"]);
    }
}

#[test]
fn checks_judge_calls() {
    for case in cases("calls") {
        let policy = parse_policy(&case).unwrap();
        let checked = policy.check(text(&case["tool"]), &case["arguments"]);
        let fired: Value = checked
            .fired
            .iter()
            .map(|(_, check)| json!([check.name, check.actual]))
            .collect();
        assert_eq!(
            json!([checked.outcome, fired, checked.arguments]),
            json!([case["outcome"], case["fired"], case["becomes"]]),
            "{}",
            case["name"]
        );
    }
}

#[test]
fn a_bad_file_names_its_line() {
    for case in cases("errors") {
        let name = &case["name"];
        let error = parse_policy(&case).unwrap_err().to_string();
        assert!(
            error.contains(&format!("line {}:", case["line"])),
            "{name}: {error}"
        );
        assert!(error.contains(text(&case["says"])), "{name}: {error}");
    }
}
