//! Other tools' exports, as the command and the server take them. The cases of each form are in the
//! tests of `untaken-ingest`.

use std::fs::File;
use std::io::Cursor;
use std::sync::Arc;

use arrow::json::reader::{ReaderBuilder, infer_json_schema};
use parquet::arrow::ArrowWriter;
use parquet::basic::Compression;
use parquet::file::properties::WriterProperties;
use serde_json::{Value, json};

use super::transcript;
use crate::harness::Folder;

#[test]
fn a_folder_of_exports_is_imported_whole_and_only_once() {
    let folder = Folder::new();
    let first_report = folder.run(&["import", "--json", "tests/files"]).json();
    let rows = folder.dump();

    let report = folder.run(&["import", "--json", "tests/files"]).json();

    // The console's output and the Zipkin file are of the same trace.
    assert_eq!(
        folder.rows("SELECT count(*), sum(actions) FROM runs"),
        ["3 6"]
    );
    assert_eq!(report["stored"], 0);
    assert_eq!(report["repeated"], first_report["stored"]);
    assert_eq!(folder.dump(), rows);
}

#[test]
fn a_workflow_names_the_runs_without_changing_their_ids() {
    let folder = Folder::new();
    let file = folder.write("chat.json", transcript("chat-1").to_string());
    folder.run(&["import", "--json", &file]).json();
    let run_id = folder.rows("SELECT run_id FROM runs").remove(0);

    folder
        .run(&["import", "--json", "--workflow", "nightly", &file])
        .json();

    assert_eq!(
        folder.rows("SELECT run_id, workflow FROM runs"),
        [format!("{run_id} nightly")]
    );
}

#[test]
fn a_workflow_names_the_runs_that_go_through_a_server() {
    let folder = Folder::new();
    let server = folder.serve();

    folder
        .run(&[
            "import",
            "--json",
            "--workflow",
            "by-command",
            "tests/files/mlflow.json",
        ])
        .json();
    let chat = transcript("chat-1").to_string();
    server
        .post("/api/v1/import?workflow=by-api", &[], chat)
        .says(200, "stored");

    assert_eq!(
        folder.rows("SELECT workflow FROM runs ORDER BY 1"),
        ["by-api", "by-command"]
    );
}

/// Saves one row with Snappy, as pandas does, and returns the file's path.
fn write_parquet(folder: &Folder, row: &Value) -> String {
    let text = row.to_string();
    let (schema, _) = infer_json_schema(Cursor::new(&text), None).unwrap();
    let schema = Arc::new(schema);
    let mut batches = ReaderBuilder::new(schema.clone())
        .build(Cursor::new(&text))
        .unwrap();

    let file = File::create(folder.path("spans.parquet")).unwrap();
    let properties = WriterProperties::builder().set_compression(Compression::SNAPPY);
    let mut writer = ArrowWriter::try_new(file, schema, Some(properties.build())).unwrap();
    writer.write(&batches.next().unwrap().unwrap()).unwrap();
    writer.close().unwrap();
    folder.path_argument("spans.parquet")
}

#[test]
fn a_phoenix_table_is_read_from_parquet() {
    let folder = Folder::new();
    let row = json!({
        "name": "cancel_order", "span_kind": "TOOL", "status_code": "ERROR",
        "start_time": "2026-10-01T10:00:00Z", "end_time": "2026-10-01T10:00:01Z",
        "context.span_id": format!("{:016x}", 1), "context.trace_id": format!("{:032x}", 7),
    });

    folder
        .run(&["import", "--json", &write_parquet(&folder, &row)])
        .json();

    assert_eq!(
        folder.rows("SELECT name, status FROM actions"),
        ["cancel_order failed"]
    );
}

#[test]
fn any_other_table_is_described_by_its_columns() {
    let folder = Folder::new();
    let file = write_parquet(&folder, &json!({ "price": 1 }));
    folder
        .run(&["import", &file])
        .fails(2, "it seems to be a table with columns such as `price`");
}
