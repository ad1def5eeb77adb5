//! Which runs sampling keeps, and what is still known about those that it drops.

use serde_json::{Value, json};
use untaken_testkit::spans::{Span, agent, attributes, calls, id, own, request, run_id, span};

use super::{DROP_ALL, assert_record_counts};
use crate::harness::{Folder, eventually};

/// Why each run in the hot tier was kept, or `-` if sampling has not judged it.
fn verdicts(folder: &Folder) -> Vec<String> {
    folder.rows("SELECT sampling FROM runs ORDER BY run_id")
}

/// A run with one action that is declared to be a read, and has these further attributes.
fn run_with_read(run: u64, more_attributes: Value) -> Vec<Value> {
    let read = own(
        2,
        1,
        "action",
        json!({ "gen_ai.tool.name": "look", "effect": "read" }),
    );
    vec![read.with(more_attributes).in_run(run), agent().in_run(run)]
}

fn run_of_payments_workflow(run: u64) -> Vec<Value> {
    let workflow =
        json!({ "untaken.schema": 1, "untaken.kind": "run", "untaken.workflow": "payments" });
    vec![agent().with(workflow).in_run(run)]
}

fn run_without_root(run: u64) -> Vec<Value> {
    let mut spans = calls(run, &["look"]);
    spans.pop();
    spans
}

fn run_awaiting_approval(run: u64) -> Vec<Value> {
    let approval = json!({ "approval.ref": "a-1", "approval.status": "requested" });
    vec![
        own(2, 1, "approval", approval).in_run(run),
        agent().in_run(run),
    ]
}

/// Runs 1 to 14, each with the verdict that it should get, or `None` if it should be dropped.
fn runs_with_verdicts() -> [(Vec<Value>, Option<&'static str>); 14] {
    [
        (calls(1, &["look"]), Some("first_action")),
        (calls(2, &["find"]), Some("first_action")),
        (calls(3, &["look", "find"]), Some("novel_route")),
        (calls(4, &["look", "look", "find"]), None),
        (calls(5, &["look!"]), Some("failure")),
        (calls(6, &["pay"]), Some("write")),
        (calls(7, &["get_guessed"]), Some("undeclared_effect")),
        (
            run_with_read(8, json!({ "untaken.policy.outcome": "transform" })),
            Some("governed"),
        ),
        (
            run_with_read(9, json!({ "untaken.recovers": id(9) })),
            Some("recovery"),
        ),
        (run_of_payments_workflow(10), Some("exempt")),
        (calls(11, &["look"]), Some("pinned")),
        (run_without_root(12), Some("-")),
        (run_awaiting_approval(13), Some("-")),
        (calls(14, &["look"]), None),
    ]
}

/// A store with the runs of [`runs_with_verdicts`], which has not sampled them yet.
fn store_with_every_reason() -> Folder {
    let mut all_spans = Vec::new();
    for (spans, _verdict) in runs_with_verdicts() {
        all_spans.extend(spans);
    }
    let folder = Folder::new();
    folder.import(&all_spans);
    folder.run(&["pin", &run_id(11)]).ok();
    folder
}

fn drop_all_but_payments() -> String {
    format!("{DROP_ALL}never = ['pay*']")
}

#[test]
fn each_reason_keeps_a_run_and_the_rest_are_dropped_but_still_counted() {
    let folder = store_with_every_reason();
    let aggregates = "SELECT * FROM aggregates ORDER BY workflow, action, status";
    let aggregates_before = folder.rows(aggregates);

    let report = folder.maintain(&drop_all_but_payments());
    let expected: Vec<&str> = runs_with_verdicts()
        .into_iter()
        .filter_map(|(_spans, verdict)| verdict)
        .collect();
    assert_eq!(verdicts(&folder), expected);
    assert_eq!(report["tended"]["verdicts"]["sampled_out"], 2);
    assert_record_counts(&report, &[("sampled_out", 6)]);
    assert_eq!(folder.rows(aggregates), aggregates_before);
}

#[test]
fn nothing_is_sampled_within_the_grace_period_or_by_a_dry_run() {
    let folder = store_with_every_reason();
    let config = drop_all_but_payments();
    let within_grace = folder.maintain(&config.replace("grace = '0s'", "grace = '1h'"));
    assert_eq!(within_grace["tended"]["verdicts"], json!({}));

    let rows_before = folder.dump();
    let trial = folder.write("trial.toml", &config);
    let dry_run = folder
        .run(&["maintain", "--dry-run", "--json", "--config", &trial])
        .json();

    // The store has kept both its own configuration and its rows.
    let next_pass = folder.run(&["maintain", "--json"]).json();
    assert_eq!(next_pass["tended"]["verdicts"], json!({}));
    assert_eq!(folder.dump(), rows_before);

    // The dry run reported exactly what the real one does.
    let real_run = folder.maintain(&config);
    assert_eq!(real_run["tended"]["verdicts"]["sampled_out"], 2);
    assert_eq!(real_run["tended"], dry_run["tended"]);
}

#[test]
fn commands_say_why_a_run_was_kept_or_sampled_out() {
    let folder = store_with_every_reason();
    folder.maintain(&drop_all_but_payments());
    let dropped = run_id(4);

    folder
        .run(&["show", &run_id(5)])
        .prints(0, "Kept         because something failed");
    folder
        .run(&["show", &dropped])
        .prints(0, "This run was sampled out: it only read")
        .prints(0, "Its 3 actions are still counted");
    folder
        .run(&["show", &dropped, "--raw"])
        .fails(2, "have been sampled out");
    folder
        .run(&["diff", &dropped, &run_id(14)])
        .prints(3, "sampled out");
}

#[test]
fn a_dropped_run_recognises_duplicates_and_keeps_a_late_failure() {
    let folder = Folder::new();
    folder.import(&[calls(1, &["look"]), calls(2, &["look"])].concat());
    folder.maintain(DROP_ALL);

    folder.import(&calls(2, &["look"]));
    assert_eq!(verdicts(&folder), ["first_action"]);

    folder.import(&calls(2, &["look", "find!"]));
    assert_record_counts(
        &folder.maintain(DROP_ALL),
        &[
            ("received", 9),
            ("stored", 3),
            ("duplicate", 4),
            ("sampled_out", 2),
        ],
    );
    assert_eq!(verdicts(&folder), ["first_action", "failure"]);
    folder
        .run(&["show", &run_id(2)])
        .prints(0, "  2. find()")
        .prints(0, "2 spans sampled out");
    assert_eq!(
        folder.rows("SELECT sum(runs), sum(calls) FROM aggregates"),
        ["2 3"]
    );
}

/// Samples a tenth of 2,000 alike runs in a new store, and checks that the weights estimate their
/// number. Returns the id and the weight of each run that was kept by chance.
fn sample_a_tenth() -> Vec<String> {
    let spans: Vec<Value> = (1..=2000).flat_map(|run| calls(run, &["look"])).collect();
    let folder = Folder::new();
    folder.import(&spans);
    folder.maintain(&DROP_ALL.replace("keep_rate = 0", "keep_rate = 0.1"));
    assert_eq!(folder.rows("SELECT sum(runs) FROM aggregates"), ["2000"]);

    // Three standard errors of 2,000 draws at 10% are 402 runs.
    let totals = folder.sql("SELECT sum(weight) AS runs FROM runs");
    let estimate = totals[0]["runs"].as_f64().unwrap();
    assert!((estimate - 2000.0).abs() < 402.0, "{estimate}");

    folder.rows("SELECT run_id, weight FROM runs WHERE sampling = 'share' ORDER BY 1")
}

#[test]
fn the_share_is_the_same_in_any_store_and_its_weights_estimate_the_whole() {
    let kept = sample_a_tenth();
    assert!(kept.iter().all(|row| row.ends_with(" 10.0")), "{kept:?}");
    assert_eq!(sample_a_tenth(), kept);
}

#[test]
fn a_setting_drops_traces_with_no_agent_span() {
    let mut spans = calls(1, &["look"]);
    spans.push(span(1, 0, "GET /", json!({})).in_run(2));
    spans.push(span(2, 1, "SELECT", json!({})).in_run(3));
    let folder = Folder::new();
    folder.import(&spans);

    let report = folder.maintain("[sampling]\ngrace = '0s'\ndrop_non_agent = true");
    assert_eq!(report["tended"]["verdicts"]["no_agent"], 2);
    folder
        .run(&["show", &run_id(2)])
        .prints(0, "sampled out: it had no agent span");
}

#[test]
fn the_server_samples_and_expires_by_itself() {
    let folder = Folder::with_config(&format!("{DROP_ALL}[retention]\npayloads = '1s'"));
    let server = folder.serve();
    server.send(&[calls(1, &["look"]), calls(2, &["look"]), calls(3, &["pay"])].concat());

    eventually(|| {
        verdicts(&folder) == ["first_action", "write"] && folder.objects("payloads").is_empty()
    });
    assert_eq!(folder.rows("SELECT name FROM cold_actions"), ["pay"]);
}

/// Imports 1,000 runs. Of them 30% search the web, and 20% make a refund, which sampling always keeps.
fn import_release(folder: &Folder, release: &str, first_run: u64) {
    let mut spans = Vec::new();
    for run in first_run..first_run + 1000 {
        let tool_name = match run % 10 {
            0..3 => "search_web",
            3..8 => "get_order",
            _ => "issue_refund",
        };
        spans.extend(calls(run, &[tool_name]));
    }
    let mut export: Value = request(&spans).parse().unwrap();
    let resource_attributes = attributes(&json!({ "service.version": release }));
    export["resourceSpans"][0]["resource"] = json!({ "attributes": resource_attributes });

    let file = folder.write("release.json", export.to_string());
    folder.run(&["import", &file]).ok();
}

#[test]
fn gates_and_diffs_weight_what_sampling_kept() {
    let folder = Folder::with_config(
        "[actions]\nread = ['get_*', 'search_*']\n[sampling]\nkeep_rate = 0.1\ngrace = '0s'",
    );
    import_release(&folder, "1.4", 1);
    folder.run(&["maintain"]).ok();
    let rules = folder.write(
        "rules.toml",
        "[[rule]]\nnever = 'search_web'\nmax_rate = 0.2\n",
    );
    folder.run(&["gate", &rules]).prints(1, "weighted");

    import_release(&folder, "1.5", 1001);
    folder
        .run(&["diff", "release=1.4", "release=1.5"])
        .prints(0, "weighted");
    folder
        .run(&[
            "diff",
            "release=1.4",
            "release=1.5",
            "--group-by",
            "nothing",
        ])
        .fails(2, "nothing");
}
