//! Listing runs, conversations and workflows.

use serde::Serialize;
use untaken_reports::overview::{NamedMetrics, OverviewWindow, WorkflowOverview};
use untaken_reports::{Conversation, ListedRun, RunFilter};
use untaken_store::{OpenMode, Scope};

use crate::{Failure, Operation, Service};

/// Lists the runs that pass a filter, newest first.
#[derive(Serialize)]
pub struct ListRuns(pub RunFilter);

impl Operation for ListRuns {
    const NAME: &str = "runs";
    const SCOPE: Scope = Scope::Read;
    const OPEN_MODE: OpenMode = OpenMode::Read;
    type Response = Vec<ListedRun>;

    async fn run(self, service: &Service) -> Result<Vec<ListedRun>, Failure> {
        let Self(filter) = self;
        require_key_for_search(service, &filter).await?;
        let queries = service
            .blocking(|service| service.queries_for_caller(Self::NAME, None))
            .await?;
        Ok(queries.list_runs(&filter).await?)
    }
}

/// Lists the conversations that have a run which passes a filter, latest first.
#[derive(Serialize)]
pub struct ListConversations(pub RunFilter);

impl Operation for ListConversations {
    const NAME: &str = "conversations";
    const SCOPE: Scope = Scope::Read;
    const OPEN_MODE: OpenMode = OpenMode::Read;
    type Response = Vec<Conversation>;

    async fn run(self, service: &Service) -> Result<Vec<Conversation>, Failure> {
        let Self(filter) = self;
        require_key_for_search(service, &filter).await?;
        let queries = service.queries_without_names();
        Ok(queries.list_conversations(&filter).await?)
    }
}

/// A search hashes its input with the key. Without the key it would find nothing, and not say why.
async fn require_key_for_search(service: &Service, filter: &RunFilter) -> Result<(), Failure> {
    if filter.find.is_some() || filter.entity.is_some() {
        service
            .blocking(|service| Ok(service.store.keyring.get(&service.tenant)?))
            .await?;
    }
    Ok(())
}

/// Lists the workflows, each with its totals.
#[derive(Serialize)]
pub struct ListWorkflows(pub OverviewWindow);

impl Operation for ListWorkflows {
    const NAME: &str = "workflows";
    const SCOPE: Scope = Scope::Read;
    const OPEN_MODE: OpenMode = OpenMode::Read;
    type Response = Vec<NamedMetrics>;

    async fn run(self, service: &Service) -> Result<Vec<NamedMetrics>, Failure> {
        let Self(window) = self;
        let queries = service.queries_without_names();
        Ok(queries.list_workflows(&window).await?)
    }
}

/// Reads a workflow's trends, routes and limits.
#[derive(Serialize)]
pub struct GetOverview(pub OverviewWindow);

impl Operation for GetOverview {
    const NAME: &str = "overview";
    const SCOPE: Scope = Scope::Read;
    const OPEN_MODE: OpenMode = OpenMode::Read;
    type Response = WorkflowOverview;

    async fn run(self, service: &Service) -> Result<WorkflowOverview, Failure> {
        let Self(window) = self;
        let queries = service.queries_without_names();
        Ok(queries.workflow_overview(&window).await?)
    }
}
