//! Decides whether a run succeeded, failed, is waiting for approval, or has not ended yet.
//!
//! A span is exported when it ends, so a run has ended once its root span has arrived. A run that
//! pauses and resumes has a span for each part, and the part that ended last has the outcome.

use untaken_dialects::SpanFacts;
use untaken_model::{Evidence, GapKind, Role, Status};
use untaken_vocabulary::attribute;

use crate::rows::RunBuilder;
use crate::shape::Shape;

pub(super) struct RunStatus {
    pub(super) status: Status,
    pub(super) evidence: Evidence,
}

impl RunBuilder<'_, '_> {
    pub(super) fn run_status(&mut self) -> RunStatus {
        let shape = self.shape;
        let sdk_run = last_sdk_run_span(shape);
        if let Some(span) = sdk_run
            && let Some(status) =
                self.read_enum(span.untaken_attributes, attribute::RESULT_STATUS, span.id)
        {
            return RunStatus {
                status,
                evidence: Evidence::Recorded,
            };
        }

        let root = if self.is_invocation {
            let arrived = top_level_spans(shape).filter(|span| !span.has_only_logs);
            arrived.max_by_key(|span| span.end)
        } else {
            last_root_span(shape).or_else(|| last_remote_model_call(shape))
        };
        let agent = last_outermost_agent_span(shape);
        // An agent may have been called by a service that exports its spans elsewhere. The root
        // then never arrives, but the run is complete if all of its spans form a single tree.
        let is_complete_without_root = agent.is_some() && top_level_spans(shape).count() == 1;
        // The span of a coding agent's prompt is made up from its records, ended or not.
        let prompt_status = agent.and_then(|span| span.run_status);
        let has_ended = prompt_status != Some(Status::Open)
            && (root.is_some() || sdk_run.is_some() || is_complete_without_root);
        if !has_ended {
            self.gaps.add_to_run(GapKind::RootMissing, 1);
        }

        let status = if self.is_awaiting_approval {
            Status::AwaitingApproval
        } else if !has_ended {
            Status::Open
        } else if has_failed(root) || has_failed(agent) || has_failed(sdk_run) {
            Status::Failed
        } else {
            prompt_status.unwrap_or(Status::Success)
        };
        RunStatus {
            status,
            evidence: Evidence::Inferred,
        }
    }
}

fn has_failed(span: Option<&SpanFacts<'_>>) -> bool {
    span.is_some_and(|span| span.failure.has_failed)
}

/// The last span that an SDK made for the run itself, and not for a sub-agent.
fn last_sdk_run_span<'s, 'a>(shape: &'s Shape<'a>) -> Option<&'s SpanFacts<'a>> {
    // A sub-agent's site has a number, as in `support/billing#1`. The run's own site has none.
    let is_run_span = |span: &SpanFacts<'_>| {
        span.untaken_attributes.get(attribute::KIND).is("run")
            && !span.untaken_attributes.get(attribute::SITE).contains("#")
    };
    let spans_and_nodes = shape.spans.iter().zip(&shape.tree.nodes);
    spans_and_nodes
        .filter(|(span, node)| is_run_span(span) && node.enclosing_tool.is_none())
        .map(|(span, _)| span)
        .max_by_key(|span| span.end)
}

fn last_outermost_agent_span<'s, 'a>(shape: &'s Shape<'a>) -> Option<&'s SpanFacts<'a>> {
    let spans_and_nodes = shape.spans.iter().zip(&shape.tree.nodes);
    spans_and_nodes
        .filter(|(span, node)| span.role == Role::Agent && node.owner.is_none())
        .map(|(span, _)| span)
        .max_by_key(|span| span.end)
}

fn last_root_span<'s, 'a>(shape: &'s Shape<'a>) -> Option<&'s SpanFacts<'a>> {
    shape
        .spans
        .iter()
        .filter(|span| span.parent.is_none() && !span.has_only_logs)
        .max_by_key(|span| span.end)
}

/// If a run consists of model calls whose parents are in another service, its root will not arrive.
/// The last of those calls then takes the place of the root.
fn last_remote_model_call<'s, 'a>(shape: &'s Shape<'a>) -> Option<&'s SpanFacts<'a>> {
    let all_are_remote_model_calls =
        top_level_spans(shape).all(|span| span.role == Role::Model && span.has_remote_parent);
    if !all_are_remote_model_calls {
        return None;
    }
    top_level_spans(shape).max_by_key(|span| span.end)
}

/// The spans that have no parent in the tree: the roots, and the spans whose parent is missing.
fn top_level_spans<'s, 'a>(shape: &'s Shape<'a>) -> impl Iterator<Item = &'s SpanFacts<'a>> {
    let spans_and_nodes = shape.spans.iter().zip(&shape.tree.nodes);
    spans_and_nodes
        .filter(|(_, node)| node.parent.is_none())
        .map(|(span, _)| span)
}
