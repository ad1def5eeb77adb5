//! `untaken restore`: refills the hot tables from the cold tier.

use untaken_wording::pluralize;

use crate::error::Result;
use crate::location::StoreLocation;
use crate::selection::ColdSelection;
use crate::terminal::print_json;

#[derive(clap::Args)]
pub(crate) struct Restore {
    #[command(flatten)]
    runs: ColdSelection,
    /// Print JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    location: StoreLocation,
}

impl Restore {
    pub(crate) fn run(self) -> Result {
        let report = self
            .location
            .execute(untaken_service::Restore(self.runs.into()))?;
        if self.json {
            return Ok(print_json(&report)?);
        }
        let restored = pluralize(report.runs, "run");
        let mut line = format!("Restored the cold records of {restored} to the hot tables.");
        if report.present > 0 {
            line += &format!(
                " Skipped {} that the hot tier already has.",
                pluralize(report.present, "run")
            );
        }
        if report.erased > 0 {
            line += &format!(
                " Skipped {} because of an erasure.",
                pluralize(report.erased, "run")
            );
        }
        anstream::println!("{line}");
        Ok(())
    }
}
