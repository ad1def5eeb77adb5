//! Reading a conversation with nothing cut, for the pages, which divide it into parts of their own.

use untaken_conversation::{Conversation, Exchange};
use untaken_model::{RunId, SpanId};
use untaken_store::{OpenMode, Reading, Scope};

use super::{RUNS_PER_PAGE, runs_of_session};
use crate::{Failure, Operation, Service};

/// It has no route in the API, because its response has no bound.
pub struct GetUncutConversation {
    pub run_id: RunId,
    pub session: bool,
    /// How many of the session's runs to skip. By default, the runs include `run_id`.
    pub first_run: Option<usize>,
    pub ticket: Option<String>,
    /// The model calls of `run_id` whose exchanges are wanted too.
    pub model_calls: Vec<SpanId>,
}

pub struct UncutConversation {
    pub conversation: Conversation,
    pub exchanges: Vec<Exchange>,
    /// The runs that the conversation is made of, oldest first.
    pub runs: Vec<RunId>,
    pub first_run: usize,
    /// The `first_run` of the session's earlier runs, if it has any.
    pub previous_run: Option<usize>,
    pub next_run: Option<usize>,
    pub run_count: usize,
    pub ticket: String,
}

impl Operation for GetUncutConversation {
    const NAME: &str = "uncut_conversation";
    const SCOPE: Scope = Scope::Raw;
    const OPEN_MODE: OpenMode = OpenMode::Read;
    type Response = UncutConversation;

    async fn run(self, service: &Service) -> Result<UncutConversation, Failure> {
        let run_ids = if self.session {
            runs_of_session(service, self.run_id).await?
        } else {
            vec![self.run_id]
        };
        service
            .blocking(move |service| self.read(service, &run_ids))
            .await
    }
}

impl GetUncutConversation {
    /// Blocks.
    fn read(&self, service: &Service, run_ids: &[RunId]) -> Result<UncutConversation, Failure> {
        let position = run_ids.iter().position(|&run_id| run_id == self.run_id);
        let own_page = position.unwrap_or(0) / RUNS_PER_PAGE;
        let first_run = self.first_run.unwrap_or(own_page * RUNS_PER_PAGE);
        if first_run >= run_ids.len() {
            return Err(Failure::not_found("the conversation has fewer runs"));
        }
        let end = run_ids.len().min(first_run + RUNS_PER_PAGE);
        let runs = &run_ids[first_run..end];

        let reading = Reading {
            run_id: self.run_id,
            run_ids,
            requester: &service.requester(),
            ticket: self.ticket.as_deref(),
        };
        let engine = &service.store.engine;
        let (conversation, ticket) = engine.read_conversation(&service.tenant, runs, &reading)?;
        let mut exchanges = Vec::new();
        if !self.model_calls.is_empty() && runs.contains(&self.run_id) {
            let reading = Reading {
                ticket: Some(&ticket),
                ..reading
            };
            exchanges = engine.read_exchanges_in(&service.tenant, &reading, &self.model_calls)?;
        }
        Ok(UncutConversation {
            conversation,
            exchanges,
            runs: runs.to_vec(),
            first_run,
            previous_run: (first_run > 0).then(|| first_run.saturating_sub(RUNS_PER_PAGE)),
            next_run: (end < run_ids.len()).then_some(end),
            run_count: run_ids.len(),
            ticket,
        })
    }
}
