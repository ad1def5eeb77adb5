//! `erase`.

use serde_json::{Value, json};

use crate::harness::{Folder, files_under, items};
use crate::ledger::copy;
use crate::privacy::{assert_hidden, everything};
use crate::spans::*;
use crate::tiers::NO_HOT;

fn refund(run: u64, person: &str, session: &str) -> Vec<Value> {
    let arguments = json!({ "email": format!("{person}@example.com"), "amount": 49, "order_id": format!("ORD-10{run}42") });
    let action = json!({ "effect": "irreversible", "mutation.id": format!("re_{run}000"), "approval.ref": "apr-1", "approval.approver": "role:lead" });
    let pay = own(2, 1, "action", action)
        .with(json!({ "gen_ai.tool.name": "pay", "gen_ai.tool.call.arguments": arguments }));
    let why = own(
        3,
        2,
        "decision",
        json!({ "decision.name": "pick", "decision.rationale": format!("Parcel {run} was lost twice") }),
    );
    [
        pay,
        why,
        agent().with(json!({ "gen_ai.conversation.id": session })),
    ]
    .map(|it| it.in_run(run))
    .into()
}

/// Ada has a run that only the cold tier has, a hot one with an earlier version, and one that has not settled.
fn store() -> (Folder, Vec<String>) {
    let folder = Folder::new();
    folder.import(&refund(1, "ada", "chat-one"));
    let hers = folder
        .sql("SELECT args, args_digest FROM actions")
        .remove(0);
    let pseudonym = hers["args"]
        .as_str()
        .unwrap()
        .split(['<', '>'])
        .nth(1)
        .unwrap()
        .to_owned();
    folder.maintain(NO_HOT);
    folder.maintain("[retention]");
    folder.import(
        &[
            refund(2, "ada", "chat-two"),
            refund(4, "bob", "chat-bob"),
            refund(5, "bob", "chat-bob"),
        ]
        .concat(),
    );
    folder.import(&[span(9, 1, "late", json!({})).in_run(2)]);
    folder.serve().send(&refund(3, "ada", "chat-two"));
    let traces = [
        &pseudonym,
        hers["args_digest"].as_str().unwrap(),
        "chat-one",
        "chat-two",
        "Parcel 1",
        "Parcel 2",
        "Parcel 3",
        "ORD-10242",
    ];
    (folder, traces.map(String::from).into())
}

#[track_caller]
fn assert_erased(folder: &Folder, traces: &[String]) {
    assert_hidden(
        &everything(folder, true),
        &Vec::from_iter(traces.iter().map(String::as_str)),
    );
    assert_eq!(
        folder
            .run(&["runs", "--find", "ada@example.com", "--json"])
            .json(),
        json!([])
    );
    (1..=3).for_each(|run| {
        _ = folder
            .run(&["show", &run_id(run), "--raw"])
            .fails(2, "have been erased")
    });
    assert_eq!(
        folder.rows("SELECT sum(calls), sum(runs) FROM aggregates"),
        ["5 5"]
    );
    folder
        .run(&["show", &run_id(4), "--raw"])
        .prints(0, "bob@example.com");
}

#[test]
fn a_person_goes_from_every_tier_and_the_evidence_stays() {
    let (folder, traces) = store();
    let secrets = || {
        let catalog = rusqlite::Connection::open(folder.path("data/catalog.sqlite")).unwrap();
        let mut select = catalog
            .prepare("SELECT secret FROM cold WHERE secret IS NOT NULL")
            .unwrap();
        select
            .query_map([], |row| row.get(0))
            .unwrap()
            .collect::<Result<Vec<Vec<u8>>, _>>()
            .unwrap()
    };
    let (cold, before) = (files_under(&folder.path("data/cold")), secrets());
    folder
        .run(&["erase", "--person", "ADA@example.com", "--dry-run"])
        .prints(0, "Would erase 3 runs.");
    assert_eq!(folder.rows("SELECT count(*) FROM runs"), ["4"]);
    let server = folder.serve();
    assert_eq!(
        items(
            &folder
                .run(&["erase", "--yes", "--person", "ADA@example.com", "--json"])
                .json()["runs"]
        )
        .len(),
        3
    );
    assert_erased(&folder, &traces);
    drop(server);

    let (left, bytes) = (
        secrets(),
        Vec::from_iter(
            files_under(&folder.path("data"))
                .iter()
                .flat_map(|it| std::fs::read(it).unwrap()),
        ),
    );
    let is_on_disk = |secret: &&Vec<u8>| bytes.windows(secret.len()).any(|it| it == &secret[..]);
    assert_eq!(
        (
            before.len(),
            left.len(),
            before.iter().filter(is_on_disk).count()
        ),
        (5, 2, 2)
    );
    let kept = folder.rows(&format!(
        "SELECT args, approval_status, approver, mutation_id, rationale FROM cold_actions WHERE run_id = '{}'",
        run_id(2)
    ));
    assert_eq!(
        kept,
        [
            r#"{"email":"<erased>","amount":49,"order_id":"<erased>"} granted role:lead re_2000 <erased>"#
        ]
    );
    folder
        .run(&["show", &run_id(1)])
        .prints(0, "erased on request");
    assert!(cold.iter().all(|file| file.exists()));
    folder.run(&["verify"]).ok();
    folder
        .run(&["export", "-o", &folder.path("bundle").display().to_string()])
        .prints(0, "for 5 runs");
    folder
        .run(&["restore"])
        .prints(0, "Left 3 runs that erasure keeps out");

    folder.serve().send(
        &[
            refund(2, "ada", "chat-two"),
            vec![span(10, 1, "chat-two", json!({})).in_run(2)],
        ]
        .concat(),
    );
    assert_eq!(folder.rows("SELECT count(*) FROM runs"), ["2"]);
    let records = &folder.maintain("[retention]")["records"];
    assert_eq!(
        ["received", "stored", "duplicate", "expired", "erased"].map(|it| &records[it]),
        [20, 6, 3, 3, 8]
    );
    assert_erased(&folder, &traces);
}

#[test]
fn a_restored_backup_stays_erased_once_the_ledger_is_applied() {
    let ((folder, traces), [backup, settled]) = (store(), [(); 2].map(|()| Folder::new()));
    folder
        .run(&["token", "create", "--scope", "read", "--name", "old"])
        .ok();
    copy(&folder, &backup, "data");
    folder.run(&["maintain"]).ok();
    copy(&folder, &settled, "data");
    folder
        .run(&["erase", "--yes", "--person", "ada@example.com"])
        .ok();
    for command in [["pin", "--hold", &run_id(4)], ["token", "revoke", "old"]] {
        folder.run(&command).ok();
    }
    copy(&folder, &backup, "data/ledger");
    copy(&folder, &settled, "data/ledger");
    settled
        .run(&["maintain", "--dry-run"])
        .prints(0, "Would erase 3 runs");
    backup.run(&["maintain"]).prints(0, "as the ledger says");
    assert_erased(&backup, &traces);
    backup.run(&["pin"]).prints(0, "legal hold");
    assert!(backup.run(&["token", "list", "--json"]).json()[0]["revoked_at"].is_string());
}

#[test]
fn a_legal_hold_blocks_it_and_says_so() {
    let (folder, _) = store();
    folder.run(&["pin", &run_id(4), "--hold"]).ok();
    folder
        .run(&["pin", &run_id(4)])
        .fails(2, "under a legal hold");
    folder
        .run(&["erase", "--yes", &run_id(4)])
        .prints(1, "a legal hold keeps run");
    folder
        .run(&["erase", "--yes", "--session", "chat-bob"])
        .prints(1, "Erased 1 run.");
    folder.maintain(&format!("{NO_HOT}\ncold = '0s'"));
    folder
        .run(&["show", &run_id(4), "--raw"])
        .prints(0, "bob@example.com");
    folder.run(&["pin", &run_id(4), "--remove"]).ok();
    folder
        .run(&["erase", "--yes", &run_id(4)])
        .prints(0, "Erased 1 run.");
    folder
        .run(&["erase", "--yes", "--person", " "])
        .fails(2, "name one");
    folder
        .run(&["erase", "--yes", "--person", "nobody@example.com"])
        .prints(0, "nothing was erased");
}

#[test]
fn a_late_span_does_not_hide_a_person_and_an_amount_outlasts_them_in_any_shape() {
    let folder = Folder::new();
    let pay = tool(
        3,
        "refund_payment",
        json!({ "amount": { "value": "1250.00", "currency": "EUR" }, "by_order": { "ORD-99887": 3 } }),
        json!("ok"),
    );
    let look = own(
        2,
        1,
        "action",
        json!({ "gen_ai.tool.name": "look", "effect": "read", "entity.refs": ["crm:4471"] }),
    );
    folder.import(&[agent(), look, pay]).maintain(NO_HOT);
    folder.maintain("[retention]");
    folder.import(&[span(9, 1, "late", json!({}))]);
    folder
        .run(&["erase", "--yes", "--person", "crm:4471"])
        .prints(0, "Erased 1 run.");
    assert_eq!(
        folder.rows("SELECT args FROM cold_actions"),
        [r#"{"amount":{"value":"1250.00","currency":"EUR"},"by_order":{"<erased>0":"<erased>"}}"#]
    );
    assert_hidden(&everything(&folder, true), &["ORD-99887"]);
}

#[test]
fn a_secret_that_a_reader_keeps_on_disk_is_reported_and_goes_later() {
    let (folder, _) = store();
    let catalog = rusqlite::Connection::open(folder.path("data/catalog.sqlite")).unwrap();
    catalog.execute_batch("BEGIN").unwrap();
    let sql = "SELECT secret FROM cold WHERE lower(hex(run_id)) = ?";
    let secret: Vec<u8> = catalog
        .query_row(sql, [run_id(4)], |row| row.get(0))
        .unwrap();
    folder
        .run(&["erase", "--yes", &run_id(4)])
        .fails(3, "a long read");
    catalog.execute_batch("COMMIT").unwrap();
    folder.run(&["maintain"]).ok();
    for file in crate::harness::files_under(&folder.path("data")) {
        assert!(
            !std::fs::read(&file)
                .unwrap()
                .windows(secret.len())
                .any(|it| it == secret),
            "{file:?}"
        );
    }
}

#[test]
fn a_value_that_names_nobody_or_a_mistyped_tenant_erases_nothing() {
    let folder = Folder::new();
    folder.import(&[
        agent(),
        tool(
            2,
            "issue_refund",
            json!({ "note": "", "order_id": "ORD-1001" }),
            json!({}),
        ),
    ]);
    for config in ["", NO_HOT] {
        folder.maintain(config);
        for nobody in ["#", "## ", "---------", "order:", "order:#"] {
            folder
                .run(&["erase", "--yes", "--person", nobody])
                .fails(2, "a letter or a digit");
            for flag in ["--find", "--entity"] {
                assert_eq!(
                    folder
                        .run(&["runs", "--json", &format!("{flag}={nobody}")])
                        .json(),
                    json!([]),
                    "{nobody}"
                );
            }
        }
        folder
            .run(&[
                "erase", "--yes", "--person", "ORD-1001", "--tenant", "defualt",
            ])
            .fails(2, "It has: default");
        folder
            .run(&["erase", "--person", "#ORD-1001", "--dry-run"])
            .prints(0, "Would erase 1 run");
    }
}

#[test]
fn a_slip_lets_go_of_nothing_that_was_to_be_kept() {
    let folder = Folder::new();
    let (held, kept) = (run_id(1), run_id(2));
    folder.import(&[calls(1, &["issue_refund"]), calls(2, &["look"])].concat());
    folder
        .run(&["pin", &held, "ffff", "--hold"])
        .fails(2, "ffff")
        .prints(2, "legal hold");
    folder
        .run(&["pin", &held, "--hold", "--for", "1d"])
        .fails(2, "under a legal hold");
    folder
        .run(&["pin", &kept, "--hold", "--for", "0s"])
        .fails(2, "a time that has passed");
    folder.run(&["pin", &kept, "--payloads"]).ok();
    folder
        .run(&["pin", &kept, "--for", "1y"])
        .fails(2, "give --payloads again");
    folder
        .run(&["pin", "--tenant", "typo"])
        .fails(2, "no tenant `typo`");
    folder
        .run(&["restore", "--since", "1d", "--until", "2d"])
        .fails(2, "ends before it begins");
    let notes = folder.write("notes.txt", "mine");
    folder
        .run(&["verify", "--save-checkpoint", &notes])
        .fails(2, "it is not a checkpoint");
    assert_eq!(std::fs::read_to_string(notes).unwrap(), "mine");

    let server = folder.serve();
    server
        .post(
            "/api/v1/erase?dry_run=true",
            &[server.owner()],
            json!({ "run": kept }).to_string(),
        )
        .says(400, "in the body");
    assert_eq!(folder.rows("SELECT count(*) FROM runs"), ["2"]);
}
