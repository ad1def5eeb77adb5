//! Settings, and what the server says when it starts.

use serde_json::json;

use crate::harness::{EXAMPLE, Folder};
use crate::spans::*;

#[test]
fn a_bad_setting_is_underlined_with_help() {
    for (config, underlined, help) in [
        (
            "[actions]\nireversible = []",
            "ireversible",
            "did you mean `irreversible`?",
        ),
        ("[privicy]", "privicy", "did you mean `privacy`?"),
        (
            "[retention]\npayload = '14d'",
            "payload",
            "did you mean `payloads`?",
        ),
        (
            "[retention]\nhot = 'a while'",
            "'a while'",
            "give a length of time",
        ),
        ("[retention]\nhot = '-3d'", "'-3d'", "give a length of time"),
        ("[retention]\ncold = '6m'", "'6m'", "minutes or months"),
        ("[retention]\ncold = 7", "7", "expected a string"),
        ("[sampling]\nkeep_rate = '5%'", "'5%'", "expected f64"),
        ("[sampling]\nkeep_rate = nan", "nan", "a rate must be"),
        (
            "[[pin]]\nfor = '1y'\nwhere = 'stauts=failed'",
            "'stauts",
            "did you mean `status`?",
        ),
        (
            "[prices.m]\ninput = 1\noutput = -1",
            "-1",
            "a price is a number from 0",
        ),
        (
            "[sampling]\nkeep_rate = 5.0",
            "5.0",
            "a rate must be from 0.0 to 1.0",
        ),
        (
            "[actions]\nread = ['get_[']",
            "['get_[']",
            "unclosed character class",
        ),
        ("[limits]\nbody_mib = 0", "0", "nonzero"),
    ] {
        let message = Folder::with_config(config)
            .run(&["maintain"])
            .fails(2, help)
            .stderr;
        let line = config.lines().count();
        let column = config.lines().last().unwrap().rfind(underlined).unwrap() + 1;
        assert!(
            message.contains(&format!("untaken.toml:{line}:{column}")),
            "{message}"
        );
    }
}

#[test]
fn a_pending_run_is_read_and_settled_under_the_rules_that_it_arrived_with() {
    let folder = Folder::with_config("[actions]\nirreversible = ['frobnicate']");
    folder
        .serve()
        .send(&[tool(2, "frobnicate", json!({}), json!({}))]);
    std::fs::remove_file(folder.path("data/untaken.toml")).unwrap();
    for _ in 0..2 {
        assert_eq!(folder.rows("SELECT effect FROM actions"), ["irreversible"]);
        folder.run(&["maintain"]).ok();
    }
}

#[test]
fn the_server_says_how_to_reach_it_and_stays_on_loopback() {
    let folder = Folder::new();
    let server = folder.serve();
    for line in [
        format!("export OTEL_EXPORTER_OTLP_ENDPOINT={}", server.url),
        format!("otlp_http/untaken:\n      endpoint: {}", server.url),
    ] {
        assert!(server.greeting.contains(&line), "{}", server.greeting);
    }
    let other = Folder::new();
    other
        .run(&["serve", "--listen", "0.0.0.0:0"])
        .fails(2, "untaken token create --scope ingest");
    other
        .run(&["serve", "--grpc-listen", "[::]:0"])
        .fails(2, "untaken token create --scope ingest");
    other
        .run(&[
            "serve",
            "--listen",
            server.url.trim_start_matches("http://"),
        ])
        .fails(2, "give another address with --listen");
}

#[test]
fn a_reader_makes_no_folder_and_a_store_never_moves_in_among_other_files() {
    let folder = Folder::new();
    folder.run(&["runs"]).fails(2, "is not a folder");
    assert!(!folder.path("data").exists());
    folder.write("data/notes.txt", "mine");
    let backup = folder.path("backup").display().to_string();
    for command in [
        &["verify"][..],
        &["repair", "--dry-run"],
        &["maintain", "--dry-run"],
        &["erase", "0a"],
        &["backup", &backup],
    ] {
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
    folder
        .run(&["import", EXAMPLE, "--config", &strict])
        .fails(2, "other [actions], [privacy] or [prices] settings");
    assert_eq!(folder.rows("SELECT count(*) FROM runs"), ["0"]);
    folder.run(&["import", EXAMPLE]).ok();
}

#[test]
fn another_file_changes_only_its_own_sections_and_only_when_it_is_given_to_import_or_maintain() {
    let folder = Folder::new();
    let private = folder.write("private.toml", "[privacy]\nsensitive = ['badge']");
    let (other, reset) = (
        folder.write("other.toml", "[retention]\nhot = '30d'"),
        folder.write("reset.toml", "[privacy]"),
    );
    folder.run(&["import", EXAMPLE, "--config", &private]).ok();
    let is_kept = |run| {
        folder.import(&[
            tool(2, "open_door", json!({ "badge": "BDG-22222" }), json!({})).in_run(run),
        ]);
        folder.rows(&format!(
            "SELECT args FROM actions WHERE run_id = '{}'",
            run_id(run)
        ))[0]
            .contains("BDG-22222")
    };
    folder.run(&["maintain", "--yes", "--config", &other]).ok();
    for command in [
        &["erase", "--session", "nobody", "--dry-run"][..],
        &["repair"],
        &["maintain", "--dry-run"],
    ] {
        folder.run(&[command, &["--config", &reset]].concat()).ok();
    }
    assert!(!is_kept(1));
    folder.run(&["maintain", "--config", &reset]).ok();
    assert!(is_kept(2));

    let short = folder.write("short.toml", "[retention]\nhot = '0s'");
    folder.run(&["import", EXAMPLE, "--tenant", "scratch"]).ok();
    folder
        .run(&[
            "maintain", "--yes", "--tenant", "scratch", "--config", &short,
        ])
        .fails(0, "applies to this pass alone");
    folder.run(&["maintain"]).ok();
    assert_eq!(folder.rows("SELECT count(*) FROM runs"), ["3"]);

    let _server = folder.serve();
    folder
        .run(&["maintain", "--config", &other])
        .fails(0, "applies to this pass alone");
}
