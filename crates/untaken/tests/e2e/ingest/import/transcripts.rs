//! Chat transcripts, as each provider and library writes them.

use serde_json::{Value, json};

use super::{import_content, tool_call, transcript};
use crate::harness::Folder;

fn store_with_a_transcript() -> Folder {
    let folder = Folder::new();
    import_content(&folder, transcript("chat-1").to_string());
    folder
}

#[test]
fn a_transcript_with_repeated_and_absent_call_ids_keeps_every_call() {
    let folder = store_with_a_transcript();
    assert_eq!(
        folder.rows("SELECT name, status, error_class, upstream_ms FROM actions ORDER BY position"),
        [
            "get_order success - -",
            "cancel_item failed conflict -",
            "get_a success - -",
            "get_b failed - -",
            "get_c unknown - -"
        ]
    );
}

#[test]
fn a_transcripts_id_is_its_session_and_what_it_lacks_is_null() {
    let folder = store_with_a_transcript();
    assert_eq!(
        folder.rows("SELECT session, started_at, input_tokens, commitment_span_id FROM runs"),
        ["chat-1 - - -"]
    );
}

#[test]
fn an_argument_is_traced_to_the_message_that_it_came_from() {
    let folder = store_with_a_transcript();
    assert_eq!(
        folder.rows("SELECT argument, source FROM influences ORDER BY 1"),
        ["item_id action", "order_id user"]
    );
}

#[test]
fn a_tool_that_is_offered_and_never_called_is_an_unselected_candidate() {
    let folder = store_with_a_transcript();
    assert_eq!(
        folder.rows("SELECT DISTINCT selected FROM candidates WHERE name = 'send_email'"),
        ["false"]
    );
}

#[test]
fn the_raw_record_has_the_first_message_and_the_last() {
    let folder = store_with_a_transcript();
    let run_ids = folder.rows("SELECT run_id FROM runs");
    folder
        .run(&["show", "--raw", &run_ids[0]])
        .prints(0, "Be brief.")
        .prints(0, "Never mind");
}

#[test]
fn anthropic_messages_are_a_transcript_too() {
    let tool_use = |id, name, input| {
        json!({ "role": "assistant", "content": [
            { "type": "thinking", "thinking": "hm" },
            { "type": "tool_use", "id": id, "name": name, "input": input },
        ] })
    };
    let tool_result = |id, content, is_error| {
        json!({ "role": "user", "content": [
            { "type": "tool_result", "tool_use_id": id, "content": content, "is_error": is_error },
        ] })
    };
    let order = json!([{ "type": "text", "text": r#"{"order_id": "W-1001"}"# }]);
    let messages = json!([
        { "role": "user", "content": [{ "type": "text", "text": "Refund me" }] },
        tool_use("toolu_1", "get_order", json!({})),
        tool_result("toolu_1", order, false),
        tool_use("toolu_2", "refund_order", json!({ "order_id": "W-1001" })),
        tool_result("toolu_2", json!("closed"), true),
    ]);
    let folder = Folder::new();

    import_content(&folder, json!({ "messages": messages }).to_string());

    assert_eq!(
        folder.rows("SELECT call_id, status, result_use, rationale FROM actions ORDER BY position"),
        ["toolu_1 success used -", "toolu_2 failed - -"]
    );
}

#[test]
fn calls_under_other_roles_and_a_providers_own_tools_are_kept() {
    let get_order = tool_call("c1", "get_order", json!({ "order_id": "W-1001" }));
    let web_search = json!([
        {
            "type": "server_tool_use", "id": "srvtoolu_1", "name": "web_search",
            "input": { "query": "x" },
        },
        {
            "type": "web_search_tool_result", "tool_use_id": "srvtoolu_1", "content": [],
            "is_error": true,
        },
    ]);
    let messages = json!([
        { "role": "Human", "content": "Order W-1001" },
        { "role": " model ", "tool_calls": [get_order] },
        { "role": "TOOL", "tool_call_id": "c1", "content": "fine" },
        { "role": "helper", "content": web_search },
    ]);
    let folder = Folder::new();

    import_content(
        &folder,
        format!(r#"{{"score": NaN, "messages": {messages}}}"#),
    );

    assert_eq!(
        folder.rows("SELECT name, status FROM actions ORDER BY position"),
        ["get_order success", "web_search failed"]
    );
    assert_eq!(folder.rows("SELECT source FROM influences"), ["user"]);
}

/// A transcript that offers two of OpenAI's custom tools and makes this one call.
fn transcript_with_custom_tools(call: Value) -> String {
    let tools = json!([
        { "type": "custom", "custom": { "name": "issue_refund" } },
        { "custom": { "name": "decline" } },
    ]);
    let messages = json!([{ "role": "assistant", "tool_calls": [call] }]);
    json!({ "tools": tools, "messages": messages }).to_string()
}

#[test]
fn a_custom_tools_call_is_read() {
    let folder = Folder::new();
    let custom = json!({ "name": "issue_refund", "input": "ORD-12345" });
    let call = json!({ "id": "c", "type": "custom", "custom": custom });

    import_content(&folder, transcript_with_custom_tools(call));

    assert_eq!(
        folder.rows("SELECT name, args FROM actions"),
        [r#"issue_refund "ORD-12345""#]
    );
    assert_eq!(
        folder.rows("SELECT name FROM candidates WHERE NOT selected"),
        ["decline"]
    );
}

#[test]
fn a_call_with_no_name_is_refused() {
    let folder = Folder::new();
    let call = json!({ "id": "c", "tool": "issue_refund" });
    let file = folder.write("unknown.json", transcript_with_custom_tools(call));
    folder
        .run(&["import", &file])
        .fails(2, "a tool call in message 1 has no `name`");
}

/// Eight lists of messages, each of which calls `refund` once and gets its result. The last one
/// also has a call to `notify`, which fails.
fn forms_of_a_refund_call(input: &Value, output: &Value) -> Vec<Value> {
    let openai_call = tool_call("c", "refund", input.clone());
    let tool_message = json!({ "role": "tool", "tool_call_id": "c", "content": output });
    let langchain_call = json!({ "id": "c", "name": "refund", "args": input });
    let anthropic_block =
        json!({ "type": "tool_use", "id": "c", "name": "refund", "input": input });
    let vercel_invocation = json!({
        "state": "result", "toolCallId": "c", "toolName": "refund", "args": input, "result": output,
    });
    let vercel_part = json!({
        "type": "tool-refund", "toolCallId": "c", "state": "output-available",
        "input": input, "output": output,
    });
    vec![
        json!([
            { "role": "assistant", "toolCalls": [openai_call] },
            { "role": "tool", "toolCallId": "c", "content": output },
        ]),
        json!([
            { "role": "assistant", "additional_kwargs": { "tool_calls": [openai_call] } },
            tool_message,
        ]),
        json!([
            { "role": "assistant", "content": [anthropic_block], "tool_calls": [langchain_call] },
            tool_message,
        ]),
        json!([
            { "type": "ai", "tool_calls": [langchain_call] },
            { "type": "tool", "tool_call_id": "c", "content": output },
        ]),
        json!([{
            "role": "assistant",
            "parts": [{ "type": "step-start" }, vercel_part, { "type": "text", "text": "Done" }],
        }]),
        json!([{ "role": "assistant", "toolInvocations": [vercel_invocation] }]),
        json!([{
            "role": "assistant",
            "toolInvocations": [vercel_invocation],
            "parts": [{ "toolInvocation": vercel_invocation }],
        }]),
        json!([
            { "type": "reasoning", "summary": [] },
            {
                "type": "function_call", "call_id": "c", "name": "refund",
                "arguments": input.to_string(),
            },
            { "type": "function_call", "call_id": "d", "name": "notify", "arguments": "{}" },
            { "type": "function_call_output", "call_id": "d", "output": "Error: no" },
            { "type": "function_call_output", "call_id": "c", "output": output.to_string() },
        ]),
    ]
}

#[test]
fn each_librarys_form_of_a_call_is_one_action_with_its_result() {
    let input = json!({ "order_id": "ORD-1001" });
    let output = json!({ "refund_id": "RF-2002" });
    let mut forms = forms_of_a_refund_call(&input, &output);
    forms.push(json!([{ "role": "assistant", "content": [
        { "type": "server_tool_use", "id": "s", "name": "web_search", "input": {} },
        {
            "type": "web_search_tool_result", "tool_use_id": "s",
            "content": { "type": "web_search_tool_result_error" },
        },
    ] }]));
    let transcripts: Value = forms
        .iter()
        .enumerate()
        .map(|(id, messages)| json!({ "id": id, "messages": messages }))
        .collect();
    let folder = Folder::new();

    import_content(&folder, transcripts.to_string());

    assert_eq!(
        folder.rows("SELECT name, status, count(*) FROM actions GROUP BY 1, 2 ORDER BY 1"),
        ["notify failed 1", "refund success 8", "web_search failed 1"]
    );
    assert_eq!(
        folder.rows("SELECT DISTINCT args, result_summary FROM actions WHERE name = 'refund'"),
        [format!("{input} {output}")]
    );
}

/// Two integers that need more than 64 bits, and that a float cannot tell apart.
const LONG_AMOUNTS: [&str; 2] = ["25000000000000000001", "25000000000000000002"];

/// A store with a run for each of [`LONG_AMOUNTS`], and the ids of those runs in the same order.
fn store_with_long_amounts() -> (Folder, [String; 2]) {
    let folder = Folder::with_config("[actions]\nirreversible = ['send']");
    for amount in LONG_AMOUNTS {
        // This is built as text, because a `Value` would round the amount.
        let input = format!(r#"{{"amount": {amount}, "memo": "rent"}}"#);
        let call = format!(r#"{{"type": "tool_use", "name": "send", "input": {input}}}"#);
        let message = format!(r#"{{"role": "assistant", "content": [{call}]}}"#);
        import_content(
            &folder,
            format!(r#"{{"id": "one", "messages": [{message}]}}"#),
        );
    }
    let run_ids = folder.rows("SELECT run_id FROM actions ORDER BY args");
    (folder, run_ids.try_into().unwrap())
}

#[test]
fn an_integer_past_64_bits_is_shown_with_all_its_digits() {
    let (folder, [run_id, _]) = store_with_long_amounts();
    let amount = LONG_AMOUNTS[0];
    folder
        .run(&["show", &run_id])
        .prints(0, &format!("send(amount: {amount},"));
    let shown = folder.run(&["show", &run_id, "--raw", "--json"]).json();
    assert!(shown["raw"].to_string().contains(amount));
}

#[test]
fn integers_past_64_bits_that_differ_in_the_last_digit_differ_in_a_diff() {
    let (folder, [first, second]) = store_with_long_amounts();
    for command in [
        &["diff", &first, &second][..],
        &["diff", &first, &second, "--writes"],
    ] {
        folder
            .run(command)
            .prints(1, LONG_AMOUNTS[0])
            .prints(1, LONG_AMOUNTS[1]);
    }
}

#[test]
fn an_integer_past_64_bits_keeps_its_digits_in_an_erased_record() {
    let (folder, [_, run_id]) = store_with_long_amounts();
    folder.run(&["maintain"]).ok();
    folder.run(&["erase", "--yes", &run_id]).ok();
    folder
        .run(&["show", &run_id])
        .prints(0, &format!("amount: {}, memo: <erased>", LONG_AMOUNTS[1]));
}

#[test]
fn a_gates_period_counts_a_transcript_from_its_import() {
    let folder = store_with_a_transcript();
    let rules = folder.write("rules.toml", "[[rule]]\nnever = 'cancel_item'");
    for (period, exit_code) in [("since=1d", 1), ("until=1d", 3)] {
        folder
            .run(&["gate", &rules, "--where", period])
            .prints(exit_code, "");
    }
}

#[test]
fn an_exports_period_counts_a_transcript_from_its_import() {
    let folder = store_with_a_transcript();
    for (bound, row_counts) in [("since", [1, 5, 1]), ("until", [0, 0, 0])] {
        let output_folder = folder.path(bound);
        let output_path = output_folder.to_str().unwrap();
        let period = format!("--{bound}=1d");
        folder
            .run(&["export", "--format", "jsonl", &period, "-o", output_path])
            .ok();

        for (table, row_count) in ["runs", "actions", "cold_actions"]
            .into_iter()
            .zip(row_counts)
        {
            let file = output_folder.join(format!("{table}/{table}.jsonl"));
            let rows = std::fs::read_to_string(file).unwrap();
            assert_eq!(rows.lines().count(), row_count, "{table} with {period}");
            assert!(!rows.contains("arrived_at"), "{table} with {period}");
        }
    }
}
