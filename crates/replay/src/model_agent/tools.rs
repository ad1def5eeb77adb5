//! Gives a recording's prompts the definitions of their tools, where the record lacks them.

mod file;
mod inference;

use std::collections::BTreeSet;

use serde::Serialize;
use serde_json::{Value, json};
use untaken_assembly::fixture::StepRequest;
use untaken_conversation::{Block, ToolDefinition};

pub use self::file::{ToolsFileError, parse_tools};
pub use self::inference::SeenCall;
use super::ModelSetup;
use crate::recording::Recording;

/// Where the definitions came from. If they came from several places, it is the least reliable.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum ToolOrigin {
    Recorded,
    File,
    /// Names and arguments come from the calls that were seen. There are no descriptions, and a tool
    /// that was never called is not offered.
    Inferred,
}

pub(super) struct CompletedTools {
    pub(super) origin: ToolOrigin,
    /// These were left out.
    pub(super) hosted_tools: BTreeSet<String>,
}

pub(super) fn complete(recording: &mut Recording, setup: &ModelSetup) -> CompletedTools {
    let inferred = inference::infer(calls_in(recording).iter().chain(&setup.seen_calls));
    let mut completed = CompletedTools {
        origin: ToolOrigin::Recorded,
        hosted_tools: BTreeSet::new(),
    };
    // A sender that records definitions leaves them out only for a call that offered no tools.
    let records_tools = recording.prompts.has_tools();
    recording.prompts.map_tools(|recorded| {
        let mut tools = match (recorded, &setup.tools) {
            (Some(tools), _) => tools,
            (None, _) if records_tools => Vec::new(),
            (None, Some(tools)) => completed.take(tools, ToolOrigin::File),
            (None, None) => completed.take(&inferred, ToolOrigin::Inferred),
        };
        let hosted = tools.extract_if(.., |tool| tool.is_hosted);
        completed.hosted_tools.extend(hosted.map(|tool| tool.name));
        for tool in &mut tools {
            // Some senders record only the names.
            if tool.parameters.is_null() && tool.description.is_none() {
                completed.define(tool, setup.tools.as_deref().unwrap_or_default(), &inferred);
            }
        }
        tools
    });
    list_offered_tools(recording);
    completed
}

impl CompletedTools {
    fn take(&mut self, tools: &[ToolDefinition], origin: ToolOrigin) -> Vec<ToolDefinition> {
        self.origin = self.origin.max(origin);
        tools.to_vec()
    }

    fn define(
        &mut self,
        tool: &mut ToolDefinition,
        file: &[ToolDefinition],
        inferred: &[ToolDefinition],
    ) {
        let is_same = |other: &&ToolDefinition| other.name == tool.name;
        if let Some(definition) = file.iter().find(is_same) {
            self.origin = self.origin.max(ToolOrigin::File);
            tool.clone_from(definition);
            return;
        }
        self.origin = ToolOrigin::Inferred;
        tool.parameters = match inferred.iter().find(is_same) {
            Some(definition) => definition.parameters.clone(),
            None => json!({ "type": "object", "properties": {} }),
        };
    }
}

/// The calls in the recording's messages, which include those of the conversation's earlier runs.
fn calls_in(recording: &Recording) -> Vec<SeenCall> {
    let messages = recording.prompts.messages().iter();
    let mut calls = Vec::new();
    for block in messages.flat_map(|message| &message.blocks) {
        if let Block::ToolCall {
            name, arguments, ..
        } = block
        {
            calls.push(SeenCall {
                name: name.clone(),
                arguments: arguments.clone(),
            });
        }
    }
    calls
}

/// A step's own list of tools says which of them can be substituted for its choice.
fn list_offered_tools(recording: &mut Recording) {
    for index in 0..recording.sites.len() {
        let prompt_index = recording.prompt_index(index);
        let Some(tools) = prompt_index.and_then(|prompt| recording.prompts.tools(prompt)) else {
            continue;
        };
        let names = tools.iter().map(|tool| Value::from(tool.name.as_str()));
        if let StepRequest::Model(request) = &mut recording.sites[index].step.asked {
            request.tools = Some(names.collect());
        }
    }
}
