use crate::error::Result;
use crate::location::Location;
use crate::selection::ColdSelection;
use crate::terminal::{count, print_json};

#[derive(clap::Args)]
pub(crate) struct Restore {
    #[command(flatten)]
    runs: ColdSelection,
    /// Print JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    location: Location,
}

impl Restore {
    pub(crate) fn run(self) -> Result {
        let restored = self
            .location
            .ask(untaken_server::Restore(self.runs.into()))?;
        if self.json {
            return Ok(print_json(&restored)?);
        }
        let left_out = [
            (restored.present, "that the hot tier has"),
            (restored.erased, "that erasure keeps out"),
        ]
        .into_iter()
        .filter(|it| it.0 > 0);
        let left_out: String = left_out
            .map(|(runs, why)| format!(" Left {} {why}.", count(runs, "run")))
            .collect();
        anstream::println!(
            "Restored the cold records of {} to the hot tables.{left_out}",
            count(restored.runs, "run")
        );
        Ok(())
    }
}
