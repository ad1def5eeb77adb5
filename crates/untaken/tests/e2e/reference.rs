//! Tests on public benchmark runs and trace downloads, which are not in the repository.
//! CONTRIBUTING.md says where they come from.

mod comparisons;
mod people;
mod summaries;

use serde_json::Value;

use crate::harness::Folder;

/// Resolves a path that is relative to the folder of reference data.
fn data_path(path: &str) -> String {
    let root = std::env::var("UNTAKEN_REFERENCE_DATA").unwrap();
    format!("{root}/{path}")
}

/// The file of one benchmark, such as `airline`. It has a chat transcript on each line.
fn benchmark_file(benchmark: &str) -> String {
    data_path(&format!("runs/{benchmark}.jsonl"))
}

fn read_transcripts(benchmark: &str) -> Vec<Value> {
    let content = std::fs::read_to_string(benchmark_file(benchmark)).unwrap();
    content.lines().map(|line| line.parse().unwrap()).collect()
}

/// The tool calls that a message of a transcript asks for, if any.
fn tool_calls(message: &Value) -> &[Value] {
    message["tool_calls"].as_array().map_or(&[], Vec::as_slice)
}

#[test]
#[ignore = "needs UNTAKEN_REFERENCE_DATA"]
fn the_runs_and_downloads_import_twice_with_no_change() {
    let folder = Folder::new();
    let import = [
        "import",
        "--json",
        &data_path("runs"),
        &data_path("exports"),
    ];
    let first_report = folder.run(&import).json();
    let first_rows = folder.dump();

    let second_report = folder.run(&import).json();
    assert_eq!(second_report["stored"], 0);
    assert_eq!(second_report["repeated"], first_report["stored"]);
    assert_eq!(folder.dump(), first_rows);

    let airline_totals = "SELECT count(*), sum(actions), sum(failed_actions) \
                          FROM runs WHERE session LIKE 'airline-%'";
    assert_eq!(folder.rows(airline_totals), ["100 541 31"]);

    let transcript_count = "SELECT count(*) FROM runs WHERE workflow = 'transcript'";
    assert_eq!(folder.rows(transcript_count), ["191"]);

    let downloaded_actions = "SELECT name, actions.status, model_calls \
                              FROM actions JOIN runs USING (run_id) WHERE workflow <> 'transcript'";
    assert_eq!(
        folder.rows(downloaded_actions),
        ["helm_list_releases success 2"; 2]
    );
}
