//! The tools that describe the SQL tables and query them.

use std::io::Write;
use std::time::{Duration, Instant};

use serde_json::json;
use untaken_model::public_tables;
use untaken_query::{add_to_sheet, new_sheet};
use untaken_reports::{Sheet, SheetLimit};
use untaken_service::Failure;

use super::answer::{Answer, MAX_ANSWER_BYTES};
use crate::backend::Backend;
use crate::error::{CliError, Result};

/// The rest of the answer is for the header and for JSON's punctuation.
const SHEET_LIMIT: SheetLimit = SheetLimit {
    rows: 200,
    bytes: MAX_ANSWER_BYTES * 3 / 4,
};

/// Lists the columns of the named table, or else the tables.
pub(super) fn describe(table_name: Option<&str>) -> Answer {
    let mut lines = Vec::new();
    if let Some(name) = table_name {
        let Some(table) = public_tables().find(|table| table.name == name) else {
            return Err("There is no such table. Call this with none for the list.".into());
        };
        for column in table.columns.iter() {
            let kind = column.kind.noun();
            lines.push(format!("{} ({kind}): {}", column.name, column.meaning));
        }
    } else {
        for table in public_tables() {
            lines.push(format!("{}: {}", table.name, table.meaning));
        }
    }
    lines.push("Each table but `aggregates` and `findings` also has `run_id`.".into());
    Ok(lines.join("\n"))
}

pub(super) fn query(backend: &Backend, statement: &str, out: &mut impl Write) -> Result {
    let sheet = read_sheet(backend, statement)?;

    let header: Vec<_> = sheet.columns.iter().map(|column| &column.name).collect();
    writeln!(out, "{}", json!(header))?;
    for row in &sheet.rows {
        writeln!(out, "{}", json!(row))?;
    }
    if sheet.is_truncated {
        writeln!(
            out,
            "Cut at the limit, after {} rows. Aggregate, select fewer columns, or use OFFSET.",
            sheet.rows.len()
        )?;
    }
    Ok(())
}

/// The backend limits the time for each batch, so the limit on the whole query is checked here.
fn read_sheet(backend: &Backend, statement: &str) -> Result<Sheet> {
    let started_at = Instant::now();
    let limit_seconds = backend.limits().query_seconds;
    let time_limit = Duration::from_secs(limit_seconds.get().into());

    let rows = backend.sql(statement)?;
    let mut sheet = new_sheet(&rows.schema, SHEET_LIMIT);
    for batch in rows.batches {
        if started_at.elapsed() > time_limit {
            return Err(CliError::usage(format!(
                "the query was stopped at the limit of {limit_seconds} s; narrow it"
            )));
        }
        add_to_sheet(&mut sheet, &batch?).map_err(Failure::from)?;
        if sheet.is_truncated {
            break;
        }
    }
    Ok(sheet)
}
