use std::io::{self, BufWriter, IsTerminal, Write};

use arrow::array::RecordBatch;
use arrow::error::ArrowError;
use arrow::json::WriterBuilder;
use arrow::json::writer::JsonArray;
use untaken_query::{Room, Sheet};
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
    let names: Vec<_> = untaken_query::public_tables().map(|table| table.name).collect();
    format!("Tables: {}.\n`untaken sql 'DESCRIBE actions'` lists a table's columns.", names.join(", "))
}

impl Sql {
    pub(crate) fn run(self) -> Result {
        let statement = if self.statement == "-" { read_statement()? } else { self.statement };
        let backend = self.location.open(Access::Read)?;
        let Rows { schema, mut batches } = backend.sql(&statement)?;
        let sheet = Sheet::new(&schema, Room::ENDLESS);
        // Most queries that fail do so before their first row, and then nothing is printed.
        let batches = batches.next().transpose()?.map(Ok).into_iter().chain(batches);
        match self.format {
            Format::Table => print_table(sheet, batches),
            Format::Json => print_json(batches),
            Format::Csv => print_csv(sheet, batches),
        }
    }
}

fn read_statement() -> Result<String> {
    let bytes = untaken_ingest::read_capped(io::stdin(), 1 << 20)
        .map_err(|_| Error::usage("the statement is unreadable, or over 1 MiB"))?;
    Ok(encoding_rs::UTF_8.decode(&bytes).0.into_owned())
}

fn unprintable(error: ArrowError) -> Error {
    match error {
        ArrowError::IoError(_, error) => error.into(),
        error => Error::usage(format!("the answer cannot be printed: {error}")),
    }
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
        sheet.add(&batch).map_err(Failure::from)?;
    }
    writeln!(out, "{}", aligned(&mut sheet))?;
    Ok(out.flush()?)
}

/// Takes out the rows.
fn aligned(sheet: &mut Sheet) -> String {
    let header = Vec::from_iter(sheet.columns.iter().map(|it| it.name.as_str()));
    let cells = |row: Vec<Option<String>>| row.into_iter().map(|cell| cell.unwrap_or_else(|| "NULL".into()));
    terminal::table(&header, sheet.rows.drain(..).map(cells))
}

fn print_json(batches: impl Iterator<Item = Result<RecordBatch>>) -> Result {
    let mut writer =
        WriterBuilder::new().with_explicit_nulls(true).build::<_, JsonArray>(BufWriter::new(io::stdout().lock()));
    for batch in batches {
        writer.write(&batch?).map_err(unprintable)?;
    }
    writer.finish().map_err(unprintable)?;
    let mut out = writer.into_inner();
    Ok(writeln!(out).and_then(|()| out.flush())?)
}

fn print_csv(mut sheet: Sheet, batches: impl Iterator<Item = Result<RecordBatch>>) -> Result {
    let (mut out, is_terminal) = (csv::Writer::from_writer(io::stdout().lock()), io::stdout().is_terminal());
    let mut write = |row: Vec<String>| {
        let row = row.into_iter().map(|cell| if is_terminal { inert(&cell).into_owned() } else { cell });
        out.write_record(row).map_err(|error| match error.into_kind() {
            csv::ErrorKind::Io(error) => error,
            other => io::Error::other(format!("{other:?}")),
        })
    };
    write(sheet.inert_header())?;
    for batch in batches {
        sheet.add(&batch?).map_err(Failure::from)?;
        sheet.drain_inert().try_for_each(&mut write)?;
    }
    Ok(out.flush()?)
}
