use std::io::{self, BufWriter, IsTerminal, Write};

use arrow::array::RecordBatch;
use arrow::datatypes::DataType;
use arrow::error::ArrowError;
use arrow::json::WriterBuilder;
use arrow::json::writer::JsonArray;
use arrow::util::display::{ArrayFormatter, FormatOptions};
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
        let header: Vec<_> = schema.fields().iter().map(|field| field.name().as_str()).collect();
        // Most queries that fail do so before their first row, and then nothing is printed.
        let batches = batches.next().transpose()?.map(Ok).into_iter().chain(batches);
        match self.format {
            Format::Table => print_table(&header, batches),
            Format::Json => print_json(batches),
            Format::Csv => print_csv(&header, batches),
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

fn cells(batch: &RecordBatch, null: &str) -> Result<Vec<Vec<String>>> {
    let options = FormatOptions::new().with_null(null);
    let columns: Result<Vec<_>, _> =
        batch.columns().iter().map(|column| ArrayFormatter::try_new(column, &options)).collect();
    let columns = columns.map_err(unprintable)?;
    Ok((0..batch.num_rows()).map(|row| columns.iter().map(|column| column.value(row).to_string()).collect()).collect())
}

/// Aligning needs the rows in memory, so a very long answer comes as several tables.
fn print_table(header: &[&str], batches: impl Iterator<Item = Result<RecordBatch>>) -> Result {
    const ALIGNED_ROWS: usize = 20_000;
    let (mut out, mut rows) = (stdout(), Vec::new());
    for batch in batches {
        let batch = batch?;
        if rows.len() >= ALIGNED_ROWS && batch.num_rows() > 0 {
            writeln!(out, "{}", terminal::table(header, rows.drain(..)))?;
        }
        rows.append(&mut cells(&batch, "NULL")?);
    }
    writeln!(out, "{}", terminal::table(header, rows.into_iter()))?;
    Ok(out.flush()?)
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

fn print_csv(header: &[&str], batches: impl Iterator<Item = Result<RecordBatch>>) -> Result {
    let (mut out, is_terminal) = (csv::Writer::from_writer(io::stdout().lock()), io::stdout().is_terminal());
    let mut write = |row: Vec<String>, is_number: &dyn Fn(usize) -> bool| {
        let row = row.into_iter().enumerate().map(|(column, cell)| match cell {
            cell if !is_number(column) => untaken_store::bundle::as_text(&cell).into_owned(),
            cell => cell,
        });
        out.write_record(row.map(|cell| if is_terminal { inert(&cell).into_owned() } else { cell })).map_err(|error| {
            match error.into_kind() {
                csv::ErrorKind::Io(error) => error,
                other => io::Error::other(format!("{other:?}")),
            }
        })
    };
    write(header.iter().map(|&name| name.into()).collect(), &|_| false)?;
    for batch in batches {
        let batch = batch?;
        let is_number = |column| DataType::is_numeric(batch.column(column).data_type());
        cells(&batch, "")?.into_iter().try_for_each(|row| write(row, &is_number))?;
    }
    Ok(out.flush()?)
}
