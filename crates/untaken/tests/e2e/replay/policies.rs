//! The server agrees with the policy cases that every SDK runs.

use serde_json::{Value, json};

use crate::harness::{Folder, agent, items, json_file, text};

fn policy_source(case: &Value) -> String {
    items(&case["policy"])
        .iter()
        .map(|line| format!("{}\n", text(line)))
        .collect()
}

/// Each candidate's name, its verdict, and the constraint that closed it.
fn expected_rows(case: &Value) -> Vec<String> {
    items(&case["ranking"])
        .iter()
        .map(|ranked| {
            [0, 1, 2]
                .map(|index| ranked[index].as_str().unwrap_or("-"))
                .join(" ")
        })
        .collect()
}

#[test]
fn the_server_stores_each_cases_ranking_and_whatif_flips_none_of_them() {
    let folder = Folder::new();
    let server = folder.serve();
    let cases = json_file("sdk/cases/policy.json");

    for (number, case) in items(&cases["decisions"]).iter().enumerate() {
        if case["ranking"] == json!([]) {
            continue;
        }
        let workflow = format!("case{number}");
        let script = json!({
            "workflow": { "name": workflow, "policy": case["policy"] },
            "steps": [{ "decide": { "name": case["decision"], "candidates": case["candidates"] } }],
        });
        let run_id = server.record(&mut agent(&["script", &script.to_string()]));

        let stored = folder.rows(&format!(
            "SELECT name, coalesce(reason, 'selected'), constraint_name
             FROM candidates WHERE run_id = '{}' ORDER BY rank",
            run_id.trim()
        ));
        assert_eq!(stored, expected_rows(case), "{}", case["name"]);

        let policy = folder.write("policy.toml", policy_source(case));
        let report = folder
            .run(&[
                "whatif",
                "--json",
                "--workflow",
                &workflow,
                "--policy",
                &policy,
            ])
            .json();
        assert_eq!(report["decisions"], 1, "{}", case["name"]);
        assert_eq!(report["flipped"], 0, "{}", case["name"]);
    }
}
