//! Tools that the provider ran, which only the model's reply shows.

use serde_json::{Value, json};
use untaken_testkit::import::{Import, assemble};
use untaken_testkit::rows::select;
use untaken_testkit::spans::{agent, chat, tool};

/// Checks the actions of a reply with these blocks, both in a span and in a transcript.
#[track_caller]
fn check(blocks: Value, expected: &[&str]) {
    let reply = json!({ "role": "assistant", "content": blocks });
    let model_call = chat(3, json!({ "gen_ai.output.messages": [reply] }));
    // A run that has spans for its own tools still has none for the provider's.
    let own_tool = tool(2, "get_time", json!({}), json!("noon"));
    let run = assemble(&[agent(), own_tool, model_call]);
    assert_eq!(select(&run.actions[1..], "name, status"), expected);

    let transcript = json!({ "messages": [{ "role": "user", "content": "Go" }, reply] });
    let run = Import::new().add_content(transcript.to_string()).run();
    assert_eq!(select(&run.actions, "name, status"), expected);
}

#[test]
fn openais_are_actions() {
    let items = json!([
        { "type": "file_search_call", "id": "fs_1", "status": "completed", "queries": ["fees"] },
        { "type": "code_interpreter_call", "id": "ci_1", "status": "failed", "code": "1/0" },
        { "type": "image_generation_call", "id": "ig_1", "status": "generating" },
        { "type": "mcp_call", "id": "mcp_1", "name": "drop_table", "arguments": "{}", "error": "No" },
        { "type": "mcp_list_tools", "id": "mcpl_1", "tools": [] },
    ]);
    let expected = [
        "file_search success",
        "code_interpreter failed",
        "image_generation unknown",
        "drop_table failed",
    ];
    check(items, &expected);
}

#[test]
fn anthropics_are_actions() {
    let error =
        json!({ "type": "web_search_tool_result_error", "error_code": "max_uses_exceeded" });
    let exit = json!({ "type": "bash_code_execution_result", "stdout": "", "return_code": 2 });
    let blocks = json!([
        { "type": "server_tool_use", "id": "a", "name": "web_search", "input": {} },
        { "type": "web_search_tool_result", "tool_use_id": "a", "content": error },
        { "type": "server_tool_use", "id": "b", "name": "bash_code_execution", "input": {} },
        { "type": "bash_code_execution_tool_result", "tool_use_id": "b", "content": exit },
        { "type": "mcp_tool_use", "id": "c", "name": "send_email", "input": {} },
        { "type": "mcp_tool_result", "tool_use_id": "c", "content": "Sent" },
        { "type": "server_tool_use", "id": "d", "name": "web_fetch", "input": {} },
    ]);
    check(
        blocks,
        &[
            "web_search failed",
            "bash_code_execution failed",
            "send_email success",
            "web_fetch unknown",
        ],
    );
}

#[test]
fn geminis_are_actions() {
    let parts = json!([
        { "executableCode": { "language": "PYTHON", "code": "1/0" } },
        { "codeExecutionResult": { "outcome": "OUTCOME_FAILED" } },
        { "executable_code": { "language": "PYTHON", "code": "print(1)" } },
        { "code_execution_result": { "outcome": "OUTCOME_OK", "output": "1" } },
        { "toolCall": { "id": "t1", "toolType": "url_context", "args": {} } },
        { "toolResponse": { "id": "t1", "response": { "pages": 1 } } },
    ]);
    check(
        parts,
        &[
            "code_execution failed",
            "code_execution success",
            "url_context success",
        ],
    );
}

#[test]
fn a_built_in_tool_that_the_application_runs_is_an_action_of_a_transcript() {
    let output = json!([{ "stdout": "", "outcome": { "type": "exit", "exit_code": 1 } }]);
    let transcript = json!({ "messages": [
        { "role": "user", "content": "Go" },
        { "type": "shell_call", "call_id": "c1", "action": { "commands": ["make"] } },
        { "type": "shell_call_output", "call_id": "c1", "output": output },
    ] });
    let run = Import::new().add_content(transcript.to_string()).run();
    assert_eq!(select(&run.actions, "name, status"), ["shell failed"]);
}

#[test]
fn a_result_that_the_provider_kept_back_has_an_unknown_use() {
    let search = json!({ "type": "web_search_call", "id": "ws_1", "status": "completed" });
    let run = assemble(&[chat(2, json!({ "gen_ai.output.messages": [search] }))]);
    assert_eq!(select(&run.actions, "result_use"), ["unknown"]);
}
