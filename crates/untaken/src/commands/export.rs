mod lake;

use std::path::{Path, PathBuf};

use arrow::json::writer::LineDelimited;
use clap::builder::PossibleValuesParser;
use untaken_server::ColdRuns;

use self::lake::Lake;
use crate::error::{Error, Result};
use crate::input::in_file;
use crate::location::Location;
use crate::selection::ColdSelection;
use crate::terminal::{count, inert, quoted};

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
    #[arg(value_parser = PossibleValuesParser::new(untaken_model::public_tables().map(|it| it.name)))]
    table: Vec<String>,
    #[command(flatten)]
    location: Location,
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
        if self.output.exists()
            && !self
                .output
                .read_dir()
                .is_ok_and(|mut entries| entries.next().is_none())
        {
            return Err(in_file(
                &self.output,
                "it is there already; give a new or empty folder",
            ));
        }
        if !self.table.is_empty() && matches!(self.format, Format::Evidence | Format::Otlp) {
            return Err(Error::usage("--table needs --format parquet, jsonl or csv"));
        }
        let (folder, runs, only) = (&self.output, self.runs.into(), &self.table);
        let lake = || Lake::open(&self.location, &runs, folder);
        match self.format {
            Format::Evidence => write_evidence(&self.location, runs, folder),
            Format::Parquet => {
                lake()?.tables(only, "parquet", |rows, file| rows.write_parquet(file))
            }
            Format::Jsonl => lake()?.tables(only, "jsonl", |rows, file| {
                rows.write_json::<LineDelimited>(file)
            }),
            Format::Csv => {
                lake()?.tables(only, "csv", |rows, file| rows.write_csv(file, |cell| cell))
            }
            Format::Otlp => lake()?.spans(),
        }
    }
}

fn write_evidence(location: &Location, runs: ColdRuns, output: &Path) -> Result {
    let bundle = location.ask(untaken_server::Export(runs))?;
    for name in untaken_store::bundle::FILES {
        crate::output::write(
            &output.join(name),
            bundle.files.get(name).map_or("", String::as_str),
        )?;
    }
    let [folder, table] = [output.to_owned(), output.join("evidence.csv")]
        .map(|it| quoted(&it.display().to_string()));
    anstream::println!(
        "Wrote the evidence for {}. Read {}; it names approvers and principals.",
        count(bundle.runs, "run"),
        inert(&table)
    );
    anstream::println!(
        "Check it with: untaken verify {} --public-key {}",
        inert(&folder),
        inert(&bundle.public_key)
    );
    Ok(())
}
