//! Codex.

use serde_json::{Value, json};
use untaken_testkit::rows::select;

use crate::records::{
    CALL_COLUMNS, SESSION, agent_runs, file, log, log_request, only_run, timestamp, totals,
};

const FAILED_OUTPUT: &str = "Wall time: 1 seconds\nProcess exited with code 2\nOutput:\nno rule";

fn logs(records: &[Value]) -> String {
    log_request("codex_otel", records)
}

fn reply_log(time: u64) -> Value {
    let counts = json!({ "input_token_count": time.to_string(), "output_token_count": "5" });
    log(time, "codex.sse_event", counts)
}

fn call_log(time: u64, name: &str, mut plain: Value) -> Value {
    plain["tool_name"] = "exec_command".into();
    plain["call_id"] = "call_1".into();
    log(time, name, plain)
}

fn result_log(success: bool, output: &str) -> Value {
    let plain = json!({ "success": success, "arguments": { "cmd": "make" }, "output": output });
    call_log(30, "codex.tool_result", plain)
}

fn prompt_log(time: u64) -> Value {
    log(time, "codex.user_prompt", json!({ "prompt": "Build it" }))
}

fn line(time: u64, kind: &str, payload: Value) -> Value {
    json!({ "timestamp": timestamp(time), "type": kind, "payload": payload })
}

fn count_line(time: u64, input: u64) -> Value {
    let usage = json!({ "input_tokens": input, "output_tokens": 5 });
    let info = json!({ "last_token_usage": usage, "total_token_usage": { "total_tokens": input } });
    line(
        time,
        "event_msg",
        json!({ "type": "token_count", "info": info }),
    )
}

fn session_lines(output: &str) -> Vec<Value> {
    let prompt = json!({ "type": "user_message", "message": "Build it" });
    let call = json!({ "type": "function_call", "name": "exec_command", "call_id": "call_1", "arguments": r#"{"cmd":"make"}"# });
    let result = json!({ "type": "function_call_output", "call_id": "call_1", "output": output });
    vec![
        line(0, "session_meta", json!({ "id": SESSION })),
        line(
            1,
            "turn_context",
            json!({ "sandbox_policy": { "type": "workspace-write" } }),
        ),
        line(2, "event_msg", prompt.clone()),
        line(10, "response_item", call),
        count_line(11, 10),
        line(31, "response_item", result),
        count_line(41, 40),
        line(5002, "event_msg", prompt),
        count_line(5003, 40),
        count_line(5011, 5010),
    ]
}

const SESSION_TOTALS: [&str; 2] = ["success 1 2 50 10", "success 0 1 5010 5"];

#[test]
fn a_session_counts_once_although_its_sources_share_no_id_for_a_prompt() {
    let first = [
        prompt_log(0),
        reply_log(10),
        result_log(true, FAILED_OUTPUT),
        reply_log(40),
    ];
    let second = logs(&[prompt_log(5000), reply_log(5010)]);
    let first = logs(&first);
    let file = file(&session_lines(FAILED_OUTPUT));
    for contents in [
        vec![&first, &second],
        vec![&file],
        vec![&first, &second, &file, &file],
        vec![&file, &second, &first, &file],
        vec![&second, &file],
    ] {
        let contents: Vec<&str> = contents.into_iter().map(String::as_str).collect();
        let runs = agent_runs(&contents);
        assert_eq!(totals(&runs), SESSION_TOTALS);
        assert_eq!(select(&runs[0].actions, "status"), ["failed"]);
    }
}

#[test]
fn logs_say_how_a_command_ended_and_what_stopped_it() {
    let decision = |decision: &str, source: &str| {
        call_log(
            20,
            "codex.tool_decision",
            json!({ "decision": decision, "source": source }),
        )
    };
    let sandbox = call_log(25, "codex.sandbox_outcome", json!({ "outcome": "denied" }));
    let echoes_a_code = "Exit code: 0\nOutput:\nProcess exited with code 1";
    let running = "Wall time: 9 seconds\nProcess running with session ID 7\nOutput:\n";
    for (steps, expected) in [
        (
            vec![
                decision("approved", "User"),
                result_log(true, echoes_a_code),
            ],
            "success approve user granted",
        ),
        (
            vec![decision("denied", "User"), result_log(false, "no")],
            "skipped deny user refused",
        ),
        (
            vec![
                decision("approved", "Config"),
                sandbox.clone(),
                result_log(true, FAILED_OUTPUT),
            ],
            "failed deny sandbox -",
        ),
        (
            vec![result_log(false, "exec_command failed: Rejected(\"no\")")],
            "skipped deny rule -",
        ),
        (
            vec![
                decision("approved", "User"),
                sandbox,
                result_log(true, echoes_a_code),
            ],
            "success approve user granted",
        ),
        (vec![result_log(true, running)], "unknown - - -"),
    ] {
        let records = [vec![prompt_log(0), reply_log(10)], steps].concat();
        let run = only_run(&logs(&records));
        assert_eq!(
            select(&run.actions, CALL_COLUMNS),
            [format!("exec_command {expected}")]
        );
    }
}

#[test]
fn a_file_shows_the_sandbox_only_by_the_commands_error() {
    let runs = agent_runs(&[&file(&session_lines(
        "Exit code: 1\nOutput:\nRead-only file system",
    ))]);
    assert_eq!(
        select(&runs[0].actions, CALL_COLUMNS),
        ["exec_command failed deny sandbox -"]
    );
    assert!(runs[0].actions[0].is_inferred("policy_source"));
}

#[test]
fn a_forks_copy_of_its_parent_is_not_counted_again() {
    let parent = session_lines(FAILED_OUTPUT);
    let header = line(9000, "session_meta", json!({ "id": "01900000-2000" }));
    let mut fork = vec![header, parent[0].clone()];
    fork.extend_from_slice(&parent[2..]);
    fork.extend([
        line(
            9001,
            "event_msg",
            json!({ "type": "task_started", "turn_id": "01900000-2001" }),
        ),
        line(
            9002,
            "event_msg",
            json!({ "type": "user_message", "message": "Again" }),
        ),
        count_line(9010, 9010),
    ]);
    assert_eq!(totals(&agent_runs(&[&file(&fork)])), ["success 0 1 9010 5"]);
}
