//! What a tool call gets. No answer here ever lets a write run.

use std::collections::BTreeSet;

use untaken_vocabulary::{Effect, Status};

use super::{Call, End, Rollout, Visit};
use crate::Site;
use crate::fixture::Asked;
use crate::protocol::{Answer, Told, ToolCall};
use crate::record::{bare_name, signature};

/// The writes that have taken effect in this rollout.
#[derive(Default)]
pub(super) struct World {
    recorded_writes: BTreeSet<usize>,
    has_other_write: bool,
    has_simulated_write: bool,
}

impl<'r> Rollout<'r> {
    pub(super) fn tool(&mut self, site: &str, call: ToolCall, visit: &mut Visit) -> Answer {
        let (name, at_site) = (bare_name(site), self.record.at(self.turn, site, "tool"));
        if call.subagent {
            return self.enter(site, at_site, &call, visit);
        }
        let same = self.same_call(name, &call, at_site);
        if !call.denied && self.stops_to_ask(name, &call, same) {
            visit.can_vary = false;
            return Answer::Pause;
        }
        (visit.index, visit.can_vary, visit.call) =
            (same, call.simulated, Some(self.outcome.calls.len()));
        let status = if call.denied {
            Status::Skipped
        } else {
            Status::Unknown
        };
        let ToolCall {
            effect,
            denied,
            simulated,
            ..
        } = call;
        let has_waited = |it: &Site| matches!(&it.step.asked, Asked::Approval { tool, arguments } if tool == name && *arguments == call.arguments);
        let how = match at_site {
            None if same.is_none() && self.record.sites.iter().any(has_waited) => {
                format!("the record has this call of {name} only as a request for approval")
            }
            _ => difference(
                name,
                &call,
                at_site.map(|index| &self.record.sites[index].step.asked),
            ),
        };
        self.outcome.calls.push(Call {
            name: name.into(),
            arguments: call.arguments,
            effect,
            denied,
            status,
        });
        let held = match same {
            Some(_) => self.held(site, same, |_| None),
            None => {
                self.depart(site, at_site, how);
                None
            }
        };
        if self.plan.is_for_blame
            && self.terms.judge.verdict(None, &self.outcome.calls) == Ok(Some(true))
        {
            return self.stop(End::Decided);
        }
        if denied {
            return Answer::Pause;
        }
        let change = self.change_at(same.or(at_site));
        let recorded = held.or(same
            .filter(|&index| self.has_world_of(index))
            .map(|index| &self.record.sites[index]));
        let redraws = simulated && (change.is_some() || self.plan.is_for_blame && held.is_none());
        let answer = match (change, recorded, self.terms.stubs.get(name)) {
            (Some(Some(told)), ..) => told.clone().into(),
            (_, Some(recorded), _) if !redraws => {
                self.outcome.calls.extend(
                    same.into_iter()
                        .flat_map(|index| calls_inside(&self.record.sites, index)),
                );
                return self.recorded(recorded);
            }
            (_, _, Some(value)) if !redraws => Told::from(value.clone()).into(),
            _ if simulated => Answer::Simulate,
            _ if effect == Effect::Read && self.may_read() => Answer::LIVE,
            _ => {
                let remedy = if effect == Effect::Read && !self.terms.live_reads {
                    ", or allow --live-reads"
                } else {
                    ""
                };
                self.unsupported(format!(
                    "this call of {name} is not in the record; give it a simulator or a --stub{remedy}"
                ))
            }
        };
        self.world.has_simulated_write |= effect != Effect::Read;
        answer
    }

    /// Whether the recorded call stopped part-way for an approval that has not been asked for yet. The SDK then asks
    /// for it, and makes the call again.
    fn stops_to_ask(&self, name: &str, call: &ToolCall, same: Option<usize>) -> bool {
        let requests = self.record.calls(
            self.turn,
            signature(&format!("{name}.interrupt"), &call.arguments),
        );
        requests
            .iter()
            .any(|index| !self.reached.contains(index) && self.record.sites[*index].inside == same)
    }

    /// Stock instrumentation does not record a sub-agent's steps in a form that can be replayed, so its result stands.
    fn enter(
        &mut self,
        site: &str,
        index: Option<usize>,
        call: &ToolCall,
        visit: &mut Visit,
    ) -> Answer {
        visit.can_vary = false;
        let has_steps = self
            .record
            .sites
            .iter()
            .any(|it| it.inside.is_some() && it.inside == index);
        match (self.held(site, index, |_| None), self.change_at(index)) {
            _ if call.denied => Answer::Pause,
            (_, Some(Some(told))) => told.clone().into(),
            (Some(recorded), None) if !has_steps => self.recorded(recorded),
            _ => {
                self.entered.extend(index);
                Answer::LIVE
            }
        }
    }

    /// The recorded call with these arguments: at this site, or else the first that is unused. Calls that run in
    /// parallel can swap sites, and a retry can follow a failure with the same arguments.
    fn same_call(&self, name: &str, call: &ToolCall, at_site: Option<usize>) -> Option<usize> {
        let same = self
            .record
            .tool_calls(self.turn, name, &call.arguments)
            .iter()
            .copied();
        let same = same.filter(
            |&it| matches!(self.record.sites[it].step.asked, Asked::Tool { denied, .. } if denied == call.denied),
        );
        let mut unused = same.clone().filter(|index| !self.reached.contains(index));
        let again = || {
            same.clone()
                .next_back()
                .filter(|_| call.effect == Effect::Read && !self.is_on_record())
        };
        unused
            .clone()
            .find(|&index| Some(index) == at_site)
            .or_else(|| unused.next())
            .or_else(again)
    }

    /// Whether the same writes have taken effect as when this step was recorded.
    fn has_world_of(&self, index: usize) -> bool {
        let (sites, done) = (&self.record.sites, &self.world.recorded_writes);
        let is_due = |(at, site): &(usize, &Site)| {
            let is_reachable = !site.is_remote
                && site
                    .inside
                    .is_none_or(|outer| self.entered.contains(&outer));
            site.is_write()
                && site.step.error.is_none()
                && at + site.step.overlaps < index
                && is_reachable
                && !self.entered.contains(at)
        };
        !self.world.has_other_write
            && done
                .last()
                .is_none_or(|&last| last <= index + sites[index].step.overlaps)
            && sites
                .iter()
                .enumerate()
                .take(index)
                .filter(is_due)
                .all(|(at, _)| done.contains(&at))
    }

    pub(super) fn may_read(&self) -> bool {
        self.terms.live_reads && !self.world.has_simulated_write
    }

    pub(super) fn call_ended(&mut self, call: usize, index: Option<usize>, has_succeeded: bool) {
        let call = &mut self.outcome.calls[call];
        call.status = if has_succeeded {
            Status::Success
        } else {
            Status::Failed
        };
        if has_succeeded && call.effect != Effect::Read {
            match index.filter(|&index| self.record.sites[index].step.error.is_none()) {
                Some(index) => _ = self.world.recorded_writes.insert(index),
                None => self.world.has_other_write = true,
            }
        }
    }
}

fn difference(name: &str, call: &ToolCall, recorded: Option<&Asked>) -> String {
    let Some(Asked::Tool {
        arguments, denied, ..
    }) = recorded
    else {
        return format!("the record has no such call of {name}");
    };
    let fields = [&call.arguments, arguments]
        .into_iter()
        .filter_map(|it| it.as_object())
        .flat_map(|it| it.keys());
    match fields
        .into_iter()
        .find(|&key| signature("", &call.arguments[key]) != signature("", &arguments[key]))
    {
        _ if call.denied != *denied => format!(
            "the call is {} denied",
            if call.denied { "now" } else { "no longer" }
        ),
        Some(field) => format!("its argument `{field}` changed"),
        None => "its arguments changed".into(),
    }
}

/// A recorded result stands for all that its tool did, so the calls inside it were attempted too.
fn calls_inside(sites: &[Site], outer: usize) -> impl Iterator<Item = Call> {
    let is_inside = move |site: &&Site| {
        std::iter::successors(site.inside, |&it| sites[it].inside).any(|it| it == outer)
    };
    sites[outer + 1..]
        .iter()
        .take(sites[outer].step.overlaps)
        .filter(is_inside)
        .filter_map(|site| {
            let Asked::Tool {
                arguments,
                effect,
                denied,
            } = site.step.asked.clone()
            else {
                return None;
            };
            let status = if site.step.error.is_some() {
                Status::Failed
            } else {
                Status::Success
            };
            Some(Call {
                name: site.name.clone(),
                arguments,
                effect,
                denied,
                status: if denied { Status::Skipped } else { status },
            })
        })
}
