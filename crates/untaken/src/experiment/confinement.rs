//! What the replayed code may reach, as flags and as the keys of a case.

use std::path::{Path, PathBuf};

use untaken_sandbox::{Allowed, Host, Sandbox};

use crate::error::{Error, Result};
use crate::input::in_file;

#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord, clap::Args)]
pub(crate) struct Confinement {
    /// Let the code connect to this host, host and port, or Unix socket, outside live steps too
    #[arg(long, value_name = "HOST")]
    pub(crate) allow_host: Vec<Host>,
    /// Let the code really change this file, or what is in this folder
    #[arg(long, value_name = "PATH")]
    pub(crate) allow_write: Vec<PathBuf>,
    /// Run the code with no sandbox: whatever it does outside a tool really happens, in every rollout
    #[arg(long)]
    pub(crate) no_sandbox: bool,
}

impl Confinement {
    /// What either allows.
    pub(crate) fn and(&self, other: &Self) -> Self {
        Self {
            allow_host: [&self.allow_host[..], &other.allow_host].concat(),
            allow_write: [&self.allow_write[..], &other.allow_write].concat(),
            no_sandbox: self.no_sandbox || other.no_sandbox,
        }
    }

    pub(crate) fn sandbox(&self) -> Result<Option<Sandbox>> {
        if self.no_sandbox {
            return Ok(None);
        }
        let writes = self
            .allow_write
            .iter()
            .map(|path| canonical(path))
            .collect::<Result<_>>()?;
        let allowed = Allowed {
            hosts: self.allow_host.clone(),
            writes,
        };
        let proven = std::env::current_exe().and_then(|program| Sandbox::proven(program, allowed));
        proven.map(Some).map_err(|why| {
            Error::undetermined(format!(
                "nothing was replayed, because no sandbox could be set up: {why}\n\
                 --no-sandbox runs your code without one. Whatever it does outside a tool then really happens"
            ))
        })
    }
}

fn canonical(path: &Path) -> Result<PathBuf> {
    path.canonicalize().map_err(|error| {
        in_file(
            path,
            format!("{error}; to allow a new file, name its folder"),
        )
    })
}
