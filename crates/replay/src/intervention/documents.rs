//! Changes a retrieved document that is no step of its own, by editing the prompts that hold it.

use serde_json::Value;
use untaken_conversation::Document;
use untaken_model::Run;
use untaken_vocabulary::PromptEdit;

use crate::error::InputError;
use crate::pasted::edits_for_new_text;
use crate::recording::Recording;

pub(super) struct DocumentChange {
    /// The first model call whose prompt changes.
    pub(super) first_site: usize,
    pub(super) edits: Vec<PromptEdit>,
}

/// `name` is a document's, or a retrieval's, which stands for all the documents in the prompts. If
/// there are several, the first becomes `value` and the others go. Only the model calls from the site
/// `start` on are looked at. Returns `None` if the name is not known.
pub(super) fn change(
    recording: &Recording,
    name: &str,
    value: Option<&Value>,
    start: usize,
) -> Result<Option<DocumentChange>, InputError> {
    let runs = recording.turns.iter().filter_map(|turn| turn.rows.as_ref());
    let retrievals: Vec<&str> = runs.flat_map(retrieval_names).collect();
    let means_all = retrievals.contains(&name);
    if means_all && retrievals.iter().any(|other| *other != name) {
        return Err(InputError::AmbiguousRetrieval { name: name.into() });
    }

    let mut new_text = match value {
        Some(Value::String(text)) => text.clone(),
        Some(other) => other.to_string(),
        None => String::new(),
    };
    let mut seen: Vec<&Document> = Vec::new();
    let mut change: Option<DocumentChange> = None;
    for site in start..recording.sites.len() {
        let Some(index) = recording.prompt_index(site) else {
            continue;
        };
        for document in recording.prompts.documents(index) {
            if seen.contains(&document) || !(means_all || is_named(&document.name, name)) {
                continue;
            }
            seen.push(document);
            let prompt = recording.exchange(site).map(|exchange| exchange.prompt);
            let old_text = document.text.as_deref().unwrap_or_default();
            let edits = edits_for_new_text(&prompt.unwrap_or_default(), old_text, &new_text);
            if edits.is_empty() {
                let name = document.name.clone();
                return Err(InputError::DocumentNotInPrompt { name });
            }
            new_text.clear();
            let first = DocumentChange {
                first_site: site,
                edits: Vec::new(),
            };
            change.get_or_insert(first).edits.extend(edits);
        }
    }
    if means_all && change.is_none() {
        return Err(InputError::DocumentNotInPrompt { name: name.into() });
    }
    Ok(change)
}

fn retrieval_names(run: &Run) -> impl Iterator<Item = &str> {
    let retrievals = run
        .decisions
        .iter()
        .filter(|decision| decision.is_retrieval());
    retrievals.map(|decision| decision.name.as_str())
}

/// A document that is named by a path or a URL also goes by the last part of that.
pub(crate) fn is_named(document_name: &str, typed: &str) -> bool {
    document_name == typed || document_name.rsplit('/').next() == Some(typed)
}
