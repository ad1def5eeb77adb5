//! Expiry, pins and the cold tier.

use serde_json::json;

use crate::harness::{Capture, EXAMPLE, Folder};
use crate::spans::*;

pub(crate) const NO_HOT: &str = "[retention]\nhot = '0s'";
pub(crate) const REFUND: &str = "38b4e652e44da7f2370d9e260e271365";

fn files(folder: &Folder) -> [bool; 4] {
    ["payloads", "hot", "cold", "pinned"].map(|tier| !folder.objects(tier).is_empty())
}

#[test]
fn a_refund_reads_from_the_cold_tier_alone_after_expiry_and_a_new_key() {
    let folder = Folder::new();
    folder.run(&["import", EXAMPLE]).ok();
    Capture::named("refund/pydantic-ai").post(&folder.serve());
    let (key, actions) = (
        std::fs::read(folder.path("data/key")).unwrap(),
        folder.rows("SELECT * FROM actions WHERE name = 'issue_refund' ORDER BY run_id"),
    );
    assert_eq!(folder.maintain(NO_HOT)["tended"]["hot_expired"], 2);
    folder
        .run(&["maintain", "--rotate-key"])
        .prints(0, "key.old-");
    assert_eq!(
        (files(&folder), folder.rows("SELECT count(*) FROM runs")),
        ([false, false, true, false], vec!["0".into()])
    );
    folder
        .run(&["show", REFUND, "--key-file", &folder.write("old", key)])
        .fails(2, "is not the key");

    assert_eq!(
        folder.rows("SELECT * FROM cold_actions ORDER BY run_id"),
        actions
    );
    for (flag, value, workflow) in [
        ("--find", "Dana.Whitfield@example.com", "support_agent"),
        ("--find", "re_77TgH2m", "support"),
        ("--entity", "crm:4471", "support"),
        ("--entity", "INV-20931", "support"),
    ] {
        let found = folder
            .run(&["runs", flag, value, "--workflow", workflow, "--json"])
            .json();
        assert_eq!(found.as_array().unwrap().len(), 1, "{value}");
    }
    insta::assert_snapshot!(folder.run(&["show", REFUND]).ok());
    folder
        .run(&["show", REFUND, "--raw"])
        .fails(2, "have expired");
    folder.run(&["verify"]).ok();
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
        .prints(0, "Left 1 run that the hot tier has");
    assert_eq!(
        folder.rows("SELECT * FROM actions WHERE name = 'issue_refund' ORDER BY run_id"),
        actions
    );
    assert_eq!(folder.rows("SELECT sum(calls) FROM aggregates"), ["8"]);

    let ended = folder.maintain(&format!("{NO_HOT}\ncold = '0s'"));
    assert_eq!(
        (files(&folder), &ended["records"]["stored"]),
        ([false; 4], &json!(0))
    );
    folder.run(&["show", REFUND]).fails(2, "it has expired");
    folder.run(&["verify"]).prints(0, "0 cold files");
}

#[test]
fn an_approval_that_outlasts_the_payloads_still_ends_its_run_and_appends_a_version() {
    let folder = Folder::new();
    let part = |number, status: &str| {
        own(
            number,
            0,
            "run",
            json!({ "workflow": "shop", "result.status": status }),
        )
    };
    let approval = |number, parent, more| {
        own(
            number,
            parent,
            "approval",
            json!({ "approval.ref": "a-1", "gen_ai.tool.name": "pay" }),
        )
        .with(more)
    };
    let look = tool(
        2,
        "get_order",
        json!({ "order_id": "ORD-1042" }),
        json!("ok"),
    );
    folder.import(&[
        part(1, "awaiting_approval"),
        look,
        approval(3, 1, json!({ "untaken.approval.status": "requested" })),
    ]);
    assert_eq!(
        folder.maintain("[retention]\npayloads = '0s'")["tended"]["payloads_expired"],
        1
    );
    assert_eq!(files(&folder), [false, true, true, false]);
    let first = folder.objects("cold");

    let granted = approval(
        5,
        4,
        json!({ "untaken.approval.status": "granted", "untaken.approval.approver": "role:lead" }),
    );
    let pay = own(
        6,
        4,
        "action",
        json!({ "gen_ai.tool.name": "pay", "effect": "irreversible", "approval.ref": "a-1", "result.status": "success" }),
    );
    let server = folder.serve();
    server.send(&[part(4, "success").set("parentSpanId", id(1)), granted, pay]);
    for _ in 0..2 {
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
        folder.run(&["maintain"]).ok();
    }
    assert_eq!(
        folder.rows("SELECT outcome FROM ledger WHERE kind = 'approval' ORDER BY line"),
        ["requested", "granted"]
    );
    assert!(
        first.iter().all(|it| folder.objects("cold").contains(it))
            && folder.rows("SELECT name FROM cold_actions") == ["pay"]
    );
}

#[test]
fn no_copy_of_an_earlier_version_outlives_its_run() {
    let folder = Folder::new();
    folder
        .import(&Vec::from_iter(
            (1..=4).flat_map(|run| calls(run, &["get_a"])),
        ))
        .import(&calls(1, &["get_a", "get_b"]));
    (2..=4).for_each(|run| _ = folder.run(&["pin", &run_id(run), "--payloads"]).ok());
    folder.maintain(NO_HOT);
    assert!(!crate::privacy::everything(&folder, false).contains(&run_id(1)));
}

#[test]
fn pins_keep_rows_or_payloads_and_move_aside_as_they_age() {
    let folder = Folder::new();
    folder.import(
        &[
            calls(1, &["get_a"]),
            calls(2, &["get_a"]),
            calls(3, &["get_a"]),
            calls(4, &["get_a!"]),
            calls(5, &["get_a"]),
        ]
        .concat(),
    );
    for (run, flags) in [
        (1, &[][..]),
        (2, &["--payloads", "--for", "1y"]),
        (3, &["--for", "0s"]),
    ] {
        folder.run(&[&["pin", &run_id(run)], flags].concat()).ok();
    }
    let config = format!(
        "{NO_HOT}\n[[pin]]\nwhere = 'run.failed_actions > 0'\nfor = '30d'\npayloads = true"
    );
    folder
        .run(&[
            "maintain",
            "--dry-run",
            "--config",
            &folder.write("trial.toml", &config),
        ])
        .prints(0, "Would delete 2 runs from the hot tier.");
    folder.maintain(&config);
    assert_eq!(
        folder.rows("SELECT right(run_id, 1) FROM runs ORDER BY 1"),
        ["1", "2", "4"]
    );
    assert_eq!(
        [1, 2, 4].map(|run| folder.run(&["show", &run_id(run), "--raw"]).code),
        [2, 0, 0]
    );
    assert_eq!(files(&folder), [false, false, false, true]);
    folder
        .run(&["pin"])
        .prints(0, "rule run.failed_actions > 0");
    folder
        .run(&["pin", &run_id(1), "--payloads"])
        .fails(2, "gone already");
    folder
        .run(&["doctor", "--retention"])
        .prints(0, "kept past their time: 3 runs")
        .prints(0, "Kept for 7 years from the arrival");

    folder
        .run(&["pin", "--remove", &run_id(1), &run_id(2)])
        .ok();
    folder.maintain(&config);
    assert_eq!(folder.rows("SELECT right(run_id, 1) FROM runs"), ["4"]);
    assert_eq!(
        folder
            .rows("SELECT kind, count(*) FROM ledger WHERE kind LIKE '%pin' GROUP BY 1 ORDER BY 1"),
        ["pin 4", "unpin 2"]
    );
}

#[test]
fn a_file_that_says_nothing_of_retention_leaves_the_stores_own() {
    let folder = Folder::new();
    let [long, effects] = [
        ("long.toml", "\u{feff}[retention]\r\nhot = '10 years'\r\n"),
        (
            "effects.toml",
            "[sampling]\nkeep_rate = 0.5\nreviewed = 2026-03-01",
        ),
    ]
    .map(|(name, text)| folder.write(name, text));
    folder.run(&["import", EXAMPLE, "--config", &long]).ok();
    folder
        .run(&["maintain", "--yes", "--config", &effects])
        .ok();
    folder
        .run(&[
            "erase",
            REFUND,
            "--dry-run",
            "--config",
            &folder.write("short.toml", NO_HOT),
        ])
        .ok();
    folder
        .run(&["doctor", "--retention"])
        .prints(0, "Kept for 10 years")
        .prints(0, "50% are kept");
    let _server = folder.serve();
    folder
        .run(&[
            "maintain",
            "--yes",
            "--config",
            &folder.write("short.toml", NO_HOT),
        ])
        .prints(0, "Deleted 1 run from the hot tier.");
}
