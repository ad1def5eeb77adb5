//! `untaken migrate`: copies the store in a data folder into a fleet's services.

use std::path::Path;

use indicatif::ProgressBar;
use untaken_store::admin::{self, MigrationReport};
use untaken_store::{Fleet, OpenMode, Options, Requester, Store};
use untaken_wording::{format_bytes, pluralize};

use crate::error::{CliError, Result};
use crate::location::{StoreAccess, StoreLocation};
use crate::terminal::{format_path, print_json};

#[derive(clap::Args)]
#[command(
    after_help = "Stop the server, add [fleet] to the configuration, run this, and start the server again."
)]
pub(crate) struct Migrate {
    /// Print JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    location: StoreLocation,
}

impl Migrate {
    pub(crate) fn run(self) -> Result {
        let Options {
            fleet, key_file, ..
        } = self.location.store_options()?;
        let folder = self.location.folder()?;
        let Some(fleet) = fleet else {
            return Err(CliError::usage(
                "the configuration has no [fleet] to move the store to",
            ));
        };
        if !untaken_store::has_embedded_store(&folder) {
            return Err(CliError::usage(format!(
                "{} holds no store; give its folder with --data",
                folder.display()
            )));
        }

        // With no fleet in the options, it is the store in the folder that is opened.
        let source_options = Options {
            key_file: key_file.clone(),
            ..Options::default()
        };
        let store = match self
            .location
            .access_store(OpenMode::Write, &source_options)?
        {
            StoreAccess::Direct(store) => store,
            StoreAccess::ThroughServer(server) => {
                return Err(CliError::usage(format!(
                    "stop the server at {} first",
                    server.url
                )));
            }
        };
        let report = migrate_with_progress(&store, &fleet)?;
        if self.json {
            return Ok(print_json(&report)?);
        }
        let key_file = key_file.unwrap_or_else(|| folder.join("key"));
        self.print_report(&report, &key_file, &folder);
        Ok(())
    }

    fn print_report(&self, report: &MigrationReport, key_file: &Path, folder: &Path) {
        anstream::println!(
            "Copied {} into the fleet: {}, {}.",
            pluralize(report.tenants, "tenant"),
            pluralize(report.files, "file"),
            format_bytes(report.bytes)
        );
        anstream::println!("Each node needs the key, {}.", format_path(key_file));
        anstream::println!(
            "{} still has the old store, which erasure and expiry no longer reach. \
             Delete all of it but the key and the\n\
             configuration once `untaken verify{}` has passed.",
            format_path(folder),
            self.location.as_flags()
        );
    }
}

fn migrate_with_progress(store: &Store, fleet: &Fleet) -> Result<MigrationReport> {
    let requester = Requester {
        by: "folder".into(),
        at: jiff::Timestamp::now().into(),
    };
    let bar = ProgressBar::no_length();
    let migrated = admin::migrate(store, fleet, &requester, |done, total| {
        bar.update(|state| {
            state.set_len(total);
            state.set_pos(done);
        });
    });
    bar.finish_and_clear();
    Ok(migrated?)
}
