//! Asks the engine about a model call, and sends it to the endpoint if the engine says so.

use serde_json::{Value, json};
use untaken_assembly::fixture::{ModelRequest, StepRequest};
use untaken_conversation::{Message, Prompt};

use super::{Halt, Player};
use crate::model_agent::endpoint::{Reply, SendError};
use crate::model_agent::prompt_change::PromptChange;
use crate::model_agent::replies::{from_genai, give_unique_ids, to_genai};
use crate::protocol::{Answer, Question, StepResult};
use crate::reasons::UnsupportedReason;

impl Player<'_, '_> {
    /// Returns `None` if the call keeps its recorded reply.
    pub(super) fn call_recorded_model(&mut self, site: usize) -> Result<Option<Message>, Halt> {
        let recorded = &self.recording.sites[site];
        let path = &recorded.step.site;
        let StepRequest::Model(request) = &recorded.step.asked else {
            return Ok(None);
        };

        let answer = self.rollout.ask(path, question_for(request));
        if let Some(result) = answer.supplied_result() {
            let is_recorded = result == recorded.recorded_result();
            let reply = match self.script.reply_at(site) {
                Some(reply) if is_recorded => reply.clone(),
                _ => from_genai(&result.messages),
            };
            if self.telemetry.is_some() {
                self.note_supplied_reply(site, &Reply::without_usage(reply.clone()));
            }
            return Ok((!is_recorded).then_some(reply));
        }

        let change = live_change(answer)?;
        let recorded_prompt = match self.agent.prepared.whole_prompt_at(site) {
            Ok(prompt) => prompt,
            Err(missing) => {
                self.rollout.correct_model_calls(0);
                return Err(self.stop(UnsupportedReason::PromptNotRecorded(missing)));
            }
        };
        let mut prompt = recorded_prompt.clone();
        self.rewrites.apply(&mut prompt);
        let edits_applied = change.apply(&mut prompt);

        let reply = self.send(path, &prompt, edits_applied)?;
        if prompt == recorded_prompt {
            self.agent.count_unchanged_request(site, &reply);
        }
        Ok(Some(reply))
    }

    /// `prompt` is without the rollout's interventions, which the engine gives anew for each call.
    pub(super) fn call_unrecorded_model(
        &mut self,
        parent: &str,
        prompt: &Prompt,
    ) -> Result<Message, Halt> {
        let path = self.next_path(parent, "unrecorded model call");
        let answer = self
            .rollout
            .ask(&path, question_for(&ModelRequest::default()));
        let mut prompt = prompt.clone();
        let edits_applied = live_change(answer)?.apply(&mut prompt);
        self.send(&path, &prompt, edits_applied)
    }

    fn send(&mut self, path: &str, prompt: &Prompt, edits_applied: usize) -> Result<Message, Halt> {
        let sent = self.agent.endpoint.send(prompt);
        self.rollout.correct_model_calls(sent.attempts);
        let mut reply = match sent.result {
            Ok(reply) => reply,
            Err(SendError::Rejected(error)) => return Err(Halt::Fatal(error)),
            Err(SendError::Undecided(reason)) => return Err(self.stop(reason)),
        };

        give_unique_ids(&mut reply.message, &prompt.messages);
        self.note_model_call(prompt, &reply);
        let result = StepResult {
            messages: json!([to_genai(&reply.message)]),
            edits_applied: Some(edits_applied),
            ..StepResult::default()
        };
        self.rollout.tell(path, result);
        Ok(reply.message)
    }

    /// While the prompts are as recorded, this takes no time for the history that they repeat.
    fn note_supplied_reply(&mut self, site: usize, reply: &Reply) {
        let recorded_index = if self.rewrites.is_empty() {
            self.recording.prompt_index(site)
        } else {
            None
        };
        let prompts = &self.recording.prompts;
        let continued = recorded_index.and_then(|index| prompts.continued_prompt(index));
        let is_added = match (&mut self.telemetry, continued) {
            (Some(telemetry), Some(continued)) => {
                telemetry.try_add_continued_call(&continued, reply)
            }
            _ => false,
        };
        if !is_added {
            let prompt = self.prompt_at(site).unwrap_or_default();
            self.note_model_call(&prompt, reply);
        }
        if let Some(telemetry) = &mut self.telemetry
            && let Some(index) = recorded_index
        {
            telemetry.note_recorded_prompt(index);
        }
    }

    fn note_model_call(&mut self, prompt: &Prompt, reply: &Reply) {
        if let Some(telemetry) = &mut self.telemetry {
            telemetry.add_model_call(prompt, reply);
        }
    }
}

fn live_change(answer: Answer) -> Result<PromptChange, Halt> {
    match answer {
        Answer::Live {
            model,
            instructions,
            edits,
        } => Ok(PromptChange {
            model,
            instructions,
            edits,
        }),
        _ => Err(Halt::Stopped),
    }
}

/// The engine compares a question with the recorded request to find changes in the agent's code.
/// No code runs here, so the question is the recorded request itself.
fn question_for(request: &ModelRequest) -> Question {
    let prompts = request.prompts.iter().flatten();
    let messages = prompts.map(|text| json!({ "role": "user", "parts": text }));
    Question::Model {
        model: Some(request.model.clone()),
        instructions: json!(request.instructions),
        messages: Value::from_iter(messages),
        tools: json!(request.tools),
        parameters: json!(request.parameters),
    }
}
