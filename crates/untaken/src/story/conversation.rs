//! Writes a conversation for a terminal, with each decision, verdict and approval where it happened.
//!
//! Every line of content has a bar in front, so that no message can pass for a line of ours.

use std::io::{self, Write};

use anstyle::Style;
use serde_json::Value;
use untaken_conversation::{
    ArgumentSource, Block, Call, CallResult, CallState, Conversation, Cut, Entry, EntryBody, Media,
    SourceFinding,
};
use untaken_model::Run;
use untaken_wording::layout::{self, Row, RowKind, RunSteps};
use untaken_wording::{LabelledRun, Story, StoryStep, format_bytes, format_number};

use super::StoryWriter;
use crate::terminal::{BAD, BOLD, DIM, NOTABLE, PLAIN};

/// A longer line is continued on the next, so that a reader who pages by lines gets all of it.
const MAX_LINE_BYTES: usize = 2000;

/// JSON that is longer than this is spread over several lines.
const MAX_COMPACT_JSON_BYTES: usize = 100;

/// How many of a value's sources are named.
const MAX_NAMED_SOURCES: usize = 3;

/// `runs` are those that the conversation is made of, in order.
pub(crate) fn write_conversation(
    runs: &[Run],
    conversation: &Conversation,
    out: &mut dyn Write,
) -> io::Result<()> {
    let runs: Vec<Run> = runs.iter().map(|run| LabelledRun::new(run).run).collect();
    let stories: Vec<Story<'_>> = runs.iter().map(Story::new).collect();
    let steps: Vec<Vec<StoryStep<'_>>> = stories.iter().map(Story::steps).collect();
    let run_steps: Vec<RunSteps<'_, '_>> = (runs.iter().zip(&steps))
        .map(|(run, steps)| RunSteps { run, steps })
        .collect();

    for row in layout::rows(&run_steps, conversation) {
        let mut writer = StoryWriter {
            run: &runs[row.run],
            story: &stories[row.run],
            out,
        };
        writer.write_row(&row, &conversation.entries)?;
        if row.kind == RowKind::RunEnd && row.run + 1 == runs.len() {
            writer.write_legend()?;
        }
    }
    Ok(())
}

impl StoryWriter<'_> {
    fn write_row(&mut self, row: &Row<'_>, entries: &[Entry]) -> io::Result<()> {
        match (row.kind, row.step) {
            (RowKind::RunStart, _) => {
                if row.run > 0 {
                    writeln!(self.out)?;
                }
                self.write_heading()
            }
            (RowKind::Entry(index), step) => {
                self.write_entry(index, step, entries)?;
                writeln!(self.out)
            }
            (RowKind::Step, Some(step)) => {
                self.write_step(step)?;
                writeln!(self.out)
            }
            (RowKind::ModelCall(_) | RowKind::Step, _) => Ok(()),
            (RowKind::RunEnd, _) => {
                self.write_answer("Committed", self.story.describe_commitment())?;
                self.write_notes_and_gaps()
            }
        }
    }

    fn write_entry(
        &mut self,
        index: usize,
        step: Option<StoryStep<'_>>,
        entries: &[Entry],
    ) -> io::Result<()> {
        let entry = &entries[index];
        if let EntryBody::Missing { part } = entry.body {
            let action = entry.span_id.and_then(|span_id| self.story.action(span_id));
            let subject =
                action.map(|action| format!("{} (step {}): ", action.name, action.position));
            let line = format!("  ·  {}{}", subject.unwrap_or_default(), part.description());
            return self.write_line(&[(DIM, &line)]);
        }
        self.write_entry_heading(index, step, entries)?;
        match &entry.body {
            EntryBody::Instructions { blocks }
            | EntryBody::User { blocks }
            | EntryBody::Reply { blocks } => self.write_blocks(blocks, &entry.cuts),
            EntryBody::Call(call) => self.write_call(call, &entry.cuts, step, entries),
            EntryBody::Result(result) => {
                self.write_value(&result.value, cut_of(&entry.cuts, None))?;
                self.write_blocks(&result.media, &entry.cuts)
            }
            EntryBody::Document(document) => match &document.text {
                Some(text) => self.write_text(text, cut_of(&entry.cuts, None)),
                None => self.write_remark("Its text was not recorded."),
            },
            EntryBody::Missing { .. } => Ok(()),
        }
    }

    fn write_entry_heading(
        &mut self,
        index: usize,
        step: Option<StoryStep<'_>>,
        entries: &[Entry],
    ) -> io::Result<()> {
        let entry = &entries[index];
        let mut facts = Vec::new();
        if let Some(StoryStep::Action(action)) = step {
            facts.push(format!("step {}", action.position));
        }
        match &entry.body {
            EntryBody::Call(call) => facts.extend(describe_state(call.state).map(String::from)),
            EntryBody::Result(CallResult {
                call: Some(call), ..
            }) if call + 1 != index => {
                facts.push(format!("answers #{call}"));
            }
            _ => {}
        }
        if entry.is_history {
            facts.push("from the history".into());
        }
        let changes_agent = entries[..index]
            .last()
            .is_some_and(|previous| previous.agent != entry.agent);
        match &entry.agent {
            Some(agent) if entry.is_nested => facts.push(format!("inside {agent}")),
            None if entry.is_nested => facts.push("inside a call".into()),
            Some(agent) if changes_agent => facts.push(format!("agent {agent}")),
            Some(_) | None => {}
        }

        let facts: String = facts.iter().map(|fact| format!(" · {fact}")).collect();
        let number = format!("{:<5}", format!("#{index} "));
        self.write_line(&[
            (DIM, &number),
            (style_of(entry), &name_of(entry)),
            (DIM, &facts),
        ])
    }

    fn write_call(
        &mut self,
        call: &Call,
        cuts: &[Cut],
        step: Option<StoryStep<'_>>,
        entries: &[Entry],
    ) -> io::Result<()> {
        match &call.arguments {
            Some(arguments) => self.write_value(arguments, cut_of(cuts, None))?,
            None => self.write_remark("Its arguments were not recorded.")?,
        }
        let sources = call
            .sources
            .iter()
            .filter_map(|source| describe_source(source, entries));
        self.write_detail("from", sources)?;
        match step {
            Some(StoryStep::Action(action)) => {
                self.write_action_status(action)?;
                self.write_commitment(action)?;
                self.write_choice_of(action)?;
                self.write_permission_of(action)
            }
            Some(step) => self.write_step(step),
            None => Ok(()),
        }
    }

    fn write_blocks(&mut self, blocks: &[Block], cuts: &[Cut]) -> io::Result<()> {
        for (index, block) in blocks.iter().enumerate() {
            let cut = cut_of(cuts, Some(index));
            match block {
                Block::Text { text } => self.write_text(text, cut)?,
                Block::Media(media) => self.write_remark(&describe_media(media, cut))?,
                Block::ToolCall {
                    arguments: value, ..
                }
                | Block::ToolResult { content: value, .. }
                | Block::Other { value } => self.write_value(value, cut)?,
            }
        }
        Ok(())
    }

    fn write_value(&mut self, value: &Value, cut: Option<&Cut>) -> io::Result<()> {
        if let Value::String(text) = value {
            return self.write_text(text, cut);
        }
        let mut json = value.to_string();
        if json.len() > MAX_COMPACT_JSON_BYTES {
            json = format!("{value:#}");
        }
        self.write_text(&json, cut)
    }

    fn write_text(&mut self, text: &str, cut: Option<&Cut>) -> io::Result<()> {
        if text.is_empty() {
            self.write_remark("It is empty.")?;
        }
        for line in text.lines() {
            let line = line.replace('\t', "    ");
            let mut rest = line.as_str();
            let mut bar = "     │ ";
            loop {
                let (piece, later) = rest.split_at(rest.floor_char_boundary(MAX_LINE_BYTES));
                self.write_line(&[(DIM, bar), (PLAIN, piece)])?;
                if later.is_empty() {
                    break;
                }
                rest = later;
                bar = "     ┊ ";
            }
        }
        match cut {
            Some(cut) => self.write_remark(&format!(
                "Cut after {} of {} bytes. `--full` prints it all.",
                format_number(cut.bytes.end),
                format_number(cut.total_bytes)
            )),
            None => Ok(()),
        }
    }

    fn write_remark(&mut self, remark: &str) -> io::Result<()> {
        self.write_line(&[(DIM, &format!("     {remark}"))])
    }
}

fn cut_of(cuts: &[Cut], block: Option<usize>) -> Option<&Cut> {
    // The cuts are in the order of their blocks.
    let index = cuts.binary_search_by_key(&block, |cut| cut.block).ok()?;
    cuts.get(index)
}

fn name_of(entry: &Entry) -> String {
    match &entry.body {
        EntryBody::Instructions { .. } => "instructions".into(),
        EntryBody::User { .. } if entry.is_nested => "task".into(),
        EntryBody::User { .. } => "user".into(),
        EntryBody::Reply { .. } => "reply".into(),
        EntryBody::Call(call) => format!("call {}", call.name),
        EntryBody::Result(result) => {
            let kind = if result.is_error { "error" } else { "result" };
            let name = result.name.as_deref().unwrap_or("an unknown call");
            format!("{kind} of {name}")
        }
        EntryBody::Document(document) => format!("document {}", document.name),
        EntryBody::Missing { .. } => "missing".into(),
    }
}

fn style_of(entry: &Entry) -> Style {
    match &entry.body {
        EntryBody::Result(result) if result.is_error => BAD,
        EntryBody::User { .. } if !entry.is_nested => NOTABLE,
        _ => BOLD,
    }
}

fn describe_state(state: CallState) -> Option<&'static str> {
    match state {
        CallState::Stopped => Some("stopped before it ran"),
        CallState::Requested => Some("asked for, and not seen to run"),
        CallState::Attempted | CallState::Retold => None,
    }
}

/// Nothing is said of a value that is too common to trace.
fn describe_source(source: &ArgumentSource, entries: &[Entry]) -> Option<String> {
    let finding = match source.finding {
        SourceFinding::Found => name_sources(source, entries),
        SourceFinding::NoSource => "no source: nothing the model had seen has this value".into(),
        SourceFinding::WrittenByModel => {
            "the model wrote it beside the call, and had not seen it before".into()
        }
        SourceFinding::CannotTell => "cannot tell, since content is missing or masked".into(),
        SourceFinding::TooCommon => return None,
    };
    Some(format!("{} ← {finding}", source.argument))
}

fn name_sources(source: &ArgumentSource, entries: &[Entry]) -> String {
    let named = source.entries.iter().take(MAX_NAMED_SOURCES);
    let mut names: Vec<String> = named
        .filter_map(|&index| Some(format!("#{index} {}", name_of(entries.get(index)?))))
        .collect();
    let unnamed_count = source.entries.len().saturating_sub(MAX_NAMED_SOURCES);
    if source.is_capped {
        names.push("and many more".into());
    } else if unnamed_count > 0 {
        names.push(format!("and {unnamed_count} more"));
    }
    names.join(", ")
}

fn describe_media(media: &Media, cut: Option<&Cut>) -> String {
    let kind = media.media_type.as_deref().unwrap_or("A file");
    match (&media.data, &media.url) {
        (Some(base64), _) => {
            let bytes = cut.map_or(base64.len(), |cut| cut.total_bytes) / 4 * 3;
            format!(
                "[{kind}, about {}. `--json` has its bytes.]",
                format_bytes(bytes as u64)
            )
        }
        (None, Some(url)) => format!("[{kind}, at {url}{}]", if cut.is_some() { "…" } else { "" }),
        (None, None) => format!("[{kind}, which was not recorded]"),
    }
}
