use std::io::{self, Write};

use untaken_store::Repaired;

use crate::error::{Error, Result};
use crate::location::Location;
use crate::terminal::{BAD, count, inert, print_json, stdout};

#[derive(clap::Args)]
#[command(
    after_help = "A copy from a backup loses nothing, so try that first: a stored file never changes.\n\
    Exit codes: 0 the store is sound now; 1 there is damage still."
)]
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
        let found = self.location.ask(untaken_server::Repair {
            dry_run: self.dry_run,
        })?;
        let printed = if self.json {
            print_json(&found)
        } else {
            self.tell(&found, &mut stdout())
        };
        if found.is_sound() || !self.dry_run && found.ledgers.is_empty() {
            Ok(printed?)
        } else {
            Err(Error::Difference)
        }
    }

    fn tell(&self, found: &Repaired, out: &mut impl Write) -> io::Result<()> {
        tell_damage(found, out)?;
        let (saved, lost) = if self.dry_run {
            ("Would make", "Would give up")
        } else {
            ("Made", "Gave up")
        };
        let lines = [
            (
                saved,
                "the rows",
                found.rebuilt,
                " again, from the payloads",
            ),
            (
                saved,
                "the cold records",
                found.cold_again,
                " again, from the hot tier",
            ),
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

pub(super) fn tell_damage(found: &Repaired, out: &mut impl Write) -> io::Result<()> {
    if found.is_sound() {
        writeln!(out, "No file is damaged.")?;
    }
    for path in &found.damaged {
        writeln!(
            out,
            "{BAD}Damaged or missing:{BAD:#} {}",
            inert(&path.display().to_string())
        )?;
    }
    found.ledgers.iter().try_for_each(|fault| {
        writeln!(
            out,
            "{BAD}Only a backup mends this:{BAD:#} {}",
            inert(fault)
        )
    })
}
