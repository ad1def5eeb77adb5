//! What the replayed code may reach, and the sandbox that holds it to that.

use std::path::PathBuf;

use untaken_sandbox::{AllowedHost, Allowlist, Sandbox, SetupError};

use crate::error::{CaseError, FileFault, Result};

#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Confinement {
    /// What the code may connect to, even outside live steps.
    pub allowed_hosts: Vec<AllowedHost>,
    /// The files and folders that the code may really change, as the user wrote them.
    pub writable_paths: Vec<PathBuf>,
    pub no_sandbox: bool,
}

impl Confinement {
    /// Allows whatever either of the two allows.
    pub(crate) fn union(&self, other: &Self) -> Self {
        Self {
            allowed_hosts: [&self.allowed_hosts[..], &other.allowed_hosts].concat(),
            writable_paths: [&self.writable_paths[..], &other.writable_paths].concat(),
            no_sandbox: self.no_sandbox || other.no_sandbox,
        }
    }

    /// Returns `None` only if the user asked for no sandbox. The running executable is used as the
    /// sandbox's launcher.
    pub(crate) fn set_up_sandbox(&self) -> Result<Option<Sandbox>> {
        if self.no_sandbox {
            return Ok(None);
        }
        let mut writable_paths = Vec::new();
        for path in &self.writable_paths {
            let canonical_path = path
                .canonicalize()
                .map_err(|error| CaseError::in_file(path, FileFault::AllowedPathNotFound(error)))?;
            writable_paths.push(canonical_path);
        }
        let allowlist = Allowlist {
            hosts: self.allowed_hosts.clone(),
            writable_paths,
        };
        let launcher = std::env::current_exe().map_err(SetupError::from)?;
        Ok(Some(Sandbox::set_up(launcher, allowlist)?))
    }
}
