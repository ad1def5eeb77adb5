//! The requests that say what is kept, and that pin runs.

use serde::{Deserialize, Serialize};
use untaken_model::{RunPrefix, Time};
use untaken_retention::{Pin, Position, Sections};
use untaken_store::{Access, Scope};

use crate::service::now;
use crate::{Failure, Operation, Service};

#[derive(Default, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct PositionRequest {
    /// In place of the store's own.
    pub keeping: Sections,
}

impl Operation for PositionRequest {
    const ROUTE: &str = "retention";
    const SCOPE: Scope = Scope::Read;
    const ACCESS: Access = Access::Read;
    type Answer = Position;

    fn run(self, service @ Service { store, tenant, .. }: &Service) -> Result<Position, Failure> {
        service.must_know_tenant()?;
        Ok(store.position(
            tenant,
            self.keeping
                .over(untaken_retention::Keeping::clone(&store.keeping())),
            now(),
        )?)
    }
}

#[derive(Serialize, Deserialize, schemars::JsonSchema)]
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
    const ROUTE: &str = "pin";
    const SCOPE: Scope = Scope::Admin;
    const ACCESS: Access = Access::Write;
    type Answer = Pin;

    fn run(self, service: &Service) -> Result<Pin, Failure> {
        let Self {
            run,
            payloads,
            hold,
            until,
        } = self;
        Ok(service.store.pin(
            &service.tenant,
            Pin {
                run_id: service.find(&run)?,
                payloads,
                hold,
                until,
                rule: None,
            },
            &service.asked(),
        )?)
    }
}

#[derive(Serialize, Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Unpin {
    pub run: RunPrefix,
}

impl Operation for Unpin {
    const ROUTE: &str = "unpin";
    const SCOPE: Scope = Scope::Admin;
    const ACCESS: Access = Access::Write;
    type Answer = ();

    fn run(self, service: &Service) -> Result<(), Failure> {
        Ok(service
            .store
            .unpin(&service.tenant, service.find(&self.run)?, &service.asked())?)
    }
}

#[derive(Serialize, Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ListPins {}

impl Operation for ListPins {
    const ROUTE: &str = "pins";
    const SCOPE: Scope = Scope::Read;
    const ACCESS: Access = Access::Read;
    type Answer = Vec<Pin>;

    fn run(self, service: &Service) -> Result<Vec<Pin>, Failure> {
        service.must_have_tenant()?;
        Ok(service.store.pins(&service.tenant, now())?)
    }
}
