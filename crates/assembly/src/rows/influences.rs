//! Influences, the observations that can be their sources, and what became of each result.

use foldhash::{HashMap, HashSet};
use untaken_model::*;
use untaken_privacy::Context;
use untaken_vocabulary::attribute;

use super::actions::RESULT_ROOM;
use super::{Builder, list};
use crate::influence::{self, Source};

impl Builder<'_, '_> {
    pub(super) fn influences(&mut self) {
        let shape = self.shape;
        let records_use = self.recorded_influences();
        let flows = influence::trace(shape);
        let span_of = |source| match source {
            Source::Call(call) => Some(shape.calls[call].id),
            Source::Observation(step) => Some(shape.steps[step].id),
            Source::Heard(_) | Source::Input => None,
        };
        self.run
            .influences
            .reserve(flows.arguments.iter().map(|flow| flow.sources.len()).sum());
        for flow in &flows.arguments {
            let argument = if flow.path.is_empty() {
                Text::const_new("input")
            } else {
                self.summariser.path(flow.path)
            };
            self.gaps.add(GapKind::SourcesCapped, flow.is_capped.into());
            self.run
                .influences
                .extend(flow.sources.iter().enumerate().map(|(at, &source)| {
                    let (origin, heard) = match source {
                        Source::Call(_) => (Origin::Action, None),
                        Source::Observation(_) => (Origin::Observation, None),
                        Source::Heard(heard) => {
                            (shape.heard[heard].origin, Some(&shape.heard[heard]))
                        }
                        Source::Input => (Origin::User, None),
                    };
                    Influence {
                        from_span_id: span_of(source),
                        source: origin,
                        from_call_id: heard.and_then(|heard| self.summariser.token(heard.call_id)),
                        from_name: heard.and_then(|heard| self.summariser.name(heard.name)),
                        to_span_id: flow.user,
                        argument: Some(argument.clone()),
                        is_first: at == 0,
                        evidence: Evidence::Inferred,
                    }
                }));
        }

        let quoted = flows
            .quoted
            .iter()
            .filter_map(|&source| Some((span_of(source)?, ResultUse::InReply)));
        let used = self
            .run
            .influences
            .iter()
            .filter_map(|it| Some((it.from_span_id?, ResultUse::Used)));
        let uses: HashMap<_, _> = quoted.chain(used).collect();
        // Use can be ruled out only if the result and every later argument were captured, or the sender records use.
        let blind = shape.calls.iter().rposition(|it| {
            (it.tool.arguments.is_null() || it.tool.is_summarised) && it.kind == ActionKind::Tool
        });
        let result_use = |id, has_content: bool, is_own: bool, calls_before: usize| {
            let is_ruled_out = has_content && blind.is_none_or(|blind| blind < calls_before)
                || is_own && records_use;
            uses.get(&id).copied().unwrap_or(if is_ruled_out {
                ResultUse::NoUseSeen
            } else {
                ResultUse::Unknown
            })
        };
        for (at, (call, action)) in shape.calls.iter().zip(&mut self.run.actions).enumerate() {
            let result_use = result_use(
                call.id,
                call.tool.result.is_some(),
                call.own.is_some(),
                at + 1,
            );
            let has_result = !matches!(action.status, Status::Failed | Status::Skipped)
                && call.kind != ActionKind::Handoff;
            action.result_use = (has_result && !call.fault.is_interrupt
                || result_use == ResultUse::Used)
                .then_some(result_use);
        }
        for step in shape
            .steps
            .iter()
            .filter(|step| step.role == Role::Observation)
        {
            let (summariser, result, calls_before) = (
                self.summariser,
                step.tool.result,
                shape.calls_before(step.start),
            );
            let source = step
                .own
                .get(attribute::OBSERVATION_SOURCE)
                .or(step.tool.name)
                .or(step.name);
            let line = self.own_line(step.own, attribute::RESULT_SUMMARY, step.id);
            self.run.observations.push(Observation {
                span_id: step.id,
                after_position: calls_before as i64,
                source: summariser.name(source).unwrap_or_default(),
                site: summariser.name(step.own.get(attribute::SITE)),
                entities: list(step.own.get(attribute::ENTITY_REFS), shape)
                    .iter()
                    .filter_map(|&it| summariser.entity_ref(it))
                    .collect(),
                result_summary: line
                    .or_else(|| summariser.summary(result, Context::default(), RESULT_ROOM)),
                result_digest: summariser.digest(result),
                result_use: result_use(step.id, result.is_some(), step.own.is_some(), calls_before),
            });
        }
    }

    /// Returns whether the sender records use at all.
    fn recorded_influences(&mut self) -> bool {
        let (shape, mut records_use) = (self.shape, false);
        for step in shape
            .steps
            .iter()
            .filter(|step| step.own.has(attribute::CONSUMED))
        {
            records_use = true;
            let mut seen = HashSet::default();
            for &source in list(step.own.get(attribute::CONSUMED), shape) {
                let Some((id, from)) = self.named_step(source) else {
                    self.gaps.add_at(
                        GapKind::Unreadable,
                        step.id,
                        Some(attribute::CONSUMED.into()),
                    );
                    continue;
                };
                let id = from
                    .and_then(|from| self.call_of_step.get(&from))
                    .map_or(id, |&call| shape.calls[call].id);
                let is_observation =
                    from.is_some_and(|from| shape.steps[from].role == Role::Observation);
                let influence = Influence {
                    from_span_id: Some(id),
                    source: if is_observation {
                        Origin::Observation
                    } else {
                        Origin::Action
                    },
                    from_call_id: None,
                    from_name: None,
                    to_span_id: step.id,
                    argument: None,
                    is_first: seen.is_empty(),
                    evidence: Evidence::Recorded,
                };
                self.run
                    .influences
                    .extend(seen.insert(id).then_some(influence));
            }
        }
        records_use
    }
}
