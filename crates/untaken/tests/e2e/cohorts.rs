//! `diff` of two sets of runs.

use serde_json::{Value, json};

use crate::harness::{Folder, items};
use crate::spans::{Span, agent, tool};

/// Runs whose sessions are `name-0` and so on, each with as many calls of `search` as `searches` gives for its number.
fn cohort(name: &str, first: u64, runs: u64, searches: impl Fn(u64) -> u64) -> Vec<Value> {
    let run = |number| {
        let calls = (0..searches(number)).map(|at| tool(at + 2, "search", json!({}), json!("ok")));
        let root = agent().with(json!({ "gen_ai.conversation.id": format!("{name}-{number}") }));
        Vec::from_iter(calls.chain([root]).map(|it| it.in_run(first + number)))
    };
    (0..runs).flat_map(run).collect()
}

pub(crate) fn measure<'r>(report: &'r Value, family: &str, name: &str) -> &'r Value {
    items(&report["measures"])
        .iter()
        .find(|it| it["family"] == family && it["name"] == name)
        .unwrap()
}

#[test]
fn a_shift_is_beyond_noise_and_one_wild_run_is_not() {
    let folder = Folder::new();
    folder.import(&cohort("old", 100, 30, |it| 1 + it % 3));
    folder.import(&cohort("new", 200, 30, |it| 3 + it % 3));
    folder.import(&cohort("wild", 300, 30, |it| {
        if it == 0 { 500 } else { 1 + it % 3 }
    }));

    let report = folder
        .run(&["diff", "session=old-*", "session=new-*", "--json"])
        .report(1);
    let calls = measure(&report, "calls", "search");
    assert_eq!(
        json!([
            report["runs"],
            calls["a"]["mean"],
            calls["b"]["mean"],
            calls["different"]
        ]),
        json!([[30, 30], 2.0, 4.0, true])
    );
    // Each side has a variance of 20/29, so Welch's interval is 2 ± 2.0017 × 0.21442.
    assert!(
        (calls["difference"]["high"].as_f64().unwrap() - 2.4292).abs() < 1e-3,
        "{calls}"
    );
    let example = format!(
        "SELECT actions FROM runs WHERE run_id = '{}'",
        calls["b"]["example"].as_str().unwrap()
    );
    assert_eq!(folder.rows(&example), ["5"]);

    folder
        .run(&["diff", "session=old-*", "session=wild-*"])
        .prints(0, "Every difference is within noise.");
    let _server = folder.serve();
    let by_cel = folder.run(&[
        "diff",
        "run.session.startsWith('old')",
        "run.session.startsWith('new')",
        "--json",
    ]);
    assert_eq!(by_cel.report(1), report);
}

#[test]
fn cohorts_that_are_empty_tiny_or_misspelt_are_never_called_alike() {
    let folder = Folder::new();
    folder.import(&[cohort("old", 100, 2, |_| 1), cohort("new", 200, 2, |_| 9)].concat());
    folder
        .run(&["diff", "session=old-*", "session=new-*"])
        .prints(3, "No measure varies in enough runs");
    folder
        .run(&["diff", "session=old-*", "session=none"])
        .fails(3, "no finished run for `session=none`");
    folder
        .run(&["diff", "session=*", "session=new-*"])
        .fails(3, "does not also fit the other");
    folder
        .run(&["diff", "sesion=old-*", "session=new-*"])
        .fails(2, "did you mean `session`?");
    folder
        .run(&["diff", "status=sucess", "status=failed"])
        .fails(2, "did you mean `success`?");
}

#[test]
fn the_demos_stricter_policy_shows_in_its_rejections() {
    let folder = Folder::new();
    folder.run(&["demo", "--no-serve"]).ok();
    let report = folder
        .run(&[
            "diff",
            "policy_version=support-v1",
            "policy_version=support-v2",
            "--json",
        ])
        .report(1);
    let counted = folder.rows(
        "SELECT count(*) FROM candidates JOIN decisions USING (run_id, decision_id) WHERE reason = 'too_slow' GROUP BY policy_version ORDER BY policy_version",
    );
    let sums = ["a", "b"].map(|side| {
        measure(&report, "rejections", "too_slow")[side]["sum"]
            .as_f64()
            .unwrap()
            .to_string()
    });
    assert_eq!(counted, sums);
}

#[test]
fn a_few_runs_that_are_wholly_unlike_are_not_called_alike() {
    let folder = Folder::new();
    folder.import(
        &[
            cohort("a", 100, 6, |_| 1),
            cohort("b", 200, 6, |_| 2),
            cohort("c", 300, 6, |_| 1),
        ]
        .concat(),
    );
    assert_eq!(
        folder
            .run(&["diff", "session=a-*", "session=b-*", "--json"])
            .report(3)["tested"],
        0
    );
    folder.run(&["diff", "session=a-*", "session=c-*"]).ok();
}
