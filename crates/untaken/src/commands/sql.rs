use std::io::{self, BufWriter, IsTerminal, Write};

use arrow::array::RecordBatch;
use arrow::json::writer::JsonArray;
use untaken_reports::{Room, Sheet};
use untaken_server::Failure;
use untaken_store::Access;

use crate::backend::Rows;
use crate::error::{Error, Result};
use crate::location::Location;
use crate::terminal::{self, inert, stdout};

#[derive(clap::Args)]
#[command(after_help = tables_help())]
pub(crate) struct Sql {
    /// One statement, or - to read it from standard input
    statement: String,
    #[arg(long, value_enum, default_value = "table")]
    format: Format,
    #[command(flatten)]
    location: Location,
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
    let names: Vec<_> = untaken_model::public_tables()
        .map(|table| table.name)
        .collect();
    format!(
        "Tables: {}.\n`untaken sql 'DESCRIBE actions'` lists a table's columns.",
        names.join(", ")
    )
}

impl Sql {
    pub(crate) fn run(self) -> Result {
        let statement = if self.statement == "-" {
            read_statement()?
        } else {
            self.statement
        };
        let backend = self.location.open(Access::Read)?;
        let Rows {
            schema,
            mut batches,
        } = backend.sql(&statement)?;
        // Most queries that fail do so before their first row, and then nothing is printed.
        let rows = Rows {
            schema,
            batches: Box::new(
                batches
                    .next()
                    .transpose()?
                    .map(Ok)
                    .into_iter()
                    .chain(batches),
            ),
        };
        let (mut out, is_terminal) = (BufWriter::new(io::stdout()), io::stdout().is_terminal());
        match self.format {
            Format::Table => print_table(
                untaken_query::new_sheet(&rows.schema, Room::ENDLESS),
                rows.batches,
            )?,
            Format::Json => rows
                .write_json::<JsonArray>(&mut out)
                .and_then(|()| Ok(writeln!(out)?))?,
            Format::Csv => rows.write_csv(&mut out, |cell| {
                if is_terminal {
                    inert(&cell).into_owned()
                } else {
                    cell
                }
            })?,
        }
        Ok(out.flush()?)
    }
}

fn read_statement() -> Result<String> {
    let bytes = untaken_ingest::read_capped(io::stdin(), 1 << 20)
        .map_err(|_| Error::usage("the statement is unreadable, or over 1 MiB"))?;
    Ok(encoding_rs::UTF_8.decode(&bytes).0.into_owned())
}

/// Aligning needs the rows in memory, so a very long answer comes as several tables.
fn print_table(mut sheet: Sheet, batches: impl Iterator<Item = Result<RecordBatch>>) -> Result {
    const ALIGNED_ROWS: usize = 20_000;
    let mut out = stdout();
    for batch in batches {
        let batch = batch?;
        if sheet.rows.len() >= ALIGNED_ROWS && batch.num_rows() > 0 {
            writeln!(out, "{}", aligned(&mut sheet))?;
        }
        untaken_query::add_to_sheet(&mut sheet, &batch).map_err(Failure::from)?;
    }
    writeln!(out, "{}", aligned(&mut sheet))?;
    Ok(out.flush()?)
}

/// Takes out the rows.
fn aligned(sheet: &mut Sheet) -> String {
    let header = Vec::from_iter(sheet.columns.iter().map(|it| it.name.as_str()));
    let cells = |row: Vec<Option<String>>| {
        row.into_iter()
            .map(|cell| cell.unwrap_or_else(|| "NULL".into()))
    };
    terminal::table(&header, sheet.rows.drain(..).map(cells))
}
