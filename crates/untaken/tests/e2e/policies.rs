//! The table of policy cases that every SDK runs. The Rust SDK and `whatif` share one evaluator.

use serde_json::{Value, json};
use untaken_sdk::{Candidate, Policy, PolicyError};

use crate::harness::{Folder, agent, items, json_file, text};

fn cases(kind: &str) -> Vec<Value> {
    items(&json_file("sdk/cases/policy.json")[kind]).to_vec()
}

fn source(case: &Value) -> String {
    items(&case["policy"])
        .iter()
        .map(|line| format!("{}\n", text(line)))
        .collect()
}

fn policy(case: &Value) -> Result<Policy, PolicyError> {
    Policy::parse(&source(case))
}

#[test]
fn constraints_rank_and_close_candidates() {
    for case in cases("decisions") {
        let candidates: Vec<Candidate> =
            serde_json::from_value(case["candidates"].clone()).unwrap();
        let mut verdicts = ["selected"]
            .into_iter()
            .chain(std::iter::repeat("outranked"));
        let ranked = policy(&case)
            .unwrap()
            .rank(text(&case["decision"]), candidates)
            .into_iter()
            .map(|(it, closed)| match closed {
                None => json!([it.name(), verdicts.next()]),
                Some(closed) => closed
                    .constraint
                    .map_or(json!([it.name(), closed.reason]), |by| {
                        json!([it.name(), closed.reason, by.name, by.actual])
                    }),
            });
        assert_eq!(
            ranked.collect::<Value>(),
            case["ranking"],
            "{}",
            case["name"]
        );
    }
}

#[test]
fn the_server_stores_those_rankings_and_flips_none_of_them() {
    let folder = Folder::new();
    let server = folder.serve();
    for (number, case) in cases("decisions")
        .iter()
        .enumerate()
        .filter(|(_, case)| case["ranking"] != json!([]))
    {
        let (name, decide) = (
            format!("case{number}"),
            json!({ "name": case["decision"], "candidates": case["candidates"] }),
        );
        let script = json!({ "workflow": { "name": name, "policy": case["policy"] }, "steps": [{ "decide": decide }] });
        let run = server.record(&mut agent(&["script", &script.to_string()]));
        let columns = "name, coalesce(reason, 'selected'), constraint_name";
        let stored = folder.rows(&format!(
            "SELECT {columns} FROM candidates WHERE run_id = '{}' ORDER BY rank",
            run.trim()
        ));
        let expected = items(&case["ranking"])
            .iter()
            .map(|it| [0, 1, 2].map(|at| it[at].as_str().unwrap_or("-")).join(" "));
        assert_eq!(stored, expected.collect::<Vec<_>>(), "{}", case["name"]);
        let report = folder
            .run(&[
                "whatif",
                "--json",
                "--workflow",
                &name,
                "--policy",
                &folder.write("p.toml", source(case)),
            ])
            .json();
        assert_eq!(
            [&report["decisions"], &report["flipped"]],
            [1, 0],
            "{}",
            case["name"]
        );
    }
}

#[test]
fn checks_judge_calls() {
    for case in cases("calls") {
        let checked = policy(&case)
            .unwrap()
            .check(text(&case["tool"]), &case["arguments"]);
        let fired: Value = checked
            .fired
            .iter()
            .map(|(_, it)| json!([it.name, it.actual]))
            .collect();
        let expected = json!([case["outcome"], case["fired"], case["becomes"]]);
        assert_eq!(
            json!([checked.outcome, fired, checked.arguments]),
            expected,
            "{}",
            case["name"]
        );
    }
}

#[test]
fn a_bad_file_names_its_line() {
    for case in cases("errors") {
        let error = policy(&case).unwrap_err().to_string();
        assert!(
            error.contains(&format!("line {}:", case["line"]))
                && error.contains(text(&case["says"])),
            "{}: {error}",
            case["name"]
        );
    }
}
