//! Listing runs, conversations and workflows.

use serde::Serialize;
use untaken_model::RunId;
use untaken_query::{ListPage, OverviewPage};
use untaken_reports::overview::{NamedMetrics, OverviewWindow, WorkflowOverview};
use untaken_reports::{Conversation, Direction, FilterNames, ListTotals, ListedRun, RunFilter};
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

/// Counts the runs that pass a filter.
#[derive(Serialize)]
pub struct CountRuns(pub RunFilter);

impl Operation for CountRuns {
    const NAME: &str = "totals";
    const SCOPE: Scope = Scope::Read;
    const OPEN_MODE: OpenMode = OpenMode::Read;
    type Response = ListTotals;

    async fn run(self, service: &Service) -> Result<ListTotals, Failure> {
        let Self(filter) = self;
        require_key_for_search(service, &filter).await?;
        Ok(service.queries_without_names().count_runs(&filter).await?)
    }
}

/// [`ListRuns`] and [`CountRuns`] at once. Approvers and principals stay sealed.
pub struct PageOfRuns(pub RunFilter);

impl Operation for PageOfRuns {
    const NAME: &str = "page_of_runs";
    const SCOPE: Scope = Scope::Read;
    const OPEN_MODE: OpenMode = OpenMode::Read;
    type Response = ListPage<ListedRun>;

    async fn run(self, service: &Service) -> Result<ListPage<ListedRun>, Failure> {
        let Self(filter) = self;
        require_key_for_search(service, &filter).await?;
        Ok(service
            .queries_without_names()
            .page_of_runs(&filter)
            .await?)
    }
}

/// [`ListConversations`] and [`CountRuns`] at once.
pub struct PageOfConversations(pub RunFilter);

impl Operation for PageOfConversations {
    const NAME: &str = "page_of_conversations";
    const SCOPE: Scope = Scope::Read;
    const OPEN_MODE: OpenMode = OpenMode::Read;
    type Response = ListPage<Conversation>;

    async fn run(self, service: &Service) -> Result<ListPage<Conversation>, Failure> {
        let Self(filter) = self;
        require_key_for_search(service, &filter).await?;
        Ok(service
            .queries_without_names()
            .page_of_conversations(&filter)
            .await?)
    }
}

/// Finds the run next to this one in a list. The run itself need not pass the filter.
pub struct FindNeighbour {
    pub run_id: RunId,
    pub filter: RunFilter,
    pub direction: Direction,
}

impl Operation for FindNeighbour {
    const NAME: &str = "neighbour";
    const SCOPE: Scope = Scope::Read;
    const OPEN_MODE: OpenMode = OpenMode::Read;
    type Response = Option<RunId>;

    async fn run(self, service: &Service) -> Result<Option<RunId>, Failure> {
        require_key_for_search(service, &self.filter).await?;
        let queries = service.queries_without_names();
        Ok(queries
            .neighbour_of(self.run_id, &self.filter, self.direction)
            .await?)
    }
}

/// Lists the workflows, actions and labels that a filter can name.
pub struct ListFilterNames;

impl Operation for ListFilterNames {
    const NAME: &str = "filter_names";
    const SCOPE: Scope = Scope::Read;
    const OPEN_MODE: OpenMode = OpenMode::Read;
    type Response = FilterNames;

    async fn run(self, service: &Service) -> Result<FilterNames, Failure> {
        Ok(service.queries_without_names().filter_names().await?)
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

/// [`ListWorkflows`] and [`GetOverview`] at once.
pub struct PageOfOverview(pub OverviewWindow);

impl Operation for PageOfOverview {
    const NAME: &str = "page_of_overview";
    const SCOPE: Scope = Scope::Read;
    const OPEN_MODE: OpenMode = OpenMode::Read;
    type Response = OverviewPage;

    async fn run(self, service: &Service) -> Result<OverviewPage, Failure> {
        let Self(window) = self;
        let queries = service.queries_without_names();
        Ok(queries.page_of_overview(window).await?)
    }
}
