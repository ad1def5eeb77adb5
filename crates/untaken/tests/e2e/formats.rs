//! What is on disk: every released format stays readable, and a newer or damaged one is named.

use std::path::PathBuf;

use serde_json::{Value, json};

use crate::harness::{Capture, Folder, files_under, items, json_file, repository, text};

const SETTLED: &str = "38b4e652";
const HELD: &str = "718943eb";

/// A store with a settled run, one that is still in a batch, and for another tenant one that is only cold.
pub(crate) fn golden() -> Folder {
    copy_of("tests/golden/v1")
}

fn copy_of(store: &str) -> Folder {
    let (folder, source) = (Folder::new(), repository(store));
    for file in files_under(&source.join("data")) {
        folder.write(
            file.strip_prefix(&source).unwrap().to_str().unwrap(),
            std::fs::read(&file).unwrap(),
        );
    }
    folder
}

fn edit(folder: &Folder, under: &str, ending: &str, change: impl Fn(&mut Vec<u8>)) -> String {
    let is_wanted = |file: &PathBuf| file.to_str().unwrap().ends_with(ending);
    let file = files_under(&folder.path(under))
        .into_iter()
        .find(is_wanted)
        .unwrap();
    let mut bytes = std::fs::read(&file).unwrap();
    change(&mut bytes);
    std::fs::write(&file, bytes).unwrap();
    file.display().to_string()
}

/// A later release may add columns, and must keep the values of these.
fn holds(found: &Value, stored: &Value) -> bool {
    match (found, stored) {
        (Value::Object(found), Value::Object(stored)) => stored
            .iter()
            .all(|(key, it)| found.get(key).is_some_and(|found| holds(found, it))),
        (Value::Array(found), Value::Array(stored)) => {
            found.len() == stored.len() && found.iter().zip(stored).all(|(a, b)| holds(a, b))
        }
        _ => found == stored,
    }
}

#[test]
fn the_first_format_opens_whole() {
    let folder = golden();
    let stored: Value =
        serde_json::from_slice(&std::fs::read(repository("tests/golden/v1/settled.json")).unwrap())
            .unwrap();
    for _ in 0..2 {
        let found = folder.run(&["show", SETTLED, "--raw", "--json"]).json();
        assert!(holds(&found, &stored), "{found:#}");
        assert_eq!(
            folder.rows("SELECT workflow, actions FROM runs ORDER BY 1"),
            ["support 3", "support_agent 5"]
        );
        assert_eq!(
            folder
                .run(&["runs", "--find", "dana.whitfield@example.com"])
                .ok()
                .lines()
                .count(),
            2
        );
        // A pseudonym and a digest are stored formats too.
        assert_eq!(
            folder.rows("SELECT args, args_digest FROM actions WHERE name = 'crm_lookup_customer'"),
            [r#"{"name":"<name:5b8a08899492>"} e42b0cd406305127"#]
        );
        folder.run(&["maintain"]).ok();
    }
}

#[test]
fn the_first_archive_gives_back_repeated_histories_and_logs_as_they_were_sent() {
    let (stored, fresh) = (copy_of("tests/golden/v1/kept"), Folder::new());
    let server = fresh.serve();
    for (capture, run) in [
        ("long/pydantic-ai", HELD),
        ("refund/openai-otel-v2-logs", "f73e0d12"),
    ] {
        Capture::named(capture).post(&server);
        let sent = server
            .get_with(&format!("/api/v1/runs/{run}/raw"), &[server.owner()])
            .json();
        let found = stored.run(&["show", run, "--raw", "--json"]).json();
        assert!(!items(&sent["spans"]).is_empty());
        assert_eq!(found["raw"], sent, "{capture}");
    }
}

#[test]
fn the_first_hold_erasure_and_token_stay_in_force() {
    let folder = copy_of("tests/golden/v1/kept");
    folder
        .run(&["erase", "--yes", HELD])
        .prints(1, "a legal hold keeps run");
    let found = folder.run(&["runs", "--find", "INV-20931"]).ok();
    assert!(found.contains(HELD) && !found.contains(SETTLED), "{found}");
    folder
        .run(&["show", SETTLED])
        .prints(0, "search_billing(invoice_id: <erased>)");
    folder.run(&["verify"]).ok();

    let token = std::fs::read_to_string(repository("tests/golden/v1/kept/token")).unwrap();
    let server = folder.serve();
    assert_eq!(server.get("/api/v1/runs").status, 401);
    assert_eq!(
        server
            .get_with(
                "/api/v1/runs",
                &[("authorization", &format!("Bearer {}", token.trim()))]
            )
            .status,
        200
    );
}

#[test]
fn the_first_cold_file_ledger_and_bundle_still_open_and_verify() {
    let (folder, stored) = (golden(), json_file("tests/golden/v1/cold.json"));
    let found = folder
        .run(&["show", SETTLED, "--json", "--tenant", "past"])
        .json();
    assert!(holds(&found, &stored), "{found:#}");
    let key = "tests/golden/v1/data/ledger/past/public-key";
    folder
        .run(&[
            "verify",
            "--tenant",
            "past",
            "--public-key",
            key,
            "--checkpoint",
            "tests/golden/v1/bundle/checkpoint",
        ])
        .ok();
    folder
        .run(&["verify", "tests/golden/v1/bundle", "--public-key", key])
        .prints(0, "Verified 1 run");
    folder
        .run(&[
            "export",
            "--tenant",
            "past",
            "-o",
            &folder.path("again").display().to_string(),
        ])
        .ok();
}

#[test]
fn the_first_policy_and_rules_keep_their_meaning() {
    let folder = golden();
    let report = folder
        .run(&[
            "whatif",
            "--policy",
            "tests/golden/v1/policy.toml",
            "--json",
        ])
        .json();
    let changes = json!([
        { "name": "find-charge", "from": "search_billing", "to": "query_warehouse" },
        { "name": "issue_refund", "from": "allow", "to": "deny" },
        { "name": "issue_refund", "from": "approve", "to": "deny" },
    ]);
    assert!(holds(&report["changes"], &changes), "{report:#}");

    let report = folder
        .run(&["gate", "tests/golden/v1/rules.toml", "--json"])
        .report(1);
    let verdicts = Vec::from_iter(
        items(&report["rules"])
            .iter()
            .map(|rule| text(&rule["verdict"])),
    );
    assert_eq!(
        verdicts.join(" "),
        "failed passed failed passed failed failed passed undetermined failed failed"
    );
}

#[test]
fn a_newer_format_is_refused() {
    let folder = golden();
    edit(&folder, "data/batches", "", |bytes| bytes[8] = 2);
    folder
        .run(&["runs"])
        .fails(2, "has format version 2, and this release reads up to 1");

    let folder = golden();
    rusqlite::Connection::open(folder.path("data/catalog.sqlite"))
        .unwrap()
        .execute_batch("PRAGMA user_version = 99")
        .unwrap();
    folder
        .run(&["maintain"])
        .fails(2, "catalog.sqlite has format version 99");
}

#[test]
fn a_damaged_file_is_reported_by_name_and_never_read_as_fewer_rows() {
    let flip = |bytes: &mut Vec<u8>| bytes[100] ^= 1;
    for (under, ending, command) in [
        (
            "data/hot",
            "actions.parquet",
            &["sql", "SELECT count(*) FROM actions"][..],
        ),
        ("data/hot", "actions.parquet", &["show", SETTLED]),
        ("data/payloads", "", &["show", SETTLED, "--raw"]),
        ("data/batches", "", &["runs"]),
        ("data/batches", "", &["maintain"]),
    ] {
        for damage in [flip, |bytes: &mut Vec<u8>| bytes.truncate(200)] {
            let folder = golden();
            let file = edit(&folder, under, ending, damage);
            folder.run(command).fails(3, &format!("{file} is damaged"));
        }
    }
}

#[test]
fn a_lost_catalog_is_never_replaced_by_an_empty_one() {
    let folder = golden();
    std::fs::remove_file(folder.path("data/catalog.sqlite")).unwrap();
    let before = files_under(&folder.path("data"));
    folder
        .run(&["maintain"])
        .fails(3, "it is missing or empty, though the folder holds data");
    assert_eq!(files_under(&folder.path("data")), before);
}
