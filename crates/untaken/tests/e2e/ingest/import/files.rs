//! The encodings and layouts of a file, and the files that other tools write.

use serde_json::{Value, json};
use untaken_testkit::spans::{Span, agent, id, request};

use super::{import_content, transcript};
use crate::harness::{Capture, Folder, gzip, items};

/// The content of a file with these two values in each way that it may be saved, with a name.
fn ways_to_save(first: &Value, second: &Value) -> Vec<(&'static str, Vec<u8>)> {
    let lines = format!("{first}\n{second}\n");
    let array = json!([first, second]);
    let utf16 = format!("\u{feff}{lines}")
        .encode_utf16()
        .flat_map(u16::to_le_bytes)
        .collect();
    let gzip_members = [
        gzip(format!("{first}\n").as_bytes()),
        gzip(second.to_string().as_bytes()),
    ];
    vec![
        ("JSON lines", lines.clone().into()),
        (
            "a byte order mark, CRLF and blank lines",
            format!("\u{feff}\r\n{first}\r\n\r\n{second}").into(),
        ),
        ("UTF-16", utf16),
        ("escapes", lines.replace('ë', r"\u00eb").into()),
        ("two gzip members", gzip_members.concat()),
        ("an array", array.to_string().into()),
        ("an indented array", format!("{array:#}").into()),
        (
            "an array with an item a line",
            format!("[\n{first},\n{second}\n]").into(),
        ),
        (
            "indented objects",
            format!("\n{first:#}\n{second:#}").into(),
        ),
    ]
}

#[test]
fn however_a_file_was_saved_it_holds_the_same_runs() {
    let first = transcript("chat-1");
    let second = transcript("chat-2");
    let folder = Folder::new();
    let first_report = import_content(&folder, format!("{first}\n{second}\n"));
    let rows = folder.dump();

    for (way, content) in ways_to_save(&first, &second) {
        let report = import_content(&folder, content);
        assert_eq!(report["stored"], 0, "{way}");
        assert_eq!(report["repeated"], first_report["stored"], "{way}");
        assert_eq!(report["rejected"], 0, "{way}");
    }
    assert_eq!(folder.dump(), rows);
}

/// Saves the requests of a capture under `in`, every other one with gzip, beside two files that are
/// not telemetry. Returns the path of `in`.
fn save_requests(folder: &Folder, capture: &Capture) -> String {
    folder.write("in/README", "Not telemetry");
    folder.write("in/notes.json", r#"{"about": "not telemetry"}"#);
    for (index, request) in items(&capture.expected["requests"]).iter().enumerate() {
        let body = capture.body(request);
        let content = if index % 2 == 0 { gzip(&body) } else { body };
        folder.write(&format!("in/deeper/{index}"), content);
    }
    folder.path("in").display().to_string()
}

#[test]
fn a_folder_of_saved_requests_gives_what_posting_them_gives() {
    for name in ["refund/ms-agent-framework", "refund/vercel-ai-6"] {
        let capture = Capture::named(name);
        let posted = Folder::new();
        capture.post(&posted.serve());

        // With the same key, the two stores give the same pseudonyms.
        let imported = Folder::new();
        imported.write("data/key", std::fs::read(posted.path("data/key")).unwrap());
        let saved_requests = save_requests(&imported, &capture);
        let report = imported.run(&["import", "--json", &saved_requests]).json();

        assert_eq!(report["runs"], 1, "{name}");
        assert_eq!(report["skipped_files"], 2, "{name}");
        assert_eq!(imported.dump(), posted.dump());
    }
}

fn jaeger_span(span_id: &str) -> Value {
    json!({
        "traceID": "abc",
        "spanID": span_id,
        "startTime": 1_790_000_000_000_000_u64,
        "duration": 1500,
        "processID": "p1",
    })
}

#[test]
fn a_jaeger_download_is_read() {
    let tags = json!([
        { "key": "gen_ai.operation.name", "type": "string", "value": "execute_tool" },
        { "key": "gen_ai.tool.name", "type": "string", "value": "get_pods" },
        { "key": "error", "type": "bool", "value": true },
    ]);
    let logs = json!([{ "timestamp": 1, "fields": [
        { "key": "event", "value": "exception" },
        { "key": "exception.type", "value": "Timeout" },
    ] }]);
    let references = json!([{ "refType": "CHILD_OF", "traceID": "abc", "spanID": "1" }]);
    let tool_span = jaeger_span("2")
        .set("tags", tags)
        .set("logs", logs)
        .set("references", references);
    let trace = json!({
        "traceID": "abc",
        "spans": [jaeger_span("1"), tool_span],
        "processes": { "p1": { "serviceName": "ops" } },
    });
    let download = json!({ "data": [trace], "total": 0, "errors": null });
    let folder = Folder::new();

    import_content(&folder, download.to_string());

    let statement = "SELECT run_id, service, name, actions.status, error_class, upstream_ms, \
                     parent_span_id FROM actions JOIN runs USING (run_id)";
    let expected = format!("{:032x} ops get_pods failed transient 1.5 {}", 0xabc, id(1));
    assert_eq!(folder.rows(statement), [expected]);
}

#[test]
fn a_tempo_download_is_read_in_its_old_form_and_its_new_one() {
    let old_form =
        json!({ "batches": [{ "instrumentationLibrarySpans": [{ "spans": [agent()] }] }] });
    let new_form = format!(r#"{{"trace": {}}}"#, request(&[agent().in_run(2)]));
    let folder = Folder::new();
    assert_eq!(
        import_content(&folder, format!("{old_form:#}"))["stored"],
        1
    );
    assert_eq!(import_content(&folder, new_form)["stored"], 1);
}

#[test]
fn the_collectors_length_prefixed_protobuf_is_read() {
    let capture = Capture::named("refund/google-adk");
    let mut content = Vec::new();
    for request in items(&capture.expected["requests"]) {
        let body = capture.body(request);
        content.extend((body.len() as u32).to_be_bytes());
        content.extend(body);
    }
    let folder = Folder::new();

    import_content(&folder, content);

    assert_eq!(
        folder.rows("SELECT actions, failed_actions FROM runs"),
        ["5 1"]
    );
}
