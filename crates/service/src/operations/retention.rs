//! Reporting what the store keeps, and pinning runs.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use untaken_model::{RunPrefix, Time};
use untaken_retention::{Pin, RecordCounts, RetentionConfig, RetentionSections, RetentionStatus};
use untaken_store::{OpenMode, Scope};

use crate::{Failure, Operation, Service, now};

/// Counts the tenant's spans and log records by what became of them.
pub struct CountRecords;

impl Operation for CountRecords {
    const NAME: &str = "count_records";
    const SCOPE: Scope = Scope::Read;
    const OPEN_MODE: OpenMode = OpenMode::Read;
    type Response = RecordCounts;

    async fn run(self, service: &Service) -> Result<RecordCounts, Failure> {
        service
            .blocking(|service| Ok(service.store.engine.record_counts(&service.tenant)?))
            .await
    }
}

#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, expecting = "struct PositionRequest")]
#[schemars(rename = "PositionRequest")]
pub struct RetentionRequest {
    /// In place of the store's own.
    #[serde(rename = "keeping")]
    pub retention: RetentionSections,
}

impl Operation for RetentionRequest {
    const NAME: &str = "retention";
    const SCOPE: Scope = Scope::Read;
    const OPEN_MODE: OpenMode = OpenMode::Read;
    type Response = RetentionStatus;

    async fn run(self, service: &Service) -> Result<RetentionStatus, Failure> {
        service
            .blocking(|service| {
                service.require_known_tenant()?;
                let store = &service.store;
                let stored_config = RetentionConfig::clone(&store.settings.retention());
                let config = self.retention.apply_to(stored_config);
                Ok(store.retention.status(&service.tenant, config, now())?)
            })
            .await
    }
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct PinRequest {
    pub run: RunPrefix,
    #[serde(default)]
    pub payloads: bool,
    #[serde(default)]
    pub hold: bool,
    pub until: Option<Time>,
}

impl Operation for PinRequest {
    const NAME: &str = "pin";
    const SCOPE: Scope = Scope::Admin;
    const OPEN_MODE: OpenMode = OpenMode::Write;
    type Response = Pin;

    async fn run(self, service: &Service) -> Result<Pin, Failure> {
        service
            .blocking(move |service| {
                let pin = Pin {
                    run_id: service.find_run(&self.run)?,
                    payloads: self.payloads,
                    hold: self.hold,
                    until: self.until,
                    rule: None,
                };
                let retention = &service.store.retention;
                Ok(retention.pin(&service.tenant, pin, &service.requester())?)
            })
            .await
    }
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Unpin {
    pub run: RunPrefix,
}

impl Operation for Unpin {
    const NAME: &str = "unpin";
    const SCOPE: Scope = Scope::Admin;
    const OPEN_MODE: OpenMode = OpenMode::Write;
    type Response = ();

    async fn run(self, service: &Service) -> Result<(), Failure> {
        service
            .blocking(move |service| {
                let run_id = service.find_run(&self.run)?;
                let retention = &service.store.retention;
                Ok(retention.unpin(&service.tenant, run_id, &service.requester())?)
            })
            .await
    }
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ListPins {}

impl Operation for ListPins {
    const NAME: &str = "pins";
    const SCOPE: Scope = Scope::Read;
    const OPEN_MODE: OpenMode = OpenMode::Read;
    type Response = Vec<Pin>;

    async fn run(self, service: &Service) -> Result<Vec<Pin>, Failure> {
        service
            .blocking(|service| {
                service.require_stored_tenant()?;
                Ok(service.store.retention.pins(&service.tenant, now())?)
            })
            .await
    }
}
