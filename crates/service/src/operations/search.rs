//! Searching the text of the runs' payloads, and reading the runs' first words.

mod scan;

use std::collections::HashMap;
use std::ops::ControlFlow;

use futures::StreamExt;
use futures::stream::BoxStream;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use untaken_model::RunId;
use untaken_reports::search::{FoundRun, SearchProgress};
use untaken_reports::{Direction, ListPosition, RunFilter};
use untaken_search::TextQuery;
use untaken_store::{OpenMode, ScanPermit, ScanPurpose, Scope};

use self::scan::TextScan;
use crate::{Failure, Operation, Service};

/// Finds the runs that have some words, newest first, for as far back as their payloads go.
#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct SearchText {
    /// Words and quoted phrases. Each must occur in a message, an argument, a result or a document.
    pub text: String,
    /// Whether to search the system prompt too.
    #[serde(default)]
    pub instructions: bool,
    /// Only these runs are searched. Its `limit` and `offset` count the runs that are found.
    #[serde(default)]
    pub filter: RunFilter,
    /// The `cursor` of an earlier search, to go on from there.
    pub after: Option<String>,
}

/// One line of a search's answer. The last is `end` or `failed`.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum SearchEvent {
    Found(Box<FoundRun>),
    Progress(SearchProgress),
    End(SearchProgress),
    Failed(Failure),
}

/// A search that is under way. Dropping this stops it.
pub type SearchEvents = BoxStream<'static, SearchEvent>;

impl Operation for SearchText {
    const NAME: &str = "search";
    const SCOPE: Scope = Scope::Raw;
    const OPEN_MODE: OpenMode = OpenMode::Read;
    type Response = SearchEvents;

    async fn run(self, service: &Service) -> Result<SearchEvents, Failure> {
        self.start(service, Direction::Older).await
    }
}

impl SearchText {
    async fn start(self, service: &Service, direction: Direction) -> Result<SearchEvents, Failure> {
        let query = TextQuery::parse(&self.text).map_err(Failure::invalid)?;
        let after = match &self.after {
            Some(cursor) => Some(parse_cursor(cursor)?),
            None => None,
        };
        let queries = service
            .blocking(|service| service.queries_for_caller(Self::NAME, None))
            .await?;
        let scan = TextScan {
            permit: permit_scan(service, ScanPurpose::TextSearch).await?,
            queries,
            query: query.with_instructions(self.instructions),
            filter: self.filter,
            direction,
        };
        Ok(scan.start(after))
    }
}

fn parse_cursor(cursor: &str) -> Result<ListPosition, Failure> {
    ListPosition::from_cursor(cursor.trim())
        .ok_or_else(|| Failure::invalid("`after` is not the cursor of a search"))
}

async fn permit_scan(service: &Service, purpose: ScanPurpose) -> Result<ScanPermit, Failure> {
    service
        .blocking(move |service| {
            let engine = &service.store.engine;
            Ok(engine.permit_scan(&service.tenant, purpose, &service.requester())?)
        })
        .await
}

/// Finds the run that comes next to this one among a search's results.
pub struct FindNeighbourWithText {
    pub run_id: RunId,
    pub search: SearchText,
    pub direction: Direction,
}

impl Operation for FindNeighbourWithText {
    const NAME: &str = "neighbour_with_text";
    const SCOPE: Scope = Scope::Raw;
    const OPEN_MODE: OpenMode = OpenMode::Read;
    type Response = Option<RunId>;

    async fn run(self, service: &Service) -> Result<Option<RunId>, Failure> {
        let queries = service.queries_without_names();
        let mut search = self.search;
        search.after = Some(queries.position_of(self.run_id).await?.to_cursor());
        search.filter.offset = None;
        search.filter.limit = Some(1);

        let mut events = search.start(service, self.direction).await?;
        while let Some(event) = events.next().await {
            match event {
                SearchEvent::Found(found) => return Ok(Some(found.run.run_id)),
                SearchEvent::Failed(failure) => return Err(failure),
                SearchEvent::Progress(_) | SearchEvent::End(_) => {}
            }
        }
        Ok(None)
    }
}

/// Reads how each of some runs opens, for the rows of a list.
pub struct GetFirstWords {
    pub run_ids: Vec<RunId>,
}

impl GetFirstWords {
    const MAX_RUNS: usize = 100;
    const MAX_CHARS: usize = 200;
}

impl Operation for GetFirstWords {
    const NAME: &str = "first_words";
    const SCOPE: Scope = Scope::Raw;
    const OPEN_MODE: OpenMode = OpenMode::Read;
    /// It lacks the runs whose payloads are gone, and has `None` for a run with no message.
    type Response = HashMap<RunId, Option<String>>;

    async fn run(self, service: &Service) -> Result<Self::Response, Failure> {
        if self.run_ids.len() > Self::MAX_RUNS {
            let message = format!("ask for up to {} runs at a time", Self::MAX_RUNS);
            return Err(Failure::invalid(message));
        }
        let permit = permit_scan(service, ScanPurpose::FirstWords).await?;
        service
            .blocking(move |service| {
                let mut first_words = HashMap::new();
                let engine = &service.store.engine;
                engine.scan_payloads(&permit, &self.run_ids, |run| {
                    first_words.insert(run.id, run.first_words(Self::MAX_CHARS));
                    ControlFlow::Continue(())
                })?;
                Ok(first_words)
            })
            .await
    }
}
