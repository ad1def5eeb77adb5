//! Thinning removes repeated routine steps from the runs that sampling keeps.

use serde_json::json;
use untaken_testkit::spans::{Span, calls, run_id, span, tool};

use super::DROP_ALL;
use crate::harness::Folder;

fn thinning_config() -> String {
    format!("{DROP_ALL}routine = ['poll', 'pay', 'GET /health']\nno_op_writes = ['touch']")
}

/// Run 1 repeats reads, writes and health checks, and its last poll has a new result. Run 2 repeats
/// a poll and has a failure.
fn thinned_store() -> Folder {
    let mut spans = calls(
        1,
        &[
            "poll", "poll", "poll", "look", "look", "touch", "touch", "pay", "pay",
        ],
    );
    for number in 20..23 {
        spans.push(span(number, 1, "GET /health", json!({})));
    }
    spans.push(tool(15, "poll", json!({}), json!("done")));
    spans.extend(calls(2, &["poll", "poll", "pay!"]));

    let folder = Folder::new();
    folder.import(&spans);
    let report = folder.maintain(&thinning_config());
    assert_eq!(report["tended"]["thinned_spans"], 5);
    folder
}

#[test]
fn only_declared_repeats_are_thinned_and_the_cold_tier_keeps_every_write() {
    let folder = thinned_store();

    let routes = folder.rows(
        "SELECT string_agg(name, ' ' ORDER BY position) FROM actions GROUP BY run_id ORDER BY run_id",
    );
    assert_eq!(
        routes,
        ["poll look look touch pay pay poll", "poll poll pay"]
    );
    folder
        .run(&["show", &run_id(1)])
        .prints(0, "5 routine spans thinned out");
    assert_eq!(
        folder.rows("SELECT count(*) FROM cold_actions WHERE name = 'touch'"),
        ["2"]
    );
}

#[test]
fn a_late_failure_brings_thinned_steps_back() {
    let folder = thinned_store();
    folder.import(&[tool(30, "find", json!({}), json!("no")).failing("timed out")]);
    folder.maintain(&thinning_config());

    assert_eq!(folder.rows("SELECT count(*) FROM actions"), ["14"]);
    assert_eq!(folder.rows("SELECT sum(calls) FROM aggregates"), ["14"]);
}
