//! Claude Code and the Claude Agent SDK.

use serde_json::{Value, json};
use untaken_model::Run;
use untaken_testkit::import::Import;
use untaken_testkit::rows::select;
use untaken_testkit::spans::{RUN, Span, span};

use crate::records::{
    CALL_COLUMNS, SESSION, agent_runs, file, gaps, log, log_request, only_run, span_request,
    timestamp, totals,
};

fn logs(records: &[Value]) -> String {
    log_request("com.anthropic.claude_code.events", records)
}

fn prompt_log(time: u64, id: &str) -> Value {
    log(
        time,
        "user_prompt",
        json!({ "prompt.id": id, "prompt": "Tidy up" }),
    )
}

fn request_log(time: u64, source: &str) -> Value {
    let counts = json!({
        "input_tokens": time, "cache_read_tokens": 1000, "cache_creation_tokens": 2000,
        "output_tokens": 5, "duration_ms": 5, "query_source": source,
    });
    log(time, "api_request", counts)
}

fn decision_log(time: u64, decision: &str, source: &str) -> Value {
    let plain = json!({
        "tool_name": "Bash", "tool_use_id": "toolu_1", "decision": decision, "source": source,
        "tool_parameters": { "full_command": "make" },
    });
    log(time, "tool_decision", plain)
}

fn result_log(time: u64, success: bool) -> Value {
    let plain = json!({
        "tool_name": "Bash", "tool_use_id": "toolu_1", "success": success,
        "tool_input": { "command": "make" },
    });
    log(time, "tool_result", plain)
}

/// A prompt that runs `make`, and then a prompt that calls no tool.
fn session_logs() -> Vec<Value> {
    vec![
        prompt_log(0, "p1"),
        request_log(10, "sdk"),
        decision_log(20, "accept", "config"),
        result_log(30, false),
        request_log(40, "sdk"),
        prompt_log(5000, "p2"),
        request_log(5010, "sdk"),
    ]
}

fn line(time: u64, kind: &str, message: Value) -> Value {
    json!({
        "type": kind, "sessionId": SESSION, "uuid": format!("u{time}"),
        "timestamp": timestamp(time), "message": message,
    })
}

fn prompt_line(time: u64, id: &str) -> Value {
    line(time, "user", json!({ "content": "Tidy up" })).set("promptId", id)
}

fn reply_line(time: u64, block: Value) -> Value {
    let usage = json!({
        "input_tokens": time, "cache_read_input_tokens": 1000,
        "cache_creation_input_tokens": 2000, "output_tokens": 5,
    });
    line(
        time,
        "assistant",
        json!({ "id": format!("m{time}"), "usage": usage, "content": [block] }),
    )
}

fn answer_line(time: u64) -> Value {
    reply_line(time, json!({ "type": "text", "text": "Done" }))
}

fn call_line(time: u64, id: &str, name: &str, input: Value) -> Value {
    reply_line(
        time,
        json!({ "type": "tool_use", "id": id, "name": name, "input": input }),
    )
}

fn result_line(time: u64, id: &str, text: &str, is_error: bool) -> Value {
    let block =
        json!({ "type": "tool_result", "tool_use_id": id, "content": text, "is_error": is_error });
    line(time, "user", json!({ "content": [block] }))
}

/// The session of [`session_logs`].
fn session_lines() -> Vec<Value> {
    vec![
        prompt_line(0, "p1"),
        call_line(10, "toolu_1", "Bash", json!({ "command": "make" })),
        result_line(31, "toolu_1", "Exit code 2", true),
        answer_line(40),
        prompt_line(5000, "p2"),
        answer_line(5010),
    ]
}

const SESSION_TOTALS: [&str; 2] = ["success 1 2 6050 10", "success 0 1 8010 5"];

fn run_with_call(name: &str, input: Value, result: Value) -> Run {
    only_run(&file(&[
        prompt_line(0, "p1"),
        call_line(10, "toolu_1", name, input),
        result,
        answer_line(40),
    ]))
}

#[test]
fn logs_with_no_trace_id_give_one_finished_run_for_each_prompt() {
    let runs = agent_runs(&[&logs(&session_logs())]);
    assert_eq!(totals(&runs), SESSION_TOTALS);
    assert_eq!(
        select(&runs[0].actions, CALL_COLUMNS),
        ["Bash failed allow rule -"]
    );
    assert!(runs.iter().all(|run| gaps(run).is_empty()));
}

#[test]
fn the_order_in_which_logs_arrive_does_not_matter() {
    let requests: Vec<String> = session_logs().chunks(1).rev().map(logs).collect();
    let requests: Vec<&str> = requests.iter().map(String::as_str).collect();
    assert_eq!(totals(&agent_runs(&requests)), SESSION_TOTALS);
}

#[test]
fn a_verdict_has_its_source_and_only_a_persons_answer_is_an_approval() {
    for (client, decision, source, expected) in [
        ("sdk", "reject", "config", "Bash skipped deny rule -"),
        ("sdk", "reject", "hook", "Bash skipped deny hook -"),
        (
            "sdk",
            "reject",
            "user_reject",
            "Bash skipped deny user refused",
        ),
        (
            "sdk",
            "accept",
            "user_temporary",
            "Bash success approve user granted",
        ),
        (
            "sdk",
            "accept",
            "user_permanent",
            "Bash success allow rule -",
        ),
        (
            "repl_main_thread",
            "accept",
            "user_permanent",
            "Bash success approve user granted",
        ),
    ] {
        let mut records = vec![
            prompt_log(0, "p1"),
            request_log(10, client),
            decision_log(20, decision, source),
        ];
        if decision == "accept" {
            records.push(result_log(30, true));
        }
        assert_eq!(
            select(&only_run(&logs(&records)).actions, CALL_COLUMNS),
            [expected]
        );
    }
}

#[test]
fn a_call_that_was_allowed_and_has_not_ended_leaves_its_run_open() {
    let run = only_run(&logs(&session_logs()[..3]));
    assert_eq!(select(&run.actions, "status"), ["unknown"]);
    assert_eq!(totals(&[run]), ["open 1 1 3010 5"]);
}

#[test]
fn a_hole_in_the_numbers_of_the_logs_is_a_gap() {
    let numbered = |record: Value, number: u64| record.with(json!({ "event.sequence": number }));
    let records = [
        numbered(prompt_log(0, "p1"), 1),
        numbered(request_log(40, "sdk"), 5),
    ];
    assert_eq!(gaps(&only_run(&logs(&records))), ["steps_missing"]);
}

#[test]
fn an_mcp_tool_whose_name_is_withheld_is_a_gap() {
    let result = json!({ "tool_name": "mcp_tool", "tool_use_id": "toolu_1", "success": true });
    let records = [
        prompt_log(0, "p1"),
        log(30, "tool_result", result),
        request_log(40, "sdk"),
    ];
    assert!(gaps(&only_run(&logs(&records))).contains(&"unreadable".into()));
}

#[test]
fn a_command_to_the_program_is_no_run() {
    let clear = log(0, "user_prompt", json!({ "prompt": "/clear" }));
    assert!(agent_runs(&[&logs(&[clear])]).is_empty());
}

#[test]
fn a_session_counts_once_from_its_logs_and_its_file() {
    let logs = logs(&session_logs());
    let file = file(&session_lines());
    for contents in [[&logs, &file, &file], [&file, &logs, &file]] {
        let first = agent_runs(&[contents[0]]);
        let runs = agent_runs(&contents.map(String::as_str));
        assert_eq!(totals(&runs), SESSION_TOTALS);
        assert_eq!(select(&runs, "run_id"), select(&first, "run_id"));
    }
}

fn trace() -> String {
    let session = json!({ "session.id": SESSION });
    let call = json!({ "tool_name": "Bash", "tool_use_id": "toolu_1", "full_command": "make" });
    let spans = [
        span(1, 0, "claude_code.interaction", session).during(0, 50),
        span(2, 1, "claude_code.tool", call),
        span(
            3,
            2,
            "claude_code.tool.execution",
            json!({ "success": false }),
        )
        .during(21, 24),
    ];
    span_request("com.anthropic.claude_code.tracing", &spans)
}

#[test]
fn a_trace_keeps_its_id_and_a_call_fails_with_its_execution() {
    let run = only_run(&trace());
    assert_eq!(run.run_id.to_string(), RUN);
    assert_eq!(select(&run.actions, "name, status"), ["Bash failed"]);
}

#[test]
fn a_prompt_that_was_sent_as_a_trace_is_a_duplicate_in_the_file() {
    let trace = trace();
    let file = file(&session_lines());
    for contents in [[&trace, &file], [&file, &trace]] {
        let runs = Import::new()
            .add_content(contents[0])
            .settle()
            .add_content(contents[1])
            .runs();
        let mut rows = select(
            runs.iter().map(|run| &run.overview),
            "actions, duplicate_of_run_id",
        );
        rows.sort();
        assert_eq!(rows, ["0 -".into(), format!("0 {RUN}"), "1 -".into()]);
    }
}

#[test]
fn a_file_that_has_grown_adds_only_what_is_new() {
    let whole = file(&session_lines());
    let cut_in_a_line = &whole[..whole.find("Exit code").unwrap()];
    let mut import = Import::new();
    import.try_add_content(cut_in_a_line);
    assert!(gaps(&import.settle().run()).contains(&"steps_missing".into()));

    let runs = import
        .add_content(&whole)
        .settle()
        .add_content(&whole)
        .runs();
    assert_eq!(totals(&runs), SESSION_TOTALS);
    assert!(gaps(&runs[0]).is_empty());
}

#[test]
fn a_damaged_line_leaves_a_gap_in_its_own_run() {
    let lines = session_lines();
    let mut import = Import::new();
    import.try_add_content(file(&lines[..2]) + "{\"type\": \n" + &file(&lines[3..]));
    let runs = import.runs();
    assert_eq!(gaps(&runs[0]), ["steps_missing"]);
    assert!(gaps(&runs[1]).is_empty());
}

#[test]
fn the_lines_of_one_reply_are_one_model_call() {
    let second_block =
        call_line(10, "toolu_2", "Glob", json!({ "pattern": "*" })).set("timestamp", timestamp(11));
    let mut lines = session_lines();
    lines.insert(2, second_block);
    assert_eq!(
        totals(&agent_runs(&[&file(&lines)]))[0],
        "success 2 2 6050 10"
    );
}

#[test]
fn a_prompt_that_the_next_one_cut_short_is_not_open() {
    let mut lines = session_lines();
    lines.remove(3);
    assert_eq!(
        totals(&agent_runs(&[&file(&lines)]))[0],
        "partial 1 1 3010 5"
    );
}

#[test]
fn a_sub_agents_file_joins_the_prompt_that_started_it() {
    let started = result_line(35, "toolu_1", "Found it", false)
        .set("toolUseResult", json!({ "agentId": "a1" }));
    let mut lines = session_lines();
    lines[1] = call_line(10, "toolu_1", "Agent", json!({ "prompt": "Look" }));
    lines[2] = started;
    let sub_agent = [
        prompt_line(12, "p1"),
        call_line(20, "toolu_2", "Read", json!({ "file_path": "notes" })),
        result_line(
            22,
            "toolu_2",
            "Error: is the first word of this file",
            false,
        ),
        answer_line(30),
    ];
    let sub_agent = file(&sub_agent.map(|line| line.set("isSidechain", true).set("agentId", "a1")));

    let main = file(&lines);
    for contents in [[&main, &sub_agent], [&sub_agent, &main]] {
        let runs = agent_runs(&contents.map(String::as_str));
        assert_eq!(totals(&runs), ["success 2 4 12100 20", SESSION_TOTALS[1]]);
        assert_eq!(
            select(&runs[0].actions, "name, kind, status"),
            ["Agent subagent success", "Read tool success"]
        );
        assert!(gaps(&runs[0]).is_empty());
    }
}

#[test]
fn a_file_says_what_denied_a_call() {
    let error = |text: &str| result_line(30, "toolu_1", text, true);
    let nobody_to_ask = error("No").set("toolDenialKind", "user-rejected").set(
        "permissionDecision",
        json!({ "decision": "reject", "source": "config" }),
    );
    for (result, expected) in [
        (error("No permission to use it"), "Bash failed - - -"),
        (nobody_to_ask, "Bash skipped deny rule -"),
        (
            error("The user doesn't want to proceed."),
            "Bash skipped deny user refused",
        ),
        (
            error("PreToolUse:Bash hook error: no"),
            "Bash skipped deny hook -",
        ),
        (
            error("Exit code 1\nThis requires approval"),
            "Bash failed - - -",
        ),
    ] {
        let run = run_with_call("Bash", json!({ "command": "make" }), result);
        assert_eq!(select(&run.actions, CALL_COLUMNS), [expected]);
    }
}

#[test]
fn a_command_is_a_read_only_if_all_of_it_plainly_is() {
    for (input, expected) in [
        (json!({ "command": "ls | wc -l" }), "read success"),
        (json!({ "command": "ls && rm notes" }), "unknown success"),
        (
            json!({ "command": "cat notes…[900 chars]" }),
            "unknown success",
        ),
        (
            json!({ "command": "make", "run_in_background": true }),
            "unknown unknown",
        ),
    ] {
        let run = run_with_call("Bash", input, result_line(30, "toolu_1", "", false));
        assert_eq!(select(&run.actions, "effect, status"), [expected]);
    }
}

#[test]
fn nothing_personal_is_readable_in_the_rows() {
    for input in [
        json!({ "file_path": "/home/okonkwo/notes.txt", "content": "okonkwo" }),
        json!({ "file_path": "C:\\Users\\okonkwo\\notes.txt" }),
        json!({ "command": "ls /Users/okonkwo" }),
        json!({ "command": "mail okonkwo@example.com", "path": "/Users/okonkwo" }),
    ] {
        let result = result_line(30, "toolu_1", "/home/okonkwo", false).set("cwd", "/home/okonkwo");
        let rows = serde_json::to_string(&run_with_call("Write", input, result)).unwrap();
        assert!(
            !rows.contains("okonkwo") && !rows.contains("Tidy"),
            "{rows}"
        );
    }
}

#[test]
fn prompts_under_an_applications_span_stay_in_its_trace() {
    let prompt = |number| {
        span(
            number,
            1,
            "claude_code.interaction",
            json!({ "session.id": SESSION }),
        )
    };
    let call = |number, parent| {
        span(
            number,
            parent,
            "claude_code.tool",
            json!({ "tool_name": "Read" }),
        )
    };
    let spans = [
        prompt(2).during(20, 39),
        call(3, 2),
        prompt(4).during(40, 59),
        call(5, 4),
    ];
    let agent = span_request("com.anthropic.claude_code.tracing", &spans);
    let application = span_request("shop", &[span(1, 0, "handle", json!({})).during(0, 99)]);

    let runs = agent_runs(&[&agent, &application]);
    assert_eq!(select(&runs, "run_id"), [RUN]);
    assert_eq!(totals(&runs), ["success 2 0 - -"]);
}
