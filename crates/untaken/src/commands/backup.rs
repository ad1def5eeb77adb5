use std::path::PathBuf;

use crate::error::Result;
use crate::input::in_file;
use crate::location::Location;
use crate::terminal::{bytes, count, inert, print_json};

#[derive(clap::Args)]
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
        let done = self.location.ask(untaken_server::Backup { to })?;
        if self.json {
            return Ok(print_json(&done)?);
        }
        let shown = |path: &PathBuf| inert(&path.display().to_string()).to_string();
        anstream::println!("Copied {}, {}, to {}.", count(done.files, "file"), bytes(done.bytes), shown(&self.folder));
        match &done.key_elsewhere {
            Some(key) => anstream::println!("It opens only with the key, {}, which was not copied.", shown(key)),
            None => anstream::println!("It holds the key, so guard it as you do the data folder."),
        }
        Ok(())
    }
}
