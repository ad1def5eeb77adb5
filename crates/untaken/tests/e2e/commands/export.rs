//! The tables as files, read by DuckDB.

use serde_json::{Value, json};
use tempfile::TempDir;
use untaken_testkit::spans::{Span, calls, run_id};

use crate::harness::{EXAMPLE, Folder, Output, blocks, files_under, python};

/// The example, a stock capture, and two runs with tool names that a CSV file must escape.
fn store_with_four_runs() -> Folder {
    let folder = Folder::new();
    folder
        .run(&["import", EXAMPLE, "tests/captures/refund/pydantic-ai"])
        .ok();
    folder.import(&[calls(1, &["=look"]), calls(2, &["a,\"b\""])].concat());
    // Adding to a run leaves its superseded rows in a file, and they must not be exported.
    folder.import(&calls(1, &["=look", "pay!"]));
    folder
}

/// Exports into a new folder, and returns that.
#[track_caller]
fn export(folder: &Folder, format: &str, flags: &[&str]) -> TempDir {
    let exported = tempfile::tempdir().unwrap();
    let command = [
        "export",
        "--format",
        format,
        "-o",
        exported.path().to_str().unwrap(),
    ];
    folder.run(&[&command[..], flags].concat()).ok();
    exported
}

/// Runs each statement in DuckDB, in the exported folder, and returns the list of rows of each.
#[track_caller]
fn query_duckdb(exported: &TempDir, statements: &[impl AsRef<str>]) -> Value {
    const SCRIPT: &str = "
import duckdb, json, sys
db = duckdb.connect(config={'autoinstall_known_extensions': False})
print(json.dumps([db.sql(statement).fetchall() for statement in sys.argv[1:]]))";

    let mut command = python();
    command
        .current_dir(exported)
        .args(["-c", SCRIPT])
        .args(statements.iter().map(AsRef::as_ref));
    Output::of(&mut command).json()
}

#[test]
fn duckdb_counts_the_same_rows_as_sql_does() {
    let folder = store_with_four_runs();
    let server = folder.serve();
    // A run that has not settled is exported too, except in the two tables that record settling.
    server.send(&calls(3, &["fresh"]));

    for format in ["parquet", "jsonl", "csv"] {
        let exported = export(&folder, format, &[]);
        let mut statements = Vec::new();
        let mut expected = Vec::new();
        for table in untaken_model::public_tables() {
            statements.push(format!("SELECT count(*) FROM '{}/*.{format}'", table.name));
            let rows = folder.sql(&format!("SELECT count(*) AS n FROM {}", table.name));
            expected.push(json!([[rows[0]["n"]]]));
        }
        assert_eq!(
            query_duckdb(&exported, &statements),
            json!(expected),
            "{format}"
        );
    }
    assert_eq!(folder.rows("SELECT count(*) FROM runs"), ["5"]);
}

#[test]
fn parquet_keeps_the_types_and_answers_the_documented_query() {
    let exported = export(&store_with_four_runs(), "parquet", &[]);
    let types =
        "SELECT DISTINCT typeof(started_at), typeof(plan), typeof(cost) FROM 'runs/*.parquet'";
    let documented = blocks("docs/export.md", "sql").remove(0);

    let answers = query_duckdb(&exported, &[types, &documented]);

    assert_eq!(
        answers[0],
        json!([["TIMESTAMPTZ_NS", "VARCHAR[]", "DOUBLE"]])
    );
    assert_eq!(answers[1], json!([["support", "query_warehouse", 1]]));
}

#[test]
fn csv_escapes_what_a_spreadsheet_would_run_as_a_formula() {
    let exported = export(&store_with_four_runs(), "csv", &[]);
    let id_prefix = &run_id(1)[..16];
    let names =
        format!("SELECT name FROM 'actions/*.csv' WHERE run_id LIKE '{id_prefix}%' ORDER BY 1");

    let answers = query_duckdb(&exported, &[names]);

    assert_eq!(answers[0], json!([["'=look"], ["a,\"b\""], ["pay"]]));
}

#[test]
fn runs_are_chosen_by_id_or_by_period() {
    let folder = store_with_four_runs();
    // These times are on 3 January 2027.
    let later_run: Vec<Value> = calls(9, &["later"])
        .into_iter()
        .map(|span| span.during(9_000_000_000, 9_000_000_001))
        .collect();
    folder.import(&later_run);
    let check = |flags: &[&str], run_count: u64, action_names: Value| {
        let statements = [
            "SELECT count(*) FROM 'runs/*.parquet'",
            "SELECT name FROM 'actions/*.parquet' ORDER BY 1",
        ];
        let answers = query_duckdb(&export(&folder, "parquet", flags), &statements);
        assert_eq!(answers, json!([[[run_count]], action_names]), "{flags:?}");
    };

    check(&[&run_id(1)], 1, json!([["=look"], ["pay"]]));
    check(
        &["--since", "2027-01-03", "--until", "2027-01-04"],
        1,
        json!([["later"]]),
    );
    check(&["--until", "2001-01-01"], 0, json!([]));
}

#[test]
fn only_the_tables_that_are_named_are_written() {
    let flags = ["--table", "runs,actions", "--table", "runs"];
    let exported = export(&store_with_four_runs(), "csv", &flags);

    let expected = ["actions/actions.csv", "runs/runs.csv"].map(|name| exported.path().join(name));
    assert_eq!(files_under(exported.path()), expected);
}

#[test]
fn a_mistaken_run_or_table_is_explained_and_nothing_is_written() {
    let folder = Folder::with_example();
    let target = folder.path_argument("lake");
    let export_with = |flags: &[&str]| folder.run(&[&["export", "-o", &target], flags].concat());

    export_with(&["--format", "csv", "ffffffff"]).fails(2, "no run's id starts with");
    export_with(&["--format", "csv", "--table", "action"]).fails(2, "'actions'");
    export_with(&["--table", "actions"]).fails(2, "--table needs --format");
    assert!(!folder.path("lake").exists());
}

#[test]
fn otlp_has_every_span_and_no_raw_content() {
    let folder = store_with_four_runs();
    let exported = export(&folder, "otlp", &[]);
    let files = files_under(exported.path());
    assert_eq!(files.len(), 1);

    let content = std::fs::read_to_string(&files[0]).unwrap();
    let approvers = folder.rows("SELECT approver FROM approvals WHERE approver IS NOT NULL");
    assert!(content.contains("too_slow"));
    assert!(!content.contains("dana.whitfield"));
    assert!(!content.contains(&approvers[0]));

    let reimported = Folder::new();
    reimported.run(&["import", files[0].to_str().unwrap()]).ok();
    for statement in [
        "SELECT run_id, span_id, parent_span_id, service, started_at, duration_ns, error \
         FROM spans ORDER BY 1, 2",
        "SELECT run_id, workflow FROM runs ORDER BY 1",
    ] {
        assert_eq!(reimported.rows(statement), folder.rows(statement));
    }
}
