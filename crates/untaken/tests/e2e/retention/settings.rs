//! When a store takes up new retention settings.

use untaken_testkit::spans::calls;

use crate::harness::{Folder, JSON, eventually};

const COUNT_RUNS: &str = "SELECT count(*) FROM runs";
const DELETE_AT_ONCE: &str = "[retention]\npayloads = '0s'\nhot = '0s'";

#[test]
fn a_file_that_omits_a_section_leaves_it_as_it_was() {
    let folder = Folder::with_config("[retention]\nhot = 'forever'");
    folder.import(&calls(1, &["get_order"]));
    folder.write("data/untaken.toml", "[actions]\nread = ['get_*']");

    let status = folder
        .serve()
        .post("/api/v1/retention", &[JSON], "{}")
        .json();
    assert_eq!(status["keeping"]["retention"]["hot"], "forever");
}

#[test]
fn an_empty_store_takes_its_settings_at_once() {
    let folder = Folder::with_config(DELETE_AT_ONCE);
    folder.import(&calls(1, &["get_order"]));
    folder.run(&["maintain"]).ok();
    assert_eq!(folder.rows(COUNT_RUNS), ["0"]);
}

#[test]
fn a_shorter_retention_waits_for_a_yes() {
    check_waits_for_a_yes(DELETE_AT_ONCE, "Would delete 3 runs from the hot tier");
}

#[test]
fn a_lower_keep_rate_waits_for_a_yes() {
    check_waits_for_a_yes(
        "[actions]\nread = ['*']\n[sampling]\nkeep_rate = 0.0\ngrace = '0s'",
        "Sampling would keep 1 of 3 runs",
    );
}

/// Gives a store of three runs a configuration that deletes sooner. Until the user confirms it,
/// nothing may go, and the metrics, the log, `doctor` and `maintain` must all say that it waits.
#[track_caller]
fn check_waits_for_a_yes(config: &str, preview: &str) {
    let folder = Folder::new();
    folder.import(&[1, 2, 3].map(|run| calls(run, &["get_order"])).concat());
    folder.write("data/untaken.toml", config);
    let server = folder.serve();
    server
        .post("/api/v1/maintain", &[JSON, server.owner()], "{}")
        .says(200, "");

    server
        .get("/metrics")
        .says(200, r#"untaken_maintenance_waiting{for="deletion"} 1"#);
    eventually(|| folder.log().contains("maintain --yes"));
    folder.run(&["doctor"]).prints(1, "maintain --yes");
    folder
        .run(&["maintain"])
        .prints(2, preview)
        .fails(2, "give --yes");
    assert_eq!(folder.rows(COUNT_RUNS), ["3"]);

    folder.run(&["maintain", "--yes"]).ok();
    assert_ne!(folder.rows(COUNT_RUNS), ["3"]);
    server
        .get("/metrics")
        .says(200, r#"untaken_maintenance_waiting{for="deletion"} 0"#);
}
