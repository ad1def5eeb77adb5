//! `whatif`, against really running the router again under the other policy.

use proptest::prelude::*;
use proptest::strategy::ValueTree;
use proptest::test_runner::TestRunner;
use serde_json::{Value, json};

use crate::harness::{EXAMPLE, Folder, agent, items};

fn policy(latency: u32, regions: &str) -> String {
    format!(
        "version = 'v{latency}'
         [[constraint]]\nname = 'sla'\nreason = 'too_slow'\nfield = 'expected_latency_ms'\nmax = {latency}
         [[constraint]]\nname = 'zone'\nreason = 'forbidden_by_policy'\nfield = 'region'\none_of = {regions}"
    )
}

#[test]
fn its_counts_equal_those_of_running_the_router_again() {
    let candidate = (
        0..10_u32,
        0..9000_u32,
        prop::sample::select(vec!["eu", "us", "uk"]),
        prop::bool::weighted(0.9),
    );
    let decisions = prop::collection::vec(prop::collection::vec(candidate, 1..9), 200);
    let decisions = decisions
        .new_tree(&mut TestRunner::deterministic())
        .unwrap()
        .current();
    let steps = decisions.iter().map(|candidates| {
        let candidates = candidates.iter().zip('a'..).map(|((score, latency, region, available), name)| {
            json!({ "name": name, "score": score, "expected_latency_ms": latency, "region": region, "available": available })
        });
        json!({ "decide": { "name": "route", "candidates": candidates.collect::<Value>() } })
    });
    let (steps, folder) = (steps.collect::<Value>(), Folder::new());
    let (server, new_policy) = (folder.serve(), policy(4000, "['eu', 'us']"));
    let [old, new] = [("old", &policy(7000, "['eu', 'uk']")), ("new", &new_policy)].map(|(name, policy)| {
        let script = json!({ "workflow": { "name": name, "policy": [policy] }, "steps": steps });
        let run = server.record(&mut agent(&["script", &script.to_string()]));
        folder.sql(&format!(
            "SELECT c.name, expected_latency_ms AS latency FROM decisions d
             LEFT JOIN candidates c ON c.decision_id = d.decision_id AND selected WHERE d.run_id = '{}' ORDER BY iteration",
            run.trim()
        ))
    });
    let flips: Vec<_> = old
        .iter()
        .zip(&new)
        .filter(|(old, new)| old["name"] != new["name"])
        .collect();
    let latency: f64 = flips
        .iter()
        .filter_map(|(old, new)| Some(new["latency"].as_f64()? - old["latency"].as_f64()?))
        .sum();
    let emptied = flips
        .iter()
        .filter(|(_, new)| new["name"].is_null())
        .count();
    assert!(emptied > 10 && flips.len() > 2 * emptied);

    let command = [
        "whatif",
        "--json",
        "--workflow",
        "old",
        "--policy",
        &folder.write("new.toml", new_policy),
    ];
    let fresh = folder.run(&command).json();
    let figures = [
        "decisions",
        "flipped",
        "no_candidate_left",
        "expected_latency_ms",
    ]
    .map(|name| &fresh[name]);
    assert_eq!(json!(figures), json!([200, flips.len(), emptied, latency]));
    folder.run(&["maintain"]).ok();
    assert_eq!(folder.run(&command).json(), fresh);
}

#[test]
fn a_choosers_pick_is_never_ranked_again_and_a_summary_is_never_compared() {
    let folder = Folder::new();
    let decide = |name, pick, region| {
        let candidates = json!([{ "name": "a", "score": 1, "expected_latency_ms": 8000 }, { "name": "b", "score": 0, "region": region }]);
        json!({ "decide": { "name": name, "candidates": candidates, "pick": pick } })
    };
    let steps = [
        decide("stays", "b", "eu"),
        decide("closes", "b", "uk"),
        decide("hidden", "b", "Somewhere Else"),
    ];
    let policy_then = "version = 'v0'\n[[constraint]]\nname = 'sla'\nreason = 'too_slow'\nfield = 'expected_latency_ms'\nmax = 1";
    let script =
        json!({ "workflow": { "name": "picks", "policy": [policy_then] }, "steps": steps });
    folder
        .serve()
        .record(&mut agent(&["script", &script.to_string()]));

    let report = folder
        .run(&[
            "whatif",
            "--json",
            "--policy",
            &folder.write("p.toml", policy(9000, "['eu']")),
        ])
        .json();
    assert_eq!(
        [
            &report["decisions"],
            &report["flipped"],
            &report["unreadable"]
        ],
        [2, 1, 1]
    );
    let changes = items(&report["changes"])
        .iter()
        .map(|it| json!([it["name"], it["kind"], it["from"], it["to"]]));
    assert_eq!(
        changes.collect::<Value>(),
        json!([
            ["closes", "pick_closed", "b", "a"],
            ["stays", "opened", "b", "a"]
        ])
    );
}

#[test]
fn it_reads_plain_envelopes_and_says_what_they_lack() {
    let folder = Folder::new();
    let file = folder.write("p.toml", policy(9000, "['eu']"));
    folder
        .run(&["import", "tests/captures/refund/pydantic-ai"])
        .ok();
    folder
        .run(&["whatif", "--policy", &file])
        .fails(3, "nothing could be evaluated");
    folder.run(&["import", EXAMPLE]).ok();
    let told = folder.run(&["whatif", "--policy", &file]).ok();
    assert!(
        told.contains("search_billing → query_warehouse")
            && told.contains("No candidate has `region` in 2 decisions"),
        "{told}"
    );
    let check = |tool| {
        format!(
            "[[check]]\nname = '{tool}'\ntool = '{tool}'\nfield = 'a'\nmax = 1\noutcome = 'deny'\n"
        )
    };
    let slip = folder.write(
        "slip.toml",
        [
            policy(9000, "['eu']"),
            check("issue_refund"),
            check("issue_refnd"),
        ]
        .join("\n"),
    );
    assert_eq!(
        folder.run(&["whatif", "--json", "--policy", &slip]).json()["unmet"],
        json!(["issue_refnd"])
    );
    folder
        .run(&["whatif", "--policy", &slip])
        .prints(0, "`issue_refnd` is about no stored decision or call");
    folder
        .run(&[
            "whatif",
            "--policy",
            &folder.write("bad.toml", "version = 'v'\n\nmax = 1"),
        ])
        .fails(2, "bad.toml, line 3");
}
