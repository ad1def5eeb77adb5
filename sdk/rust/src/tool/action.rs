//! One call of a tool, from its check to its record.

use std::fmt::Display;
use std::sync::Arc;

use opentelemetry::trace::SpanId;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use untaken_vocabulary::{ApprovalStatus, SpanKind, attribute, payload};

use super::gate::{self, Judgement};
use super::{Note, Tool};
use crate::approval::{self, Grant};
use crate::delivery::Priority;
use crate::replay::{self, Answer, Boundary};
use crate::scope::{Frame, Here, within};
use crate::span::{Span, named, texts};
use crate::value::{masked_arguments, text_at, to_value};
use crate::{Effect, Error, ErrorClass, Failure, PolicyOutcome, Status, error};

pub(super) enum Begun<'t, A, T, E> {
    /// A policy or a replay has settled it, and the tool's code is not to run.
    Answered(Result<T, Error<E>>),
    /// With the span that times the tool's code, and the arguments for it.
    Live(Box<Action<'t>>, Span, A),
}

/// It is recorded when it is dropped, so a panic or a cancellation leaves a record too.
pub(super) struct Action<'t> {
    span: Span,
    tool: &'t Tool,
    arguments: Value,
    /// Only where the tool names fields of it.
    result: Value,
    status: Status,
    class: Option<ErrorClass>,
    place: Option<usize>,
    grant: Option<Grant>,
    frame: Arc<Frame>,
    context: opentelemetry::Context,
    here: Here,
}

impl<'t> Action<'t> {
    pub(super) fn begin<A, T, E>(tool: &'t Tool, mut arguments: A) -> Begun<'t, A, T, E>
    where
        A: Serialize + DeserializeOwned,
        T: Serialize + DeserializeOwned,
        E: Display + 'static,
    {
        let here = Here::or_own_run(&tool.name);
        let judgement = gate::judge(tool, &here, &mut arguments);
        let decision = here
            .scope
            .agent
            .progress
            .lock()
            .decision_for(&tool.name)
            .or(here.scope.choice);
        let asked = (judgement.outcome == Some(PolicyOutcome::Approve)).then(|| {
            approval::obtain(
                &here,
                (&tool.name, &tool.safe),
                &judgement.arguments,
                decision,
            )
        });
        let grant = match asked.transpose() {
            Ok(grant) => grant,
            Err(request) => return Begun::Answered(Err(Error::ApprovalRequired(request))),
        };
        let unapproved = grant
            .as_ref()
            .map(|grant| grant.status)
            .filter(|&it| it != ApprovalStatus::Granted);
        let denial = judgement
            .denial()
            .or(unapproved.map(|status| format!("its approval was {status}")));
        let (outcome, mut action) = (
            judgement.outcome,
            Self::open(tool, here, judgement, decision, grant),
        );

        let boundary = || Boundary::Tool {
            arguments: &action.arguments,
            effect: tool.effect,
            outcome,
            denied: denial.is_some(),
            simulated: tool.simulator.is_some(),
        };
        let answer = replay::ask(&action.frame.site, boundary);
        if let Some(reason) = denial {
            (action.status, action.class) = (Status::Skipped, Some(ErrorClass::Policy));
            return Begun::Answered(Err(Error::Denied {
                tool: tool.name.clone(),
                reason,
            }));
        }
        let result = match (answer, &tool.simulator) {
            (Answer::Use { value }, _) => Ok(value),
            (Answer::Fail { error }, _) => Err(error),
            (Answer::Simulate, Some(simulate)) => {
                let result = within(&action.context, || simulate(&action.arguments));
                replay::tell(&action.frame.site, || result.clone());
                result
            }
            _ => {
                replay::refuse_write(&action.frame.site, tool.effect);
                let run_span = Some(action.span.run_span);
                let upstream = Span::start(
                    SpanKind::Upstream,
                    named(tool.name.clone()),
                    &action.context,
                    run_span,
                );
                return Begun::Live(Box::new(action), upstream, arguments);
            }
        };
        let result = result.map(|value| replay::rebuild(&action.frame.site, value));
        action.end(
            result.as_ref().map_err(Failure::clone),
            error::type_name::<E>(),
        );
        Begun::Answered(result.map_err(Failure::replayed))
    }

    fn open(
        tool: &'t Tool,
        here: Here,
        judgement: Judgement,
        decision: Option<SpanId>,
        grant: Option<Grant>,
    ) -> Self {
        let site = here.scope.frame.next_site(&tool.name);
        let mut span = here.start(
            SpanKind::Action,
            named(format!("execute_tool {}", tool.name)),
            &site,
        );
        if tool.effect != Effect::Read
            || judgement
                .outcome
                .is_some_and(|it| it != PolicyOutcome::Allow)
        {
            span.priority = Priority::Consequential(decision);
        }
        span.set("gen_ai.operation.name", Some("execute_tool"));
        span.set_text("gen_ai.tool.name", &tool.name);
        span.set_member(attribute::EFFECT, tool.effect);
        span.set(attribute::SAFE, texts(&tool.safe));
        span.set(
            payload::ARGUMENTS,
            serde_json::to_string(&masked_arguments(&judgement.arguments, &tool.safe)).ok(),
        );
        span.confide_json(payload::ARGUMENTS, &judgement.arguments);
        span.set(attribute::DECISION_SPAN, decision.map(|id| id.to_string()));
        span.set(
            attribute::APPROVAL_REF,
            grant.as_ref().map(|grant| grant.reference.clone()),
        );
        judgement.record(&tool.safe, &mut span);

        let (frame, context) = here.inside(SpanKind::Action, site, &span);
        let mut progress = here.scope.agent.progress.lock();
        let is_nested = here.scope.frame.kind == SpanKind::Action;
        let (place, position) = (!is_nested)
            .then(|| progress.take_place(&tool.name))
            .flatten()
            .unzip();
        span.set(attribute::PLAN_POSITION, position);
        span.set(
            attribute::RECOVERS,
            progress.take_recovery().map(|id| id.to_string()),
        );
        *frame.consumed.lock() = progress.take_consumed();
        drop(progress);
        let (arguments, result, status, place) = (
            judgement.arguments,
            Value::Null,
            Status::Unknown,
            place.flatten(),
        );
        Self {
            span,
            tool,
            arguments,
            result,
            status,
            class: None,
            place,
            grant,
            frame,
            context,
            here,
        }
    }

    pub(super) fn end_live<T: Serialize, E: Display + 'static>(
        mut self: Box<Self>,
        upstream: Span,
        result: Result<T, E>,
    ) -> Result<T, Error<E>> {
        drop(upstream);
        let outcome = result.as_ref().map_err(|error| {
            let declared = self.tool.classifier.as_ref().and_then(|class| class(error));
            Failure::new(
                declared.unwrap_or_else(|| error::class_of(error)),
                error.to_string(),
            )
        });
        replay::tell(&self.frame.site, || outcome.clone());
        self.end(outcome, error::type_name::<E>());
        result.map_err(Error::Failed)
    }

    fn end<T: Serialize>(&mut self, outcome: Result<&T, Failure>, error_type: &str) {
        match outcome {
            Ok(result) => {
                self.status = Status::Success;
                self.span.confide_json(payload::RESULT, result);
                if !self.tool.entities.is_empty() || self.tool.mutation_id.is_some() {
                    self.result = to_value(result);
                }
            }
            Err(Failure { class, message }) => {
                (self.status, self.class) = (Status::Failed, Some(class));
                self.span.fail(error_type, &message);
            }
        }
    }
}

impl Drop for Action<'_> {
    fn drop(&mut self) {
        if self.status == Status::Unknown && std::thread::panicking() {
            self.end::<()>(
                Err(Failure::new(ErrorClass::Internal, "the tool panicked")),
                "PanicError",
            );
        }
        let Note {
            summary,
            status,
            error_class,
            entities,
            mutation_id,
        } = std::mem::take(&mut *self.frame.note.lock());
        let status = status
            .filter(|_| self.status == Status::Success)
            .unwrap_or(self.status);
        let (span, tool) = (&mut self.span, self.tool);
        span.set_member(attribute::RESULT_STATUS, status);
        error_class
            .or(self.class)
            .into_iter()
            .for_each(|class| span.set_member(attribute::ERROR_CLASS, class));
        span.set(attribute::CONSUMED, texts(&*self.frame.consumed.lock()));
        span.confide_line(attribute::RESULT_SUMMARY, summary.as_deref());
        let mutation_id = mutation_id.or_else(|| text_at(&self.result, tool.mutation_id.as_ref()?));
        span.confide_line(attribute::MUTATION_ID, mutation_id.as_deref());
        let declared = tool.entities.iter().filter_map(|(field, system)| {
            Some(format!(
                "{system}:{}",
                text_at(&self.arguments, field).or_else(|| text_at(&self.result, field))?
            ))
        });
        span.confide(attribute::ENTITY_REFS, texts(declared.chain(entities)));

        let mut progress = self.here.scope.agent.progress.lock();
        progress.acted(&tool.name, span.id(), self.place, status);
        if matches!(status, Status::Failed | Status::Skipped) && self.grant.is_some() {
            progress.grant = self.grant.take();
        }
        drop(progress);
        self.here
            .own_run
            .iter_mut()
            .for_each(|run| run.has_failed = status == Status::Failed);
    }
}
