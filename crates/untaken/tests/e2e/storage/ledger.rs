//! What the ledger records, from runs and from OPA's decision logs.

use serde_json::{Value, json};
use untaken_testkit::spans::{RUN, Span, span};

use crate::harness::{EXAMPLE, Folder, JSON, REFUND, Reply, assert_hidden, everything, gzip};

/// The example, imported twice, then reopened by a late span, and then read raw.
fn example_with_history() -> Folder {
    let folder = Folder::with_example();
    folder.run(&["import", EXAMPLE]).ok();
    folder.import(&[span(77, 0, "late", json!({})).set("traceId", REFUND)]);
    folder.run(&["show", REFUND, "--raw"]).ok();
    folder
}

#[test]
fn it_records_outcomes_approvals_cold_files_and_raw_reads_once_each() {
    let entries = example_with_history().rows(
        "SELECT kind, outcome, policy_version, asked_by, left(run_id, 4) FROM ledger ORDER BY line",
    );
    let expected = [
        "policy allow router-v3 - 38b4",
        "policy allow - - 38b4",
        "policy approve refunds-v7 - 38b4",
        "approval granted - - 38b4",
        "cold - - - -",
        "cold - - - -",
        "raw_read - - folder 38b4",
    ];
    assert_eq!(entries, expected);
}

#[test]
fn it_names_nobody() {
    let folder = example_with_history();
    assert_hidden(&everything(&folder, false), &["billing-lead", "user:5521"]);
}

/// The first line of a checkpoint of a new store.
fn new_checkpoint_origin() -> String {
    let folder = Folder::with_example();
    let path = folder.path_argument("checkpoint");
    folder.run(&["verify", "--save-checkpoint", &path]).ok();
    let checkpoint = std::fs::read_to_string(path).unwrap();
    checkpoint.lines().next().unwrap().to_owned()
}

#[test]
fn each_installation_signs_under_an_origin_of_its_own() {
    assert_ne!(new_checkpoint_origin(), new_checkpoint_origin());
}

#[test]
fn verify_refuses_an_unknown_tenant() {
    Folder::with_example()
        .run(&["verify", "--tenant", "nosuch"])
        .fails(2, "no tenant `nosuch`");
}

#[test]
fn saving_a_checkpoint_does_not_overwrite_another_kind_of_file() {
    let folder = Folder::with_example();
    let notes = folder.write("notes.txt", "mine");
    folder
        .run(&["verify", "--save-checkpoint", &notes])
        .fails(2, "it is not a checkpoint");
    assert_eq!(std::fs::read_to_string(notes).unwrap(), "mine");
}

/// A decision whose input names the example's run and holds an email address.
fn opa_decision(id: &str, path: &str, result: Value) -> Value {
    json!({
        "decision_id": id,
        "path": path,
        "result": result,
        "trace_id": RUN,
        "timestamp": "2026-12-25T12:00:01.000001Z",
        "input": { "run_id": REFUND, "email": "ada@example.com" },
        "bundles": { "authz": { "revision": "r7" } },
        "labels": { "id": "x" },
    })
}

/// Starts a server and sends it, compressed as OPA does, four decisions and one entry that is not
/// a decision. The input of the last decision names no run.
fn post_opa_log(folder: &Folder) -> Reply {
    let mut without_run = opa_decision("d-4", "refunds/limit", json!(false));
    without_run["input"] = json!("ada@example.com");
    let log = json!([
        opa_decision("d-1", "refunds/allow", json!(true)),
        opa_decision("d-2", "refunds/deny", json!(["ada@example.com"])),
        7,
        opa_decision("d-3", "refunds", json!({ "allow": false })),
        without_run,
    ]);
    let body = gzip(log.to_string().as_bytes());
    folder
        .serve()
        .post("/logs", &[JSON, ("content-encoding", "gzip")], body)
}

#[test]
fn opas_decisions_are_recorded_once_each_and_join_their_runs() {
    let folder = Folder::with_example();
    assert_eq!(
        post_opa_log(&folder).json(),
        json!({ "noted": 4, "repeated": 0, "rejected": 1 })
    );
    assert_eq!(
        post_opa_log(&folder).json(),
        json!({ "noted": 0, "repeated": 4, "rejected": 1 })
    );

    let joined = "
        SELECT outcome, ledger.policy_version, workflow FROM ledger LEFT JOIN runs USING (run_id)
        WHERE kind = 'opa' ORDER BY line";
    assert_eq!(
        folder.rows(joined),
        [
            "allow r7 support",
            "deny r7 support",
            "deny r7 support",
            "- r7 -"
        ]
    );
}

#[test]
fn nothing_of_an_opa_decisions_input_is_kept() {
    let folder = Folder::with_example();
    assert_eq!(post_opa_log(&folder).json()["noted"], 4);
    assert_hidden(&everything(&folder, true), &["ada@example.com"]);
}

#[test]
fn an_opa_log_that_is_not_a_list_is_refused() {
    let folder = Folder::new();
    assert_eq!(folder.serve().post("/logs", &[JSON], "{}").status, 400);
}

#[test]
fn an_opa_decision_is_an_allow_only_if_it_can_be_nothing_else() {
    let bundles = json!({ "authz": { "revision": "main@3f2a1c" } });
    let denial = json!({ "allow": true, "deny": ["over the limit"] });
    let permission = json!({ "allow": true, "deny": [] });
    let log = json!([
        { "decision_id": "d-1", "path": "refunds", "result": denial, "bundles": bundles },
        { "decision_id": "d-2", "result": true, "bundles": bundles },
        { "decision_id": "d-3", "path": "refunds", "result": permission, "bundles": bundles },
    ]);
    let folder = Folder::with_example();
    folder
        .serve()
        .post("/logs", &[JSON], log.to_string())
        .says(200, "");

    let entries =
        folder.rows("SELECT outcome, policy_version FROM ledger WHERE kind = 'opa' ORDER BY line");
    assert_eq!(
        entries,
        ["deny main@3f2a1c", "- main@3f2a1c", "allow main@3f2a1c"]
    );
}
