//! The requests that are about every tenant, and so only for a command that is given the data folder.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use untaken_store::{Access, BackedUp, Repaired, Scope, Store};

use crate::access::{Caller, forbidden};
use crate::{Failure, Operation, Service};

fn whole(service: &Service) -> Result<&Store, Failure> {
    match service.caller {
        Caller::Folder => Ok(&service.store),
        _ => Err(forbidden(
            "this is about every tenant, so only a command that is given the data folder, or a fleet's configuration, can do it",
        )),
    }
}

/// Its answer is where the old key now is.
#[derive(Serialize, Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct RotateKey {}

impl Operation for RotateKey {
    const ROUTE: &str = "rotate-key";
    const SCOPE: Scope = Scope::Admin;
    const ACCESS: Access = Access::Write;
    type Answer = PathBuf;

    fn run(self, service: &Service) -> Result<PathBuf, Failure> {
        Ok(whole(service)?.rotate_key(&service.asked())?)
    }
}

#[derive(Serialize, Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Backup {
    /// An absolute path on the server's machine.
    pub to: PathBuf,
}

impl Operation for Backup {
    const ROUTE: &str = "backup";
    const SCOPE: Scope = Scope::Admin;
    const ACCESS: Access = Access::Read;
    type Answer = BackedUp;

    fn run(self, service: &Service) -> Result<BackedUp, Failure> {
        Ok(whole(service)?.backup(&self.to, &service.asked())?)
    }
}

#[derive(Default, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Repair {
    pub dry_run: bool,
}

impl Operation for Repair {
    const ROUTE: &str = "repair";
    const SCOPE: Scope = Scope::Admin;
    const ACCESS: Access = Access::Write;
    type Answer = Repaired;

    fn run(self, service: &Service) -> Result<Repaired, Failure> {
        Ok(whole(service)?.repair(self.dry_run, &service.asked())?)
    }
}
