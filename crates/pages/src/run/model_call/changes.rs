//! Finds what differs between the prompts of two model calls.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use maud::{Markup, html};
use serde_json::Value;
use similar::{Algorithm, ChangeTag, DiffTag, TextDiff, capture_diff_slices_deadline};
use untaken_conversation::{
    Block, Exchange, Message, MissingContent, Prompt, Speaker, ToolDefinition,
};
use untaken_wording::{join_first_few, pluralize};

use crate::content::{FIRST_BUDGET, preview_of_json};

/// After this long, a diff settles for a correct answer that may not be the shortest.
const DIFF_TIMEOUT: Duration = Duration::from_millis(300);
/// The unchanged lines that are shown on each side of a change.
const CONTEXT_LINES: usize = 1;

pub(super) struct Changes<'e> {
    pub(super) sentences: Vec<String>,
    /// Empty if the instructions are the same.
    pub(super) instructions_diff: Markup,
    pub(super) added: Vec<&'e Message>,
    pub(super) dropped: Vec<&'e Message>,
}

impl<'e> Changes<'e> {
    /// Returns `None` if the messages of either call were not recorded.
    pub(super) fn between(earlier: &'e Exchange, later: &'e Exchange) -> Option<Self> {
        let mut missing = earlier.missing.iter().chain(&later.missing);
        if missing.any(|&kind| matches!(kind, MissingContent::Messages | MissingContent::Redacted))
        {
            return None;
        }
        let mut changes = Self {
            sentences: Vec::new(),
            instructions_diff: Markup::default(),
            added: Vec::new(),
            dropped: Vec::new(),
        };
        if !earlier.missing.is_empty() {
            let caveat = "The record of the earlier call is incomplete, so this may be too.";
            changes.sentences.push(caveat.into());
        }
        changes.compare_messages(&earlier.prompt, &later.prompt);
        changes.compare_settings(&earlier.prompt, &later.prompt);
        if let (Some(old), Some(new)) = (&earlier.prompt.tools, &later.prompt.tools) {
            changes.compare_tools(old, new);
        }
        changes.compare_instructions(&earlier.prompt, &later.prompt);
        Some(changes)
    }

    fn compare_messages(&mut self, earlier: &'e Prompt, later: &'e Prompt) {
        let [old, new] = [earlier, later].map(|prompt| {
            let messages = prompt.messages.iter();
            let turns = messages.filter(|message| !is_instructions(message));
            turns.collect::<Vec<_>>()
        });
        let [old_keys, new_keys] = [&old, &new].map(|messages| {
            let keys = messages
                .iter()
                .map(|message| serde_json::to_string(message).ok());
            keys.collect::<Vec<_>>()
        });

        let deadline = Some(Instant::now() + DIFF_TIMEOUT);
        for edit in capture_diff_slices_deadline(Algorithm::Myers, &old_keys, &new_keys, deadline) {
            if edit.tag() != DiffTag::Equal {
                self.dropped.extend(&old[edit.old_range()]);
                self.added.extend(&new[edit.new_range()]);
            }
        }
        let added = pluralize(self.added.len(), "message");
        let dropped = self.dropped.len();
        self.sentences
            .push(format!("{added} added, {dropped} dropped."));
    }

    fn compare_settings(&mut self, earlier: &Prompt, later: &Prompt) {
        if let (Some(old), Some(new)) = (&earlier.model, &later.model)
            && old != new
        {
            self.sentences
                .push(format!("The model changed from {old} to {new}."));
        }
        let describe = |value: Option<&Value>| value.map_or("not given".into(), preview_of_json);
        let names = earlier.parameters.keys().chain(later.parameters.keys());
        for name in names.collect::<BTreeSet<_>>() {
            let old = earlier.parameters.get(name);
            let new = later.parameters.get(name);
            if old != new {
                let sentence = format!("{name} was {}, and is {}.", describe(old), describe(new));
                self.sentences.push(sentence);
            }
        }
    }

    fn compare_tools(&mut self, earlier: &[ToolDefinition], later: &[ToolDefinition]) {
        let mut unmatched: BTreeMap<&str, &ToolDefinition> = earlier
            .iter()
            .map(|tool| (tool.name.as_str(), tool))
            .collect();
        let mut added = Vec::new();
        let mut redefined = Vec::new();
        for tool in later {
            match unmatched.remove(tool.name.as_str()) {
                None => added.push(tool.name.clone()),
                Some(old) if old != tool => redefined.push(tool.name.clone()),
                Some(_) => {}
            }
        }
        let dropped = unmatched.into_keys().map(String::from).collect();

        for (change, names) in [
            ("added", added),
            ("dropped", dropped),
            ("redefined", redefined),
        ] {
            if let Some(names) = join_first_few(names) {
                self.sentences.push(format!("Tools {change}: {names}."));
            }
        }
    }

    fn compare_instructions(&mut self, earlier: &Prompt, later: &Prompt) {
        let [old, new] = [earlier, later].map(instructions_text);
        if old == new {
            return;
        }
        self.sentences.push("The instructions changed:".into());
        self.instructions_diff = html! { div.textdiff { (diff_lines(&old, &new)) } };
    }
}

fn is_instructions(message: &Message) -> bool {
    matches!(message.role, Speaker::System | Speaker::Developer)
}

fn instructions_text(prompt: &Prompt) -> String {
    let messages = prompt.messages.iter();
    let instructions = messages.filter(|message| is_instructions(message));
    let mut text = String::new();
    for block in instructions.flat_map(|message| &message.blocks) {
        match block {
            Block::Text { text: piece } => text += piece,
            other => text += &serde_json::to_string(other).unwrap_or_default(),
        }
        text.push('\n');
    }
    text
}

fn diff_lines(old: &str, new: &str) -> Markup {
    let deadline = Instant::now() + DIFF_TIMEOUT;
    let diff = TextDiff::configure()
        .deadline(deadline)
        .diff_lines(old, new);
    let mut output = Markup::default();
    for edit in diff.grouped_ops(CONTEXT_LINES).iter().flatten() {
        for change in diff.iter_inline_changes_deadline(edit, Some(deadline)) {
            let text = html! {
                @for (is_changed, words) in change.iter_strings_lossy() {
                    @if is_changed { b { (words) } } @else { (words) }
                }
            };
            if output.0.len() + text.0.len() > FIRST_BUDGET {
                let rest =
                    "The rest is too long to compare here. Each call shows its instructions whole.";
                return html! { (output) p.absent { (rest) } };
            }
            let line = match change.tag() {
                ChangeTag::Equal => html! { span { (text) } },
                ChangeTag::Delete => html! { del { (text) } },
                ChangeTag::Insert => html! { ins { (text) } },
            };
            output.0 += &line.0;
        }
    }
    output
}
