//! Builds the overview: the single row that describes the run as a whole.
//!
//! If several spans give a value for a column, the outermost span wins, because a sub-agent may
//! have a session or a workflow of its own.

mod status;
mod usage;

use std::mem;

use untaken_dialects::{SpanFacts, conventions};
use untaken_model::{Overview, Role, Status, Text, Time};
use untaken_privacy::Raw;
use untaken_vocabulary::attribute;

use self::usage::PricedUsage;
use super::RunBuilder;
use super::times::to_milliseconds;
use crate::shape::Shape;

/// From the start of a run's first span to the end of its last span.
struct TimeRange {
    start: u64,
    end: u64,
}

impl RunBuilder<'_, '_> {
    pub(super) fn fill_in_overview(&mut self) {
        let shape = self.shape;
        let summariser = self.summariser;
        let sdk_attribute = |name| shape.outermost_value(|span| span.untaken_attributes.get(name));

        let session = shape.outermost_value(|span| span.session);
        let mut thread = shape.outermost_value(|span| span.thread);
        if thread == session {
            thread = Raw::NULL;
        }
        let service = shape.outermost_value(|span| span.service);
        let time_range = TimeRange::of_spans(&shape.spans);
        let run_status = self.run_status();
        let PricedUsage { usage, is_estimate } = self.total_usage();
        let actions = &self.run.actions;
        let failed_actions = actions
            .iter()
            .filter(|action| action.status == Status::Failed);

        self.run.overview = Overview {
            workflow: summariser.name(workflow_name(shape).or(service)),
            session: summariser.session(session),
            thread: summariser.session(thread),
            status: run_status.status,
            status_evidence: run_status.evidence,
            is_agent: shape.spans.iter().any(shows_an_agent),
            started_at: time_range.as_ref().map(|range| Time(range.start as i64)),
            duration_ms: time_range.as_ref().and_then(TimeRange::duration_ms),
            service: summariser.name(service),
            release: summariser.release(shape.outermost_value(|span| span.release)),
            model: self.first_model_name(),
            prompt_version: summariser.release(sdk_attribute(attribute::PROMPT_VERSION)),
            principal: summariser.identity(sdk_attribute(attribute::PRINCIPAL)),
            user_id: summariser.pseudonym(shape.outermost_value(|span| span.user)),
            duplicate_of_run_id: shape.spans.iter().find_map(|span| span.duplicate_of),
            route: self.run.route(),
            spans: self.run.spans.len() as i64,
            actions: actions.len() as i64,
            failed_actions: failed_actions.count() as i64,
            model_calls: shape.turns.len() as i64,
            input_tokens: usage.input,
            output_tokens: usage.output,
            cached_input_tokens: usage.cached,
            reasoning_tokens: usage.reasoning,
            cost: usage.cost,
            cost_estimated: usage.cost.map(|_| is_estimate),
            // Earlier steps have set the plan, the point of commitment and `interrupted`.
            ..mem::take(&mut self.run.overview)
        };
    }

    /// The model of the first model call, or else the first model that any span names.
    fn first_model_name(&self) -> Option<Text> {
        let of_turns = self.shape.turns.iter().map(|turn| turn.model.name);
        let of_spans = self.shape.spans.iter().map(|span| span.model.name);
        of_turns
            .chain(of_spans)
            .find_map(|name| self.summariser.name(name))
    }
}

/// The workflow that was assigned on import, or else the one that an SDK recorded, or else the one
/// that a framework names, or else the name of the first agent.
fn workflow_name<'a>(shape: &Shape<'a>) -> Raw<'a> {
    if let Some(assigned) = shape
        .spans
        .iter()
        .find_map(|span| span.assigned_workflow.some())
    {
        return assigned;
    }
    let recorded = shape.outermost_value(|span| span.untaken_attributes.get(attribute::WORKFLOW));
    let from_framework = shape
        .spans_top_down()
        .map(|span| span.workflow)
        .find(|&name| name.is_some() && !conventions::is_default_workflow_name(name));
    let first_agent = shape.spans.iter().find_map(|span| span.agent.some());
    recorded.or(from_framework.or(first_agent).unwrap_or(Raw::NULL))
}

/// Whether a span is a sign of an agent, as opposed to ordinary application tracing.
fn shows_an_agent(span: &SpanFacts<'_>) -> bool {
    span.role != Role::Other
        || span.failure.is_interrupt
        || !span.verdicts.is_empty()
        || span.guardrail.is_some()
}

impl TimeRange {
    /// Returns `None` if no span has a real clock. An SDK's report of lost records is not part of
    /// the agent's work, so it does not count.
    fn of_spans(spans: &[SpanFacts<'_>]) -> Option<Self> {
        let timed_spans = spans
            .iter()
            .filter(|span| span.has_real_times() && span.role != Role::Loss);
        let start = timed_spans.clone().map(|span| span.start).min()?;
        let end = timed_spans.map(|span| span.end).max()?;
        Some(Self { start, end })
    }

    fn duration_ms(&self) -> Option<f64> {
        let duration_ns = i64::try_from(self.end - self.start).ok()?;
        Some(to_milliseconds(duration_ns))
    }
}
