//! What a list of runs says besides its rows, and stepping through one.

use serde_json::{Value, json};
use untaken_testkit::spans::{RUN, Span, calls, own, own_run, run_id};

use crate::harness::{Folder, Server, items, text};

fn store_with_failures() -> Folder {
    let folder = Folder::new();
    folder.import(
        &[
            calls(1, &["get_order!", "get_order!", "pay!"]),
            calls(2, &["get_order"]),
        ]
        .concat(),
    );
    folder
}

#[test]
fn a_list_gives_its_total_and_counts_the_calls_that_it_was_filtered_by() {
    let folder = store_with_failures();
    folder
        .run(&["runs", "--limit", "1"])
        .fails(0, "the newest 1 of 2");

    let server = folder.serve();
    server.get("/runs").says(200, "2 runs, with 4 calls.");
    server
        .get("/runs?action_status=failed")
        .says(200, "1 run, with 3 failed calls.");
    server
        .get("/runs?action_status=failed&action=get_order")
        .says(200, "1 run, with 2 failed calls of get_order.");
    assert_eq!(server.get("/api/v1/totals?action=pay").json()["runs"], 1);
}

#[test]
fn a_name_that_no_run_has_gets_suggestions() {
    let folder = store_with_failures();
    folder
        .run(&["runs", "--action", "GetOrdr"])
        .fails(0, "no run has the action “GetOrdr”. Similar: get_order");
    let known_name = folder.run(&["runs", "--action", "pay", "--status", "open"]);
    assert!(!known_name.stderr.contains("no run has"), "{known_name:?}");

    let server = folder.serve();
    server
        .get("/runs?action=order")
        .says(200, r#"href="/runs?action=get_order""#);
    server
        .get("/filter-names")
        .says(200, r#"<option value="pay">"#);
}

#[test]
fn now_is_a_time() {
    let folder = store_with_failures();
    folder
        .run(&["runs", "--until", "now"])
        .prints(0, &run_id(1));
    folder.serve().get("/runs?until=Now").says(200, &run_id(1));
}

#[test]
fn a_record_is_found_under_another_kind_with_a_remark() {
    let pay = json!({ "gen_ai.tool.name": "pay", "entity.refs": ["billing:INV-20292"] });
    let folder = Folder::new();
    folder.import(&[own_run(json!({})), own(2, 1, "action", pay)]);
    let remark = "no run has “invoice:INV-20292”";
    for flag in ["--entity", "--find"] {
        let listed = folder.run(&["runs", flag, "invoice:INV-20292"]);
        listed.prints(0, RUN).fails(0, remark);
    }
    let page = folder.serve().get("/runs?q=invoice:INV-20292");
    page.says(200, remark).says(200, "1 run");
}

/// Where a step from this run leads.
fn step(server: &Server, run: &str, direction: &str) -> String {
    let reply = server
        .get(&format!("/runs/{run}/{direction}"))
        .says(303, "");
    reply
        .header("location")
        .trim_start_matches("/runs/")
        .to_owned()
}

#[test]
fn stepping_visits_the_runs_in_the_order_of_the_list_whatever_their_times_and_sessions() {
    let in_session = |session: &str| own_run(json!({ "gen_ai.conversation.id": session }));
    let in_the_future = 900_000_000_000;
    let spans: [Value; 7] = [
        own_run(json!({})).in_run(1),
        own_run(json!({})).in_run(2),
        in_session("chat-b").in_run(3),
        in_session("chat-a").in_run(4),
        in_session("chat-a").in_run(5),
        own_run(json!({})).during(20, 30).in_run(6),
        own_run(json!({}))
            .during(in_the_future, in_the_future + 1)
            .in_run(7),
    ];
    let folder = Folder::new();
    folder.import(&spans);
    let server = folder.serve();

    let listed = server.get("/api/v1/runs").json();
    let ids: Vec<&str> = items(&listed)
        .iter()
        .map(|run| text(&run["run_id"]))
        .collect();
    assert_eq!(ids.len(), spans.len());
    for pair in ids.windows(2) {
        assert_eq!(step(&server, pair[0], "older"), pair[1]);
        assert_eq!(step(&server, pair[1], "newer"), pair[0]);
    }
    assert_eq!(
        step(&server, ids[0], "newer"),
        format!("{}?end=newer", ids[0])
    );
}
