//! Reads a folder's store through the command line.

use serde_json::Value;

use super::folder::Folder;
use super::json::{items, text};

/// The tables whose rows depend on when runs settle. Two record each version that settled, and two lack
/// the runs that have not.
pub(crate) const OF_SETTLING: [&str; 4] = ["cold_actions", "ledger", "findings", "signals"];

impl Folder {
    /// Runs a statement and returns each row as a JSON object.
    #[track_caller]
    pub(crate) fn sql(&self, statement: &str) -> Vec<Value> {
        let rows = self.run(&["sql", "--format", "json", statement]).json();
        serde_json::from_value(rows).unwrap()
    }

    /// Runs a statement and returns each row as its cells joined by spaces, with `-` for null.
    #[track_caller]
    pub(crate) fn rows(&self, statement: &str) -> Vec<String> {
        self.sql(statement).iter().map(format_row).collect()
    }

    /// Every row that follows from the spans alone, and not from when they settled, sorted.
    pub(crate) fn dump(&self) -> Vec<String> {
        let mut all_rows = Vec::new();
        for table in untaken_model::public_tables() {
            if OF_SETTLING.contains(&table.name) {
                continue;
            }
            for row in self.rows(&format!("SELECT * FROM {}", table.name)) {
                all_rows.push(format!("{}: {row}", table.name));
            }
        }
        all_rows.sort();
        all_rows
    }

    /// Each agent run as `show --json` gives it, the oldest first.
    pub(crate) fn runs(&self) -> Vec<Value> {
        let newest_first = self.run(&["runs", "--json"]).json();
        let mut runs = Vec::new();
        for listed in items(&newest_first).iter().rev() {
            runs.push(
                self.run(&["show", text(&listed["run_id"]), "--json"])
                    .json(),
            );
        }
        runs
    }

    /// How many runs `runs --find` lists for the value.
    #[track_caller]
    pub(crate) fn count_found(&self, value: &str) -> usize {
        let listed = self.run(&["runs", "--find", value, "--json"]).json();
        items(&listed).len()
    }
}

fn format_row(row: &Value) -> String {
    let cells: Vec<String> = row.as_object().unwrap().values().map(format_cell).collect();
    cells.join(" ")
}

fn format_cell(cell: &Value) -> String {
    match cell {
        Value::String(text) => text.clone(),
        other => other.to_string().replace("null", "-"),
    }
}
