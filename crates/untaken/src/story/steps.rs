//! The run step by step: each action, and what happened between actions and left none.

use std::io;

use untaken_model::*;
use untaken_wording::{self as wording, INFERRED, Step, brief_summary, mark, permission, summary};

use super::{Teller, status_style};
use crate::terminal::{BOLD, DIM, NOTABLE, PLAIN, duration};

const LAYOUT: (usize, usize) = (5, 11);

impl Teller<'_> {
    pub(super) fn steps(&mut self) -> io::Result<()> {
        let run = self.run;
        let mut agent = run.actions.first().and_then(|first| first.agent.as_ref());
        for step in self.story.steps() {
            self.line(&[])?;
            match step {
                Step::Observation(observation) => self.observation(observation)?,
                Step::Decision(decision) => self.decision_without_action(decision)?,
                Step::Approval(approval) => self.approval_without_action(approval)?,
                Step::Action(action) => {
                    if let Some(next) = action
                        .agent
                        .as_ref()
                        .filter(|&next| agent.replace(next) != Some(next))
                    {
                        self.line(&[(DIM, &format!("  ── agent {next}"))])?;
                    }
                    self.action(action)?;
                }
            }
        }
        Ok(())
    }

    fn action(&mut self, action: &Action) -> io::Result<()> {
        let marked = |column, text: &dyn std::fmt::Display| {
            format!("{text}{}", mark(action.is_inferred(column)))
        };
        let arguments = action.args.as_deref().map_or_else(|| "…".into(), summary);
        let class = action
            .error_class
            .map(|class| format!(": {}", marked("error_class", &class)))
            .unwrap_or_default();
        let traits = [
            Some(match (action.kind, action.effect) {
                (ActionKind::Handoff, _) => "hand-off".into(),
                (ActionKind::SubAgent, _) => "sub-agent".into(),
                (_, Effect::Unknown) => "effect unknown".into(),
                (_, effect) => marked("effect", &effect),
            }),
            action.plan_position.as_ref().map(|it| {
                marked(
                    "plan_position",
                    &if it == "unplanned" {
                        it.to_string()
                    } else {
                        format!("plan {it}")
                    },
                )
            }),
            action.recovers_span_id.map(|span| {
                marked(
                    "recovers_span_id",
                    &format!(
                        "{} {}",
                        if action.is_inferred("recovers_span_id") {
                            "retries"
                        } else {
                            "recovers from"
                        },
                        self.story.name(span)
                    ),
                )
            }),
            action
                .decision_ms
                .map(|ms| marked("decision_ms", &format!("{} deciding", duration(ms)))),
            action
                .upstream_ms
                .map(|ms| marked("upstream_ms", &format!("{} upstream", duration(ms)))),
            action
                .is_inferred("span_id")
                .then(|| "seen in messages only".into()),
        ];
        let traits: String = traits
            .into_iter()
            .flatten()
            .map(|it| format!(" · {it}"))
            .collect();
        let status = marked(
            "status",
            if wording::is_paused(action) {
                &"paused for approval"
            } else {
                &action.status
            },
        ) + &class;
        self.line(&[
            (BOLD, &format!("{:>3}. {}", action.position, action.name)),
            (PLAIN, &format!("({arguments})")),
        ])?;
        self.line(&[
            (PLAIN, "     "),
            (status_style(action.status), &status),
            (DIM, &traits),
        ])?;
        self.commitment(action)?;

        self.labelled(
            LAYOUT,
            "why",
            wording::rationale(action.rationale.as_deref(), action.rationale_author),
        )?;
        match (
            self.story.chosen_with(action),
            self.story.decision_of(action),
        ) {
            (Some(first), Some(_)) => self.labelled(
                LAYOUT,
                "chosen",
                [format!("together with step {}", first.position)],
            )?,
            (None, Some(decision)) => self.alternatives(decision)?,
            (_, None) => {}
        }
        self.labelled(
            LAYOUT,
            "knew",
            action
                .state_summary
                .as_ref()
                .map(|state| marked("state_summary", state)),
        )?;
        self.labelled(LAYOUT, "used", self.story.sources(action.span_id))?;
        self.labelled(
            LAYOUT,
            "proposed",
            action.proposed_args.as_deref().map(summary),
        )?;
        let checks = action
            .policy_checks
            .as_deref()
            .map(wording::checks)
            .unwrap_or_default();
        self.labelled(
            LAYOUT,
            "permitted",
            permission(action).into_iter().chain(checks),
        )?;
        let records = (!action.entities.is_empty() && !action.is_inferred("entities"))
            .then(|| action.entities.join(", "));
        self.labelled(LAYOUT, "records", records)?;
        let mutation = action
            .mutation_id
            .as_ref()
            .map(|id| format!("mutation {id}"));
        let result = [
            action.error_type.as_deref().map(String::from),
            action.result_summary.as_deref().map(brief_summary),
            mutation,
        ];
        let result = result.into_iter().flatten().collect::<Vec<_>>().join("; ");
        self.labelled(LAYOUT, "result", Some(result).filter(|it| !it.is_empty()))?;
        self.labelled(
            LAYOUT,
            "fed",
            self.story.fed(action.span_id, action.result_use),
        )
    }

    fn commitment(&mut self, action: &Action) -> io::Result<()> {
        let is_inferred = self
            .story
            .commitments(action.span_id)
            .iter()
            .all(|it| it.evidence == Evidence::Inferred);
        if self.run.overview.commitment_span_id == Some(action.span_id) {
            self.line(&[(
                NOTABLE,
                &format!("     ◆ point of commitment{}", mark(is_inferred)),
            )])?;
        }
        if self.story.may_have_committed(action) {
            self.line(&[(
                NOTABLE,
                &format!("     ◇ this write may have committed{INFERRED}"),
            )])?;
        }
        Ok(())
    }

    fn alternatives(&mut self, decision: &Decision) -> io::Result<()> {
        let is_inferred = mark(decision.evidence == Evidence::Inferred);
        let (closed, offered) = self.story.passed_over_in(decision);
        if decision.evidence == Evidence::Recorded {
            let facts = [
                Some(decision.name.to_string()).filter(|name| name != "decision"),
                decision
                    .iteration
                    .map(|iteration| format!("iteration {iteration}")),
                decision
                    .policy_version
                    .as_ref()
                    .map(|version| format!("policy {version}")),
                decision
                    .model
                    .as_ref()
                    .map(|model| format!("model {model}")),
                decision
                    .state_ref
                    .as_ref()
                    .map(|state| format!("state {state}")),
            ];
            let facts = facts.into_iter().flatten().collect::<Vec<_>>().join(" · ");
            self.labelled(
                LAYOUT,
                "decision",
                Some(facts).filter(|facts| !facts.is_empty()),
            )?;
        }
        let is_observing = decision.policy_mode == Some(PolicyMode::Observe);
        self.labelled(
            LAYOUT,
            if is_observing { "would shut" } else { "closed" },
            closed
                .iter()
                .map(|it| format!("{} ─ {}{is_inferred}", it.name, wording::rejection(it))),
        )?;
        let offered: Vec<_> = offered.iter().map(|it| it.name.as_str()).collect();
        self.labelled(
            LAYOUT,
            "not chosen",
            offered
                .chunks(6)
                .map(|names| names.join(", ") + is_inferred),
        )?;
        self.labelled(LAYOUT, "used", self.story.sources(decision.decision_id))
    }

    fn observation(&mut self, observation: &Observation) -> io::Result<()> {
        self.line(&[(BOLD, &format!("  ·  observed {}", observation.source))])?;
        self.labelled(
            LAYOUT,
            "records",
            (!observation.entities.is_empty()).then(|| observation.entities.join(", ")),
        )?;
        self.labelled(
            LAYOUT,
            "result",
            observation.result_summary.as_deref().map(brief_summary),
        )?;
        self.labelled(
            LAYOUT,
            "fed",
            self.story
                .fed(observation.span_id, Some(observation.result_use)),
        )
    }

    fn decision_without_action(&mut self, decision: &Decision) -> io::Result<()> {
        let what = self.story.outcome_of(decision);
        self.line(&[(
            BOLD,
            &format!(
                "  ·  {what}{}",
                mark(decision.evidence == Evidence::Inferred)
            ),
        )])?;
        self.labelled(
            LAYOUT,
            "why",
            wording::rationale(decision.rationale.as_deref(), decision.rationale_author),
        )?;
        self.alternatives(decision)?;
        self.labelled(
            LAYOUT,
            "knew",
            decision.state_summary.as_deref().map(String::from),
        )
    }

    fn approval_without_action(&mut self, approval: &Approval) -> io::Result<()> {
        let words = wording::approval(
            approval.approval_ref.as_deref(),
            approval.status,
            approval.approver.as_ref(),
        );
        let covered = approval.action.as_ref().map(|name| {
            format!(
                " for {name}({})",
                approval.args.as_deref().map_or("…".into(), summary)
            )
        });
        self.line(&[
            (
                BOLD,
                &format!(
                    "  ·  {words}{}",
                    mark(approval.evidence == Evidence::Inferred)
                ),
            ),
            (PLAIN, &covered.unwrap_or_default()),
        ])?;
        if self.run.overview.commitment_span_id == Some(approval.span_id) {
            self.line(&[(NOTABLE, "     ◆ point of commitment")])?;
        }
        Ok(())
    }
}
