//! Asks one recorded model call again, and counts what the model chooses. No rollout is played, so
//! each try costs one call, and needs no result of any tool.

use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

use parking_lot::Mutex;
use untaken_conversation::{Exchange, Message, Prompt};

use super::ModelAgent;
use super::endpoint::{ModelEndpoint, SendError};
use super::prompt_change::PromptChange;
use super::replies::requests_in;
use crate::envelope::{ChoiceCounter, Envelope};
use crate::error::{InputError, MeasurementError, ReplayError};
use crate::reasons::{MissingPrompt, UnsupportedReason};

/// What came of asking one decision several times.
pub struct Answers {
    /// Its `site` is empty unless the exchange was asked through [`ModelAgent::ask_again`].
    pub envelope: Envelope,
    /// The replies, in no particular order. They are content, and must not be stored.
    pub replies: Vec<Message>,
    /// Why each undecided try gave no reply.
    pub failures: Vec<UnsupportedReason>,
}

/// Sends the exchange's prompt `times` times with the change, several at once, and tallies the
/// choices. `on_progress` is called after each try. If the endpoint is interrupted, the result has
/// the tries that had ended.
///
/// It is an error if the prompt is not whole, if none of the edits finds its target, or if the
/// endpoint rejects its first call. To give a prompt the tools that it lacks, take the exchange from
/// a [`super::ModelRecording`].
pub fn ask_again(
    endpoint: &ModelEndpoint,
    exchange: &Exchange,
    change: &PromptChange,
    times: u32,
    on_progress: &(dyn Fn() + Sync),
) -> Result<Answers, ReplayError> {
    let site = exchange.span_id.to_string();
    if let Some(&content) = exchange.missing.first() {
        let content = Some(content);
        return Err(MeasurementError::PromptNotRecorded(MissingPrompt { site, content }).into());
    }
    let mut prompt = exchange.prompt.clone();
    if change.apply(&mut prompt) == 0 && !change.edits.is_empty() {
        return Err(InputError::EditsNotInPrompt { site }.into());
    }

    let mut counter = choice_counter(exchange);
    let mut replies = Vec::new();
    let mut failures = Vec::new();
    for result in send_repeatedly(endpoint, &prompt, times, on_progress) {
        match result {
            Ok(reply) => {
                let names = tool_names(&reply);
                counter.add(Some(&as_strs(&names)));
                replies.push(reply);
            }
            Err(SendError::Undecided(reason)) => {
                counter.add(None);
                failures.push(reason);
            }
            Err(SendError::Rejected(error)) => return Err(error),
        }
    }
    let is_unchanged = prompt == exchange.prompt;
    Ok(Answers {
        envelope: counter.finish(String::new(), Some(exchange.span_id), is_unchanged),
        replies,
        failures,
    })
}

impl ModelAgent<'_> {
    /// Like [`ask_again`], for the model call at a site of the recording.
    pub fn ask_again(
        &self,
        site: usize,
        change: &PromptChange,
        times: u32,
        on_progress: &(dyn Fn() + Sync),
    ) -> Result<Answers, ReplayError> {
        let recording = &self.prepared.recording;
        self.prepared.check_can_send(site)?;
        let exchange = recording.exchange(site).ok_or(InputError::NoModelCall)?;
        let mut answers = ask_again(self.endpoint, &exchange, change, times, on_progress)?;
        answers.envelope.site.clone_from(&recording.sites[site].key);
        answers.envelope.span_id = recording.span_of_choice(site);
        if answers.envelope.unchanged {
            for reply in &answers.replies {
                self.count_unchanged_request(site, reply);
            }
        }
        Ok(answers)
    }
}

fn send_repeatedly(
    endpoint: &ModelEndpoint,
    prompt: &Prompt,
    times: u32,
    on_progress: &(dyn Fn() + Sync),
) -> Vec<Result<Message, SendError>> {
    let started = AtomicU32::new(0);
    let results = Mutex::new(Vec::new());
    let work = || {
        while started.fetch_add(1, Relaxed) < times {
            let result = endpoint.send(prompt).result;
            let is_rejected = matches!(result, Err(SendError::Rejected(_)));
            if endpoint.is_interrupted() {
                return;
            }
            results.lock().push(result.map(|reply| reply.message));
            if is_rejected {
                return;
            }
            on_progress();
        }
    };
    std::thread::scope(|scope| {
        for _ in 1..endpoint.concurrency().min(times as usize) {
            scope.spawn(work);
        }
        work();
    });
    results.into_inner()
}

fn choice_counter(exchange: &Exchange) -> ChoiceCounter {
    let tools = exchange.prompt.tools.iter().flatten();
    let offered: Vec<&str> = tools.map(|tool| tool.name.as_str()).collect();
    let recorded = exchange.reply.as_ref().map(tool_names);
    ChoiceCounter::new(&offered, recorded.as_deref().map(as_strs).as_deref())
}

fn tool_names(reply: &Message) -> Vec<String> {
    let requests = requests_in(reply).into_iter();
    requests.map(|request| request.name).collect()
}

fn as_strs(names: &[String]) -> Vec<&str> {
    names.iter().map(String::as_str).collect()
}
