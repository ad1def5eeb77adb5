use std::path::PathBuf;

use untaken_model::RunPrefix;
use untaken_server::FixtureOptions;
use untaken_store::Access;

use crate::backend::Location;
use crate::error::Result;
use crate::input::in_file;
use crate::terminal::{count, note, print_json};

#[derive(clap::Args)]
pub(crate) struct Fixture {
    /// The run's id in hex, its ULID, or the start of either
    run: RunPrefix,
    /// The file to write [default: standard output]
    #[arg(long, short, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Take every turn of the run's conversation
    #[arg(long)]
    session: bool,
    /// Leave personal data and secrets as they were sent, where your code depends on their values
    #[arg(long)]
    keep_sensitive: bool,
    #[command(flatten)]
    location: Location,
}

impl Fixture {
    pub(crate) fn run(self) -> Result {
        let options = FixtureOptions { session: self.session, keep_sensitive: self.keep_sensitive };
        let fixture = self.location.open(Access::Read)?.fixture(self.run, options)?;
        match &self.output {
            Some(path) => {
                std::fs::write(path, format!("{:#}\n", serde_json::json!(fixture)))
                    .map_err(|error| in_file(path, error))?;
                let steps: usize = fixture.turns.iter().map(|turn| turn.steps.len()).sum();
                anstream::println!("Wrote {} of {}.", count(steps, "step"), count(fixture.turns.len(), "run"));
            }
            None => print_json(&fixture)?,
        }
        for turn in fixture.turns.iter().filter(|turn| !turn.lacking.is_empty()) {
            let lacking = turn.lacking.join(", ");
            note(&format!(
                "run {} lacks values that were never sent, or were cut; a replay stops at them: {lacking}",
                turn.run_id
            ));
        }
        note(match self.keep_sensitive {
            true => "the fixture holds personal data and secrets as they were sent",
            false => {
                "sensitive values have been replaced, but free text may hold more: read the file before you commit it"
            }
        });
        Ok(())
    }
}
