//! Writes the tables of `untaken sql` as files for other tools.

use std::cell::Cell;
use std::fs::{self, File};
use std::io::{BufWriter, Write};
use std::path::Path;

use arrow::array::AsArray;
use arrow::json::writer::LineDelimited;
use untaken_model::{RunId, Time};
use untaken_query::WITH_ARRIVAL_SUFFIX;
use untaken_service::{ColdRuns, ExportOtlp, GetRun};
use untaken_store::{OpenMode, ScanProgress};
use untaken_wording::{format_number, pluralize};

use crate::backend::Backend;
use crate::error::{CliError, Result};
use crate::location::StoreLocation;
use crate::progress::ProgressDisplay;
use crate::rows::Rows;
use crate::terminal::{format_path, format_table};

const SPANS_FILE: &str = "spans/otlp.jsonl";

#[derive(Clone, Copy)]
pub(super) enum TableFormat {
    Parquet,
    JsonLines,
    Csv,
}

impl TableFormat {
    fn extension(self) -> &'static str {
        match self {
            Self::Parquet => "parquet",
            Self::JsonLines => "jsonl",
            Self::Csv => "csv",
        }
    }
}

pub(super) struct TableExporter<'a> {
    backend: Backend,
    folder: &'a Path,
    /// If this is empty, the rows are chosen by time.
    run_ids: Vec<RunId>,
    since: Option<Time>,
    until: Option<Time>,
}

impl<'a> TableExporter<'a> {
    pub(super) fn open(
        location: &StoreLocation,
        selection: &ColdRuns,
        folder: &'a Path,
    ) -> Result<Self> {
        selection.check_period()?;
        let backend = location.open(OpenMode::Read)?;
        let mut run_ids = Vec::new();
        for prefix in &selection.runs {
            run_ids.push(backend.execute(GetRun { id: prefix.clone() })?.run_id);
        }
        Ok(Self {
            backend,
            folder,
            run_ids,
            since: selection.since,
            until: selection.until,
        })
    }

    /// Exports every table if `wanted_tables` is empty.
    pub(super) fn export_tables(&self, wanted_tables: &[String], format: TableFormat) -> Result {
        let mut summary = Vec::new();
        for table in untaken_model::public_tables().map(|table| table.name) {
            if wanted_tables.is_empty() || wanted_tables.iter().any(|wanted| wanted == table) {
                let file_name = format!("{table}/{table}.{}", format.extension());
                let row_count = self.export_table(table, &file_name, format)?;
                summary.push([file_name, format_number(row_count)]);
            }
        }
        anstream::println!("Wrote to {}:", format_path(self.folder));
        anstream::println!("{}", format_table(&["file", "rows"], summary));
        Ok(())
    }

    /// Returns the number of rows.
    fn export_table(&self, table: &str, file_name: &str, format: TableFormat) -> Result<usize> {
        let Rows { schema, batches } = self.backend.sql(&self.select_statement(table))?;
        let row_count = Cell::new(0);
        let mut display = ProgressDisplay::new();
        let counted_batches = batches.inspect(|batch| {
            if let Ok(batch) = batch {
                row_count.set(row_count.get() + batch.num_rows());
                display.show_text(format!("{table}: {}", pluralize(row_count.get(), "row")));
            }
        });
        let rows = Rows {
            schema,
            batches: Box::new(counted_batches),
        };
        write_atomically(&self.folder.join(file_name), |file| match format {
            TableFormat::Parquet => rows.write_parquet(file),
            TableFormat::JsonLines => rows.write_json::<LineDelimited>(file),
            TableFormat::Csv => rows.write_csv(file, |cell| cell),
        })?;
        Ok(row_count.get())
    }

    pub(super) fn export_spans(&self) -> Result {
        let run_ids = self.query_run_ids()?;
        let path = self.folder.join(SPANS_FILE);
        write_atomically(&path, |file| {
            let mut display = ProgressDisplay::new();
            let mut progress = ScanProgress {
                total: run_ids.len() as u64,
                ..ScanProgress::default()
            };
            for chunk in run_ids.chunks(ExportOtlp::MAX_RUNS) {
                for otlp_request in self.backend.execute(ExportOtlp { runs: chunk.into() })? {
                    writeln!(file, "{otlp_request}")?;
                }
                progress.done += chunk.len() as u64;
                display.show_share(progress);
            }
            Ok(())
        })?;
        anstream::println!(
            "Wrote the spans of {} to {}.",
            pluralize(run_ids.len(), "run"),
            format_path(&path)
        );
        Ok(())
    }

    fn query_run_ids(&self) -> Result<Vec<RunId>> {
        let mut run_ids = Vec::new();
        for batch in self.backend.sql(&self.run_ids_statement())?.batches {
            let batch = batch?;
            let column = batch.column(0).as_string::<i32>();
            run_ids.extend(column.iter().flatten().filter_map(RunId::from_hex));
        }
        Ok(run_ids)
    }

    fn run_ids_statement(&self) -> String {
        format!("SELECT run_id FROM ({})", self.select_statement("runs"))
    }

    /// The statement that reads a table's chosen rows.
    fn select_statement(&self, table: &str) -> String {
        let select_where = |condition: &str| format!("SELECT * FROM {table} WHERE {condition}");
        if !self.run_ids.is_empty() {
            if !untaken_model::has_run_id(table) {
                return select_where("false");
            }
            let literals: Vec<_> = self.run_ids.iter().map(|id| format!("'{id}'")).collect();
            return select_where(&format!("run_id IN ({})", literals.join(", ")));
        }
        if self.since.is_none() && self.until.is_none() {
            return select_where("true");
        }
        // The tables that outlive the runs are filtered by times of their own. A row with no start
        // time counts from its arrival.
        match table {
            "aggregates" => select_where(&self.period_condition("hour")),
            "findings" => select_where(&format!(
                "id IN (SELECT finding FROM ({}))",
                self.select_statement("signals")
            )),
            "ledger" => select_where(&self.period_condition("noted_at")),
            "runs" | "cold_actions" => format!(
                "SELECT * EXCLUDE (arrived_at) FROM {table}{WITH_ARRIVAL_SUFFIX} WHERE {}",
                self.period_condition("coalesce(started_at, arrived_at)")
            ),
            _ => select_where(&format!("run_id IN ({})", self.run_ids_statement())),
        }
    }

    fn period_condition(&self, column: &str) -> String {
        let mut bounds = Vec::new();
        for (operator, time) in [(">=", self.since), ("<", self.until)] {
            if let Some(time) = time {
                let timestamp = jiff::Timestamp::from(time);
                bounds.push(format!(
                    "{column} {operator} TIMESTAMP WITH TIME ZONE '{timestamp}'"
                ));
            }
        }
        bounds.join(" AND ")
    }
}

/// Writes to a draft beside `path`, so that the file gets its name only once it is complete.
fn write_atomically(path: &Path, write: impl FnOnce(&mut BufWriter<&File>) -> Result) -> Result {
    let draft_path = path.with_added_extension("unfinished");
    let Err(error) = write_then_rename(&draft_path, path, write) else {
        return Ok(());
    };
    _ = fs::remove_file(&draft_path);
    match error {
        CliError::Output(cause) => Err(CliError::in_file(path, cause)),
        error => Err(error),
    }
}

fn write_then_rename(
    draft_path: &Path,
    path: &Path,
    write: impl FnOnce(&mut BufWriter<&File>) -> Result,
) -> Result {
    if let Some(folder) = path.parent() {
        fs::create_dir_all(folder)?;
    }
    let file = File::create(draft_path)?;
    let mut out = BufWriter::new(&file);
    write(&mut out)?;
    out.flush()?;
    Ok(fs::rename(draft_path, path)?)
}
