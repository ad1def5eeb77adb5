//! Saying whether the stored turns of a session are all that it had.

use serde::Serialize;
use untaken_model::RunPrefix;
use untaken_store::{OpenMode, Scope};

use crate::{Failure, Operation, Service};

/// Says whether a turn before this run may have been sampled out, expired, erased or lost.
#[derive(Serialize)]
pub struct MayLackEarlierTurn {
    pub id: RunPrefix,
}

impl Operation for MayLackEarlierTurn {
    const NAME: &str = "may_lack_earlier_turn";
    const SCOPE: Scope = Scope::Read;
    const OPEN_MODE: OpenMode = OpenMode::Read;
    type Response = bool;

    async fn run(self, service: &Service) -> Result<bool, Failure> {
        service
            .blocking(move |service| {
                let run_id = service.find_run(&self.id)?;
                let engine = &service.store.engine;
                Ok(engine.may_lack_earlier_turn(&service.tenant, run_id)?)
            })
            .await
    }
}
