//! Findings through the binary: in SQL and selectors, on a server, in backups, and in old stores.

use serde_json::{Value, json};
use untaken_testkit::spans::{Span, agent, chat, run_id, tool};

use crate::harness::{Folder, copy_of_repository_store, golden, items, text};

/// Run `number` begins that many seconds into the morning.
fn run(number: u64, session: u64, model: &str, tools: &[&str]) -> Vec<Value> {
    let usage = json!({ "gen_ai.request.model": model, "gen_ai.usage.input_tokens": 9, "gen_ai.usage.output_tokens": 1 });
    let mut steps = vec![chat(2, usage)];
    for (name, step) in tools.iter().zip(3..) {
        let arguments = if name.starts_with("get_") {
            json!({ "page": step })
        } else {
            json!({ "amount": 5 })
        };
        steps.push(tool(step, name, arguments, json!({ "page": step })));
    }

    let start = number * 1000;
    let root = agent().with(json!({ "gen_ai.conversation.id": format!("s{session}") }));
    let mut spans = vec![root.during(start, start + 999).in_run(number)];
    for (span, offset) in steps.into_iter().zip((1..).step_by(2)) {
        spans.push(
            span.during(start + offset, start + offset + 1)
                .in_run(number),
        );
    }
    spans
}

/// Each rule on several runs fires once.
pub(crate) fn eventful_runs() -> Vec<Vec<Value>> {
    let mut runs = Vec::new();
    for number in 1..=200 {
        let (model, one_in) = if number <= 100 {
            ("old", 20)
        } else {
            ("new", 2)
        };
        let tool = if number % one_in == 0 {
            "issue_refund"
        } else {
            "get_order"
        };
        runs.push(run(number, number, model, &[tool]));
    }
    runs.push(run(201, 200, "new", &["issue_refund"]));
    runs.push(run(202, 202, "new", &["get_order"; 60]));
    runs.push(run(203, 203, "new", &["delete_account"]));
    runs
}

pub(crate) fn summary(folder: &Folder) -> Vec<String> {
    folder.rows(
        "SELECT findings.kind, runs, max(run_id) FROM findings JOIN signals ON finding = id GROUP BY 1, 2 ORDER BY 1",
    )
}

pub(crate) fn expected_summary() -> [String; 4] {
    [
        format!("first_write 1 {}", run_id(203)),
        format!("outlier 1 {}", run_id(202)),
        format!("repeated_write 1 {}", run_id(201)),
        format!("shift 51 {}", run_id(201)),
    ]
}

#[test]
fn a_server_lists_the_findings_of_the_runs_that_it_has_just_acknowledged() {
    let folder = Folder::new();
    let server = folder.serve();
    server.send(&eventful_runs().concat());
    assert_eq!(items(&folder.run(&["findings", "--json"]).json()).len(), 4);
    assert_eq!(summary(&folder), expected_summary());

    folder.run(&["note", &run_id(1), "--label", "wrong"]).ok();
    assert_eq!(
        folder.rows("SELECT run_id FROM signals WHERE kind = 'labelled_wrong'"),
        [run_id(1)]
    );
}

#[test]
fn the_order_in_which_transcripts_are_imported_makes_no_write_the_first() {
    let transcript = |number: u64, tool: &str| {
        let function = json!({ "name": tool, "arguments": json!({ "page": number }).to_string() });
        let call = json!({ "id": "call_1", "type": "function", "function": function });
        let messages = json!([
            { "role": "user", "content": format!("Page {number}, please.") },
            { "role": "assistant", "tool_calls": [call] },
            { "role": "tool", "tool_call_id": "call_1", "content": "done" },
            { "role": "assistant", "content": "Done." },
        ]);
        json!({ "messages": messages }).to_string() + "\n"
    };
    let reads: String = (1..=120)
        .map(|number| transcript(number, "get_page"))
        .collect();

    let folder = Folder::new();
    for lines in [reads, transcript(121, "delete_page")] {
        let file = folder.write("runs.jsonl", lines);
        folder.run(&["import", &file]).ok();
    }
    assert_eq!(folder.rows("SELECT count(*) FROM runs"), ["121"]);
    assert_eq!(folder.run(&["findings", "--json"]).json(), json!([]));
}

#[test]
fn a_finding_selects_its_runs_and_is_in_a_backup() {
    let folder = Folder::new();
    folder.import(&eventful_runs().concat());
    let found = folder.sql("SELECT id FROM findings WHERE kind = 'shift'");
    let id = text(&found[0]["id"]);

    let listed = folder
        .run(&["runs", "--finding", &id[..6], "--limit", "500", "--json"])
        .json();
    assert_eq!(items(&listed).len(), 51);
    let cohorts = [format!("finding={id}"), format!("finding!={id}")];
    let report = folder
        .run(&["diff", &cohorts[0], &cohorts[1], "--json"])
        .report(1);
    assert_eq!(report["runs"], json!([51, 152]));
    folder
        .run(&["doctor", "--where", "finding=000000000000"])
        .fails(2, "no finding has that id");

    folder.run(&["findings", "--dismiss", id]).ok();
    let backup = Folder::new();
    folder.run(&["backup", &backup.path_argument("data")]).ok();
    assert_eq!(summary(&backup), expected_summary());
    assert_eq!(
        backup.rows("SELECT id FROM findings WHERE state = 'dismissed'"),
        [id]
    );
}

#[test]
fn the_first_findings_command_reads_the_runs_of_the_first_format() {
    let folder = golden();
    let count_backlog = || -> i64 {
        let sql = "SELECT count(*) FROM signal_backlog";
        folder
            .open_catalog()
            .query_row(sql, [], |row| row.get(0))
            .unwrap()
    };
    folder.run(&["runs"]).ok();
    assert!(count_backlog() > 0);

    folder.run(&["findings", "--json"]).json();
    assert_eq!(count_backlog(), 0);
    folder.run(&["verify"]).ok();
}

/// Runs 1 and 2 of the golden store make the same refund in the conversation `s1`.
#[test]
fn the_second_format_keeps_its_findings_and_recognises_their_writes() {
    let folder = copy_of_repository_store("tests/golden/v2");
    let listed = || folder.rows("SELECT id, state, runs FROM findings");
    assert_eq!(listed(), ["7e2f1138f3cc dismissed 1"]);

    folder.import(&run(3, 1, "new", &["issue_refund"]));
    assert_eq!(listed(), ["7e2f1138f3cc dismissed 2"]);
    folder.run(&["verify"]).ok();
}
