//! What a change of effects, privacy rules or prices does to the runs that are already stored.

use serde_json::{Value, json};
use untaken_testkit::spans::{RUN, agent, calls, chat, run_id, span, tool};

use crate::harness::{Folder, JSON, assert_hidden, everything};

const BADGE: &str = "BDG-99812";
const BADGE_IS_SENSITIVE: &str = "[privacy]\nsensitive = ['badge']";

#[test]
fn nothing_that_suggests_a_write_is_guessed_to_be_a_read() {
    let call = |number, name, arguments| tool(number, name, arguments, json!("ok"));
    let folder = Folder::new();
    folder.import(&[
        call(2, "query", json!({ "sql": "DELETE FROM users" })),
        call(3, "fetch_then_delete", json!({})),
        call(4, "search_replace", json!({})),
        call(5, "load_funds", json!({ "amount": 50 })),
        call(6, "query", json!({ "sql": "SELECT 1" })),
        call(7, "get_order", json!({})),
        agent(),
    ]);

    let reads = folder.rows("SELECT position, name FROM actions WHERE effect = 'read' ORDER BY 1");
    assert_eq!(reads, ["5 query", "6 get_order"]);
}

#[test]
fn a_write_that_is_declared_later_reaches_every_reader_and_the_cold_tier() {
    check_late_declaration("");
}

#[test]
fn a_write_can_be_declared_after_the_payloads_have_expired() {
    check_late_declaration("[retention]\npayloads = '0s'");
}

/// Stores a call that is guessed to be a read under this configuration, then declares it a write.
#[track_caller]
fn check_late_declaration(first_config: &str) {
    let folder = Folder::new();
    folder.import(&calls(1, &["get_cash"]));
    folder.import(&calls(2, &["get_order"]));
    folder.maintain(first_config);
    folder.write(
        "data/untaken.toml",
        "[actions]\nirreversible = ['get_cash']",
    );

    let writes = folder.rows("SELECT name FROM actions WHERE effect = 'irreversible'");
    assert_eq!(writes, ["get_cash"]);
    folder.run(&["show", RUN]).prints(0, "point of commitment");
    let diff = format!("/api/v1/runs/{RUN}/diff/{}?writes=true", run_id(2));
    folder.serve().get(&diff).says(200, "get_cash");

    folder.run(&["maintain"]).ok();
    assert_eq!(folder.rows("SELECT name FROM cold_actions"), ["get_cash"]);
    folder.run(&["verify"]).ok();
}

/// A run that gives 1,000 tokens to the model `small`, and passes [`BADGE`] to a tool.
fn badge_run() -> [Value; 3] {
    let usage = json!({
        "gen_ai.request.model": "small",
        "gen_ai.usage.input_tokens": 1000,
        "gen_ai.usage.output_tokens": 0,
    });
    [
        chat(2, usage),
        tool(3, "get_door", json!({ "badge": BADGE }), json!("ok")),
        agent(),
    ]
}

#[test]
fn a_stricter_privacy_rule_masks_stored_runs_after_a_yes() {
    let folder = Folder::new();
    folder.import(&badge_run());
    folder.write("data/untaken.toml", BADGE_IS_SENSITIVE);

    folder.run(&["maintain"]).fails(2, "stricter [privacy]");
    assert!(folder.rows("SELECT args FROM actions")[0].contains(BADGE));

    folder.run(&["maintain", "--yes"]).ok();
    assert_hidden(&everything(&folder, true), &[BADGE]);
    assert_eq!(folder.count_found(BADGE), 1);
}

#[test]
fn a_run_gets_a_cost_once_and_nothing_that_reopens_it_reprices_or_unmasks_it() {
    const COSTS_AND_ARGUMENTS: &str =
        "SELECT cost, (SELECT sum(cost) FROM aggregates) AS total, args FROM runs, actions";
    let folder = Folder::with_config(BADGE_IS_SENSITIVE);
    folder.import(&badge_run());
    folder.maintain("[prices]\nsmall = { input = 1000.0, output = 0.0 }");
    let before = folder.rows(COSTS_AND_ARGUMENTS);
    assert!(before[0].starts_with("1.0 1.0 "), "{before:?}");
    assert!(!before[0].contains("BDG"), "{before:?}");

    // The price falls and the privacy rule goes. Then a note and a late span reopen the run.
    folder.maintain("[prices]\nsmall = { input = 10.0, output = 0.0 }\n[privacy]");
    let server = folder.serve();
    let note = json!({ "run": RUN, "label": "good" });
    server
        .post("/api/v1/notes", &[JSON], note.to_string())
        .says(200, "");
    server.send(&[span(9, 1, "late", json!({}))]);

    assert_eq!(folder.rows(COSTS_AND_ARGUMENTS), before);
    folder.run(&["maintain"]).ok();
    assert_eq!(folder.rows(COSTS_AND_ARGUMENTS), before);
}
