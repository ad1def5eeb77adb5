//! Reading what was said and done in a run or a session, one part at a time.

pub(crate) mod uncut;

use std::collections::HashMap;
use std::iter::successors;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use untaken_conversation::{ConversationPart, PartLimits};
use untaken_model::{Overview, RunId, RunPrefix};
use untaken_reports::RunFilter;
use untaken_store::{OpenMode, Reading, Scope};

use crate::{Failure, Operation, Service};

/// How many runs of a session are joined into one conversation, which bounds a request's work.
const RUNS_PER_PAGE: usize = 50;

const DEFAULT_ENTRIES: usize = 200;
const DEFAULT_VALUE_BYTES: usize = 16 << 10;
const MAX_VALUE_BYTES: usize = 32 << 20;
const MAX_PART_BYTES: usize = 4 << 20;

/// Reads one part of a conversation.
#[derive(Serialize)]
pub struct GetConversation {
    pub id: RunPrefix,
    #[serde(flatten)]
    pub options: ConversationOptions,
}

#[derive(Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct ConversationOptions {
    /// Take the run's whole session, with the runs that it resumes or that resume it.
    pub session: bool,
    /// How many of the session's runs to skip. Up to 50 are read together, and their entries are
    /// numbered from 0.
    pub first_run: usize,
    /// The index of the first entry to give.
    pub from: usize,
    /// The most entries to give, by default 200. Fewer are given once their values reach 4 MiB,
    /// or `max_bytes` if that is more.
    pub limit: Option<usize>,
    /// The size at which a value is cut, by default 16 KiB and at most 32 MiB.
    pub max_bytes: Option<usize>,
    /// The byte at which each value begins. With `limit=1`, this gets the rest of a cut value.
    pub offset: usize,
    /// The `ticket` of an earlier answer. With it, the ledger does not note the reading again.
    pub ticket: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct ConversationReading {
    /// The runs that the conversation is made of, oldest first.
    pub runs: Vec<RunId>,
    /// How many of the session's runs come before these.
    pub first_run: usize,
    /// The `first_run` of the session's later runs, if it has more.
    pub next_run: Option<usize>,
    pub run_count: usize,
    /// Stands for the ledger's entry for this reading, for an hour.
    pub ticket: String,
    #[serde(flatten)]
    pub part: ConversationPart,
}

impl ConversationOptions {
    /// The options for what follows `reading`, or `None` if that was the last part.
    pub fn after(&self, reading: &ConversationReading) -> Option<Self> {
        let mut next = Self {
            ticket: Some(reading.ticket.clone()),
            ..self.clone()
        };
        if let Some(next_entry) = reading.part.next_entry {
            next.from = next_entry;
        } else {
            next.first_run = reading.next_run?;
            next.from = 0;
        }
        Some(next)
    }

    fn part_limits(&self) -> PartLimits {
        let max_value_bytes = self
            .max_bytes
            .unwrap_or(DEFAULT_VALUE_BYTES)
            .min(MAX_VALUE_BYTES);
        PartLimits {
            first_entry: self.from,
            max_entries: self.limit.unwrap_or(DEFAULT_ENTRIES),
            max_part_bytes: MAX_PART_BYTES.max(max_value_bytes),
            max_value_bytes,
            value_offset: self.offset,
        }
    }
}

impl Operation for GetConversation {
    const NAME: &str = "conversation";
    const SCOPE: Scope = Scope::Raw;
    const OPEN_MODE: OpenMode = OpenMode::Read;
    type Response = ConversationReading;

    async fn run(self, service: &Service) -> Result<ConversationReading, Failure> {
        let Self { id, options } = self;
        let run_id = service
            .blocking(move |service| service.find_run(&id))
            .await?;
        let run_ids = if options.session {
            runs_of_session(service, run_id).await?
        } else {
            vec![run_id]
        };
        service
            .blocking(move |service| read_part(service, run_id, &run_ids, &options))
            .await
    }
}

/// Blocks.
fn read_part(
    service: &Service,
    run_id: RunId,
    run_ids: &[RunId],
    options: &ConversationOptions,
) -> Result<ConversationReading, Failure> {
    let first_run = options.first_run.min(run_ids.len());
    let end = run_ids.len().min(first_run + RUNS_PER_PAGE);
    let runs = &run_ids[first_run..end];
    let reading = Reading {
        run_id,
        run_ids,
        requester: &service.requester(),
        ticket: options.ticket.as_deref(),
    };
    let engine = &service.store.engine;
    let (conversation, ticket) = engine.read_conversation(&service.tenant, runs, &reading)?;
    Ok(ConversationReading {
        runs: runs.to_vec(),
        first_run,
        next_run: (end < run_ids.len()).then_some(end),
        run_count: run_ids.len(),
        ticket,
        part: conversation.into_part(options.part_limits()),
    })
}

/// The runs of a run's session, oldest first. A run with no session has those that it is linked to
/// by pausing and resuming.
async fn runs_of_session(service: &Service, run_id: RunId) -> Result<Vec<RunId>, Failure> {
    let queries = service.queries_without_names();
    let overview = queries.read_run(run_id.into()).await?.overview;
    if let Some(session) = &overview.session {
        let filter = RunFilter {
            session: Some(session.to_string()),
            ..RunFilter::default()
        };
        let turns = queries.list_runs(&filter).await?;
        let run_ids: Vec<RunId> = turns.iter().rev().map(|turn| turn.run_id).collect();
        if run_ids.contains(&run_id) {
            return Ok(run_ids);
        }
    }

    let is_linked = overview.resumes_run_id.is_some() || overview.resumed_by_run_id.is_some();
    let mut linked = HashMap::new();
    if is_linked && let Some(thread) = overview.thread() {
        let runs = queries.list_linked_runs(thread).await?;
        linked.extend(runs.into_iter().map(|run| (run.run_id, run.overview)));
    }
    let mut run_ids = follow_links(&linked, &overview, |run| run.resumes_run_id);
    run_ids.reverse();
    run_ids.push(run_id);
    run_ids.extend(follow_links(&linked, &overview, |run| {
        run.resumed_by_run_id
    }));
    Ok(run_ids)
}

/// Links follow the order of a thread's runs, so they cannot form a circle.
fn follow_links(
    linked: &HashMap<RunId, Overview>,
    start: &Overview,
    link: fn(&Overview) -> Option<RunId>,
) -> Vec<RunId> {
    successors(link(start), |run_id| link(linked.get(run_id)?)).collect()
}

/// Says whether [`GetConversation`] would give any content for a run, and gives none itself.
#[derive(Serialize)]
pub struct HasConversation {
    pub id: RunPrefix,
}

impl Operation for HasConversation {
    const NAME: &str = "has_conversation";
    const SCOPE: Scope = Scope::Read;
    const OPEN_MODE: OpenMode = OpenMode::Read;
    type Response = bool;

    async fn run(self, service: &Service) -> Result<bool, Failure> {
        service
            .blocking(move |service| {
                let run_id = service.find_run(&self.id)?;
                let engine = &service.store.engine;
                Ok(engine.has_conversation(&service.tenant, run_id)?)
            })
            .await
    }
}
