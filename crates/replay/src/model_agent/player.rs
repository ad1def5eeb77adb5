//! Plays one rollout, asking the engine at each step as an SDK would.
//!
//! For as long as the model asks for the recorded calls, the player follows the script. Each model
//! call then has its own recorded prompt, with the rollout's changes carried into it. Once the model
//! asks for something else, [`unscripted`] goes on from that prompt.

mod model_calls;
mod unscripted;

use std::collections::HashMap;

use untaken_assembly::fixture::StepRequest;
use untaken_conversation::{Message, Prompt};
use untaken_vocabulary::Status;

use super::ModelAgent;
use super::replies::{requests_in, text_of};
use super::rewrites::Rewrites;
use super::script::Script;
use super::telemetry::TurnTelemetry;
use crate::error::ReplayError;
use crate::protocol::{Answer, Question, StepResult, ToolCall};
use crate::reasons::UnsupportedReason;
use crate::recording::Recording;
use crate::rollout::Rollout;
use crate::site::SiteKind;

pub(super) struct Player<'p, 'r> {
    agent: &'p ModelAgent<'p>,
    script: &'p Script,
    recording: &'r Recording,
    rollout: &'p mut Rollout<'r>,
    /// The index of the current turn.
    turn: usize,
    rewrites: Rewrites,
    /// True once the model, or a sub-agent's model, has asked for other calls than the recorded ones.
    has_left_script: bool,
    /// How often each path, without its number, has been asked about in this turn.
    path_counts: HashMap<String, u32>,
    /// `None` unless the rollout is for a gate.
    telemetry: Option<TurnTelemetry>,
}

/// Why a rollout goes no further.
enum Halt {
    /// The rollout has been told why.
    Stopped,
    /// No rollout can be played.
    Fatal(ReplayError),
}

/// How an agent's loop came to its end.
enum LoopEnd {
    AsRecorded,
    /// The model ended the loop with a reply of its own.
    Replied {
        text: String,
        status: Status,
    },
}

/// A recorded step, with the steps that follow it in its loop.
#[derive(Clone, Copy)]
struct Cursor<'s> {
    site: usize,
    later: &'s [usize],
}

impl<'p, 'r> Player<'p, 'r> {
    pub(super) fn play(
        agent: &'p ModelAgent<'p>,
        rollout: &'p mut Rollout<'r>,
    ) -> Result<(), ReplayError> {
        let mut player = Self {
            agent,
            script: &agent.prepared.script,
            recording: rollout.recording(),
            rollout,
            turn: 0,
            rewrites: Rewrites::default(),
            has_left_script: false,
            path_counts: HashMap::new(),
            telemetry: None,
        };
        player.rollout.pass_over_code();
        player.begin_turn();
        match player.play_loop(None) {
            Ok(LoopEnd::AsRecorded) => player.end_turns_before(player.recording.turns.len()),
            Ok(LoopEnd::Replied { status, .. }) => {
                player.export();
                player.rollout.end_last_turn(status);
            }
            Err(Halt::Stopped) => player.export(),
            Err(Halt::Fatal(error)) => return Err(error),
        }
        Ok(())
    }

    fn begin_turn(&mut self) {
        self.path_counts.clear();
        let start = self.rollout.next_turn().filter(|start| start.export);
        self.telemetry = start.map(|start| TurnTelemetry::new(&start));
    }

    fn end_turns_before(&mut self, next_turn: usize) {
        while self.turn < next_turn {
            self.export();
            self.rollout
                .end_turn(self.recording.turns[self.turn].status);
            self.turn += 1;
            self.begin_turn();
        }
    }

    fn export(&mut self) {
        if let Some(telemetry) = self.telemetry.take() {
            self.rollout.add_json_export(telemetry.into_request());
        }
    }

    /// `outer` is the tool call that ran a sub-agent, or `None` for the run's own loop.
    fn play_loop(&mut self, outer: Option<usize>) -> Result<LoopEnd, Halt> {
        let sites = self.script.loop_in(outer);
        for (position, &site) in sites.iter().enumerate() {
            let cursor = Cursor {
                site,
                later: &sites[position + 1..],
            };
            let recorded = &self.recording.sites[site];
            self.end_turns_before(recorded.turn);
            match recorded.kind {
                SiteKind::Model => {
                    if let Some(end) = self.play_model_call(cursor)? {
                        return Ok(end);
                    }
                }
                SiteKind::Tool => {
                    let result = self.call_recorded_tool(site)?;
                    self.carry_result(cursor, &result)?;
                }
                _ => {
                    let result = self.observe(site)?;
                    self.carry_result(cursor, &result)?;
                }
            }
        }
        Ok(LoopEnd::AsRecorded)
    }

    /// Returns `None` if the loop goes on with the next recorded step.
    fn play_model_call(&mut self, cursor: Cursor<'_>) -> Result<Option<LoopEnd>, Halt> {
        let next_call = self.later_model_calls(cursor).next();
        // A call that failed and was made again is the provider's doing, and not a decision.
        if self.recording.sites[cursor.site].step.error.is_some() && next_call.is_some() {
            self.rollout.pass_over(cursor.site);
            return Ok(None);
        }
        let Some(reply) = self.call_recorded_model(cursor.site)? else {
            return Ok(None);
        };

        let has_recorded_requests = self.recording.sites[cursor.site].step.error.is_none()
            && self
                .script
                .has_recorded_requests(self.recording, cursor.site, &reply);
        if has_recorded_requests && self.carry_words(cursor, &reply) {
            // The tool calls and the later prompts have the recorded ids, and not the new reply's.
            if let Some(telemetry) = &mut self.telemetry
                && let Some(recorded) = self.script.reply_at(cursor.site)
                && !requests_in(recorded).is_empty()
            {
                telemetry.replace_last_reply(recorded);
            }
            return Ok(None);
        }
        self.play_unscripted(cursor, reply).map(Some)
    }

    /// Carries the words of a reply that makes the recorded calls into the later prompts. Returns
    /// false if the recorded steps that follow cannot be taken to follow these words too.
    fn carry_words(&mut self, cursor: Cursor<'_>, reply: &Message) -> bool {
        let Some(recorded) = self.script.reply_at(cursor.site) else {
            return false;
        };
        let ends_turn = requests_in(reply).is_empty();
        if ends_turn && self.has_left_script {
            return false;
        }
        if text_of(recorded) == text_of(reply) {
            return true;
        }

        let next_call = self.later_model_calls(cursor).next();
        // What the code did next may have depended on the words, as when it runs a command in them.
        if ends_turn && self.has_code_call_before(cursor, next_call) {
            return false;
        }
        let next_prompt = next_call.and_then(|site| self.prompt_at(site));
        let is_carried =
            next_prompt.is_some_and(|next| self.rewrites.change_words(&next, recorded, reply));
        if ends_turn && is_carried {
            self.rollout.note_reused_turn();
        }
        is_carried || !ends_turn
    }

    fn has_code_call_before(&self, cursor: Cursor<'_>, end: Option<usize>) -> bool {
        let mut between = cursor.later.iter().take_while(|&&site| Some(site) != end);
        between.any(|&site| self.recording.sites[site].kind == SiteKind::Tool)
    }

    fn call_recorded_tool(&mut self, site: usize) -> Result<StepResult, Halt> {
        let recorded = &self.recording.sites[site];
        let StepRequest::Tool {
            arguments,
            effect,
            denied,
        } = &recorded.step.asked
        else {
            return Ok(recorded.recorded_result());
        };
        let call = ToolCall {
            arguments: arguments.clone(),
            effect: *effect,
            denied: *denied,
            subagent: self.script.runs_subagent(site),
            ..ToolCall::default()
        };
        let id = self
            .script
            .request_for(site)
            .and_then(|request| request.id.clone());
        self.next_path(recorded.parent_path(), &recorded.name);
        self.call_tool(&recorded.step.site, id, call, Some(site))
    }

    /// `site` is the recorded call, if this one is known to be the same.
    fn call_tool(
        &mut self,
        path: &str,
        id: Option<String>,
        call: ToolCall,
        site: Option<usize>,
    ) -> Result<StepResult, Halt> {
        let is_denied = call.denied;
        let span = self
            .telemetry
            .as_mut()
            .map(|telemetry| telemetry.begin_tool_call(path, id, &call));

        let answer = self.rollout.ask(path, Question::Tool(call));
        let result = match (answer.supplied_result(), answer, site) {
            (Some(result), ..) => result,
            (None, Answer::Pause, Some(site)) if is_denied => {
                self.recording.sites[site].recorded_result()
            }
            (None, Answer::Live { .. }, Some(site)) => self.run_subagent(path, site)?,
            _ => return Err(Halt::Stopped),
        };
        if let Some(span) = span
            && let Some(telemetry) = &mut self.telemetry
        {
            telemetry.end_tool_call(span, &result);
        }
        Ok(result)
    }

    /// The sub-agent's last reply is the result of the tool that ran it.
    fn run_subagent(&mut self, path: &str, site: usize) -> Result<StepResult, Halt> {
        let result = match self.play_loop(Some(site))? {
            LoopEnd::AsRecorded => self.recording.sites[site].recorded_result(),
            LoopEnd::Replied { text, .. } => serde_json::Value::from(text).into(),
        };
        self.rollout.tell(path, result.clone());
        Ok(result)
    }

    fn observe(&mut self, site: usize) -> Result<StepResult, Halt> {
        let step = &self.recording.sites[site].step;
        let question = Question::Context {
            simulated: false,
            value: None,
            query: step.query.clone(),
        };
        let answer = self.rollout.ask(&step.site, question);
        answer.supplied_result().ok_or(Halt::Stopped)
    }

    /// If a step's result is not the recorded one, carries it into the later prompts.
    fn carry_result(&mut self, cursor: Cursor<'_>, result: &StepResult) -> Result<(), Halt> {
        let recorded = &self.recording.sites[cursor.site];
        if *result == recorded.recorded_result() {
            return Ok(());
        }
        let is_carried = self
            .agent
            .prepared
            .carry_result(&mut self.rewrites, cursor.site, result);
        let is_last = self.later_model_calls(cursor).next().is_none();
        if is_carried || (is_last && !self.rollout.has_changed(cursor.site)) {
            return Ok(());
        }
        Err(self.stop(UnsupportedReason::ChangeNotInPrompt {
            site: recorded.key.clone(),
        }))
    }

    fn later_model_calls<'s>(
        &self,
        cursor: Cursor<'s>,
    ) -> impl Iterator<Item = usize> + use<'s, 'r> {
        let sites = &self.recording.sites;
        let later = cursor.later.iter().copied();
        later.filter(|&site| sites[site].kind == SiteKind::Model)
    }

    /// The recorded prompt, with the rollout's changes so far.
    fn prompt_at(&self, site: usize) -> Option<Prompt> {
        let mut prompt = self.agent.prepared.prompt_at(site)?;
        self.rewrites.apply(&mut prompt);
        Some(prompt)
    }

    /// Numbers the calls of each name as an SDK does.
    fn next_path(&mut self, parent: &str, name: &str) -> String {
        let path = format!("{parent}/{name}");
        let count = self.path_counts.entry(path.clone()).or_default();
        *count += 1;
        format!("{path}#{count}")
    }

    fn stop(&mut self, reason: UnsupportedReason) -> Halt {
        self.rollout.stop_as_unsupported(reason);
        Halt::Stopped
    }
}
