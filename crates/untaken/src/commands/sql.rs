//! `untaken sql`: runs one read-only statement, and prints the rows as they arrive.

use std::io::{self, BufWriter, IsTerminal, Write};

use arrow::json::writer::JsonArray;
use untaken_reports::{Sheet, SheetLimit};
use untaken_service::Failure;
use untaken_store::OpenMode;
use untaken_wording::join;

use crate::error::{CliError, Result};
use crate::location::StoreLocation;
use crate::rows::Rows;
use crate::terminal::{escape_controls, format_table, stdout};

const MAX_STATEMENT_BYTES: usize = 1 << 20;

/// Aligning columns needs the rows in memory, so a new table starts after about this many.
const ROWS_PER_TABLE: usize = 20_000;

#[derive(clap::Args)]
#[command(after_help = tables_help())]
pub(crate) struct Sql {
    /// One statement, or - to read it from standard input
    statement: String,
    #[arg(long, value_enum, default_value = "table")]
    format: Format,
    #[command(flatten)]
    location: StoreLocation,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    /// Aligned columns
    Table,
    /// One array of objects
    Json,
    /// With a header. Text that a spreadsheet would run as a formula gets a leading '
    Csv,
}

fn tables_help() -> String {
    let names = join(untaken_model::public_tables().map(|table| table.name), ", ");
    format!("Tables: {names}.\n`untaken sql 'DESCRIBE actions'` lists a table's columns.")
}

impl Sql {
    pub(crate) fn run(self) -> Result {
        let statement = if self.statement == "-" {
            read_statement_from_stdin()?
        } else {
            self.statement
        };
        if untaken_service::may_read_findings(&statement) {
            self.location.update_findings()?;
        }
        let backend = self.location.open(OpenMode::Read)?;
        let rows = wait_for_first_batch(backend.sql(&statement)?)?;
        match self.format {
            Format::Table => print_as_tables(rows),
            Format::Json => print_as_json(rows),
            Format::Csv => print_as_csv(rows),
        }
    }
}

fn read_statement_from_stdin() -> Result<String> {
    let bytes = untaken_ingest::read_capped(io::stdin(), MAX_STATEMENT_BYTES)
        .map_err(|_| CliError::usage("the statement is unreadable, or over 1 MiB"))?;
    let (statement, ..) = encoding_rs::UTF_8.decode(&bytes);
    Ok(statement.into_owned())
}

/// Most queries that fail do so before their first row. Waiting for it means that they print
/// nothing but the error.
fn wait_for_first_batch(mut rows: Rows<'_>) -> Result<Rows<'_>> {
    if let Some(first_batch) = rows.batches.next() {
        rows.batches = Box::new(std::iter::once(Ok(first_batch?)).chain(rows.batches));
    }
    Ok(rows)
}

fn print_as_json(rows: Rows<'_>) -> Result {
    let mut out = BufWriter::new(io::stdout());
    rows.write_json::<JsonArray>(&mut out)?;
    writeln!(out)?;
    Ok(out.flush()?)
}

fn print_as_csv(rows: Rows<'_>) -> Result {
    let mut out = BufWriter::new(io::stdout());
    if io::stdout().is_terminal() {
        rows.write_csv(&mut out, |cell| escape_controls(&cell).into_owned())?;
    } else {
        rows.write_csv(&mut out, |cell| cell)?;
    }
    Ok(out.flush()?)
}

fn print_as_tables(rows: Rows<'_>) -> Result {
    let mut sheet = untaken_query::new_sheet(&rows.schema, SheetLimit::UNLIMITED);
    let mut out = stdout();
    for batch in rows.batches {
        let batch = batch?;
        if sheet.rows.len() >= ROWS_PER_TABLE && batch.num_rows() > 0 {
            writeln!(out, "{}", drain_into_table(&mut sheet))?;
        }
        untaken_query::add_to_sheet(&mut sheet, &batch).map_err(Failure::from)?;
    }
    writeln!(out, "{}", drain_into_table(&mut sheet))?;
    Ok(out.flush()?)
}

fn drain_into_table(sheet: &mut Sheet) -> String {
    let header: Vec<&str> = sheet
        .columns
        .iter()
        .map(|column| column.name.as_str())
        .collect();
    let rows = sheet.rows.drain(..).map(|row| {
        row.into_iter()
            .map(|cell| cell.unwrap_or_else(|| "NULL".into()))
    });
    format_table(&header, rows)
}
