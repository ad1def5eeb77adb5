use untaken_dialects::{Step, Usage};
use untaken_model::*;
use untaken_privacy::Raw;
use untaken_vocabulary::attribute;

use super::{Builder, milliseconds};

impl<'a> Builder<'_, 'a> {
    pub(super) fn overview(&mut self, is_waiting: bool) {
        let (shape, summariser) = (self.shape, self.summariser);
        // The outermost span speaks for the run: a sub-agent may have a conversation of its own.
        let outermost = |fact: &dyn Fn(&Step<'a>) -> Raw<'a>| {
            shape
                .tree
                .top_down
                .iter()
                .find_map(|&index| fact(&shape.steps[index]).some())
                .unwrap_or_default()
        };
        let (session, service) = (
            outermost(&|step| step.session),
            outermost(&|step| step.service),
        );
        // This is what the OpenAI Agents SDK calls every workflow that has no name.
        let named = outermost(&|step| {
            if step.workflow.is("Agent workflow") {
                Raw::NULL
            } else {
                step.workflow
            }
        });
        let first_agent = shape
            .steps
            .iter()
            .find_map(|step| step.agent.some())
            .unwrap_or_default();
        let recorded = outermost(&|step| step.own.get(attribute::WORKFLOW));
        let timed = || {
            shape
                .steps
                .iter()
                .filter(|step| step.has_clock() && step.role != Role::Loss)
        };
        let (start, end) = (
            timed().map(|step| step.start).min(),
            timed().map(|step| step.end).max(),
        );
        let models = shape
            .turns
            .iter()
            .map(|turn| turn.call.name)
            .chain(shape.steps.iter().map(|step| step.model.name));
        let (status, status_evidence) = self.status(is_waiting);
        let usage = self.usage();

        self.run.overview = Overview {
            workflow: summariser.name(recorded.or(named).or(first_agent).or(service)),
            session: summariser.session(session),
            thread: summariser.session(
                outermost(&|step| step.thread)
                    .some()
                    .filter(|&it| it != session)
                    .unwrap_or_default(),
            ),
            status,
            status_evidence,
            is_agent: shape.steps.iter().any(|step| {
                step.role != Role::Other || step.fault.is_interrupt || !step.verdicts.is_empty()
            }),
            started_at: start.map(|start| Time(start as i64)),
            duration_ms: start
                .zip(end)
                .and_then(|(start, end)| (end - start).try_into().ok())
                .map(milliseconds),
            service: summariser.name(service),
            release: summariser.release(outermost(&|step| step.release)),
            model: models.into_iter().find_map(|name| summariser.name(name)),
            prompt_version: summariser
                .release(outermost(&|step| step.own.get(attribute::PROMPT_VERSION))),
            principal: summariser.identity(outermost(&|step| step.own.get(attribute::PRINCIPAL))),
            user_id: summariser.pseudonym(outermost(&|step| step.user)),
            route: self.run.route(),
            spans: self.run.spans.len() as i64,
            actions: self.run.actions.len() as i64,
            failed_actions: self
                .run
                .actions
                .iter()
                .filter(|action| action.status == Status::Failed)
                .count() as i64,
            model_calls: shape.turns.len() as i64,
            input_tokens: usage.input,
            output_tokens: usage.output,
            cached_input_tokens: usage.cached,
            reasoning_tokens: usage.reasoning,
            cost: usage.cost,
            ..std::mem::take(&mut self.run.overview)
        };
    }

    fn status(&mut self, is_waiting: bool) -> (Status, Evidence) {
        let (steps, tree) = (&self.shape.steps, &self.shape.tree);
        let is_outer_agent =
            |&index: &usize| steps[index].role == Role::Agent && tree.nodes[index].scope.is_none();
        // A run that pauses and resumes has a span for each part, and the last has the outcome.
        let agent = (0..steps.len())
            .filter(is_outer_agent)
            .max_by_key(|&index| steps[index].end)
            .map(|index| &steps[index]);
        // A sub-agent's site is numbered, and the run's own is not.
        let is_part = |own: Raw<'_>| {
            own.get(attribute::KIND).is("run") && !own.get(attribute::SITE).contains("#")
        };
        let parts = steps
            .iter()
            .zip(&tree.nodes)
            .filter(|(step, node)| is_part(step.own) && node.tool.is_none());
        let part = parts.map(|(step, _)| step).max_by_key(|step| step.end);
        let roots = steps
            .iter()
            .filter(|step| step.parent.is_none() && !step.is_missing);
        let root = roots.max_by_key(|step| step.end);
        // An agent that was called by a service which exports elsewhere is whole, though its parent never comes.
        let is_whole = agent.is_some()
            && tree
                .nodes
                .iter()
                .filter(|node| node.parent.is_none())
                .count()
                == 1;

        // The same goes for bare model calls, if their spans say that their parent is remote.
        let tops = || {
            steps
                .iter()
                .zip(&tree.nodes)
                .filter(|(_, node)| node.parent.is_none())
                .map(|(step, _)| step)
        };
        let are_remote_calls =
            tops().all(|step| step.role == Role::Model && step.has_remote_parent);
        let root = root.or(tops()
            .max_by_key(|step| step.end)
            .filter(|_| are_remote_calls));
        let recorded = part.and_then(|step| {
            self.own_member(step.own, attribute::RESULT_STATUS, step.id, &mut None)
        });
        if let Some(status) = recorded {
            return (status, Evidence::Recorded);
        }
        let is_open = root.or(part).is_none() && !is_whole;
        self.gaps.add(GapKind::RootMissing, is_open.into());
        let status = match [root, agent, part]
            .into_iter()
            .flatten()
            .any(|step| step.fault.is_marked)
        {
            _ if is_waiting => Status::AwaitingApproval,
            _ if is_open => Status::Open,
            true => Status::Failed,
            false => Status::Success,
        };
        (status, Evidence::Inferred)
    }

    /// Agent spans repeat their model calls' totals, so they count only where no model call has any.
    fn usage(&mut self) -> Usage {
        let (steps, tree, turns) = (&self.shape.steps, &self.shape.tree, &self.shape.turns);
        let prices = &self.rules.prices;
        let priced = |model: Raw<'_>, usage: Usage| {
            let by_table = || {
                prices.cost(
                    &self
                        .summariser
                        .name(Some(model).filter(|_| !prices.is_empty())?)?,
                    &usage,
                )
            };
            Usage {
                cost: usage.cost.or_else(by_table),
                ..usage
            }
        };
        let of_step = |index: usize| priced(steps[index].model.name, steps[index].model.usage);
        let mut parts: Vec<_> = turns
            .iter()
            .map(|turn| priced(turn.call.name, turn.call.usage))
            .filter(Usage::has_tokens)
            .collect();
        if parts.is_empty() {
            let mut is_covered = vec![false; steps.len()];
            for &index in &tree.top_down {
                let is_inside = tree.nodes[index]
                    .parent
                    .is_some_and(|parent| is_covered[parent]);
                let counts = !is_inside
                    && steps[index].role == Role::Agent
                    && steps[index].model.usage.has_tokens();
                is_covered[index] = is_inside || counts;
                parts.extend(counts.then(|| of_step(index)));
            }
        } else {
            let is_short = |usage: Usage| usage.input.is_none() || usage.output.is_none();
            let short = turns
                .iter()
                .filter(|turn| is_short(turn.call.usage) && !steps[turn.step].fault.is_marked);
            self.gaps.add(GapKind::TokensMissing, short.count());
            // An agent that runs elsewhere reports its total and none of its calls.
            let is_counted = |index: usize| {
                let step = &steps[index];
                let next_turn = turns.get(turns.partition_point(|turn| turn.step < index));
                step.role == Role::Agent
                    && step.model.usage.has_tokens()
                    && tree.nodes[index].scope.is_some()
                    && next_turn.is_none_or(|turn| steps[turn.step].start >= step.end)
            };
            let remote = (0..steps.len()).filter(|&index| {
                is_counted(index) && !tree.nodes[index].scope.is_some_and(is_counted)
            });
            parts.extend(remote.map(of_step));
        }
        let total = |part: fn(&Usage) -> Option<i64>| {
            parts.iter().filter_map(part).reduce(i64::saturating_add)
        };
        Usage {
            input: total(|usage| usage.input),
            output: total(|usage| usage.output),
            cached: total(|usage| usage.cached),
            reasoning: total(|usage| usage.reasoning),
            // The cost of some of the calls would be taken for that of all.
            cost: parts
                .iter()
                .map(|usage| usage.cost)
                .reduce(|a, b| Some(a? + b?))
                .flatten()
                .filter(|cost| cost.is_finite()),
        }
    }
}
