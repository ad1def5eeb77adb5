//! Every released format stays readable, and a newer or damaged file is reported by name.

use serde_json::{Value, json};

use crate::harness::{
    Capture, Folder, copy_of_repository_store, files_under, golden, items, json_file, repository,
    text,
};

const SETTLED_RUN: &str = "38b4e652";
const HELD_RUN: &str = "718943eb";
const PAST_PUBLIC_KEY: &str = "tests/golden/v1/data/ledger/past/public-key";

/// A store in the first format with archived payloads, a legal hold, an erasure and a token.
fn golden_with_hold() -> Folder {
    copy_of_repository_store("tests/golden/v1/kept")
}

/// Changes the first file in the subfolder whose path has this suffix, and returns its path.
fn edit_first_file(
    folder: &Folder,
    subfolder: &str,
    suffix: &str,
    change: fn(&mut Vec<u8>),
) -> String {
    let file = files_under(&folder.path(subfolder))
        .into_iter()
        .find(|file| file.to_str().unwrap().ends_with(suffix))
        .unwrap();
    let mut bytes = std::fs::read(&file).unwrap();
    change(&mut bytes);
    std::fs::write(&file, bytes).unwrap();
    file.display().to_string()
}

/// Compares two values, but lets the objects in `found` have more keys. A later release may add
/// columns, and must keep the values of those that were there.
fn includes(found: &Value, expected: &Value) -> bool {
    match (found, expected) {
        (Value::Object(found), Value::Object(expected)) => {
            expected.iter().all(|(key, expected)| {
                found
                    .get(key)
                    .is_some_and(|found| includes(found, expected))
            })
        }
        (Value::Array(found), Value::Array(expected)) => {
            let mut pairs = found.iter().zip(expected);
            found.len() == expected.len()
                && pairs.all(|(found, expected)| includes(found, expected))
        }
        _ => found == expected,
    }
}

#[track_caller]
fn assert_includes(found: &Value, expected: &Value) {
    assert!(includes(found, expected), "{found:#}");
}

/// Runs the check on the golden store as it was written, and again once this release has settled it.
fn check_before_and_after_settling(check: impl Fn(&Folder)) {
    let folder = golden();
    for _ in 0..2 {
        check(&folder);
        folder.run(&["maintain"]).ok();
    }
}

#[test]
fn the_first_format_opens_whole() {
    let expected = json_file("tests/golden/v1/settled.json");
    check_before_and_after_settling(|folder| {
        let shown = folder.run(&["show", SETTLED_RUN, "--raw", "--json"]).json();
        assert_includes(&shown, &expected);
        let runs = folder.rows("SELECT workflow, actions FROM runs ORDER BY 1");
        assert_eq!(runs, ["support 3", "support_agent 5"]);
    });
}

#[test]
fn the_first_search_hashes_pseudonyms_and_digests_do_not_change() {
    check_before_and_after_settling(|folder| {
        let found = folder
            .run(&["runs", "--find", "dana.whitfield@example.com"])
            .ok();
        assert_eq!(found.lines().count(), 2);
        assert_eq!(
            folder.rows("SELECT args, args_digest FROM actions WHERE name = 'crm_lookup_customer'"),
            [r#"{"name":"<name:5b8a08899492>"} e42b0cd406305127"#]
        );
    });
}

#[test]
fn the_first_archive_gives_back_repeated_histories_and_logs_as_they_were_sent() {
    let archived = golden_with_hold();
    let fresh = Folder::new();
    let server = fresh.serve();
    for (capture, run) in [
        ("long/pydantic-ai", HELD_RUN),
        ("refund/openai-otel-v2-logs", "f73e0d12"),
    ] {
        Capture::named(capture).post(&server);
        let sent = server
            .get_with(&format!("/api/v1/runs/{run}/raw"), &[server.owner()])
            .json();
        assert!(!items(&sent["spans"]).is_empty());

        let shown = archived.run(&["show", run, "--raw", "--json"]).json();
        assert_eq!(shown["raw"], sent, "{capture}");
    }
}

#[test]
fn the_first_hold_and_erasure_stay_in_force() {
    let folder = golden_with_hold();
    folder
        .run(&["erase", "--yes", HELD_RUN])
        .prints(1, "a legal hold keeps run");

    let found = folder.run(&["runs", "--find", "INV-20931"]).ok();
    assert!(found.contains(HELD_RUN), "{found}");
    assert!(!found.contains(SETTLED_RUN), "{found}");
    folder
        .run(&["show", SETTLED_RUN])
        .prints(0, "search_billing(invoice_id: <erased>)");
    folder.run(&["verify"]).ok();
}

#[test]
fn the_first_token_stays_in_force() {
    let folder = golden_with_hold();
    let server = folder.serve();
    assert_eq!(server.get("/api/v1/runs").status, 401);

    let token = std::fs::read_to_string(repository("tests/golden/v1/kept/token")).unwrap();
    let bearer = format!("Bearer {}", token.trim());
    let reply = server.get_with("/api/v1/runs", &[("authorization", &bearer)]);
    assert_eq!(reply.status, 200);
}

#[test]
fn the_first_cold_file_can_be_shown_and_exported() {
    let folder = golden();
    let shown = folder
        .run(&["show", SETTLED_RUN, "--json", "--tenant", "past"])
        .json();
    assert_includes(&shown, &json_file("tests/golden/v1/cold.json"));

    let bundle = folder.path_argument("again");
    folder
        .run(&["export", "--tenant", "past", "-o", &bundle])
        .ok();
}

#[test]
fn the_first_ledger_still_verifies() {
    let checkpoint = "tests/golden/v1/bundle/checkpoint";
    golden()
        .run(&[
            "verify",
            "--tenant",
            "past",
            "--public-key",
            PAST_PUBLIC_KEY,
            "--checkpoint",
            checkpoint,
        ])
        .ok();
}

#[test]
fn the_first_bundle_still_verifies() {
    let bundle = "tests/golden/v1/bundle";
    golden()
        .run(&["verify", bundle, "--public-key", PAST_PUBLIC_KEY])
        .prints(0, "Verified 1 run");
}

#[test]
fn the_first_policy_keeps_its_meaning() {
    let policy = "tests/golden/v1/policy.toml";
    let report = golden()
        .run(&["whatif", "--policy", policy, "--json"])
        .json();
    let expected = json!([
        { "name": "find-charge", "from": "search_billing", "to": "query_warehouse" },
        { "name": "issue_refund", "from": "allow", "to": "deny" },
        { "name": "issue_refund", "from": "approve", "to": "deny" },
    ]);
    assert_includes(&report["changes"], &expected);
}

#[test]
fn the_first_gate_rules_keep_their_meaning() {
    let report = golden()
        .run(&["gate", "tests/golden/v1/rules.toml", "--json"])
        .report(1);
    let verdicts: Vec<&str> = items(&report["rules"])
        .iter()
        .map(|rule| text(&rule["verdict"]))
        .collect();
    assert_eq!(
        verdicts.join(" "),
        "failed passed failed passed failed failed passed undetermined failed failed"
    );
}

#[test]
fn a_batch_in_a_newer_format_is_refused() {
    const VERSION_OFFSET: usize = 8;
    let folder = golden();
    edit_first_file(&folder, "data/batches", "", |bytes| {
        bytes[VERSION_OFFSET] = 2
    });
    folder
        .run(&["runs"])
        .fails(2, "has format version 2, and this release reads up to 1");
}

#[test]
fn a_catalog_in_a_newer_format_is_refused() {
    let folder = golden();
    folder
        .open_catalog()
        .execute_batch("PRAGMA user_version = 99")
        .unwrap();
    folder
        .run(&["maintain"])
        .fails(2, "catalog.sqlite has format version 99");
}

#[test]
fn a_damaged_file_is_reported_by_name_and_never_read_as_fewer_rows() {
    check_damage_is_reported(
        "data/hot",
        "actions.parquet",
        &["sql", "SELECT count(*) FROM actions"],
    );
    check_damage_is_reported("data/hot", "actions.parquet", &["show", SETTLED_RUN]);
    check_damage_is_reported("data/payloads", "", &["show", SETTLED_RUN, "--raw"]);
    check_damage_is_reported("data/batches", "", &["runs"]);
    check_damage_is_reported("data/batches", "", &["maintain"]);
}

#[track_caller]
fn check_damage_is_reported(subfolder: &str, suffix: &str, command: &[&str]) {
    let flip_a_bit = |bytes: &mut Vec<u8>| bytes[100] ^= 1;
    let truncate = |bytes: &mut Vec<u8>| bytes.truncate(200);
    for damage in [flip_a_bit, truncate] {
        let folder = golden();
        let file = edit_first_file(&folder, subfolder, suffix, damage);
        folder.run(command).fails(3, &format!("{file} is damaged"));
    }
}

#[test]
fn a_lost_catalog_is_never_replaced_by_an_empty_one() {
    let folder = golden();
    std::fs::remove_file(folder.path("data/catalog.sqlite")).unwrap();
    let files_before = files_under(&folder.path("data"));

    folder
        .run(&["maintain"])
        .fails(3, "it is missing or empty, though the folder holds data");
    assert_eq!(files_under(&folder.path("data")), files_before);
}
