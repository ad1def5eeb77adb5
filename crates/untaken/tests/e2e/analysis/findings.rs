//! `untaken findings`: the list, the states, and the gates that it drafts.

use std::process::Command;

use serde_json::{Value, json};
use untaken_testkit::spans::{Span, agent, calls, run_id, tool};

use crate::harness::{Folder, Output, files_under, items, text};

fn refund(number: u64) -> Value {
    let arguments = json!({ "order_id": "A-1042" });
    tool(number, "issue_refund", arguments, json!({ "ok": true }))
}

fn double_refund(run: u64) -> [Value; 3] {
    [refund(2), refund(3), agent()].map(|span| span.in_run(run))
}

/// A store with one finding, whose runs are 1 and 2, and that finding's id.
fn folder_with_finding() -> (Folder, String) {
    let folder = Folder::new();
    let mut spans = [double_refund(1), double_refund(2)].concat();
    spans.extend(calls(3, &["get_order"]));
    folder.import(&spans);
    let listed = folder.run(&["findings", "--json"]).json();
    let id = text(&listed[0]["id"]).to_owned();
    (folder, id)
}

fn make_gate(folder: &Folder, selector: &str) -> Output {
    let mut command = folder.command(&["findings", "--gate", selector]);
    Output::of(command.current_dir(folder.path("")))
}

#[test]
fn a_finding_is_listed_shown_and_pointed_to() {
    let (folder, id) = folder_with_finding();

    let listed = folder.run(&["findings", "--json"]).json();
    let [finding] = items(&listed) else {
        panic!("{listed}")
    };
    assert_eq!(finding["kind"], "repeated_write");
    assert_eq!(finding["state"], "open");
    assert_eq!(finding["runs"], 2);
    assert_eq!(finding["examples"], json!([run_id(2), run_id(1)]));

    let title = text(&finding["title"]);
    folder
        .run(&["findings"])
        .prints(0, title)
        .prints(0, "1 open finding. 3 runs were checked.");
    folder
        .run(&["findings", &id[..4]])
        .prints(0, &run_id(1))
        .prints(0, &format!("untaken findings --gate {id}"));
    folder
        .run(&["doctor"])
        .prints(1, "1 open finding, 1 of high rank");

    let mut assistant = folder.connect_assistant(&[]);
    assert!(assistant.call("list_findings", json!({})).contains(title));
    assert!(
        assistant
            .call("list_findings", json!({ "id": id }))
            .contains(&run_id(1))
    );
}

#[test]
fn a_dismissed_finding_is_counted_in_the_text_and_listed_in_the_json() {
    let (folder, id) = folder_with_finding();
    let _server = folder.serve();
    folder
        .run(&["findings", "--dismiss", &id[..6]])
        .prints(0, "is dismissed");

    folder
        .run(&["findings"])
        .prints(0, "No finding is open. 3 runs were checked.")
        .prints(0, "Not shown: 1 dismissed finding")
        .prints(0, "can still be wrong");
    assert_eq!(
        folder.run(&["findings", "--json"]).json()[0]["state"],
        "dismissed"
    );
    assert_eq!(
        folder
            .run(&["findings", "--json", "--state", "open"])
            .json(),
        json!([])
    );

    folder
        .run(&["findings", "--reopen", &id])
        .prints(0, "is open");
    folder
        .run(&["findings", "000000000000"])
        .fails(2, "finding");
    folder.run(&["findings", "../runs"]).fails(2, "hex digits");
}

#[test]
fn a_gate_has_cases_that_break_their_rule_and_overwrites_none() {
    let (folder, id) = folder_with_finding();
    let cases = format!("cases/finding-{id}");
    make_gate(&folder, &id)
        .prints(0, "Wrote 2 cases")
        .prints(0, "breaks its rule as recorded")
        .prints(0, &format!("untaken gate {cases} -- COMMAND"));

    let settings = format!("{cases}/{}/case.toml", run_id(1));
    untaken_cases::Case::load(folder.path(&settings).parent().unwrap()).unwrap();
    folder.write(&settings, "# mine");
    make_gate(&folder, &id)
        .prints(0, "Wrote 0 cases")
        .prints(0, "was there already");
    assert_eq!(
        std::fs::read_to_string(folder.path(&settings)).unwrap(),
        "# mine"
    );
}

#[test]
fn the_page_downloads_the_files_that_the_command_writes() {
    let (folder, id) = folder_with_finding();
    make_gate(&folder, &id).ok();
    let server = folder.serve();
    let path = format!("/gate/cases.tar?selector={id}");
    server.get(&path).says(403, "untaken open");

    let archive = server.get_with(&path, &[server.owner()]).says(200, "");
    let other = Folder::new();
    let archive = other.write("cases.tar", archive.text());
    Output::of(
        Command::new("tar")
            .args(["-xkf", &archive])
            .current_dir(other.path("")),
    )
    .ok();

    let contents = |folder: &Folder| {
        let mut files = files_under(&folder.path("cases"));
        files.sort();
        Vec::from_iter(
            files
                .iter()
                .map(|file| std::fs::read_to_string(file).unwrap()),
        )
    };
    assert_eq!(contents(&other).len(), 4);
    assert_eq!(contents(&other), contents(&folder));
}

#[test]
fn a_write_that_is_repeated_in_a_later_turn_gets_a_case_with_its_session() {
    let folder = Folder::new();
    let turn = |run: u64| {
        let root = agent().with(json!({ "gen_ai.conversation.id": "chat-1" }));
        [refund(2), root].map(|span| span.in_run(run).during(1000 * run, 1000 * run + 5))
    };
    folder.import(&[turn(1), turn(2)].concat());
    let listed = folder.run(&["findings", "--json"]).json();

    make_gate(&folder, text(&listed[0]["id"])).prints(0, "breaks its rule as recorded");
}

#[test]
fn a_watched_rule_is_copied_into_its_cases() {
    let folder = Folder::with_config("[watch]\nrules = ['../rules.toml']");
    folder.write(
        "rules.toml",
        "[[rule]]\nnever = 'drop'\n[[rule]]\nnever = 'pay'",
    );
    folder.import(&calls(1, &["pay"]));
    let listed = folder.run(&["findings", "--json"]).json();

    make_gate(&folder, text(&listed[0]["id"]))
        .prints(0, "[[rule]]\nnever = \"pay\"\n")
        .prints(0, "breaks its rule as recorded");
}

#[test]
fn a_selector_gets_a_rule_against_each_run_that_it_picks() {
    let (folder, _id) = folder_with_finding();
    make_gate(&folder, "action=issue_refund").prints(0, "never = \"issue_refund\"");
    make_gate(&folder, "action=get_order").prints(0, "catches nothing until you write one");
    make_gate(&folder, "labels=wrong").fails(3, "picks no run");
}

#[test]
fn a_label_on_a_later_turn_gets_a_case_of_the_turn_that_committed() {
    let turn = |start: u64| {
        let session = json!({ "gen_ai.conversation.id": "chat-7" });
        agent().with(session).during(start, start + 100)
    };
    let receipt = tool(30, "receipt", json!({}), json!({ "pages": 1 }));
    let folder = Folder::new();
    folder.import(&[
        refund(2).in_run(1),
        turn(10).in_run(1),
        receipt.in_run(2),
        turn(290).in_run(2),
    ]);
    folder.run(&["note", &run_id(2), "--label", "wrong"]).ok();

    make_gate(&folder, "labels=wrong").prints(0, "never = \"issue_refund\"");
}

#[test]
fn expired_payloads_leave_the_rule_and_say_why_there_is_no_case() {
    let (folder, id) = folder_with_finding();
    folder.maintain("[retention]\npayloads = '0s'");

    make_gate(&folder, &id)
        .prints(3, "[[rule]]")
        .prints(3, "has no case")
        .fails(3, "payloads are gone");
    assert!(!folder.path("cases").exists());
}

#[test]
fn a_store_with_no_runs_says_how_to_get_some() {
    let printed = Folder::with_empty_store().run(&["findings"]).ok();
    assert!(
        printed.contains("has no runs; `untaken serve`"),
        "{printed}"
    );
    assert!(!printed.contains("label"), "{printed}");
}
