//! Gemini CLI.

use serde_json::{Value, json};
use untaken_testkit::import::Import;
use untaken_testkit::rows::select;
use untaken_testkit::spans::{Span, span};

use crate::records::{
    CALL_COLUMNS, SESSION, agent_runs, file, gaps, log, log_request, only_run, span_request,
    timestamp, totals,
};

fn reply_log(time: u64) -> Value {
    let counts = json!({
        "input_token_count": time, "output_token_count": 5, "thoughts_token_count": 2, "duration_ms": 5,
    });
    log(time, "gemini_cli.api_response", counts)
}

fn logs_with_call(mut call: Value) -> String {
    call["function_name"] = "run_shell_command".into();
    call["function_args"] = json!({ "command": "make" });
    let prompt = log(0, "gemini_cli.user_prompt", json!({ "prompt": "Build it" }));
    log_request(
        "gemini-cli",
        &[
            prompt,
            reply_log(15),
            log(26, "gemini_cli.tool_call", call),
            reply_log(45),
        ],
    )
}

fn messages() -> Vec<Value> {
    let message = |time: u64, kind: &str, content: &str| json!({ "id": format!("m{time}"), "timestamp": timestamp(time), "type": kind, "content": content });
    let reply = |time: u64, content: &str| {
        message(time, "gemini", content).set(
            "tokens",
            json!({ "input": time, "output": 5, "thoughts": 2 }),
        )
    };
    let call = json!({ "id": "run_shell_command__fc_1", "name": "run_shell_command", "args": { "command": "make" } });
    let response = json!({ "response": { "output": "Output: no rule\nExit Code: 2" } });
    let ended = call
        .clone()
        .set("status", "success")
        .set("result", json!([{ "functionResponse": response }]));
    vec![
        message(1, "user", "<session_context>"),
        message(3, "user", "Build it"),
        reply(15, ""),
        reply(15, "").set("toolCalls", json!([call])),
        reply(15, "").set("toolCalls", json!([ended])),
        reply(45, "It failed"),
    ]
}

fn header() -> Value {
    json!({ "sessionId": SESSION, "projectHash": "0" })
}

#[test]
fn many_small_traces_the_logs_and_the_file_are_one_run() {
    let session = json!({ "gen_ai.conversation.id": SESSION });
    let call = json!({ "gen_ai.tool.name": "run_shell_command", "gen_ai.tool.call_id": "run_shell_command__fc_1" });
    let spans = [
        span(1, 0, "llm_call", session.clone()).in_run(1),
        span(2, 0, "tool_call", call)
            .with(session.clone())
            .in_run(2),
        span(4, 0, "llm_call", session).in_run(3),
    ];
    let spans = span_request("gemini-cli", &spans);
    let logs = logs_with_call(json!({ "success": true, "metadata": { "exitCode": 2 } }));
    let lines = file(&[vec![header()], messages()].concat());
    let document = header().set("messages", messages()).to_string();

    for contents in [
        vec![&logs],
        vec![&spans, &logs],
        vec![&lines],
        vec![&document],
        vec![&lines, &spans, &logs],
    ] {
        let contents: Vec<&str> = contents.into_iter().map(String::as_str).collect();
        let runs = agent_runs(&contents);
        assert_eq!(totals(&runs), ["success 1 2 60 14"]);
        assert_eq!(select(&runs[0].actions, "status"), ["failed"]);
        assert!(gaps(&runs[0]).is_empty());
    }
}

#[test]
fn an_accepted_call_is_not_taken_for_a_persons_yes() {
    for (call, expected) in [
        (
            json!({ "success": true, "decision": "accept", "interactive": false }),
            "success allow rule -",
        ),
        (
            json!({ "success": true, "decision": "accept", "interactive": true }),
            "success allow - -",
        ),
        (
            json!({ "success": true, "decision": "modify" }),
            "success approve user granted",
        ),
        (
            json!({ "success": false, "decision": "reject" }),
            "skipped deny user refused",
        ),
        (
            json!({ "success": false, "error_type": "policy_violation" }),
            "skipped deny rule -",
        ),
    ] {
        let run = only_run(&logs_with_call(call));
        assert_eq!(
            select(&run.actions, CALL_COLUMNS),
            [format!("run_shell_command {expected}")]
        );
    }
}

#[test]
fn the_list_of_prompts_beside_the_session_files_is_not_taken_for_one() {
    let list =
        json!([{ "sessionId": SESSION, "messageId": 0, "type": "user", "message": "Hello" }]);
    let errors = Import::new().try_add_content(list.to_string());
    assert!(
        !errors[0]
            .to_string()
            .contains("coding agent's session file, but")
    );
}
