//! Slips of the hand and odd input, none of which may lose a file or give a wrong answer.

use std::process::Command;

use serde_json::{Value, json};
use untaken_testkit::spans::{
    RUN, Span, agent, attributes, calls, chat, own, request, run_id, tool,
};

use crate::harness::{Folder, Output, items, text, token};

fn store_with_one_run() -> Folder {
    let folder = Folder::new();
    folder.import(&calls(1, &["get_order"]));
    folder
}

#[test]
fn no_command_overwrites_a_file_that_is_not_its_own_output() {
    let folder = store_with_one_run();
    let rules = folder.write("rules.toml", "[[rule]]\nmust = 'get_order'");
    let commands_before_the_path: [&[&str]; 5] = [
        &["show", RUN, "--html"],
        &["diff", RUN, RUN, "--html"],
        &["fixture", RUN, "-o"],
        &["gate", &rules, "--junit"],
        &["gate", &rules, "--markdown"],
    ];
    for command in commands_before_the_path {
        let path = folder.write("notes.txt", "mine");
        let unforced = [command, &[&path]].concat();
        let forced = [command, &[&path, "--force"]].concat();

        folder.run(&unforced).fails(2, "--force");
        assert_eq!(std::fs::read_to_string(&path).unwrap(), "mine");

        folder.run(&forced).ok();
        // From here on the file is the command's own output.
        folder.run(&unforced).ok();
    }
}

#[test]
fn maintain_does_not_create_a_mistyped_folder() {
    let folder = Folder::new();
    assert_eq!(folder.run(&["maintain"]).code, 2);
    assert!(!folder.path("data").exists());
}

#[test]
fn a_mistyped_tenant_is_an_error() {
    let folder = store_with_one_run();
    let commands: [&[&str]; 4] = [
        &["runs"],
        &["sql", "SELECT 1"],
        &["verify"],
        &[
            "export",
            "--format",
            "csv",
            "-o",
            &folder.path_argument("out"),
        ],
    ];
    for command in commands {
        folder
            .run(&[command, &["--tenant", "defualt"]].concat())
            .fails(2, "has no tenant `defualt`");
    }
}

#[test]
fn an_import_goes_to_the_tenant_on_the_command_line_and_not_to_the_one_in_the_file() {
    let folder = Folder::new();
    let mut export: Value = request(&calls(1, &["get_order"])).parse().unwrap();
    let resource_attributes = attributes(&json!({ "untaken.tenant": "default" }));
    export["resourceSpans"][0]["resource"] = json!({ "attributes": resource_attributes });
    let file = folder.write("export.json", export.to_string());

    folder.run(&["import", &file, "--tenant", "acme"]).ok();

    let listed = folder.run(&["runs", "--tenant", "acme", "--json"]).json();
    assert_eq!(items(&listed).len(), 1);
}

#[test]
fn a_token_is_revoked_only_under_its_own_tenant() {
    let folder = Folder::new();
    for (tenant, name) in [("acme", "ours"), ("other", "theirs")] {
        let create = [
            "token", "create", "--scope", "read", "--name", name, "--tenant", tenant,
        ];
        folder.run(&create).ok();
    }
    let revoke_under = |tenant| folder.run(&["token", "revoke", "theirs", "--tenant", tenant]);

    assert_eq!(revoke_under("acme").code, 2);
    revoke_under("other").ok();
}

#[test]
fn a_filter_on_a_sealed_name_says_what_it_needs() {
    let folder = Folder::new();
    let root = own(
        1,
        0,
        "run",
        json!({ "workflow": "support", "principal": "team:support" }),
    );
    folder.import(&[root]);
    let reader = token(&folder, "default", "read");
    let server = folder.serve();
    let run_as_reader = |arguments: &[&str]| {
        let mut command = Command::new(env!("CARGO_BIN_EXE_untaken"));
        command
            .args(arguments)
            .args(["--url", &server.url, "--token", &reader])
            .env_clear();
        Output::of(&mut command)
    };

    let by_approver = "SELECT count(*) FROM approvals WHERE approver = 'role:lead'";
    run_as_reader(&["sql", by_approver]).fails(2, "audit");
    run_as_reader(&["diff", "principal=team:support", "principal!=team:support"]).fails(2, "audit");

    let without_comparison = "SELECT principal FROM runs WHERE principal IS NOT NULL";
    run_as_reader(&["sql", without_comparison]).prints(0, "sealed1:");
}

#[test]
fn a_ledger_with_no_entry_is_empty() {
    let folder = store_with_one_run();
    let server = folder.serve();
    server.get("/evidence").says(200, "");
    assert_eq!(folder.rows("SELECT count(*) FROM ledger"), ["0"]);
}

#[test]
fn text_that_starts_with_a_noncharacter_stays_text() {
    // This noncharacter starts the marker that Untaken puts on an integer of more than 64 bits.
    let amount = "\u{fdd0}123456789012345678901234";
    let folder = Folder::new();
    folder.import(&[
        tool(2, "pay", json!({ "amount": amount }), json!("ok")),
        agent(),
    ]);

    let fixture = folder.run(&["fixture", RUN, "--keep-sensitive"]).json();

    let call = &fixture["turns"][0]["steps"][0]["asked"]["tool"];
    assert_eq!(call["arguments"]["amount"], amount);
}

#[test]
fn a_model_call_under_a_remote_parent_ends_its_run() {
    const SAMPLED_WITH_REMOTE_PARENT: u32 = 0x301;
    let call = chat(2, json!({}))
        .failing("overloaded")
        .set("flags", SAMPLED_WITH_REMOTE_PARENT);
    let folder = Folder::new();
    folder.import(&[call]);
    assert_eq!(folder.rows("SELECT status FROM runs"), ["failed"]);
}

#[test]
fn a_run_dated_years_ahead_is_listed_last_and_is_not_recent() {
    const CENTURY_MS: u64 = 36_500 * 86_400_000;
    let folder = Folder::new();
    folder.import(&[
        agent().during(CENTURY_MS, CENTURY_MS + 5).in_run(2),
        agent(),
    ]);

    let listed = folder.run(&["runs", "--json"]).json();
    let run_ids: Vec<&str> = items(&listed)
        .iter()
        .map(|run| text(&run["run_id"]))
        .collect();
    assert_eq!(run_ids, [run_id(1), run_id(2)]);

    assert_eq!(
        folder.run(&["runs", "--since", "1min", "--json"]).json(),
        json!([])
    );
}
