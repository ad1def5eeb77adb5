//! The pages that show what was said: a run's or a session's conversation, its parts, and its
//! model calls.

use axum::extract::Path;
use axum::{Extension, Form};
use untaken_model::{Run, RunPrefix, SpanId};
use untaken_pages::QueryParams;
use untaken_pages::run::{self as pages, NoConversation, PartError, Reading, SessionWindow};
use untaken_service::{
    Failure, GetExchanges, GetRun, GetRuns, GetUncutConversation, UncutConversation,
};

use super::form::FormResult;
use super::visitor::Visitor;
use super::{PageResult, PathResult};

/// A conversation, with the rows of its runs.
struct Loaded {
    opened: Run,
    /// `None` if only the opened run is read.
    session_runs: Option<Vec<Run>>,
    content: UncutConversation,
}

impl Loaded {
    fn reading(&self) -> Reading<'_> {
        let content = &self.content;
        let window = SessionWindow {
            first_run: content.first_run,
            previous_run: content.previous_run,
            next_run: content.next_run,
            run_count: content.run_count,
        };
        let session_runs = self.session_runs.as_deref();
        Reading {
            opened: &self.opened,
            runs: session_runs.unwrap_or(std::slice::from_ref(&self.opened)),
            conversation: &content.conversation,
            blamed_calls: &content.exchanges,
            session: session_runs.is_some().then_some(window),
            ticket: &content.ticket,
        }
    }
}

/// The page at a run's own address. It is the summary wherever there is no conversation to show.
pub(super) async fn run_page(visitor: &Visitor, run: Run) -> PageResult {
    if !visitor.viewer().may_open_payloads || !run.overview.is_agent {
        return visitor
            .render(move |viewer| pages::page(&run, Some(viewer)))
            .await;
    }

    let request = GetUncutConversation {
        run_id: run.run_id,
        session: false,
        first_run: None,
        ticket: None,
        model_calls: pages::blamed_model_calls(&run),
    };
    let reason = match visitor.service.execute(request).await {
        Ok(content) if content.conversation.has_content() => {
            let loaded = Loaded {
                opened: run,
                session_runs: None,
                content,
            };
            return visitor
                .render(move |viewer| pages::conversation_page(&loaded.reading(), viewer))
                .await;
        }
        Ok(_) => NoConversation::NotRecorded,
        Err(failure) => NoConversation::Unreadable(failure.message),
    };
    visitor
        .render(move |viewer| pages::page_without_conversation(&run, viewer, &reason))
        .await
}

pub(super) async fn session_page(
    Extension(visitor): Extension<Visitor>,
    path: PathResult<RunPrefix>,
    form: FormResult,
) -> PageResult {
    let Path(id) = path?;
    let Form(params) = form?;
    let loaded = load(&visitor, id, &params, true).await?;
    visitor
        .render(move |viewer| pages::conversation_page(&loaded.reading(), viewer))
        .await
}

/// Answers the links by which a conversation loads in parts. Those of a session have `first_run`.
pub(super) async fn part(
    Extension(visitor): Extension<Visitor>,
    path: PathResult<RunPrefix>,
    form: FormResult,
) -> PageResult {
    let Path(id) = path?;
    let Form(params) = form?;
    let loaded = load(&visitor, id, &params, params.get("first_run").is_some()).await?;
    visitor
        .render_content(move |viewer| {
            pages::continue_conversation(&loaded.reading(), &params, viewer).map_err(|error| {
                match error {
                    PartError::Missing => Failure::not_found(error),
                    PartError::Outdated => Failure::invalid(error),
                }
            })
        })
        .await
}

pub(super) async fn model_call(
    Extension(visitor): Extension<Visitor>,
    path: PathResult<(RunPrefix, SpanId)>,
    form: FormResult,
) -> PageResult {
    let Path((id, span_id)) = path?;
    let Form(params) = form?;
    let run = visitor.service.execute(GetRun { id }).await?;
    let mut span_ids = vec![span_id];
    span_ids.extend(params.get("before").and_then(SpanId::from_hex));
    let request = GetExchanges {
        id: run.run_id.into(),
        span_ids: Some(span_ids),
    };
    let exchanges = visitor.service.execute(request).await?;
    visitor
        .render_content(move |viewer| {
            pages::model_call_page(&run, &exchanges, span_id, &params, viewer)
                .ok_or_else(|| Failure::not_found("the run has no such model call"))
        })
        .await
}

async fn load(
    visitor: &Visitor,
    id: RunPrefix,
    params: &QueryParams,
    is_session: bool,
) -> Result<Loaded, Failure> {
    let service = &visitor.service;
    let first_run = match params.get("first_run").map(str::parse) {
        None => None,
        Some(Ok(first_run)) => Some(first_run),
        Some(Err(_)) => return Err(Failure::invalid("`first_run` must be a whole number")),
    };
    let opened = service.execute(GetRun { id }).await?;
    let request = GetUncutConversation {
        run_id: opened.run_id,
        session: is_session,
        first_run,
        ticket: params.get("ticket").map(String::from),
        model_calls: pages::blamed_model_calls(&opened),
    };
    let content = service.execute(request).await?;

    let mut session_runs = None;
    if is_session {
        let runs = content.runs.clone();
        session_runs = Some(service.execute(GetRuns { runs }).await?);
    }
    Ok(Loaded {
        opened,
        session_runs,
        content,
    })
}
