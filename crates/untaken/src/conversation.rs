//! Loads a conversation through its parts, for `show --content` and for MCP.

use untaken_conversation::Conversation;
use untaken_model::{Run, RunPrefix};
use untaken_service::{ConversationOptions, GetConversation};

use crate::backend::Backend;
use crate::error::Result;

/// The conversation of as many of a session's runs as are read together.
pub(crate) struct LoadedRuns {
    pub(crate) runs: Vec<Run>,
    pub(crate) conversation: Conversation,
    /// Stands for the ledger's entry for this reading.
    pub(crate) ticket: String,
    /// The options that load the session's later runs, if it has more.
    pub(crate) later: Option<ConversationOptions>,
}

pub(crate) fn load_runs(
    backend: &Backend,
    id: &RunPrefix,
    mut options: ConversationOptions,
) -> Result<LoadedRuns> {
    // Each request builds the conversation again, so the parts should be few.
    options.limit = Some(usize::MAX);
    let mut conversation = Conversation::default();
    let last_reading = loop {
        let mut reading = backend.execute(GetConversation {
            id: id.clone(),
            options: options.clone(),
        })?;
        conversation.entries.append(&mut reading.part.entries);
        conversation
            .model_calls
            .append(&mut reading.part.model_calls);
        match options.after(&reading) {
            Some(next) if reading.part.next_entry.is_some() => options = next,
            _ => break reading,
        }
    };

    Ok(LoadedRuns {
        runs: backend.read_runs(&last_reading.runs)?,
        conversation,
        later: options.after(&last_reading),
        ticket: last_reading.ticket,
    })
}
