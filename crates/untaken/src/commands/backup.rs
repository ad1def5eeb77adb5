//! `untaken backup`: copies the store to a new folder, and checks the copy.

use std::io::{self, Write};
use std::path::PathBuf;

use untaken_store::admin::BackupReport;
use untaken_wording::{format_bytes, pluralize};

use super::repair::write_damage;
use crate::error::{CliError, Result};
use crate::location::StoreLocation;
use crate::terminal::{format_path, print_json, stdout};

#[derive(clap::Args)]
#[command(after_help = "Exit codes: 0 the copy is intact; 1 it has a damaged file.")]
pub(crate) struct Backup {
    /// A new or empty folder. To restore the backup, give this folder as --data
    folder: PathBuf,
    /// Print JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    location: StoreLocation,
}

impl Backup {
    pub(crate) fn run(self) -> Result {
        // A server may make the copy, and it has a working directory of its own.
        let target = std::path::absolute(&self.folder)
            .map_err(|error| CliError::in_file(&self.folder, error))?;
        self.location.require_store()?;
        let report = self
            .location
            .execute(untaken_service::Backup { to: target })?;
        let printed = if self.json {
            print_json(&report)
        } else {
            self.write_report(&report, &mut stdout())
        };
        // Damage decides the exit code, even if the report could not be printed.
        if !report.checked.is_sound() {
            return Err(CliError::Difference);
        }
        Ok(printed?)
    }

    fn write_report(&self, report: &BackupReport, out: &mut impl Write) -> io::Result<()> {
        writeln!(
            out,
            "Copied {}, {}, to {}.",
            pluralize(report.files, "file"),
            format_bytes(report.bytes),
            format_path(&self.folder)
        )?;
        match &report.key_elsewhere {
            Some(key_file) => writeln!(
                out,
                "It opens only with the key, {}, which was not copied.",
                format_path(key_file)
            )?,
            None => writeln!(
                out,
                "It holds the key, so guard it as you do the data folder."
            )?,
        }
        write_damage(&report.checked, out)?;
        if !report.checked.is_sound() {
            writeln!(
                out,
                "Keep your earlier backups, and run `untaken repair --dry-run` on the store."
            )?;
        }
        out.flush()
    }
}
