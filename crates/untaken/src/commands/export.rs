//! `untaken export`: writes a signed bundle of evidence, or the tables in a format for other tools.

mod tables;

use std::path::{Path, PathBuf};

use clap::builder::PossibleValuesParser;
use untaken_service::ColdRuns;
use untaken_store::bundle;
use untaken_wording::{pluralize, shell_quote};

use self::tables::{TableExporter, TableFormat};
use crate::error::{CliError, Result};
use crate::location::StoreLocation;
use crate::output::write_file;
use crate::selection::ColdSelection;
use crate::terminal::escape_controls;

#[derive(clap::Args)]
pub(crate) struct Export {
    #[command(flatten)]
    runs: ColdSelection,
    /// The folder to write, which must be new or empty
    #[arg(long, short, value_name = "DIR")]
    output: PathBuf,
    #[arg(long, value_enum, default_value = "evidence")]
    format: Format,
    /// Write only these tables, as Parquet, JSON Lines or CSV
    #[arg(
        long,
        value_name = "NAME",
        value_delimiter = ',',
        hide_possible_values = true
    )]
    #[arg(value_parser = PossibleValuesParser::new(untaken_model::public_tables().map(|table| table.name)))]
    table: Vec<String>,
    #[command(flatten)]
    location: StoreLocation,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Format {
    /// A signed bundle of the cold tier's records, with a table to read
    Evidence,
    /// A folder for each table of `untaken sql`
    Parquet,
    /// The same, with an object on each line
    Jsonl,
    /// The same. Text that a spreadsheet would run as a formula gets a leading '
    Csv,
    /// Summarised spans, as lines of OTLP's JSON
    Otlp,
}

impl Export {
    pub(crate) fn run(self) -> Result {
        let folder = &self.output;
        if folder.exists() && !is_empty_folder(folder) {
            return Err(CliError::in_file(
                folder,
                "it already exists; give a new or empty folder",
            ));
        }
        if !self.table.is_empty() && matches!(self.format, Format::Evidence | Format::Otlp) {
            return Err(CliError::usage(
                "--table needs --format parquet, jsonl or csv",
            ));
        }
        let selection = ColdRuns::from(self.runs);
        let table_format = match self.format {
            Format::Evidence => return export_evidence(&self.location, selection, folder),
            Format::Otlp => {
                return TableExporter::open(&self.location, &selection, folder)?.export_spans();
            }
            Format::Parquet => TableFormat::Parquet,
            Format::Jsonl => TableFormat::JsonLines,
            Format::Csv => TableFormat::Csv,
        };
        TableExporter::open(&self.location, &selection, folder)?
            .export_tables(&self.table, table_format)
    }
}

fn is_empty_folder(path: &Path) -> bool {
    match path.read_dir() {
        Ok(mut entries) => entries.next().is_none(),
        Err(_) => false,
    }
}

fn export_evidence(location: &StoreLocation, selection: ColdRuns, folder: &Path) -> Result {
    let evidence = location.execute(untaken_service::Export(selection))?;
    // Only the known names are written, since the answer may come from a server.
    for name in bundle::FILES {
        let text = evidence.files.get(name).map_or("", String::as_str);
        write_file(&folder.join(name), text)?;
    }
    anstream::println!(
        "Wrote the evidence for {}. Read {}; it names approvers and principals.",
        pluralize(evidence.runs, "run"),
        format_shell_path(&folder.join("evidence.csv"))
    );
    anstream::println!(
        "Check it with: untaken verify {} --public-key {}",
        format_shell_path(folder),
        escape_controls(&evidence.public_key)
    );
    Ok(())
}

fn format_shell_path(path: &Path) -> String {
    escape_controls(&shell_quote(&path.display().to_string())).into_owned()
}
