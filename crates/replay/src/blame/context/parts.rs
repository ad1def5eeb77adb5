//! Splits a prompt into parts, and makes the edits that take any of them out.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::ops::Range;

use serde_json::Value;
use untaken_conversation::{Block, Prompt, Speaker, TextPlace};
use untaken_model::PartKind;
use untaken_vocabulary::PromptEdit;

use super::documents::Source;
use super::pieces::{self, LONG_PARAGRAPH_BYTES};
use super::search::Split;
use super::values::ArgumentValue;
use crate::pasted::{MIN_PASTED_BYTES, pasted_forms};

/// Takes the place of a text that would otherwise be left empty, which providers refuse.
const REMOVED: &str = "[removed]";

#[derive(Clone)]
pub(super) struct Part {
    pub(super) kind: PartKind,
    /// The name of the document, the observation or the tool.
    pub(super) name: Option<String>,
    /// For a field of a result, its path.
    pub(super) field: Option<String>,
    pub(super) text: String,
    /// The names of the bad call's arguments whose values the part holds.
    pub(super) supplies: Vec<String>,
    /// True for the whole of what the user said last.
    pub(super) is_request: bool,
    /// A document may be in a prompt several times. A description is in no text.
    cuts: Vec<Cut>,
}

#[derive(Clone)]
struct Cut {
    /// An index into [`PromptParts::texts`].
    text: usize,
    bytes: Range<usize>,
    /// If the cut is a member of a JSON value, where the member's own value is.
    value: Option<Range<usize>>,
}

/// A block of the prompt that an edit can change.
struct EditableText {
    message: usize,
    block: usize,
    kind: PartKind,
    content: String,
    tool: Option<String>,
    /// Set if the block is a result that is best edited by its call's id.
    call_id: Option<String>,
}

pub(super) struct PromptParts {
    texts: Vec<EditableText>,
    values: Vec<ArgumentValue>,
    /// The pieces of a part are added when it is first split.
    pub(super) parts: Vec<Part>,
    pieces: HashMap<usize, Range<usize>>,
}

impl Part {
    pub(super) fn new(kind: PartKind, name: Option<String>, text: String) -> Self {
        Self {
            kind,
            name,
            field: None,
            text,
            supplies: Vec::new(),
            is_request: false,
            cuts: Vec::new(),
        }
    }
}

impl PromptParts {
    /// The parts are listed with the likeliest kinds of cause first. The search finds the first
    /// part that matters, so the messages, which a call more often merely needs, come last.
    pub(super) fn new(prompt: &Prompt, sources: &[Source], values: Vec<ArgumentValue>) -> Self {
        let mut parts = Self {
            texts: editable_texts(prompt),
            values,
            parts: Vec::new(),
            pieces: HashMap::new(),
        };
        for source in sources {
            parts.add_source(source);
        }
        parts.add_instructions();
        for tool in prompt.tools.iter().flatten() {
            if let Some(text) = &tool.description
                && !text.trim().is_empty()
                && !tool.is_hosted
            {
                let name = Some(tool.name.clone());
                let part = Part::new(PartKind::Description, name, text.clone());
                parts.parts.push(part);
            }
        }
        for kind in [PartKind::Result, PartKind::Reply, PartKind::User] {
            parts.add_whole_texts(kind);
        }
        if let Some(last) = parts.parts.last_mut() {
            last.is_request = last.kind == PartKind::User;
        }
        parts
    }

    fn add_part(&mut self, kind: PartKind, name: Option<String>, cuts: Vec<Cut>) {
        let text = self.text_of(&cuts[0]).trim_end_matches(',');
        let values = self.values.iter().filter(|value| value.is_in(text));
        let part = Part {
            supplies: values.map(|value| value.argument.clone()).collect(),
            cuts,
            ..Part::new(kind, name, text.into())
        };
        self.parts.push(part);
    }

    fn text_of(&self, cut: &Cut) -> &str {
        &self.texts[cut.text].content[cut.bytes.clone()]
    }

    /// Adds a document, if the prompt holds it anywhere that no earlier document covers.
    fn add_source(&mut self, source: &Source) {
        let pasted = source.text.trim();
        if pasted.len() < MIN_PASTED_BYTES {
            return;
        }
        let mut cuts: Vec<Cut> = Vec::new();
        for form in BTreeSet::from(pasted_forms(pasted)) {
            for (index, text) in self.texts.iter().enumerate() {
                for (start, _) in text.content.match_indices(&form) {
                    cuts.push(Cut::new(index, start..start + form.len()));
                }
            }
        }
        let taken: Vec<&Cut> = self.parts.iter().flat_map(|part| &part.cuts).collect();
        cuts.retain(|cut| !taken.iter().any(|other| other.overlaps(cut)));
        if !cuts.is_empty() {
            self.add_part(source.kind, Some(source.name.clone()), cuts);
        }
    }

    fn add_instructions(&mut self) {
        for index in 0..self.texts.len() {
            if self.texts[index].kind != PartKind::Instructions {
                continue;
            }
            for stretch in self.between_documents(index) {
                for bytes in pieces::paragraphs(&self.texts[index].content, stretch) {
                    let cut = Cut::new(index, bytes);
                    if self.text_of(&cut).contains(char::is_alphanumeric) {
                        self.add_part(PartKind::Instructions, None, vec![cut]);
                    }
                }
            }
        }
    }

    /// The stretches of a text that belong to no document.
    fn between_documents(&self, text: usize) -> Vec<Range<usize>> {
        let mut taken = Vec::new();
        for part in &self.parts {
            if matches!(part.kind, PartKind::Document | PartKind::Observation) {
                let cuts = part.cuts.iter().filter(|cut| cut.text == text);
                taken.extend(cuts.map(|cut| cut.bytes.clone()));
            }
        }
        taken.sort_by_key(|bytes| bytes.start);

        let mut stretches = Vec::new();
        let mut start = 0;
        for bytes in taken {
            stretches.push(start..bytes.start.max(start));
            start = bytes.end.max(start);
        }
        stretches.push(start..self.texts[text].content.len());
        stretches
    }

    fn add_whole_texts(&mut self, kind: PartKind) {
        for index in 0..self.texts.len() {
            let text = &self.texts[index];
            if text.kind == kind && !text.content.trim().is_empty() {
                let cut = Cut::new(index, 0..text.content.len());
                self.add_part(kind, text.tool.clone(), vec![cut]);
            }
        }
    }

    /// The call is presumed to need the user's request, and one message or result for each other
    /// value of its arguments.
    pub(super) fn top_level(&self) -> Split {
        let mut split = Split::default();
        let mut supplied: BTreeSet<&String> = BTreeSet::new();
        for (index, part) in self.parts.iter().enumerate().rev() {
            let is_source = matches!(part.kind, PartKind::User | PartKind::Result)
                && part.supplies.iter().any(|name| !supplied.contains(name));
            if part.is_request || is_source {
                supplied.extend(&part.supplies);
                split.presumed_needed.push(index);
            } else {
                split.open.push(index);
            }
        }
        split.open.reverse();
        split.presumed_needed.reverse();
        split
    }

    /// The fields, paragraphs or sentences of a part. Those that hold a value of the call are
    /// presumed to be needed.
    pub(super) fn split(&mut self, part: usize) -> Split {
        if !self.pieces.contains_key(&part) {
            let first = self.parts.len();
            self.add_pieces(part);
            self.pieces.insert(part, first..self.parts.len());
        }
        let mut split = Split::default();
        for piece in self.pieces[&part].clone() {
            if self.parts[piece].supplies.is_empty() {
                split.open.push(piece);
            } else {
                split.presumed_needed.push(piece);
            }
        }
        split
    }

    pub(super) fn overlap(&self, first: usize, second: usize) -> bool {
        let is_shared = |cut: &Cut| {
            self.parts[second]
                .cuts
                .iter()
                .any(|other| cut.overlaps(other))
        };
        self.parts[first].cuts.iter().any(is_shared)
    }

    fn add_pieces(&mut self, index: usize) {
        let part = self.parts[index].clone();
        let is_divisible = match part.kind {
            PartKind::Document | PartKind::Description => false,
            PartKind::Instructions => part.text.len() > LONG_PARAGRAPH_BYTES,
            PartKind::Observation
            | PartKind::Result
            | PartKind::Field
            | PartKind::User
            | PartKind::Reply => true,
        };
        let Some(cut) = part.cuts.first() else {
            return;
        };
        if !is_divisible {
            return;
        }

        let is_in_result = matches!(part.kind, PartKind::Result | PartKind::Field);
        let kind = if is_in_result {
            PartKind::Field
        } else {
            part.kind
        };
        for (name, piece) in self.cut_into_pieces(cut, is_in_result) {
            self.add_part(kind, part.name.clone(), vec![piece]);
            if let Some(added) = self.parts.last_mut() {
                added.field = join_path(part.field.as_deref(), name);
            }
        }
    }

    /// Each piece has its name, if it is a member of a JSON value.
    fn cut_into_pieces(&self, cut: &Cut, may_be_json: bool) -> Vec<(Option<String>, Cut)> {
        let content = &self.texts[cut.text].content;
        let mut bytes = cut.value.clone().unwrap_or(cut.bytes.clone());
        if may_be_json && let Some(members) = pieces::members(content, bytes.clone()) {
            let mut found = Vec::new();
            for member in members {
                let piece = Cut {
                    value: Some(member.value),
                    ..Cut::new(cut.text, member.bytes)
                };
                found.push((Some(member.name), piece));
            }
            return found;
        }
        // The quotes of a string must stay.
        if may_be_json
            && let [b'"', .., b'"'] | [b'\'', .., b'\''] = content.as_bytes()[bytes.clone()]
        {
            bytes = bytes.start + 1..bytes.end - 1;
        }

        let mut ranges = pieces::paragraphs(content, bytes.clone());
        if ranges.len() < 2 {
            ranges = pieces::sentences(content, bytes);
        }
        if ranges.len() < 2 {
            return Vec::new();
        }
        let cuts = ranges.into_iter().map(|bytes| Cut::new(cut.text, bytes));
        cuts.map(|piece| (None, piece)).collect()
    }

    /// The edits that take these parts out of the prompt.
    pub(super) fn edits_without(&self, removed: &BTreeSet<usize>) -> Vec<PromptEdit> {
        let mut edits = Vec::new();
        let mut cuts_by_text: BTreeMap<usize, Vec<&Cut>> = BTreeMap::new();
        for part in removed.iter().map(|&index| &self.parts[index]) {
            for cut in &part.cuts {
                cuts_by_text.entry(cut.text).or_default().push(cut);
            }
            if part.kind == PartKind::Description {
                edits.push(PromptEdit::Description {
                    tool: part.name.clone().unwrap_or_default(),
                    text: REMOVED.into(),
                });
            }
        }
        // From the last text to the first, so that no edit changes which text a later one counts to.
        for (text, mut cuts) in cuts_by_text.into_iter().rev() {
            cuts.sort_by_key(|cut| (cut.bytes.start, usize::MAX - cut.bytes.end));
            cuts.dedup_by(|cut, earlier| cut.bytes.end <= earlier.bytes.end);
            edits.extend(self.edits_of_text(text, &cuts));
        }
        edits
    }

    fn edits_of_text(&self, index: usize, cuts: &[&Cut]) -> Vec<PromptEdit> {
        let text = &self.texts[index];
        let remainder = remainder_of(&text.content, cuts);
        if let Some(call_id) = &text.call_id {
            return vec![PromptEdit::Result {
                call_id: call_id.clone(),
                content: remainder,
            }];
        }

        // An edit of a stretch still applies to a later call whose text has changed elsewhere.
        let is_apart = cuts.windows(2).all(|pair| !pair[0].overlaps(pair[1]));
        if is_apart && remainder != REMOVED && cuts.iter().all(|cut| self.is_unique_prose(cut)) {
            let edit = |cut: &&Cut| PromptEdit::Text {
                old: self.text_of(cut).into(),
                new: String::new(),
                nth: None,
            };
            return cuts.iter().map(edit).collect();
        }
        let earlier = self.texts[..index].iter();
        vec![PromptEdit::Text {
            old: text.content.clone(),
            new: remainder,
            nth: Some(
                earlier
                    .filter(|other| other.content == text.content)
                    .count(),
            ),
        }]
    }

    fn is_unique_prose(&self, cut: &Cut) -> bool {
        let stretch = self.text_of(cut);
        let texts = self.texts.iter();
        let mut occurrences = texts.flat_map(|text| text.content.matches(stretch));
        cut.value.is_none() && stretch.len() >= MIN_PASTED_BYTES && occurrences.nth(1).is_none()
    }

    /// Where a part is in another form of the same prompt, such as the one that is stored.
    pub(super) fn place_in(&self, part: usize, prompt: &Prompt) -> Option<TextPlace> {
        let cut = self.parts[part].cuts.first()?;
        let content = &self.texts[cut.text].content;
        let earlier = self.texts[..cut.text].iter();
        let nth = earlier.filter(|other| other.content == *content).count();

        let texts = editable_texts(prompt);
        let place = |text: &EditableText, bytes| TextPlace {
            message: text.message,
            block: text.block,
            bytes,
        };
        if let Some(same) = texts
            .iter()
            .filter(|text| text.content == *content)
            .nth(nth)
        {
            return Some(place(same, cut.bytes.clone()));
        }
        let stretch = self.text_of(cut);
        texts.iter().find_map(|text| {
            let start = text.content.find(stretch)?;
            Some(place(text, start..start + stretch.len()))
        })
    }
}

impl Cut {
    fn new(text: usize, bytes: Range<usize>) -> Self {
        Self {
            text,
            bytes,
            value: None,
        }
    }

    fn overlaps(&self, other: &Self) -> bool {
        self.text == other.text
            && self.bytes.start < other.bytes.end
            && other.bytes.start < self.bytes.end
    }
}

fn join_path(parent: Option<&str>, name: Option<String>) -> Option<String> {
    match (parent, name) {
        (Some(parent), Some(name)) if name.starts_with('[') => Some(format!("{parent}{name}")),
        (Some(parent), Some(name)) => Some(format!("{parent}.{name}")),
        (parent, name) => name.or(parent.map(String::from)),
    }
}

/// What is left of a text without these cuts, which are in order. JSON stays valid.
fn remainder_of(content: &str, cuts: &[&Cut]) -> String {
    let mut remainder = String::new();
    let mut start = 0;
    for cut in cuts {
        remainder += &content[start..cut.bytes.start.max(start)];
        start = cut.bytes.end;
        let was_last_member = cut.value.is_some() && !content[..start].ends_with(',');
        if was_last_member && let Some(before_comma) = remainder.trim_end().strip_suffix(',') {
            remainder.truncate(before_comma.len());
        }
    }
    remainder += &content[start..];
    if remainder.trim().is_empty() {
        return REMOVED.into();
    }
    remainder
}

fn editable_texts(prompt: &Prompt) -> Vec<EditableText> {
    let mut result_counts: HashMap<&str, usize> = HashMap::new();
    for block in prompt.messages.iter().flat_map(|message| &message.blocks) {
        if let Block::ToolResult { id: Some(id), .. } = block {
            *result_counts.entry(id).or_default() += 1;
        }
    }

    let mut texts = Vec::new();
    let mut tools_by_call_id: HashMap<&String, &String> = HashMap::new();
    for (message_index, message) in prompt.messages.iter().enumerate() {
        for (block_index, block) in message.blocks.iter().enumerate() {
            if let Block::ToolCall {
                id: Some(id), name, ..
            } = block
            {
                tools_by_call_id.insert(id, name);
            }
            let Some(content) = block.text() else {
                continue;
            };
            let mut text = EditableText {
                message: message_index,
                block: block_index,
                kind: kind_of(message.role),
                content: content.into(),
                tool: None,
                call_id: None,
            };
            if let Block::ToolResult {
                id, name, content, ..
            } = block
            {
                let called = id.as_ref().and_then(|id| tools_by_call_id.get(id).copied());
                text.kind = PartKind::Result;
                text.tool = name.as_ref().or(called).cloned();
                // Some senders give several calls one id.
                text.call_id = id.clone().filter(|id| result_counts[id.as_str()] == 1);
                if text.call_id.is_none() && !matches!(content, Value::String(_)) {
                    continue;
                }
            }
            texts.push(text);
        }
    }
    texts
}

fn kind_of(speaker: Speaker) -> PartKind {
    match speaker {
        Speaker::System | Speaker::Developer => PartKind::Instructions,
        Speaker::User => PartKind::User,
        Speaker::Assistant => PartKind::Reply,
        Speaker::Tool => PartKind::Result,
    }
}
