mod lake;

use std::path::{Path, PathBuf};

use arrow::json::writer::LineDelimited;
use untaken_server::ColdRuns;

use self::lake::Lake;
use crate::error::Result;
use crate::input::{self, in_file};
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
    #[command(flatten)]
    location: Location,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Format {
    /// A signed bundle of the cold tier's records, with a table to read
    Evidence,
    /// A file for each table of `untaken sql`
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
        if self.output.exists() && !self.output.read_dir().is_ok_and(|mut entries| entries.next().is_none()) {
            return Err(in_file(&self.output, "it is there already; give a new or empty folder"));
        }
        let (folder, runs) = (&self.output, self.runs.into());
        let lake = || Lake::open(&self.location, &runs, folder);
        match self.format {
            Format::Evidence => write_evidence(&self.location, runs, folder),
            Format::Parquet => lake()?.tables("parquet", |rows, file| rows.write_parquet(file)),
            Format::Jsonl => lake()?.tables("jsonl", |rows, file| rows.write_json::<LineDelimited>(file)),
            Format::Csv => lake()?.tables("csv", |rows, file| rows.write_csv(file, |cell| cell)),
            Format::Otlp => lake()?.spans(),
        }
    }
}

fn write_evidence(location: &Location, runs: ColdRuns, output: &Path) -> Result {
    let bundle = location.ask(untaken_server::Export(runs))?;
    for name in untaken_store::bundle::FILES {
        input::write(&output.join(name), bundle.files.get(name).map_or("", String::as_str))?;
    }
    let [folder, table] = [output.to_owned(), output.join("evidence.csv")].map(|it| quoted(&it.display().to_string()));
    anstream::println!(
        "Wrote the evidence for {}. Read {}; it names approvers and principals.",
        count(bundle.runs, "run"),
        inert(&table)
    );
    anstream::println!("Check it with: untaken verify {} --public-key {}", inert(&folder), inert(&bundle.public_key));
    Ok(())
}
