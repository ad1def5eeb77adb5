use indicatif::ProgressBar;
use untaken_store::{Access, Asked, Options};

use crate::error::{Error, Result};
use crate::location::{Location, Reached};
use crate::terminal::{bytes, count, inert, print_json};

#[derive(clap::Args)]
#[command(
    after_help = "Stop the server, add [fleet] to the configuration, run this, and start the server again."
)]
pub(crate) struct Migrate {
    /// Print JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    location: Location,
}

impl Migrate {
    pub(crate) fn run(self) -> Result {
        let (
            Options {
                fleet, key_file, ..
            },
            folder,
        ) = (self.location.options()?, self.location.folder()?);
        let fleet = fleet
            .ok_or_else(|| Error::usage("the configuration has no [fleet] to move the store to"))?;
        if !untaken_store::holds_store(&folder) {
            return Err(Error::usage(format!(
                "{} holds no store; give its folder with --data",
                folder.display()
            )));
        }
        let key = key_file.clone().unwrap_or_else(|| folder.join("key"));
        let store = match self.location.reach(
            Access::Write,
            &Options {
                key_file,
                ..Options::default()
            },
        )? {
            Reached::Folder(store) => store,
            Reached::Server(server) => {
                return Err(Error::usage(format!(
                    "stop the server at {} first",
                    server.url
                )));
            }
        };
        let (asked, bar) = (
            Asked {
                by: "folder".into(),
                at: jiff::Timestamp::now().into(),
            },
            ProgressBar::no_length(),
        );
        let done = store.migrate(&fleet, &asked, |done, all| {
            bar.update(|it| (it.set_len(all), it.set_pos(done)).0)
        });
        bar.finish_and_clear();
        let done = done?;
        if self.json {
            return Ok(print_json(&done)?);
        }
        let [key, folder] = [key, folder].map(|it| inert(&it.display().to_string()).into_owned());
        let flags = self.location.flags();
        anstream::println!(
            "Copied {} into the fleet: {}, {}.
Each node needs the key, {key}.
{folder} still has the old store, which erasure and expiry no longer reach. Delete all of it but the key and the
configuration once `untaken verify{flags}` has passed.",
            count(done.tenants, "tenant"),
            count(done.files, "file"),
            bytes(done.bytes)
        );
        Ok(())
    }
}
