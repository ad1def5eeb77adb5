//! Decides what a retention pass does to each stored run: keep it, pin it, sample it out, delete its
//! payloads, or remove it. Every decision to delete a hot run or its payloads is made in this file.
//!
//! The store asks three questions, each more costly to prepare than the one before:
//!
//! 1. [`Planner::may_have_work`] needs only a segment's summary.
//! 2. [`Planner::plan_segment`] needs the catalog's entry for each run in the segment.
//! 3. [`Planner::plan_run`] also needs the run's rows.
//!
//! Sampling keeps at least one run for each action that a workflow uses, and for each route
//! (sequence of actions) that it takes, even if that run is routine. The run is the *example* of the
//! action or route. A *novelty key* is a hash that identifies the action or route.

#[cfg(test)]
mod tests;

use foldhash::HashMap;
use untaken_assembly::ActionRules;
use untaken_gate::Selector;
use untaken_model::{Period, Run, RunId, Sampled, SpanId, Time};
use untaken_vocabulary::closed_set;

use crate::config::{PinRule, RetentionConfig};
use crate::pin::Pin;
use crate::sampling::novelty_keys;
use crate::thinning::spans_to_thin;

closed_set! {
    /// Why a run left the hot tier.
    RemovalReason {
        SampledOut = "sampled_out",
        /// It is a trace with no agent span, and `drop_non_agent` is set.
        NoAgent = "no_agent",
        Expired = "expired",
        Erased = "erased",
    }
}

/// The catalog's summary of a segment.
pub struct SegmentState {
    pub oldest_arrival: Time,
    pub has_payloads: bool,
    /// Some of its runs have finished and have no sampling verdict yet.
    pub has_unjudged_runs: bool,
}

/// What the catalog knows about one settled run.
#[derive(Clone, Debug)]
pub struct RunState {
    /// When the run's last span arrived. Retention periods count from here, so a late log record,
    /// such as a note, does not extend them.
    pub arrived_at: Time,
    /// When the run's last span or log record arrived. Sampling's grace period counts from here.
    /// `None` if the run has not finished, or already has a sampling verdict.
    pub quiet_since: Option<Time>,
    pub has_payloads: bool,
    pub is_in_pinned_tier: bool,
    /// The catalog lists the run as erased. Its rows and payloads have yet to be removed.
    pub is_erased: bool,
    /// More records have arrived and have not settled. They need the stored run and its payloads.
    pub has_pending_records: bool,
    /// Some of the run's spans have already lost their rows. A run is thinned only once.
    pub is_thinned: bool,
    /// The run has the signal of a finding that has not been dismissed. Only a verdict needs this.
    pub has_signal: bool,
    /// The pins that are in force.
    pub pins: Vec<Pin>,
}

/// What to do with a segment as a whole.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum SegmentPlan {
    Keep,
    /// All of its payloads expire and nothing else changes, so its tables need no rewriting.
    DeletePayloads,
    /// Plan each run with [`Planner::plan_run`], and write the runs that stay to a new segment.
    Rewrite,
}

/// What to do with one run. The default changes nothing.
#[derive(Debug, Default, PartialEq)]
pub struct RunPlan {
    /// Pins that `[[pin]]` rules put on the run now.
    pub new_pins: Vec<Pin>,
    /// The run's sampling verdict, if it gets one now.
    pub sampling: Option<SamplingDecision>,
    /// Set if the run leaves the hot tier.
    pub removal: Option<RemovalReason>,
    pub delete_payloads: bool,
    /// The run has outlived the hot period and stays only because it is pinned. The pinned tier is
    /// the part of the hot tier that holds such runs, compressed harder.
    pub move_to_pinned_tier: bool,
}

#[derive(Debug, PartialEq)]
pub struct SamplingDecision {
    pub verdict: Sampled,
    /// How many runs this one stands for in estimates.
    pub weight: f64,
    /// The [`novelty_keys`] for which this run is now the example.
    pub example_of: Vec<i64>,
    /// Repeated routine steps whose rows are to be removed from a run that is kept.
    pub spans_to_thin: Vec<SpanId>,
}

/// For each of the [`novelty_keys`] seen so far, the run that is kept as its example.
pub type Examples = HashMap<i64, RunId>;

/// Plans one retention pass, under one configuration and at one moment.
pub struct Planner<'a> {
    config: &'a RetentionConfig,
    action_rules: &'a ActionRules,
    pin_rules: Vec<(Selector, &'a PinRule)>,
    now: Time,
}

impl<'a> Planner<'a> {
    /// `action_rules` are the current rules. Sampling uses them so that it keeps a run whose tool was
    /// declared a write after the run settled.
    pub fn new(config: &'a RetentionConfig, action_rules: &'a ActionRules, now: Time) -> Self {
        let mut pin_rules = Vec::new();
        for rule in &config.pin {
            // The selector was checked when it was configured. It is parsed again because it may
            // hold a time that is relative to `now`.
            if let Ok(selector) = Selector::parse(&rule.selector.0, now) {
                pin_rules.push((selector, rule));
            }
        }
        Self {
            config,
            action_rules,
            pin_rules,
            now,
        }
    }

    /// False if no run in the segment can be old enough to expire or to be sampled.
    pub fn may_have_work(&self, segment: &SegmentState) -> bool {
        let RetentionConfig {
            retention,
            sampling,
            ..
        } = self.config;
        let oldest = segment.oldest_arrival;
        let rows_may_expire = self.has_elapsed(retention.hot, oldest);
        let payloads_may_expire =
            segment.has_payloads && self.has_elapsed(retention.payloads, oldest);
        let may_need_verdicts = sampling.is_enabled()
            && segment.has_unjudged_runs
            && self.has_elapsed(sampling.grace, oldest);
        rows_may_expire || payloads_may_expire || may_need_verdicts
    }

    pub fn plan_segment<'r>(&self, runs: impl IntoIterator<Item = &'r RunState>) -> SegmentPlan {
        let mut some_payloads_expire = false;
        let mut some_payloads_stay = false;
        for run in runs {
            if self.rows_would_change(run) {
                return SegmentPlan::Rewrite;
            }
            if self.payloads_expire(run) {
                some_payloads_expire = true;
            } else if run.has_payloads {
                some_payloads_stay = true;
            }
        }
        if !some_payloads_expire {
            SegmentPlan::Keep
        } else if some_payloads_stay || !self.pin_rules.is_empty() {
            // A segment's payloads are one file, so keeping some of them takes a rewrite. Pin rules
            // take one too, because only a rewrite reads the rows that a rule is matched against.
            SegmentPlan::Rewrite
        } else {
            SegmentPlan::DeletePayloads
        }
    }

    /// `run` is `None` for a trace of log records alone, which has no rows. If
    /// [`Planner::needs_verdict`] is true, `examples` must hold every known example for the run's
    /// [`novelty_keys`].
    pub fn plan_run(&self, state: &RunState, run: Option<&Run>, examples: &Examples) -> RunPlan {
        let mut plan = RunPlan::default();

        // Pin rules are evaluated only when a run is about to lose something.
        let mut state = state.clone();
        let is_at_risk = self.rows_would_change(&state) || self.payloads_expire(&state);
        if let Some(run) = run
            && is_at_risk
            && !state.is_erased
        {
            plan.new_pins = self.pins_from_rules(&state, run);
            state.pins.extend(plan.new_pins.iter().cloned());
        }

        if state.is_erased {
            plan.removal = Some(RemovalReason::Erased);
        } else if self.rows_expire(&state) {
            plan.removal = Some(RemovalReason::Expired);
        } else if let Some(run) = run
            && self.needs_verdict(&state)
        {
            let decision = self.decide_sampling(&state, run, examples);
            // `Routine` is a routine run that is dropped. One that is kept by chance is `Share`.
            plan.removal = match decision.verdict {
                Sampled::Routine => Some(RemovalReason::SampledOut),
                Sampled::NoAgent => Some(RemovalReason::NoAgent),
                _ => None,
            };
            plan.sampling = Some(decision);
        }

        let payloads_go_with_run = state.has_payloads && plan.removal.is_some();
        plan.delete_payloads = payloads_go_with_run || self.payloads_expire(&state);
        plan.move_to_pinned_tier = self.belongs_in_pinned_tier(&state);
        plan
    }

    /// True if sampling is on, and the run has finished and been quiet for the grace period.
    pub fn needs_verdict(&self, run: &RunState) -> bool {
        let sampling = &self.config.sampling;
        let Some(quiet_since) = run.quiet_since else {
            return false;
        };
        sampling.is_enabled()
            && !run.has_pending_records
            && self.has_elapsed(sampling.grace, quiet_since)
    }

    fn has_elapsed(&self, period: Period, since: Time) -> bool {
        since <= period.before(self.now)
    }

    fn is_past_hot_period(&self, run: &RunState) -> bool {
        self.has_elapsed(self.config.retention.hot, run.arrived_at)
    }

    fn rows_expire(&self, run: &RunState) -> bool {
        self.is_past_hot_period(run) && run.pins.is_empty() && !run.has_pending_records
    }

    fn payloads_expire(&self, run: &RunState) -> bool {
        if !run.has_payloads || run.has_pending_records {
            return false;
        }
        if run.pins.iter().any(|pin| pin.payloads) {
            return false;
        }
        // Payloads never outlast the hot period, even if their own period is longer.
        self.has_elapsed(self.config.retention.payloads, run.arrived_at)
            || self.is_past_hot_period(run)
    }

    fn belongs_in_pinned_tier(&self, run: &RunState) -> bool {
        self.is_past_hot_period(run) && !run.pins.is_empty() && !run.is_in_pinned_tier
    }

    fn rows_would_change(&self, run: &RunState) -> bool {
        run.is_erased
            || self.rows_expire(run)
            || self.belongs_in_pinned_tier(run)
            || self.needs_verdict(run)
    }

    fn pins_from_rules(&self, state: &RunState, run: &Run) -> Vec<Pin> {
        let mut new_pins = Vec::new();
        for (selector, rule) in &self.pin_rules {
            // If the selector cannot be evaluated on this run, keeping the run is the safe choice.
            let matches = selector.selects(run, state.arrived_at).unwrap_or(true);
            let until = rule.period.after(state.arrived_at);
            let is_pinned_by_this_rule = state
                .pins
                .iter()
                .any(|pin| pin.rule.as_ref() == Some(&rule.selector.0));
            if matches && until > self.now && !is_pinned_by_this_rule {
                new_pins.push(Pin {
                    run_id: run.run_id,
                    payloads: rule.payloads && state.has_payloads,
                    hold: false,
                    until: Some(until),
                    rule: Some(rule.selector.0.clone()),
                });
            }
        }
        new_pins
    }

    fn decide_sampling(
        &self,
        state: &RunState,
        run: &Run,
        examples: &Examples,
    ) -> SamplingDecision {
        let sampling = &self.config.sampling;
        let is_pinned = !state.pins.is_empty();

        let mut example_of = Vec::new();
        let mut novelty_verdict = None;
        // A trace that is going to be dropped as "no agent" must not become anything's example.
        if run.overview.is_agent || !sampling.drop_non_agent {
            for key in novelty_keys(run) {
                // If the key has no example yet, this run becomes it.
                let example = examples.get(&key.hash).copied().unwrap_or(run.run_id);
                if example == run.run_id {
                    example_of.push(key.hash);
                    novelty_verdict.get_or_insert(key.verdict);
                }
            }
        }

        // A tool may have been declared a write since the run settled, and that can save the run.
        let mut with_declared_effects = run.clone();
        self.action_rules.apply_to_run(&mut with_declared_effects);
        // A signal does not depend on the run's draw, so keeping the run biases no estimate.
        let reason_from_other_runs = if state.has_signal {
            Some(Sampled::Signal)
        } else {
            novelty_verdict
        };
        let verdict = sampling.verdict(&with_declared_effects, is_pinned, reason_from_other_runs);

        // `Share` is a routine run that was kept by chance. It stands for those that were dropped.
        let weight = if verdict == Sampled::Share {
            1.0 / sampling.keep_rate
        } else {
            1.0
        };
        let may_thin = verdict.is_kept() && !is_pinned && !state.is_thinned;
        let spans_to_thin = if may_thin {
            spans_to_thin(sampling, run)
        } else {
            Vec::new()
        };
        SamplingDecision {
            verdict,
            weight,
            example_of,
            spans_to_thin,
        }
    }
}
