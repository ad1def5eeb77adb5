use std::io::{self, Write};
use std::path::PathBuf;

use untaken_store::BackedUp;

use crate::error::{Error, Result};
use crate::input::in_file;
use crate::location::Location;
use crate::terminal::{bytes, count, inert, print_json, stdout};

#[derive(clap::Args)]
#[command(after_help = "Exit codes: 0 the copy is sound; 1 it has a damaged file.")]
pub(crate) struct Backup {
    /// A new or empty folder. To restore the backup, give this folder as --data
    folder: PathBuf,
    /// Print JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    location: Location,
}

impl Backup {
    pub(crate) fn run(self) -> Result {
        let to = std::path::absolute(&self.folder).map_err(|error| in_file(&self.folder, error))?;
        self.location.must_hold_store()?;
        let done = self.location.ask(untaken_server::Backup { to })?;
        let printed = if self.json {
            print_json(&done)
        } else {
            self.tell(&done, &mut stdout())
        };
        if done.checked.is_sound() {
            Ok(printed?)
        } else {
            Err(Error::Difference)
        }
    }

    fn tell(&self, done: &BackedUp, out: &mut impl Write) -> io::Result<()> {
        let shown = |path: &PathBuf| inert(&path.display().to_string()).to_string();
        writeln!(
            out,
            "Copied {}, {}, to {}.",
            count(done.files, "file"),
            bytes(done.bytes),
            shown(&self.folder)
        )?;
        match &done.key_elsewhere {
            Some(key) => writeln!(
                out,
                "It opens only with the key, {}, which was not copied.",
                shown(key)
            )?,
            None => writeln!(
                out,
                "It holds the key, so guard it as you do the data folder."
            )?,
        }
        super::repair::tell_damage(&done.checked, out)?;
        if !done.checked.is_sound() {
            writeln!(
                out,
                "Keep your earlier backups, and run `untaken repair --dry-run` on the store."
            )?;
        }
        out.flush()
    }
}
