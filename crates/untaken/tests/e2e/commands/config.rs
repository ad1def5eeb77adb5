//! Which settings apply when, and what the commands say about a bad setting, address or folder.

use serde_json::json;
use untaken_testkit::spans::{Span, run_id, tool};

use crate::harness::{EXAMPLE, Folder, NO_HOT};

/// Asserts that `config` is refused with this help, and that the error points to the last place in
/// its last line that has the text `underlined`.
#[track_caller]
fn assert_refused(config: &str, underlined: &str, help: &str) {
    let output = Folder::with_config(config)
        .run(&["maintain"])
        .fails(2, help);

    let line = config.lines().count();
    let column = config.lines().last().unwrap().rfind(underlined).unwrap() + 1;
    output.fails(2, &format!("untaken.toml:{line}:{column}"));
}

#[test]
fn a_misspelt_name_is_underlined_with_the_nearest_one() {
    assert_refused(
        "[actions]\nireversible = []",
        "ireversible",
        "did you mean `irreversible`?",
    );
    assert_refused("[privicy]", "privicy", "did you mean `privacy`?");
    assert_refused(
        "[retention]\npayload = '14d'",
        "payload",
        "did you mean `payloads`?",
    );
    assert_refused(
        "[[pin]]\nfor = '1y'\nwhere = 'stauts=failed'",
        "'stauts",
        "did you mean `status`?",
    );
}

#[test]
fn a_bad_period_is_underlined_with_help() {
    assert_refused(
        "[retention]\nhot = 'a while'",
        "'a while'",
        "give a length of time",
    );
    assert_refused("[retention]\nhot = '-3d'", "'-3d'", "give a length of time");
    assert_refused("[retention]\ncold = '6m'", "'6m'", "minutes or months");
    assert_refused("[retention]\ncold = 7", "7", "expected a string");
}

#[test]
fn a_bad_number_is_underlined_with_help() {
    assert_refused("[sampling]\nkeep_rate = '5%'", "'5%'", "expected f64");
    assert_refused("[sampling]\nkeep_rate = nan", "nan", "a rate must be");
    assert_refused(
        "[sampling]\nkeep_rate = 5.0",
        "5.0",
        "a rate must be from 0.0 to 1.0",
    );
    assert_refused(
        "[prices.m]\ninput = 1\noutput = -1",
        "-1",
        "a price is a number from 0",
    );
    assert_refused("[limits]\nbody_mib = 0", "0", "nonzero");
}

#[test]
fn a_bad_pattern_is_underlined_with_help() {
    assert_refused(
        "[actions]\nread = ['get_[']",
        "['get_[']",
        "unclosed character class",
    );
}

#[test]
fn a_pending_run_is_read_and_settled_under_the_rules_that_it_arrived_with() {
    let folder = Folder::with_config("[actions]\nirreversible = ['frobnicate']");
    folder
        .serve()
        .send(&[tool(2, "frobnicate", json!({}), json!({}))]);
    std::fs::remove_file(folder.path("data/untaken.toml")).unwrap();

    // The run is pending in the first round, and settled in the second.
    for _ in 0..2 {
        assert_eq!(folder.rows("SELECT effect FROM actions"), ["irreversible"]);
        folder.run(&["maintain"]).ok();
    }
}

#[test]
fn the_server_says_how_to_reach_it() {
    let folder = Folder::new();
    let server = folder.serve();
    for advice in [
        format!("export OTEL_EXPORTER_OTLP_ENDPOINT={}", server.url),
        format!("otlp_http/untaken:\n      endpoint: {}", server.url),
    ] {
        assert!(server.greeting.contains(&advice), "{}", server.greeting);
    }
}

#[test]
fn a_server_without_tokens_stays_on_loopback() {
    let folder = Folder::new();
    for (flag, address) in [("--listen", "0.0.0.0:0"), ("--grpc-listen", "[::]:0")] {
        folder
            .run(&["serve", flag, address])
            .fails(2, "untaken token create --scope ingest");
    }
}

#[test]
fn an_address_that_is_in_use_is_explained() {
    let folder = Folder::new();
    let server = folder.serve();
    let address = server.url.trim_start_matches("http://");
    Folder::new()
        .run(&["serve", "--listen", address])
        .fails(2, "give another address with --listen");
}

#[test]
fn a_reader_makes_no_folder() {
    let folder = Folder::new();
    folder.run(&["runs"]).fails(2, "is not a folder");
    assert!(!folder.path("data").exists());
}

#[test]
fn a_store_is_never_created_among_other_files() {
    let folder = Folder::new();
    folder.write("data/notes.txt", "mine");
    let commands: [&[&str]; 5] = [
        &["verify"],
        &["repair", "--dry-run"],
        &["maintain", "--dry-run"],
        &["erase", "0a"],
        &["backup", &folder.path_argument("backup")],
    ];
    for command in commands {
        folder.run(command).fails(2, "holds no store");
    }
    assert_eq!(folder.path("data").read_dir().unwrap().count(), 1);

    folder.write("data/hot/mine.txt", "mine");
    folder
        .run(&["import", EXAMPLE])
        .fails(2, "holds other files and no store");
}

#[test]
fn an_import_is_refused_by_a_server_that_would_ignore_its_privacy_settings() {
    let folder = Folder::with_config("[actions]\nread = ['x']");
    let _server = folder.serve();
    let strict = folder.write("strict.toml", "[privacy]\nstrict = true");

    folder.run(&["import", EXAMPLE, "--config", &strict]).fails(
        2,
        "other [actions], [privacy], [prices] or [[dialect]] settings",
    );

    assert_eq!(folder.rows("SELECT count(*) FROM runs"), ["0"]);
    folder.run(&["import", EXAMPLE]).ok();
}

/// Imports a run with an argument called `badge`, and returns whether its value can be read in SQL.
fn is_new_badge_readable(folder: &Folder, run: u64) -> bool {
    let call = tool(2, "open_door", json!({ "badge": "BDG-22222" }), json!({}));
    folder.import(&[call.in_run(run)]);
    let statement = format!("SELECT args FROM actions WHERE run_id = '{}'", run_id(run));
    folder.rows(&statement)[0].contains("BDG-22222")
}

#[test]
fn another_file_changes_only_its_own_sections_and_only_when_it_is_given_to_import_or_maintain() {
    let folder = Folder::new();
    let hide_badges = folder.write("private.toml", "[privacy]\nsensitive = ['badge']");
    let retention_only = folder.write("other.toml", "[retention]\nhot = '30d'");
    let reset_privacy = folder.write("reset.toml", "[privacy]");
    folder
        .run(&["import", EXAMPLE, "--config", &hide_badges])
        .ok();

    folder
        .run(&["maintain", "--yes", "--config", &retention_only])
        .ok();
    let other_commands: [&[&str]; 3] = [
        &["erase", "--session", "nobody", "--dry-run"],
        &["repair"],
        &["maintain", "--dry-run"],
    ];
    for command in other_commands {
        folder
            .run(&[command, &["--config", &reset_privacy]].concat())
            .ok();
    }
    assert!(!is_new_badge_readable(&folder, 1));

    folder.run(&["maintain", "--config", &reset_privacy]).ok();
    assert!(is_new_badge_readable(&folder, 2));
}

#[test]
fn another_file_applies_to_one_pass_alone_when_it_is_for_one_tenant_or_a_served_store() {
    let folder = Folder::with_three_runs();
    folder.run(&["import", EXAMPLE, "--tenant", "scratch"]).ok();
    let no_hot = folder.write("short.toml", NO_HOT);

    folder
        .run(&[
            "maintain", "--yes", "--tenant", "scratch", "--config", &no_hot,
        ])
        .fails(0, "is used only this once");
    folder.run(&["maintain"]).ok();
    assert_eq!(folder.rows("SELECT count(*) FROM runs"), ["3"]);

    let one_month = folder.write("other.toml", "[retention]\nhot = '30d'");
    folder
        .run(&["maintain", "--yes", "--config", &one_month])
        .ok();
    let _server = folder.serve();
    folder
        .run(&["maintain", "--config", &one_month])
        .fails(0, "is used only this once");
}
