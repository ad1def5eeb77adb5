//! Finds the store that a command means, and reaches it directly or through the server that holds it.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use etcetera::BaseStrategy;
use untaken_assembly::{ActionRules, RuleSections};
use untaken_model::Tenant;
use untaken_server::{Operation, Service};
use untaken_store::{Access, Announced, Options, Store};

use crate::backend::{Backend, runtime};
use crate::config::{self, Loaded};
use crate::error::{Error, Result};
use crate::remote::Remote;
use crate::terminal::{note, quoted, revision_progress};

/// How long to wait for another command to let go of the folder.
const PATIENCE: Duration = Duration::from_secs(60);
const MAKE_ONE: &str = "`untaken serve` and `untaken import` make one";

#[derive(clap::Args)]
#[command(next_help_heading = "Store")]
pub(crate) struct Location {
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
    /// Whose runs [default: the token's tenant, or `default`]
    #[arg(long, value_name = "NAME", env = "UNTAKEN_TENANT")]
    pub(crate) tenant: Option<Tenant>,
    /// The access token for --url
    #[arg(long, env = "UNTAKEN_TOKEN", hide_env_values = true)]
    token: Option<String>,
    /// The certificates to trust for an https:// --url, in PEM [default: the public authorities]
    #[arg(long, value_name = "FILE", env = "UNTAKEN_CA_FILE")]
    ca_file: Option<PathBuf>,
}

pub(crate) enum Reached {
    Folder(Box<Store>),
    Server(Announced),
}

fn not_a_folder(path: &std::path::Path) -> Error {
    Error::usage(format!("{} is not a folder; {MAKE_ONE}", path.display()))
}

impl Location {
    /// A folder, whatever the environment names.
    pub(crate) fn at(folder: PathBuf, config: Option<PathBuf>) -> Self {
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
        let default = || {
            etcetera::choose_base_strategy()
                .ok()
                .map(|base| base.data_dir().join("untaken"))
        };
        self.data
            .clone()
            .or_else(default)
            .ok_or_else(|| Error::usage("there is no home directory; give a folder with --data"))
    }

    pub(crate) fn exists(&self) -> bool {
        self.url.is_some()
            || self.folder().is_ok_and(|folder| folder.exists())
            || self.options().is_ok_and(|it| it.fleet.is_some())
    }

    pub(crate) fn is_given_config(&self) -> bool {
        self.config.is_some()
    }

    /// Empty where there is no configuration.
    pub(crate) fn rules(&self) -> Result<RuleSections> {
        Ok(self.options()?.rules)
    }

    /// The effects that --config declares, for this command alone. The store's own are in its rows.
    pub(crate) fn effects_to_try(&self) -> Result<Option<ActionRules>> {
        Ok(self.rules()?.actions.filter(|_| self.is_given_config()))
    }

    pub(crate) fn options(&self) -> Result<Options> {
        self.load().map(|loaded| loaded.options)
    }

    pub(crate) fn load(&self) -> Result<Loaded> {
        let in_folder = self
            .folder()
            .ok()
            .map(|folder| folder.join("untaken.toml"))
            .filter(|path| self.url.is_none() && path.exists());
        let path = self.config.as_ref().or(in_folder.as_ref());
        let mut loaded = path
            .map(|path| config::load(path))
            .transpose()?
            .unwrap_or_default();
        loaded.options.key_file = self.key_file.clone().or(loaded.options.key_file);
        Ok(loaded)
    }

    pub(crate) fn reach(&self, access: Access, options: &Options) -> Result<Reached> {
        if let Some(url) = &self.url {
            return Ok(Reached::Server(Announced {
                url: url.clone(),
                door: url.clone(),
                secret: None,
            }));
        }
        let (folder, began, mut has_said) = (self.folder()?, Instant::now(), false);
        if folder.is_file() || access == Access::Read && self.data.is_some() && !self.exists() {
            return Err(not_a_folder(&folder));
        }
        loop {
            match Store::open(&folder, access, options.clone()) {
                Err(held @ untaken_store::Error::Held(_)) if began.elapsed() < PATIENCE => {
                    if let Some(server) = untaken_store::server_of(&folder) {
                        return Ok(Reached::Server(server));
                    }
                    if began.elapsed() > Duration::from_secs(1)
                        && !std::mem::replace(&mut has_said, true)
                    {
                        note(&format!("waiting, because {held}"));
                    }
                    std::thread::sleep(Duration::from_millis(50));
                }
                opened => return Ok(Reached::Folder(Box::new(opened?))),
            }
        }
    }

    pub(crate) fn open(&self, access: Access) -> Result<Backend> {
        let mut options = self.options()?;
        // A writer records the settings that it is given, and only the commands that call `open_with` are meant to.
        if access == Access::Write {
            (options.rules, options.keeping) = Default::default();
        }
        self.open_with(access, options)
    }

    /// Gives stored runs the effects and the prices that the store's own file has gained, so that every reader sees them.
    fn revise(&self, options: &Options) -> Result {
        let rules = options.rules.clone();
        let options = Options {
            rules,
            keeping: Default::default(),
            progress: Some(revision_progress()),
            ..options.clone()
        };
        if let Reached::Folder(store) = self.reach(Access::Write, &options)? {
            let revised = Service::new(*store, Tenant::default()).revise()?;
            untaken_wording::retention::revised(&revised, false)
                .iter()
                .for_each(|line| note(line));
        }
        Ok(())
    }

    pub(crate) fn open_with(&self, access: Access, options: Options) -> Result<Backend> {
        let mut reached = self.reach(access, &options)?;
        if access == Access::Read
            && !self.is_given_config()
            && matches!(&reached, Reached::Folder(store) if store.is_behind())
        {
            drop(reached);
            if let Err(error) = self.revise(&options) {
                note(&format!(
                    "stored runs lack the new [actions] or [prices], because {}",
                    error.into_message()
                ));
            }
            reached = self.reach(access, &options)?;
        }
        Ok(match reached {
            Reached::Folder(store) => Backend::Local(
                Service::new(*store, self.tenant.clone().unwrap_or_default()),
                runtime()?,
            ),
            Reached::Server(server) => {
                if options.key_file.as_ref().is_some_and(|key| !key.exists()) {
                    note(&format!("the server at {} uses its own key", server.url));
                }
                let server = Announced {
                    secret: server.secret.or(self.token.clone()),
                    ..server
                };
                Backend::Remote(
                    Remote::new(server, self.tenant.clone(), self.ca_file.as_deref())?,
                    Box::new(options),
                )
            }
        })
    }

    /// Of a store that is there already.
    pub(crate) fn ask<O: Operation>(&self, operation: O) -> Result<O::Answer> {
        if O::ACCESS == Access::Write {
            self.must_hold_store()
        } else {
            self.must_exist()
        }?;
        self.open(O::ACCESS)?.ask(operation)
    }

    /// A mistyped folder must not read as a store with nothing in it.
    pub(crate) fn must_exist(&self) -> Result {
        match self.data.as_ref().filter(|_| !self.exists()) {
            Some(folder) => Err(not_a_folder(folder)),
            None => Ok(()),
        }
    }

    /// Nor must an empty one, such as an unmounted disk's, pass for a sound store or be made into one.
    pub(crate) fn must_hold_store(&self) -> Result {
        self.must_exist()?;
        if self.url.is_some() || self.options()?.fleet.is_some() {
            return Ok(());
        }
        match self.folder()? {
            folder if folder.is_file() || untaken_store::was_written(&folder) => Ok(()),
            folder => Err(Error::usage(format!(
                "{} holds no store; {MAKE_ONE}",
                folder.display()
            ))),
        }
    }

    /// A folder with an `untaken.toml` in it was meant for a store.
    pub(crate) fn must_hold_store_or_its_file(&self) -> Result {
        if self.folder()?.join("untaken.toml").exists() {
            Ok(())
        } else {
            self.must_hold_store()
        }
    }

    /// The flags that name this store, to repeat in a suggested command.
    pub(crate) fn flags(&self) -> String {
        let paths = [
            ("--data", &self.data),
            ("--config", &self.config),
            ("--key-file", &self.key_file),
        ];
        let paths = paths
            .into_iter()
            .filter_map(|(flag, path)| Some((flag, path.as_ref()?.display().to_string())));
        paths
            .chain(self.url.clone().map(|url| ("--url", url)))
            .chain(
                self.tenant
                    .as_ref()
                    .map(|tenant| ("--tenant", tenant.to_string())),
            )
            .map(|(flag, value)| format!(" {flag} {}", quoted(&value)))
            .collect()
    }
}
