//! What an agent that has none of the user's code needs from a rollout, besides its answers.

use std::sync::atomic::Ordering::Relaxed;

use untaken_vocabulary::{Effect, Status};

use super::Rollout;
use super::tools::recorded_call;
use crate::outcome::AttemptedCall;
use crate::recording::Recording;
use crate::site::SiteKind;

impl<'r> Rollout<'r> {
    pub(crate) fn recording(&self) -> &'r Recording {
        self.recording
    }

    /// Takes a step to have gone as recorded, although it will not be asked about.
    pub(crate) fn pass_over(&mut self, site: usize) {
        self.reached_sites.insert(site);
    }

    /// Passes over the steps that only the agent's code takes.
    pub(crate) fn pass_over_code(&mut self) {
        for (index, site) in self.recording.sites.iter().enumerate() {
            match site.kind {
                SiteKind::Decision | SiteKind::Approval | SiteKind::Clock | SiteKind::Random => {
                    self.pass_over(index);
                }
                SiteKind::Model | SiteKind::Tool | SiteKind::Context => {}
            }
        }
    }

    /// Ends the current turn, and leaves the later ones unplayed.
    pub(crate) fn end_last_turn(&mut self, status: Status) {
        let reused_turns = self.reused_turns;
        self.end_turn(status);
        self.turn = self.recording.turns.len();
        self.reused_turns = reused_turns;
    }

    pub(crate) fn note_reused_turn(&mut self) {
        self.reused_turns = true;
    }

    /// `request` is the turn's telemetry, as an OTLP request in JSON.
    pub(crate) fn add_json_export(&mut self, request: Vec<u8>) {
        self.export_of_turn().json_traces.push(request);
    }

    /// The answer `live` has been counted as one call. It really took this many.
    pub(crate) fn correct_model_calls(&self, attempts: u32) {
        match attempts.checked_sub(1) {
            Some(retries) => self.options.model_calls.fetch_add(retries, Relaxed),
            None => self.options.model_calls.fetch_sub(1, Relaxed),
        };
    }

    /// The recorded step that matched the latest question.
    pub(crate) fn last_site(&self) -> Option<usize> {
        self.visits.last()?.site
    }

    pub(crate) fn has_changed(&self, site: usize) -> bool {
        self.changed_sites.contains(&site)
    }

    /// How many of the calls so far may have been writes.
    pub(crate) fn write_count(&self) -> usize {
        let calls = self.calls.iter();
        calls.filter(|call| call.effect != Effect::Read).count()
    }

    /// True if the recorded run was already known to be bad when it came to this site.
    pub(crate) fn was_bad_before(&self, site: usize) -> bool {
        let earlier_sites = self.recording.sites[..site].iter();
        let calls: Vec<AttemptedCall> = earlier_sites.filter_map(recorded_call).collect();
        self.options.judge.is_bad(None, &calls) == Ok(Some(true))
    }

    /// The site that chose the call with which the recorded run became bad.
    pub(crate) fn choice_that_went_bad(&self) -> Option<usize> {
        let sites = Vec::from_iter(0..self.recording.sites.len());
        let call = sites.partition_point(|&site| !self.was_bad_before(site + 1));
        self.recording.site_that_chose(*sites.get(call)?)
    }

    /// True if the verdict on the calls so far depends on whether the run fails.
    pub(crate) fn is_judged_by_status(&self) -> bool {
        let verdict = |status| self.options.judge.is_bad(Some(status), &self.calls);
        verdict(Status::Failed) != verdict(Status::Success)
    }
}
