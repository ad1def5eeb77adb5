//! A run as a list of steps, and what is said of each.

use std::collections::{BTreeMap, HashMap, HashSet};

use untaken_model::*;

use crate::facts::{self, INFERRED, mark, some_of};
use crate::{count, number};

/// An action, or something that happened between actions and left none.
#[derive(Clone, Copy)]
pub enum Step<'r> {
    Observation(&'r Observation),
    Decision(&'r Decision),
    Approval(&'r Approval),
    Action(&'r Action),
}

impl Step<'_> {
    pub fn span_id(self) -> SpanId {
        match self {
            Self::Observation(it) => it.span_id,
            Self::Decision(it) => it.decision_id,
            Self::Approval(it) => it.span_id,
            Self::Action(it) => it.span_id,
        }
    }
}

/// A run's rows by the spans that they concern, so that telling it takes time in step with its size.
pub struct Story<'r> {
    pub run: &'r Run,
    actions: HashMap<SpanId, &'r Action>,
    decisions: HashMap<SpanId, &'r Decision>,
    observations: HashMap<SpanId, &'r Observation>,
    approvals: HashMap<SpanId, &'r Approval>,
    candidates: HashMap<SpanId, Vec<&'r Candidate>>,
    sources: HashMap<SpanId, Vec<&'r Influence>>,
    uses: HashMap<SpanId, Vec<&'r Influence>>,
    commitments: HashMap<SpanId, Vec<&'r Commitment>>,
    /// The actions that each decision led to.
    chosen: HashMap<SpanId, Vec<&'r Action>>,
}

fn grouped<T>(rows: &[T], key: impl Fn(&T) -> Option<SpanId>) -> HashMap<SpanId, Vec<&T>> {
    let mut groups: HashMap<_, Vec<_>> = HashMap::new();
    rows.iter()
        .filter_map(|row| Some((key(row)?, row)))
        .for_each(|(key, row)| groups.entry(key).or_default().push(row));
    groups
}

fn of<'i, 'r, T>(groups: &'i HashMap<SpanId, Vec<&'r T>>, span: SpanId) -> &'i [&'r T] {
    groups.get(&span).map_or(&[], Vec::as_slice)
}

impl<'r> Story<'r> {
    pub fn new(run: &'r Run) -> Self {
        Self {
            run,
            actions: run.actions.iter().map(|it| (it.span_id, it)).collect(),
            decisions: run
                .decisions
                .iter()
                .map(|it| (it.decision_id, it))
                .collect(),
            observations: run.observations.iter().map(|it| (it.span_id, it)).collect(),
            approvals: run.approvals.iter().map(|it| (it.span_id, it)).collect(),
            candidates: grouped(&run.candidates, |it| Some(it.decision_id)),
            sources: grouped(&run.influences, |it| Some(it.to_span_id)),
            uses: grouped(&run.influences, |it| it.from_span_id),
            commitments: grouped(&run.commitments, |it| {
                Some(it.span_id).filter(|_| it.kind != CommitmentKind::Consumed)
            }),
            chosen: grouped(&run.actions, |it| it.decision_id),
        }
    }

    /// How a story refers to a span.
    pub fn name(&self, span: SpanId) -> String {
        let action = self
            .actions
            .get(&span)
            .map(|it| format!("{} (step {})", it.name, it.position));
        let decision = || {
            self.decisions.get(&span).map(|it| match it.evidence {
                Evidence::Inferred => "a call that did not run".into(),
                _ => format!("decision {}", it.name),
            })
        };
        let observation = || {
            self.observations
                .get(&span)
                .map(|it| format!("observation {}", it.source))
        };
        let approval = || {
            self.approvals.get(&span).map(|it| {
                facts::approval(it.approval_ref.as_deref(), it.status, it.approver.as_ref())
            })
        };
        action
            .or_else(decision)
            .or_else(observation)
            .or_else(approval)
            .unwrap_or_else(|| format!("span {span}"))
    }

    pub fn action(&self, span: SpanId) -> Option<&'r Action> {
        self.actions.get(&span).copied()
    }

    pub fn decision_of(&self, action: &Action) -> Option<&'r Decision> {
        self.decisions.get(&action.decision_id?).copied()
    }

    pub fn candidates(&self, decision: &Decision) -> &[&'r Candidate] {
        of(&self.candidates, decision.decision_id)
    }

    /// What was passed over: those that something closed, and those that a model was offered and did not choose. A
    /// policy that only observes closes even the one that was chosen.
    pub fn passed_over_in(&self, decision: &Decision) -> (Vec<&'r Candidate>, Vec<&'r Candidate>) {
        let is_observing = decision.policy_mode == Some(PolicyMode::Observe);
        let all = || self.candidates(decision).iter().copied();
        let overruled = all().filter(|it| is_observing && it.selected && it.reason.is_some());
        overruled
            .chain(all().filter(|it| !it.selected))
            .partition(|it| it.reason != Some(RejectionReason::NotChosen))
    }

    /// The first of the other actions that were chosen with this one, if it came earlier.
    pub fn chosen_with(&self, action: &Action) -> Option<&'r Action> {
        of(&self.chosen, action.decision_id?)
            .first()
            .copied()
            .filter(|first| first.position != action.position)
    }

    /// What fed a span.
    pub fn influences(&self, span: SpanId) -> &[&'r Influence] {
        of(&self.sources, span)
    }

    /// Approvals crossed and writes.
    pub fn commitments(&self, span: SpanId) -> &[&'r Commitment] {
        of(&self.commitments, span)
    }

    pub fn may_have_committed(&self, action: &Action) -> bool {
        let has_timed_out =
            action.status == Status::Failed && action.error_class == Some(ErrorClass::Transient);
        self.commitments(action.span_id)
            .iter()
            .any(|it| !it.certain)
            || action.effect == Effect::Reversible && has_timed_out
    }

    pub fn steps(&self) -> Vec<Step<'r>> {
        let run = self.run;
        // A model that only replied is a step where it chose a tool that never ran, or where the run has no other.
        let held = run
            .approvals
            .iter()
            .filter(|it| it.action_span_id.is_none());
        let held: HashSet<_> = held.map(|approval| approval.after_position).collect();
        let has_only_replies =
            run.actions.is_empty() && run.decisions.iter().all(|it| it.name == Decision::OF_MODEL);
        let is_told = |decision: &&Decision| {
            let has_choice = of(&self.candidates, decision.decision_id)
                .iter()
                .any(|it| it.selected);
            decision.actions == 0
                && (decision.name != Decision::OF_MODEL
                    || has_choice && !held.contains(&decision.after_position)
                    || has_only_replies)
        };
        let observations = run
            .observations
            .iter()
            .map(|it| (it.after_position, Step::Observation(it)));
        let decisions = run
            .decisions
            .iter()
            .filter(is_told)
            .map(|it| (it.after_position, Step::Decision(it)));
        let approvals = run
            .approvals
            .iter()
            .filter(|it| it.action_span_id.is_none())
            .map(|it| (it.after_position, Step::Approval(it)));
        let actions = run
            .actions
            .iter()
            .map(|it| (it.position - 1, Step::Action(it)));
        let mut steps: Vec<_> = observations
            .chain(decisions)
            .chain(approvals)
            .chain(actions)
            .collect();
        steps.sort_by_key(|(before, _)| *before);
        steps.into_iter().map(|(_, step)| step).collect()
    }

    /// What came of a decision that led to no action.
    pub fn outcome_of(&self, decision: &Decision) -> String {
        let selected = of(&self.candidates, decision.decision_id)
            .iter()
            .filter(|it| it.selected)
            .map(|it| it.name.to_string());
        match (some_of(selected), decision.policy_outcome) {
            (Some(names), _) if decision.kind != DecisionKind::Tool => {
                format!("chose the {} {names}", decision.kind)
            }
            (Some(names), _) => format!("chose {names}, and no action followed"),
            (None, Some(outcome)) => format!("{}, and no action followed", facts::policy(outcome)),
            (None, None) if decision.evidence == Evidence::Inferred => {
                "replied without calling a tool".into()
            }
            (None, None) => "chose nothing, and no action followed".into(),
        }
    }

    /// One line for each set of arguments that came from the same places.
    pub fn sources(&self, span: SpanId) -> Vec<String> {
        let mut lines: Vec<(Vec<String>, String)> = Vec::new();
        for influences in of(&self.sources, span).chunk_by(|a, b| a.argument == b.argument) {
            let names = influences
                .iter()
                .map(|it| match (it.from_span_id, &it.from_call_id) {
                    (Some(span), _) => self.name(span),
                    _ if it.source == Origin::User => "the user".into(),
                    (None, call) => {
                        let call = call
                            .as_ref()
                            .map(|id| format!("{id}, "))
                            .unwrap_or_default();
                        format!(
                            "{} ({call}in another trace)",
                            it.from_name.as_deref().unwrap_or("a call")
                        )
                    }
                });
            let separator = if influences[0].argument.is_some() {
                ", also "
            } else {
                ", "
            };
            let from = names.collect::<Vec<_>>().join(separator)
                + mark(influences[0].evidence == Evidence::Inferred);
            let argument = influences[0].argument.as_deref().map(String::from);
            match lines
                .iter_mut()
                .rev()
                .take(16)
                .find(|(arguments, same)| *same == from && !arguments.is_empty())
            {
                Some((arguments, _)) => arguments.extend(argument),
                None => lines.push((argument.into_iter().collect(), from)),
            }
        }
        let lines = lines
            .into_iter()
            .map(|(arguments, from)| match some_of(arguments) {
                Some(arguments) => format!("{arguments} ← {from}"),
                None => format!("the result of {from}"),
            });
        lines.collect()
    }

    /// What a result went on to feed.
    pub fn fed(&self, span: SpanId, result_use: Option<ResultUse>) -> Option<String> {
        let uses = of(&self.uses, span);
        let mut users: Vec<_> = uses.iter().map(|it| it.to_span_id).collect();
        users.sort_by_key(|span| (self.actions.get(span).map(|it| it.position), *span));
        users.dedup();
        result_use.and_then(|result_use| match result_use {
            ResultUse::Used => some_of(users.into_iter().map(|span| self.name(span)))
                .map(|names| names + mark(uses.iter().all(|it| it.evidence == Evidence::Inferred))),
            ResultUse::InReply => Some(format!("the agent's reply{INFERRED}")),
            ResultUse::NoUseSeen => Some("nothing: no use seen".into()),
            ResultUse::Unknown => Some("unknown".into()),
        })
    }

    /// One line for each kind.
    pub fn gaps(&self) -> Vec<String> {
        let mut kinds: BTreeMap<GapKind, (i64, usize, Option<&str>)> = BTreeMap::new();
        for gap in &self.run.gaps {
            let (total, rows, example) = kinds.entry(gap.kind).or_default();
            (*total, *rows, *example) = (
                *total + gap.count,
                *rows + 1,
                example.or(gap.detail.as_deref()),
            );
        }
        let lines = kinds.into_iter().map(|(kind, (total, rows, example))| {
            let spans = if kind == GapKind::CutBySender {
                format!(" (on {})", count(rows, "span"))
            } else {
                String::new()
            };
            let example = example
                .map(|example| format!(": {example}{}", if rows > 1 { ", …" } else { "" }))
                .unwrap_or_default();
            format!("{} {}{spans}{example}", number(total), kind.meaning(total))
        });
        lines.collect()
    }

    /// What became of a run of which no step is left.
    pub fn fate(&self) -> Option<String> {
        let run = self.run;
        let is_bare = run.spans.is_empty()
            && run.actions.is_empty()
            && run.approvals.is_empty()
            && run.decisions.is_empty();
        let counted = format!(
            "Its {} still counted in `aggregates`.",
            count(run.overview.actions, "action")
                + if run.overview.actions == 1 {
                    " is"
                } else {
                    " are"
                }
        );
        match (
            run.gaps.last().filter(|_| is_bare)?.kind,
            run.overview.sampling,
        ) {
            (_, Some(verdict)) => Some(format!(
                "This run was sampled out: {}. {counted}",
                verdict.meaning()
            )),
            (GapKind::Erased, _) => {
                Some("This run was erased on request, and the cold tier has nothing of it.".into())
            }
            (GapKind::Expired, _) => Some(format!("This run has expired. {counted}")),
            _ => None,
        }
    }
}
