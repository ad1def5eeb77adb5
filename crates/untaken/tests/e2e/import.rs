//! Every form of file, as people really save them.

use serde_json::{Value, json};

use crate::harness::{Capture, Folder, gzip, items};
use crate::spans::*;

fn call(id: Value, name: &str, arguments: Value) -> Value {
    json!({ "id": id, "type": "function", "function": { "name": name, "arguments": arguments.to_string() } })
}

fn transcript(id: &str) -> Value {
    json!({ "id": id, "tools": [{ "type": "function", "function": { "name": "get_order" } }, { "name": "send_email" }], "messages": [
        { "role": "system", "content": "Be brief." },
        { "role": "user", "content": "Cancel order W-1001 for Zoë" },
        { "role": "assistant", "content": null, "tool_calls": [call("call_0".into(), "get_order", json!({ "order_id": "W-1001" }))] },
        { "role": "tool", "tool_call_id": "call_0", "content": r#"{"item_id": "IT-77001"}"# },
        { "role": "assistant", "content": null, "tool_calls": [call("call_0".into(), "cancel_item", json!({ "item_id": "IT-77001" }))] },
        { "role": "tool", "tool_call_id": "call_0", "content": "Error: item already shipped" },
        { "role": "assistant", "tool_calls": [call(Value::Null, "get_a", json!({})), call(Value::Null, "get_b", json!({})), call(Value::Null, "get_c", json!({}))] },
        { "role": "tool", "name": "get_b", "content": "Error: no" },
        { "role": "tool", "content": null },
        { "role": "user", "content": "Never mind" },
    ] })
}

#[track_caller]
fn import(folder: &Folder, content: impl AsRef<[u8]>) -> Value {
    folder
        .run(&["import", "--json", &folder.write("input", content)])
        .json()
}

#[test]
fn a_transcript_with_repeated_and_absent_call_ids_keeps_every_call() {
    let folder = Folder::new();
    import(&folder, transcript("chat-1").to_string());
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
    assert_eq!(
        folder.rows("SELECT session, started_at, input_tokens, commitment_span_id FROM runs"),
        ["chat-1 - - -"]
    );
    assert_eq!(
        folder.rows("SELECT argument, source FROM influences ORDER BY 1"),
        ["item_id action", "order_id user"]
    );
    assert_eq!(
        folder.rows("SELECT DISTINCT selected FROM candidates WHERE name = 'send_email'"),
        ["false"]
    );
    let raw = folder
        .run(&["show", "--raw", &folder.rows("SELECT run_id FROM runs")[0]])
        .ok();
    assert!(raw.contains("Be brief.") && raw.contains("Never mind"));
}

#[test]
fn anthropic_messages_are_a_transcript_too() {
    let uses = |id, name, input| json!({ "role": "assistant", "content": [{ "type": "thinking", "thinking": "hm" }, { "type": "tool_use", "id": id, "name": name, "input": input }] });
    let gives = |id, content, is_error| json!({ "role": "user", "content": [{ "type": "tool_result", "tool_use_id": id, "content": content, "is_error": is_error }] });
    let messages = json!([
        { "role": "user", "content": [{ "type": "text", "text": "Refund me" }] },
        uses("toolu_1", "get_order", json!({})),
        gives("toolu_1", json!([{ "type": "text", "text": r#"{"order_id": "W-1001"}"# }]), false),
        uses("toolu_2", "refund_order", json!({ "order_id": "W-1001" })),
        gives("toolu_2", json!("closed"), true),
    ]);
    let folder = Folder::new();
    import(&folder, json!({ "messages": messages }).to_string());
    assert_eq!(
        folder.rows("SELECT call_id, status, result_use, rationale FROM actions ORDER BY position"),
        ["toolu_1 success used -", "toolu_2 failed - -"]
    );
}

#[test]
fn an_integer_past_64_bits_keeps_its_digits_from_a_transcript_to_an_erased_record() {
    let folder = Folder::with_config("[actions]\nirreversible = ['send']");
    let amounts = ["25000000000000000001", "25000000000000000002"];
    for amount in amounts {
        let call = format!(
            r#"{{"type": "tool_use", "name": "send", "input": {{"amount": {amount}, "memo": "rent"}}}}"#
        );
        import(
            &folder,
            format!(
                r#"{{"id": "one", "messages": [{{"role": "assistant", "content": [{call}]}}]}}"#
            ),
        );
    }
    let [a, b] = &folder.rows("SELECT run_id FROM actions ORDER BY args")[..] else {
        panic!("two runs were sent")
    };
    folder
        .run(&["show", a])
        .prints(0, &format!("send(amount: {},", amounts[0]));
    assert!(
        folder.run(&["show", a, "--raw", "--json"]).json()["raw"]
            .to_string()
            .contains(amounts[0])
    );
    for flags in [&[][..], &["--writes"]] {
        folder
            .run(&[&["diff", a, b], flags].concat())
            .prints(1, amounts[0])
            .prints(1, amounts[1]);
    }
    folder.run(&["maintain"]).ok();
    folder.run(&["erase", "--yes", b]).ok();
    folder
        .run(&["show", b])
        .prints(0, &format!("amount: {}, memo: <erased>", amounts[1]));
}

#[test]
fn however_a_file_was_saved_it_holds_the_same_runs() {
    let (first, second) = (transcript("chat-1"), transcript("chat-2"));
    let lines = format!("{first}\n{second}\n");
    let utf16: Vec<u8> = format!("\u{feff}{lines}")
        .encode_utf16()
        .flat_map(u16::to_le_bytes)
        .collect();
    let folder = Folder::new();
    let (stored, rows) = (import(&folder, &lines)["stored"].clone(), folder.dump());
    for (form, content) in [
        ("the same", lines.clone().into_bytes()),
        (
            "a byte order mark, CRLF and blank lines",
            format!("\u{feff}\r\n{first}\r\n\r\n{second}").into(),
        ),
        ("UTF-16", utf16),
        ("escapes", lines.replace('ë', r"\u00eb").into()),
        (
            "two gzip members",
            [
                gzip(format!("{first}\n").as_bytes()),
                gzip(second.to_string().as_bytes()),
            ]
            .concat(),
        ),
        ("an array", json!([first, second]).to_string().into()),
        (
            "an indented array",
            format!("{:#}", json!([first, second])).into(),
        ),
        (
            "an array with an item a line",
            format!("[\n{first},\n{second}\n]").into(),
        ),
        (
            "indented objects",
            format!("\n{first:#}\n{second:#}").into(),
        ),
    ] {
        let tally = import(&folder, content);
        assert_eq!(
            [&tally["stored"], &tally["repeated"], &tally["rejected"]],
            [&json!(0), &stored, &json!(0)],
            "{form}"
        );
    }
    assert_eq!(folder.dump(), rows);
}

#[test]
fn a_bad_line_costs_only_that_line() {
    let folder = Folder::with_config("[limits]\nbody_mib = 1");
    let lines = [
        r#"{"id": "dana@example.com", "messages": [{"role": "us"#.into(),
        transcript("chat-1").to_string(),
        r#"{"id": "x", "messages": "dana@example.com"}"#.into(),
        r#"{"messages": [{"content": "hello"}]}"#.into(),
        r#"{"something": "else"}"#.into(),
        json!({ "messages": [{ "role": "user", "content": "x".repeat(1 << 20) }] }).to_string(),
        request(&[agent(), json!({ "name": "no ids" })]),
        transcript("chat-2").to_string(),
    ];
    let output = folder
        .run(&["import", &folder.write("chats.jsonl", lines.join("\n"))])
        .fails(2, "chats.jsonl, line 1: it is not valid JSON");
    for cause in [
        "line 3: it is not a chat transcript: `messages` is not a list",
        "line 4: it is not a chat transcript: message 1 has no `role`",
        "line 5: it is not OTLP",
        "line 6: it is over the limit of 1 MiB",
        "line 7: 1 record(s) rejected because its trace id is missing",
    ] {
        assert!(output.stderr.contains(cause), "{cause}: {}", output.stderr);
    }
    assert!(
        output.stdout.contains("6 rejected") && !output.stderr.contains("dana"),
        "{output:?}"
    );
    assert_eq!(
        folder.rows("SELECT session FROM runs WHERE spans > 0 ORDER BY 1"),
        ["chat-1", "chat-2", "-"]
    );
    assert_eq!(
        folder.rows(
            "SELECT count(*) FROM gaps WHERE kind = 'refused' AND detail LIKE '%transcript%'"
        ),
        ["2"]
    );
    assert_eq!(
        folder.run(&["maintain", "--json"]).json()["records"]["rejected"],
        1
    );
}

#[test]
fn a_file_that_is_cut_missing_or_foreign_is_named() {
    let folder = Folder::new();
    let whole = format!("{:#}", json!([transcript("chat-1"), transcript("chat-2")]));
    folder
        .run(&[
            "import",
            &folder.write("cut.json", &whole[..whole.len() - 99]),
        ])
        .fails(2, "cut.json, line ");
    assert_eq!(
        folder.rows("SELECT session, spans > 0 FROM runs ORDER BY 1"),
        ["chat-1 true", "- false"]
    );
    let zipped = gzip(whole.as_bytes());
    folder
        .run(&[
            "import",
            &folder.write("cut.gz", &zipped[..zipped.len() / 2]),
        ])
        .fails(2, "cut.gz");
    folder
        .run(&["import", "no/such.json"])
        .fails(2, "no/such.json: No such file");
    folder
        .run(&["import", &folder.write("empty.json", "")])
        .fails(2, "empty.json: it is empty");
    folder
        .run(&["import", "LICENSE"])
        .fails(2, "LICENSE, line 2: it is not valid JSON");
}

#[test]
fn a_folder_of_saved_requests_gives_what_posting_them_gives() {
    for name in ["refund/ms-agent-framework", "refund/vercel-ai-6"] {
        let (capture, posted, imported) = (Capture::named(name), Folder::new(), Folder::new());
        capture.post(&posted.serve());
        imported.write("data/key", std::fs::read(posted.path("data/key")).unwrap());
        imported.write("in/README", "Not telemetry");
        imported.write("in/notes.json", r#"{"about": "not telemetry"}"#);
        for (index, request) in items(&capture.expected["requests"]).iter().enumerate() {
            let body = capture.body(request);
            imported.write(
                &format!("in/deeper/{index}"),
                if index % 2 == 0 { gzip(&body) } else { body },
            );
        }
        let tally = imported
            .run(&["import", "--json", imported.path("in").to_str().unwrap()])
            .json();
        assert_eq!([&tally["runs"], &tally["skipped_files"]], [1, 2]);
        assert_eq!(imported.dump(), posted.dump());
    }
}

#[test]
fn jaeger_and_tempo_downloads_are_read() {
    let tags = json!([
        { "key": "gen_ai.operation.name", "type": "string", "value": "execute_tool" },
        { "key": "gen_ai.tool.name", "type": "string", "value": "get_pods" },
        { "key": "error", "type": "bool", "value": true },
    ]);
    let exception = json!([{ "timestamp": 1, "fields": [{ "key": "event", "value": "exception" }, { "key": "exception.type", "value": "Timeout" }] }]);
    let jaeger_span = |id: &str| json!({ "traceID": "abc", "spanID": id, "startTime": 1_790_000_000_000_000_u64, "duration": 1500, "processID": "p1" });
    let child = jaeger_span("2")
        .set("tags", tags)
        .set("logs", exception)
        .set(
            "references",
            json!([{ "refType": "CHILD_OF", "traceID": "abc", "spanID": "1" }]),
        );
    let trace = json!({ "traceID": "abc", "spans": [jaeger_span("1"), child], "processes": { "p1": { "serviceName": "ops" } } });
    let folder = Folder::new();
    import(
        &folder,
        json!({ "data": [trace], "total": 0, "errors": null }).to_string(),
    );
    assert_eq!(
        folder.rows("SELECT run_id, service, name, actions.status, error_class, upstream_ms, parent_span_id FROM actions JOIN runs USING (run_id)"),
        [format!("{:032x} ops get_pods failed transient 1.5 {}", 0xabc, id(1))]
    );

    let old = json!({ "batches": [{ "instrumentationLibrarySpans": [{ "spans": [agent()] }] }] });
    let new = format!(r#"{{"trace": {}}}"#, request(&[agent().in_run(2)]));
    assert_eq!(import(&folder, format!("{old:#}"))["stored"], 1);
    assert_eq!(import(&folder, new)["stored"], 1);
}

#[test]
fn a_first_line_that_is_cut_anywhere_costs_only_that_line() {
    let (folder, whole) = (Folder::new(), transcript("chat-1").to_string());
    for (index, opener) in whole
        .match_indices(['[', '{', ':'])
        .take(8)
        .filter(|&(index, _)| index > 0)
    {
        let file = folder.write(
            "cut.jsonl",
            format!("{}{opener}\n{}\n", &whole[..index], transcript("chat-2")),
        );
        let output = folder
            .run(&["import", &file])
            .fails(2, "cut.jsonl, line 1: it is not valid JSON");
        assert!(
            output.stdout.starts_with("Read 1 trace.") && output.stdout.contains(" 1 rejected"),
            "{output:?}"
        );
    }
}

#[test]
fn calls_under_other_roles_and_a_providers_own_tools_are_kept() {
    let searched = json!([
        { "type": "server_tool_use", "id": "srvtoolu_1", "name": "web_search", "input": { "query": "x" } },
        { "type": "web_search_tool_result", "tool_use_id": "srvtoolu_1", "content": [], "is_error": true },
    ]);
    let messages = json!([
        { "role": "Human", "content": "Order W-1001" },
        { "role": " model ", "tool_calls": [call("c1".into(), "get_order", json!({ "order_id": "W-1001" }))] },
        { "role": "TOOL", "tool_call_id": "c1", "content": "fine" },
        { "role": "helper", "content": searched },
    ]);
    let folder = Folder::new();
    import(
        &folder,
        format!("{{\"score\": NaN, \"messages\": {messages}}}"),
    );
    assert_eq!(
        folder.rows("SELECT name, status FROM actions ORDER BY position"),
        ["get_order success", "web_search failed"]
    );
    assert_eq!(folder.rows("SELECT source FROM influences"), ["user"]);
}

#[test]
fn the_collectors_length_prefixed_protobuf_is_read() {
    let capture = Capture::named("refund/google-adk");
    let bodies = items(&capture.expected["requests"])
        .iter()
        .map(|request| capture.body(request));
    let file: Vec<u8> = bodies
        .flat_map(|body| [(body.len() as u32).to_be_bytes().into(), body].concat())
        .collect();
    let folder = Folder::new();
    import(&folder, file);
    assert_eq!(
        folder.rows("SELECT actions, failed_actions FROM runs"),
        ["5 1"]
    );
}

#[test]
fn a_custom_tools_call_is_read_and_one_with_no_name_is_refused() {
    let folder = Folder::new();
    let tools = json!([{ "type": "custom", "custom": { "name": "issue_refund" } }, { "custom": { "name": "decline" } }]);
    let with = |call: Value| {
        json!({ "tools": tools, "messages": [{ "role": "assistant", "tool_calls": [call] }] })
            .to_string()
    };
    import(
        &folder,
        with(
            json!({ "id": "c", "type": "custom", "custom": { "name": "issue_refund", "input": "ORD-12345" } }),
        ),
    );
    assert_eq!(
        folder.rows("SELECT name, args FROM actions"),
        [r#"issue_refund "ORD-12345""#]
    );
    assert_eq!(
        folder.rows("SELECT name FROM candidates WHERE NOT selected"),
        ["decline"]
    );
    let unknown = folder.write(
        "unknown.json",
        with(json!({ "id": "c", "tool": "issue_refund" })),
    );
    folder
        .run(&["import", &unknown])
        .fails(2, "a tool call in message 1 has no `name`");
}

#[test]
fn a_transcript_counts_from_its_import_in_every_period() {
    let folder = Folder::new();
    import(&folder, transcript("a").to_string());
    let rules = folder.write("rules.toml", "[[rule]]\nnever = 'cancel_item'");
    for (flag, code, lines) in [("since", 1, [1, 5, 1]), ("until", 3, [0; 3])] {
        folder
            .run(&["gate", &rules, "--where", &format!("{flag}=1d")])
            .prints(code, "");
        let lake = folder.path(flag);
        folder
            .run(&[
                "export",
                "--format",
                "jsonl",
                &format!("--{flag}=1d"),
                "-o",
                &lake.display().to_string(),
            ])
            .ok();
        let tables = ["runs", "actions", "cold_actions"].map(|it| {
            std::fs::read_to_string(lake.join(it).join(it).with_extension("jsonl")).unwrap()
        });
        assert_eq!(tables.each_ref().map(|it| it.lines().count()), lines);
        assert!(!tables.concat().contains("arrived_at"));
    }
}

#[test]
fn a_reader_that_has_gone_does_not_change_the_exit_code() {
    let folder = Folder::new();
    let file = folder.write("input.jsonl", format!("{}\n{{broken\n", transcript("a")));
    for (command, code) in [
        (&["import", "--show", &file][..], 2),
        (&["doctor"], 1),
        (&["doctor", "--json"], 1),
    ] {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        assert_eq!(
            folder
                .command(command)
                .stdout(writer)
                .output()
                .unwrap()
                .status
                .code(),
            Some(code),
            "{command:?}"
        );
    }
}

#[test]
fn each_librarys_form_of_a_call_is_one_action_with_its_result() {
    let folder = Folder::new();
    let (input, output) = (
        json!({ "order_id": "ORD-1001" }),
        json!({ "refund_id": "RF-2002" }),
    );
    let (made, answer) = (
        call("c".into(), "refund", input.clone()),
        json!({ "role": "tool", "tool_call_id": "c", "content": output }),
    );
    let listed = json!({ "id": "c", "name": "refund", "args": input });
    let invocation = json!({ "state": "result", "toolCallId": "c", "toolName": "refund", "args": input, "result": output });
    let part = json!({ "type": "tool-refund", "toolCallId": "c", "state": "output-available", "input": input, "output": output });
    let block = json!({ "type": "tool_use", "id": "c", "name": "refund", "input": input });
    let forms = [
        json!([{ "role": "assistant", "toolCalls": [made] }, { "role": "tool", "toolCallId": "c", "content": output }]),
        json!([{ "role": "assistant", "additional_kwargs": { "tool_calls": [made] } }, answer]),
        json!([{ "role": "assistant", "content": [block], "tool_calls": [listed] }, answer]),
        json!([{ "type": "ai", "tool_calls": [listed] }, { "type": "tool", "tool_call_id": "c", "content": output }]),
        json!([{ "role": "assistant", "parts": [{ "type": "step-start" }, part, { "type": "text", "text": "Done" }] }]),
        json!([{ "role": "assistant", "toolInvocations": [invocation] }]),
        json!([{ "role": "assistant", "toolInvocations": [invocation], "parts": [{ "toolInvocation": invocation }] }]),
        json!([
            { "type": "reasoning", "summary": [] },
            { "type": "function_call", "call_id": "c", "name": "refund", "arguments": input.to_string() },
            { "type": "function_call", "call_id": "d", "name": "notify", "arguments": "{}" },
            { "type": "function_call_output", "call_id": "d", "output": "Error: no" },
            { "type": "function_call_output", "call_id": "c", "output": output.to_string() },
        ]),
        json!([{ "role": "assistant", "content": [
            { "type": "server_tool_use", "id": "s", "name": "web_search", "input": {} },
            { "type": "web_search_tool_result", "tool_use_id": "s", "content": { "type": "web_search_tool_result_error" } },
        ] }]),
    ];
    import(
        &folder,
        json!(Vec::from_iter(
            (0..)
                .zip(forms)
                .map(|(id, it)| json!({ "id": id, "messages": it }))
        ))
        .to_string(),
    );
    assert_eq!(
        folder.rows("SELECT name, status, count(*) FROM actions GROUP BY 1, 2 ORDER BY 1"),
        ["notify failed 1", "refund success 8", "web_search failed 1"]
    );
    assert_eq!(
        folder.rows("SELECT DISTINCT args, result_summary FROM actions WHERE name = 'refund'"),
        [format!("{input} {output}")]
    );
}
