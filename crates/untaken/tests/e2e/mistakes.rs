//! Slips of the hand and odd input, none of which may lose a file or give a wrong answer.

use serde_json::{Value, json};

use crate::harness::{Folder, Output, items, text};
use crate::spans::*;

#[test]
fn no_command_overwrites_a_file_that_is_not_its_own_output() {
    let folder = Folder::new();
    folder.import(&calls(1, &["get_order"]));
    let rules = folder.write("rules.toml", "[[rule]]\nmust = 'get_order'");
    for command in [
        &["show", RUN, "--html"][..],
        &["diff", RUN, RUN, "--html"],
        &["fixture", RUN, "-o"],
        &["gate", &rules, "--junit"],
        &["gate", &rules, "--markdown"],
    ] {
        let path = folder.write("notes.txt", "mine");
        folder
            .run(&[command, &[&path]].concat())
            .fails(2, "--force");
        assert_eq!(std::fs::read_to_string(&path).unwrap(), "mine");
        folder.run(&[command, &[&path, "--force"]].concat()).ok();
        folder.run(&[command, &[&path]].concat()).ok();
    }
}

#[test]
fn a_mistyped_tenant_or_folder_is_an_error() {
    let folder = Folder::new();
    folder.run(&["maintain"]).fails(2, "");
    assert!(!folder.path("data").exists());
    folder.import(&calls(1, &["get_order"]));
    let out = folder.path("out").display().to_string();
    for command in [
        &["runs"][..],
        &["sql", "SELECT 1"],
        &["verify"],
        &["export", "--format", "csv", "-o", &out],
    ] {
        folder
            .run(&[command, &["--tenant", "defualt"]].concat())
            .fails(2, "has no tenant `defualt`");
    }
}

#[test]
fn the_tenant_that_is_named_is_the_one_that_is_used() {
    let folder = Folder::new();
    let mut export: Value = request(&calls(1, &["get_order"])).parse().unwrap();
    export["resourceSpans"][0]["resource"] =
        json!({ "attributes": attributes(&json!({ "untaken.tenant": "default" })) });
    folder
        .run(&[
            "import",
            &folder.write("export.json", export.to_string()),
            "--tenant",
            "acme",
        ])
        .ok();
    assert_eq!(
        items(&folder.run(&["runs", "--tenant", "acme", "--json"]).json()).len(),
        1
    );

    for (tenant, name) in [("acme", "ours"), ("other", "theirs")] {
        folder
            .run(&[
                "token", "create", "--scope", "read", "--name", name, "--tenant", tenant,
            ])
            .ok();
    }
    folder
        .run(&["token", "revoke", "theirs", "--tenant", "acme"])
        .fails(2, "");
    folder
        .run(&["token", "revoke", "theirs", "--tenant", "other"])
        .ok();
}

#[test]
fn a_filter_on_a_sealed_name_says_what_it_needs() {
    let folder = Folder::new();
    folder.import(&[own(
        1,
        0,
        "run",
        json!({ "workflow": "support", "principal": "team:support" }),
    )]);
    let token = folder.run(&["token", "create", "--scope", "read"]).ok();
    let server = folder.serve();
    let ask = |arguments: &[&str]| {
        let mut command = std::process::Command::new(env!("CARGO_BIN_EXE_untaken"));
        Output::of(
            command
                .args(arguments)
                .args(["--url", &server.url, "--token", token.trim()])
                .env_clear(),
        )
    };
    ask(&[
        "sql",
        "SELECT count(*) FROM approvals WHERE approver = 'role:lead'",
    ])
    .fails(2, "audit");
    ask(&["diff", "principal=team:support", "principal!=team:support"]).fails(2, "audit");
    ask(&[
        "sql",
        "SELECT principal FROM runs WHERE principal IS NOT NULL",
    ])
    .prints(0, "sealed1:");
}

#[test]
fn a_ledger_with_no_entry_is_empty() {
    let folder = Folder::new();
    let server = folder.import(&calls(1, &["get_order"])).serve();
    server.get("/evidence").says(200, "");
    assert_eq!(folder.rows("SELECT count(*) FROM ledger"), ["0"]);
}

#[test]
fn text_that_starts_with_a_noncharacter_stays_text() {
    let (folder, odd) = (Folder::new(), "\u{fdd0}123456789012345678901234");
    folder.import(&[
        tool(2, "pay", json!({ "amount": odd }), json!("ok")),
        agent(),
    ]);
    let fixture = folder.run(&["fixture", RUN, "--keep-sensitive"]).json();
    assert_eq!(
        fixture["turns"][0]["steps"][0]["asked"]["tool"]["arguments"]["amount"],
        odd
    );
}

#[test]
fn a_model_call_under_a_remote_parent_ends_its_run() {
    let folder = Folder::new();
    folder.import(&[chat(2, json!({})).failing("overloaded").set("flags", 0x301)]);
    assert_eq!(folder.rows("SELECT status FROM runs"), ["failed"]);
}

#[test]
fn a_run_dated_years_ahead_is_listed_last_and_is_not_recent() {
    const CENTURY: u64 = 36_500 * 86_400_000;
    let folder = Folder::new();
    folder.import(&[agent().during(CENTURY, CENTURY + 5).in_run(2), agent()]);
    let listed = folder.run(&["runs", "--json"]).json();
    assert_eq!(
        Vec::from_iter(items(&listed).iter().map(|run| text(&run["run_id"]))),
        [run_id(1), run_id(2)]
    );
    assert_eq!(
        folder.run(&["runs", "--since", "1min", "--json"]).json(),
        json!([])
    );
}
