use std::path::PathBuf;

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
    /// `evidence` is a signed bundle with a table to read
    #[arg(long, default_value = "evidence", value_parser = ["evidence"])]
    format: String,
    #[command(flatten)]
    location: Location,
}

impl Export {
    pub(crate) fn run(self) -> Result {
        if self.output.exists() && !self.output.read_dir().is_ok_and(|mut entries| entries.next().is_none()) {
            return Err(in_file(&self.output, "it is there already; give a new or empty folder"));
        }
        let bundle = self.location.ask(untaken_server::Export(self.runs.into()))?;
        for name in untaken_store::bundle::FILES {
            input::write(&self.output.join(name), bundle.files.get(name).map_or("", String::as_str))?;
        }
        let [folder, table] =
            [self.output.clone(), self.output.join("evidence.csv")].map(|it| quoted(&it.display().to_string()));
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
}
