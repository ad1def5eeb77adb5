//! `diff` of two sets of runs.

use serde_json::{Value, json};
use untaken_testkit::spans::{Span, agent, tool};

use crate::harness::{Folder, measure, text};

/// The spans of one run for each entry of `search_counts`, with that many calls of `search`. The
/// runs are numbered from `first_run`, and their sessions are `name-0`, `name-1` and so on.
fn cohort(name: &str, first_run: u64, search_counts: &[u64]) -> Vec<Value> {
    let mut spans = Vec::new();
    for (&search_count, index) in search_counts.iter().zip(0..) {
        let run = first_run + index;
        for search in 0..search_count {
            spans.push(tool(search + 2, "search", json!({}), json!("ok")).in_run(run));
        }
        let session = json!({ "gen_ai.conversation.id": format!("{name}-{index}") });
        spans.push(agent().with(session).in_run(run));
    }
    spans
}

#[test]
fn a_shift_is_beyond_noise_whether_filters_or_expressions_choose_the_cohorts() {
    let folder = Folder::new();
    folder.import(&cohort("old", 100, &[1, 2, 3].repeat(10)));
    folder.import(&cohort("new", 200, &[3, 4, 5].repeat(10)));

    let report = folder
        .run(&["diff", "session=old-*", "session=new-*", "--json"])
        .report(1);

    assert_eq!(report["runs"], json!([30, 30]));
    let searches = measure(&report, "calls", "search");
    assert_eq!(searches["a"]["mean"], json!(2.0));
    assert_eq!(searches["b"]["mean"], json!(4.0));
    assert_eq!(searches["different"], true);

    // Each side has a variance of 20/29, so Welch's interval is 2 ± 2.0017 × 0.21442.
    let upper_bound = searches["difference"]["high"].as_f64().unwrap();
    assert!((upper_bound - 2.4292).abs() < 1e-3, "{searches}");

    let example = text(&searches["b"]["example"]);
    let statement = format!("SELECT actions FROM runs WHERE run_id = '{example}'");
    assert_eq!(folder.rows(&statement), ["5"]);

    let _server = folder.serve();
    let by_expressions = folder.run(&[
        "diff",
        "run.session.startsWith('old')",
        "run.session.startsWith('new')",
        "--json",
    ]);
    assert_eq!(by_expressions.report(1), report);
}

#[test]
fn one_wild_run_is_within_noise() {
    let usual_counts = [1, 2, 3].repeat(10);
    let mut wild_counts = usual_counts.clone();
    wild_counts[0] = 500;

    Folder::new()
        .import(&cohort("old", 100, &usual_counts))
        .import(&cohort("wild", 300, &wild_counts))
        .run(&["diff", "session=old-*", "session=wild-*"])
        .prints(0, "Every difference is within noise.");
}

#[test]
fn cohorts_that_are_empty_tiny_or_misspelt_are_never_called_alike() {
    let folder = Folder::new();
    folder.import(&[cohort("old", 100, &[1, 1]), cohort("new", 200, &[9, 9])].concat());
    let diff = |a, b| folder.run(&["diff", a, b]);

    diff("session=old-*", "session=new-*").prints(3, "No measure varies in enough runs");
    diff("session=old-*", "session=none").fails(3, "no finished run for `session=none`");
    diff("session=*", "session=new-*").fails(3, "is not also in the other cohort");
    diff("sesion=old-*", "session=new-*").fails(2, "did you mean `session`?");
    diff("status=sucess", "status=failed").fails(2, "did you mean `success`?");
}

#[test]
fn a_few_runs_that_are_wholly_unlike_are_not_called_alike() {
    let folder = Folder::new();
    let cohorts = [
        cohort("a", 100, &[1; 6]),
        cohort("b", 200, &[2; 6]),
        cohort("c", 300, &[1; 6]),
    ];
    folder.import(&cohorts.concat());

    let report = folder
        .run(&["diff", "session=a-*", "session=b-*", "--json"])
        .report(3);
    assert_eq!(report["tested"], 0);
    folder.run(&["diff", "session=a-*", "session=c-*"]).ok();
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

    let too_slow = measure(&report, "rejections", "too_slow");
    let reported = ["a", "b"].map(|side| too_slow[side]["sum"].as_f64().unwrap().to_string());
    let counted = folder.rows(
        "SELECT count(*) FROM candidates JOIN decisions USING (run_id, decision_id) \
         WHERE reason = 'too_slow' GROUP BY policy_version ORDER BY policy_version",
    );
    assert_eq!(counted, reported);
}
