//! Answers tool calls. No answer here ever lets a write run.
//!
//! A call gets the first of these that is available:
//!
//! 1. the result that an intervention gives it;
//! 2. the recorded result, if the tool, its arguments and the earlier writes all match;
//! 3. a stub from the user;
//! 4. the tool's simulator, which comes before 2 and 3 if the call is to be resampled;
//! 5. a real call, if the tool is a read and live reads are safe.
//!
//! If none is available, the rollout stops. It is decided if the call is a write that takes the
//! place of the bad one, and else unsupported.

use std::collections::BTreeSet;

use serde_json::Value;
use untaken_assembly::fixture::StepRequest;
use untaken_model::canonical;
use untaken_vocabulary::{Effect, Status};

use super::Rollout;
use crate::outcome::{AttemptedCall, RolloutEnd, Visit};
use crate::plan::SiteChange;
use crate::protocol::{Answer, StepResult, ToolCall};
use crate::reasons::{DepartureReason, UnsupportedReason};
use crate::site::{Site, SiteKind, bare_name};

/// The writes that the code believes it has made in this rollout. None of them really ran.
#[derive(Default)]
pub(super) struct WriteHistory {
    /// The sites of the writes that succeeded both here and in the recording.
    recorded_writes: BTreeSet<usize>,
    /// A write has succeeded here that did not in the recording, so recorded results may be stale.
    has_unrecorded_write: bool,
    /// A write has been given a result from somewhere other than the recording. A live read would
    /// not see its effect.
    has_made_up_write: bool,
}

/// A tool call, and what the recording has for it.
struct MatchedCall<'a> {
    tool: &'a str,
    effect: Effect,
    has_simulator: bool,
    /// The recorded tool call at the same path. Its arguments may differ.
    site_at_path: Option<usize>,
    /// The recorded call with the same tool and arguments. Its path may differ.
    identical_site: Option<usize>,
    /// The identical call, if it is held.
    held: Option<&'a Site>,
}

impl Rollout<'_> {
    pub(super) fn answer_tool_call(
        &mut self,
        path: &str,
        call: ToolCall,
        visit: &mut Visit,
    ) -> Answer {
        let tool = bare_name(path);
        let site_at_path = self.site_at(path, SiteKind::Tool);
        let identical_site = self.find_identical_call(tool, &call, site_at_path);
        if !call.denied && self.must_pause_for_approval(tool, &call, identical_site) {
            return Answer::Pause;
        }

        let held = if identical_site.is_some() {
            self.reach(path, identical_site)
        } else {
            let reason = self.explain_unmatched_call(tool, &call, site_at_path);
            self.depart(path, site_at_path, reason);
            None
        };
        visit.site = identical_site;
        visit.can_vary = call.simulated;
        visit.call_index = Some(self.calls.len());
        self.calls.push(AttemptedCall {
            name: tool.into(),
            arguments: call.arguments,
            effect: call.effect,
            denied: call.denied,
            status: if call.denied {
                Status::Skipped
            } else {
                Status::Unknown
            },
        });

        if self.is_for_blame() && self.options.judge.is_bad(None, &self.calls) == Ok(Some(true)) {
            return self.stop(RolloutEnd::Decided);
        }
        if call.denied {
            return Answer::Pause;
        }
        self.choose_result(&MatchedCall {
            tool,
            effect: call.effect,
            has_simulator: call.simulated,
            site_at_path,
            identical_site,
            held,
        })
    }

    /// Chooses where the call's result comes from, in the order that the top of this file gives.
    fn choose_result(&mut self, call: &MatchedCall<'_>) -> Answer {
        let change = self.apply_change(call.identical_site.or(call.site_at_path));
        let replacement = change.and_then(SiteChange::replacement);
        let is_after_blame_branch = self.is_for_blame() && call.held.is_none();
        let must_resample = call.has_simulator && (change.is_some() || is_after_blame_branch);

        if replacement.is_none()
            && !must_resample
            && let Some(site) = call.identical_site
            && (call.held.is_some() || self.has_same_writes_as_recorded(site))
        {
            let sites = &self.recording.sites;
            self.calls.extend(calls_nested_in(sites, site));
            return self.answer_from_recording(&sites[site]);
        }

        let is_read = call.effect == Effect::Read;
        if !is_read {
            self.writes.has_made_up_write = true;
        }
        if let Some(replacement) = replacement {
            return replacement.clone().into();
        }
        if !must_resample && let Some(stub) = self.options.stubs.get(call.tool) {
            return Answer::use_value(stub.clone());
        }
        if call.has_simulator {
            return Answer::Simulate;
        }
        if is_read && self.may_read_live() {
            return Answer::LIVE;
        }
        // A replay of the user's code is there to show how the whole run goes, so it wants a stub.
        let may_end_early = self.is_for_blame() || !self.recording.has_code;
        let is_other_write = may_end_early
            && !is_read
            && self.has_branched
            && self.options.judge.is_settled_by_write(call.tool);
        if is_other_write || self.is_probe_answered() {
            return self.stop_at_other_choice();
        }
        if !self.recording.has_code {
            let tool = call.tool.into();
            return self.stop_as_unsupported(UnsupportedReason::CallNeedsStub { tool });
        }
        self.stop_as_unsupported(UnsupportedReason::UnrecordedCall {
            tool: call.tool.into(),
            suggest_live_reads: is_read && !self.options.live_reads,
        })
    }

    /// Answers a tool that only runs another agent. The tool may run, because each step of that
    /// agent asks its own question.
    pub(super) fn answer_subagent_call(&mut self, path: &str, call: &ToolCall) -> Answer {
        let site = self.site_at(path, SiteKind::Tool);
        let held = self.reach(path, site);
        let change = self.apply_change(site);
        if call.denied {
            return Answer::Pause;
        }
        if let Some(replacement) = change.and_then(SiteChange::replacement) {
            return replacement.clone().into();
        }
        // Stock instrumentation does not record a sub-agent's steps in a form that can be replayed,
        // so the sub-agent's recorded result has to stand for them.
        if let Some(held) = held
            && change.is_none()
            && !self.recording.sites.iter().any(|inner| inner.outer == site)
        {
            return self.answer_from_recording(held);
        }
        if let Some(site) = site {
            self.entered_sites.insert(site);
        }
        Answer::LIVE
    }

    /// Finds a recorded call with the same tool and arguments that has not been used yet. The call
    /// at the same path is preferred, but any will do, because parallel calls can swap paths and a
    /// retry can follow a failure with the same arguments. Once the rollout has left the record, a
    /// read may also reuse the last such call.
    fn find_identical_call(
        &self,
        tool: &str,
        call: &ToolCall,
        site_at_path: Option<usize>,
    ) -> Option<usize> {
        let mut first_unused = None;
        let mut last = None;
        for &site in self.recording.tool_calls(self.turn, tool, &call.arguments) {
            let asked = &self.recording.sites[site].step.asked;
            if !matches!(asked, StepRequest::Tool { denied, .. } if *denied == call.denied) {
                continue;
            }
            last = Some(site);
            if self.reached_sites.contains(&site) {
                continue;
            }
            if Some(site) == site_at_path {
                return Some(site);
            }
            first_unused = first_unused.or(Some(site));
        }
        let may_reuse = call.effect == Effect::Read && !self.is_on_record();
        if may_reuse {
            first_unused.or(last)
        } else {
            first_unused
        }
    }

    /// True if the recorded call stopped part-way to ask for an approval, and the rollout has not
    /// asked for it yet. The SDK then asks for the approval, and makes the call again.
    fn must_pause_for_approval(
        &self,
        tool: &str,
        call: &ToolCall,
        identical_site: Option<usize>,
    ) -> bool {
        let request_name = format!("{tool}.interrupt");
        let requests = self
            .recording
            .approval_requests(self.turn, &request_name, &call.arguments);
        requests.iter().any(|request| {
            !self.reached_sites.contains(request)
                && self.recording.sites[*request].outer == identical_site
        })
    }

    /// Says how a call that has no identical call in the recording differs from the recording.
    fn explain_unmatched_call(
        &self,
        tool: &str,
        call: &ToolCall,
        site_at_path: Option<usize>,
    ) -> DepartureReason {
        let asked_at_path = self
            .recorded_site(site_at_path)
            .map(|site| &site.step.asked);
        let Some(StepRequest::Tool {
            arguments, denied, ..
        }) = asked_at_path
        else {
            if self.has_approval_request(tool, &call.arguments) {
                return DepartureReason::CallWasOnlyRequested { tool: tool.into() };
            }
            return DepartureReason::UnrecordedCall { tool: tool.into() };
        };
        if call.denied && !denied {
            return DepartureReason::CallNowDenied;
        }
        if *denied && !call.denied {
            return DepartureReason::CallNoLongerDenied;
        }
        match first_changed_argument(&call.arguments, arguments) {
            Some(name) => DepartureReason::ArgumentChanged { name: name.into() },
            None => DepartureReason::ArgumentsChanged,
        }
    }

    /// True if any turn of the recording asked for an approval of this call.
    fn has_approval_request(&self, called_tool: &str, call_arguments: &Value) -> bool {
        self.recording
            .sites
            .iter()
            .any(|site| match &site.step.asked {
                StepRequest::Approval { tool, arguments } => {
                    tool == called_tool && arguments == call_arguments
                }
                _ => false,
            })
    }

    /// True if the rollout has made just the writes that had been made when this site was recorded,
    /// so that the site's recorded result is still valid. A write that overlapped with the site in
    /// time may have been made or not.
    fn has_same_writes_as_recorded(&self, site: usize) -> bool {
        let sites = &self.recording.sites;
        let writes_made = &self.writes.recorded_writes;
        if self.writes.has_unrecorded_write {
            return false;
        }

        let last_overlapping_site = site + sites[site].step.overlaps;
        if writes_made
            .last()
            .is_some_and(|&write| write > last_overlapping_site)
        {
            return false;
        }

        for (index, earlier) in sites[..site].iter().enumerate() {
            let was_successful_write = earlier.is_write() && earlier.step.error.is_none();
            let had_ended = index + earlier.step.overlaps < site;
            // A sub-agent that ran does not count as a write. The calls inside it do.
            let is_expected = self.is_reachable(earlier) && !self.entered_sites.contains(&index);
            if was_successful_write && had_ended && is_expected && !writes_made.contains(&index) {
                return false;
            }
        }
        true
    }

    pub(super) fn may_read_live(&self) -> bool {
        self.options.live_reads && self.recording.has_code && !self.writes.has_made_up_write
    }

    /// Records the result of a call. `site` is the identical call in the recording, if there is
    /// one.
    pub(super) fn end_tool_call(
        &mut self,
        call_index: usize,
        site: Option<usize>,
        result: &StepResult,
    ) {
        let call = &mut self.calls[call_index];
        if result.error.is_some() {
            call.status = Status::Failed;
            return;
        }
        call.status = Status::Success;
        if call.effect == Effect::Read {
            return;
        }
        if let Some(site) = site
            && self.recording.sites[site].step.error.is_none()
        {
            self.writes.recorded_writes.insert(site);
        } else {
            self.writes.has_unrecorded_write = true;
        }
    }
}

/// The name of the first argument whose value differs between the two calls.
fn first_changed_argument<'a>(now: &'a Value, recorded: &'a Value) -> Option<&'a str> {
    for arguments in [now, recorded] {
        let Value::Object(fields) = arguments else {
            continue;
        };
        for name in fields.keys() {
            if canonical(&now[name]) != canonical(&recorded[name]) {
                return Some(name);
            }
        }
    }
    None
}

/// The recorded calls inside a tool call. A recorded result stands for everything that its tool
/// did, so a rollout that uses the result has attempted these calls too.
fn calls_nested_in(sites: &[Site], outer: usize) -> impl Iterator<Item = AttemptedCall> {
    let overlapping_sites = sites[outer + 1..].iter().take(sites[outer].step.overlaps);
    overlapping_sites
        .filter(move |site| is_nested_in(sites, site, outer))
        .filter_map(recorded_call)
}

fn is_nested_in(sites: &[Site], site: &Site, ancestor: usize) -> bool {
    let mut next_outer = site.outer;
    while let Some(outer) = next_outer {
        if outer == ancestor {
            return true;
        }
        next_outer = sites[outer].outer;
    }
    false
}

/// The call that was recorded at a site, or `None` if the site is not a tool call.
pub(super) fn recorded_call(site: &Site) -> Option<AttemptedCall> {
    let StepRequest::Tool {
        arguments,
        effect,
        denied,
    } = &site.step.asked
    else {
        return None;
    };
    let status = if *denied {
        Status::Skipped
    } else if site.step.error.is_some() {
        Status::Failed
    } else {
        Status::Success
    };
    Some(AttemptedCall {
        name: site.name.clone(),
        arguments: arguments.clone(),
        effect: *effect,
        denied: *denied,
        status,
    })
}
