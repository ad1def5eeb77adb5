//! The run step by step: each action, and what happened between actions and left none.

use std::collections::HashSet;
use std::io;

use untaken_model::*;

use super::wording::{self, INFERRED, brief_summary, mark, some_of, status_style, summary};
use super::{Story, of};
use crate::terminal::{BOLD, DIM, NOTABLE, PLAIN, duration};

const LAYOUT: (usize, usize) = (5, 11);

enum Step<'r> {
    Observation(&'r Observation),
    Decision(&'r Decision),
    Approval(&'r Approval),
    Action(&'r Action),
}

impl Story<'_> {
    pub(super) fn steps(&mut self) -> io::Result<()> {
        let run = self.run;
        // A model that only replied is a step where it chose a tool that never ran, or where the run has no other.
        let held = run.approvals.iter().filter(|it| it.action_span_id.is_none());
        let held: HashSet<_> = held.map(|approval| approval.after_position).collect();
        let has_only_replies = run.actions.is_empty() && run.decisions.iter().all(|it| it.name == Decision::OF_MODEL);
        let is_told = |decision: &&Decision| {
            let has_choice = of(&self.index.candidates, decision.decision_id).iter().any(|it| it.selected);
            decision.actions == 0
                && (decision.name != Decision::OF_MODEL
                    || has_choice && !held.contains(&decision.after_position)
                    || has_only_replies)
        };
        let observations = run.observations.iter().map(|it| (it.after_position, Step::Observation(it)));
        let decisions = run.decisions.iter().filter(is_told).map(|it| (it.after_position, Step::Decision(it)));
        let approvals = run
            .approvals
            .iter()
            .filter(|it| it.action_span_id.is_none())
            .map(|it| (it.after_position, Step::Approval(it)));
        let actions = run.actions.iter().map(|it| (it.position - 1, Step::Action(it)));
        let mut steps: Vec<_> = observations.chain(decisions).chain(approvals).chain(actions).collect();
        steps.sort_by_key(|(before, _)| *before);

        let mut agent = run.actions.first().and_then(|first| first.agent.as_ref());
        for (_, step) in steps {
            self.line(&[])?;
            match step {
                Step::Observation(observation) => self.observation(observation)?,
                Step::Decision(decision) => self.decision_without_action(decision)?,
                Step::Approval(approval) => self.approval_without_action(approval)?,
                Step::Action(action) => {
                    if let Some(next) = action.agent.as_ref().filter(|&next| agent.replace(next) != Some(next)) {
                        self.line(&[(DIM, &format!("  ── agent {next}"))])?;
                    }
                    self.action(action)?;
                }
            }
        }
        Ok(())
    }

    fn action(&mut self, action: &Action) -> io::Result<()> {
        let marked = |column, text: &dyn std::fmt::Display| format!("{text}{}", mark(action.is_inferred(column)));
        let arguments = action.args.as_deref().map_or_else(|| "…".into(), summary);
        let class = action.error_class.map(|class| format!(": {}", marked("error_class", &class))).unwrap_or_default();
        let traits = [
            Some(match (action.kind, action.effect) {
                (ActionKind::Handoff, _) => "hand-off".into(),
                (ActionKind::SubAgent, _) => "sub-agent".into(),
                (_, Effect::Unknown) => "effect unknown".into(),
                (_, effect) => marked("effect", &effect),
            }),
            action.plan_position.as_ref().map(|it| {
                marked("plan_position", &if it == "unplanned" { it.to_string() } else { format!("plan {it}") })
            }),
            action.recovers_span_id.map(|span| {
                marked(
                    "recovers_span_id",
                    &format!(
                        "{} {}",
                        if action.is_inferred("recovers_span_id") { "retries" } else { "recovers from" },
                        self.index.name(span)
                    ),
                )
            }),
            action.decision_ms.map(|ms| marked("decision_ms", &format!("{} deciding", duration(ms)))),
            action.upstream_ms.map(|ms| marked("upstream_ms", &format!("{} upstream", duration(ms)))),
            action.is_inferred("span_id").then(|| "seen in messages only".into()),
        ];
        let traits: String = traits.into_iter().flatten().map(|it| format!(" · {it}")).collect();
        let status =
            marked("status", if wording::is_paused(action) { &"paused for approval" } else { &action.status }) + &class;
        self.line(&[(BOLD, &format!("{:>3}. {}", action.position, action.name)), (PLAIN, &format!("({arguments})"))])?;
        self.line(&[(PLAIN, "     "), (status_style(action.status), &status), (DIM, &traits)])?;
        self.commitment(action)?;

        self.labelled(LAYOUT, "why", wording::rationale(action.rationale.as_deref(), action.rationale_author))?;
        if let Some(&decision) = action.decision_id.and_then(|id| self.index.decisions.get(&id)) {
            match of(&self.index.chosen, decision.decision_id).first().filter(|first| first.position != action.position)
            {
                Some(first) => self.labelled(LAYOUT, "chosen", [format!("together with step {}", first.position)])?,
                None => self.alternatives(decision)?,
            }
        }
        self.labelled(LAYOUT, "knew", action.state_summary.as_ref().map(|state| marked("state_summary", state)))?;
        self.sources(action.span_id)?;
        self.labelled(LAYOUT, "proposed", action.proposed_args.as_deref().map(summary))?;
        let checks = action.policy_checks.as_deref().map(wording::checks).unwrap_or_default();
        self.labelled(LAYOUT, "permitted", permission(action).into_iter().chain(checks))?;
        let records =
            (!action.entities.is_empty() && !action.is_inferred("entities")).then(|| action.entities.join(", "));
        self.labelled(LAYOUT, "records", records)?;
        let mutation = action.mutation_id.as_ref().map(|id| format!("mutation {id}"));
        let result = [
            action.error_type.as_deref().map(String::from),
            action.result_summary.as_deref().map(brief_summary),
            mutation,
        ];
        let result = result.into_iter().flatten().collect::<Vec<_>>().join("; ");
        self.labelled(LAYOUT, "result", Some(result).filter(|it| !it.is_empty()))?;
        self.result_use(action.span_id, action.result_use)
    }

    fn commitment(&mut self, action: &Action) -> io::Result<()> {
        let commitments = of(&self.index.commitments, action.span_id);
        let is_inferred = commitments.iter().all(|it| it.evidence == Evidence::Inferred);
        let has_timed_out = action.status == Status::Failed && action.error_class == Some(ErrorClass::Transient);
        let is_uncertain =
            commitments.iter().any(|it| !it.certain) || action.effect == Effect::Reversible && has_timed_out;
        if self.run.overview.commitment_span_id == Some(action.span_id) {
            self.line(&[(NOTABLE, &format!("     ◆ point of commitment{}", mark(is_inferred)))])?;
        }
        if is_uncertain {
            self.line(&[(NOTABLE, &format!("     ◇ this write may have committed{INFERRED}"))])?;
        }
        Ok(())
    }

    fn alternatives(&mut self, decision: &Decision) -> io::Result<()> {
        let is_inferred = mark(decision.evidence == Evidence::Inferred);
        let others = of(&self.index.candidates, decision.decision_id).iter().copied().filter(|it| !it.selected);
        let (offered, closed): (Vec<_>, Vec<_>) = others.partition(|it| it.reason == Some(RejectionReason::NotChosen));
        if decision.evidence == Evidence::Recorded {
            let facts = [
                Some(decision.name.to_string()).filter(|name| name != "decision"),
                decision.iteration.map(|iteration| format!("iteration {iteration}")),
                decision.policy_version.as_ref().map(|version| format!("policy {version}")),
                decision.model.as_ref().map(|model| format!("model {model}")),
                decision.state_ref.as_ref().map(|state| format!("state {state}")),
            ];
            let facts = facts.into_iter().flatten().collect::<Vec<_>>().join(" · ");
            self.labelled(LAYOUT, "decision", Some(facts).filter(|facts| !facts.is_empty()))?;
        }
        let is_observing = decision.policy_mode == Some(PolicyMode::Observe);
        let overruled = of(&self.index.candidates, decision.decision_id).iter().copied();
        let closed: Vec<_> =
            overruled.filter(|it| is_observing && it.selected && it.reason.is_some()).chain(closed).collect();
        self.labelled(
            LAYOUT,
            if is_observing { "would shut" } else { "closed" },
            closed.iter().map(|it| format!("{} ─ {}{is_inferred}", it.name, wording::rejection(it))),
        )?;
        let offered: Vec<_> = offered.iter().map(|it| it.name.as_str()).collect();
        self.labelled(LAYOUT, "not chosen", offered.chunks(6).map(|names| names.join(", ") + is_inferred))?;
        self.sources(decision.decision_id)
    }

    /// One line for each set of arguments that came from the same places.
    fn sources(&mut self, span: SpanId) -> io::Result<()> {
        let mut lines: Vec<(Vec<String>, String)> = Vec::new();
        for influences in of(&self.index.sources, span).chunk_by(|a, b| a.argument == b.argument) {
            let names = influences.iter().map(|it| match (it.from_span_id, &it.from_call_id) {
                (Some(span), _) => self.index.name(span),
                _ if it.source == Origin::User => "the user".into(),
                (None, call) => {
                    let call = call.as_ref().map(|id| format!("{id}, ")).unwrap_or_default();
                    format!("{} ({call}in another trace)", it.from_name.as_deref().unwrap_or("a call"))
                }
            });
            let separator = if influences[0].argument.is_some() { ", also " } else { ", " };
            let from = names.collect::<Vec<_>>().join(separator) + mark(influences[0].evidence == Evidence::Inferred);
            let argument = influences[0].argument.as_deref().map(String::from);
            match lines.iter_mut().rev().take(16).find(|(arguments, same)| *same == from && !arguments.is_empty()) {
                Some((arguments, _)) => arguments.extend(argument),
                None => lines.push((argument.into_iter().collect(), from)),
            }
        }
        let lines = lines.into_iter().map(|(arguments, from)| match some_of(arguments) {
            Some(arguments) => format!("{arguments} ← {from}"),
            None => format!("the result of {from}"),
        });
        self.labelled(LAYOUT, "used", lines)
    }

    fn result_use(&mut self, span: SpanId, result_use: Option<ResultUse>) -> io::Result<()> {
        let uses = of(&self.index.uses, span);
        let mut users: Vec<_> = uses.iter().map(|it| it.to_span_id).collect();
        users.sort_by_key(|span| (self.index.actions.get(span).map(|it| it.position), *span));
        users.dedup();
        let words = result_use.and_then(|result_use| match result_use {
            ResultUse::Used => some_of(users.into_iter().map(|span| self.index.name(span)))
                .map(|names| names + mark(uses.iter().all(|it| it.evidence == Evidence::Inferred))),
            ResultUse::InReply => Some(format!("the agent's reply{INFERRED}")),
            ResultUse::NoUseSeen => Some("nothing: no use seen".into()),
            ResultUse::Unknown => Some("unknown".into()),
        });
        self.labelled(LAYOUT, "fed", words)
    }

    fn observation(&mut self, observation: &Observation) -> io::Result<()> {
        self.line(&[(BOLD, &format!("  ·  observed {}", observation.source))])?;
        self.labelled(LAYOUT, "records", (!observation.entities.is_empty()).then(|| observation.entities.join(", ")))?;
        self.labelled(LAYOUT, "result", observation.result_summary.as_deref().map(brief_summary))?;
        self.result_use(observation.span_id, Some(observation.result_use))
    }

    fn decision_without_action(&mut self, decision: &Decision) -> io::Result<()> {
        let selected = of(&self.index.candidates, decision.decision_id)
            .iter()
            .filter(|it| it.selected)
            .map(|it| it.name.to_string());
        let what = match (some_of(selected), decision.policy_outcome) {
            (Some(names), _) if decision.kind != DecisionKind::Tool => format!("chose the {} {names}", decision.kind),
            (Some(names), _) => format!("chose {names}, and no action followed"),
            (None, Some(outcome)) => format!("{}, and no action followed", wording::policy(outcome)),
            (None, None) if decision.evidence == Evidence::Inferred => "replied without calling a tool".into(),
            (None, None) => "chose nothing, and no action followed".into(),
        };
        self.line(&[(BOLD, &format!("  ·  {what}{}", mark(decision.evidence == Evidence::Inferred)))])?;
        self.labelled(LAYOUT, "why", wording::rationale(decision.rationale.as_deref(), decision.rationale_author))?;
        self.alternatives(decision)?;
        self.labelled(LAYOUT, "knew", decision.state_summary.as_deref().map(String::from))
    }

    fn approval_without_action(&mut self, approval: &Approval) -> io::Result<()> {
        let words = wording::approval(approval.approval_ref.as_deref(), approval.status, approval.approver.as_ref());
        let covered = approval
            .action
            .as_ref()
            .map(|name| format!(" for {name}({})", approval.args.as_deref().map_or("…".into(), summary)));
        self.line(&[
            (BOLD, &format!("  ·  {words}{}", mark(approval.evidence == Evidence::Inferred))),
            (PLAIN, &covered.unwrap_or_default()),
        ])?;
        if self.run.overview.commitment_span_id == Some(approval.span_id) {
            self.line(&[(NOTABLE, "     ◆ point of commitment")])?;
        }
        Ok(())
    }
}

fn permission(action: &Action) -> Option<String> {
    let policy = action.policy_outcome.map(|outcome| {
        let version = action
            .policy_version
            .as_ref()
            .map(|version| format!(" by policy {version}{}", mark(action.is_inferred("policy_version"))))
            .unwrap_or_default();
        let record = action.policy_record.as_ref().map(|record| format!(" ({record})")).unwrap_or_default();
        let is_idle = action.policy_mode == Some(PolicyMode::Observe) && outcome != PolicyOutcome::Allow;
        format!("{}{version}{record}{}", wording::policy(outcome), if is_idle { ", but not enforced" } else { "" })
    });
    let approval = action.approval_status.map(|status| {
        wording::approval(action.approval_ref.as_deref(), status, action.approver.as_ref())
            + mark(action.is_inferred("approval_status"))
    });
    Some([policy, approval].into_iter().flatten().collect::<Vec<_>>().join("; ")).filter(|words| !words.is_empty())
}
