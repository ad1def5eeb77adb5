//! Runs expire from one tier after another, and what a write did can be read to the last.

use serde_json::{Value, json};
use untaken_testkit::spans::{own, tool};

use super::{assert_record_counts, tiers_in_use};
use crate::harness::{Capture, EXAMPLE, Folder, NO_HOT, REFUND, items};

const HOT_REFUNDS: &str = "SELECT * FROM actions WHERE name = 'issue_refund' ORDER BY run_id";

/// A store whose two refunds have left the hot tier, and whose key has been replaced since.
struct ColdRefunds {
    folder: Folder,
    old_key: Vec<u8>,
    /// The rows of [`HOT_REFUNDS`] before they expired.
    hot_rows: Vec<String>,
}

impl ColdRefunds {
    fn new() -> Self {
        let folder = Folder::with_example();
        Capture::named("refund/pydantic-ai").post(&folder.serve());
        let old_key = std::fs::read(folder.path("data/key")).unwrap();
        let hot_rows = folder.rows(HOT_REFUNDS);

        assert_eq!(folder.maintain(NO_HOT)["tended"]["hot_expired"], 2);
        folder
            .run(&["maintain", "--rotate-key"])
            .prints(0, "key.old-");
        Self {
            folder,
            old_key,
            hot_rows,
        }
    }
}

#[test]
fn a_refund_reads_from_the_cold_tier_alone_after_expiry_and_a_new_key() {
    let ColdRefunds {
        folder,
        old_key,
        hot_rows,
    } = ColdRefunds::new();
    assert_eq!(tiers_in_use(&folder), ["cold"]);
    assert_eq!(folder.rows("SELECT count(*) FROM runs"), ["0"]);

    assert_eq!(
        folder.rows("SELECT * FROM cold_actions ORDER BY run_id"),
        hot_rows
    );
    insta::assert_snapshot!(folder.run(&["show", REFUND]).ok());
    folder
        .run(&["show", REFUND, "--raw"])
        .fails(2, "have expired");
    folder.run(&["verify"]).ok();

    let old_key_file = folder.write("old", old_key);
    folder
        .run(&["show", REFUND, "--key-file", &old_key_file])
        .fails(2, "is not the key");
}

#[test]
fn a_cold_run_is_found_by_a_value_or_an_entity() {
    let folder = ColdRefunds::new().folder;
    for (flag, value, workflow) in [
        ("--find", "Dana.Whitfield@example.com", "support_agent"),
        ("--find", "re_77TgH2m", "support"),
        ("--entity", "crm:4471", "support"),
        ("--entity", "INV-20931", "support"),
    ] {
        let found = folder
            .run(&["runs", flag, value, "--workflow", workflow, "--json"])
            .json();
        assert_eq!(items(&found).len(), 1, "{value}");
    }
}

#[test]
fn a_cold_run_that_is_sent_again_or_restored_is_counted_once() {
    let ColdRefunds {
        folder, hot_rows, ..
    } = ColdRefunds::new();
    folder
        .run(&["import", EXAMPLE])
        .prints(0, "0 stored, 9 repeated");

    folder
        .run(&[
            "restore",
            "--since",
            "2026-12-25T11:00",
            "--until",
            "2026-12-25T13:00",
        ])
        .prints(0, "of 1 run");
    folder
        .run(&["restore"])
        .prints(0, "Skipped 1 run that the hot tier already has");
    assert_eq!(folder.rows(HOT_REFUNDS), hot_rows);
    assert_eq!(folder.rows("SELECT sum(calls) FROM aggregates"), ["8"]);
}

#[test]
fn a_restore_of_a_backward_period_is_refused() {
    Folder::with_example()
        .run(&["restore", "--since", "1d", "--until", "2d"])
        .fails(2, "ends before it begins");
}

#[test]
fn nothing_is_left_of_even_a_restored_run_when_the_cold_tier_expires() {
    let folder = ColdRefunds::new().folder;
    folder.run(&["restore"]).ok();

    let report = folder.maintain(&format!("{NO_HOT}\ncold = '0s'"));
    assert_record_counts(&report, &[("stored", 0)]);
    assert_eq!(tiers_in_use(&folder), [""; 0]);
    folder.run(&["show", REFUND]).fails(2, "it has expired");
    folder.run(&["verify"]).prints(0, "0 cold files");
}

/// A run of the workflow `shop` that looks up an order, asks for approval to pay, and pauses.
fn spans_before_approval() -> [Value; 3] {
    let run = json!({ "workflow": "shop", "result.status": "awaiting_approval" });
    let request =
        json!({ "approval.ref": "a-1", "gen_ai.tool.name": "pay", "approval.status": "requested" });
    [
        own(1, 0, "run", run),
        tool(
            2,
            "get_order",
            json!({ "order_id": "ORD-1042" }),
            json!("ok"),
        ),
        own(3, 1, "approval", request),
    ]
}

/// The same run resumes with the approval, and pays.
fn spans_after_approval() -> [Value; 3] {
    let run = json!({ "workflow": "shop", "result.status": "success" });
    let answer = json!({
        "approval.ref": "a-1",
        "gen_ai.tool.name": "pay",
        "approval.status": "granted",
        "approval.approver": "role:lead",
    });
    let payment = json!({
        "gen_ai.tool.name": "pay",
        "effect": "irreversible",
        "approval.ref": "a-1",
        "result.status": "success",
    });
    [
        own(4, 1, "run", run),
        own(5, 4, "approval", answer),
        own(6, 4, "action", payment),
    ]
}

#[track_caller]
fn assert_approved_run_is_whole(folder: &Folder) {
    assert_eq!(
        folder.rows("SELECT status, actions FROM runs"),
        ["success 2"]
    );
    assert_eq!(
        folder.rows("SELECT position, name, args, approver FROM actions ORDER BY 1"),
        [
            r#"1 get_order {"order_id":"ORD-1042"} -"#,
            "2 pay - role:lead"
        ]
    );
    assert_eq!(
        folder.rows("SELECT status, approver FROM approvals"),
        ["granted role:lead"]
    );
    assert_eq!(
        folder.rows("SELECT status, runs FROM aggregates WHERE action IS NULL"),
        ["success 1"]
    );
}

#[test]
fn an_approval_that_outlasts_the_payloads_still_ends_its_run_and_appends_a_version() {
    let folder = Folder::new();
    folder.import(&spans_before_approval());
    let report = folder.maintain("[retention]\npayloads = '0s'");
    assert_eq!(report["tended"]["payloads_expired"], 1);
    assert_eq!(tiers_in_use(&folder), ["hot", "cold"]);
    let earlier_cold_files = folder.objects("cold");

    let server = folder.serve();
    server.send(&spans_after_approval());
    assert_approved_run_is_whole(&folder);
    folder.run(&["maintain"]).ok();
    assert_approved_run_is_whole(&folder);
    folder.run(&["maintain"]).ok();

    let approvals = folder.rows("SELECT outcome FROM ledger WHERE kind = 'approval' ORDER BY line");
    assert_eq!(approvals, ["requested", "granted"]);
    assert_eq!(folder.rows("SELECT name FROM cold_actions"), ["pay"]);
    let cold_files = folder.objects("cold");
    assert!(
        earlier_cold_files
            .iter()
            .all(|file| cold_files.contains(file))
    );
}

/// The example, imported with a configuration that keeps the hot tier for ten years.
fn store_that_keeps_ten_years() -> Folder {
    let folder = Folder::new();
    // An editor on Windows may add a byte order mark and change the line endings.
    let config = folder.write("long.toml", "\u{feff}[retention]\r\nhot = '10 years'\r\n");
    folder.run(&["import", EXAMPLE, "--config", &config]).ok();
    folder
}

#[test]
fn the_stores_retention_outlasts_a_file_that_omits_it_and_a_dry_run() {
    let folder = store_that_keeps_ten_years();
    let sampling_only = folder.write(
        "sampling.toml",
        "[sampling]\nkeep_rate = 0.5\nreviewed = 2026-03-01",
    );
    folder
        .run(&["maintain", "--yes", "--config", &sampling_only])
        .ok();
    let no_hot = folder.write("short.toml", NO_HOT);
    folder
        .run(&["erase", REFUND, "--dry-run", "--config", &no_hot])
        .ok();

    folder
        .run(&["doctor", "--retention"])
        .prints(0, "Kept for 10 years")
        .prints(0, "50% are kept");
}

#[test]
fn maintain_hands_its_configuration_to_a_running_server() {
    let folder = store_that_keeps_ten_years();
    let _server = folder.serve();
    let no_hot = folder.write("short.toml", NO_HOT);
    folder
        .run(&["maintain", "--yes", "--config", &no_hot])
        .prints(0, "Deleted 1 run from the hot tier.");
}
