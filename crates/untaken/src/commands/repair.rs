use std::io::{self, Write};

use untaken_store::Repaired;

use crate::error::{Error, Result};
use crate::location::Location;
use crate::terminal::{BAD, count, inert, print_json, stdout};

#[derive(clap::Args)]
#[command(after_help = "A copy from a backup loses nothing, so try that first: a stored file never changes.\n\
    Exit codes: 0 the store is sound now; 1 --dry-run found damage.")]
pub(crate) struct Repair {
    /// Name the damaged files and what would be lost, and change nothing
    #[arg(long)]
    dry_run: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    location: Location,
}

impl Repair {
    pub(crate) fn run(self) -> Result {
        let found = self.location.ask(untaken_server::Repair { dry_run: self.dry_run })?;
        let printed = if self.json { print_json(&found) } else { self.tell(&found, &mut stdout()) };
        if self.dry_run && !found.damaged.is_empty() { Err(Error::Difference) } else { Ok(printed?) }
    }

    fn tell(&self, found: &Repaired, out: &mut impl Write) -> io::Result<()> {
        if found.damaged.is_empty() {
            writeln!(out, "No file is damaged.")?;
        }
        for path in &found.damaged {
            writeln!(out, "{BAD}Damaged or missing:{BAD:#} {}", inert(&path.display().to_string()))?;
        }
        let (saved, lost) = if self.dry_run { ("Would make", "Would give up") } else { ("Made", "Gave up") };
        let lines = [
            (saved, "the rows", found.rebuilt, " again, from the payloads"),
            (saved, "the cold records", found.cold_again, " again, from the hot tier"),
            (lost, "the payloads", found.lost_payloads, ""),
            (lost, "some rows", found.lost_rows, ""),
            (lost, "the unsettled spans", found.lost_spans, ""),
            (lost, "the cold records", found.lost_cold, ""),
        ];
        for (verb, part, runs, how) in lines.into_iter().filter(|it| it.2 > 0) {
            writeln!(out, "{verb} {part} of {}{how}.", count(runs, "run"))?;
        }
        out.flush()
    }
}
