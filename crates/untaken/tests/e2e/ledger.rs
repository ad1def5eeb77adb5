//! The ledger, `verify`, bundles of evidence, and OPA's decision logs.

use serde_json::{Value, json};

use crate::harness::{EXAMPLE, Folder, JSON, files_under, gzip, text};
use crate::privacy::{assert_hidden, everything};
use crate::spans::*;
use crate::tiers::{NO_HOT, REFUND};

const ENTRIES: &str = "data/ledger/default/entries.jsonl";

fn example() -> Folder {
    let folder = Folder::new();
    folder.run(&["import", EXAMPLE]).ok();
    folder
}

fn edit_lines(folder: &Folder, name: &str, edit: impl FnOnce(&mut Vec<String>)) {
    let mut lines = Vec::from_iter(
        std::fs::read_to_string(folder.path(name))
            .unwrap()
            .lines()
            .map(|line| format!("{line}\n")),
    );
    edit(&mut lines);
    folder.write(name, lines.concat());
}

pub(crate) fn copy(from: &Folder, to: &Folder, under: &str) {
    _ = std::fs::remove_dir_all(to.path(under));
    for file in files_under(&from.path(under)) {
        to.write(
            file.strip_prefix(from.path("")).unwrap().to_str().unwrap(),
            std::fs::read(&file).unwrap(),
        );
    }
}

#[test]
fn it_notes_outcomes_approvals_cold_files_and_raw_reads_once_each_and_names_nobody() {
    let folder = example();
    folder.run(&["import", EXAMPLE]).ok();
    folder.import(&[span(77, 0, "late", json!({})).set("traceId", REFUND)]);
    folder.run(&["show", REFUND, "--raw"]).ok();
    let noted = folder.rows(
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
    assert_eq!(noted, expected);
    assert_hidden(&everything(&folder, false), &["billing-lead", "user:5521"]);
}

#[test]
fn any_change_to_an_entry_or_a_cold_file_is_named() {
    type Edit = fn(&mut Vec<String>);
    let edits: [(Edit, &str); 6] = [
        (
            |it| it[2] = it[2].replace("refunds-v7", "refunds-v8"),
            "line 3 is not the entry that was written there",
        ),
        (|it| _ = it.remove(1), "line 2 was written as line 3"),
        (|it| it.swap(2, 3), "line 3 was written as line 4"),
        (|it| _ = it.pop(), "it is cut short: line 5 of 5 is missing"),
        (|it| _ = it[4].pop(), "line 5 is not the entry"),
        (
            |it| it.push("{}\n".into()),
            "line 6 is past the signed checkpoint",
        ),
    ];
    let (original, folder) = (example(), Folder::new());
    original
        .run(&["verify"])
        .prints(0, "Verified 5 ledger entries");
    for (edit, place) in edits {
        copy(&original, &folder, "data");
        edit_lines(&folder, ENTRIES, edit);
        folder
            .run(&["verify"])
            .prints(1, &format!("entries.jsonl: {place}"));
    }
    for file in files_under(&original.path("data/cold"))
        .into_iter()
        .chain(["hashes", "checkpoint"].map(|it| original.path("data/ledger/default").join(it)))
    {
        copy(&original, &folder, "data");
        let (name, mut bytes) = (
            file.strip_prefix(original.path(""))
                .unwrap()
                .to_str()
                .unwrap(),
            std::fs::read(&file).unwrap(),
        );
        bytes[70] ^= 1;
        folder.write(name, bytes);
        folder.run(&["verify"]).prints(1, name);
        std::fs::remove_file(folder.path(name)).unwrap();
        folder.run(&["verify"]).prints(1, "The record has changed");
    }
    copy(&original, &folder, "data");
    for (change, fault) in [
        (
            "UPDATE cold SET secret = NULL",
            "the ledger notes no erasure",
        ),
        ("DELETE FROM cold", "lists 0 of its records"),
    ] {
        rusqlite::Connection::open(folder.path("data/catalog.sqlite"))
            .unwrap()
            .execute(change, [])
            .unwrap();
        folder.run(&["verify"]).prints(1, fault);
    }
    original
        .run(&["verify", "--tenant", "nosuch"])
        .fails(2, "no tenant `nosuch`");
    std::fs::remove_dir_all(folder.path("data/ledger")).unwrap();
    folder
        .run(&["verify"])
        .prints(1, "do not begin with the 5 that the store wrote");
}

#[test]
fn a_checkpoint_from_elsewhere_shows_a_history_that_was_rolled_back_or_rewritten() {
    let (folder, backup) = (example(), Folder::new());
    copy(&folder, &backup, "data");
    folder.run(&["pin", REFUND]).ok();
    assert_eq!(
        folder.maintain("[ledger]\ncheckpoints = '../safe'")["tended"]["checkpoint_copied"],
        true
    );
    let [safe, saved] = ["safe", "saved.txt"].map(|it| folder.path(it).display().to_string());
    folder.run(&["verify", "--save-checkpoint", &saved]).ok();
    folder.write(
        "saved.txt",
        format!(
            "\u{feff}{}\r\n",
            std::fs::read_to_string(&saved)
                .unwrap()
                .replace('\n', "\r\n")
        ),
    );
    folder.run(&["pin", REFUND, "--remove"]).ok();
    folder
        .run(&["verify", "--checkpoint", &safe, "--checkpoint", &saved])
        .prints(0, "only grown since 2 checkpoints");

    backup.run(&["verify"]).ok();
    backup
        .run(&["verify", "--checkpoint", &safe])
        .prints(1, "line 6 is missing");
    backup.run(&["pin", REFUND, "--hold"]).ok();
    backup
        .run(&["verify", "--checkpoint", &safe])
        .prints(1, "its first 6 entries are not those");
    example()
        .run(&["verify", "--checkpoint", &safe])
        .prints(1, "not a checkpoint that this ledger's key signed");
}

#[test]
fn a_bundle_is_checked_with_the_public_key_alone() {
    let (folder, auditor) = (example(), Folder::new());
    folder
        .import(&[calls(1, &["=cmd"]), calls(2, &["get_a"])].concat())
        .maintain(NO_HOT);
    let out = |name: &str| folder.path(name).display().to_string();
    folder
        .run(&["export", REFUND, "-o", &out("one")])
        .prints(0, "for 1 run");
    folder
        .run(&["export", REFUND, "-o", &out("one")])
        .fails(2, "it is there already");
    folder
        .run(&["export", "--since", "2030-01-01", "-o", &out("none")])
        .fails(2, "no run that began in that period");
    folder
        .run(&["export", "--until", "2030-01-01", "-o", &out("all")])
        .prints(0, "for 2 runs");
    let rows: Vec<Vec<String>> = csv::Reader::from_path(out("all/evidence.csv"))
        .unwrap()
        .deserialize()
        .map(Result::unwrap)
        .collect();
    assert!(!rows[0][4].starts_with('='), "{rows:?}");
    let told = "support|user:5521|issue_refund|{\"charge_id\":\"ch_3PqB94zDup\",\"amount\":49}|irreversible|success|re_77TgH2m|approve|refunds-v7|apr-311|granted|role:billing-lead";
    assert_eq!(rows[1][2..14].join("|"), told);

    let public_key =
        |folder: &Folder| text(&folder.run(&["verify", "--json"]).json()["public_key"]).to_owned();
    let verify = |key: &str| {
        auditor.run(&[
            "verify",
            &auditor.path("all").display().to_string(),
            "--public-key",
            key,
        ])
    };
    copy(&folder, &auditor, "all");
    let key = auditor.write("key.txt", format!("\u{feff}{} \r\n", public_key(&folder)));
    verify(&key).prints(0, "Verified 2 runs and 6 ledger entries");
    verify(&public_key(&example())).prints(1, "this key did not sign it");
    verify("nonsense").fails(2, "not a public key");
    for (file, from, to, fault) in [
        (
            "evidence.csv",
            "billing-lead",
            "billing-boss",
            "evidence.csv: it is not the file that was signed",
        ),
        (
            "runs.jsonl",
            "billing-lead",
            "billing-boss",
            "runs.jsonl: line 2, run 38b4",
        ),
        (
            "runs.jsonl",
            r#"amount\":49"#,
            r#"amount\":4"#,
            "runs.jsonl: line 2, run 38b4",
        ),
        (
            "ledger.jsonl",
            "granted",
            "refused",
            "ledger.jsonl: line 4 is not in the ledger",
        ),
    ] {
        copy(&folder, &auditor, "all");
        edit_lines(&auditor, &format!("all/{file}"), |lines| {
            lines
                .iter_mut()
                .for_each(|line| *line = line.replace(from, to))
        });
        verify(&key).prints(1, fault);
    }
}

#[test]
fn opas_decisions_are_noted_once_each_with_nothing_of_their_input() {
    let folder = example();
    let decision = |id: &str, path: &str, result: Value| {
        json!({
            "decision_id": id, "path": path, "result": result, "trace_id": RUN, "timestamp": "2026-12-25T12:00:01.000001Z",
            "input": { "run_id": REFUND, "email": "ada@example.com" }, "bundles": { "authz": { "revision": "r7" } }, "labels": { "id": "x" },
        })
    };
    let mut untied = decision("d-4", "refunds/limit", json!(false));
    untied["input"] = json!("ada@example.com");
    let logs = json!([
        decision("d-1", "refunds/allow", json!(true)),
        decision("d-2", "refunds/deny", json!(["ada@example.com"])),
        7,
        decision("d-3", "refunds", json!({ "allow": false })),
        untied
    ]);
    for (noted, repeated) in [(4, 0), (0, 4)] {
        let reply = folder.serve().post(
            "/logs",
            &[JSON, ("content-encoding", "gzip")],
            gzip(logs.to_string().as_bytes()),
        );
        assert_eq!(
            reply.json(),
            json!({ "noted": noted, "repeated": repeated, "rejected": 1 })
        );
    }
    let joined = "SELECT outcome, ledger.policy_version, workflow FROM ledger LEFT JOIN runs USING (run_id) WHERE kind = 'opa' ORDER BY line";
    assert_eq!(
        folder.rows(joined),
        [
            "allow r7 support",
            "deny r7 support",
            "deny r7 support",
            "- r7 -"
        ]
    );
    assert_eq!(folder.serve().post("/logs", &[JSON], "{}").status, 400);
    assert_hidden(&everything(&folder, true), &["ada@example.com"]);
}

#[test]
fn an_opa_decision_is_an_allow_only_if_it_can_be_nothing_else() {
    let folder = example();
    let bundles = json!({ "authz": { "revision": "main@3f2a1c" } });
    let logs = json!([
        { "decision_id": "d-1", "path": "refunds", "result": { "allow": true, "deny": ["over the limit"] }, "bundles": bundles },
        { "decision_id": "d-2", "result": true, "bundles": bundles },
        { "decision_id": "d-3", "path": "refunds", "result": { "allow": true, "deny": [] }, "bundles": bundles },
    ]);
    folder
        .serve()
        .post("/logs", &[JSON], logs.to_string())
        .says(200, "");
    let noted =
        folder.rows("SELECT outcome, policy_version FROM ledger WHERE kind = 'opa' ORDER BY line");
    assert_eq!(
        noted,
        ["deny main@3f2a1c", "- main@3f2a1c", "allow main@3f2a1c"]
    );
}

#[test]
fn each_installation_signs_under_an_origin_of_its_own() {
    let origins = [example(), example()].map(|folder| {
        let path = folder.path("checkpoint");
        folder
            .run(&["verify", "--save-checkpoint", path.to_str().unwrap()])
            .ok();
        std::fs::read_to_string(path)
            .unwrap()
            .lines()
            .next()
            .unwrap()
            .to_owned()
    });
    assert_ne!(origins[0], origins[1]);
}
