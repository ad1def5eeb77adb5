use std::path::PathBuf;

use untaken_model::RunPrefix;
use untaken_server::FixtureOptions;
use untaken_store::Access;

use crate::error::Result;
use crate::location::Location;
use crate::output::{Kind, Overwrite};
use crate::terminal::{count, note, print_json};
use crate::{case, subject};

#[derive(clap::Args)]
pub(crate) struct Fixture {
    /// The run's id in hex, its ULID, or the start of either
    run: RunPrefix,
    /// The file to write [default: standard output]
    #[arg(long, short, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Make a regression case of it in this folder, for `untaken gate`
    #[arg(long, value_name = "DIR", conflicts_with = "output")]
    case: Option<PathBuf>,
    /// Take every turn of the run's conversation
    #[arg(long)]
    session: bool,
    /// Leave personal data and secrets as they were sent, where your code depends on their values
    #[arg(long)]
    keep_sensitive: bool,
    #[command(flatten)]
    overwrite: Overwrite,
    #[command(flatten)]
    location: Location,
}

impl Fixture {
    pub(crate) fn run(self) -> Result {
        self.overwrite
            .check(self.output.as_deref(), Kind::Fixture)?;
        let options = FixtureOptions {
            session: self.session,
            keep_sensitive: self.keep_sensitive,
        };
        let fixture = self
            .location
            .open(Access::Read)?
            .fixture(self.run, options)?;
        match (&self.output, &self.case) {
            (Some(path), _) => {
                subject::write(path, &fixture)?;
                let steps: usize = fixture.turns.iter().map(|turn| turn.steps.len()).sum();
                anstream::println!(
                    "Wrote {} of {}.",
                    count(steps, "step"),
                    count(fixture.turns.len(), "run")
                );
            }
            (_, Some(folder)) => case::create(folder, &fixture, None)?,
            (None, None) => print_json(&fixture)?,
        }
        caution(&fixture, self.keep_sensitive);
        Ok(())
    }
}

pub(super) fn caution(fixture: &untaken_assembly::fixture::Fixture, keeps_sensitive: bool) {
    for turn in fixture.turns.iter().filter(|turn| !turn.lacking.is_empty()) {
        let lacking = turn.lacking.join(", ");
        note(&format!(
            "run {} lacks values that were never sent, or were cut; a replay stops at them: {lacking}",
            turn.run_id
        ));
    }
    note(match keeps_sensitive {
        true => "the fixture holds personal data and secrets as they were sent",
        false => {
            "sensitive values have been replaced, but free text may hold more: read the file before you commit it"
        }
    });
}
