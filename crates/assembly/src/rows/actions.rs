//! Builds the `actions` table, which has one row for each tool call.
//!
//! What an SDK recorded always wins. For any other call, the effect comes from the configuration,
//! from the tool's MCP annotations, or from a guess, and the status is inferred from the result.

mod content;
mod error_message;
mod plan;
mod retries;
mod upstream;

use foldhash::HashMap;
use untaken_dialects::{ContentSide, Permission, conventions};
use untaken_model::{
    Action, ActionKind, ClosedSet, Effect, ErrorClass, GapKind, PolicyOutcome, Role, Status, Text,
    Time,
};
use untaken_privacy::Raw;
use untaken_vocabulary::attribute;

use super::RunBuilder;
use super::times::{clock_time, duration_ms, started_at};
use crate::shape::Call;
use crate::{effect, outcome};

/// Enough for the columns that are usually inferred, so that the list is allocated only once.
const INFERRED_COLUMNS_CAPACITY: usize = 6;

/// What all the calls of one tool have in common.
struct ToolFacts<'a> {
    declared_effect: Option<Effect>,
    guessed_effect: Effect,
    /// Names from the developer's code that the tool's arguments may hold, which need no masking.
    listed_values: Vec<Raw<'a>>,
}

/// The columns that are inferred unless an SDK recorded them.
#[derive(Clone, Copy, Default)]
struct RecordedOutcome {
    effect: Option<Effect>,
    status: Option<Status>,
    error_class: Option<ErrorClass>,
}

impl<'a> RunBuilder<'_, 'a> {
    pub(super) fn add_actions(&mut self) {
        let shape = self.shape;
        let mut facts_by_tool: HashMap<Raw<'a>, ToolFacts<'a>> = HashMap::default();
        self.run.actions.reserve(shape.calls.len());
        for call in &shape.calls {
            let span_name = shape.call_span(call).map_or(Raw::NULL, |span| span.name);
            let raw_name = call.tool.name.or(span_name);
            let name = self.summariser.name(raw_name).unwrap_or_default();
            let tool = facts_by_tool
                .entry(raw_name)
                .or_insert_with(|| self.tool_facts(&name, call.tool.name));
            let action = self.build_action(call, name, tool);
            self.run.actions.push(action);
        }
        self.set_upstream_times();
        self.infer_plan_positions();
        retries::link_retries(&mut self.run.actions);
        self.add_gaps_for_unseen_content();
    }

    fn tool_facts(&self, name: &str, raw_name: Raw<'a>) -> ToolFacts<'a> {
        let mut listed_values = Vec::new();
        // This tool's argument is the name of an agent.
        if conventions::is_generic_handoff_tool(name.into()) {
            for span in &self.shape.spans {
                if span.role == Role::Agent {
                    listed_values.push(span.agent);
                }
            }
        }
        let configured_effect = self.rules.actions.declared_effect(name);
        let annotated_effect = self.defined_tools.effect(raw_name);
        ToolFacts {
            declared_effect: configured_effect.or(annotated_effect),
            guessed_effect: effect::guess_from_name(name),
            listed_values,
        }
    }

    fn build_action(&mut self, call: &Call<'a>, name: Text, tool: &ToolFacts<'a>) -> Action {
        let mut action = Action {
            span_id: call.id,
            parent_span_id: call.parent,
            position: self.run.actions.len() as i64 + 1,
            call_id: self
                .summariser
                .call_id(call.tool.call_id, conventions::CALL_ID_PREFIXES),
            name,
            kind: call.kind,
            agent: self.summariser.name(call.agent),
            started_at: self.call_started_at(call),
            upstream_ms: self.shape.call_span(call).and_then(duration_ms),
            inferred: Vec::with_capacity(INFERRED_COLUMNS_CAPACITY),
            ..Action::default()
        };
        if call.span_index.is_none() {
            action.infer("span_id");
        }
        if call.is_reordered {
            action.infer("position");
        }

        let mut recorded = RecordedOutcome {
            status: call.tool.status,
            ..RecordedOutcome::default()
        };
        if let Some(permission) = call.tool.permission {
            set_permission(permission, &mut action);
            if permission.outcome == PolicyOutcome::Deny && call.failure.has_failed {
                recorded.error_class = Some(ErrorClass::Policy);
            }
        }
        if call.sdk_attributes.is_some() {
            recorded = self.read_recorded_outcome(call.sdk_attributes, &mut action);
            self.read_recorded_columns(call.sdk_attributes, &mut action);
        }

        if let Some(effect) = recorded.effect.or(tool.declared_effect) {
            action.effect = effect;
        } else {
            action.effect = self.guess_effect(call, &action.name, tool);
            action.infer("effect");
        }
        set_status(call, recorded, &mut action);
        self.set_error(call, recorded, &mut action);
        if recorded.status == Some(Status::Skipped) {
            action.upstream_ms = None;
        }
        self.summarise_content(call, tool, &mut action);
        action
    }

    /// The start of the call's span as it was sent, even if the call has been reordered. A call
    /// with no span is timed by the clock of the model call that chose it.
    fn call_started_at(&self, call: &Call<'_>) -> Option<Time> {
        if let Some(span) = self.shape.call_span(call) {
            return started_at(span);
        }
        let turn_span = self.shape.turn_span(call.turn_index()?);
        clock_time(turn_span, call.start)
    }

    fn read_recorded_outcome(
        &mut self,
        attributes: Raw<'a>,
        action: &mut Action,
    ) -> RecordedOutcome {
        RecordedOutcome {
            effect: self.read_action_enum(attributes, attribute::EFFECT, action),
            status: self.read_action_enum(attributes, attribute::RESULT_STATUS, action),
            error_class: self.read_action_enum(attributes, attribute::ERROR_CLASS, action),
        }
    }

    /// Copies the columns that an SDK recorded into the action.
    fn read_recorded_columns(&mut self, attributes: Raw<'a>, action: &mut Action) {
        let summariser = self.summariser;
        let span_id = action.span_id;
        action.site = summariser.name(attributes.get(attribute::SITE));
        action.plan_position = summariser.name(attributes.get(attribute::PLAN_POSITION));
        action.entities = self.read_entity_refs(attributes);

        action.rationale = self.read_line(attributes, attribute::DECISION_RATIONALE, span_id);
        action.rationale_author =
            self.read_action_enum(attributes, attribute::RATIONALE_AUTHOR, action);
        action.state_summary = self.read_line(attributes, attribute::STATE_SUMMARY, span_id);
        action.result_summary = self.read_line(attributes, attribute::RESULT_SUMMARY, span_id);

        action.policy_outcome =
            self.read_action_enum(attributes, attribute::POLICY_OUTCOME, action);
        action.policy_version = summariser.name(attributes.get(attribute::POLICY_VERSION));
        action.policy_mode = self.read_action_enum(attributes, attribute::POLICY_MODE, action);
        action.policy_record = summariser.label(attributes.get(attribute::POLICY_RECORD));

        action.approval_ref = summariser.label(attributes.get(attribute::APPROVAL_REF));
        action.approval_status =
            self.read_action_enum(attributes, attribute::APPROVAL_STATUS, action);
        action.approver = summariser.identity(attributes.get(attribute::APPROVAL_APPROVER));

        action.mutation_id = summariser.label(attributes.get(attribute::MUTATION_ID));
        action.recovers_span_id = self.read_span_reference(attributes.get(attribute::RECOVERS));
    }

    /// Reads a value of a closed set, and keeps a value outside the set in the `other` column.
    fn read_action_enum<S: ClosedSet>(
        &mut self,
        attributes: Raw<'_>,
        name: &str,
        action: &mut Action,
    ) -> Option<S> {
        self.parse_enum(
            attributes.get(name),
            name,
            action.span_id,
            &mut action.other,
        )
    }

    fn guess_effect(&self, call: &Call<'_>, name: &str, tool: &ToolFacts<'_>) -> Effect {
        // What another agent does is shown by that agent's own actions, and not by its name.
        if call.kind != ActionKind::Tool {
            return Effect::Unknown;
        }
        if let Some(effect) = call.tool.guessed_effect {
            return effect;
        }
        if tool.guessed_effect != Effect::Read {
            return tool.guessed_effect;
        }

        // The name suggests a read, but the arguments of this call may say otherwise.
        let span = self.shape.call_span(call);
        let arguments_are_withheld = !call.tool.arguments.is_map()
            && span.is_some_and(|span| span.is_redacted_or_truncated(ContentSide::Input));
        let may_write = (arguments_are_withheld && effect::is_general_purpose_tool(name))
            || effect::arguments_suggest_write(call.tool.arguments);
        if may_write {
            Effect::Unknown
        } else {
            Effect::Read
        }
    }

    fn set_error(&self, call: &Call<'a>, recorded: RecordedOutcome, action: &mut Action) {
        action.error_class = recorded.error_class;
        if action.status != Status::Failed {
            return;
        }
        if !conventions::is_unspecified_error_type(call.failure.kind) {
            action.error_type = self.summariser.error_type(call.failure.kind);
        }
        action.error_message = self.error_message(call, &action.name);
        if action.error_class.is_none()
            && let Some(error_class) = outcome::infer_error_class(call)
        {
            action.error_class = Some(error_class);
            action.infer("error_class");
        }
    }

    fn add_gaps_for_unseen_content(&mut self) {
        let mut without_content = 0;
        let mut without_result = 0;
        for call in &self.shape.calls {
            let has_content = call.tool.arguments.is_some()
                || call.tool.result.is_some()
                || call.sdk_attributes.is_some();
            if (!has_content && !call.tool.is_handoff) || call.tool.lacks_arguments {
                without_content += 1;
            } else if call.tool.status == Some(Status::Success) && call.tool.result.is_null() {
                self.gaps.add_to_run(GapKind::ResultNotCaptured, 1);
            }
            if call.span_index.is_none() && !call.has_result {
                without_result += 1;
            }
        }
        self.gaps
            .add_to_run(GapKind::ContentNotCaptured, without_content);
        self.gaps.add_to_run(GapKind::ResultNotSeen, without_result);
    }
}

fn set_permission(permission: Permission, action: &mut Action) {
    action.policy_outcome = Some(permission.outcome);
    action.policy_source = permission.source;
    if permission.is_inferred {
        action.infer("policy_source");
    }
}

/// The action's effect must be set first, because a result is read differently for a write.
fn set_status(call: &Call<'_>, recorded: RecordedOutcome, action: &mut Action) {
    if let Some(status) = recorded.status {
        action.status = status;
    } else if call.failure.has_failed || recorded.error_class.is_some() {
        action.status = Status::Failed;
    } else {
        action.status = outcome::infer_status(call, action.effect);
        action.infer("status");
    }
}
