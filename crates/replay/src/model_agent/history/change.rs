//! The change that is tried, and how it is made to the prompt of any run.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;
use untaken_conversation::{Exchange, Prompt};

use super::ChangeError;
use super::decisions::LoadedRun;
use super::instructions::NewInstructions;
use crate::intervention::{INSTRUCTIONS, Interventions, is_named};
use crate::pasted::{MIN_PASTED_BYTES, edits_for_new_text, edits_for_new_value, leaves_of};
use crate::site::SiteKind;

/// How many texts of one document are remembered. A document may be retrieved in many chunks.
const MAX_KNOWN_TEXTS: usize = 200;

#[derive(Clone, Debug, Default)]
pub struct HistoryChange {
    pub model: Option<String>,
    pub instructions: Option<String>,
    /// The new text of each document or observation, by its name. Empty text drops it.
    pub documents: BTreeMap<String, String>,
}

impl TryFrom<Interventions> for HistoryChange {
    type Error = ChangeError;

    fn try_from(interventions: Interventions) -> Result<Self, ChangeError> {
        let Interventions {
            resample,
            substitute,
            observe,
            context,
            drop,
            policy,
            model,
            from,
        } = interventions;
        let names_site = !resample.is_empty() || !substitute.is_empty() || !observe.is_empty();
        if names_site || policy.is_some() || from.is_some() {
            return Err(ChangeError::NotForHistory);
        }

        let mut documents = BTreeMap::new();
        for (name, value) in context {
            let text = match value {
                Value::String(text) => text,
                _ if name == INSTRUCTIONS => return Err(ChangeError::InstructionsNotText),
                other => other.to_string(),
            };
            documents.insert(name, text);
        }
        documents.extend(drop.into_iter().map(|name| (name, String::new())));
        if documents.is_empty() && model.is_none() {
            return Err(ChangeError::NoChange);
        }
        Ok(Self {
            model,
            instructions: documents.remove(INSTRUCTIONS),
            documents,
        })
    }
}

/// A change, with what the survey of the runs has learnt about it.
pub(super) struct PreparedChange {
    pub(super) change: HistoryChange,
    pub(super) instructions: Option<NewInstructions>,
    /// The texts of each changed document in any run. A later turn of a conversation still has a
    /// document in its history, although it did not retrieve it.
    known_texts: BTreeMap<String, BTreeSet<String>>,
    /// The changed documents that some prompt was seen to hold.
    pub(super) found_documents: BTreeSet<String>,
}

impl PreparedChange {
    pub(super) fn new(change: HistoryChange) -> Self {
        Self {
            change,
            instructions: None,
            known_texts: BTreeMap::new(),
            found_documents: BTreeSet::new(),
        }
    }

    /// Notes the changed documents in a prompt. Returns whether the change is likely to reach it.
    pub(super) fn survey(&mut self, run: &LoadedRun, exchange: &Exchange) -> bool {
        let mut is_reached = self.change.model.is_some() || self.change.instructions.is_some();
        for name in self.change.documents.keys() {
            let known = self.known_texts.entry(name.clone()).or_default();
            for text in texts_of(run, name) {
                if known.len() < MAX_KNOWN_TEXTS && text.trim().len() >= MIN_PASTED_BYTES {
                    known.insert(text.into());
                }
            }
            if self.replace_document(run, name, "", &mut exchange.prompt.clone()) {
                self.found_documents.insert(name.clone());
                is_reached = true;
            }
        }
        is_reached
    }

    /// Returns `None` if the change should reach the prompt and cannot be made in it.
    pub(super) fn apply(&self, run: &LoadedRun, exchange: &Exchange) -> Option<Prompt> {
        let mut prompt = exchange.prompt.clone();
        if self.change.model.is_some() {
            prompt.model.clone_from(&self.change.model);
        }
        if let Some(instructions) = &self.instructions
            && !instructions.apply(&mut prompt, &exchange.documents)
        {
            return None;
        }
        for (name, text) in &self.change.documents {
            self.replace_document(run, name, text, &mut prompt);
        }
        Some(prompt)
    }

    /// True if the run used a changed document. If no decision's prompt has its text, the document
    /// may still have reached them in another form, such as a summary.
    pub(super) fn is_used_by(&self, run: &LoadedRun) -> bool {
        self.change.documents.keys().any(|name| {
            let mut candidates = run.rows.candidates.iter();
            !texts_of(run, name).is_empty()
                || candidates.any(|candidate| {
                    candidate.is_document() && candidate.selected && is_named(&candidate.name, name)
                })
        })
    }

    /// Of several chunks, the first becomes the new text and the others go.
    fn replace_document(
        &self,
        run: &LoadedRun,
        name: &str,
        new: &str,
        prompt: &mut Prompt,
    ) -> bool {
        let known = self.known_texts.get(name).into_iter().flatten();
        let mut texts = texts_of(run, name);
        texts.extend(known.map(String::as_str));
        let mut seen = BTreeSet::new();
        texts.retain(|text| seen.insert(*text));

        let mut is_found = false;
        for old in texts {
            let edits = edits_for_new_text(prompt, old, if is_found { "" } else { new });
            is_found |= prompt.apply(&edits) > 0;
        }
        for site in &run.prepared.recording.sites {
            if site.kind == SiteKind::Context && site.name == name {
                let edits = edits_for_new_value(prompt, &site.step.value, &new.into());
                is_found |= prompt.apply(&edits.unwrap_or_default()) > 0;
            }
        }
        is_found
    }
}

/// The texts of the run's documents that have this name. An SDK records documents as the items of
/// an observation, and the longest text in an item is taken for its content.
fn texts_of<'r>(run: &'r LoadedRun, name: &str) -> Vec<&'r str> {
    let recording = &run.prepared.recording;
    let mut texts = Vec::new();
    for (index, site) in recording.sites.iter().enumerate() {
        let prompt = recording.prompt_index(index).into_iter();
        for document in prompt.flat_map(|prompt| recording.prompts.documents(prompt)) {
            if is_named(&document.name, name) {
                texts.extend(document.text.as_deref());
            }
        }
        if site.kind != SiteKind::Context {
            continue;
        }
        for item in site.step.value.as_array().into_iter().flatten() {
            let leaves = leaves_of(item).into_iter().filter_map(Value::as_str);
            if leaves.clone().any(|leaf| is_named(leaf, name)) {
                let contents = leaves.filter(|leaf| !is_named(leaf, name));
                let contents = contents.filter(|leaf| leaf.len() >= MIN_PASTED_BYTES);
                texts.extend(contents.max_by_key(|leaf| leaf.len()));
            }
        }
    }
    texts
}
