//! Turns the counts for one rule into its verdict.
//!
//! An undetermined run may have kept the rule or broken it, so the share of bad runs is worked out
//! twice. The rule fails if too many runs are bad even when all undetermined runs count as good. It
//! can pass only if few enough are bad even when all undetermined runs count as bad.

use std::fmt;

use untaken_stats::{Estimate, Rate, Tally};

use super::known_tools::KnownTools;
use crate::expression::StepKind;
use crate::report::{RuleResult, Verdict, ViolationRate};
use crate::rule::Rule;

/// Keeps a share that equals `max_rate` from exceeding it through the rounding of floats.
const RATE_TOLERANCE: f64 = 1e-12;

/// How well the checked runs represent what the agent does.
#[derive(Default)]
pub(super) struct Coverage {
    pub(super) runs: u64,
    /// Sampling has dropped some of the runs that were to be checked.
    pub(super) is_sampled: bool,
    /// Some runs only repeated a recording, so they are not samples of the agent's behaviour.
    pub(super) has_replayed_recordings: bool,
    /// Some of the runs that were to be checked were left out, as by a limit on model calls.
    pub(super) has_unchecked_runs: bool,
}

#[derive(Default)]
pub(super) struct RuleCounts {
    /// The steps that kept or broke the rule.
    pub(super) judged_steps: u64,
    pub(super) broken_steps: u64,
    /// The runs that the rule applied to.
    pub(super) runs: Tally,
    /// The same runs, weighted for sampling and grouped into independent units.
    pub(super) weighted_runs: Rate,
    /// Some run has a step that the rule is about, whether or not the rule applied to that step.
    pub(super) has_relevant_step: bool,
    /// The rule was about a step of a routine run, so it is also about runs that sampling drops.
    pub(super) is_relevant_to_routine_runs: bool,
}

impl RuleCounts {
    pub(super) fn result(
        &self,
        rule: &Rule,
        coverage: &Coverage,
        known_tools: &KnownTools,
        case: Option<&str>,
    ) -> RuleResult {
        let warning = self.warning(rule, coverage, known_tools);
        let verdict = self.verdict(rule, coverage, known_tools);
        RuleResult {
            name: rule.name.clone(),
            case: case.map(String::from),
            requires: rule.describe(),
            verdict,
            matched: self.judged_steps,
            violations: self.broken_steps,
            undetermined: self.runs.undecided.into(),
            rate: rule
                .max_rate
                .map(|max_rate| self.violation_rate(max_rate, coverage)),
            warning: warning.map(|warning| warning.to_string()),
            never_called: self.uncalled_action(rule, verdict),
        }
    }

    /// `None` unless every run is known to lack the rule's action.
    fn uncalled_action(&self, rule: &Rule, verdict: Verdict) -> Option<String> {
        let is_uncalled = verdict == Verdict::Passed
            && rule.properties.step_kind == StepKind::Action
            && !self.has_relevant_step
            && self.judged_steps == 0
            && self.runs.undecided == 0;
        if !is_uncalled {
            return None;
        }
        rule.target.as_ref().map(ToString::to_string)
    }

    fn verdict(&self, rule: &Rule, coverage: &Coverage, known_tools: &KnownTools) -> Verdict {
        let allowed_share = match rule.max_rate {
            Some(max_rate) => max_rate + RATE_TOLERANCE,
            None => 0.0,
        };
        let [best_case, worst_case] = self.weighted_runs.extremes();
        if best_case.mean().is_some_and(|share| share > allowed_share) {
            return Verdict::Failed;
        }
        if overall_breach(rule).is_some() {
            return Verdict::Failed;
        }
        let cannot_tell = worst_case.mean().is_some_and(|share| share > allowed_share)
            || self.lacks_confidence(rule, coverage)
            || self.may_be_broken_by_dropped_runs(rule, coverage)
            || self.may_be_broken_by_unchecked_runs(rule, coverage)
            || (rule.form.is_about_flips() && self.runs.total() == 0)
            || coverage.runs == 0
            || known_tools.is_misspelt_in(rule);
        if cannot_tell {
            Verdict::Undetermined
        } else {
            Verdict::Passed
        }
    }

    /// True if the rule has `confident = true` and the interval reaches above its `max_rate`.
    fn lacks_confidence(&self, rule: &Rule, coverage: &Coverage) -> bool {
        let Some(max_rate) = rule.max_rate else {
            return false;
        };
        rule.needs_confidence
            && self.runs.total() > 0
            && self.broken_share(coverage).high > max_rate
    }

    /// True if the rule must hold in every run, and sampling dropped runs that could break it.
    fn may_be_broken_by_dropped_runs(&self, rule: &Rule, coverage: &Coverage) -> bool {
        coverage.is_sampled
            && self.is_relevant_to_routine_runs
            && rule.max_rate.is_none()
            && !rule.depends_only_on_route()
    }

    /// If runs were left out, only a rate can pass, and only with its whole interval.
    fn may_be_broken_by_unchecked_runs(&self, rule: &Rule, coverage: &Coverage) -> bool {
        let is_within = |max_rate| self.broken_share(coverage).high <= max_rate;
        coverage.has_unchecked_runs && !rule.max_rate.is_some_and(is_within)
    }

    fn broken_share(&self, coverage: &Coverage) -> Estimate {
        let mut share = self.weighted_runs.estimate();
        if coverage.has_replayed_recordings {
            share.low = 0.0;
            share.high = 1.0;
        }
        share
    }

    fn violation_rate(&self, max_rate: f64, coverage: &Coverage) -> ViolationRate {
        let [best_case, _] = self.weighted_runs.extremes();
        ViolationRate {
            runs: self.runs.total(),
            broken: self.runs.bad,
            represented: self.weighted_runs.weight().round() as u64,
            units: best_case.units(),
            is_replayed: coverage.has_replayed_recordings,
            share: self.broken_share(coverage),
            max: max_rate,
        }
    }

    fn warning<'a>(
        &self,
        rule: &'a Rule,
        coverage: &Coverage,
        known_tools: &'a KnownTools,
    ) -> Option<RuleWarning<'a>> {
        if let Some(name) = known_tools.first_unmatched_name(rule) {
            let suggestion = known_tools.suggest(name);
            return Some(RuleWarning::UnknownTool { name, suggestion });
        }
        if (self.runs.bad == 0 || rule.max_rate.is_some())
            && let Some(breach) = overall_breach(rule)
        {
            return Some(RuleWarning::BrokenOverall(breach));
        }
        if self.may_be_broken_by_unchecked_runs(rule, coverage)
            && self.verdict(rule, coverage, known_tools) != Verdict::Failed
        {
            return Some(RuleWarning::RunsUnchecked);
        }
        let never_applied = coverage.runs > 0 && self.judged_steps == 0 && self.runs.total() == 0;
        if never_applied && !rule.properties.holds_without_match {
            return Some(RuleWarning::NeverApplied);
        }
        if self.may_be_broken_by_dropped_runs(rule, coverage) {
            return Some(RuleWarning::RunsDropped);
        }
        None
    }
}

/// How often the runs together break the rule, if that is known to be more than it allows.
fn overall_breach(rule: &Rule) -> Option<Estimate> {
    let allowed_share = rule.max_rate.unwrap_or(0.0);
    let breach = rule.form.overall_breach()?;
    (breach.low > allowed_share).then_some(breach)
}

/// Why a rule's result may mean less than it seems to.
enum RuleWarning<'a> {
    UnknownTool {
        name: &'a str,
        suggestion: Option<&'a str>,
    },
    NeverApplied,
    RunsDropped,
    RunsUnchecked,
    BrokenOverall(Estimate),
}

impl fmt::Display for RuleWarning<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::UnknownTool { name, suggestion } => {
                write!(
                    f,
                    "`{name}` never matched: no run called it or had it as a candidate"
                )?;
                if let Some(suggestion) = suggestion {
                    write!(f, "; did you mean `{suggestion}`?")?;
                }
                Ok(())
            }
            Self::NeverApplied => f.write_str("its condition never matched"),
            Self::BrokenOverall(Estimate { value, low, high }) => write!(
                f,
                "over all these runs, the change makes answers leave the record more often: \
                 {value:+.2} ({low:.2} to {high:.2})"
            ),
            Self::RunsUnchecked => f.write_str(
                "some of the selected runs were not asked; select fewer, raise --model-calls, or \
                 give a `max_rate` that the whole interval is within",
            ),
            Self::RunsDropped => f.write_str(
                "sampling dropped runs like these, which could not be checked; give a `max_rate`, \
                 or exempt the workflow",
            ),
        }
    }
}
