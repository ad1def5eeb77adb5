//! Exporting the summarised spans of some runs, for another OTLP backend.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use untaken_ingest::otlp::SummaryRequest;
use untaken_model::RunId;
use untaken_store::{OpenMode, Scope};

use crate::{Failure, Operation, Service};

/// Its answer is a list of requests in OTLP's JSON.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "struct Summarise")]
#[schemars(rename = "Summarise")]
pub struct ExportOtlp {
    #[schemars(length(max = ExportOtlp::MAX_RUNS))]
    pub runs: Vec<RunId>,
}

impl Operation for ExportOtlp {
    const NAME: &str = "export_otlp";
    const SCOPE: Scope = Scope::Read;
    const OPEN_MODE: OpenMode = OpenMode::Read;
    type Response = Vec<Value>;

    async fn run(self, service: &Service) -> Result<Vec<Value>, Failure> {
        service.blocking(|service| self.export(service)).await
    }
}

impl ExportOtlp {
    pub const MAX_RUNS: usize = 200;

    fn export(self, service: &Service) -> Result<Vec<Value>, Failure> {
        let mut run_ids = self.runs;
        if run_ids.len() > Self::MAX_RUNS {
            return Err(Failure::invalid(format!(
                "give up to {} runs at a time",
                Self::MAX_RUNS
            )));
        }
        run_ids.sort_unstable();
        run_ids.dedup();

        let tenant = &service.tenant;
        let runs = service.store.engine.read_hot_runs(tenant, &run_ids)?;
        let requests = SummaryRequest::for_runs(tenant, &runs);
        Ok(requests.into_iter().map(|request| request.0).collect())
    }
}
