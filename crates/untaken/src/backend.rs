//! Finds the store that a command means, and reaches it directly or through the server that holds it.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use etcetera::BaseStrategy;
use futures::StreamExt;
use tokio::runtime::Runtime;
use untaken_analysis::fixture::Fixture;
use untaken_analysis::{Rules, cohort, whatif};
use untaken_ingest::{Batch, Limits};
use untaken_model::{Run, RunPrefix};
use untaken_query::{Filter, Listed};
use untaken_server::{
    Checkup, CohortRequest, Failure, FixtureOptions, GateRequest, Imported, Maintained, Proposal, Service, Survey,
};
use untaken_store::{Access, Options, Store};

use crate::config::Config;
use crate::error::{Error, Result};
use crate::remote::Remote;
use crate::terminal::{note, quoted};

/// How long to wait for another command to let go of the folder.
const PATIENCE: Duration = Duration::from_secs(60);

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
}

pub(crate) enum Reached {
    Folder(Box<Store>),
    Server(String),
}

impl Location {
    /// A folder, whatever the environment names.
    pub(crate) fn at(folder: PathBuf, config: Option<PathBuf>) -> Self {
        Self { data: Some(folder), url: None, config, key_file: None }
    }

    pub(crate) fn folder(&self) -> Result<PathBuf> {
        let default = || etcetera::choose_base_strategy().ok().map(|base| base.data_dir().join("untaken"));
        self.data
            .clone()
            .or_else(default)
            .ok_or_else(|| Error::usage("there is no home directory; give a folder with --data"))
    }

    pub(crate) fn exists(&self) -> bool {
        self.url.is_some() || self.folder().is_ok_and(|folder| folder.exists())
    }

    fn config(&self) -> Result<Option<Config>> {
        let in_folder = || self.folder().ok().map(|folder| folder.join("untaken.toml")).filter(|path| path.exists());
        self.config
            .clone()
            .or_else(|| self.url.is_none().then(in_folder).flatten())
            .map(|path| Config::load(&path))
            .transpose()
    }

    /// `None` where there is no configuration.
    pub(crate) fn rules(&self) -> Result<Option<Rules>> {
        Ok(self.config()?.and_then(|config| config.into_options().rules))
    }

    pub(crate) fn options(&self) -> Result<Options> {
        let config = self.config()?;
        if config.as_ref().is_some_and(Config::asks_to_drop_data) {
            note("[sampling] and [retention] are checked, but this release does not act on them: it keeps everything");
        }
        let options = config.map(Config::into_options).unwrap_or_default();
        Ok(Options { key_file: self.key_file.clone().or(options.key_file), ..options })
    }

    pub(crate) fn reach(&self, access: Access, options: &Options) -> Result<Reached> {
        if let Some(url) = &self.url {
            return Ok(Reached::Server(url.clone()));
        }
        let (folder, began, mut has_said) = (self.folder()?, Instant::now(), false);
        if folder.is_file() || access == Access::Read && self.data.is_some() && !folder.exists() {
            return Err(Error::usage(format!(
                "{} is not a folder; `untaken serve` and `untaken import` make one",
                folder.display()
            )));
        }
        loop {
            match Store::open(&folder, access, options.clone()) {
                Err(held @ untaken_store::Error::Held(_)) if began.elapsed() < PATIENCE => {
                    if let Some(url) = untaken_store::server_address(&folder) {
                        return Ok(Reached::Server(url));
                    }
                    if began.elapsed() > Duration::from_secs(1) && !std::mem::replace(&mut has_said, true) {
                        note(&format!("waiting, because {held}"));
                    }
                    std::thread::sleep(Duration::from_millis(50));
                }
                opened => return Ok(Reached::Folder(Box::new(opened?))),
            }
        }
    }

    pub(crate) fn open(&self, access: Access) -> Result<Backend> {
        let options = self.options()?;
        Ok(match self.reach(access, &options)? {
            Reached::Folder(store) => Backend::Local(Service::new(*store), runtime()?),
            Reached::Server(url) => {
                if options.key_file.as_ref().is_some_and(|key| !key.exists()) {
                    note(&format!("the server at {url} uses its own key"));
                }
                Backend::Remote(Remote::new(&url)?, Box::new(options))
            }
        })
    }

    /// The flags that name this store, to repeat in a suggested command.
    pub(crate) fn flags(&self) -> String {
        let paths = [("--data", &self.data), ("--config", &self.config), ("--key-file", &self.key_file)];
        let paths = paths.into_iter().filter_map(|(flag, path)| Some((flag, path.as_ref()?.display().to_string())));
        paths
            .chain(self.url.clone().map(|url| ("--url", url)))
            .map(|(flag, value)| format!(" {flag} {}", quoted(&value)))
            .collect()
    }
}

pub(crate) fn runtime() -> Result<Runtime> {
    // DataFusion recurses over a statement's syntax tree.
    tokio::runtime::Builder::new_multi_thread()
        .enable_all()
        .thread_stack_size(16 << 20)
        .build()
        .map_err(Error::undetermined)
}

pub(crate) enum Backend {
    Local(Service, Runtime),
    Remote(Remote, Box<Options>),
}

/// A query's answer, a batch at a time.
pub(crate) struct Rows<'b> {
    pub(crate) schema: SchemaRef,
    pub(crate) batches: Box<dyn Iterator<Item = Result<RecordBatch>> + 'b>,
}

impl Backend {
    pub(crate) fn limits(&self) -> Limits {
        match self {
            Self::Local(service, _) => service.limits(),
            Self::Remote(_, options) => options.limits,
        }
    }

    pub(crate) fn runs(&self, filter: &Filter) -> Result<Vec<Listed>> {
        match self {
            Self::Local(service, runtime) => Ok(runtime.block_on(service.runs(filter))?),
            Self::Remote(server, _) => server.get("runs", filter),
        }
    }

    pub(crate) fn run(&self, prefix: RunPrefix) -> Result<Run> {
        match self {
            Self::Local(service, runtime) => Ok(runtime.block_on(service.run(prefix))?),
            Self::Remote(server, _) => server.get(&format!("runs/{prefix}"), &()),
        }
    }

    pub(crate) fn raw(&self, prefix: RunPrefix) -> Result<serde_json::Value> {
        match self {
            Self::Local(service, runtime) => Ok(runtime.block_on(service.raw(prefix))?),
            Self::Remote(server, _) => server.get(&format!("runs/{prefix}/raw"), &()),
        }
    }

    pub(crate) fn fixture(&self, prefix: RunPrefix, options: FixtureOptions) -> Result<Fixture> {
        match self {
            Self::Local(service, runtime) => Ok(runtime.block_on(service.fixture(prefix, options))?),
            Self::Remote(server, _) => server.get(&format!("runs/{prefix}/fixture"), &options),
        }
    }

    pub(crate) fn whatif(&self, proposal: Proposal) -> Result<whatif::Report> {
        match self {
            Self::Local(service, runtime) => Ok(runtime.block_on(service.whatif(proposal))?),
            Self::Remote(server, _) => server.post("whatif", &proposal),
        }
    }

    pub(crate) fn gate(&self, request: GateRequest) -> Result<untaken_gate::Report> {
        match self {
            Self::Local(service, runtime) => Ok(runtime.block_on(service.gate(request))?),
            Self::Remote(server, _) => server.post("gate", &request),
        }
    }

    pub(crate) fn cohorts(&self, request: CohortRequest) -> Result<cohort::Report> {
        match self {
            Self::Local(service, runtime) => Ok(runtime.block_on(service.cohorts(request))?),
            Self::Remote(server, _) => server.post("diff", &request),
        }
    }

    pub(crate) fn doctor(&self, survey: Survey) -> Result<Checkup> {
        match self {
            Self::Local(service, runtime) => Ok(runtime.block_on(service.doctor(survey))?),
            Self::Remote(server, _) => server.post("doctor", &survey),
        }
    }

    /// That of the server, if there is one.
    pub(crate) fn url(&self) -> Option<&str> {
        if let Self::Remote(server, _) = self { Some(&server.url) } else { None }
    }

    pub(crate) fn sql(&self, statement: &str) -> Result<Rows<'_>> {
        match self {
            Self::Local(service, runtime) => {
                let mut rows = runtime.block_on(service.sql(statement))?;
                let schema = rows.schema();
                let batches = std::iter::from_fn(move || runtime.block_on(rows.next()));
                let explained =
                    batches.map(|batch| batch.map_err(|it| Failure::from(untaken_query::Error::from(it)).into()));
                Ok(Rows { schema, batches: Box::new(explained) })
            }
            Self::Remote(server, _) => server.sql(statement),
        }
    }

    pub(crate) fn import(&self, batch: Batch) -> Result<Imported> {
        match self {
            Self::Local(service, _) => Ok(service.settle_ripe().and_then(|()| service.import(batch))?),
            Self::Remote(server, options) => server.import(&batch.into_wire(), options.rules.as_ref()),
        }
    }

    pub(crate) fn maintain(&self) -> Result<Maintained> {
        match self {
            Self::Local(service, runtime) => Ok(runtime.block_on(service.maintain())?),
            Self::Remote(server, _) => server.maintain(),
        }
    }
}
