//! Finds the store that a command means, and opens it directly or through the server that holds it.

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use etcetera::BaseStrategy;
use untaken_assembly::{ActionRules, RuleSections};
use untaken_model::Tenant;
use untaken_retention::RetentionSections;
use untaken_service::{JsonOperation, Service, now};
use untaken_store::{OpenMode, Options, ServerAddress, Store};
use untaken_wording::retention::describe_revisions;
use untaken_wording::shell_quote;

use crate::backend::{Backend, runtime};
use crate::config::{self, Config};
use crate::error::{CliError, Result};
use crate::remote::Remote;
use crate::terminal::{print_note, revision_progress};

/// How long to wait for another command to release the folder.
const LOCK_TIMEOUT: Duration = Duration::from_secs(60);
const LOCK_RETRY_INTERVAL: Duration = Duration::from_millis(50);
/// A wait that is shorter than this is not worth a message.
const SILENT_WAIT: Duration = Duration::from_secs(1);

const CONFIG_FILE_NAME: &str = "untaken.toml";
const HOW_TO_MAKE_A_STORE: &str = "`untaken serve` and `untaken import` make one";

#[derive(clap::Args)]
#[command(next_help_heading = "Store")]
pub(crate) struct StoreLocation {
    /// The data folder [default: `untaken` in the user's data directory]
    #[arg(long, value_name = "DIR", env = "UNTAKEN_DATA")]
    data: Option<PathBuf>,
    /// A running server to use in place of a folder, such as http://127.0.0.1:4318
    #[arg(long)]
    url: Option<String>,
    /// The configuration [default: untaken.toml in the data folder, if it is there]
    #[arg(long, value_name = "FILE", env = "UNTAKEN_CONFIG")]
    config: Option<PathBuf>,
    /// The encryption key, which is made on first use [default: `key` in the data folder]
    #[arg(long, value_name = "FILE", env = "UNTAKEN_KEY_FILE")]
    key_file: Option<PathBuf>,
    /// The tenant to use [default: the token's tenant, or `default`]
    #[arg(long, value_name = "NAME", env = "UNTAKEN_TENANT")]
    pub(crate) tenant: Option<Tenant>,
    /// The access token to send to --url
    #[arg(long, env = "UNTAKEN_TOKEN", hide_env_values = true)]
    token: Option<String>,
    /// The certificates to trust for an https:// --url, in PEM [default: the public authorities]
    #[arg(long, value_name = "FILE", env = "UNTAKEN_CA_FILE")]
    ca_file: Option<PathBuf>,
}

/// How this process can use a store.
pub(crate) enum StoreAccess {
    Direct(Box<Store>),
    ThroughServer(ServerAddress),
}

impl StoreLocation {
    /// The store in `folder`, whatever the environment variables say.
    pub(crate) fn for_folder(folder: PathBuf, config: Option<PathBuf>) -> Self {
        Self {
            data: Some(folder),
            url: None,
            config,
            key_file: None,
            tenant: None,
            token: None,
            ca_file: None,
        }
    }

    pub(crate) fn folder(&self) -> Result<PathBuf> {
        if let Some(folder) = &self.data {
            return Ok(folder.clone());
        }
        let user_folders = etcetera::choose_base_strategy().map_err(|_| {
            CliError::usage("there is no home directory; give a folder with --data")
        })?;
        Ok(user_folders.data_dir().join("untaken"))
    }

    /// True if the folder exists, or if the store is a server's or a fleet's and so needs none.
    pub(crate) fn exists(&self) -> bool {
        self.url.is_some()
            || self.folder().is_ok_and(|folder| folder.exists())
            || self
                .store_options()
                .is_ok_and(|options| options.fleet.is_some())
    }

    /// The flags that name this store, each after a space, to repeat in a suggested command.
    pub(crate) fn as_flags(&self) -> String {
        let path_text = |path: &PathBuf| path.display().to_string();
        let flags = [
            ("--data", self.data.as_ref().map(path_text)),
            ("--config", self.config.as_ref().map(path_text)),
            ("--key-file", self.key_file.as_ref().map(path_text)),
            ("--url", self.url.clone()),
            ("--tenant", self.tenant.as_ref().map(Tenant::to_string)),
        ];
        let mut text = String::new();
        for (flag, value) in flags {
            if let Some(value) = value {
                text += &format!(" {flag} {}", shell_quote(&value));
            }
        }
        text
    }

    /// True if the user named a server in place of a folder.
    pub(crate) fn has_url(&self) -> bool {
        self.url.is_some()
    }

    /// True if the user named a configuration, as opposed to the one in the data folder.
    pub(crate) fn has_explicit_config(&self) -> bool {
        self.config.is_some()
    }

    fn config_path(&self) -> Option<PathBuf> {
        if self.config.is_some() || self.url.is_some() {
            return self.config.clone();
        }
        let in_data_folder = self.folder().ok()?.join(CONFIG_FILE_NAME);
        in_data_folder.exists().then_some(in_data_folder)
    }

    /// Returns the defaults if there is no configuration file.
    pub(crate) fn load_config(&self) -> Result<Config> {
        let mut config = match self.config_path() {
            Some(path) => config::load(&path)?,
            None => Config::default(),
        };
        if let Some(key_file) = &self.key_file {
            config.store_options.key_file = Some(key_file.clone());
        }
        Ok(config)
    }

    pub(crate) fn store_options(&self) -> Result<Options> {
        Ok(self.load_config()?.store_options)
    }

    /// The sections are empty if there is no configuration file.
    pub(crate) fn rule_sections(&self) -> Result<RuleSections> {
        Ok(self.store_options()?.rules)
    }

    /// The effects that `--config` declares, to apply in this command alone. Those of the store's
    /// own configuration are left out, because they are in its rows already.
    pub(crate) fn explicit_action_rules(&self) -> Result<Option<ActionRules>> {
        let rules = self.rule_sections()?;
        if self.has_explicit_config() {
            Ok(rules.actions)
        } else {
            Ok(None)
        }
    }

    /// Fails if `--data` names nothing, so that a mistyped folder does not read as an empty store.
    pub(crate) fn require_folder(&self) -> Result {
        match &self.data {
            Some(folder) if !self.exists() => Err(not_a_folder(folder)),
            _ => Ok(()),
        }
    }

    /// Also fails if the folder holds no store. An empty folder, such as the mount point of an
    /// unmounted disk, must not pass for a sound store or be made into one.
    pub(crate) fn require_store(&self) -> Result {
        self.require_folder()?;
        if self.url.is_some() || self.store_options()?.fleet.is_some() {
            return Ok(());
        }
        let folder = self.folder()?;
        // A file in place of the folder gets its own message when the store is opened.
        if folder.is_file() || untaken_store::was_ever_a_store(&folder) {
            return Ok(());
        }
        Err(CliError::usage(format!(
            "{} holds no store; {HOW_TO_MAKE_A_STORE}",
            folder.display()
        )))
    }

    /// Also accepts a folder with a configuration file in it, since that was meant for a store.
    pub(crate) fn require_store_or_config(&self) -> Result {
        if self.folder()?.join(CONFIG_FILE_NAME).exists() {
            return Ok(());
        }
        self.require_store()
    }

    /// Carries out one operation on a store that exists already.
    pub(crate) fn execute<O: JsonOperation>(&self, operation: O) -> Result<O::Response> {
        match O::OPEN_MODE {
            OpenMode::Write => self.require_store()?,
            OpenMode::Read => self.require_folder()?,
        }
        self.open(O::OPEN_MODE)?.execute(operation)
    }

    /// Opens the store, and leaves the settings that it has recorded as they are.
    pub(crate) fn open(&self, mode: OpenMode) -> Result<Backend> {
        let mut options = self.store_options()?;
        if mode == OpenMode::Write {
            // A writer would record these. Commands that mean to do so call `open_with_options`.
            options.rules = RuleSections::default();
            options.retention = RetentionSections::default();
        }
        self.open_with_options(mode, options)
    }

    pub(crate) fn open_with_options(&self, mode: OpenMode, options: Options) -> Result<Backend> {
        let mut access = self.access_store(mode, &options)?;
        if mode == OpenMode::Read
            && !self.has_explicit_config()
            && matches!(&access, StoreAccess::Direct(store) if store.settings.needs_revision())
        {
            // Revising needs the write lock, so the read lock is released first.
            drop(access);
            if let Err(error) = self.revise_stored_runs(&options) {
                print_note(&format!(
                    "the new [actions], [prices] or [[dialect]] were not applied to the stored \
                     runs, because {error}"
                ));
            }
            access = self.access_store(mode, &options)?;
        }
        match access {
            StoreAccess::Direct(store) => {
                let tenant = self.tenant.clone().unwrap_or_default();
                Ok(Backend::Local(Service::new(*store, tenant), runtime()?))
            }
            StoreAccess::ThroughServer(server) => self.connect(server, options),
        }
    }

    /// For a command that reads findings. If no server keeps them up to date, this does so first.
    pub(crate) fn update_findings(&self) -> Result {
        let StoreAccess::Direct(store) =
            self.access_store(OpenMode::Read, &self.store_options()?)?
        else {
            return Ok(());
        };
        let tenant = self.tenant.clone().unwrap_or_default();
        let is_left_behind = store.findings.is_left_behind(&tenant, now())?;
        // Updating needs the write lock, so the read lock is released first.
        drop(store);
        if is_left_behind && let Err(error) = self.settle_and_judge() {
            print_note(&format!("the findings may lack some runs, because {error}"));
        }
        Ok(())
    }

    fn settle_and_judge(&self) -> Result {
        let backend = self.open(OpenMode::Write)?;
        backend.settle()?;
        backend.update_findings()?;
        backend.finish_watched_checks()
    }

    fn connect(&self, mut server: ServerAddress, options: Options) -> Result<Backend> {
        if let Some(key_file) = &options.key_file
            && !key_file.exists()
        {
            print_note(&format!("the server at {} uses its own key", server.url));
        }
        if server.secret.is_none() {
            server.secret = self.token.clone();
        }
        let remote = Remote::new(server, self.tenant.clone(), self.ca_file.as_deref())?;
        Ok(Backend::Remote(remote, Box::new(options)))
    }

    /// Applies the effects and prices that were added to the store's own configuration file to the
    /// stored runs, so that every reader sees them.
    fn revise_stored_runs(&self, options: &Options) -> Result {
        let options = Options {
            retention: RetentionSections::default(),
            progress: Some(revision_progress()),
            ..options.clone()
        };
        let StoreAccess::Direct(store) = self.access_store(OpenMode::Write, &options)? else {
            return Ok(());
        };
        let report = Service::new(*store, Tenant::default()).revise()?;
        for line in describe_revisions(&report, false) {
            print_note(&line);
        }
        Ok(())
    }

    /// Opens the folder, or finds the server that holds it. If another command holds it, this
    /// waits for up to [`LOCK_TIMEOUT`].
    pub(crate) fn access_store(&self, mode: OpenMode, options: &Options) -> Result<StoreAccess> {
        if let Some(url) = &self.url {
            return Ok(StoreAccess::ThroughServer(ServerAddress {
                url: url.clone(),
                api_url: url.clone(),
                secret: None,
            }));
        }
        let folder = self.folder()?;
        if folder.is_file() {
            return Err(not_a_folder(&folder));
        }
        if mode == OpenMode::Read {
            self.require_folder()?;
        }

        let started_at = Instant::now();
        let mut has_reported_wait = false;
        loop {
            let lock_error = match Store::open(&folder, mode, options.clone()) {
                Ok(store) => return Ok(StoreAccess::Direct(Box::new(store))),
                Err(error @ untaken_store::Error::FolderInUse(_))
                    if started_at.elapsed() < LOCK_TIMEOUT =>
                {
                    error
                }
                Err(error) => return Err(error.into()),
            };
            if let Some(server) = untaken_store::server_address(&folder) {
                return Ok(StoreAccess::ThroughServer(server));
            }
            if !has_reported_wait && started_at.elapsed() > SILENT_WAIT {
                print_note(&format!("waiting, because {lock_error}"));
                has_reported_wait = true;
            }
            std::thread::sleep(LOCK_RETRY_INTERVAL);
        }
    }
}

fn not_a_folder(path: &Path) -> CliError {
    CliError::usage(format!(
        "{} is not a folder; {HOW_TO_MAKE_A_STORE}",
        path.display()
    ))
}
