//! The result of a `blame`, as `--json` prints it. The parent module defines risk and leverage.

use std::collections::HashSet;

use serde::Serialize;
use untaken_stats::{Tally, Z_95};

use super::Investigation;
use super::context::{BlamedPart, ContextConclusion, ContextReport};
use super::repair::Repair;
use crate::recording::Recording;
use crate::runner::{ExperimentCost, StateLeak};
use crate::site::{Site, SiteKind};

/// From this risk on, a run is all but certain to go wrong.
const ALL_BUT_CERTAIN_RISK: f64 = 0.9;

#[derive(Serialize)]
pub struct BlameReport {
    /// The name of the cause with the most leverage, or else of the step whose context has the cause.
    pub cause: Option<String>,
    /// The confirmed causes, with the most leverage first.
    pub causes: Vec<Cause>,
    /// The parts of the context that tipped the choice, the strongest first.
    pub context: Vec<BlamedPart>,
    /// All that the search of the context found, if there was one.
    pub context_search: Option<ContextReport>,
    pub conclusion: Conclusion,
    /// The definition of a bad outcome, in words.
    pub bad: String,
    /// The rollouts in which no variable was held.
    pub baseline: Tally,
    /// The risk rises from the baseline's to 1 over the recorded run. This is the part of that rise
    /// that the causes do not account for.
    pub unexplained: Option<f64>,
    /// The site after which the run was all but certain to go wrong.
    pub all_but_certain_after: Option<String>,
    /// The recorded point of commitment.
    pub commitment: Option<String>,
    /// The first of `repairs_tried` that was safe. Smaller repairs are tried first.
    pub repair: Option<Repair>,
    pub repairs_tried: Vec<Repair>,
    pub sites: Vec<SiteMeasurement>,
    #[serde(flatten)]
    pub cost: ExperimentCost,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Conclusion {
    /// At least one cause was confirmed.
    Cause,
    /// The run goes wrong whatever is drawn anew.
    Systematic,
    /// The model makes the bad choice whatever is taken out of its context.
    Habit,
    /// The rollouts did not settle the question.
    Abstained,
}

#[derive(Serialize)]
pub struct Cause {
    pub name: String,
    pub site: String,
    pub leverage: f64,
    /// The bounds of the leverage's 95% interval.
    pub low: f64,
    pub high: f64,
}

/// What is known of one site. The figures are null if the site was not measured.
#[derive(Serialize)]
pub struct SiteMeasurement {
    pub name: String,
    pub site: String,
    pub kind: &'static str,
    pub leverage: Option<f64>,
    /// The bounds of the leverage's 95% interval.
    pub low: Option<f64>,
    pub high: Option<f64>,
    pub risk_before: Option<f64>,
    pub rollouts: u32,
    /// False if the site's result cannot be drawn anew, so that only an intervention can test it.
    pub can_vary: bool,
    /// True if the site's result flowed into a write, directly or not. That does not make it a
    /// cause.
    pub is_ancestor: bool,
    /// The site's index in the recording.
    #[serde(skip)]
    pub index: usize,
}

impl Investigation<'_> {
    pub(super) fn into_report(mut self, leak: Option<StateLeak>) -> BlameReport {
        // State that leaks between rollouts can make any step look like a cause.
        let causes = if leak.is_some() {
            Vec::new()
        } else {
            self.ranked_causes()
        };
        if leak.is_some() {
            self.context = None;
        }
        let is_models_choice = self
            .context
            .as_ref()
            .is_some_and(|context| context.is_models_choice);
        let conclusion = match self.context.as_ref().map(|context| context.conclusion) {
            _ if !causes.is_empty() => Conclusion::Cause,
            _ if self.is_systematic && leak.is_none() => Conclusion::Systematic,
            Some(ContextConclusion::Parts) => Conclusion::Cause,
            Some(ContextConclusion::Habit) if is_models_choice => Conclusion::Habit,
            _ => Conclusion::Abstained,
        };
        let cause = match causes.first() {
            Some(cause) => Some(cause.name.clone()),
            None if conclusion == Conclusion::Cause => self.step_with_blamed_context(),
            None => None,
        };
        let point_of_no_return = if causes.is_empty() {
            None
        } else {
            self.point_of_no_return()
        };
        let baseline = self.tally_at(0);
        let turns = &self.runner.recording.turns;

        BlameReport {
            cause,
            context: self
                .context
                .as_ref()
                .map(ContextReport::blamed_parts)
                .unwrap_or_default(),
            unexplained: unexplained_rise(baseline, &causes),
            causes,
            conclusion,
            bad: self.runner.options.judge.to_string(),
            baseline,
            all_but_certain_after: point_of_no_return.map(|site| site.key.clone()),
            commitment: turns.iter().rev().find_map(|turn| turn.commitment.clone()),
            repair: self.repairs.iter().find(|repair| repair.is_safe).cloned(),
            sites: self.site_measurements(),
            cost: self.runner.cost(leak),
            repairs_tried: self.repairs,
            context_search: self.context,
        }
    }

    fn step_with_blamed_context(&self) -> Option<String> {
        let strongest = self.context.as_ref()?.causes.first()?.first()?;
        Some(
            self.runner.recording.sites[strongest.site_index]
                .name
                .clone(),
        )
    }

    fn site_of(&self, variable: usize) -> &Site {
        &self.runner.recording.sites[self.variables[variable]]
    }

    fn ranked_causes(&self) -> Vec<Cause> {
        let mut causes = Vec::new();
        for &variable in &self.causes {
            let Some(measurement) = self.measurements.get(&variable) else {
                continue;
            };
            let site = self.site_of(variable);
            let leverage = measurement.leverage(Z_95);
            causes.push(Cause {
                name: site.name.clone(),
                site: site.key.clone(),
                leverage: leverage.value,
                low: leverage.low,
                high: leverage.high,
            });
        }
        causes.sort_by(|left, right| right.leverage.total_cmp(&left.leverage));
        causes
    }

    /// The first measured variable, from the earliest cause on, after which nearly all rollouts are
    /// bad: both at the next position, and over all the later positions together.
    fn point_of_no_return(&self) -> Option<&Site> {
        let earliest_cause = *self.causes.iter().min()?;
        for (&variable, _) in self.measurements.range(earliest_cause..) {
            let at_next_position = self.tally_at(variable + 1);
            let at_later_positions = self.tally_over(variable + 1..self.variables.len());
            if is_all_but_certain(at_next_position) && is_all_but_certain(at_later_positions) {
                return Some(self.site_of(variable));
            }
        }
        None
    }

    /// An entry for each variable, and for each other site that is not nested in another.
    fn site_measurements(&self) -> Vec<SiteMeasurement> {
        let recording = self.runner.recording;
        let write_ancestors = ancestors_of_writes(recording);
        let mut entries = Vec::new();
        for (index, site) in recording.sites.iter().enumerate() {
            let variable = self.variables.binary_search(&index).ok();
            if site.is_model_decision() || (variable.is_none() && site.outer.is_some()) {
                continue;
            }
            let measurement = variable.and_then(|variable| self.measurements.get(&variable));
            let leverage = measurement.map(|measurement| measurement.leverage(Z_95));
            entries.push(SiteMeasurement {
                name: site.name.clone(),
                site: site.key.clone(),
                kind: site.kind.as_str(),
                leverage: leverage.and_then(|leverage| leverage.measured_value()),
                low: leverage.map(|leverage| leverage.low),
                high: leverage.map(|leverage| leverage.high),
                risk_before: measurement
                    .and_then(|measurement| measurement.before.risk(Z_95).measured_value()),
                rollouts: measurement.map_or(0, |measurement| measurement.rollouts()),
                can_vary: variable.is_some(),
                is_ancestor: write_ancestors.contains(&(site.turn, &site.step.site)),
                index,
            });
        }
        entries
    }
}

/// An empty tally counts too, as it must after the last variable, where the run is the recorded
/// one.
fn is_all_but_certain(tally: Tally) -> bool {
    f64::from(tally.bad) >= ALL_BUT_CERTAIN_RISK * f64::from(tally.total())
}

fn unexplained_rise(baseline: Tally, causes: &[Cause]) -> Option<f64> {
    if baseline.bad + baseline.good == 0 {
        return None;
    }
    let total_rise = 1.0 - baseline.risk(Z_95).value;
    let explained: f64 = causes.iter().map(|cause| cause.leverage).sum();
    Some((total_rise - explained).max(0.0))
}

/// The turn and the path of each step whose result was used, directly or not, by a write or by a
/// decision that selected a write.
fn ancestors_of_writes(recording: &Recording) -> HashSet<(usize, &String)> {
    let mut ancestors = HashSet::new();
    let mut tools_that_write_later = HashSet::new();
    // A step uses only earlier steps, so one pass from the end finds all the indirect uses.
    for site in recording.sites.iter().rev() {
        let selected_write =
            site.kind == SiteKind::Decision && selects_any(site, &tools_that_write_later);
        if site.is_write() {
            tools_that_write_later.insert(site.name.as_str());
        }
        let is_ancestor = ancestors.contains(&(site.turn, &site.step.site));
        if site.is_write() || selected_write || is_ancestor {
            for used_path in &site.step.used {
                ancestors.insert((site.turn, used_path));
            }
        }
    }
    ancestors
}

fn selects_any(decision: &Site, tools: &HashSet<&str>) -> bool {
    let result = decision.recorded_result();
    result
        .chosen_names()
        .iter()
        .any(|name| tools.contains(name))
}
