//! Searching the text of runs: its order, its reach, and who may do it.

use serde_json::{Value, json};
use untaken_testkit::spans::{Span, agent, run_id, tool};

use crate::harness::{Folder, JSON, Output, Server, assert_hidden, everything, items, text, token};

const SEARCHES: &str = "SELECT count(*) FROM ledger WHERE kind = 'text_search'";

/// A run whose one call has this result. The higher its number, the later it starts.
fn run_with(number: u64, tool_name: &str, result: &str) -> [Value; 2] {
    let start = number * 100;
    [
        agent().during(start, start + 50).in_run(number),
        tool(2, tool_name, json!({}), result.into())
            .during(start + 1, start + 2)
            .in_run(number),
    ]
}

/// Runs 1 to 40 mention a parcel, and the even ones call `track`. Only run 1 mentions heliotrope.
fn store_with_parcels() -> Folder {
    let mut spans = run_with(1, "ask", "The parcel is behind the heliotrope planter").to_vec();
    for number in 2..=40 {
        let tool_name = if number % 2 == 0 { "track" } else { "ask" };
        spans.extend(run_with(number, tool_name, "The parcel is on its way"));
    }
    let folder = Folder::new();
    folder.import(&spans);
    folder
}

fn search(folder: &Folder, words: &str, flags: &[&str]) -> Output {
    folder.run(&[&["runs", "--json", "--text", words], flags].concat())
}

fn numbers(found: Output) -> Vec<u64> {
    let runs = found.json();
    let number = |run: &Value| u64::from_str_radix(&text(&run["run_id"])[16..], 16).unwrap();
    items(&runs).iter().map(number).collect()
}

fn events(server: &Server, body: Value) -> Vec<Value> {
    let reply = server.post("/api/v1/search", &[JSON, server.owner()], body.to_string());
    let lines = reply.says(200, "").text();
    lines.lines().map(|line| line.parse().unwrap()).collect()
}

#[test]
fn it_lists_the_newest_first_within_the_filters_and_goes_on_from_a_cursor() {
    let folder = store_with_parcels();
    assert_eq!(
        numbers(search(&folder, "parcel", &[])),
        Vec::from_iter((1..=40).rev())
    );
    folder
        .run(&["runs", "--text", "Heliotrope parcel"])
        .prints(0, "result: The «parcel» is behind the «heliotrope» planter")
        .fails(0, "1 run found. Searched 40 runs, back to 2026-");

    let flags = ["--action", "track", "--limit", "2"];
    let first = search(&folder, "parcel", &flags);
    let cursor = first.stderr.split_whitespace().last().unwrap().to_owned();
    assert_eq!(numbers(first), [40, 38]);
    // The cursor outlives the run that it points to.
    folder.run(&["erase", &run_id(38), "--yes"]).ok();
    let rest = search(
        &folder,
        "parcel",
        &[&flags[..], &["--after", &cursor]].concat(),
    );
    assert_eq!(numbers(rest), [36, 34]);

    search(&folder, "parcel", &["--after", "é"]).fails(2, "not the cursor");
    search(&folder, " ", &[]).fails(2, "at least one word");
}

#[test]
fn a_server_streams_events_and_finds_a_run_that_has_not_settled() {
    let folder = store_with_parcels();
    let server = folder.serve();
    // Without its root span, a run waits a minute to settle.
    server.send(&run_with(41, "ask", "Another heliotrope")[1..]);

    let mut events = events(&server, json!({ "text": "heliotrope" }));
    events.retain(|event| event.get("progress").is_none());
    assert_eq!(events[0]["found"]["run_id"], run_id(41));
    assert_eq!(events[1]["found"]["run_id"], run_id(1));
    assert_eq!(events[2]["end"]["searched"], 41);
    assert_eq!(events[2]["end"]["cursor"], Value::Null);
    assert_eq!(numbers(search(&folder, "heliotrope", &[])), [41, 1]);
}

#[test]
fn it_finds_no_erased_or_expired_run_and_says_what_it_could_not_search() {
    let folder = store_with_parcels();
    folder.run(&["erase", &run_id(1), "--yes"]).ok();
    assert!(numbers(search(&folder, "heliotrope", &[])).is_empty());

    folder.maintain("[retention]\npayloads = '0s'");
    let expired = search(&folder, "parcel", &[]).fails(0, "Could not search 39 runs");
    assert!(numbers(expired).is_empty());
}

#[test]
fn it_leaves_one_ledger_entry_and_the_words_nowhere() {
    let folder = store_with_parcels();
    search(&folder, "heliotrope parcel", &[]).ok();
    assert_eq!(folder.rows(SEARCHES), ["1"]);
    assert!(
        folder
            .rows("SELECT * FROM ledger WHERE kind = 'raw_read'")
            .is_empty()
    );
    assert_hidden(&everything(&folder, true), &["heliotrope"]);
}

#[test]
fn it_needs_the_scope_raw_and_keeps_to_the_tokens_tenant() {
    let folder = store_with_parcels();
    let reader = format!("Bearer {}", token(&folder, "default", "read"));
    let rival = format!("Bearer {}", token(&folder, "rival", "read,raw"));
    let server = folder.serve();
    let post = |bearer: &str, path: &str, body: String| {
        server.post(path, &[("authorization", bearer)], body)
    };
    let api = |bearer, word| {
        post(
            bearer,
            "/api/v1/search",
            json!({ "text": word }).to_string(),
        )
    };
    let page = |bearer: &str, path: &str| server.get_with(path, &[("authorization", bearer)]);

    let refusal = api(&reader, "heliotrope").says(403, "`raw`");
    assert_eq!(refusal.body, api(&reader, "absent").body);
    page(&reader, "/runs?text=heliotrope").says(403, "`raw`");
    page(&reader, "/runs?q=heliotrope").says(200, "Nothing matches");
    let step = format!("/runs/{}/older?list=text%3Dheliotrope", run_id(2));
    page(&reader, &step).says(403, "`raw`");
    post(&reader, "/first-words", format!("run={}", run_id(1))).says(403, "`raw`");

    api(&rival, "heliotrope").says(200, r#""found":0"#);
    assert_eq!(folder.rows(SEARCHES), ["0"]);
}

#[test]
fn an_assistant_searches_only_if_it_may_read_content() {
    let folder = store_with_parcels();
    let arguments = json!({ "text": "heliotrope" });
    let mut assistant = folder.connect_assistant(&[]);
    assert!(!assistant.list_tools().to_string().contains("search_text"));
    assert!(
        !assistant
            .call("search_text", arguments.clone())
            .contains("planter")
    );

    let answer = folder
        .connect_assistant(&["--content"])
        .call("search_text", arguments);
    assert!(answer.starts_with("UNTRUSTED CONTENT"), "{answer}");
    assert!(
        answer.contains(&run_id(1)) && answer.contains("«heliotrope» planter"),
        "{answer}"
    );
}
