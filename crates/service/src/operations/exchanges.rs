//! Reading what a run's model calls were sent. The store records each such read in the ledger.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use untaken_conversation::Exchange;
use untaken_model::{RunPrefix, SpanId};
use untaken_store::{OpenMode, Scope};

use crate::{Failure, Operation, Service};

/// Reads what each model call of a run was sent and what it answered, with credentials masked.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct GetExchanges {
    /// The run's id, or the start of it.
    pub id: RunPrefix,
    /// Only the model calls with these ids. Each call repeats its history, so all the calls of a long
    /// run are large.
    #[serde(default)]
    pub span_ids: Option<Vec<SpanId>>,
}

impl Operation for GetExchanges {
    const NAME: &str = "exchanges";
    const SCOPE: Scope = Scope::Raw;
    const OPEN_MODE: OpenMode = OpenMode::Read;
    type Response = Vec<Exchange>;

    async fn run(self, service: &Service) -> Result<Vec<Exchange>, Failure> {
        service
            .blocking(move |service| {
                let run_id = service.find_run(&self.id)?;
                let engine = &service.store.engine;
                let span_ids = self.span_ids.as_deref();
                Ok(engine.read_exchanges(
                    &service.tenant,
                    run_id,
                    span_ids,
                    &service.requester(),
                )?)
            })
            .await
    }
}
