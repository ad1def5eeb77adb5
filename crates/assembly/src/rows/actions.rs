use foldhash::HashMap;
use untaken_dialects::{Offer, Withheld};
use untaken_model::{Action, ActionKind, Effect, GapKind, Role, SpanId, Status, Text, Time};
use untaken_privacy::{Context, Raw, Segment};
use untaken_vocabulary::{attribute, payload};

use super::{Builder, duration_ns, list, milliseconds};
use crate::shape::Call;
use crate::{effect, outcome};

/// Bytes, and levels of nesting. Arguments are evidence, so they get more room than results.
pub(super) const ARGUMENT_ROOM: (usize, usize) = (8192, 8);
pub(super) const RESULT_ROOM: (usize, usize) = (200, 2);

/// What is the same for every call of one tool.
#[derive(Default)]
struct Tool<'a> {
    declared_effect: Option<Effect>,
    guessed_effect: Effect,
    listed_values: Vec<Raw<'a>>,
}

impl<'a> Builder<'_, 'a> {
    pub(super) fn actions(&mut self) {
        let shape = self.shape;
        let mut offers: HashMap<Raw<'a>, &Offer<'a>> = HashMap::default();
        let mut last: &[Offer<'_>] = &[];
        for offered in shape.turns.iter().map(|turn| turn.call.offered) {
            if !std::ptr::eq(last, offered) {
                last = offered;
                offers.extend(offered.iter().map(|offer| (offer.name, offer)));
            }
        }
        let mut tools: HashMap<Raw<'a>, Tool<'a>> = HashMap::default();
        self.run.actions.reserve(shape.calls.len());
        for call in &shape.calls {
            let step_name = call
                .step
                .map(|step| shape.steps[step].name)
                .unwrap_or_default();
            let name = self
                .summariser
                .name(call.tool.name.or(step_name))
                .unwrap_or_default();
            let tool = tools
                .entry(call.tool.name.or(step_name))
                .or_insert_with(|| self.tool(&name, offers.get(&call.tool.name).copied()));
            let action = self.action(call, name, tool);
            self.run.actions.push(action);
        }
        self.upstream_times();
        self.plan_positions();
        self.recoveries();
        let count =
            |test: fn(&Call<'_>) -> bool| shape.calls.iter().filter(|call| test(call)).count();
        self.gaps.add(
            GapKind::ContentNotCaptured,
            count(|it| {
                it.tool.arguments.or(it.tool.result).or(it.own).is_null() && !it.tool.is_handoff
            }),
        );
        self.gaps.add(
            GapKind::ResultNotSeen,
            count(|call| call.step.is_none() && !call.is_answered),
        );
    }

    fn tool(&self, name: &str, offer: Option<&Offer<'a>>) -> Tool<'a> {
        let mut listed_values = Vec::new();
        offer
            .map(|offer| offer.schema)
            .unwrap_or_default()
            .leaves(&mut |path, value| {
                if matches!(path, [.., Segment::Field(key), Segment::Item(_)] if key.is("enum")) {
                    listed_values.push(value);
                }
            });
        if name == "transfer_to_agent" {
            listed_values.extend(
                self.shape
                    .steps
                    .iter()
                    .filter(|step| step.role == Role::Agent)
                    .map(|step| step.agent),
            );
        }
        let declared_effect = self
            .rules
            .actions
            .effect(name)
            .or(offer.and_then(|offer| offer.effect));
        Tool {
            declared_effect,
            guessed_effect: effect::guess(name),
            listed_values,
        }
    }

    fn action(&mut self, call: &Call<'a>, name: Text, tool: &Tool<'a>) -> Action {
        let (summariser, own, id) = (self.summariser, call.own, call.id);
        let step = call.step.map(|step| &self.shape.steps[step]);
        let timed_by = step.or(call
            .turn
            .map(|(turn, _)| &self.shape.steps[self.shape.turns[turn].step]));
        let mut action = Action {
            span_id: id,
            parent_span_id: call.parent,
            position: self.run.actions.len() as i64 + 1,
            call_id: summariser.token(call.tool.call_id),
            name,
            kind: call.kind,
            agent: summariser.name(call.agent),
            started_at: timed_by
                .filter(|step| step.has_clock())
                .and_then(|_| step.map_or(call.start, |step| step.start).try_into().ok())
                .map(Time),
            upstream_ms: step.and_then(duration_ns).map(milliseconds),
            inferred: Vec::with_capacity(6),
            ..Action::default()
        };
        if step.is_none() {
            action.infer("span_id");
        }
        if call.is_reordered {
            action.infer("position");
        }
        let mut sent = (None, None, None);
        if own.is_some() {
            sent = (
                self.own_member(own, attribute::EFFECT, id, &mut action.other),
                self.own_member(own, attribute::RESULT_STATUS, id, &mut action.other),
                self.own_member(own, attribute::ERROR_CLASS, id, &mut action.other),
            );
            self.recorded_parts(own, &mut action);
        }
        let (effect, status, error_class) = sent;

        action.effect = effect.or(tool.declared_effect).unwrap_or_else(|| {
            action.infer("effect");
            // What another agent does is told by its own actions, not by its name.
            let is_withheld = step.is_some_and(|step| step.withholds(Withheld::Input))
                && !call.tool.arguments.is_map();
            match (call.kind, tool.guessed_effect) {
                (ActionKind::Tool, Effect::Read) => {
                    effect::of_seeming_read(&action.name, call.tool.arguments, is_withheld)
                }
                (ActionKind::Tool, guessed) => guessed,
                _ => Effect::Unknown,
            }
        });
        action.status = status.unwrap_or_else(|| {
            if !call.fault.is_marked && error_class.is_none() {
                action.infer("status");
            }
            if error_class.is_some() {
                Status::Failed
            } else {
                outcome::status(call, action.effect.is_write())
            }
        });
        action.error_class = error_class;
        if action.status == Status::Failed {
            action.error_type = summariser
                .error_type(call.fault.kind)
                .filter(|_| !call.fault.kind.is("_OTHER"));
            action.error_class = error_class
                .or_else(|| outcome::error_class(call).inspect(|_| action.infer("error_class")));
        }
        if status == Some(Status::Skipped) {
            action.upstream_ms = None;
        }
        self.content(call, tool, &mut action);
        action
    }

    fn recorded_parts(&mut self, own: Raw<'a>, action: &mut Action) {
        let (summariser, id) = (self.summariser, action.span_id);
        let label = |name| summariser.label(own.get(name));
        action.site = summariser.name(own.get(attribute::SITE));
        action.plan_position = summariser.name(own.get(attribute::PLAN_POSITION));
        action.entities = list(own.get(attribute::ENTITY_REFS), self.shape)
            .iter()
            .filter_map(|&it| summariser.entity_ref(it))
            .collect();
        action.rationale = self.own_line(own, attribute::DECISION_RATIONALE, id);
        action.rationale_author =
            self.own_member(own, attribute::RATIONALE_AUTHOR, id, &mut action.other);
        action.state_summary = self.own_line(own, attribute::STATE_SUMMARY, id);
        action.result_summary = self.own_line(own, attribute::RESULT_SUMMARY, id);
        action.policy_outcome =
            self.own_member(own, attribute::POLICY_OUTCOME, id, &mut action.other);
        action.policy_version = summariser.name(own.get(attribute::POLICY_VERSION));
        action.policy_mode = self.own_member(own, attribute::POLICY_MODE, id, &mut action.other);
        action.policy_record = label(attribute::POLICY_RECORD);
        action.approval_ref = label(attribute::APPROVAL_REF);
        action.approval_status =
            self.own_member(own, attribute::APPROVAL_STATUS, id, &mut action.other);
        action.approver = summariser.identity(own.get(attribute::APPROVAL_APPROVER));
        action.mutation_id = label(attribute::MUTATION_ID);
        action.recovers_span_id = self
            .named_step(own.get(attribute::RECOVERS))
            .map(|(id, _)| id);
    }

    fn content(&self, call: &Call<'a>, tool: &Tool<'a>, action: &mut Action) {
        let (summariser, arguments, result) =
            (self.summariser, call.tool.arguments, call.tool.result);
        let context = Context {
            tool: &action.name,
            keeps_numbers: false,
            is_authored: call.tool.is_summarised,
            safe_fields: list(call.own.get(attribute::SAFE), self.shape),
            listed_values: &tool.listed_values,
            is_stored: false,
        };
        let of_arguments = Context {
            keeps_numbers: action.effect.is_write() || call.tool.is_summarised,
            ..context
        };
        action.args = summariser.summary(arguments, of_arguments, ARGUMENT_ROOM);
        if call.own.is_some() {
            let proposed = call.own.get(payload::PROPOSED).unfolded(self.shape.arena);
            action.proposed_args = summariser.summary(proposed, of_arguments, ARGUMENT_ROOM);
            action.policy_checks = self.checks(
                call.own.get(attribute::POLICY_CHECKS),
                Context {
                    keeps_numbers: true,
                    ..context
                },
            );
        }
        // Masked arguments that look alike need not be equal.
        let is_masked = call.tool.is_summarised
            && call
                .step
                .is_some_and(|step| self.shape.steps[step].lacks_payload);
        action.args_digest = summariser.digest(arguments).filter(|_| !is_masked);
        action.result_digest = summariser.digest(result);
        if action.result_summary.is_none() {
            let error = if action.status == Status::Failed {
                call.fault.text
            } else {
                Raw::NULL
            };
            action.result_summary = summariser.summary(
                result.or(error),
                Context {
                    is_authored: false,
                    ..context
                },
                RESULT_ROOM,
            );
        }
        if action.entities.is_empty() {
            summariser.entities(
                arguments,
                &action.name,
                ARGUMENT_ROOM.1,
                &mut action.entities,
            );
            summariser.entities(
                result,
                &action.name,
                usize::from(result.is_map()),
                &mut action.entities,
            );
            if !action.entities.is_empty() {
                action.infer("entities");
            }
        }
    }

    /// An action's own span also covers its decision, where that is its child.
    fn upstream_times(&mut self) {
        let mut inside: HashMap<usize, (Option<i64>, i64)> = HashMap::default();
        for (step, node) in self.shape.steps.iter().zip(&self.shape.tree.nodes) {
            let is_part = matches!(step.role, Role::Upstream | Role::Decision | Role::Approval);
            let Some(&call) = node
                .scope
                .filter(|_| is_part)
                .and_then(|scope| self.call_of_step.get(&scope))
            else {
                continue;
            };
            let ((upstream, deciding), duration) = (
                inside.entry(call).or_default(),
                duration_ns(step).unwrap_or(0),
            );
            let total = if step.role == Role::Upstream {
                upstream.get_or_insert(0)
            } else {
                deciding
            };
            *total = total.saturating_add(duration);
        }
        for (call, (upstream, deciding)) in inside {
            let action = &mut self.run.actions[call];
            if upstream.is_none() {
                action.infer("upstream_ms");
            }
            let rest = action
                .upstream_ms
                .map(|whole| (whole - milliseconds(deciding)).max(0.0));
            action.upstream_ms = upstream.map(milliseconds).or(rest);
        }
    }

    /// A call that repeats a failed one, with the same arguments, is its retry.
    fn recoveries(&mut self) {
        let mut failed: HashMap<(Text, Option<Text>), SpanId> = HashMap::default();
        for action in &mut self.run.actions {
            if action.args_digest.is_none() || failed.is_empty() && action.status != Status::Failed
            {
                continue;
            }
            let call = (action.name.clone(), action.args_digest.clone());
            if let Some(earlier) = failed
                .remove(&call)
                .filter(|_| action.recovers_span_id.is_none())
            {
                action.recovers_span_id = Some(earlier);
                action.infer("recovers_span_id");
            }
            if action.status == Status::Failed {
                failed.insert(call, action.span_id);
            }
        }
    }
}
