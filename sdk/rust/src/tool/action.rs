//! Takes one call of a tool from its authorization to its record.

use std::fmt::Display;

use opentelemetry::Context;
use opentelemetry::trace::SpanBuilder;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use untaken_vocabulary::{Effect, ErrorClass, PolicyOutcome, SpanKind, Status, attribute, payload};

use super::Tool;
use super::authorization::{Authorization, authorize};
use crate::approval::AnsweredApproval;
use crate::context::run_in;
use crate::delivery::Priority;
use crate::error::Error;
use crate::failure::{Failure, classify_error, short_type_name};
use crate::note::Note;
use crate::redact::redact_arguments;
use crate::replay::{self, Boundary, ReplayAnswer};
use crate::serialize::to_json_value;
use crate::span::SpanRecorder;
use crate::step_parent::{StepParent, StepScope};

pub(super) enum CallStart<'a, A, T, E> {
    /// The tool's code must not run, because the call is denied, paused or answered by a replay.
    Finished(Result<T, Error<E>>),
    /// The tool's code is to run with `arguments`, and its result goes to [`LiveCall::finish`].
    Live {
        call: Box<LiveCall<'a>>,
        arguments: A,
    },
}

/// Does everything that comes before the tool's own code, for both sync and async calls.
pub(super) fn start_call<A, T, E>(tool: &Tool, mut arguments: A) -> CallStart<'_, A, T, E>
where
    A: Serialize + DeserializeOwned,
    T: Serialize + DeserializeOwned,
    E: Display + 'static,
{
    let parent = StepParent::current_or_new_run(&tool.name);
    let authorization = match authorize(tool, &parent, &mut arguments) {
        Ok(authorization) => authorization,
        Err(request) => return CallStart::Finished(Err(Error::ApprovalRequired(request))),
    };
    let policy_outcome = authorization.policy_result.outcome;
    let denial_reason = authorization.denial_reason();
    let mut action = Action::start(tool, parent, authorization);

    // A denied call asks too, so that the engine sees it and can stop the rollout here.
    let answer = replay::ask(action.scope.site(), || Boundary::Tool {
        arguments: &action.arguments,
        effect: tool.effect,
        outcome: policy_outcome,
        denied: denial_reason.is_some(),
        simulated: tool.simulator.is_some(),
    });
    if let Some(reason) = denial_reason {
        action.record_denial();
        return CallStart::Finished(Err(Error::Denied {
            tool: tool.name.clone(),
            reason,
        }));
    }
    if let Some(result) = action.result_from_replay(answer) {
        return CallStart::Finished(action.finish_replayed(result));
    }

    replay::stop_unless_read_only(action.scope.site(), tool.effect);
    CallStart::Live {
        call: Box::new(LiveCall::start(action)),
        arguments,
    }
}

/// A call for which the tool's own code runs.
pub(super) struct LiveCall<'a> {
    /// Times the tool's code. It is declared first so that it ends before its parent, the action.
    upstream_span: SpanRecorder,
    action: Action<'a>,
}

impl<'a> LiveCall<'a> {
    fn start(action: Action<'a>) -> Self {
        let upstream_span = SpanRecorder::start(
            SpanKind::Upstream,
            SpanBuilder::from_name(action.tool.name.clone()),
            &action.scope.context,
            Some(action.span.run_span),
        );
        Self {
            upstream_span,
            action,
        }
    }

    /// Returns the context in which to run the tool's code.
    pub(super) fn context(&self) -> &Context {
        &self.upstream_span.context
    }

    /// Records what the tool's code returned.
    pub(super) fn finish<T: Serialize, E: Display + 'static>(
        self,
        result: Result<T, E>,
    ) -> Result<T, Error<E>> {
        drop(self.upstream_span);
        let mut action = self.action;
        match &result {
            Ok(value) => {
                replay::tell_value(action.scope.site(), value);
                action.record_success(value);
            }
            Err(error) => {
                let failure = Failure::new(error_class(action.tool, error), error.to_string());
                replay::tell_failure(action.scope.site(), &failure);
                action.record_failure(&failure, short_type_name::<E>());
            }
        }
        result.map_err(Error::Failed)
    }
}

/// Uses the class that the tool declares for the error, or else the SDK's own rules.
fn error_class<E: 'static>(tool: &Tool, error: &E) -> ErrorClass {
    if let Some(classifier) = &tool.error_classifier
        && let Some(class) = classifier(error)
    {
        return class;
    }
    classify_error(error)
}

/// The record of one call. It is completed when it is dropped, so a call that panics or is
/// cancelled is recorded too.
struct Action<'a> {
    span: SpanRecorder,
    tool: &'a Tool,
    arguments: Value,
    /// The result as JSON. It stays null unless the tool declares ids to be read from it.
    result: Value,
    status: Status,
    error_class: Option<ErrorClass>,
    plan_slot: Option<usize>,
    approval: Option<AnsweredApproval>,
    scope: StepScope,
    parent: StepParent,
}

impl<'a> Action<'a> {
    fn start(tool: &'a Tool, parent: StepParent, authorization: Authorization) -> Self {
        let site = parent.next_site(&tool.name);
        let builder = SpanBuilder::from_name(format!("execute_tool {}", tool.name));
        let mut span = parent.start_span(SpanKind::Action, builder, &site);
        span.priority = export_priority(tool, &authorization);
        record_call(tool, &authorization, &mut span);

        let scope = parent.new_scope(SpanKind::Action, site, &span);
        let mut action = Self {
            span,
            tool,
            arguments: authorization.policy_result.arguments,
            result: Value::Null,
            status: Status::Unknown,
            error_class: None,
            plan_slot: None,
            approval: authorization.approval,
            scope,
            parent,
        };
        action.link_to_progress();
        action
    }

    /// Takes the action's plan position, the failure that it recovers from, and what it consumes.
    fn link_to_progress(&mut self) {
        let mut progress = self.parent.run.progress();
        let is_inside_another_action = self.parent.run.frame.kind == SpanKind::Action;
        if !is_inside_another_action
            && let Some(position) = progress.take_plan_position(&self.tool.name)
        {
            self.plan_slot = position.slot;
            self.span.set(attribute::PLAN_POSITION, position.label);
        }
        if let Some(failed_action) = progress.take_failure_to_recover() {
            self.span
                .set(attribute::RECOVERS, failed_action.to_string());
        }
        *self.scope.frame.consumed.lock() = progress.take_consumed();
    }

    /// Returns the recorded or simulated result, or `None` if the tool's code has to run.
    fn result_from_replay(&self, answer: ReplayAnswer) -> Option<Result<Value, Failure>> {
        match answer {
            ReplayAnswer::Use { value } => Some(Ok(value)),
            ReplayAnswer::Fail { error } => Some(Err(error)),
            ReplayAnswer::Simulate => {
                let simulate = self.tool.simulator.as_ref()?;
                let result = run_in(&self.scope.context, || simulate(&self.arguments));
                match &result {
                    Ok(value) => replay::tell_value(self.scope.site(), value),
                    Err(failure) => replay::tell_failure(self.scope.site(), failure),
                }
                Some(result)
            }
            _ => None,
        }
    }

    /// Records a result from a replay, and converts it to the tool's own types.
    fn finish_replayed<T: Serialize + DeserializeOwned, E: 'static>(
        mut self,
        result: Result<Value, Failure>,
    ) -> Result<T, Error<E>> {
        match result {
            Ok(json) => {
                let value: T = replay::deserialize_or_stop(self.scope.site(), json);
                self.record_success(&value);
                Ok(value)
            }
            Err(failure) => {
                self.record_failure(&failure, short_type_name::<E>());
                Err(Error::from_replayed(failure))
            }
        }
    }

    fn record_success<T: Serialize>(&mut self, result: &T) {
        self.status = Status::Success;
        self.span.set_payload_json(payload::RESULT, result);
        if !self.tool.entity_fields.is_empty() || self.tool.mutation_id_field.is_some() {
            self.result = to_json_value(result);
        }
    }

    fn record_failure(&mut self, failure: &Failure, error_type: &str) {
        self.status = Status::Failed;
        self.error_class = Some(failure.class);
        self.span.set_error(error_type, &failure.message);
    }

    fn record_denial(&mut self) {
        self.status = Status::Skipped;
        self.error_class = Some(ErrorClass::Policy);
    }

    /// Sets the attributes that are known only at the end. The tool's own note takes precedence
    /// over what the SDK saw, except that it cannot change the status of a call that did not
    /// return `Ok`.
    fn record_outcome(&mut self, note: Note) {
        if self.status == Status::Success
            && let Some(noted_status) = note.status
        {
            self.status = noted_status;
        }
        let mutation_id = note.mutation_id.or_else(|| self.declared_mutation_id());
        let mut entities = self.declared_entities();
        entities.extend(note.entities);

        let span = &mut self.span;
        span.set_enum(attribute::RESULT_STATUS, self.status);
        if let Some(class) = note.error_class.or(self.error_class) {
            span.set_enum(attribute::ERROR_CLASS, class);
        }
        span.set_list(attribute::CONSUMED, &self.scope.frame.consumed.lock());
        if let Some(summary) = &note.summary {
            span.set_payload_line(attribute::RESULT_SUMMARY, summary);
        }
        if let Some(mutation_id) = &mutation_id {
            span.set_payload_line(attribute::MUTATION_ID, mutation_id);
        }
        span.set_payload_list(attribute::ENTITY_REFS, &entities);
    }

    fn declared_mutation_id(&self) -> Option<String> {
        let path = self.tool.mutation_id_field.as_ref()?;
        id_at_path(&self.result, path)
    }

    /// Returns `system:id` for each of the tool's entity fields that has a value in this call.
    fn declared_entities(&self) -> Vec<String> {
        let mut entities = Vec::new();
        for field in &self.tool.entity_fields {
            let id = id_at_path(&self.arguments, &field.path)
                .or_else(|| id_at_path(&self.result, &field.path));
            if let Some(id) = id {
                entities.push(format!("{}:{id}", field.system));
            }
        }
        entities
    }

    fn update_progress(&mut self) {
        let mut progress = self.parent.run.progress();
        progress.finish_action(&self.tool.name, self.span.id(), self.plan_slot, self.status);
        // An answer is used up only by a call that may have taken effect. After a failed or denied
        // call, it still applies to a retry.
        if matches!(self.status, Status::Failed | Status::Skipped)
            && let Some(approval) = self.approval.take()
        {
            progress.unused_approval = Some(approval);
        }
    }
}

impl Drop for Action<'_> {
    fn drop(&mut self) {
        if self.status == Status::Unknown && std::thread::panicking() {
            let failure = Failure::new(ErrorClass::Internal, "the tool panicked");
            self.record_failure(&failure, "PanicError");
        }
        let note = std::mem::take(&mut *self.scope.frame.note.lock());
        self.record_outcome(note);
        self.update_progress();
        if self.status == Status::Failed {
            self.parent.mark_step_failed();
        }
    }
}

/// A call is consequential unless it is a read that the checks simply allowed.
fn export_priority(tool: &Tool, authorization: &Authorization) -> Priority {
    let outcome = authorization.policy_result.outcome;
    let is_simply_allowed = matches!(outcome, None | Some(PolicyOutcome::Allow));
    if tool.effect == Effect::Read && is_simply_allowed {
        Priority::Ordinary
    } else {
        Priority::Consequential {
            decision: authorization.decision,
        }
    }
}

/// Sets the attributes that are known before the call runs.
fn record_call(tool: &Tool, authorization: &Authorization, span: &mut SpanRecorder) {
    span.set("gen_ai.operation.name", "execute_tool");
    span.set_text("gen_ai.tool.name", &tool.name);
    span.set_enum(attribute::EFFECT, tool.effect);
    span.set_list(attribute::SAFE, &tool.safe_fields);

    let arguments = &authorization.policy_result.arguments;
    let redacted_arguments = redact_arguments(arguments, &tool.safe_fields);
    if let Ok(text) = serde_json::to_string(&redacted_arguments) {
        span.set(payload::ARGUMENTS, text);
    }
    span.set_payload_json(payload::ARGUMENTS, arguments);

    if let Some(decision) = authorization.decision {
        span.set(attribute::DECISION_SPAN, decision.to_string());
    }
    if let Some(approval) = &authorization.approval {
        span.set_text(attribute::APPROVAL_REF, &approval.reference);
    }
    authorization.policy_result.record(&tool.safe_fields, span);
}

/// Returns the text or the number at a dotted path such as `refund.id`.
fn id_at_path(root: &Value, path: &str) -> Option<String> {
    let mut value = root;
    for key in path.split('.') {
        value = value.get(key)?;
    }
    match value {
        Value::String(text) => Some(text.clone()),
        Value::Number(number) => Some(number.to_string()),
        _ => None,
    }
}
