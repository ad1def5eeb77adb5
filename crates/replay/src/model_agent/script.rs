//! The recorded run as an agent's loop: which steps belong to which agent, and which tool call
//! carried out which request of a model.

use std::collections::{BTreeSet, HashMap};

use serde_json::Value;
use untaken_assembly::fixture::StepRequest;
use untaken_conversation::Message;
use untaken_vocabulary::Status;

use super::replies::{self, ToolRequest};
use crate::recording::Recording;
use crate::site::SiteKind;

#[derive(Default)]
pub(super) struct Script {
    /// The model calls, tool calls and observations of each loop, in order. The key is the tool call
    /// that ran a sub-agent, or `None` for the run's own loop, which spans all its turns.
    loops: HashMap<Option<usize>, Vec<usize>>,
    /// For each model call, its reply.
    replies: HashMap<usize, Message>,
    /// For each tool call that a model asked for, the request.
    requests: HashMap<usize, ToolRequest>,
    /// The arguments that the agent's code takes out of every request, such as an adapter's `reason`.
    removed_arguments: BTreeSet<String>,
    /// The tools with which the model gives its final answer. Nothing runs when they are called.
    answer_tools: BTreeSet<String>,
}

impl Script {
    pub(super) fn new(recording: &Recording) -> Self {
        let mut script = Self::default();
        for (index, site) in recording.sites.iter().enumerate() {
            if site.kind == SiteKind::Model {
                script.replies.insert(index, reply_at(recording, index));
            }
            if matches!(
                site.kind,
                SiteKind::Model | SiteKind::Tool | SiteKind::Context
            ) {
                script.loops.entry(site.outer).or_default().push(index);
            }
        }

        let mut loops = std::mem::take(&mut script.loops);
        loops.retain(|outer, sites| {
            outer.is_none_or(|outer| {
                recording.sites[outer].kind == SiteKind::Tool && script.has_request(sites)
            })
        });
        for sites in loops.values() {
            script.link_requests(recording, sites);
        }
        script.loops = loops;
        script.removed_arguments = script.find_removed_arguments(recording);
        script
    }

    /// A tool that only asks a model for a text is an ordinary tool, and not a sub-agent.
    fn has_request(&self, sites: &[usize]) -> bool {
        sites.iter().any(|&site| !self.requests_at(site).is_empty())
    }

    /// Pairs each tool call with a request that is still open: one with the same arguments, or
    /// else the latest of the same tool, since the agent's code may have changed the arguments.
    fn link_requests(&mut self, recording: &Recording, sites: &[usize]) {
        let mut open: Vec<ToolRequest> = Vec::new();
        let mut latest_count = 0;
        for &index in sites {
            let site = &recording.sites[index];
            match &site.step.asked {
                StepRequest::Model(_) => {
                    // A request that no call answered for two replies never will be.
                    open.drain(..open.len().saturating_sub(latest_count));
                    let requests = self.requests_at(index);
                    latest_count = requests.len();
                    open.extend(requests);
                }
                StepRequest::Tool { arguments, .. } => {
                    let is_same_tool = |request: &ToolRequest| request.name == site.name;
                    let exact = open.iter().position(|request| {
                        is_same_tool(request) && request.arguments == *arguments
                    });
                    if let Some(position) = exact.or_else(|| open.iter().position(is_same_tool)) {
                        self.requests.insert(index, open.remove(position));
                    }
                }
                _ => {}
            }
        }

        if let Some(last) = sites.last().map(|&last| &recording.sites[last])
            && last.kind == SiteKind::Model
            && recording.turns[last.turn].status == Status::Success
        {
            let unanswered = open.into_iter().rev().take(latest_count);
            self.answer_tools
                .extend(unanswered.map(|request| request.name));
        }
    }

    fn find_removed_arguments(&self, recording: &Recording) -> BTreeSet<String> {
        let mut removed = BTreeSet::new();
        let mut kept = BTreeSet::new();
        for (&site, request) in &self.requests {
            let StepRequest::Tool { arguments, .. } = &recording.sites[site].step.asked else {
                continue;
            };
            if let Value::Object(requested) = &request.arguments
                && let Value::Object(passed) = arguments
                && passed.keys().all(|name| requested.contains_key(name))
            {
                removed.extend(requested.keys().cloned());
                kept.extend(passed.keys().cloned());
            }
        }
        &removed - &kept
    }

    /// `outer` is the tool call that ran a sub-agent, or `None` for the run's own loop.
    pub(super) fn loop_in(&self, outer: Option<usize>) -> &[usize] {
        self.loops.get(&outer).map_or(&[], Vec::as_slice)
    }

    pub(super) fn runs_subagent(&self, tool_site: usize) -> bool {
        self.loops.contains_key(&Some(tool_site))
    }

    /// True for a step that a loop reaches. The others are inside a chooser or an ordinary tool.
    pub(super) fn plays(&self, recording: &Recording, site: usize) -> bool {
        match recording.sites[site].outer {
            Some(outer) => self.runs_subagent(outer) && self.plays(recording, outer),
            None => true,
        }
    }

    pub(super) fn reply_at(&self, model_site: usize) -> Option<&Message> {
        self.replies.get(&model_site)
    }

    pub(super) fn requests_at(&self, model_site: usize) -> Vec<ToolRequest> {
        let reply = self.replies.get(&model_site);
        reply.map(replies::requests_in).unwrap_or_default()
    }

    pub(super) fn request_for(&self, tool_site: usize) -> Option<&ToolRequest> {
        self.requests.get(&tool_site)
    }

    pub(super) fn is_answer(&self, request: &ToolRequest) -> bool {
        self.answer_tools.contains(&request.name)
    }

    /// The arguments that the tool would get.
    pub(super) fn arguments_of(&self, request: &ToolRequest) -> Value {
        let mut arguments = request.arguments.clone();
        if let Value::Object(fields) = &mut arguments {
            fields.retain(|name, _| !self.removed_arguments.contains(name));
        }
        arguments
    }

    /// A text that is equal for requests that lead to the same call.
    pub(super) fn signature(&self, recording: &Recording, request: &ToolRequest) -> String {
        recording.tool_signature(&request.name, &self.arguments_of(request))
    }

    /// True if the reply asks for just the calls that the recorded reply did, in any order.
    pub(super) fn has_recorded_requests(
        &self,
        recording: &Recording,
        model_site: usize,
        reply: &Message,
    ) -> bool {
        let signatures = |requests: Vec<ToolRequest>| {
            let mut signatures: Vec<String> = requests
                .iter()
                .map(|request| self.signature(recording, request))
                .collect();
            signatures.sort_unstable();
            signatures
        };
        signatures(self.requests_at(model_site)) == signatures(replies::requests_in(reply))
    }
}

fn reply_at(recording: &Recording, site: usize) -> Message {
    let prompt_index = recording.prompt_index(site);
    match prompt_index.and_then(|index| recording.prompts.reply(index)) {
        Some(reply) => reply.clone(),
        None => replies::from_genai(&recording.sites[site].step.messages),
    }
}
