//! `untaken maintain`: settles, samples and expires all that is due. It asks before it applies
//! settings that destroy data.

mod report;

use untaken_assembly::RuleSections;
use untaken_retention::{PendingChanges, RetentionSections};
use untaken_service::{Maintain as MaintainRequest, MaintenanceReport, RotateKey};
use untaken_store::{OpenMode, Options};

use self::report::write_report;
use super::findings::text::note_caveats;
use crate::backend::Backend;
use crate::error::{CliError, Result};
use crate::location::StoreLocation;
use crate::terminal::{
    BOLD, Confirmation, confirm, format_path, print_json, print_note, revision_progress, stdout,
};

#[derive(clap::Args)]
pub(crate) struct Maintain {
    /// Report what this configuration would keep and delete, and delete nothing
    #[arg(long)]
    dry_run: bool,
    /// Do not ask before applying settings that delete stored runs sooner or mask more of them
    #[arg(long, short)]
    yes: bool,
    /// Confirm that the clock is right, after it has jumped ahead by more than 180 days
    #[arg(long)]
    trust_clock: bool,
    /// Also settle the latest steps of long runs, which a server would defer for up to an hour
    #[arg(long)]
    settle_all: bool,
    /// Replace the encryption key, and do nothing else
    #[arg(long, conflicts_with_all = ["dry_run", "json", "trust_clock", "settle_all"])]
    rotate_key: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    location: StoreLocation,
}

impl Maintain {
    pub(crate) fn run(self) -> Result {
        if self.rotate_key {
            return self.rotate_key();
        }
        self.location.require_store_or_config()?;
        let options = self.location.load_config()?.options_with_watched_rules()?;
        let backend = self.open_store(options.clone())?;
        let request = self.build_request(options, &backend);

        let report = self.maintain_and_print(&backend, request.clone())?;
        note_caveats(&backend);
        if self.dry_run || report.pending_changes == PendingChanges::default() {
            return Ok(());
        }
        self.offer_pending_changes(&backend, request, &report.pending_changes)
    }

    fn rotate_key(&self) -> Result {
        let old_key_file = self.location.execute(RotateKey {})?;
        anstream::println!("The key file holds a new key. Back it up.");
        anstream::println!(
            "The old key is in {}. Earlier backups need it; delete it when they have gone.",
            format_path(&old_key_file)
        );
        Ok(())
    }

    fn is_config_for_one_tenant(&self) -> bool {
        self.location.has_explicit_config() && self.location.tenant.is_some()
    }

    /// Opening a folder records the settings in `options` as the store's own.
    fn open_store(&self, mut options: Options) -> Result<Backend> {
        // The store has one configuration, so what is meant for one tenant must not be recorded.
        if self.dry_run || self.is_config_for_one_tenant() {
            options.rules = RuleSections::default();
            options.retention = RetentionSections::default();
            options.watched_rules = None;
        }
        options.progress = Some(revision_progress());
        self.location.open_with_options(OpenMode::Write, options)
    }

    /// Also tells the user if the store will not keep the configuration that they named.
    fn build_request(&self, options: Options, backend: &Backend) -> MaintainRequest {
        let has_settings = !options.retention.is_empty()
            || !options.rules.is_empty()
            || options.watched_rules.is_some();
        let is_through_server = backend.url().is_some();
        let mut request = MaintainRequest {
            dry_run: self.dry_run,
            yes: self.yes,
            trust_clock: self.trust_clock,
            // With no server, nothing would settle deferred records when their time is up.
            settle_all: self.settle_all || !is_through_server,
            retention: options.retention,
            actions: options.rules.actions.clone(),
            remember: None,
            watched_rules: None,
            every_tenant: self.location.tenant.is_none(),
        };
        if !has_settings {
            return request;
        }
        if self.location.has_explicit_config() {
            if !self.dry_run && (is_through_server || self.is_config_for_one_tenant()) {
                print_note("that configuration is used only this once; the store keeps its own");
            }
        } else if is_through_server {
            // The store's own file may have changed since the server read it.
            request.remember = Some(options.rules);
            request.watched_rules = options.watched_rules;
        }
        request
    }

    fn maintain_and_print(
        &self,
        backend: &Backend,
        request: MaintainRequest,
    ) -> Result<MaintenanceReport> {
        let dry_run = request.dry_run;
        let report = backend.execute(request)?;
        if self.json {
            print_json(&report)?;
        } else {
            write_report(&report, dry_run, &mut stdout())?;
        }
        Ok(report)
    }

    /// Shows what the pending changes would do, and applies them if the user agrees.
    fn offer_pending_changes(
        &self,
        backend: &Backend,
        request: MaintainRequest,
        pending: &PendingChanges,
    ) -> Result {
        for line in pending.describe() {
            print_note(&line);
        }
        if self.json {
            return result_without_confirmation(pending);
        }

        anstream::println!("\n{BOLD}If you confirm{BOLD:#}");
        let preview = MaintainRequest {
            dry_run: true,
            ..request.clone()
        };
        self.maintain_and_print(backend, preview)?;

        let has_clock_jumped = pending.clock_jumped_from.is_some();
        let question = if has_clock_jumped {
            "Is the clock right, and do you want to go ahead?"
        } else {
            "Go ahead?"
        };
        match confirm(&format!("{question} It cannot be undone."))? {
            Confirmation::Yes => {
                let confirmed = MaintainRequest {
                    yes: true,
                    trust_clock: has_clock_jumped,
                    ..request
                };
                self.maintain_and_print(backend, confirmed)?;
                Ok(())
            }
            Confirmation::No | Confirmation::NoTerminal => result_without_confirmation(pending),
        }
    }
}

fn result_without_confirmation(pending: &PendingChanges) -> Result {
    if pending.clock_jumped_from.is_some() {
        return Err(CliError::usage(
            "nothing was deleted; if the clock is right, give --trust-clock",
        ));
    }
    if pending.masking || !pending.deletions.is_empty() {
        return Err(CliError::usage(
            "nothing was deleted or masked; to go ahead without being asked, give --yes",
        ));
    }
    // Only an upgrade is pending. Nobody asked for that, so the command has done its job.
    Ok(())
}
