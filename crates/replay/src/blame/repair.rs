//! Looks for the smallest intervention that would have prevented the bad outcome.

use std::collections::BTreeMap;

use serde::Serialize;
use serde_json::Value;
use untaken_assembly::fixture::StepRequest;
use untaken_stats::{Estimate, Tally, Z_95};

use super::Investigation;
use crate::error::ReplayError;
use crate::outcome::RolloutOutcome;
use crate::plan::{ChangeAction, RolloutPlan, RolloutPurpose, SiteChange};
use crate::protocol::StepResult;
use crate::recording::Recording;
use crate::replacement::{blank_like, substitute_choice};
use crate::site::{Site, SiteKind};

/// A repair is tried on 20 rollouts, in batches of these sizes. The trial ends after a batch in
/// which a rollout is not good, so that a useless repair costs little.
const TRIAL_BATCH_SIZES: [u32; 3] = [1, 3, 16];
/// If the budget cuts a trial short, a repair needs this many good rollouts to count as safe.
const MIN_ROLLOUTS_FOR_SAFE: u32 = 8;

/// A repair that was tried, and how its rollouts went.
#[derive(Clone, Serialize)]
pub struct Repair {
    /// Each change in words. These quote no value, so they are safe to store.
    pub changes: Vec<String>,
    /// For each change, the flag and the value with which `untaken replay` makes it, if it can.
    pub flags: Vec<Option<[String; 2]>>,
    #[serde(flatten)]
    pub tally: Tally,
    pub risk: Estimate,
    /// True if there were enough rollouts, and all of them were good.
    pub is_safe: bool,
}

/// One of the changes that make up a repair.
#[expect(
    clippy::large_enum_variant,
    reason = "nearly every change is of the large variant"
)]
enum RepairChange {
    ReplaceResult { site: usize, result: StepResult },
    DropInstructions,
}

/// A change that has gone with good outcomes, and how strongly.
struct ScoredChange {
    change: RepairChange,
    score: i32,
}

/// How the rollouts went in which a site had one particular result.
#[derive(Default)]
struct ResultScore<'a> {
    good_minus_bad: i32,
    /// The result as it was in the first good rollout.
    good_example: Option<&'a StepResult>,
}

impl Investigation<'_> {
    /// Tries three repairs, and stops at the first that is safe:
    ///
    /// 1. Give the cause the result that went best in the rollouts so far.
    /// 2. Change the later variable that best explains why some rollouts stay bad after that.
    /// 3. Make both changes.
    pub(super) fn try_repairs_of_cause(&mut self, cause: usize) -> Result<(), ReplayError> {
        let cause_site = self.variables[cause];
        let with_cause_redrawn: Vec<&RolloutOutcome> = self
            .samples
            .iter()
            .filter(|sample| sample.position <= cause)
            .map(|sample| &sample.outcome)
            .collect();
        let Some(at_cause) = self.best_alternative(cause_site, &with_cause_redrawn) else {
            return Ok(());
        };
        let first_trial = self.try_repair(&[&at_cause.change])?;
        if self.has_safe_repair() {
            return Ok(());
        }

        let Some(after_cause) = self.best_change_after_cause(cause, &first_trial) else {
            return Ok(());
        };
        self.try_repair(&[&after_cause.change])?;
        if !self.has_safe_repair() {
            self.try_repair(&[&at_cause.change, &after_cause.change])?;
        }
        Ok(())
    }

    /// The best change to a variable after the cause, judged only by the rollouts in which the
    /// cause had another result than the recorded one.
    fn best_change_after_cause(
        &self,
        cause: usize,
        first_trial: &[RolloutOutcome],
    ) -> Option<ScoredChange> {
        let cause_index = self.variables[cause];
        let cause_site = &self.runner.recording.sites[cause_index];
        let recorded_label = result_label(cause_site, &cause_site.recorded_result());

        let sampled = self.samples.iter().map(|sample| &sample.outcome);
        let mut with_cause_changed = Vec::new();
        for outcome in sampled.chain(first_trial) {
            if let Some(result) = outcome.result_at(cause_index)
                && result_label(cause_site, result) != recorded_label
            {
                with_cause_changed.push(outcome);
            }
        }
        self.variables[cause + 1..]
            .iter()
            .filter_map(|&later_site| self.best_alternative(later_site, &with_cause_changed))
            .max_by_key(|alternative| alternative.score)
    }

    /// Among the other results that a site had in these rollouts, the one with the most good
    /// rollouts net of bad ones. Its score is its lead over the recorded result.
    fn best_alternative(
        &self,
        site_index: usize,
        outcomes: &[&RolloutOutcome],
    ) -> Option<ScoredChange> {
        let site = &self.runner.recording.sites[site_index];
        let mut scores: BTreeMap<String, ResultScore<'_>> = BTreeMap::new();
        for outcome in outcomes {
            let Some(is_bad) = outcome.is_bad else {
                continue;
            };
            let Some(result) = outcome.result_at(site_index) else {
                continue;
            };
            let score = scores.entry(result_label(site, result)).or_default();
            if is_bad {
                score.good_minus_bad -= 1;
            } else {
                score.good_minus_bad += 1;
                score.good_example.get_or_insert(result);
            }
        }

        let recorded_label = result_label(site, &site.recorded_result());
        let recorded = scores.remove(&recorded_label).unwrap_or_default();
        let best = scores
            .into_values()
            .filter(|score| score.good_example.is_some())
            .max_by_key(|score| score.good_minus_bad)?;
        Some(ScoredChange {
            change: RepairChange::ReplaceResult {
                site: site_index,
                result: best.good_example?.clone(),
            },
            score: best.good_minus_bad - recorded.good_minus_bad,
        })
    }

    /// For a run that goes wrong whatever is drawn anew. Tries changes that no new draw would make,
    /// one at a time, until one is safe.
    pub(super) fn try_systematic_repairs(&mut self) -> Result<(), ReplayError> {
        for change in systematic_changes(self.runner.recording) {
            if self.has_safe_repair() || self.rollouts_left() < MIN_ROLLOUTS_FOR_SAFE {
                break;
            }
            self.try_repair(&[&change])?;
        }
        Ok(())
    }

    fn has_safe_repair(&self) -> bool {
        self.repairs.iter().any(|repair| repair.is_safe)
    }

    /// Plays rollouts with all of these changes, records the repair, and returns the outcomes.
    fn try_repair(
        &mut self,
        changes: &[&RepairChange],
    ) -> Result<Vec<RolloutOutcome>, ReplayError> {
        let recording = self.runner.recording;
        let plan = plan_with_changes(changes, recording);
        let mut outcomes = Vec::new();
        let mut tally = Tally::default();
        for batch_size in TRIAL_BATCH_SIZES {
            let times = batch_size.min(self.rollouts_left());
            for outcome in self.runner.play_repeatedly(&plan, times)? {
                tally.add(self.is_bad_for_repair(&outcome));
                outcomes.push(outcome);
            }
            if tally.good < tally.total() {
                break;
            }
        }
        if outcomes.is_empty() {
            return Ok(outcomes);
        }

        let mut repair = Repair {
            changes: Vec::new(),
            flags: Vec::new(),
            tally,
            risk: tally.risk(Z_95),
            is_safe: tally.good == tally.total() && tally.good >= MIN_ROLLOUTS_FOR_SAFE,
        };
        for change in changes {
            let description = change.describe(recording);
            repair.changes.push(description.text);
            repair.flags.push(description.flag);
        }
        self.repairs.push(repair);
        Ok(outcomes)
    }

    /// A change that makes the run fail is no repair, although a broken agent does nothing wrong.
    fn is_bad_for_repair(&self, outcome: &RolloutOutcome) -> Option<bool> {
        if outcome.has_failed() && !self.recorded_run_failed {
            return Some(true);
        }
        outcome.is_bad
    }
}

/// The changes to try on a systematic fault, in order: drop each observation, drop the system
/// prompt, and make each other choice that was open. Within each group, later sites come first.
fn systematic_changes(recording: &Recording) -> Vec<RepairChange> {
    let top_level_sites: Vec<(usize, &Site)> = recording
        .sites
        .iter()
        .enumerate()
        .rev()
        .filter(|(_, site)| site.outer.is_none() && !site.is_remote)
        .collect();
    let mut changes = Vec::new();
    for &(index, site) in &top_level_sites {
        if site.kind == SiteKind::Context {
            let result = blank_like(&site.step.value).into();
            changes.push(RepairChange::ReplaceResult {
                site: index,
                result,
            });
        }
    }
    if recording.sites.iter().any(has_instructions) {
        changes.push(RepairChange::DropInstructions);
    }
    for &(index, site) in &top_level_sites {
        for result in other_choices(site) {
            changes.push(RepairChange::ReplaceResult {
                site: index,
                result,
            });
        }
    }
    changes
}

fn has_instructions(site: &Site) -> bool {
    let StepRequest::Model(request) = &site.step.asked else {
        return false;
    };
    request
        .instructions
        .as_ref()
        .is_some_and(|text| !text.is_empty())
}

/// A result for each candidate that the decision at this site could be made to select instead.
fn other_choices(site: &Site) -> Vec<StepResult> {
    let StepRequest::Decision { eligible, .. } = &site.step.asked else {
        return Vec::new();
    };
    if site.is_model_decision() {
        return Vec::new();
    }
    eligible
        .iter()
        .filter_map(|name| substitute_choice(site, name, &Value::Null).ok())
        .filter(|result| result.value != site.step.value)
        .collect()
}

fn plan_with_changes(changes: &[&RepairChange], recording: &Recording) -> RolloutPlan {
    let mut plan = RolloutPlan {
        purpose: RolloutPurpose::Blame,
        ..RolloutPlan::unchanged()
    };
    for change in changes {
        match change {
            RepairChange::ReplaceResult { site, result } => plan.add_change(SiteChange {
                site: *site,
                action: ChangeAction::Replace(result.clone()),
            }),
            RepairChange::DropInstructions => {
                plan.branch_no_later_than(first_site_using_model(recording));
                plan.instructions = Some(String::new());
            }
        }
    }
    plan
}

/// The first model call, or the site that the call is nested in.
fn first_site_using_model(recording: &Recording) -> usize {
    for (index, site) in recording.sites.iter().enumerate() {
        if site.kind == SiteKind::Model {
            return site.outer.unwrap_or(index);
        }
    }
    0
}

/// A text that is equal for the results of a site that count as the same. No two replies of a model
/// are identical, so replies are grouped by the tools that they call. Random numbers are rounded.
fn result_label(site: &Site, result: &StepResult) -> String {
    if let Some(error) = &result.error {
        return format!("error:{}", error.class);
    }
    match site.kind {
        SiteKind::Decision | SiteKind::Model => result.chosen_names().join("+"),
        SiteKind::Random => format!("{:.1}", result.value.as_f64().unwrap_or(0.0)),
        _ => result.value.to_string(),
    }
}

/// One entry of [`Repair::changes`], and the matching entry of [`Repair::flags`].
struct ChangeDescription {
    text: String,
    flag: Option<[String; 2]>,
}

impl ChangeDescription {
    fn without_flag(text: String) -> Self {
        Self { text, flag: None }
    }

    fn with_flag(text: String, flag: &str, value: String) -> Self {
        let flag = Some([flag.into(), value]);
        Self { text, flag }
    }
}

impl RepairChange {
    fn describe(&self, recording: &Recording) -> ChangeDescription {
        let Self::ReplaceResult { site, result } = self else {
            let text = "drop the instructions".into();
            return ChangeDescription::with_flag(text, "--drop", "instructions".into());
        };
        let site = &recording.sites[*site];
        let key = &site.key;
        let label = result_label(site, result);
        match site.kind {
            SiteKind::Decision | SiteKind::Model => describe_choice(key, result),
            SiteKind::Context if result.value == blank_like(&site.step.value) => {
                ChangeDescription::with_flag(format!("drop {key}"), "--drop", key.clone())
            }
            SiteKind::Context => {
                let text = format!("change {key}");
                ChangeDescription::with_flag(text, "--context", format!("{key}={label}"))
            }
            SiteKind::Tool => {
                let text = format!("alter the result of {key}");
                ChangeDescription::with_flag(text, "--observe", format!("{key}={label}"))
            }
            SiteKind::Approval | SiteKind::Clock | SiteKind::Random => {
                ChangeDescription::without_flag(format!("draw about {label} at {key}"))
            }
        }
    }
}

/// `--substitute` takes exactly one name, so there is no flag for choosing none or several.
fn describe_choice(key: &str, result: &StepResult) -> ChangeDescription {
    match result.chosen_names().as_slice() {
        [] => ChangeDescription::without_flag(format!("choose nothing at {key}")),
        [name] => {
            let flag_value = match first_tool_call(result) {
                Some(call) => format!("{key}={name}:{}", call["arguments"]),
                None => format!("{key}={name}"),
            };
            let text = format!("substitute {name} at {key}");
            ChangeDescription::with_flag(text, "--substitute", flag_value)
        }
        names => {
            let text = format!("substitute {} at {key}", names.join(" and "));
            ChangeDescription::without_flag(text)
        }
    }
}

/// The first tool call in the first message of a model's reply.
fn first_tool_call(result: &StepResult) -> Option<&Value> {
    let parts = result.messages[0]["parts"].as_array()?;
    parts.iter().find(|part| part["type"] == "tool_call")
}
