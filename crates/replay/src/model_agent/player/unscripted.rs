//! Goes on with an agent's loop after the model has made another choice than the recorded one.
//!
//! The loop ends at a reply that calls no tool. The user's later messages answered another
//! conversation, so they are not sent. If the recorded run still had something at stake after that
//! point, the rollout is undecided.

use std::ops::Range;

use untaken_assembly::fixture::StepRequest;
use untaken_conversation::{Block, Message, Prompt, Speaker};
use untaken_vocabulary::Status;

use super::{Cursor, Halt, LoopEnd, Player};
use crate::model_agent::prompt_change::is_instruction;
use crate::model_agent::replies::{ToolRequest, requests_in, text_of};
use crate::model_agent::rewrites::{find_result, result_block};
use crate::protocol::{StepResult, ToolCall};
use crate::reasons::UnsupportedReason;
use crate::site::{Site, SiteKind};

/// The loop may make this many more model calls than the rest of the recorded loop has steps.
const MAX_EXTRA_MODEL_CALLS: usize = 10;

impl Player<'_, '_> {
    /// `reply` is what the model answered at the cursor.
    pub(super) fn play_unscripted(
        &mut self,
        cursor: Cursor<'_>,
        mut reply: Message,
    ) -> Result<LoopEnd, Halt> {
        self.has_left_script = true;
        let writes_before = self.rollout.write_count();
        let parent = self.recording.sites[cursor.site].loop_path();
        let mut prompt = self.whole_prompt_at(cursor.site)?;
        // A choice that was forced held for one call, and would keep the loop from ending.
        prompt
            .parameters
            .retain(|name, value| name != "tool_choice" || value.is_string());

        for _ in 0..cursor.later.len() + MAX_EXTRA_MODEL_CALLS {
            let requests = requests_in(&reply);
            if requests
                .iter()
                .all(|request| self.script.is_answer(request))
            {
                let has_written = self.rollout.write_count() > writes_before;
                return self.end_with_reply(cursor, text_of(&reply), has_written);
            }
            prompt.messages.push(reply);

            let mut blocks = Vec::new();
            for request in &requests {
                blocks.push(self.answer_request(cursor, request, &mut prompt)?);
            }
            prompt.messages.push(Message {
                role: Speaker::Tool,
                blocks,
            });
            reply = self.call_unrecorded_model(parent, &prompt)?;
        }
        Err(self.stop(UnsupportedReason::ModelNeverReplied))
    }

    fn whole_prompt_at(&mut self, site: usize) -> Result<Prompt, Halt> {
        match self.agent.prepared.whole_prompt_at(site) {
            Ok(mut prompt) => {
                self.rewrites.apply(&mut prompt);
                Ok(prompt)
            }
            Err(missing) => Err(self.stop(UnsupportedReason::PromptNotRecorded(missing))),
        }
    }

    /// Makes the call, and returns its result as the model is to be shown it.
    fn answer_request(
        &mut self,
        cursor: Cursor<'_>,
        request: &ToolRequest,
        prompt: &mut Prompt,
    ) -> Result<Block, Halt> {
        let mut offered = prompt.tools.iter().flatten();
        if !offered.any(|tool| tool.name == request.name) {
            return Err(self.stop(UnsupportedReason::ToolNotOffered));
        }

        let origin = &self.recording.sites[cursor.site];
        let same_call = self.find_same_call(origin, request);
        let subagent = same_call.filter(|&site| self.script.runs_subagent(site));
        let mut path = self.next_path(origin.loop_path(), &request.name);
        if let Some(site) = subagent {
            path.clone_from(&self.recording.sites[site].step.site);
        }
        let mut call = ToolCall {
            arguments: self.script.arguments_of(request),
            effect: self.agent.prepared.effect_of(&request.name),
            subagent: subagent.is_some(),
            ..ToolCall::default()
        };
        if let Some(site) = same_call
            && let StepRequest::Tool {
                arguments, denied, ..
            } = &self.recording.sites[site].step.asked
        {
            call.arguments = arguments.clone();
            call.denied = *denied;
        }

        let result = self.call_tool(&path, request.id.clone(), call, same_call)?;
        let Some(site) = subagent.or(self.rollout.last_site()) else {
            return Ok(result_block(request, &result));
        };
        self.show_recorded_call(site, request, &result, prompt)
    }

    /// A recorded call of the same loop and turn, for which the model made the same request.
    fn find_same_call(&self, origin: &Site, request: &ToolRequest) -> Option<usize> {
        let signature = self.script.signature(self.recording, request);
        let mut sites = self.script.loop_in(origin.outer).iter().copied();
        sites.find(|&site| {
            self.recording.sites[site].turn == origin.turn
                && self.script.request_for(site).is_some_and(|recorded| {
                    recorded.name == request.name
                        && self.script.signature(self.recording, recorded) == signature
                })
        })
    }

    /// Uses what the record shows of the next model call after a tool call: the exact form of the
    /// result, and the other instructions and tools that a handoff brings.
    fn show_recorded_call(
        &mut self,
        site: usize,
        request: &ToolRequest,
        result: &StepResult,
        prompt: &mut Prompt,
    ) -> Result<Block, Halt> {
        let recorded = &self.recording.sites[site];
        if *result != recorded.recorded_result() {
            return Ok(result_block(request, result));
        }

        let loop_sites = self.script.loop_in(recorded.outer).iter().copied();
        let (before, after): (Vec<usize>, Vec<usize>) = loop_sites
            .filter(|&other| self.recording.sites[other].kind == SiteKind::Model)
            .partition(|&other| other < site);
        let mut shown_block = None;
        if let Some(next) = after.first().and_then(|&next| self.prompt_at(next)) {
            let recorded_request = self.script.request_for(site);
            let place = recorded_request.and_then(|request| find_result(&next, request));
            shown_block =
                place.map(|place| next.messages[place.message].blocks[place.block].clone());
            if let Some(previous) = before.last().and_then(|&previous| self.prompt_at(previous)) {
                hand_over(prompt, &previous, next);
            }
        }

        match shown_block {
            Some(Block::ToolResult {
                name,
                content,
                is_error,
                ..
            }) if !content.is_null() => {
                let id = request.id.clone();
                Ok(Block::ToolResult {
                    id,
                    name,
                    content,
                    is_error,
                })
            }
            _ if self.agent.prepared.steps_without_result.contains(&site) => {
                let site = recorded.key.clone();
                Err(self.stop(UnsupportedReason::ValueNotRecorded { site }))
            }
            _ => Ok(result_block(request, result)),
        }
    }

    /// Ends the loop, if the record does not have more at stake than the rollout has got to.
    fn end_with_reply(
        &mut self,
        cursor: Cursor<'_>,
        text: String,
        has_written: bool,
    ) -> Result<LoopEnd, Halt> {
        let unplayed = self.sites_after_recorded_reply(cursor);
        let sites = &self.recording.sites;
        let has_later_write = sites[unplayed.clone()].iter().any(Site::is_write);
        if has_later_write && !self.rollout.was_bad_before(unplayed.start) {
            return Err(self.stop(UnsupportedReason::RecordGoesOn));
        }

        let origin = &sites[cursor.site];
        let last = cursor.later.last().map_or(origin, |&last| &sites[last]);
        let failed_in_loop = unplayed.is_empty() && last.step.error.is_some();
        let mut later_turns = self.recording.turns[self.turn..].iter();
        if later_turns.any(|turn| turn.status == Status::Failed)
            && origin.outer.is_none()
            && !failed_in_loop
            && self.rollout.is_judged_by_status()
        {
            return Err(self.stop(UnsupportedReason::FailedInCode));
        }

        if !has_written && sites[cursor.site..unplayed.end].iter().any(Site::is_write) {
            self.agent.count_reply_in_place_of_write();
        }
        let status = match self.recording.turns[self.turn].status {
            Status::Unknown => Status::Unknown,
            _ => Status::Success,
        };
        Ok(LoopEnd::Replied { text, status })
    }

    /// The rest of the recorded loop after its first reply in words, from the cursor on.
    fn sites_after_recorded_reply(&self, cursor: Cursor<'_>) -> Range<usize> {
        let sites = &self.recording.sites;
        let last = cursor.later.last().copied().unwrap_or(cursor.site);
        let end = (last + sites[last].step.overlaps + 1).min(sites.len());
        let is_reply_in_words = |&site: &usize| {
            sites[site].kind == SiteKind::Model
                && sites[site].step.error.is_none()
                && self.script.requests_at(site).is_empty()
        };
        let mut rest = std::iter::once(cursor.site).chain(cursor.later.iter().copied());
        match rest.find(is_reply_in_words) {
            Some(reply) => reply + 1..end,
            None => end..end,
        }
    }
}

/// Gives the prompt whatever changed between two recorded calls, apart from the history.
fn hand_over(prompt: &mut Prompt, previous: &Prompt, next: Prompt) {
    let instructions_of = |prompt: &Prompt| -> Vec<Message> {
        let leading = prompt.messages.iter().take_while(|&m| is_instruction(m));
        leading.cloned().collect()
    };
    let instructions = instructions_of(&next);
    if instructions != instructions_of(previous) {
        let old_count = instructions_of(prompt).len();
        prompt.messages.splice(..old_count, instructions);
    }
    if next.tools != previous.tools {
        prompt.tools = next.tools;
    }
    if next.model != previous.model {
        prompt.model = next.model;
    }
}
