//! Writes the run step by step: each action, and the observations, decisions and approvals that
//! belong to no action.

use std::fmt::Display;
use std::io;

use untaken_model::{
    Action, ActionKind, Approval, Decision, Effect, Evidence, Measurement, Observation, PolicyMode,
    ResultUse, SpanId,
};
use untaken_wording::{
    DocumentLine, INFERRED_MARK, StoryStep, describe_approval, describe_checks, describe_frequency,
    describe_permission, describe_rationale, describe_rejection, format_brief_summary,
    format_duration, format_summary, inferred_mark, is_paused, measured_choices,
};

use super::{LabelLayout, StoryWriter, mark_evidence, status_style};
use crate::terminal::{BOLD, DIM, NOTABLE, PLAIN};

const DETAIL_LAYOUT: LabelLayout = LabelLayout {
    indent: 5,
    width: 11,
};
const CANDIDATES_PER_LINE: usize = 6;

impl StoryWriter<'_> {
    pub(super) fn write_steps(&mut self) -> io::Result<()> {
        let first_action = self.run.actions.first();
        let mut current_agent = first_action.and_then(|action| action.agent.as_ref());
        let steps = self.story.steps();
        if steps.is_empty() {
            return self.write_model_calls();
        }
        for step in steps {
            writeln!(self.out)?;
            if let StoryStep::Action(action) = step
                && let Some(agent) = &action.agent
                && current_agent != Some(agent)
            {
                self.write_line(&[(DIM, &format!("  ── agent {agent}"))])?;
                current_agent = Some(agent);
            }
            self.write_step(step)?;
        }
        Ok(())
    }

    fn write_model_calls(&mut self) -> io::Result<()> {
        let calls = self.story.describe_model_calls();
        if !calls.is_empty() {
            writeln!(self.out)?;
        }
        for call in calls {
            let facts = format!("  {}", call.facts);
            self.write_line(&[
                (BOLD, &format!("  ·  {}", call.title)),
                (DIM, facts.trim_end()),
            ])?;
        }
        Ok(())
    }

    fn write_state(&mut self, step: StoryStep<'_>) -> io::Result<()> {
        let state = self.story.known_state(step);
        let line = state.map(|state| format!("{}{}", state.text, inferred_mark(state.is_inferred)));
        self.write_detail("knew", line)
    }

    pub(super) fn write_step(&mut self, step: StoryStep<'_>) -> io::Result<()> {
        match step {
            StoryStep::Observation(observation) => self.write_observation(observation),
            StoryStep::Decision(decision) => self.write_decision_without_action(decision),
            StoryStep::Approval(approval) => self.write_approval_without_action(approval),
            StoryStep::Action(action) => self.write_action(action),
        }
    }

    pub(super) fn write_detail(
        &mut self,
        label: &str,
        lines: impl IntoIterator<Item = String>,
    ) -> io::Result<()> {
        self.write_labelled(DETAIL_LAYOUT, label, lines)
    }

    fn write_action(&mut self, action: &Action) -> io::Result<()> {
        self.write_action_heading(action)?;
        self.write_commitment(action)?;
        self.write_choice_of(action)?;
        self.write_state(StoryStep::Action(action))?;
        self.write_detail("used", self.story.describe_sources(action.span_id))?;
        self.write_permission_of(action)?;
        if !action.entities.is_empty() && !action.is_inferred("entities") {
            self.write_detail("records", [action.entities.join(", ")])?;
        }
        let result = describe_result(action);
        if !result.is_empty() {
            self.write_detail("result", [result])?;
        }
        let consumers = self
            .story
            .describe_consumers(action.span_id, action.result_use);
        self.write_detail("fed", consumers)
    }

    /// Writes why the action was chosen, and what was passed over.
    pub(super) fn write_choice_of(&mut self, action: &Action) -> io::Result<()> {
        let rationale = describe_rationale(action.rationale.as_deref(), action.rationale_author);
        self.write_detail("why", rationale)?;
        if let Some(decision) = self.story.decision_of(action) {
            // A decision that chose several actions is described once, under the first.
            match self.story.first_chosen_with(action) {
                Some(first) => {
                    let text = format!("together with step {}", first.position);
                    self.write_detail("chosen", [text])?;
                }
                None => self.write_alternatives(decision)?,
            }
        }
        self.write_measured_choices(action.span_id)
    }

    pub(super) fn write_permission_of(&mut self, action: &Action) -> io::Result<()> {
        let proposed_arguments = action.proposed_args.as_deref().map(format_summary);
        self.write_detail("proposed", proposed_arguments)?;
        self.write_detail("permitted", permission_lines(action))
    }

    fn write_action_heading(&mut self, action: &Action) -> io::Result<()> {
        self.write_line(&[
            (BOLD, &format!("{:>3}. {}", action.position, action.name)),
            (PLAIN, &format_arguments(action.args.as_deref())),
        ])?;
        self.write_action_status(action)
    }

    pub(super) fn write_action_status(&mut self, action: &Action) -> io::Result<()> {
        let facts = self.action_facts(action).join(" · ");
        self.write_line(&[
            (PLAIN, "     "),
            (status_style(action.status), &describe_status(action)),
            (DIM, &format!(" · {facts}")),
        ])
    }

    /// The short facts that follow an action's status. There is always at least one.
    fn action_facts(&self, action: &Action) -> Vec<String> {
        let kind = match (action.kind, action.effect) {
            (ActionKind::Handoff, _) => "hand-off".into(),
            (ActionKind::SubAgent, _) => "sub-agent".into(),
            (_, Effect::Unknown) => "effect unknown".into(),
            (_, effect) => marked(action, "effect", effect),
        };
        let mut facts = vec![kind];
        if let Some(position) = &action.plan_position {
            let text = if position == "unplanned" {
                position.to_string()
            } else {
                format!("plan {position}")
            };
            facts.push(marked(action, "plan_position", text));
        }
        if let Some(failed_span) = action.recovers_span_id {
            let failed_step = self.story.name_of_span(failed_span);
            facts.push(if action.is_inferred("recovers_span_id") {
                format!("retries {failed_step}{INFERRED_MARK}")
            } else {
                format!("recovers from {failed_step}")
            });
        }
        if let Some(milliseconds) = action.decision_ms {
            let text = format!("{} deciding", format_duration(milliseconds));
            facts.push(marked(action, "decision_ms", text));
        }
        if let Some(milliseconds) = action.upstream_ms {
            let text = format!("{} upstream", format_duration(milliseconds));
            facts.push(marked(action, "upstream_ms", text));
        }
        if action.is_inferred("span_id") {
            facts.push("seen in messages only".into());
        }
        facts
    }

    pub(super) fn write_commitment(&mut self, action: &Action) -> io::Result<()> {
        if self.run.overview.commitment_span_id == Some(action.span_id) {
            let commitments = self.story.commitments(action.span_id);
            let is_inferred = commitments
                .iter()
                .all(|commitment| commitment.evidence == Evidence::Inferred);
            let text = format!("     ◆ point of commitment{}", inferred_mark(is_inferred));
            self.write_line(&[(NOTABLE, &text)])?;
        }
        if self.story.may_have_committed(action) {
            let text = format!("     ◇ this write may have committed{INFERRED_MARK}");
            self.write_line(&[(NOTABLE, &text)])?;
        }
        Ok(())
    }

    fn write_alternatives(&mut self, decision: &Decision) -> io::Result<()> {
        if decision.evidence == Evidence::Recorded && !decision.is_guardrail() {
            let facts = decision_facts(decision).join(" · ");
            if !facts.is_empty() {
                self.write_detail("decision", [facts])?;
            }
        }

        self.write_detail("chose", self.story.describe_scored_choice(decision))?;

        let mark = mark_evidence(decision.evidence);
        let rejected = self.story.new_rejections(decision);
        let closed_label = match decision.policy_mode {
            Some(PolicyMode::Observe) => "would shut",
            _ => "closed",
        };
        let closed_lines = rejected.closed.iter().map(|candidate| {
            format!(
                "{} ─ {}{mark}",
                candidate.name,
                describe_rejection(candidate)
            )
        });
        self.write_detail(closed_label, closed_lines)?;

        let not_chosen: Vec<&str> = rejected
            .not_chosen
            .iter()
            .map(|candidate| candidate.name.as_str())
            .collect();
        let not_chosen_lines = not_chosen
            .chunks(CANDIDATES_PER_LINE)
            .map(|names| names.join(", ") + mark);
        self.write_detail("not chosen", not_chosen_lines)?;
        self.write_measured_choices(decision.decision_id)?;
        self.write_detail("used", self.story.describe_sources(decision.decision_id))
    }

    fn write_measured_choices(&mut self, span: SpanId) -> io::Result<()> {
        let choices = measured_choices(self.run, span).into_iter();
        let describe =
            |choice: &Measurement| format!("{} ─ {}", choice.subject, describe_frequency(choice));
        self.write_detail("measured", choices.map(describe))
    }

    fn write_observation(&mut self, observation: &Observation) -> io::Result<()> {
        if let Some(retrieval) = self.story.retrieval_of(observation) {
            return self.write_retrieval(observation, retrieval);
        }
        self.write_line(&[(BOLD, &format!("  ·  observed {}", observation.source))])?;
        if !observation.entities.is_empty() {
            self.write_detail("records", [observation.entities.join(", ")])?;
        }
        if let Some(result) = &observation.result_summary {
            self.write_detail("result", [format_brief_summary(result)])?;
        }
        let consumers = self
            .story
            .describe_consumers(observation.span_id, Some(observation.result_use));
        self.write_detail("fed", consumers)
    }

    fn write_retrieval(
        &mut self,
        observation: &Observation,
        retrieval: &Decision,
    ) -> io::Result<()> {
        let outcome = self.story.describe_retrieval(retrieval);
        self.write_line(&[
            (BOLD, &format!("  ·  retrieved with {}", retrieval.name)),
            (DIM, &format!(" · {outcome}")),
        ])?;
        if !observation.entities.is_empty() {
            self.write_detail("records", [observation.entities.join(", ")])?;
        }

        let documents = self.story.describe_documents(retrieval);
        for (label, is_kept) in [("kept", true), ("dropped", false)] {
            let lines = documents
                .iter()
                .filter(|line| line.document.selected == is_kept)
                .map(format_document);
            self.write_detail(label, lines)?;
        }
        // An SDK may record that a step used the retrieval, without naming a document.
        if observation.result_use == ResultUse::Used {
            let consumers = self
                .story
                .describe_consumers(observation.span_id, Some(ResultUse::Used));
            self.write_detail("fed", consumers)?;
        }
        Ok(())
    }

    fn write_decision_without_action(&mut self, decision: &Decision) -> io::Result<()> {
        let outcome = self.story.describe_decision_outcome(decision);
        let heading = format!("  ·  {outcome}{}", mark_evidence(decision.evidence));
        self.write_line(&[(BOLD, &heading)])?;
        let rationale =
            describe_rationale(decision.rationale.as_deref(), decision.rationale_author);
        self.write_detail("why", rationale)?;
        self.write_alternatives(decision)?;
        self.write_detail("knew", decision.state_summary.as_deref().map(String::from))
    }

    fn write_approval_without_action(&mut self, approval: &Approval) -> io::Result<()> {
        let description = describe_approval(
            approval.approval_ref.as_deref(),
            approval.status,
            approval.approver.as_ref(),
        );
        let heading = format!("  ·  {description}{}", mark_evidence(approval.evidence));
        let covered_call = match &approval.action {
            Some(name) => format!(" for {name}{}", format_arguments(approval.args.as_deref())),
            None => String::new(),
        };
        self.write_line(&[(BOLD, &heading), (PLAIN, &covered_call)])?;
        if self.run.overview.commitment_span_id == Some(approval.span_id) {
            self.write_line(&[(NOTABLE, "     ◆ point of commitment")])?;
        }
        let step = StoryStep::Approval(approval);
        self.write_detail("why", self.story.rationale(step))?;
        self.write_state(step)
    }
}

/// Adds the mark for an inference to `text` if this column of the action was inferred.
fn marked(action: &Action, column: &str, text: impl Display) -> String {
    format!("{text}{}", inferred_mark(action.is_inferred(column)))
}

fn format_document(line: &DocumentLine<'_>) -> String {
    let name = &line.document.name;
    if line.standing.is_empty() {
        return format!("{name} ─ {}", line.fate);
    }
    format!("{name} ({}) ─ {}", line.standing, line.fate)
}

fn format_arguments(arguments: Option<&str>) -> String {
    match arguments {
        Some(json) => format!("({})", format_summary(json)),
        None => "(…)".into(),
    }
}

fn describe_status(action: &Action) -> String {
    let status = if is_paused(action) {
        marked(action, "status", "paused for approval")
    } else {
        marked(action, "status", action.status)
    };
    match action.error_class {
        Some(class) => format!("{status}: {}", marked(action, "error_class", class)),
        None => status,
    }
}

fn permission_lines(action: &Action) -> Vec<String> {
    let mut lines = Vec::new();
    lines.extend(describe_permission(action));
    if let Some(checks) = &action.policy_checks {
        lines.extend(describe_checks(checks));
    }
    lines
}

fn describe_result(action: &Action) -> String {
    let mut parts = Vec::new();
    if let Some(error_type) = &action.error_type {
        parts.push(error_type.to_string());
    }
    let summary = action.result_summary.as_deref().map(format_brief_summary);
    if action.error_message.as_deref() != summary.as_deref() {
        parts.extend(action.error_message.as_deref().map(String::from));
    }
    parts.extend(summary);
    if let Some(id) = &action.mutation_id {
        parts.push(format!("mutation {id}"));
    }
    parts.join("; ")
}

fn decision_facts(decision: &Decision) -> Vec<String> {
    let mut facts = Vec::new();
    // The default name would only repeat the label.
    if decision.name != "decision" {
        facts.push(decision.name.to_string());
    }
    if let Some(iteration) = decision.iteration {
        facts.push(format!("iteration {iteration}"));
    }
    if let Some(version) = &decision.policy_version {
        facts.push(format!("policy {version}"));
    }
    if let Some(model) = &decision.model {
        facts.push(format!("model {model}"));
    }
    if let Some(state) = &decision.state_ref {
        facts.push(format!("state {state}"));
    }
    facts
}
