//! Reading a run's payloads, as they were sent or as a fixture. The store records each such read in
//! the ledger.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use untaken_assembly::fixture::{Disclosure, Fixture};
use untaken_model::{Run, RunId, RunPrefix};
use untaken_reports::RunFilter;
use untaken_store::{OpenMode, Scope};

use crate::{Failure, Operation, Service};

/// Reads a run's spans and log records as they were sent.
#[derive(Serialize)]
pub struct GetPayloads {
    pub id: RunPrefix,
}

impl Operation for GetPayloads {
    const NAME: &str = "payloads";
    const SCOPE: Scope = Scope::Raw;
    const OPEN_MODE: OpenMode = OpenMode::Read;
    type Response = Value;

    async fn run(self, service: &Service) -> Result<Value, Failure> {
        service
            .blocking(move |service| {
                let run_id = service.find_run(&self.id)?;
                let engine = &service.store.engine;
                Ok(engine.read_raw(&service.tenant, run_id, &service.requester())?)
            })
            .await
    }
}

/// Reads a run's payloads together with its rows, in which names stay sealed.
pub struct GetRunWithPayloads {
    pub id: RunPrefix,
}

pub struct RunWithPayloads {
    pub run: Run,
    pub payloads: Value,
}

impl Operation for GetRunWithPayloads {
    const NAME: &str = "run_with_payloads";
    const SCOPE: Scope = Scope::Raw;
    const OPEN_MODE: OpenMode = OpenMode::Read;
    type Response = RunWithPayloads;

    async fn run(self, service: &Service) -> Result<RunWithPayloads, Failure> {
        let run = service.queries_without_names().read_run(self.id).await?;
        let id = run.run_id.into();
        let payloads = service.execute(GetPayloads { id }).await?;
        Ok(RunWithPayloads { run, payloads })
    }
}

/// Builds the file that `replay` and `blame` take.
#[derive(Serialize)]
pub struct GetFixture {
    pub id: RunPrefix,
    #[serde(flatten)]
    pub options: FixtureOptions,
}

#[derive(Clone, Copy, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct FixtureOptions {
    /// Take the run's whole conversation.
    pub session: bool,
    /// Give values as they were sent, and not disguised.
    pub keep_sensitive: bool,
}

impl Operation for GetFixture {
    const NAME: &str = "fixture";
    const SCOPE: Scope = Scope::Raw;
    const OPEN_MODE: OpenMode = OpenMode::Read;
    type Response = Fixture;

    async fn run(self, service: &Service) -> Result<Fixture, Failure> {
        let run = service.queries_without_names().read_run(self.id).await?;
        let run_ids = if self.options.session {
            turns_of_session(service, run).await?
        } else {
            vec![run.run_id]
        };
        let disclosure = if self.options.keep_sensitive {
            Disclosure::AsSent
        } else {
            Disclosure::Disguised
        };

        service
            .blocking(move |service| {
                let engine = &service.store.engine;
                let requester = service.requester();
                Ok(engine.build_fixture(&service.tenant, &run_ids, disclosure, &requester)?)
            })
            .await
    }
}

/// The runs of the session that `run` belongs to, oldest first.
async fn turns_of_session(service: &Service, run: Run) -> Result<Vec<RunId>, Failure> {
    let Some(session) = run.overview.session else {
        return Err(Failure::invalid("the run has no session"));
    };
    let filter = RunFilter {
        session: Some(session.into()),
        ..RunFilter::default()
    };
    let turns = service.queries_without_names().list_runs(&filter).await?;
    Ok(turns.iter().rev().map(|turn| turn.run_id).collect())
}
