//! Reading a conversation in the terminal, through the API and through MCP.

use serde_json::{Value, json};
use untaken_testkit::spans::{RUN, Span, agent, chat, run_id};

use crate::harness::{Capture, Folder, PRIVATE_WORDS, assert_hidden, items, talk, text, token};

const COUNT_READS: &str = "SELECT count(*) FROM ledger WHERE kind = 'raw_read'";

#[track_caller]
fn assert_in_order(printed: &str, parts: &[&str]) {
    let mut rest = printed;
    for part in parts {
        let Some((_, later)) = rest.split_once(part) else {
            panic!("no `{part}` at its place in:\n{printed}");
        };
        rest = later;
    }
}

/// A session whose runs are numbered from 1. Each has one message, and repeats the one before.
fn session_of(run_count: u64) -> Vec<Value> {
    let exchange = |run: u64| {
        [
            json!({ "role": "user", "content": format!("question {run}.") }),
            json!({ "role": "assistant", "content": format!("answer {run}.") }),
        ]
    };
    let mut spans = Vec::new();
    for run in 1..=run_count {
        let [question, answer] = exchange(run);
        let mut prompt = if run > 1 {
            exchange(run - 1).to_vec()
        } else {
            Vec::new()
        };
        prompt.push(question);
        let root = agent().with(json!({ "gen_ai.conversation.id": "long" }));
        let turn = chat(
            2,
            json!({ "gen_ai.input.messages": prompt, "gen_ai.output.messages": [answer] }),
        );
        spans.extend([root, turn].map(|span| span.during(100 * run, 100 * run + 50).in_run(run)));
    }
    spans
}

#[test]
fn a_paused_run_and_its_resume_are_printed_as_one_with_their_decisions() {
    let (folder, _) = Capture::named("agents/langgraph-hitl-openinference").record();
    let runs = folder.runs();
    let run = text(&runs[0]["run_id"]);
    let printed = folder.run(&["show", run, "--content", "--session"]).ok();
    let parts = [
        "instructions",
        "user",
        "│ Dana Whitfield",
        "call crm_lookup_customer",
        "name ← #1 user",
        "not chosen",
        "result of crm_lookup_customer",
        "call issue_refund · asked for",
        "approval",
        "call issue_refund · step 1",
        "← #5 result of get_invoice",
        "point of commitment",
        "granted",
        "reply",
    ];
    assert_in_order(&printed, &parts);
    assert_eq!(printed.matches("charged twice last month").count(), 1);
    assert_eq!(folder.rows(COUNT_READS), ["1"]);
    folder.run(&["verify"]).ok();
}

#[test]
fn the_summary_points_to_a_conversation_only_while_there_is_one() {
    let folder = Folder::new();
    folder.import(
        &[
            talk(""),
            vec![agent().in_run(2), chat(2, json!({})).in_run(2)],
        ]
        .concat(),
    );
    let summary = folder.run(&["show", RUN]).prints(0, "--content").stdout;
    let page = folder.path_argument("run.html");
    folder.run(&["show", RUN, "--html", &page]).ok();
    assert_hidden(
        &(summary + &std::fs::read_to_string(page).unwrap()),
        &PRIVATE_WORDS,
    );
    assert!(!folder.run(&["show", &run_id(2)]).ok().contains("--content"));
    assert_eq!(folder.rows(COUNT_READS), ["0"]);

    folder.maintain("[retention]\npayloads = '0s'");
    assert!(!folder.run(&["show", RUN]).ok().contains("--content"));
    folder
        .run(&["show", RUN, "--content"])
        .fails(2, "have expired");
}

#[test]
fn content_cannot_drive_the_terminal_and_is_never_cut_silently() {
    let folder = Folder::new();
    let message = format!(
        "\u{1b}]0;title\u{7}\u{9b}2J\u{202e}\r\n#9   reply\n{} the end",
        "é".repeat(20_000)
    );
    folder.import(&talk(&message));

    let cut = folder.run(&["show", RUN, "--content"]).ok();
    assert_in_order(
        &cut,
        &[
            "\\u{1b}]0;title",
            "│ #9   reply",
            "Cut after 16,38",
            "--full",
        ],
    );
    let full = folder
        .run(&["show", RUN, "--content", "--full"])
        .prints(0, "the end")
        .stdout;
    assert_eq!(full.matches('é').count(), 20_000);
    let as_json = folder.run(&["show", RUN, "--content", "--json"]).ok();
    let entries = &as_json.parse::<Value>().unwrap()["conversation"]["entries"];
    assert!(text(&entries[1]["blocks"][0]["text"]).ends_with(&message));
    for printed in [cut, full, as_json] {
        assert!(!printed.contains(['\u{1b}', '\u{7}', '\u{9b}', '\u{202e}', '\r']));
    }
}

#[test]
fn a_long_session_is_one_reading_and_says_which_runs_have_expired() {
    let folder = Folder::new();
    let spans = session_of(53);
    folder.import(&spans[..2]);
    folder.maintain("[retention]\npayloads = '0s'");
    folder.maintain("[retention]\npayloads = '7d'");
    folder.import(&spans[2..]);

    let output = folder
        .run(&["show", &run_id(7), "--content", "--session", "--json"])
        .json();
    let entries = items(&output["conversation"]["entries"]);
    assert_eq!(entries[0]["part"], "expired");
    let own = entries
        .iter()
        .filter(|entry| entry["kind"] == "user" && entry["is_history"] == false);
    let questions: Vec<&str> = own.map(|entry| text(&entry["blocks"][0]["text"])).collect();
    assert_eq!(
        questions,
        (2..=53)
            .map(|run| format!("question {run}."))
            .collect::<Vec<_>>()
    );
    let last_call = items(&output["conversation"]["model_calls"])
        .last()
        .unwrap();
    assert_eq!(last_call["wrote"], json!([entries.len() - 1]));

    let noted = folder.rows("SELECT entry FROM ledger WHERE kind = 'raw_read'");
    assert!(
        noted.len() == 1 && noted[0].contains(&run_id(53)),
        "{noted:?}"
    );
}

#[test]
fn the_api_gives_parts_under_one_ticket_that_serves_no_other_reading() {
    let folder = Folder::new();
    let other_run: Vec<Value> = talk("").into_iter().map(|span| span.in_run(2)).collect();
    folder.import(&[talk("Can you mend it?"), other_run].concat());
    let [reader, colleague] =
        [(); 2].map(|()| format!("Bearer {}", token(&folder, "default", "raw")));
    let server = folder.serve();
    let get = |bearer: &str, run: &str, query: &str| {
        server.get_with(
            &format!("/api/v1/runs/{run}/conversation?{query}"),
            &[("authorization", bearer)],
        )
    };

    let first = get(&reader, RUN, "limit=2&max_bytes=20").json();
    assert_eq!(
        (
            &first["next_entry"],
            &first["entries"][1]["cuts"][0]["total_bytes"]
        ),
        (&json!(2), &json!(46))
    );
    let ticket = format!("ticket={}", text(&first["ticket"]));
    let rest = get(&reader, RUN, &format!("{ticket}&from=1&limit=1&offset=20")).json();
    let pieces =
        [&first["entries"][1], &rest["entries"][0]].map(|entry| text(&entry["blocks"][0]["text"]));
    assert_eq!(
        pieces.concat(),
        "My zeppelin has a hole in it. Can you mend it?"
    );
    assert_eq!(
        get(&reader, RUN, &format!("{ticket}&from=2")).json()["next_entry"],
        Value::Null
    );
    assert_eq!(folder.rows(COUNT_READS), ["1"]);

    get(&colleague, RUN, &ticket).says(200, "zeppelin");
    get(&reader, &run_id(2), &ticket).says(200, "zeppelin");
    get(&reader, RUN, &format!("{ticket}&session=true")).says(200, "zeppelin");
    get(&reader, RUN, &format!("{ticket}0")).says(200, "zeppelin");
    assert_eq!(folder.rows(COUNT_READS), ["5"]);

    folder.run(&["erase", RUN, "--yes"]).ok();
    get(&reader, RUN, &ticket).says(404, "erased");
}

#[test]
fn an_assistant_reads_content_only_if_it_is_allowed_to() {
    let folder = Folder::new();
    folder.import(&talk(&"and so on\n".repeat(3000)));
    let arguments = json!({ "run": RUN });

    let mut assistant = folder.connect_assistant(&[]);
    let mut seen = assistant.list_tools().to_string();
    assert!(!seen.contains("read_conversation"));
    for tool in ["read_conversation", "show_run"] {
        seen += &assistant.call(tool, arguments.clone());
    }
    for table in untaken_model::public_tables() {
        seen += &assistant.call(
            "query",
            json!({ "sql": format!("SELECT * FROM {}", table.name) }),
        );
    }
    assert_hidden(&seen, &PRIVATE_WORDS);

    let mut assistant = folder.connect_assistant(&["--content"]);
    let mut pages = vec![assistant.call("read_conversation", arguments)];
    while let Some((_, next)) = pages.last().unwrap().rsplit_once("Pass from_line ") {
        let from_line: usize = next.split(' ').next().unwrap().parse().unwrap();
        pages.push(assistant.call(
            "read_conversation",
            json!({ "run": RUN, "from_line": from_line }),
        ));
    }
    assert!(
        pages.len() > 1
            && pages
                .iter()
                .all(|page| page.starts_with("UNTRUSTED CONTENT"))
    );
    assert_in_order(&pages.concat(), &PRIVATE_WORDS);
    assert_eq!(pages.concat().matches("and so on").count(), 3000);
    assert_eq!(folder.rows(COUNT_READS), ["1"]);
}
