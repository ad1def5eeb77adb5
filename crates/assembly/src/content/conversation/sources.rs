//! Says, for each value in a call's arguments, which earlier entries hold it.
//!
//! The results and documents of the call's own run are the ones that [`crate::data_flow`] found, so
//! they agree with the `influences` table. That table names no single message, and sees no other run.
//! So the messages, the history and the earlier runs are searched here, by the same rules.
//!
//! "No source" is a claim about every earlier entry. So before it is made, the search goes further than
//! that table does: to [`likenesses`], to results that repeat their arguments, and to earlier calls.

mod likenesses;
mod spellings;

use std::fmt::Write;
use std::ops::Range;
use std::rc::Rc;

use bumpalo::Bump;
use foldhash::{HashMap, HashSet};
use serde_json::Value;
use untaken_conversation::{
    ArgumentSource, Block, CallResult, CallState, Entry, EntryBody, SourceFinding,
};
use untaken_model::SpanId;
use untaken_privacy::{CREDENTIAL_MASK, Raw, Revealer, Segment, ValueId, ValueIndex};

use self::likenesses::{Likeness, LikenessIndex, Likenesses};
use super::items::{Fingerprint, hash_value};
use crate::data_flow::{MAX_SOURCES_PER_VALUE, innermost_key};

/// What the run's own records say of a call.
pub(super) struct CallContext {
    /// The model call that asked for it.
    pub(super) chosen_by: Option<SpanId>,
    /// By each argument's path.
    pub(super) traced: HashMap<String, TracedArgument>,
    /// The values that tools' definitions list.
    listed_values: Rc<HashSet<Fingerprint>>,
}

#[derive(Clone, Default)]
pub(super) struct TracedArgument {
    /// The results and documents that hold the value.
    pub(super) entries: Vec<usize>,
    pub(super) is_capped: bool,
    /// A user's message has the value only because a document was pasted into it.
    pub(super) is_only_pasted: bool,
}

impl CallContext {
    pub(super) fn new(listed_values: Rc<HashSet<Fingerprint>>) -> Self {
        Self {
            chosen_by: None,
            traced: HashMap::default(),
            listed_values,
        }
    }

    /// A reply that the model wrote together with the call is not earlier than the call.
    fn is_written_with(&self, entry: &Entry) -> bool {
        matches!(entry.body, EntryBody::Reply { .. })
            && !entry.is_history
            && entry.span_id == self.chosen_by
    }

    pub(super) fn renumber(&mut self, indexes_by_id: &[usize]) {
        for id in self
            .traced
            .values_mut()
            .flat_map(|traced| &mut traced.entries)
        {
            *id = indexes_by_id[*id];
        }
    }
}

/// Writes a path such as `items[0].sku`. Arguments that are a single value are called `input`.
pub(super) fn write_path(path: &[Segment<'_>], revealer: &Revealer) -> String {
    if path.is_empty() {
        return "input".into();
    }
    let mut out = String::new();
    for segment in path {
        match *segment {
            Segment::Item(index) => _ = write!(out, "[{index}]"),
            Segment::Field(key) => {
                if !out.is_empty() {
                    out.push('.');
                }
                out.push_str(&revealer.text(key).unwrap_or_default());
            }
        }
    }
    out
}

/// One value in a call's arguments.
struct Argument {
    call_index: usize,
    path: String,
    values: Vec<ValueId>,
    likenesses: Likenesses,
    /// If nothing holds it, that means something.
    is_distinctive: bool,
    is_masked: bool,
}

/// `contexts` has an item for each entry.
pub(super) fn add_sources(
    entries: &mut [Entry],
    contexts: &[Option<CallContext>],
    has_earlier_runs: bool,
) {
    let mut value_index = ValueIndex::default();
    let arguments = index_arguments(entries, contexts, &mut value_index);
    let Some(last_call) = arguments.last().map(|argument| argument.call_index) else {
        return;
    };
    let holders = Holders::find(entries, last_call, &arguments, &value_index);
    let complete = if has_earlier_runs {
        0..0
    } else {
        complete_stretch(entries)
    };

    let mut run_start = 0;
    for argument in &arguments {
        let Some(context) = &contexts[argument.call_index] else {
            continue;
        };
        while entries[run_start].run_id != entries[argument.call_index].run_id {
            run_start += 1;
        }
        let mut source = holders.source_of(argument, context, entries, run_start);
        holders.add_weaker_sources(&mut source, argument, contexts, entries);
        // The instructions list every choice, so they lead only if nothing else holds the value.
        source.entries.sort_by_key(|&index| {
            let is_instructions = matches!(entries[index].body, EntryBody::Instructions { .. });
            (is_instructions, index)
        });
        source.entries.dedup();
        if source.entries.is_empty() {
            source.finding = holders.explain_absence(argument, context, entries, &complete);
        }
        if let EntryBody::Call(call) = &mut entries[argument.call_index].body {
            call.sources.push(source);
        }
    }
}

fn index_arguments(
    entries: &[Entry],
    contexts: &[Option<CallContext>],
    value_index: &mut ValueIndex,
) -> Vec<Argument> {
    let revealer = Revealer::default();
    let mut arguments = Vec::new();
    for (call_index, (entry, context)) in entries.iter().zip(contexts).enumerate() {
        let (Some(context), Some(all)) = (context, arguments_of(entry)) else {
            continue;
        };
        let arena = Bump::new();
        as_raw(all, &arena).leaves(&mut |path, leaf| {
            let is_masked = leaf.contains(CREDENTIAL_MASK);
            let mut values = Vec::new();
            if !leaf.is(CREDENTIAL_MASK) {
                value_index.add(innermost_key(path), leaf, &mut |value| values.push(value));
            }
            // A number of two digits is found only under the same key, and a user writes it bare.
            let is_short_number = !leaf.is_text()
                && leaf
                    .integer()
                    .is_some_and(|number| (10..100).contains(&number));
            let is_listed = context
                .listed_values
                .contains(&hash_value(&revealer.value(leaf)));
            let is_distinctive = !values.is_empty() && !is_short_number && !is_listed;
            let key = revealer.text(innermost_key(path)).unwrap_or_default();
            let text = revealer.text(leaf).unwrap_or_default();
            arguments.push(Argument {
                call_index,
                path: write_path(path, &revealer),
                likenesses: Likenesses::of_argument(&key, &text, is_distinctive),
                is_distinctive,
                is_masked,
                values,
            });
        });
    }
    arguments
}

fn arguments_of(entry: &Entry) -> Option<&Value> {
    match &entry.body {
        EntryBody::Call(call) => call.arguments.as_ref(),
        _ => None,
    }
}

/// The entries before which everything is known: from the user's first message to the first gap. A
/// picture or a file is a gap too, since what it shows cannot be searched.
fn complete_stretch(entries: &[Entry]) -> Range<usize> {
    let is_unreadable = |block: &Block| matches!(block, Block::Media(_));
    let is_gap = |entry: &Entry| match &entry.body {
        EntryBody::Missing { part } => part.may_hide_content(),
        EntryBody::Instructions { blocks } | EntryBody::User { blocks } => {
            blocks.iter().any(is_unreadable)
        }
        EntryBody::Result(result) => !result.media.is_empty(),
        EntryBody::Document(document) => document.text.is_none(),
        EntryBody::Reply { .. } | EntryBody::Call(_) => false,
    };
    let is_user = |entry: &Entry| matches!(entry.body, EntryBody::User { .. });
    let start = entries.iter().position(is_user).unwrap_or(entries.len());
    start..entries.iter().position(is_gap).unwrap_or(entries.len())
}

/// For each indexed value, the entries that hold it, in order.
struct Holders {
    /// Those that the data flow of no run covers.
    messages: Vec<Vec<usize>>,
    /// The results and documents of the runs' own steps.
    steps: Vec<Vec<usize>>,
    /// The results that repeat it from their own call's arguments.
    echoes: Vec<Vec<usize>>,
    /// The calls that have it in their arguments.
    calls: Vec<Vec<usize>>,
    likenesses: LikenessIndex,
    /// The first entry that has the value in any way, such as an ordinary word in a result's prose.
    first_mentions: Vec<usize>,
}

impl Holders {
    fn find(
        entries: &[Entry],
        last_call: usize,
        arguments: &[Argument],
        value_index: &ValueIndex,
    ) -> Self {
        let mut holders = Self {
            messages: vec![Vec::new(); value_index.count()],
            steps: vec![Vec::new(); value_index.count()],
            echoes: vec![Vec::new(); value_index.count()],
            calls: vec![Vec::new(); value_index.count()],
            likenesses: LikenessIndex::default(),
            first_mentions: vec![usize::MAX; value_index.count()],
        };
        for argument in arguments {
            holders.likenesses.want(&argument.likenesses);
        }
        for (index, entry) in entries[..last_call].iter().enumerate() {
            holders.likenesses.search(index, entry);
            match &entry.body {
                EntryBody::Instructions { blocks }
                | EntryBody::User { blocks }
                | EntryBody::Reply { blocks } => {
                    holders.search_message(index, blocks, value_index);
                }
                EntryBody::Result(result) => {
                    holders.search_result(index, result, entries, value_index)
                }
                EntryBody::Document(document) => {
                    let texts: [Raw<'_>; 2] = [
                        document.name.as_str().into(),
                        document.text.as_deref().unwrap_or_default().into(),
                    ];
                    holders.search_value(index, texts[..].into(), Raw::NULL, true, value_index);
                }
                EntryBody::Call(_) => holders.search_call(index, entry, value_index),
                EntryBody::Missing { .. } => {}
            }
        }
        holders
    }

    fn search_call(&mut self, index: usize, call: &Entry, value_index: &ValueIndex) {
        let arena = Bump::new();
        let arguments = arguments_of(call).map_or(Raw::NULL, |value| as_raw(value, &arena));
        value_index.find_in_result(arguments, &mut |value| note(&mut self.calls[value], index));
    }

    fn search_message(&mut self, index: usize, blocks: &[Block], value_index: &ValueIndex) {
        let arena = Bump::new();
        for block in blocks {
            let content = match block {
                Block::Text { text } => text.as_str().into(),
                Block::Other { value } => as_raw(value, &arena),
                Block::Media(media) => media.url.as_deref().map_or(Raw::NULL, Raw::from),
                Block::ToolCall { .. } | Block::ToolResult { .. } => continue,
            };
            content.leaves(&mut |_, text| {
                value_index
                    .find_in_message(text, &mut |value| note(&mut self.messages[value], index));
            });
        }
    }

    fn search_result(
        &mut self,
        index: usize,
        result: &CallResult,
        entries: &[Entry],
        value_index: &ValueIndex,
    ) {
        let arena = Bump::new();
        let call = result.call.map(|call| &entries[call]);
        let arguments = call
            .and_then(arguments_of)
            .map_or(Raw::NULL, |value| as_raw(value, &arena));
        let is_step = call.is_some_and(|call| {
            call.run_id == entries[index].run_id
                && matches!(&call.body, EntryBody::Call(call) if call.state == CallState::Attempted)
        });
        self.search_value(
            index,
            as_raw(&result.value, &arena).json(&arena),
            arguments,
            is_step,
            value_index,
        );
    }

    /// A result that repeats its own argument is not where that value began.
    fn search_value(
        &mut self,
        index: usize,
        content: Raw<'_>,
        arguments: Raw<'_>,
        is_step: bool,
        value_index: &ValueIndex,
    ) {
        let mut echoes = HashSet::default();
        value_index.find_in_message(arguments, &mut |value| _ = echoes.insert(value));

        let lists = if is_step {
            &mut self.steps
        } else {
            &mut self.messages
        };
        value_index.find_in_result(content, &mut |value| {
            if echoes.contains(&value) {
                note(&mut self.echoes[value], index);
            } else {
                note(&mut lists[value], index);
            }
        });
        content.leaves(&mut |_, text| {
            value_index.find_in_message(text, &mut |value| {
                self.first_mentions[value] = self.first_mentions[value].min(index);
            });
        });
    }

    fn source_of(
        &self,
        argument: &Argument,
        context: &CallContext,
        entries: &[Entry],
        run_start: usize,
    ) -> ArgumentSource {
        let traced = context
            .traced
            .get(&argument.path)
            .cloned()
            .unwrap_or_default();
        let mut found = traced.entries;
        let mut is_capped = traced.is_capped;
        for &value in &argument.values {
            is_capped |= add_earlier(&mut found, &self.messages[value], argument.call_index);
            is_capped |= add_earlier(&mut found, &self.steps[value], run_start);
        }
        found.retain(|&index| match entries[index].body {
            EntryBody::Reply { .. } => !context.is_written_with(&entries[index]),
            EntryBody::User { .. } => !traced.is_only_pasted || index < run_start,
            _ => true,
        });
        ArgumentSource {
            argument: argument.path.clone(),
            finding: SourceFinding::Found,
            entries: found,
            is_capped,
        }
    }

    /// Adds the entries that hold the value in another form or at second hand, as far as the sources
    /// so far leave its origin open.
    fn add_weaker_sources(
        &self,
        source: &mut ArgumentSource,
        argument: &Argument,
        contexts: &[Option<CallContext>],
        entries: &[Entry],
    ) {
        let is_origin = |&index: &usize| {
            !matches!(
                entries[index].body,
                EntryBody::Instructions { .. } | EntryBody::Reply { .. }
            )
        };
        let has_origin = source.entries.iter().any(is_origin);
        let has_document = source
            .entries
            .iter()
            .any(|&index| matches!(entries[index].body, EntryBody::Document(_)));
        let mut add = |holders: &[usize], accepts: &dyn Fn(&Entry) -> bool| {
            let mut found = Vec::new();
            let is_capped = add_earlier(&mut found, holders, argument.call_index);
            found.retain(|&index| {
                accepts(&entries[index])
                    && !is_of_same_turn(index, argument.call_index, contexts, entries)
            });
            source.is_capped |= is_capped && !found.is_empty();
            source.entries.extend(found);
        };

        // A user's message may have the value only because the document was pasted into it.
        let is_users =
            |entry: &Entry| matches!(entry.body, EntryBody::User { .. }) && !has_document;
        for form in &argument.likenesses.forms {
            let is_whole = matches!(form, Likeness::WholeResult(_));
            add(self.likenesses.holders(form), &|entry| {
                !has_origin || is_whole || is_users(entry)
            });
        }
        if has_origin {
            return;
        }

        for &value in &argument.values {
            add(&self.echoes[value], &|_| true);
        }
        if argument.is_distinctive {
            for &value in &argument.values {
                add(&self.calls[value], &|_| true);
            }
        }
    }

    /// Whether some earlier entry has the value, or may have it, without counting as its source.
    fn is_mentioned(&self, argument: &Argument, context: &CallContext, entries: &[Entry]) -> bool {
        let has_earlier = |holders: &[usize]| {
            holders
                .iter()
                .take_while(|&&index| index < argument.call_index)
                .any(|&index| !context.is_written_with(&entries[index]))
        };
        let has_appeared = |likeness: &Likeness| has_earlier(self.likenesses.holders(likeness));
        let is_held = |&value: &ValueId| {
            self.first_mentions[value] < argument.call_index
                || has_earlier(&self.calls[value])
                || has_earlier(&self.messages[value])
        };
        let Likenesses { forms, pieces, day } = &argument.likenesses;
        argument.values.iter().any(is_held)
            || forms.iter().chain(day).any(has_appeared)
            || (!pieces.is_empty() && pieces.iter().all(has_appeared))
    }

    fn explain_absence(
        &self,
        argument: &Argument,
        context: &CallContext,
        entries: &[Entry],
        complete: &Range<usize>,
    ) -> SourceFinding {
        if argument.is_masked {
            SourceFinding::CannotTell
        } else if !argument.is_distinctive || self.is_mentioned(argument, context, entries) {
            SourceFinding::TooCommon
        } else if !complete.contains(&argument.call_index) {
            SourceFinding::CannotTell
        } else if self.is_in_own_reply(argument, context, entries) {
            SourceFinding::WrittenByModel
        } else {
            SourceFinding::NoSource
        }
    }

    /// Whether the reply that the model wrote together with the call has the value, in any form.
    fn is_in_own_reply(
        &self,
        argument: &Argument,
        context: &CallContext,
        entries: &[Entry],
    ) -> bool {
        let has_own_reply = |holders: &[usize]| {
            holders
                .iter()
                .take_while(|&&index| index < argument.call_index)
                .any(|&index| context.is_written_with(&entries[index]))
        };
        let has_value = |&value: &ValueId| has_own_reply(&self.messages[value]);
        let has_form = |form: &Likeness| has_own_reply(self.likenesses.holders(form));
        argument.values.iter().any(has_value) || argument.likenesses.forms.iter().any(has_form)
    }
}

/// Whether the entry is a reply or a call that the model wrote together with this call, or is the
/// result of such a call. The model had seen none of those.
fn is_of_same_turn(
    index: usize,
    call_index: usize,
    contexts: &[Option<CallContext>],
    entries: &[Entry],
) -> bool {
    let Some(context) = &contexts[call_index] else {
        return false;
    };
    let other_call = match &entries[index].body {
        EntryBody::Result(result) => result.call.unwrap_or(index),
        _ => index,
    };
    let chosen_by = contexts[other_call]
        .as_ref()
        .and_then(|other| other.chosen_by);
    context.is_written_with(&entries[index])
        || (chosen_by.is_some() && chosen_by == context.chosen_by)
}

fn note(holders: &mut Vec<usize>, index: usize) {
    if holders.last() != Some(&index) {
        holders.push(index);
    }
}

/// Adds the holders before `end`. Of too many, it adds the earliest and the latest, and returns true.
fn add_earlier(found: &mut Vec<usize>, holders: &[usize], end: usize) -> bool {
    let earlier = &holders[..holders.partition_point(|&index| index < end)];
    let latest_start = earlier.len().saturating_sub(MAX_SOURCES_PER_VALUE - 1);
    found.extend(earlier.first());
    found.extend_from_slice(&earlier[latest_start..]);
    earlier.len() > MAX_SOURCES_PER_VALUE
}

fn as_raw<'v>(value: &'v Value, arena: &'v Bump) -> Raw<'v> {
    match value {
        Value::Null => Raw::NULL,
        Value::Bool(boolean) => (*boolean).into(),
        Value::Number(number) => match number.as_i64() {
            Some(integer) => integer.into(),
            None if number.is_u64() => Raw::from(&*arena.alloc_str(&number.to_string())),
            None => number.as_f64().map_or(Raw::NULL, Raw::from),
        },
        Value::String(text) => text.as_str().into(),
        Value::Array(items) => {
            let items: Vec<Raw<'v>> = items.iter().map(|item| as_raw(item, arena)).collect();
            Raw::from(&*arena.alloc_slice_copy(&items))
        }
        Value::Object(fields) => {
            let fields: Vec<(&str, Raw<'v>)> = fields
                .iter()
                .map(|(key, field)| (key.as_str(), as_raw(field, arena)))
                .collect();
            Raw::from(&*arena.alloc_slice_copy(&fields))
        }
    }
}
