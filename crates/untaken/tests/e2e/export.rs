//! The tables as files, read by DuckDB.

use serde_json::{Value, json};

use crate::harness::{Capture, EXAMPLE, Folder, Output, files_under};
use crate::spans::*;

fn filled() -> Folder {
    let folder = Folder::new();
    folder
        .run(&[
            "import",
            EXAMPLE,
            &Capture::named("refund/pydantic-ai")
                .folder
                .display()
                .to_string(),
        ])
        .ok();
    // The second import leaves superseded rows in a file.
    folder
        .import(&[calls(1, &["=look"]), calls(2, &["a,\"b\""])].concat())
        .import(&calls(1, &["=look", "pay!"]));
    folder
}

#[track_caller]
fn export(folder: &Folder, format: &str, flags: &[&str]) -> tempfile::TempDir {
    let output = tempfile::tempdir().unwrap();
    folder
        .run(
            &[
                &[
                    "export",
                    "--format",
                    format,
                    "-o",
                    &output.path().display().to_string(),
                ],
                flags,
            ]
            .concat(),
        )
        .ok();
    output
}

/// The rows of each statement, which is run in `folder`.
#[track_caller]
fn duckdb(folder: &tempfile::TempDir, statements: &[String]) -> Value {
    let script = "import duckdb, json, sys; db = duckdb.connect(config={'autoinstall_known_extensions': False}); \
                  print(json.dumps([db.sql(each).fetchall() for each in sys.argv[1:]]))";
    Output::of(
        crate::exporters::python()
            .current_dir(folder)
            .args(["-c", script])
            .args(statements),
    )
    .json()
}

#[test]
fn duckdb_counts_the_same_rows_as_sql_does() {
    let folder = filled();
    let server = folder.serve();
    server.send(&calls(3, &["fresh"]));
    // What has not settled is there too, but for the two tables that tell of settling.
    let tables = Vec::from_iter(untaken_model::public_tables().map(|it| it.name));
    let counts =
        || {
            Value::from_iter(tables.iter().map(|it| {
                json!([[folder.sql(&format!("SELECT count(*) AS n FROM {it}"))[0]["n"]]])
            }))
        };
    for format in ["parquet", "jsonl", "csv"] {
        let statements = Vec::from_iter(
            tables
                .iter()
                .map(|table| format!("SELECT count(*) FROM '{table}/*.{format}'")),
        );
        assert_eq!(
            duckdb(&export(&folder, format, &[]), &statements),
            counts(),
            "{format}"
        );
    }
    assert_eq!(counts()[0], json!([[5]]));
}

#[test]
fn values_keep_their_types_and_a_spreadsheet_runs_none() {
    let folder = filled();
    let found = duckdb(
        &export(&folder, "parquet", &[]),
        &[
            "SELECT DISTINCT typeof(started_at), typeof(plan), typeof(cost) FROM 'runs/*.parquet'"
                .into(),
            crate::docs::blocks("docs/export.md", "sql").remove(0),
        ],
    );
    assert_eq!(
        found,
        json!([
            [["TIMESTAMPTZ_NS", "VARCHAR[]", "DOUBLE"]],
            [["support", "query_warehouse", 1]]
        ])
    );
    let names = format!(
        "SELECT name FROM 'actions/*.csv' WHERE run_id LIKE '{}%' ORDER BY 1",
        &run_id(1)[..16]
    );
    assert_eq!(
        duckdb(&export(&folder, "csv", &[]), &[names]),
        json!([[["'=look"], ["a,\"b\""], ["pay"]]])
    );
}

#[test]
fn runs_are_chosen_by_id_or_by_period() {
    let folder = filled();
    folder.import(
        &calls(9, &["later"])
            .into_iter()
            .map(|it| it.during(9_000_000_000, 9_000_000_001))
            .collect::<Vec<_>>(),
    );
    let chosen = |flags: &[&str]| {
        let statements = [
            "SELECT count(*) FROM 'runs/*.parquet'",
            "SELECT name FROM 'actions/*.parquet' ORDER BY 1",
        ];
        duckdb(
            &export(&folder, "parquet", flags),
            &statements.map(String::from),
        )
    };
    assert_eq!(chosen(&[&run_id(1)]), json!([[[1]], [["=look"], ["pay"]]]));
    assert_eq!(
        chosen(&["--since", "2027-01-03", "--until", "2027-01-04"]),
        json!([[[1]], [["later"]]])
    );
    assert_eq!(chosen(&["--until", "2001-01-01"]), json!([[[0]], []]));
    let output = folder.path("lake").display().to_string();
    folder
        .run(&["export", "--format", "csv", "-o", &output, "ffffffff"])
        .fails(2, "no run's id starts with");
    assert!(!folder.path("lake").exists());
}

#[test]
fn otlp_has_every_span_and_no_raw_content() {
    let (folder, again) = (filled(), Folder::new());
    let output = export(&folder, "otlp", &[]);
    let [file] = &files_under(output.path())[..] else {
        panic!("not one file")
    };
    let text = std::fs::read_to_string(file).unwrap();
    let approver = folder
        .rows("SELECT approver FROM approvals WHERE approver IS NOT NULL")
        .remove(0);
    assert!(
        text.contains("too_slow") && !text.contains("dana.whitfield") && !text.contains(&approver)
    );
    again.run(&["import", &file.display().to_string()]).ok();
    let spans = "SELECT run_id, span_id, parent_span_id, service, started_at, duration_ns, error FROM spans ORDER BY 1, 2";
    for statement in [spans, "SELECT run_id, workflow FROM runs ORDER BY 1"] {
        assert_eq!(again.rows(statement), folder.rows(statement));
    }
}

#[test]
fn only_the_tables_that_are_named_are_written() {
    let folder = filled();
    let output = export(
        &folder,
        "csv",
        &["--table", "runs,actions", "--table", "runs"],
    );
    assert_eq!(
        files_under(output.path()),
        ["actions/actions.csv", "runs/runs.csv"].map(|it| output.path().join(it))
    );
    let output = folder.path("lake").display().to_string();
    folder
        .run(&[
            "export", "--format", "csv", "-o", &output, "--table", "action",
        ])
        .fails(2, "'actions'");
    folder
        .run(&["export", "-o", &output, "--table", "actions"])
        .fails(2, "--table needs --format");
}
