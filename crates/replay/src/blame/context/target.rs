//! Picks the model call whose context is searched.

use serde_json::Value;

use crate::judge::OutcomeJudge;
use crate::outcome::{AttemptedCall, RolloutOutcome};
use crate::recording::Recording;
use crate::site::SiteKind;

/// The recorded run, as an unchanged replay played it.
#[derive(Clone, Copy)]
pub(crate) struct RecordedRun<'a> {
    pub(crate) recording: &'a Recording,
    pub(crate) plain: &'a RolloutOutcome,
    pub(crate) judge: &'a OutcomeJudge,
}

/// A recorded model call.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Target {
    pub(crate) site: usize,
    /// True if its reply led straight to the bad call, so that a rollout need go no further.
    pub(crate) is_direct: bool,
}

/// The call that made the recorded run bad.
pub(crate) struct BadCall<'a> {
    pub(crate) call: &'a AttemptedCall,
    site: usize,
}

impl<'a> RecordedRun<'a> {
    /// `None` if only the end of the run shows that it is bad.
    pub(crate) fn bad_call(self) -> Option<BadCall<'a>> {
        let calls = &self.plain.calls;
        let counts: Vec<usize> = (1..=calls.len()).collect();
        let is_bad = |count: usize| self.judge.is_bad(None, &calls[..count]) == Ok(Some(true));
        let index = counts.partition_point(|&count| !is_bad(count));
        // A call inside a tool that was answered from the record has no visit of its own.
        let mut visits = self.plain.visits.iter();
        let visit = visits.rfind(|visit| visit.call_index.is_some_and(|call| call <= index))?;
        Some(BadCall {
            call: calls.get(index)?,
            site: visit.site?,
        })
    }

    /// The model calls that a rollout can make again, in order.
    pub(crate) fn model_calls(self) -> Vec<usize> {
        let sites = &self.recording.sites;
        let is_visited = |site: usize| self.plain.visit_to(site).is_some();
        let is_chooser = |site: usize| sites[site].kind == SiteKind::Decision && is_visited(site);
        (0..sites.len())
            .filter(|&site| sites[site].kind == SiteKind::Model)
            .filter(|&site| is_visited(site) || sites[site].outer.is_some_and(is_chooser))
            .collect()
    }

    /// The observations that no rollout draws anew.
    pub(crate) fn fixed_observations(self) -> Vec<usize> {
        let visits = self.plain.visits.iter();
        visits
            .filter(|visit| !visit.has_simulator)
            .filter_map(|visit| visit.site)
            .filter(|&site| self.recording.sites[site].kind == SiteKind::Context)
            .collect()
    }

    /// The model call that asked for the bad call, or else the last one before it.
    pub(crate) fn call_behind_bad_call(self) -> Option<Target> {
        let bad_site = self.bad_call()?.site;
        let sites = &self.recording.sites;
        let tool = sites[bad_site].name.as_str();
        let mut earlier = self.model_calls();
        earlier.retain(|&site| site < bad_site);
        let last = *earlier.last()?;

        let is_same_tool =
            |&site: &usize| sites[site].kind == SiteKind::Tool && sites[site].name == tool;
        let previous_call = (0..last).rfind(is_same_tool).unwrap_or(0);
        let asks_for_tool =
            |site: usize| sites[site].recorded_result().chosen_names().contains(&tool);
        let asking = earlier
            .into_iter()
            .rfind(|&site| site >= previous_call && asks_for_tool(site));
        let site = asking.unwrap_or(last);
        Some(Target {
            site,
            is_direct: site == last,
        })
    }

    /// The model call to search when no step stands out: the one behind the bad call, or else the
    /// last before the last tool call that failed, or else the last of all.
    pub(crate) fn likeliest_target(self) -> Option<Target> {
        if self.bad_call().is_some() {
            return self.call_behind_bad_call();
        }
        let sites = &self.recording.sites;
        let failed_call = sites
            .iter()
            .rposition(|site| site.kind == SiteKind::Tool && site.step.error.is_some());
        let mut calls = self.model_calls().into_iter();
        let site = calls.rfind(|&site| failed_call.is_none_or(|failed| site < failed))?;
        Some(self.target(site))
    }

    /// The model call that made the decision at this site, if a model made it.
    pub(crate) fn target_at(self, decision: usize) -> Option<Target> {
        let sites = &self.recording.sites;
        let is_there = |&site: &usize| {
            site == decision
                || (sites[site].outer == Some(decision)
                    && sites[decision].kind == SiteKind::Decision)
        };
        let site = self.model_calls().into_iter().rfind(is_there)?;
        Some(self.target(site))
    }

    /// The latest model call before `later` whose reply has this text.
    pub(crate) fn author_of(self, text: &str, later: Target) -> Option<Target> {
        let has_text = |part: &Value| {
            part["content"]
                .as_str()
                .is_some_and(|said| said.contains(text.trim()))
        };
        let wrote_it = |&site: &usize| {
            let parts = self.recording.sites[site].step.messages[0]["parts"].as_array();
            site < later.site && parts.is_some_and(|parts| parts.iter().any(has_text))
        };
        let site = self.model_calls().into_iter().rfind(wrote_it)?;
        Some(self.target(site))
    }

    fn target(self, site: usize) -> Target {
        match self.call_behind_bad_call() {
            Some(target) if target.site == site => target,
            _ => Target {
                site,
                is_direct: false,
            },
        }
    }
}
