//! Answers every kind of question except tool calls.
//!
//! Most answers follow the same order. An intervention that replaces the result comes first. Next,
//! a site that is held and has no intervention gets its recorded result. Any other site gets a new
//! result, if there is a safe way to produce one.

use std::collections::BTreeSet;

use serde_json::{Value, json};
use untaken_assembly::fixture::{self, ModelRequest, StepRequest};
use untaken_vocabulary::{ApprovalStatus, Picker};

use super::Rollout;
use crate::options::{ApprovalMode, ReplayOptions};
use crate::plan::SiteChange;
use crate::protocol::Answer;
use crate::reasons::{DepartureReason, UnsupportedReason};
use crate::site::{Site, SiteKind, bare_name};

impl Rollout<'_> {
    pub(super) fn answer_decision(
        &mut self,
        path: &str,
        site: Option<usize>,
        picker: Picker,
        candidates: &[Value],
    ) -> Answer {
        // The model call has been answered already, and this question only reports its choice.
        if picker == Picker::Model {
            return Answer::LIVE;
        }
        let is_chooser = picker == Picker::Chooser;
        let eligible = fixture::eligible_names(candidates);
        // A chooser has yet to pick. Any other picker has made its selection before it asks.
        let selected = if is_chooser {
            None
        } else {
            Some(fixture::selected_names(candidates))
        };

        let held = self.reach_and_compare(path, site, |recorded| {
            decision_difference(recorded, &eligible, selected.as_ref())
        });
        let change = self.apply_change(site);
        if let Some(replacement) = change.and_then(SiteChange::replacement) {
            if let Some(name) = replacement.value[0].as_str()
                && !eligible.iter().any(|candidate| candidate == name)
            {
                return self.stop_as_unsupported(UnsupportedReason::SubstituteNotOpen {
                    name: name.into(),
                    site: path.into(),
                });
            }
            return replacement.clone().into();
        }

        let must_rerun =
            is_chooser && site.is_some_and(|site| self.plan.rerun_choosers.contains(&site));
        if let Some(held) = held
            && change.is_none()
            && !must_rerun
        {
            return self.answer_from_recording(held);
        }
        if is_chooser && let Some(site) = site {
            self.entered_sites.insert(site);
        }
        Answer::LIVE
    }

    pub(super) fn answer_model_call(
        &mut self,
        path: &str,
        site: Option<usize>,
        mut request: ModelRequest,
    ) -> Answer {
        if site.is_none_or(|site| site >= self.plan.held_before) {
            if let Some(model) = &self.plan.model {
                request.model.clone_from(model);
            }
            if let Some(instructions) = &self.plan.instructions {
                request.instructions = Some(instructions.clone());
            }
        }
        let options = self.options;

        let held = self.reach_and_compare(path, site, |recorded| {
            request_difference(recorded, &request, options)
        });
        let change = self.apply_change(site);
        if let Some(replacement) = change.and_then(SiteChange::replacement) {
            return replacement.clone().into();
        }
        if let Some(held) = held
            && change.is_none()
        {
            return self.answer_from_recording(held);
        }

        if options.try_spend_model_call() {
            self.live_model_calls.insert(path.into());
            return Answer::Live {
                model: self.plan.model.clone(),
                instructions: self.plan.instructions.clone(),
                edits: self.plan.edits.clone(),
            };
        }
        // A gate usually runs without a model, so it reuses the recorded reply to an identical
        // request. An experiment cannot do that, because it needs a new sample, and neither can a
        // gate that has no code to test.
        if self.is_for_gate()
            && self.recording.has_code
            && self.plan.edits.is_empty()
            && let Some(recorded) = self.recorded_site(site)
            && request_difference(recorded, &request, options).is_none()
        {
            return self.answer_from_recording(recorded);
        }
        self.stop_as_unsupported(UnsupportedReason::OutOfModelCalls)
    }

    /// `computed_value` is the observation, if the app passed a value and not a function.
    pub(super) fn answer_observation(
        &mut self,
        path: &str,
        site: Option<usize>,
        has_simulator: bool,
        computed_value: Option<Value>,
        query: Option<&str>,
    ) -> Answer {
        let has_new_query = self
            .recorded_site(site)
            .is_some_and(|recorded| is_other_query(recorded, query, self.options));
        let held = self.reach_and_compare(path, site, |_| {
            has_new_query.then_some(DepartureReason::QueryChanged)
        });
        let change = self.apply_change(site);
        if let Some(replacement) = change.and_then(SiteChange::replacement) {
            return replacement.clone().into();
        }
        if let Some(held) = held
            && change.is_none()
        {
            return self.answer_from_recording(held);
        }

        // The documents that one query found say nothing of what another would find.
        let recorded = if has_new_query {
            None
        } else {
            self.recorded_site(site)
        };
        let needs_new_sample = change.is_some() || self.is_for_blame() || recorded.is_none();
        if has_simulator && needs_new_sample {
            return Answer::Simulate;
        }
        // The app computed this value during the rollout, so it reflects whatever has changed.
        if !has_simulator && let Some(value) = computed_value {
            return Answer::use_value(value);
        }
        if let Some(recorded) = recorded {
            return self.answer_from_recording(recorded);
        }
        if self.may_read_live() {
            return Answer::LIVE;
        }
        let name = bare_name(path).into();
        if has_new_query {
            return self.stop_as_unsupported(UnsupportedReason::UnrecordedQuery { name });
        }
        self.stop_as_unsupported(UnsupportedReason::UnrecordedObservation { name })
    }

    /// A recorded approval is used once, and only for a call with exactly the same arguments.
    pub(super) fn answer_approval(
        &mut self,
        path: &str,
        tool: String,
        arguments: &Value,
    ) -> Answer {
        let recording = self.recording;
        let same_requests = recording.approval_requests(self.turn, bare_name(path), arguments);
        let unused_request = same_requests
            .iter()
            .find(|site| !self.reached_sites.contains(site));
        if let Some(&site) = unused_request {
            self.reached_sites.insert(site);
            let recorded = &recording.sites[site];
            let was_answered = recorded.step.value["status"] != "requested";
            if was_answered {
                return self.answer_from_recording(recorded);
            }
        } else {
            self.depart(path, None, DepartureReason::UnrecordedApproval { tool });
        }

        let status = match self.options.approvals {
            ApprovalMode::Grant => ApprovalStatus::Granted,
            ApprovalMode::Refuse => ApprovalStatus::Refused,
            ApprovalMode::Wait => return Answer::Pause,
        };
        Answer::use_value(json!({ "status": status, "approver": "replay" }))
    }

    /// Gives the recorded time. If the recording has no reading at this site, the clock stands
    /// still at the rollout's previous reading, or else at the recording's first. The real clock is
    /// used only if the recording has no reading at all.
    pub(super) fn answer_clock(&mut self, path: &str, site: Option<usize>) -> Answer {
        self.reach(path, site);
        let mut recorded = self.recorded_site(site);
        if recorded.is_none() && self.last_clock_reading.is_none() {
            recorded = self
                .recording
                .sites
                .iter()
                .find(|site| site.kind == SiteKind::Clock);
        }
        if let Some(recorded) = recorded {
            self.last_clock_reading = Some(recorded.step.value.clone());
        }
        match &self.last_clock_reading {
            Some(reading) => Answer::use_value(reading.clone()),
            None => Answer::LIVE,
        }
    }

    pub(super) fn answer_random_number(&mut self, path: &str, site: Option<usize>) -> Answer {
        let held = self.reach(path, site);
        let change = self.apply_change(site);
        if let Some(replacement) = change.and_then(SiteChange::replacement) {
            return replacement.clone().into();
        }
        if let Some(held) = held
            && change.is_none()
        {
            return self.answer_from_recording(held);
        }
        Answer::use_value(json!(self.draw_random_number(path)))
    }

    /// A number from 0 up to 1. It is a hash of the path, and not the next number of a sequence, so
    /// that two rollouts of one replicate get the same number here even if their earlier steps
    /// differ.
    fn draw_random_number(&self, path: &str) -> f64 {
        let key = format!(
            "{} {} {} {path}",
            self.options.seed, self.plan.replicate, self.turn
        );
        let hash = blake3::hash(key.as_bytes());
        let bits = hash
            .as_bytes()
            .first_chunk()
            .map_or(0, |&bytes| u64::from_le_bytes(bytes));
        // Keep as many bits as a float can hold exactly.
        let numerator = bits >> (u64::BITS - f64::MANTISSA_DIGITS);
        let denominator = 1_u64 << f64::MANTISSA_DIGITS;
        numerator as f64 / denominator as f64
    }
}

fn as_set(names: &[String]) -> BTreeSet<&String> {
    names.iter().collect()
}

/// True if a retrieval searches for something else than the recorded one did, apart from the parts
/// that may vary. If either query is not known, they are taken to be the same.
fn is_other_query(recorded: &Site, query: Option<&str>, options: &ReplayOptions) -> bool {
    let (Some(recorded_query), Some(query)) = (&recorded.step.query, query) else {
        return false;
    };
    options.mask_variable_parts(recorded_query) != options.mask_variable_parts(query)
}

/// How a decision differs from the recorded one. The order of the eligible candidates is ignored.
fn decision_difference(
    recorded: &Site,
    eligible: &[String],
    selected: Option<&Value>,
) -> Option<DepartureReason> {
    if let StepRequest::Decision {
        eligible: recorded_eligible,
        ..
    } = &recorded.step.asked
        && as_set(recorded_eligible) != as_set(eligible)
    {
        return Some(DepartureReason::CandidatesChanged {
            now: eligible.to_vec(),
            recorded: recorded_eligible.clone(),
        });
    }
    if let Some(selected) = selected
        && *selected != recorded.step.value
    {
        return Some(DepartureReason::ChoiceChanged {
            now: selected.to_string(),
            recorded: recorded.step.value.to_string(),
        });
    }
    None
}

/// How a model's request differs from the recorded one, apart from the parts that may vary.
fn request_difference(
    recorded: &Site,
    request: &ModelRequest,
    options: &ReplayOptions,
) -> Option<DepartureReason> {
    let StepRequest::Model(recorded_request) = &recorded.step.asked else {
        return None;
    };
    let masked_recorded = recorded_request.map_texts(|text| options.mask_variable_parts(text));
    let masked_request = request.map_texts(|text| options.mask_variable_parts(text));
    let part = masked_recorded.first_difference(&masked_request)?;
    Some(DepartureReason::ModelRequestChanged { part })
}
