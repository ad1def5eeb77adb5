//! The operations on the whole store. They touch every tenant, so they are only for a command that
//! is given the data folder.

use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use untaken_store::admin::{self, BackupReport, RepairMode, RepairReport};
use untaken_store::{OpenMode, Scope};

use crate::{Failure, Operation, Service};

fn require_folder_holder(service: &Service) -> Result<(), Failure> {
    if service.caller.holds_folder() {
        return Ok(());
    }
    Err(Failure::forbidden(
        "this affects every tenant, so it needs direct access to the data folder, or a fleet's \
         configuration",
    ))
}

/// Its answer is where the old key now is.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct RotateKey {}

impl Operation for RotateKey {
    const NAME: &str = "rotate_key";
    const SCOPE: Scope = Scope::Admin;
    const OPEN_MODE: OpenMode = OpenMode::Write;
    type Response = PathBuf;

    async fn run(self, service: &Service) -> Result<PathBuf, Failure> {
        require_folder_holder(service)?;
        service
            .blocking(|service| Ok(service.store.rotate_key(&service.requester())?))
            .await
    }
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Backup {
    /// An absolute path on the server's machine.
    pub to: PathBuf,
}

impl Operation for Backup {
    const NAME: &str = "backup";
    const SCOPE: Scope = Scope::Admin;
    const OPEN_MODE: OpenMode = OpenMode::Read;
    type Response = BackupReport;

    async fn run(self, service: &Service) -> Result<BackupReport, Failure> {
        require_folder_holder(service)?;
        service
            .scanning(move |service| {
                let requester = service.requester();
                Ok(admin::backup(
                    &service.store,
                    &self.to,
                    &requester,
                    &service.monitor(),
                )?)
            })
            .await
    }
}

#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Repair {
    pub dry_run: bool,
}

impl Operation for Repair {
    const NAME: &str = "repair";
    const SCOPE: Scope = Scope::Admin;
    const OPEN_MODE: OpenMode = OpenMode::Write;
    type Response = RepairReport;

    async fn run(self, service: &Service) -> Result<RepairReport, Failure> {
        require_folder_holder(service)?;
        let mode = if self.dry_run {
            RepairMode::DryRun
        } else {
            RepairMode::Apply
        };
        service
            .scanning(move |service| {
                let requester = service.requester();
                Ok(admin::repair(
                    &service.store,
                    mode,
                    &requester,
                    &service.monitor(),
                )?)
            })
            .await
    }
}
