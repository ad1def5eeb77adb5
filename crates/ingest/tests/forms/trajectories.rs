//! ATIF, SWE-agent and mini-SWE-agent.

use serde_json::{Value, json};
use untaken_testkit::rows::cells;

use crate::helpers::{import, import_damaged, is_marked_incomplete, summary};

fn atif(tool: &str) -> Value {
    json!({
        "schema_version": "ATIF-v1.7", "session_id": "s-1", "agent": { "name": "coder" },
        "steps": [
            { "step_id": 1, "source": "user", "message": "Tidy up" },
            {
                "step_id": 2, "source": "agent", "message": "",
                "tool_calls": [{ "tool_call_id": "c1", "function_name": tool, "arguments": {} }],
                "observation": { "results": [{ "source_call_id": "c1", "content": "Done" }] },
                "metrics": { "prompt_tokens": 100, "completion_tokens": 10 },
            },
        ],
    })
}

fn atif_with(pointer: &str, key: &str, value: Value) -> Value {
    let mut trajectory = atif("delete_file");
    trajectory.pointer_mut(pointer).unwrap()[key] = value;
    trajectory
}

const RESULT: &str = "/steps/1/observation/results/0";

#[test]
fn an_atif_step_gives_its_model_call_and_its_tool_calls() {
    for (trajectory, expected) in [
        (atif("delete_file"), "1 100 10: delete_file success"),
        (
            atif_with(RESULT, "source_call_id", Value::Null),
            "1 100 10: delete_file success",
        ),
        (
            atif_with(RESULT, "extra", json!({ "tool_result_is_error": true })),
            "1 100 10: delete_file failed",
        ),
        (
            atif_with("/steps/1", "observation", Value::Null),
            "1 100 10: delete_file unknown",
        ),
        (
            atif_with("/steps/1", "llm_call_count", json!(0)),
            "0 - -: delete_file success",
        ),
        (
            atif_with("/steps/1", "is_copied_context", json!(true)),
            "0 - -: ",
        ),
    ] {
        let run = import(trajectory);
        assert_eq!(summary(&run), expected);
        assert!(!is_marked_incomplete(&run));
    }
}

#[test]
fn an_embedded_sub_agent_is_part_of_the_run() {
    let mut trajectory = atif_with(
        RESULT,
        "subagent_trajectory_ref",
        json!([{ "trajectory_id": "sub" }]),
    );
    trajectory["subagent_trajectories"] = json!([atif("send_email")]);
    trajectory["subagent_trajectories"][0]["trajectory_id"] = json!("sub");
    let run = import(trajectory);
    assert_eq!(cells(&run.overview, "model_calls, input_tokens"), "2 200");
    assert!(summary(&run).contains("send_email success") && !is_marked_incomplete(&run));
}

#[test]
fn what_an_atif_file_does_not_spell_out_leaves_a_gap() {
    for trajectory in [
        atif_with(
            RESULT,
            "subagent_trajectory_ref",
            json!([{ "trajectory_path": "sub.json" }]),
        ),
        atif_with("", "continued_trajectory_ref", json!("next.json")),
        atif_with("/steps/1", "tool_calls", Value::Null),
    ] {
        assert!(is_marked_incomplete(&import(trajectory)));
    }
}

#[test]
fn an_atif_call_without_a_name_refuses_the_trajectory() {
    let (runs, errors) = import_damaged(atif("").to_string());
    assert!(runs.is_empty());
    assert!(
        errors[0].contains("an ATIF trajectory, but its `function_name`"),
        "{errors:?}"
    );
}

fn swe_agent() -> Value {
    let reply = |name: &str, action: &str| {
        let call = json!({ "id": "same", "function": { "name": name, "arguments": "{}" } });
        json!({ "role": "assistant", "action": action, "tool_calls": [call] })
    };
    json!({
        "trajectory": [
            { "action": "edit 1:1", "observation": "Your proposed edit has introduced new syntax error(s)." },
            { "action": "edit 1:1", "observation": "File updated." },
            { "action": "", "observation": "", "response": "Hmm" },
            { "action": "rm notes.txt\n", "observation": "" },
        ],
        "history": [{ "role": "user", "content": "Fix it" }, reply("edit", "edit 1:1"), reply("edit", "edit 1:1")],
        "info": { "exit_status": "submitted" },
    })
}

#[test]
fn each_swe_agent_action_is_a_call_although_ids_repeat() {
    for content in [
        swe_agent(),
        json!({ "attempts": [swe_agent()], "info": {} }),
    ] {
        let run = import(content);
        assert_eq!(
            summary(&run),
            "4 - -: edit failed, edit success, bash success"
        );
        assert!(!is_marked_incomplete(&run));
    }
}

#[test]
fn a_swe_agent_run_that_has_not_exited_is_incomplete() {
    let mut trajectory = swe_agent();
    trajectory["info"] = json!({});
    assert!(is_marked_incomplete(&import(trajectory)));
}

fn mini_swe_agent(reply: &str, answer: &str) -> Value {
    json!([
        { "role": "user", "content": "Fix it" },
        { "role": "assistant", "content": "```bash\nls\n```" },
        { "role": "user", "content": "<returncode>0</returncode>\n<output>\n</output>" },
        { "role": "assistant", "content": reply },
        { "role": "user", "content": answer },
    ])
}

#[test]
fn a_command_in_a_code_fence_is_a_call_with_its_return_code() {
    let fenced = "Next:\n```mswea_bash_command\nrm a\n```";
    for (reply, answer, second_call) in [
        (fenced, "<returncode>0</returncode>", ", bash success"),
        (fenced, "<returncode>2</returncode>", ", bash failed"),
        (fenced, "Command not executed.", ", bash unknown"),
        (
            "<run>rm a</run>",
            "<returncode>0</returncode>",
            ", bash success",
        ),
        (
            "```bash\na\n```\n```bash\nb\n```",
            "Give exactly one action.",
            "",
        ),
    ] {
        let run = import(mini_swe_agent(reply, answer));
        assert_eq!(summary(&run), format!("2 - -: bash success{second_call}"));
    }
}

#[test]
fn a_code_fence_in_an_ordinary_chat_is_only_text() {
    let chat = json!([
        { "role": "user", "content": "How do I list files?" },
        { "role": "assistant", "content": "```bash\nls\n```" },
        { "role": "user", "content": "Thanks" },
    ]);
    assert_eq!(summary(&import(chat)), "1 - -: ");
}

#[test]
fn finding_commands_does_not_change_a_transcripts_run_id() {
    let run = import(mini_swe_agent("Done", "Bye"));
    assert_eq!(run.run_id.to_string(), "6d76dee10828521872a46dc93fe237d8");
}

#[test]
fn a_bare_list_is_never_stored_without_the_elements_that_are_not_understood() {
    let list = json!([{ "role": "user", "content": "Hi" }, { "did": "a refund" }]);
    let (runs, errors) = import_damaged(list.to_string());
    assert!(errors[0].contains("message 2 has no `role`"), "{errors:?}");
    assert!(runs.iter().all(is_marked_incomplete));
}
