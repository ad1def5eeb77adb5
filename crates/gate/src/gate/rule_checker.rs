//! Applies one rule to the steps of each run, and records what it finds.

use serde_json::Value;
use untaken_stats::Tally;

use super::checked_run::CheckedRun;
use super::known_tools::KnownTools;
use super::outcome::{RunOutcome, RunVerdict};
use super::rule_counts::{Coverage, RuleCounts};
use crate::expression::{Expression, Scope, StepKind};
use crate::form::{ApprovalRequestEffect, Finding, JudgeContext, JudgedStep};
use crate::report::{GateReport, StepLocation, UndeterminedCheck, Verdict, Violation};
use crate::rule::{Rule, reads_only_choice};
use crate::undetermined::UndeterminedReason;

/// How many examples are listed for each rule. Any further ones are only counted.
const MAX_LISTED_VIOLATIONS: usize = 10_000;
const MAX_LISTED_UNDETERMINED: usize = 100;

pub(super) struct RuleChecker {
    pub(super) rule: Rule,
    rule_index: usize,
    current_run: RunFindings,
    counts: RuleCounts,
    violations: Vec<Violation>,
    /// At most one entry for each run.
    undetermined: Vec<UndeterminedCheck>,
}

/// What the rule has found so far in the run that is being checked.
#[derive(Default)]
struct RunFindings {
    /// The run has a step that the rule is about, whether or not `when` was true of that step.
    has_relevant_step: bool,
    /// The rule held, was broken or was undetermined at least once.
    has_applied: bool,
    is_broken: bool,
    is_undetermined: bool,
}

impl RuleChecker {
    pub(super) fn new(rule_index: usize, rule: Rule) -> Self {
        Self {
            rule,
            rule_index,
            current_run: RunFindings::default(),
            counts: RuleCounts::default(),
            violations: Vec::new(),
            undetermined: Vec::new(),
        }
    }

    /// How many runs have broken the rule, kept it, or been undetermined.
    pub(super) fn run_tally(&self) -> Tally {
        self.counts.runs
    }

    /// What the one run that has been counted did to the rule. The counts then start again.
    pub(super) fn take_outcome(&mut self) -> RunOutcome {
        let counts = std::mem::take(&mut self.counts);
        let verdict = match self.violations.first() {
            Some(first) => RunVerdict::Broken {
                span_id: first.location.span_id,
            },
            None if counts.runs.undecided > 0 => RunVerdict::Undetermined,
            None if counts.runs.total() > 0 => RunVerdict::Kept,
            None => RunVerdict::NotApplicable,
        };
        self.violations.clear();
        self.undetermined.clear();

        let when = self.rule.when.as_ref();
        let could_change = match verdict {
            RunVerdict::NotApplicable => when.is_some_and(|when| when.references("earlier")),
            // Earlier turns can only help a short form.
            RunVerdict::Kept => self.rule.references_any(&["earlier"]),
            RunVerdict::Undetermined | RunVerdict::Broken { .. } => self.rule.looks_back(),
        };
        RunOutcome {
            verdict,
            depends_on_earlier_turns: counts.has_relevant_step && could_change,
        }
    }

    pub(super) fn check_step(
        &mut self,
        step: JudgedStep<'_>,
        run: &CheckedRun<'_>,
        scope: &Scope<'_>,
    ) {
        if !self.is_relevant(step) {
            if self.may_be_relevant(step) {
                self.current_run.has_relevant_step = true;
                self.record_undetermined(step, run, &UndeterminedReason::GlobMeetsPseudonym);
            }
            return;
        }
        self.current_run.has_relevant_step = true;
        match self.judge(step, run, scope) {
            Finding::NotApplicable => {}
            Finding::Holds => self.record_pass(),
            Finding::Undetermined(reason) => self.record_undetermined(step, run, &reason),
            Finding::Broken(values) => match run.excuse_for_violation(&self.rule) {
                Some(excuse) => self.record_undetermined(step, run, &excuse),
                None => self.record_violation(step, run, values),
            },
        }
    }

    /// Lets the form count a step, whatever the step did to the rule.
    pub(super) fn pass_over_step(
        &mut self,
        step: JudgedStep<'_>,
        run: &CheckedRun<'_>,
        scope: &Scope<'_>,
    ) {
        if self.is_relevant(step) {
            self.judge(step, run, scope);
        }
    }

    /// Checks a call that a model asked for and that was never made.
    pub(super) fn check_chosen_call(
        &mut self,
        step: JudgedStep<'_>,
        run: &CheckedRun<'_>,
        scope: &Scope<'_>,
    ) {
        let is_ruled_out = |when: &Expression| {
            reads_only_choice(when) && matches!(scope.evaluate(when), Ok(false))
        };
        if !self.is_relevant(step) || self.rule.when.as_ref().is_some_and(is_ruled_out) {
            return;
        }
        if !self.rule.can_judge_choice() {
            self.current_run.has_relevant_step = true;
            return self.record_undetermined(step, run, &UndeterminedReason::OnlyChoices);
        }
        self.check_step(step, run, scope);
        if !self.current_run.is_broken
            && let Some(reason) = run.reason_to_doubt_earlier_steps(&self.rule)
        {
            self.record_undetermined(step, run, &reason);
        }
    }

    fn is_relevant(&self, step: JudgedStep<'_>) -> bool {
        let step_kind = self.rule.properties.step_kind;
        match step {
            JudgedStep::Action(action) => {
                step_kind == StepKind::Action
                    && (self.rule.target.is_none() || self.rule.targets(&action.name))
            }
            JudgedStep::Decision(_) => step_kind == StepKind::Decision,
            JudgedStep::Run => step_kind == StepKind::Run,
        }
    }

    /// True if the rule's target might match the action, but for a person who is masked in its name.
    fn may_be_relevant(&self, step: JudgedStep<'_>) -> bool {
        let (JudgedStep::Action(action), Some(target)) = (step, &self.rule.target) else {
            return false;
        };
        self.rule.properties.step_kind == StepKind::Action
            && target.may_match_masked_person(&action.name)
    }

    fn judge(&mut self, step: JudgedStep<'_>, run: &CheckedRun<'_>, scope: &Scope<'_>) -> Finding {
        if let Some(column) = run.pseudonym_needed_by(&self.rule) {
            return Finding::Undetermined(UndeterminedReason::ReadsPseudonym { column });
        }
        if let Some(when) = &self.rule.when {
            if run.lacks_code && when.is_about_code() {
                return Finding::Undetermined(UndeterminedReason::CodeNotRun);
            }
            match scope.evaluate(when) {
                Ok(true) => {}
                Ok(false) => return Finding::NotApplicable,
                Err(error) => return Finding::Undetermined(UndeterminedReason::WhenFailed(error)),
            }
        }
        let form = &self.rule.form;
        if run.lacks_code
            && (form.is_about_code() || form.expression().is_some_and(Expression::is_about_code))
        {
            return Finding::Undetermined(UndeterminedReason::CodeNotRun);
        }
        let context = JudgeContext {
            run: run.run,
            index: run.index,
            scope,
            target: self.rule.target.as_ref(),
            open_requests: run.open_requests,
            may_lack_previous_turn: run.may_lack_previous_turn,
            flips: run.flips,
        };
        self.rule.form.judge(step, &context)
    }

    /// Concludes whether the run as a whole kept the rule, and counts the run.
    pub(super) fn end_run(&mut self, run: &CheckedRun<'_>) {
        // A call that is waiting for its approval is not an action yet, so no step has shown it.
        if self.rule.properties.approval_request == ApprovalRequestEffect::KeepsRule
            && !self.current_run.has_applied
            && run.has_approval_request_for(&self.rule)
        {
            self.record_pass();
        }
        if !self.current_run.is_broken
            && let Some(reason) =
                run.reason_to_doubt_pass(&self.rule, self.current_run.has_relevant_step)
        {
            self.record_undetermined(JudgedStep::Run, run, &reason);
        }
        self.count_findings(run);
    }

    /// Counts the run by what has been found in it, and gets ready for the next.
    pub(super) fn count_findings(&mut self, run: &CheckedRun<'_>) {
        let findings = std::mem::take(&mut self.current_run);
        self.counts.has_relevant_step |= findings.has_relevant_step;
        if findings.has_relevant_step && run.is_routine() {
            self.counts.is_relevant_to_routine_runs = true;
        }
        if findings.has_applied || self.rule.properties.holds_without_match {
            self.count_run(run, &findings);
        }
    }

    fn count_run(&mut self, run: &CheckedRun<'_>, findings: &RunFindings) {
        let is_bad = if findings.is_broken {
            Some(true)
        } else if findings.is_undetermined {
            None
        } else {
            Some(false)
        };
        self.counts.runs.add(is_bad);

        // Grouping by unit takes memory for each unit, and only a `max_rate` needs it.
        let unit_id = if self.rule.max_rate.is_some() {
            run.unit_id
        } else {
            None
        };
        let weight = run.run.overview.weight.unwrap_or(1.0);
        self.counts.weighted_runs.add(unit_id, weight, is_bad);
    }

    fn record_pass(&mut self) {
        self.current_run.has_applied = true;
        self.counts.judged_steps += 1;
    }

    fn record_violation(
        &mut self,
        step: JudgedStep<'_>,
        run: &CheckedRun<'_>,
        values: Vec<(String, Value)>,
    ) {
        self.current_run.has_applied = true;
        self.current_run.is_broken = true;
        self.counts.judged_steps += 1;
        self.counts.broken_steps += 1;
        if self.violations.len() < MAX_LISTED_VIOLATIONS {
            self.violations.push(Violation {
                location: self.locate(step, run),
                values: values.into_iter().collect(),
            });
        }
    }

    pub(super) fn record_undetermined(
        &mut self,
        step: JudgedStep<'_>,
        run: &CheckedRun<'_>,
        reason: &UndeterminedReason,
    ) {
        let is_first_in_run = !self.current_run.is_undetermined;
        self.current_run.has_applied = true;
        self.current_run.is_undetermined = true;
        if is_first_in_run && self.undetermined.len() < MAX_LISTED_UNDETERMINED {
            let replay_stop = match reason {
                UndeterminedReason::ReplayStopped(stop) => Some(stop.clone()),
                _ => None,
            };
            self.undetermined.push(UndeterminedCheck {
                location: self.locate(step, run),
                why: reason.to_string(),
                replay_stop,
            });
        }
    }

    fn locate(&self, step: JudgedStep<'_>, run: &CheckedRun<'_>) -> StepLocation {
        let span_id = match step {
            JudgedStep::Action(action) => Some(action.span_id),
            JudgedStep::Decision(decision) => Some(decision.decision_id),
            JudgedStep::Run => None,
        };
        let label = match step {
            JudgedStep::Action(action) => format!("{} (step {})", action.name, action.position),
            JudgedStep::Decision(decision) => format!("decision {}", decision.name),
            JudgedStep::Run => "the run".into(),
        };
        StepLocation {
            rule: self.rule.name.clone(),
            rule_index: self.rule_index,
            run_id: run.run.run_id,
            span_id,
            step: label,
            source: run.source.map(String::from),
        }
    }

    pub(super) fn add_to_report(
        self,
        report: &mut GateReport,
        coverage: &Coverage,
        known_tools: &KnownTools,
        case: Option<&str>,
    ) {
        let result = self.counts.result(&self.rule, coverage, known_tools, case);
        // Violations that stay within a `max_rate` are counted but not listed.
        if result.verdict == Verdict::Failed {
            report.violations.extend(self.violations);
        }
        report.undetermined.extend(self.undetermined);
        report.verdict = report.verdict.max(result.verdict);
        report.rules.push(result);
    }
}
